package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/reconcile"
	"github.com/indoubt/indoubt/core/text"
)

const (
	// commitPatience is how long a worker keeps trying to commit answers.
	commitPatience = 10 * time.Second
	// shutdownGrace is how long a stopping engine waits for answers, rather than put their jobs in doubt.
	shutdownGrace = 30 * time.Second
)

var (
	waiting = []job.State{job.Queued, job.Retrying}
	never   time.Time
)

// send takes one batch through its two commits: the write-ahead, and the answers.
// Only the lead sender tries a target that is failing.
func (r *route) send(ctx context.Context, lead bool) (int, error) {
	store := r.engine.Store
	due := port.Due{Target: r.Name, States: waiting, Limit: r.Batch}
	if since, err := r.dueSince(ctx, due); since.IsZero() {
		return 0, err
	}
	if paused, err := r.paused(ctx); paused || err != nil {
		return 0, err
	}
	state := r.breaker.state(store.Now())
	r.mu.Lock()
	resting := r.troubles > 0 && (!lead || store.Now().Before(r.notBefore))
	r.mu.Unlock()
	switch {
	case state != port.Closed && !lead:
		return 0, nil
	case state == port.Open:
		return r.failOver(ctx, due)
	case resting:
		return 0, nil
	case state == port.HalfOpen:
		due.Limit = min(due.Limit, max(r.Breaker.Trials, 1))
	}
	claims, err := r.prepare(ctx, state)
	if errors.Is(err, port.ErrStoreBehind) {
		return 0, r.engine.noticeRestore(ctx, err)
	} else if err != nil {
		return 0, nil // the breaker and the heartbeat have it
	}

	// From the write-ahead on, stopping early would only put jobs in doubt.
	flight, land := outlast(ctx, shutdownGrace)
	defer land()
	claimed, err := r.writeAhead(flight, due, claims)
	sending := slices.DeleteFunc(slices.Clone(claimed), func(record *job.Record) bool { return record.State != job.Sending })
	if len(sending) == 0 {
		return len(claimed), err
	}
	replies := r.transmit(flight, sending)
	return len(claimed), r.settle(context.WithoutCancel(ctx), sending, replies, state == port.HalfOpen)
}

// lease leaves a worker time to commit after its send has timed out.
func (r *route) lease() time.Duration { return r.Timeout + min(r.Timeout, commitPatience) }

// outlast returns a context that ends a grace period after ctx does.
func outlast(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return longer, func() { stop(); cancel() }
}

// dueSince returns when the first job fell due, or never. It is a read, so that an idle engine neither writes nor bothers its targets.
func (r *route) dueSince(ctx context.Context, due port.Due) (time.Time, error) {
	next, err := r.engine.Store.NextDue(ctx, due)
	if err != nil || next.After(r.engine.Store.Now()) {
		return never, err
	}
	return next, nil
}

func (r *route) paused(ctx context.Context) (bool, error) {
	_, doc, err := port.Read[port.Pause](ctx, r.engine.Store, port.KindPause, port.Pause{Target: r.Name}.Key())
	return doc.Body != nil, err
}

// prepare looks at the target before any job is staked on it.
func (r *route) prepare(ctx context.Context, state port.BreakerState) (claims map[string]string, err error) {
	if preparer, ok := r.Sender.(port.Preparer); ok {
		claims, err = preparer.Prepare(ctx)
	} else if prober, ok := r.Prover.(port.Prober); ok && state == port.HalfOpen {
		err = prober.Probe(ctx)
	}
	if changed := r.note(err); changed && err == nil {
		r.engine.Log.Info("the target answers again", "target", r.Name)
	} else if changed && ctx.Err() == nil {
		r.engine.Log.Error("cannot send; jobs wait", "target", r.Name, "error", text.Error(err))
	}
	if err != nil {
		r.breaker.record(false, r.engine.Store.Now())
	}
	return claims, err
}

// writeAhead claims due jobs, and returns them as they are now stored.
func (r *route) writeAhead(ctx context.Context, due port.Due, claims map[string]string) ([]*job.Record, error) {
	type before struct {
		state  job.State
		waited time.Duration
	}
	by, was := token(), make(map[job.ID]before, due.Limit)
	records, err := r.engine.Store.Claim(ctx, due, func(record *job.Record, now time.Time) {
		was[record.ID] = before{record.State, now.Sub(record.Updated)}
		if !r.holdBack(record, claims, now) {
			record.WriteAhead(by, claims, r.lease(), now)
		}
	})
	claimed := make([]*job.Record, len(records))
	for i := range records {
		claimed[i] = &records[i]
	}
	if err != nil {
		if claimed = r.recoverClaim(ctx, slices.Sorted(maps.Keys(was)), by); len(claimed) == 0 {
			return nil, err
		}
	}
	for _, record := range claimed {
		r.engine.moved(record, was[record.ID].state)
		if attempted := r.engine.Hooks.Attempted; attempted != nil && record.State == job.Sending {
			attempted(record, was[record.ID].waited)
		}
	}
	return claimed, nil
}

// holdBack stops a due job that must not leave, and reports whether it did.
func (r *route) holdBack(record *job.Record, claims map[string]string, now time.Time) bool {
	if record.InDoubt() && record.Request != job.Requeue && !r.cannotDuplicate(record, claims) {
		record.Move(job.Held, job.Blockers.New(job.CodeOutcomeUnknown), now, now)
		return true
	}
	keeper, ok := r.Sender.(port.Timekeeper)
	if !ok {
		return false
	}
	switch why, until := keeper.HoldBack(record.Subject, now); {
	case why == nil:
		return false
	case until.IsZero():
		record.Move(job.Dead, why, never, now)
	default:
		record.Move(job.Retrying, why, until, now)
	}
	return true
}

func (r *route) cannotDuplicate(record *job.Record, claims map[string]string) bool {
	resender, ok := r.Sender.(port.Resender)
	return ok && resender.CannotDuplicate(record.Subject, claims)
}

// recoverClaim re-reads a write-ahead whose result was lost. If it did commit, its
// jobs can go ahead, where otherwise they would be held for a send that never happened.
func (r *route) recoverClaim(ctx context.Context, ids []job.ID, by string) (ours []*job.Record) {
	if len(ids) == 0 {
		return nil
	}
	_ = r.engine.persist(ctx, r.Timeout, func() error { // if the store stays down, the lease holds them
		ours = nil
		for _, loaded := range r.engine.Store.Jobs(job.NativeQueue).Load(ctx, ids) {
			if loaded.Err != nil && !errors.Is(loaded.Err, port.ErrNotFound) {
				return loaded.Err
			}
			if record := loaded.Value.Record; record != nil && record.State == job.Sending && record.Subject.Attempts[len(record.Subject.Attempts)-1].By == by {
				ours = append(ours, record)
			}
		}
		return nil
	})
	return ours
}

// persist repeats a store operation that is safe to repeat, until it works or the time is up.
func (e *Engine) persist(ctx context.Context, limit time.Duration, operation func() error) error {
	deadline := time.Now().Add(limit)
	for wait := time.Duration(0); ; wait = min(2*wait+10*time.Millisecond, time.Second) {
		err := operation()
		if err == nil || errors.Is(err, port.ErrClosed) || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
		sleep(ctx, wait, nil)
	}
}

var errLeaseOver = errors.New("the lease ran out before the send")

func (r *route) transmit(ctx context.Context, records []*job.Record) []job.Reply {
	left := records[0].Due.Sub(r.engine.Store.Now())
	if left <= 0 {
		return slices.Repeat([]job.Reply{{Fate: job.NotSent, Err: errLeaseOver}}, len(records))
	}
	subjects := make([]job.Subject, len(records))
	for i, record := range records {
		subjects[i] = record.Subject
	}
	ctx, cancel := context.WithTimeout(ctx, min(r.Timeout, left))
	defer cancel()
	return r.Sender.Send(ctx, subjects)
}

// settle commits the answers. A late commit changes no job, but its evidence is kept for the next check.
func (r *route) settle(ctx context.Context, records []*job.Record, replies []job.Reply, trial bool) error {
	e, now := r.engine, r.engine.Store.Now()
	cases := make([]*reconcile.Case, len(records))
	var answered []*reconcile.Case
	for i, reply := range replies {
		cases[i] = native.CaseOf(records[i])
		if cases[i].Add(job.FromSend, now, reply.Evidence); reply.Fate == job.Accepted {
			answered = append(answered, cases[i])
		}
		r.breaker.record(reply.Fate == job.Accepted || reply.Permanent, now)
		if trial && !reply.Fate.InDoubt() && !reply.Permanent {
			records[i].Tries-- // an outage costs no job its budget
		}
		records[i].Answer(reply, r.Retry, now)
	}
	if err := e.persist(ctx, commitPatience, func() error { return e.reconciler.Judge(ctx, answered) }); err != nil {
		return err
	}
	settlement := native.Settlement{Store: e.Store, Targets: e.Targets}
	settlement.Batch.Updates, settlement.Batch.Evidence = make([]job.Record, 0, len(records)), make([]job.Evidence, 0, len(records))
	for i, record := range records {
		if replies[i].Fate == job.Accepted {
			r.acknowledge(&settlement, record, &cases[i].Verdict, now)
		}
		if record.State == job.Held || record.State == job.Confirming {
			record.Due = r.nextCheck(record, now)
		}
		settlement.Batch.Evidence = append(settlement.Batch.Evidence, cases[i].Unarchived()...)
		settlement.Update(record)
	}
	var stale []job.Ref
	err := e.persist(ctx, commitPatience, func() (err error) {
		stale, err = settlement.Commit(ctx)
		return err
	})
	for _, record := range records {
		if err == nil && !slices.Contains(stale, record.Ref()) {
			e.moved(record, job.Sending)
		}
	}
	return err
}

// acknowledge applies the verdict on an answer that claimed success.
func (r *route) acknowledge(s *native.Settlement, record *job.Record, v *job.Verdict, now time.Time) {
	switch {
	case v.Is(job.Pending) && r.Watched:
		record.Move(job.Confirming, nil, never, now)
	case v.Is(job.Unproven) && v.Outcome != job.OutcomeNotFound && v.Outcome != job.OutcomeNotChecked && !v.Unanswered():
		record.Blocker = job.Blockers.New(job.CodeProofRejected)
		record.Blocker.Cause = v.Outcome
	}
	s.Conclude(record, v)
}
