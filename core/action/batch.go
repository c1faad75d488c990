package action

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/reconcile"
	"github.com/indoubt/indoubt/core/text"
)

// writeTimeout bounds the writes of a batch, which go on after the operator has stopped the run.
const writeTimeout = 5 * time.Minute

// batch is a run's items from one source that are applied together.
type batch struct {
	run    *run
	source *port.Attached
	size   int // zero is no bound
	items  []Item
}

// step is one item on its way through a batch.
type step struct {
	job.Change
	offer   job.Offer
	reading *reconcile.Case
	// write is what the source is asked to do: the plan's action, Readback for a job that proved to have landed, or nothing.
	write   job.Action
	outcome job.Outcome
	settled bool
}

func (s *step) settle(result job.Result, note string) {
	s.outcome.Result, s.outcome.Note, s.settled = result, note, true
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

// apply returns an error only before the source was written to.
func (b *batch) apply(ctx context.Context) ([]JobOutcome, error) {
	var marks map[job.ID]job.Mark
	if b.attached() {
		// Read before the jobs, so that a repin in between makes our own mark stale and stops the promotion.
		var err error
		if marks, err = b.run.gate.Store.Marks(ctx, b.source.Name); err != nil {
			return nil, err
		}
	}
	steps := b.recheck(ctx)
	if err := cmp.Or(b.readBack(ctx, steps), ctx.Err()); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	if err := b.writeOurs(ctx, steps, marks); err != nil {
		return nil, err
	}
	b.writeSource(ctx, steps, job.Readback)
	if action := b.run.plan.Action; action != job.Readback {
		b.writeSource(ctx, steps, action)
	}
	b.keepCleared(ctx, steps)

	outcomes := make([]JobOutcome, len(steps))
	for i := range steps {
		outcomes[i] = JobOutcome{b.items[i].Ref, steps[i].outcome}
	}
	return outcomes, nil
}

// recheck loads each job afresh, and settles those to which the plan no longer applies.
func (b *batch) recheck(ctx context.Context) []step {
	g, plan := b.run.gate, b.run.plan
	steps := make([]step, len(b.items))
	for i, loaded := range b.load(ctx) {
		s := &steps[i]
		s.Job, s.write = loaded.Value, plan.Action
		switch {
		case gone(loaded.Err):
			s.settle(job.Changed, "It is no longer in the queue.")
		case loaded.Err != nil:
			s.settle(job.Refused, "It could not be read again: "+text.Error(loaded.Err))
			s.outcome.Unreachable = problem.KindOf(loaded.Err) == problem.KindUnreachable
		case s.Job.Version != b.items[i].Version || s.Job.State != b.items[i].State:
			s.settle(job.Changed, "It changed after the preview, and is "+string(s.Job.State)+".")
		default:
			if s.offer = g.Offer(plan.Action, &s.Job); s.offer.Refusal != "" {
				s.settle(job.Refused, s.offer.Refusal)
			} else if plan.Action == job.Repin {
				b.repin(s)
			}
		}
	}
	return steps
}

func (b *batch) repin(s *step) {
	var repinner port.Repinner
	if s.Job.Subject != nil {
		repinner, _ = b.run.gate.reconciler().Verifier(s.Job.Subject).(port.Repinner)
	}
	if repinner == nil {
		s.settle(job.Refused, "Its proof does not rest on pinned keys.")
		return
	}
	var err error
	if s.Pins, err = repinner.Repin(*s.Job.Subject, b.run.plan.Pins); err != nil {
		s.settle(job.Refused, text.Error(err))
	}
}

func (b *batch) readBack(ctx context.Context, steps []step) error {
	action := b.run.plan.Action
	keeper, _ := b.source.Queue.(port.EvidenceKeeper)
	var cases []*reconcile.Case
	for i := range steps {
		s := &steps[i]
		if s.settled || action != job.Readback && !s.offer.ReadFirst {
			continue
		}
		s.reading = &reconcile.Case{Ref: s.Job.Ref(), Subject: s.Job.Subject}
		if keeper != nil {
			s.reading.Saved = func(ctx context.Context) ([]job.Evidence, error) { return keeper.SavedEvidence(ctx, &s.Job) }
		}
		s.Verdict, cases = &s.reading.Verdict, append(cases, s.reading)
	}
	if err := b.run.gate.reconciler().Read(ctx, cases, reconcile.Reach{Allowed: b.run.confirmation.Allow}); err != nil {
		return err
	}
	for i := range steps {
		if s := &steps[i]; s.reading != nil {
			b.decide(s)
		}
	}
	return nil
}

// decide works out what a verdict means for the planned action.
func (b *batch) decide(s *step) {
	action, v := b.run.plan.Action, s.Verdict
	s.outcome = job.Outcome{Note: v.Summary}
	switch {
	case action == job.Readback && v.Conclusion.Decisive():
		s.outcome.Result, s.outcome.Proof = job.Applied, v.Conclusion
	case action == job.Readback:
		s.outcome.Result, s.outcome.Unreachable = job.Unresolved, v.Unanswered()
	case action == job.Requeue && v.Is(job.Landed):
		s.outcome = job.Outcome{Result: job.Skipped, Note: "It had landed, so it was not sent again."}
	case action == job.Requeue && (v.Is(job.Pending) || v.Is(job.Conflict)):
		s.outcome.Result = job.Refused
	case v.Unanswered() || v.Outcome == job.OutcomeNotChecked:
		s.outcome.Note = "Nothing was checked first: " + strings.TrimPrefix(v.Summary, "Nothing was checked: ")
		return
	default:
		s.outcome.Note = "Read back first: " + v.Outcome + "."
		return
	}
	// Only the verdict is left to write. Our own records take any; a source takes only proof.
	s.write = job.Readback
	offer := b.source.Queue.Offer(job.Readback, &s.Job)
	if b.attached() && (!v.Is(job.Landed) || offer.OursOnly || offer.Refusal != "") {
		s.write = ""
	}
}

// writeOurs makes evidence, archives and marks durable, before the source is touched.
func (b *batch) writeOurs(ctx context.Context, steps []step, marks map[job.ID]job.Mark) error {
	store, action := b.run.gate.Store, b.run.plan.Action
	var writes, findings port.Batch
	for i := range steps {
		s := &steps[i]
		if s.settled {
			continue
		}
		if s.reading != nil {
			writes.Evidence = append(writes.Evidence, s.reading.Unarchived()...)
			if s.Verdict.Is(job.Landed) && !s.Job.Verdict.Is(job.Landed) && s.Job.State == job.Abandoned && b.attached() {
				findings.Docs = append(findings.Docs, port.FindingDoc(job.LateLanding(s.Job.Ref(), store.Now())))
			}
			s.Job.Verdict = s.Verdict.Brief()
		}
		if action == job.ClearJob || action == job.Cancel && b.attached() {
			archive, err := native.Archive(&s.Job, store.Now())
			if err != nil {
				return err
			}
			writes.Evidence = append(writes.Evidence, archive)
		}
		if b.attached() && (s.reading != nil || s.offer.OursOnly) {
			writes.Marks = append(writes.Marks, b.mark(s, marks[s.Job.ID]))
		}
	}
	if len(writes.Evidence)+len(writes.Marks) == 0 {
		return nil
	}
	if len(findings.Docs) > 0 {
		findings.Evidence = writes.Evidence
		if _, err := store.Commit(ctx, findings); err != nil {
			return err
		}
	}
	stale, err := store.Commit(ctx, writes)
	for i := range steps {
		if s := &steps[i]; slices.Contains(stale, s.Job.Ref()) {
			s.settle(job.Changed, "Another operator acted on it meanwhile.")
		}
	}
	return err
}

func (b *batch) mark(s *step, mark job.Mark) job.Mark {
	mark.Queue, mark.ID = s.Job.Queue, s.Job.ID
	if s.reading != nil {
		mark.Verdict = s.Verdict.Brief()
	}
	if action := b.run.plan.Action; s.offer.OursOnly && s.write == action && action != job.Readback {
		mark.Abandoned = mark.Abandoned || action == job.ClearJob
		if s.Pins != nil {
			mark.Repins = append(slices.Clip(mark.Repins), s.Pins)
		}
		s.write, s.outcome.Result = "", job.Applied
	}
	return mark
}

func (b *batch) writeSource(ctx context.Context, steps []step, action job.Action) {
	var writing []*step
	var changes []job.Change
	for i := range steps {
		if s := &steps[i]; !s.settled && s.write == action {
			writing, changes = append(writing, s), append(changes, s.Change)
		}
	}
	if len(changes) == 0 {
		return
	}
	op := job.Op{Action: action, Run: b.run.status.ID, Actor: b.run.gate.Actor, Reason: b.run.confirmation.Reason}
	outcomes := b.source.Writer.Apply(ctx, op, changes)
	b.reread(ctx, action, changes, outcomes)
	for i, s := range writing {
		switch written := outcomes[i]; {
		case written.Result != job.Applied:
			s.outcome = written
		case action != job.Readback: // a readback's outcome is its verdict
			s.outcome = job.Outcome{Result: job.Applied, Note: strings.TrimSpace(s.outcome.Note + " " + written.Note)}
		}
	}
}

// reread settles writes whose answer was lost, as far as the job's new state shows.
// One that left no trace stays unknown, since it may yet arrive.
func (b *batch) reread(ctx context.Context, action job.Action, changes []job.Change, outcomes []job.Outcome) {
	var unknown []int
	var ids []job.ID
	for i, outcome := range outcomes {
		if outcome.Result == job.Unknown {
			unknown, ids = append(unknown, i), append(ids, changes[i].Job.ID)
		}
	}
	if len(ids) == 0 {
		return
	}
	for n, after := range b.source.Queue.Load(ctx, ids) {
		i := unknown[n]
		switch {
		case gone(after.Err) && (action == job.ClearJob || action == job.Purge || action == job.Cancel),
			after.Err == nil && after.Value.Version != changes[i].Job.Version && shows(action, &after.Value):
			outcomes[i] = job.Outcome{Result: job.Applied, Note: "The answer was lost; reading it again shows the change."}
		case after.Err == nil && after.Value.Version == changes[i].Job.Version:
			outcomes[i].Note = strings.TrimSpace(outcomes[i].Note + " It was unchanged when read again.")
		}
	}
}

// shows reports whether a job is as the action would leave it.
func shows(action job.Action, j *job.Job) bool {
	switch action {
	case job.Readback:
		return j.State == job.Done
	case job.Requeue:
		return j.State.Waiting() || j.State.InFlight()
	case job.ClearJob:
		return j.State == job.Abandoned
	case job.Cancel:
		return j.State == job.Cancelled || j.Record != nil && j.Record.Request == action
	default:
		return j.Record != nil && j.Record.Request == action
	}
}

// keepCleared goes on watching jobs that were, or may have been, deleted from their source.
// It also picks up any that an interrupted run deleted just before it was cut off.
func (b *batch) keepCleared(ctx context.Context, steps []step) {
	if b.run.plan.Action != job.ClearJob || !b.attached() {
		return
	}
	store := b.run.gate.Store
	var kept []job.Record
	var keptSteps []*step
	for i := range steps {
		s, id := &steps[i], b.items[i].ID
		cleared := s.write == job.ClearJob && !s.settled && (s.outcome.Result == job.Applied || s.outcome.Result == job.Unknown)
		if s.Job.ID == "" && s.outcome.Result == job.Changed && b.run.plan.Follows != nil {
			evidence, _ := store.Evidence(ctx, b.source.Name, []job.ID{id}) // if the store is down, the commit below says so
			s.Job, cleared = native.Unarchive(evidence[id])
		}
		if cleared {
			kept, keptSteps = append(kept, native.Keep(&s.Job, store.Now())), append(keptSteps, s)
		}
	}
	if len(kept) == 0 {
		return
	}
	if _, err := store.Commit(ctx, port.Batch{Inserts: kept}); err != nil {
		for _, s := range keptSteps {
			s.outcome = job.Outcome{Note: "It is archived, but may not be watched: " + text.Error(err), Unreachable: true}
		}
	}
}
