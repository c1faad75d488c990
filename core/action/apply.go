package action

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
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
		parts = append(parts, fmt.Sprintf("%d %s", t.Count, t.Text))
	}
	if r.Untouched > 0 {
		parts = append(parts, fmt.Sprintf("%d not reached", r.Untouched))
	}
	return strings.Join(parts, ", ")
}

// Err is nil if every job got what was asked, or did not need it.
func (r *Report) Err() error {
	counts := r.Counts()
	switch {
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
	return report, errors.Join(err, r.end(context.WithoutCancel(ctx)))
}

func (g *Gate) checkConfirmation(plan *Plan, c *Confirmation) (err error) {
	switch c.Reason, err = cleanReason(c.Reason); {
	case err != nil:
		return err
	case g.Remote && len(c.Allow) > 0:
		return problem.Refused("a remote operator cannot allow a new endpoint").Then("ask for it to be configured as a target")
	case c.Rate < 0:
		return problem.BadInput("a rate cannot be negative")
	case plan.Tier == job.Routine:
		return nil
	case !plan.Accepts(c.Phrase):
		return problem.Refused("%s is not confirmed", plan.Action).Then("confirm it with %s", plan.Phrase())
	case c.Reason == "":
		return problem.Refused("%s needs a reason", plan.Action)
	}
	return nil
}

// run is one plan being applied.
type run struct {
	gate         *Gate
	plan         *Plan
	confirmation Confirmation
	report       *Report
	status       job.Run
	doc          port.Doc
}

func (r *run) entry(phase Phase, summary string) Entry {
	return Entry{Phase: phase, Run: r.status.ID, Action: r.plan.Action, Reason: r.confirmation.Reason, Summary: summary}
}

// begin records the intent. If the connection drops after it, the trail shows a run with no end.
func (r *run) begin(ctx context.Context) (err error) {
	g, total, now := r.gate, len(r.plan.Applicable()), r.gate.Store.Now()
	r.status = job.Run{ID: strings.ToLower(rand.Text()[:10]), Action: r.plan.Action, Started: now}
	r.doc = port.Doc{Kind: port.KindRun, Key: r.status.ID}
	if r.plan.Follows != nil {
		if err := r.takeOver(ctx); err != nil {
			return err
		}
	}
	r.status.Actor, r.status.Reason, r.status.Status, r.status.Done, r.status.Total = g.Actor, r.confirmation.Reason, job.Running, 0, total
	entry := r.entry(PhaseIntent, fmt.Sprintf("applies to %d of %d selected", total, len(r.plan.Items)))
	entry.Plan = r.plan
	for _, url := range r.confirmation.Allow {
		entry.Allowed = append(entry.Allowed, text.Safe(url))
	}
	if g.TwoAdmins && r.plan.Tier == job.Destructive && !r.status.Approved {
		entry.Phase, r.status.Status, r.report.Proposed = PhaseProposed, job.AwaitingApproval, true
	}
	if r.status.PlanSeq, err = g.record(ctx, entry); err != nil {
		return err
	}
	r.report.Run, r.report.Untouched = r.status.ID, total
	return r.save(ctx)
}

// save publishes the run's status. It fails once someone else has taken the run over.
func (r *run) save(ctx context.Context) error {
	r.status.Seen = r.gate.Store.Now()
	_, err := r.gate.Store.Commit(ctx, port.Batch{Docs: []port.Doc{r.doc.With(r.status)}})
	if errors.Is(err, port.ErrStale) {
		return problem.Refused("another operator has taken over run %s", r.status.ID)
	}
	r.doc.Version++
	return err
}

func (r *run) work(ctx context.Context, progress func(Progress)) error {
	started, counts := time.Now(), map[job.Result]int{}
	limiter, most := rate.NewLimiter(rate.Inf, 0), MaxPlan
	if perSecond := r.confirmation.Rate; perSecond > 0 {
		most = int(min(max(perSecond/4, 1), MaxPlan)) // a few batches a second, rather than one burst
		limiter = rate.NewLimiter(rate.Limit(perSecond), most)
	}
	for _, b := range r.batches(most) {
		if limiter.WaitN(ctx, min(len(b.items), most)) != nil {
			return nil
		}
		outcomes, err := b.apply(ctx)
		if err != nil {
			if ctx.Err() != nil {
				return nil
			}
			return err
		}
		// The writes have happened, so their record is owed even if the operator has gone.
		if err := r.account(context.WithoutCancel(ctx), outcomes); err != nil {
			return err
		}
		if progress != nil {
			for _, outcome := range outcomes {
				counts[outcome.Result]++
			}
			left := time.Duration(float64(time.Since(started)) / float64(r.status.Done) * float64(r.report.Untouched))
			progress(Progress{Done: r.status.Done, Total: r.status.Total, Counts: maps.Clone(counts), Left: left})
		}
	}
	return nil
}

// batches splits the applicable items by source, as each source wants them.
func (r *run) batches(most int) []*batch {
	var batches []*batch
	open := map[*port.Attached]*batch{}
	for _, item := range r.plan.Applicable() {
		source := r.gate.Queues.Source(item.Queue, item.Kept)
		b := open[source]
		if b == nil || len(b.items) == b.size {
			b = &batch{run: r, source: source}
			if size := source.Queue.Terms(r.plan.Action).Batch; size > 0 {
				b.size = min(size, most)
			}
			open[source], batches = b, append(batches, b)
		}
		b.items = append(b.items, item)
	}
	return batches
}

func (r *run) account(ctx context.Context, outcomes []JobOutcome) error {
	r.report.Outcomes = append(r.report.Outcomes, outcomes...)
	r.report.Untouched -= len(outcomes)
	r.status.Done += len(outcomes)
	entry := r.entry(PhaseOutcomes, (&Report{Outcomes: outcomes}).Summary())
	entry.Outcomes = outcomes
	if _, err := r.gate.record(ctx, entry); err != nil || r.report.Untouched == 0 {
		return err
	}
	return r.save(ctx)
}

func (r *run) end(ctx context.Context) error {
	summary := r.report.Summary()
	if r.report.Untouched > 0 {
		summary = "stopped: " + summary
	}
	if _, err := r.gate.record(ctx, r.entry(PhaseEnd, summary)); err != nil {
		return err
	}
	if r.report.Untouched == 0 {
		return r.gate.remove(ctx, r.doc)
	}
	r.status.Status = job.Interrupted
	return r.save(ctx)
}
