package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/query"
)

const (
	// checkHorizon is the longest that a drain waits for a held job's next check.
	checkHorizon = 20 * time.Second
	// checkWindow is for how long after a job last moved a drain waits for checks at all.
	// Among many held jobs, one is always about to be checked.
	checkWindow = 2 * checkHorizon
	// patience is how many failures in a row make a drain give up on a target, or on the store.
	patience = 8
	// stillness is how long no job has moved when a drain says what it is waiting for.
	stillness = 2 * time.Second
)

// Drain is Run until nothing can move. If jobs are left waiting because a target cannot be reached, it says so.
func (e *Engine) Drain(ctx context.Context) error {
	for _, r := range e.routes {
		r.open = 1 // until a driver's first pass says otherwise
	}
	if err := e.prepareToRun(ctx, patience); err != nil {
		return err
	}
	e.lastMove.Store(e.Store.Now().UnixMilli())
	running, stop := context.WithCancel(ctx)
	var retired error
	stopped := make(chan struct{})
	go func() { retired = e.run(running); close(stopped) }()
	defer func() { stop(); <-stopped }()
	announced := map[wait]bool{}

	// A job can slip between two reads of different states, so one quiet look is not enough.
	for quiet, failures := 0, 0; ctx.Err() == nil; {
		select {
		case err := <-e.broken:
			return err
		case <-stopped:
			return retired
		default:
		}
		awaited, stalled, err := e.outlook(ctx)
		switch {
		case err != nil && ctx.Err() == nil:
			if quiet, failures = 0, failures+1; failures == patience {
				return err
			}
			sleep(ctx, time.Second, nil)
		case awaited.what != nothing:
			if !announced[awaited] && e.Store.Now().Sub(time.UnixMilli(e.lastMove.Load())) >= stillness {
				announced[awaited] = true
				e.Log.Info("the drain is waiting", "target", awaited.target, "for", string(awaited.what))
			}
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

// A prospect is a way in which jobs may still move.
type prospect string

const (
	nothing   prospect = ""
	aCheck    prospect = "the next check of jobs that are held or not yet final"
	finality  prospect = "its transactions to be signed, mined and final"
	aRecovery prospect = "it to answer again"
	aReply    prospect = "sends in flight to be answered, or their leases to end"
	aRetry    prospect = "the next attempt of jobs that are queued or backing off"
)

func (p prospect) when(likely bool) prospect {
	if likely {
		return p
	}
	return nothing
}

// wait is what keeps a drain going.
type wait struct {
	target string
	what   prospect
}

func (e *Engine) outlook(ctx context.Context) (awaited wait, stalled, err error) {
	for _, r := range e.routes {
		what, why, err := r.outlook(ctx)
		if what != nothing || err != nil {
			return wait{r.Name, what}, nil, err
		}
		stalled = errors.Join(stalled, why)
	}
	return wait{}, stalled, nil
}

func (r *route) outlook(ctx context.Context) (what prospect, stalled, err error) {
	r.mu.Lock()
	trouble, troubles, misset, open, behind := r.trouble, r.troubles, r.misset, r.open, r.behind
	r.mu.Unlock()
	if behind != nil { // it can neither take a job nor prove one
		if stranded, err := r.hasUnfinished(ctx); !stranded {
			return nothing, nil, err
		}
		return nothing, behind, nil
	}
	if checking, err := r.checkComing(ctx); checking || err != nil {
		return aCheck.when(checking), nil, err
	}
	store := r.engine.Store
	down := problem.Unreachable("jobs are waiting for target %s: %s", r.Name, cmp.Or(trouble, "its breaker is open"))
	if r.Driver != nil {
		if troubles == 0 {
			return finality.when(open > 0), nil, nil
		}
		if misset && open == 0 {
			down.Kind, troubles = problem.KindBadInput, patience
		}
		if stranded, err := r.hasUnfinished(ctx); !stranded || troubles < patience {
			return aRecovery.when(stranded), nil, err
		}
		return nothing, down, nil
	}
	within := func(horizon time.Duration, states ...job.State) bool {
		next, failure := store.NextDue(ctx, port.Due{Target: r.Name, States: states})
		err = errors.Join(err, failure)
		return !next.IsZero() && next.Sub(store.Now()) <= horizon
	}
	if within(r.lease(), job.Sending) {
		return aReply, nil, err
	}
	if !within(max(r.Retry.Max, checkHorizon), waiting...) {
		return nothing, nil, err
	}
	if paused, failure := r.paused(ctx); paused || failure != nil {
		return nothing, nil, errors.Join(err, failure)
	}
	if r.breaker.state(store.Now()) != port.Open && troubles < patience || r.mirror() != nil && within(r.Breaker.Open/2, waiting...) {
		return aRetry, nil, err
	}
	return nothing, down, err
}

func (r *route) hasUnfinished(ctx context.Context) (bool, error) {
	unfinished := query.Filter{}.With(query.Target, r.Name).WithStates(job.Queued, job.Retrying, job.Sending, job.Confirming, job.Held)
	jobs, err := r.engine.Store.Jobs(job.NativeQueue).Count(ctx, unfinished, r.engine.Store.Now())
	return jobs > 0, err
}

// checkComing reports whether a check that a drain waits for is near or under way.
// A cleared job cannot move, so it is waited for only if it is already due.
func (r *route) checkComing(ctx context.Context) (bool, error) {
	now := r.engine.Store.Now()
	cutoff := time.UnixMilli(r.engine.lastMove.Load()).Add(checkWindow)
	by := func(due, limit time.Time) bool { return !due.IsZero() && !due.After(limit) && !due.After(cutoff) }
	type look struct {
		due   port.Due
		until time.Time
	}
	cleared := []job.State{job.Abandoned}
	looks := []look{{port.Due{Target: r.Name, States: cleared, Kept: true}, now}}
	if r.Driver == nil {
		looks = append(looks, look{port.Due{Target: r.Name, States: cleared}, now},
			look{port.Due{Target: r.Name, States: []job.State{job.Confirming, job.Held}}, now.Add(checkHorizon)})
	}
	for _, l := range looks {
		if next, err := r.engine.Store.NextDue(ctx, l.due); err != nil || by(next, l.until) {
			return err == nil, err
		}
	}
	// This comes last, since a check is noted here before its claim puts the job's next one far off.
	r.mu.Lock()
	defer r.mu.Unlock()
	return by(r.checking, cutoff) || by(r.checkingKept, cutoff), nil
}
