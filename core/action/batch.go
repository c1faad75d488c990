package action

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/reconcile"
	"github.com/indoubt/indoubt/core/text"
)

// writeTimeout bounds the writes of a batch, which go on after the operator has stopped the run.
const writeTimeout = 5 * time.Minute

// batch is a run's items from one source that are applied together.
type batch struct {
	*run
	source *port.Attached
	items  []Item
}

// step is one item on its way through a batch.
type step struct {
	job.Change
	offer   job.Offer
	reading *reconcile.Case // nil unless it is read back
	// write is what the source is asked to do: the plan's action, Readback to record a verdict, or nothing.
	write   job.Action
	outcome job.Outcome
}

// settle gives the step its outcome, and asks nothing more of the source.
func (s *step) settle(result job.Result, note string) {
	s.outcome, s.write = job.Outcome{Result: result, Note: note}, ""
}

func gone(err error) bool { return errors.Is(err, port.ErrNotFound) }

func (b *batch) load(ctx context.Context) []port.Result[job.Job] {
	ids := make([]job.ID, len(b.items))
	for i, item := range b.items {
		ids[i] = item.ID
	}
	return b.source.Queue.Load(ctx, ids)
}

// attached reports whether the jobs live in someone else's system.
func (b *batch) attached() bool { return b.source.Kind != job.NativeQueue }

// apply loads, reads back, writes to our store, and then to the source.
// It returns an error only before the source was written to.
func (b *batch) apply(ctx context.Context) (outcomes []JobOutcome, err error) {
	if b.plan.Successor != nil {
		return b.addSuccessor(ctx)
	}
	var marks map[job.ID]job.Mark
	if b.attached() {
		// Read before the jobs, so that a repin in between makes our own mark stale and stops the promotion.
		if marks, err = b.gate.Store.Marks(ctx, b.source.Name); err != nil {
			return nil, err
		}
	}
	steps := make([]step, len(b.items))
	var live []*step
	for i, loaded := range b.load(ctx) {
		if s := &steps[i]; b.recheck(s, b.items[i], loaded) {
			live = append(live, s)
		}
	}
	if err := cmp.Or(b.readBack(ctx, live), ctx.Err()); err != nil {
		return nil, err
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	if err := b.writeOurs(ctx, live, marks); err != nil {
		return nil, err
	}
	if err := b.writeTheirs(ctx, live); err != nil {
		return nil, err
	}
	for i := range steps {
		outcomes = append(outcomes, JobOutcome{b.items[i].Ref, steps[i].outcome})
	}
	return outcomes, nil
}

// recheck reports whether the plan still applies to the job as it was just loaded, and settles it if not.
func (b *batch) recheck(s *step, planned Item, loaded port.Result[job.Job]) bool {
	s.Job, s.write = loaded.Value, b.plan.Action
	switch {
	case gone(loaded.Err):
		s.settle(job.Changed, "It is no longer in the queue.")
	case loaded.Err != nil:
		s.settle(job.Refused, "It could not be read again: "+text.Error(loaded.Err))
		s.outcome.Unreachable = problem.KindOf(loaded.Err) == problem.KindUnreachable
	case s.Job.Version != planned.Version || s.Job.State != planned.State:
		s.settle(job.Changed, "It changed after the preview, and is "+string(s.Job.State)+".")
	default:
		if s.offer = b.gate.Offer(b.plan.Action, &s.Job); s.offer.Refusal != "" {
			s.settle(job.Refused, s.offer.Refusal)
		} else if b.plan.Action == job.Repin {
			b.repin(s)
		}
	}
	return s.write != ""
}

func (b *batch) repin(s *step) {
	var repinner port.Repinner
	if s.Job.Subject != nil {
		repinner, _ = b.gate.reconciler().Verifier(s.Job.Subject).(port.Repinner)
	}
	if repinner == nil {
		s.settle(job.Refused, "Its proof does not rest on pinned keys.")
		return
	}
	var err error
	if s.Pins, err = repinner.Repin(*s.Job.Subject, b.plan.Pins); err != nil {
		s.settle(job.Refused, text.Error(err))
	}
}
