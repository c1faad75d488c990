package engine

import (
	"slices"
	"sync"
	"time"

	"github.com/indoubt/indoubt/core/port"
)

// breaker is a circuit breaker on the store's clock. It is our own because gobreaker reads the wall
// clock, which the simulation cannot move, and ties the number of trials to the number of successes.
type breaker struct {
	rule port.Breaker

	mu        sync.Mutex
	failures  []time.Time
	openUntil time.Time // zero while closed; once it has passed, half-open
	successes int
}

func (b *breaker) state(now time.Time) port.BreakerState {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.openUntil.IsZero():
		return port.Closed
	case now.Before(b.openUntil):
		return port.Open
	}
	return port.HalfOpen
}

func (b *breaker) record(ok bool, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	closed := b.openUntil.IsZero()
	switch {
	case b.rule.Failures == 0 || now.Before(b.openUntil):
	case ok && closed:
		b.failures = b.failures[:0]
	case ok:
		if b.successes++; b.successes >= b.rule.Successes {
			b.openUntil = time.Time{}
		}
	default:
		b.failures = slices.DeleteFunc(append(b.failures, now), func(at time.Time) bool { return now.Sub(at) > b.rule.Window })
		if !closed || len(b.failures) >= b.rule.Failures {
			b.failures, b.successes, b.openUntil = b.failures[:0], 0, now.Add(b.rule.Open)
		}
	}
}

func (b *breaker) reset() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failures, b.openUntil = nil, time.Time{}
}
