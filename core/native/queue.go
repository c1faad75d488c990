// Package native presents the jobs in our own store as a queue, and admits new ones.
package native

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/reconcile"
	"github.com/indoubt/indoubt/core/text"
)

// Queue is the native queue or, under an attached queue's name, the jobs kept from it.
type Queue struct {
	port.Reader
	store   port.Store
	targets port.Targets
}

// New returns the queue of the store's records under that name.
func New(store port.Store, targets port.Targets, name string) *Queue {
	return &Queue{Reader: store.Jobs(name), store: store, targets: targets}
}

// Load reads whole jobs.
func (q *Queue) Load(ctx context.Context, ids []job.ID) []port.Result[job.Job] {
	return inHalves(ids, func(some []job.ID) []port.Result[job.Job] { return q.Reader.Load(ctx, some) })
}

// Resumes implements port.Pager: a store keeps each group of jobs in order of creation.
func (*Queue) Resumes(l query.Listing) bool {
	return l.Order.By == query.ByCreated && !slices.ContainsFunc(l.Filter, func(t query.Term) bool { return !t.Field.OfGroup() })
}

// WithKey returns the ids that an effect key has had on any target, superseded ones included.
func (q *Queue) WithKey(ctx context.Context, key string) (ids []string, err error) {
	var next []job.ID
	for _, target := range q.targets.All {
		next = append(next, job.EffectID(target.Name, key))
	}
	for len(next) > 0 {
		holders, err := q.store.Holders(ctx, next)
		if err != nil {
			return nil, err
		}
		next = nil
		for _, holder := range holders {
			ids, next = append(ids, string(holder.ID)), append(next, holder.ID.SuccessorID())
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// Apply carries out an operator's action.
func (q *Queue) Apply(ctx context.Context, op job.Op, changes []job.Change) []job.Outcome {
	return inHalves(changes, func(some []job.Change) []job.Outcome { return q.apply(ctx, op, some) })
}

// inHalves answers a large batch of independent items as two at once, so that the database works while we do.
func inHalves[T, R any](items []T, answer func([]T) []R) []R {
	const large = 500
	if len(items) < large {
		return answer(items)
	}
	var (
		second  []R
		working sync.WaitGroup
	)
	working.Go(func() { second = answer(items[len(items)/2:]) })
	first := answer(items[:len(items)/2])
	working.Wait()
	return append(first, second...)
}

func (q *Queue) apply(ctx context.Context, op job.Op, changes []job.Change) []job.Outcome {
	outcomes, stale := q.write(ctx, op, changes)
	if len(stale) == 0 {
		return outcomes
	}
	// The engine notes every check on the record. One that learned nothing is no change to an operator, so try once more.
	ids := make([]job.ID, len(stale))
	for n, i := range stale {
		ids[n] = changes[i].Job.ID
	}
	var places []int
	var again []job.Change
	for n, fresh := range q.Load(ctx, ids) {
		change := changes[stale[n]]
		if fresh.Err == nil && fresh.Value.Version == change.Job.Version && conclusion(fresh.Value.Record) == conclusion(change.Job.Record) {
			change.Job = fresh.Value
			places, again = append(places, stale[n]), append(again, change)
		}
	}
	retried, _ := q.write(ctx, op, again)
	for n, i := range places {
		outcomes[i] = retried[n]
	}
	return outcomes
}

func conclusion(r *job.Record) job.Conclusion {
	if r.Verdict == nil {
		return job.Unproven
	}
	return r.Verdict.Conclusion
}

func (q *Queue) write(ctx context.Context, op job.Op, changes []job.Change) (outcomes []job.Outcome, stale []int) {
	outcomes = make([]job.Outcome, len(changes))
	settlement := Settlement{Store: q.store, Targets: q.targets}
	for i, change := range changes {
		record := *change.Job.Record
		outcomes[i].Result = job.Applied
		if err := q.change(&settlement, op.Action, &record, change); err != nil {
			outcomes[i] = job.Outcome{Result: job.Refused, Note: text.Error(err)}
		}
	}
	skipped, err := settlement.Commit(ctx)
	for i := range changes {
		switch {
		case outcomes[i].Result != job.Applied:
		case err != nil:
			outcomes[i] = job.Outcome{Note: text.Error(err), Unreachable: true}
		case slices.Contains(skipped, changes[i].Job.Ref()):
			outcomes[i], stale = job.Outcome{Result: job.Changed, Note: "The engine or another operator changed it meanwhile."}, append(stale, i)
		}
	}
	return outcomes, stale
}

func (q *Queue) change(s *Settlement, action job.Action, r *job.Record, change job.Change) error {
	now := q.store.Now()
	if change.Verdict != nil {
		s.Conclude(r, change.Verdict)
	}
	driven := q.driven(r.Subject.Target) && r.Queue == job.NativeQueue
	switch action {
	case job.Readback:
		if driven && r.InDoubt() {
			r.Due = now // what follows from anything but a landing is the driver's to decide
		}
	case job.Requeue:
		r.Requeue(now)
	case job.Cancel, job.Bump:
		if r.InDoubt() {
			r.Request, r.Due = action, now
		} else {
			r.Move(job.Cancelled, nil, never, now)
		}
	case job.ClearJob:
		r.Abandon(now)
	case job.Repin:
		r.Subject.Repins = append(slices.Clip(r.Subject.Repins), change.Pins)
	case job.Purge:
		s.Batch.Deletes = append(s.Batch.Deletes, *r)
		return nil
	default:
		return errors.New("the action does not take jobs")
	}
	s.Update(r)
	return nil
}

func (q *Queue) driven(name string) bool {
	target := q.targets.Named(name)
	return target != nil && target.Driver != nil
}

// CaseOf returns the reconciler's case for a record.
func CaseOf(r *job.Record) *reconcile.Case {
	return &reconcile.Case{Ref: r.Ref(), Subject: &r.Subject}
}
