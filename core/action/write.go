package action

import (
	"context"
	"slices"
	"strings"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/text"
)

// writeOurs makes evidence, archives, findings and marks durable, before the source is touched.
func (b *batch) writeOurs(ctx context.Context, steps []*step, marks map[job.ID]job.Mark) error {
	ours, now := native.Settlement{Store: b.gate.Store}, b.gate.Store.Now()
	for _, s := range steps {
		if s.reading != nil {
			ours.Batch.Evidence = append(ours.Batch.Evidence, s.reading.Unarchived()...)
			if b.attached() && s.Job.State == job.Abandoned && s.Verdict.Is(job.Landed) && !s.Job.Verdict.Is(job.Landed) {
				ours.Raise(job.LateLanding(s.Job.Ref(), now))
			}
			s.Job.Verdict = s.standing()
		}
		if s.write == job.ClearJob || s.write == job.Cancel && b.attached() {
			archive, err := native.Archive(&s.Job, now)
			if err != nil {
				return err
			}
			ours.Batch.Evidence = append(ours.Batch.Evidence, archive)
		}
		if b.attached() && (s.reading != nil || s.offer.OursOnly) {
			ours.Batch.Marks = append(ours.Batch.Marks, s.mark(marks[s.Job.ID]))
		}
	}
	stale, err := ours.Commit(ctx)
	for _, s := range steps {
		if slices.Contains(stale, s.Job.Ref()) {
			s.settle(job.Changed, "Another operator acted on it meanwhile.")
		}
	}
	return err
}

// mark adds the step to the job's mark. For an action that the source does not take, that is all there is to do.
func (s *step) mark(mark job.Mark) job.Mark {
	mark.Queue, mark.ID = s.Job.Queue, s.Job.ID
	if s.reading != nil {
		mark.Verdict = s.Job.Verdict
	}
	if s.offer.OursOnly && s.write != "" && s.write != job.Readback {
		mark.Abandoned = mark.Abandoned || s.write == job.ClearJob
		if s.Pins != nil {
			mark.Repins = append(slices.Clip(mark.Repins), s.Pins)
		}
		s.settle(job.Applied, s.outcome.Note)
	}
	return mark
}

// writeTheirs writes to the source: first the verdicts, then the plan's action.
func (b *batch) writeTheirs(ctx context.Context, steps []*step) error {
	writing := map[job.Action][]*step{}
	for _, s := range steps {
		writing[s.write] = append(writing[s.write], s)
	}
	b.writeSource(ctx, job.Readback, writing[job.Readback])
	switch action := b.plan.Action; {
	case action == job.ClearJob && b.attached():
		return b.clearOut(ctx, writing[action])
	case action != job.Readback:
		b.writeSource(ctx, action, writing[action])
	}
	return nil
}

// clearOut has the source delete jobs, which then live on in our store, to be watched.
func (b *batch) clearOut(ctx context.Context, steps []*step) error {
	if len(steps) == 0 {
		return nil
	}
	clearing, err := b.gate.Queues.BeginClearing(ctx, b.source.Name, idsOf(steps))
	if err != nil {
		return err
	}
	b.writeSource(ctx, job.ClearJob, steps)
	var cleared []*job.Job
	for _, s := range steps {
		if s.outcome.Result == job.Applied {
			cleared = append(cleared, &s.Job)
		}
	}
	if err := clearing.End(ctx, cleared, idsOf(unanswered(steps))); err != nil {
		b.gate.Log.Warn("cleared jobs are archived, and will be listed once the store answers", "error", text.Error(err))
	}
	return nil
}

func idsOf(steps []*step) []job.ID {
	ids := make([]job.ID, len(steps))
	for i, s := range steps {
		ids[i] = s.Job.ID
	}
	return ids
}

func unanswered(steps []*step) []*step {
	return slices.DeleteFunc(slices.Clone(steps), func(s *step) bool { return s.outcome.Result != job.Unknown })
}

func (b *batch) writeSource(ctx context.Context, action job.Action, steps []*step) {
	if len(steps) == 0 {
		return
	}
	changes := make([]job.Change, len(steps))
	for i, s := range steps {
		changes[i] = s.Change
	}
	op := job.Op{Action: action, Run: b.status.ID, Actor: b.gate.Actor}
	written := b.source.Writer.Apply(ctx, op, changes)
	b.reread(ctx, action, changes, written)
	for i, s := range steps {
		switch {
		case written[i].Result != job.Applied:
			s.outcome = written[i]
		case action != job.Readback: // a readback's outcome is its verdict
			s.outcome = job.Outcome{Result: job.Applied, Note: strings.TrimSpace(s.outcome.Note + " " + written[i].Note)}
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
	requested := j.Record != nil && j.Record.Request == action
	switch action {
	case job.Readback:
		return j.State == job.Done
	case job.Requeue:
		return j.State.Waiting() || j.State.InFlight()
	case job.ClearJob:
		return j.State == job.Abandoned
	case job.Cancel:
		return j.State == job.Cancelled || requested
	default:
		return requested
	}
}
