package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/reconcile"
)

const (
	checkBatch = 500
	// Checks back off up to these. A cleared job is watched for good, but seldom.
	maxCheckDelay   = 5 * time.Minute
	maxClearedDelay = 6 * time.Hour
	// confirmingChecks is how many checks a job that the target acknowledged gets before it is held.
	confirmingChecks = 8
)

var inDoubt = []job.State{job.Confirming, job.Held, job.Abandoned}

func (r *route) nextCheck(record *job.Record, now time.Time) time.Time {
	if !r.Watched && record.Queue == job.NativeQueue {
		return never
	}
	backoff := job.Retry{Initial: r.Retry.Initial, Max: maxCheckDelay, Multiplier: 2, Jitter: r.Retry.Jitter}
	if record.State == job.Abandoned {
		backoff.Max = maxClearedDelay
	}
	return now.Add(backoff.Delay(record.ID, record.Checks+1))
}

// check reads back jobs in doubt. For a target that is not watched, it looks once, at our own archive.
func (r *route) check(ctx context.Context) (int, error) {
	return r.readBack(ctx, port.Due{Target: r.Name, States: inDoubt, Limit: checkBatch})
}

func (r *route) checkKept(ctx context.Context) (int, error) {
	return r.readBack(ctx, port.Due{Target: r.Name, Kept: true, States: []job.State{job.Abandoned}, Limit: checkBatch})
}

// WatchCleared checks, until ctx ends, the jobs that were cleared out of attached
// queues, and raises a finding for any that lands. It never sends, so a console runs it too.
func (e *Engine) WatchCleared(ctx context.Context) {
	// A retired store ends the watch, which goes on in whatever program has taken the store over.
	_ = e.repeat(ctx, task{"watching cleared jobs", func(ctx context.Context) (handled int, err error) {
		for _, r := range e.routes {
			n, failure := r.checkKept(ctx)
			handled, err = handled+n, errors.Join(err, failure)
		}
		return handled, err
	}}, 5*time.Second, nil)
}

func (r *route) readBack(ctx context.Context, due port.Due) (int, error) {
	e := r.engine
	since, err := r.dueSince(ctx, due)
	if since.IsZero() {
		return 0, err
	}
	r.setChecking(due.Kept, since)
	defer r.setChecking(due.Kept, never)
	// Scheduling the next check first is what shares the work out, and survives a crash during this one.
	records, err := e.Store.Claim(ctx, due, func(record *job.Record, now time.Time) {
		record.Checks++
		record.Due = r.nextCheck(record, now)
	})
	if err != nil {
		return 0, err
	}
	cases := make([]*reconcile.Case, len(records))
	for i := range records {
		cases[i] = native.CaseOf(&records[i])
	}
	if err := e.reconciler.Read(ctx, cases, reconcile.Reach{Offline: !r.Watched && !due.Kept}); err != nil || ctx.Err() != nil {
		return 0, err
	}
	claims := sync.OnceValues(func() (map[string]string, error) { return r.resendClaims(ctx) })
	settlement := native.Settlement{Store: e.Store, Targets: e.Targets}
	from := make([]job.State, len(records))
	for i := range records {
		record, c := &records[i], cases[i]
		if from[i] = record.State; c.Verdict.Is(job.Landed) && c.Fresh > 0 && record.State == job.Held {
			r.breaker.reset() // what looked like a failure was a write that worked
		}
		// The same non-answer, check after check, would bury the evidence that matters.
		if record.Verdict == nil || record.Verdict.Outcome != c.Verdict.Outcome || c.Verdict.Conclusion.Decisive() {
			settlement.Batch.Evidence = append(settlement.Batch.Evidence, c.Unarchived()...)
		}
		if r.Watched || due.Kept || c.Verdict.Is(job.Landed) {
			settlement.Conclude(record, &c.Verdict)
			r.followUp(record, &c.Verdict, claims)
			settlement.Update(record)
		}
	}
	stale, err := settlement.Commit(ctx)
	for i := range records {
		if err == nil && !slices.Contains(stale, records[i].Ref()) {
			e.moved(&records[i], from[i])
		}
	}
	return len(records), err
}

func (r *route) setChecking(kept bool, due time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if kept {
		r.checkingKept = due
	} else {
		r.checking = due
	}
}

// followUp decides what becomes of a job that a check did not settle.
func (r *route) followUp(record *job.Record, v *job.Verdict, claims func() (map[string]string, error)) {
	now := r.engine.Store.Now()
	if record.State == job.Confirming && record.Checks >= confirmingChecks {
		record.Move(job.Held, job.Blockers.New(job.CodeOutcomeUnknown), record.Due, now)
		record.Blocker.LastCheck = v.LastCheck()
	}
	if _, ok := r.Sender.(port.Resender); !ok || record.State != job.Held || !v.Is(job.Unproven) || v.Unanswered() || record.Tries >= record.MaxAttempts {
		return
	}
	// This is asked again at the write-ahead, against the target as it is then.
	if fresh, err := claims(); err == nil && r.cannotDuplicate(record, fresh) {
		record.BackOff(r.Retry, 0, now)
	}
}

func (r *route) resendClaims(ctx context.Context) (map[string]string, error) {
	if preparer, ok := r.Sender.(port.Preparer); ok {
		return preparer.Prepare(ctx)
	}
	return nil, nil
}
