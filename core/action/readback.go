package action

import (
	"context"
	"strings"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/reconcile"
)

// readBack gets a verdict for each step that needs one, and lets it decide what is written.
func (b *batch) readBack(ctx context.Context, steps []*step) error {
	keeper, _ := b.source.Queue.(port.EvidenceKeeper)
	var cases []*reconcile.Case
	for _, s := range steps {
		if b.plan.Action != job.Readback && !s.offer.ReadFirst {
			continue
		}
		s.reading = &reconcile.Case{Ref: s.Job.Ref(), Subject: s.Job.Subject}
		if keeper != nil {
			s.reading.Saved = func(ctx context.Context) ([]job.Evidence, error) { return keeper.SavedEvidence(ctx, &s.Job) }
		}
		s.Verdict, cases = &s.reading.Verdict, append(cases, s.reading)
	}
	if err := b.gate.reconciler().Read(ctx, cases, reconcile.Reach{Allowed: b.confirmation.Allow}); err != nil {
		return err
	}
	for _, s := range steps {
		if s.reading == nil {
			continue
		}
		var proceed bool
		if s.outcome, proceed = s.decide(b.plan.Action); !proceed {
			s.write = b.verdictWrite(s)
		}
	}
	return nil
}

// decide works out what the verdict means for an action. If the action is to proceed, the outcome is only a note so far.
func (s *step) decide(action job.Action) (_ job.Outcome, proceed bool) {
	switch v := s.Verdict; {
	case action == job.Readback && v.Conclusion.Decisive():
		return job.Outcome{Result: job.Applied, Note: v.Summary, Proof: v.Conclusion}, false
	case action == job.Readback:
		return job.Outcome{Result: job.Unresolved, Note: v.Summary, Unreachable: v.Unanswered()}, false
	case action == job.Requeue && v.Is(job.Landed):
		return job.Outcome{Result: job.Skipped, Note: "It had landed, so it was not sent again."}, false
	case action == job.Requeue && (v.Is(job.Pending) || v.Is(job.Conflict)):
		return job.Outcome{Result: job.Refused, Note: v.Summary}, false
	case action == job.Requeue && s.Job.Verdict.Is(job.Landed):
		return job.Outcome{Result: job.Refused, Note: "An earlier readback proved that it landed. Read it back where its target is configured."}, false
	case v.Unanswered() || v.Outcome == job.OutcomeNotChecked:
		why := strings.TrimSuffix(strings.TrimPrefix(v.Summary, "Nothing was checked: "), ".")
		return job.Outcome{Note: "Nothing was checked first: " + why + "."}, true
	default:
		return job.Outcome{Note: "Read back first: " + strings.ReplaceAll(v.Outcome, "-", " ") + "."}, true
	}
}

// verdictWrite is the write that records a verdict alone. Our own records take any; a source takes only proof.
func (b *batch) verdictWrite(s *step) job.Action {
	offer := b.source.Queue.Offer(job.Readback, &s.Job)
	if b.attached() && (!s.Verdict.Is(job.Landed) || offer.OursOnly || offer.Refusal != "") {
		return ""
	}
	return job.Readback
}

// standing is the job's verdict after its readback. Failing to check a proof takes nothing away from it.
func (s *step) standing() *job.Verdict {
	if s.Job.Verdict.Is(job.Landed) && !s.Verdict.Is(job.Landed) && !s.Verdict.Is(job.Conflict) {
		return s.Job.Verdict
	}
	return s.Verdict.Brief()
}
