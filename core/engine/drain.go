package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

const (
	// checkHorizon is the longest that a drain waits for a held job's next check.
	checkHorizon = 20 * time.Second
	// patience is how many failures in a row make a drain give up on a target, or on the store.
	patience = 8
)

// Drain is Run until nothing can move. If jobs are left waiting because a target cannot be reached, it says so.
func (e *Engine) Drain(ctx context.Context) error {
	running, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	for _, r := range e.routes {
		r.open = 1 // until a driver's first pass says otherwise
	}
	go func() { e.Run(running); close(stopped) }()
	defer func() { stop(); <-stopped }()

	// A job can slip between two reads of different states, so one quiet look is not enough.
	for quiet, failures := 0, 0; ctx.Err() == nil; {
		moving, stalled, err := e.outlook(ctx)
		switch {
		case err != nil && ctx.Err() == nil:
			if quiet, failures = 0, failures+1; failures == patience {
				return err
			}
			sleep(ctx, time.Second, nil)
		case moving:
			quiet, failures = 0, 0
			sleep(ctx, e.Poll/10, nil)
		default:
			if quiet++; quiet == 3 {
				return stalled
			}
		}
	}
	return nil
}

func (e *Engine) outlook(ctx context.Context) (moving bool, stalled, err error) {
	for _, r := range e.routes {
		routeMoving, why, err := r.outlook(ctx)
		if routeMoving || err != nil {
			return routeMoving, nil, err
		}
		stalled = errors.Join(stalled, why)
	}
	return false, stalled, nil
}

func (r *route) outlook(ctx context.Context) (moving bool, stalled, err error) {
	r.mu.Lock()
	trouble, troubles, open := r.trouble, r.troubles, r.open
	r.mu.Unlock()
	store := r.engine.Store
	within := func(horizon time.Duration, states ...job.State) bool {
		next, failure := store.NextDue(ctx, port.Due{Target: r.Name, States: states})
		err = errors.Join(err, failure)
		return !next.IsZero() && next.Sub(store.Now()) <= horizon
	}
	down := problem.Unreachable("jobs are waiting for target %s: %s", r.Name, cmp.Or(trouble, "its breaker is open"))
	if r.Driver != nil {
		if troubles >= patience {
			return false, down, nil
		}
		return open > 0 || troubles > 0, nil, nil
	}
	if within(r.lease(), job.Sending) || within(checkHorizon, job.Confirming, job.Held) {
		return true, nil, err
	}
	if !within(max(r.Retry.Max, checkHorizon), waiting...) {
		return false, nil, err
	}
	if paused, failure := r.paused(ctx); paused || failure != nil {
		return false, nil, errors.Join(err, failure)
	}
	if r.breaker.state(store.Now()) != port.Open && troubles < patience || r.mirror() != nil && within(r.Breaker.Open/2, waiting...) {
		return true, nil, err
	}
	return false, down, err
}
