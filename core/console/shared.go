package console

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

// readTimeout bounds a read that viewers share, since it cannot end with any one of them.
const readTimeout = 30 * time.Second

// sharedReads lets viewers who ask the same thing within one poll interval share one answer.
// Nothing that a write rests on is read through it.
type sharedReads struct {
	enabled  atomic.Bool
	lifetime time.Duration

	mu      sync.Mutex
	answers map[any]*answer
}

type answer struct {
	ready   chan struct{}
	expires time.Time // zero until it is ready
	value   any
	err     error
}

func share[T any](ctx context.Context, s *sharedReads, key any, read func(context.Context) (T, error)) (T, error) {
	if !s.enabled.Load() {
		return read(ctx)
	}
	a := s.join(ctx, key, func(ctx context.Context) (any, error) { return read(ctx) })
	select {
	case <-a.ready:
		return a.value.(T), a.err
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}

func (s *sharedReads) join(ctx context.Context, key any, read func(context.Context) (any, error)) *answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(s.answers, func(_ any, a *answer) bool { return !a.expires.IsZero() && now.After(a.expires) })
	if a := s.answers[key]; a != nil {
		return a
	}
	if s.answers == nil {
		s.answers = map[any]*answer{}
	}
	a := &answer{ready: make(chan struct{})}
	s.answers[key] = a
	go func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTimeout)
		defer cancel()
		defer close(a.ready)
		a.value, a.err = read(ctx)
		s.mu.Lock()
		defer s.mu.Unlock()
		a.expires = now.Add(s.lifetime * 9 / 10)
		// A costly answer is kept longer, so that a screen left open on it loads the source a fifth of the time at most.
		if cost := time.Since(now); a.err == nil && 5*cost > s.lifetime {
			a.expires = now.Add(5 * cost)
		}
	}()
	return a
}

func (s *sharedReads) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answers = nil
}
