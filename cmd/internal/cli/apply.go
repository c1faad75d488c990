package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/core/watch"
)

// shownJobs is how many jobs, or kinds of remark, a plan or a report names. --json has them all.
const shownJobs = 20

// consent is the flags that answer a plan.
type consent struct {
	action.Confirmation
	dryRun, yes bool
}

func (a *consent) addFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&a.dryRun, "dry-run", false, "print the plan, and do nothing")
	flags.BoolVarP(&a.yes, "yes", "y", false, "confirm a routine plan; never a destructive one")
	flags.StringVar(&a.Reason, "reason", "", "`TEXT` for the audit trail; a destructive plan needs it")
}

func (a *consent) addJobFlags(flags *pflag.FlagSet) {
	flags.StringVar(&a.Phrase, "confirm", "", "confirm with `TEXT`: the id's first 8 characters, or in bulk the count")
	flags.Float64Var(&a.Rate, "rate", 0, "act on at most `N` jobs a second")
	flags.StringArrayVar(&a.Allow, "allow-endpoint", nil, "let a readback contact this `URL` that a job names; repeatable")
	markLocal(flags, "allow-endpoint")
}

// carryOut takes a plan through preview, confirmation, progress and report.
func (v *invocation) carryOut(ctx context.Context, c *console.Console, plan *action.Plan, answer consent) error {
	if answer.Rate < 0 || math.IsNaN(answer.Rate) {
		return problem.BadInput("--rate must be a number of jobs a second")
	}
	if answer.dryRun && v.json {
		return v.out.object(struct {
			*action.Plan
			Applicable int    `json:"applicable"`
			Confirm    string `json:"confirm"`
		}{plan, len(plan.Applicable()), plan.Phrase()})
	}
	if !v.json {
		v.out.plan(c.Info(), plan, answer.Allow)
	}
	if answer.dryRun {
		if !plan.Empty() {
			v.out.heading("Nothing was done. To go ahead, replace --dry-run with " + confirmingFlags(plan) + ".")
		}
		return nil
	}
	if !plan.Empty() && c.Forbids(plan.Tier) == "" {
		if err := v.confirm(ctx, plan, &answer); err != nil {
			return err
		}
	}
	_ = v.out.Flush() // an action does not depend on its reader
	meter := v.newMeter()
	report, err := c.Apply(ctx, plan, answer.Confirmation, meter.show)
	meter.clear()
	if err != nil && report.Run == "" {
		return err
	}
	return errors.Join(v.report(plan, report), err, unfinished(report, plan))
}

func confirmingFlags(plan *action.Plan) string {
	if plan.Tier == job.Routine {
		return "--yes"
	}
	return "--confirm " + plan.Phrase() + " --reason TEXT"
}

// confirm completes the answer from a terminal, or says which flags would. The gate has the last word.
func (v *invocation) confirm(ctx context.Context, plan *action.Plan, answer *consent) error {
	switch {
	case answer.Phrase != "" && !plan.Accepts(answer.Phrase):
		return problem.Refused("--confirm does not match the plan, so nothing was done").Then("check the plan, then give %s", confirmingFlags(plan))
	case answer.Phrase != "", answer.yes && plan.Tier == job.Routine:
		return nil
	case answer.yes:
		return problem.Refused("this %s is destructive, and --yes does not confirm it", plan.Action).Then("give %s", confirmingFlags(plan))
	case v.json || !v.canPrompt():
		return problem.Refused("%s is not confirmed, so nothing was done", plan.Action).Then("give %s", confirmingFlags(plan))
	}
	v.out.line("")
	for _, endpoint := range plan.Endpoints {
		if allowed(answer.Allow, endpoint) {
			continue
		}
		if yes, err := v.askYes(ctx, "Contact "+endpoint.URL+"?"); err != nil {
			return err
		} else if yes {
			answer.Allow = append(answer.Allow, endpoint.URL)
		}
	}
	return v.confirmByTyping(ctx, plan, answer)
}

func (v *invocation) confirmByTyping(ctx context.Context, plan *action.Plan, answer *consent) (err error) {
	var confirmed bool
	if plan.Tier == job.Routine {
		confirmed, err = v.askYes(ctx, "Go ahead?")
	} else {
		if answer.Reason == "" {
			answer.Reason, err = v.ask(ctx, "Reason: ")
		}
		if err == nil && answer.Reason != "" {
			answer.Phrase, err = v.askTyped(ctx, fmt.Sprintf("Type %s to %s: ", plan.Phrase(), plan.Action))
			confirmed = plan.Accepts(answer.Phrase)
		}
	}
	if err == nil && !confirmed {
		return problem.Refused("not confirmed, so nothing was done")
	}
	return err
}

func allowed(allow []string, e action.Endpoint) bool {
	return slices.ContainsFunc(allow, func(url string) bool { return port.SameEndpoint(url, e.URL) })
}

func (p *printer) plan(info console.Info, plan *action.Plan, allow []string) {
	if info.Production {
		p.line("%s", banner(info))
	}
	applicable := plan.Applicable()
	switch {
	case plan.Scope != action.Scope{}:
		p.line("Plan: %s %s", plan.Action, plan.Scope)
	case len(plan.Items) == 0:
		p.line("No jobs match, so there is nothing to do.")
	case len(applicable) < len(plan.Items):
		p.line("Plan: %s %s of the %s selected", plan.Action, text.Number(len(applicable)), text.Count(len(plan.Items), "job"))
	default:
		p.line("Plan: %s %s (%s)", plan.Action, text.Count(len(applicable), "job"), plan.Tier)
	}
	if run := plan.Follows; run != nil {
		p.line("%s", text.Join(": ", fmt.Sprintf("It is run %s, by %s", run.ID, run.Actor.Name), run.Reason))
	}
	t := p.table("  ")
	for _, item := range applicable[:min(len(applicable), shownJobs)] {
		t.row(string(item.ID), item.Queue, string(item.State), item.Label)
	}
	if t.flush(); len(applicable) > shownJobs {
		p.line("  and %s more", text.Number(len(applicable)-shownJobs))
	}
	p.list("New pins", pinLines(plan.Pins))
	p.list("It does", plan.Does)
	p.list("It does not", plan.DoesNot)
	p.tallies("Take care", plan.Caveats())
	p.tallies("Refused", plan.Refusals())
	for _, endpoint := range plan.Endpoints {
		p.heading(fmt.Sprintf("No target has the URL %s, named by %s.", text.RedactSecrets(endpoint.URL), text.Count(endpoint.Jobs, "job")))
		for _, pins := range endpoint.Pins {
			p.line("  pinned: %s", strings.Join(pinLines(pins), ", "))
		}
		if !allowed(allow, endpoint) {
			p.line("  It is contacted only if you allow it, with --allow-endpoint URL.")
		}
	}
	if plan.NeedsApproval {
		p.heading("A second admin must approve it before anything is done.")
	}
}

func pinLines(pins job.Pins) []string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(pins)) {
		lines = append(lines, name+" "+pins[name])
	}
	return lines
}

func (p *printer) tallies(title string, tallies []action.Tally) {
	if len(tallies) == 0 {
		return
	}
	p.heading(title)
	for _, tally := range tallies[:min(len(tallies), shownJobs)] {
		p.line("  %*s  %s", len(text.Number(tallies[0].Count)), text.Number(tally.Count), tally.Text)
	}
}

func (v *invocation) report(plan *action.Plan, report *action.Report) error {
	switch {
	case v.json:
		report.Outcomes = append([]action.JobOutcome{}, report.Outcomes...)
		return v.out.object(struct {
			Action job.Action         `json:"action"`
			Counts map[job.Result]int `json:"counts"`
			*action.Report
		}{plan.Action, report.Counts(), report})
	case plan.Scope != action.Scope{}:
		v.out.heading(fmt.Sprintf("Done: %s is %sd.", plan.Scope, plan.Action))
	case report.Run == "" || report.Proposed:
	case len(report.Outcomes) > shownJobs:
		v.out.tallies("Result: "+report.Summary(), report.Notes())
	default:
		v.out.heading("Result: " + report.Summary())
		t := v.out.table("  ")
		for _, outcome := range report.Outcomes {
			t.row(string(outcome.ID), outcome.Result.Word(), outcome.Note)
		}
		t.flush()
	}
	return nil
}

// unfinished says what a report leaves undone, and how to go on.
func unfinished(report *action.Report, plan *action.Plan) error {
	switch err := report.Err(); {
	case report.Proposed:
		return err
	case report.Untouched > 0:
		return problem.Refused("stopped: %s", report.Summary()).Then("go on with `indoubt continue %s`", report.Run)
	case err != nil && plan.Empty():
		return problem.Refused("%s refused: %s", plan.Action, plan.Refusals()[0].Text)
	case err != nil:
		return fmt.Errorf("%s: %w", plan.Action, err)
	}
	return nil
}

// meter shows a run's progress on standard error: redrawn in place on a terminal, and otherwise now and then.
type meter struct {
	v        *invocation
	inPlace  bool
	interval time.Duration
	shownAt  time.Time
}

func (v *invocation) newMeter() *meter {
	if IsTerminal(v.Err) {
		return &meter{v: v, inPlace: true, interval: 100 * time.Millisecond}
	}
	return &meter{v: v, interval: 2 * time.Second, shownAt: time.Now()}
}

func (m *meter) show(p action.Progress) {
	if p.Done == p.Total || time.Since(m.shownAt) < m.interval {
		return
	}
	m.shownAt = time.Now()
	line := fmt.Sprintf("%s of %s done, about %s left", text.Number(p.Done), text.Number(p.Total), watch.Span(p.Left+time.Second))
	if m.clear(); m.inPlace {
		fmt.Fprint(m.v.Err, line, "; Ctrl-C stops it")
	} else {
		fmt.Fprintln(m.v.Err, line)
	}
}

func (m *meter) clear() {
	if m.inPlace {
		fmt.Fprint(m.v.Err, "\r\x1b[K")
	}
}
