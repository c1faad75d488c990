package action

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// Confirmation is the operator's answer to a plan.
type Confirmation struct {
	Phrase string // with Reason, needed for a destructive plan
	Reason string
	Allow  []string // endpoints that may be contacted
	Rate   float64  // jobs a second; zero is no bound
}

// Progress is how far a run has come.
type Progress struct {
	Done, Total int
	Counts      map[job.Result]int
	Left        time.Duration // an estimate
}

// Report is what became of a plan.
type Report struct {
	Run string `json:"run,omitempty"`
	// Outcomes holds the plan's own refusals too.
	Outcomes []JobOutcome `json:"outcomes"`
	// Untouched counts the jobs that a stopped run did not reach. Recall continues it.
	Untouched int `json:"untouched,omitempty"`
	// Proposed means that nothing was applied yet: the run waits for a second admin.
	Proposed bool `json:"proposed,omitempty"`
}

// Counts counts the outcomes by result.
func (r *Report) Counts() map[job.Result]int {
	counts := map[job.Result]int{}
	for _, outcome := range r.Outcomes {
		counts[outcome.Result]++
	}
	return counts
}

// Notes counts the outcomes by result and note, commonest first. Notes that differ only in numbers count as one.
func (r *Report) Notes() []Tally {
	examples := map[string]string{}
	return tally(r.Outcomes, func(o JobOutcome) string {
		said := strings.TrimSuffix(o.Result.Word()+": "+o.Note, ": ")
		folded := text.Fold(said)
		examples[folded] = cmp.Or(examples[folded], said)
		return examples[folded]
	})
}

// Summary is the report in a line, such as "12 applied, 3 refused".
func (r *Report) Summary() string {
	var parts []string
	for _, t := range tally(r.Outcomes, func(o JobOutcome) string { return o.Result.Word() }) {
		parts = append(parts, text.Number(t.Count)+" "+t.Text)
	}
	if r.Untouched > 0 {
		parts = append(parts, text.Number(r.Untouched)+" not reached")
	}
	return strings.Join(parts, ", ")
}

// Err is nil if every job got what was asked, or did not need it.
func (r *Report) Err() error {
	counts := r.Counts()
	switch {
	case r.Proposed:
		return problem.Refused("run %s waits for approval, and nothing is done yet", r.Run).Then("ask a different admin to run `indoubt approve %s`", r.Run)
	case slices.ContainsFunc(r.Outcomes, func(o JobOutcome) bool { return o.Unreachable && o.Result != job.Applied }):
		return problem.Unreachable("%s", r.Summary())
	case r.Untouched > 0 || counts[job.Applied]+counts[job.Skipped] < len(r.Outcomes):
		return problem.Refused("%s", r.Summary())
	}
	return nil
}

// Apply carries out a confirmed plan, calling progress (which may be nil) after each batch.
// Ending ctx stops it at the end of a write, with a true audit trail and no error.
func (g *Gate) Apply(ctx context.Context, plan *Plan, c Confirmation, progress func(Progress)) (*Report, error) {
	report := &Report{}
	for _, item := range plan.Items {
		if item.Refusal != "" {
			report.Outcomes = append(report.Outcomes, JobOutcome{item.Ref, job.Outcome{Result: job.Refused, Note: item.Refusal}})
		}
	}
	if err := g.Permit(string(plan.Action), plan.Tier); err != nil || plan.Empty() {
		return report, err
	}
	if err := g.checkConfirmation(plan, &c); err != nil {
		return report, err
	}
	if plan.Scope != (Scope{}) {
		return report, g.applyPause(ctx, plan, c.Reason)
	}
	r := &run{gate: g, plan: plan, confirmation: c, report: report}
	if err := r.begin(ctx); err != nil || report.Proposed {
		return report, err
	}
	err := r.work(ctx, progress)
	return report, cmp.Or(err, r.end(context.WithoutCancel(ctx), err))
}

func (g *Gate) checkConfirmation(plan *Plan, c *Confirmation) (err error) {
	switch c.Reason, err = cleanReason(c.Reason); {
	case err != nil:
		return err
	case g.Remote && len(c.Allow) > 0:
		return problem.Refused("a remote operator cannot allow a new endpoint").Then("ask for it to be configured as a target")
	case c.Rate < 0 || math.IsNaN(c.Rate):
		return problem.BadInput("a rate is a positive number of jobs a second")
	case plan.Tier == job.Routine:
		return nil
	case !plan.Accepts(c.Phrase):
		return problem.Refused("%s is not confirmed", plan.Action).Then("confirm it with %s", plan.Phrase())
	case c.Reason == "":
		return problem.Refused("%s needs a reason", plan.Action)
	}
	return nil
}
