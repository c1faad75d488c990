package boards

import (
	"context"
	"fmt"
	"strings"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/reverify"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/ui"
)

type findings struct {
	s         *ui.Session
	list      ui.List[job.Finding]
	verifying bool
	verified  string // what the last verification from here found
}

// NewFindings shows failed verifications, and cleared jobs that landed after all.
func NewFindings(s *ui.Session) ui.Screen {
	return &findings{s: s, list: ui.List[job.Finding]{Same: func(a, b *job.Finding) bool { return a.Key == b.Key }}}
}

func (*findings) Title() string { return "findings" }

func (f *findings) Refresh() { f.list.Update(f.s.Snapshot.Findings) }

func (f *findings) Bindings() []ui.Binding {
	chosen, forbidden := f.list.Selected(), f.s.Console.Forbids(job.Routine)
	return append(f.list.Bindings(),
		ui.Open("evidence", "show the job and its evidence", func() { f.s.Visit(chosen.Job) }).Unless(chosen == nil || chosen.Job == job.Ref{}, "There is no job to show."),
		ui.Bind("d", "dismiss", "take the finding off the screen; the audit trail keeps it", func() { f.dismiss(*chosen) }).Unless(chosen == nil, "There is no finding here.").Refused(forbidden),
		ui.Bind("v", "re-verify now", "check a sample of landed jobs against their logs", f.verify).Unless(f.verifying, "A verification is running.").Refused(forbidden))
}

func (f *findings) dismiss(finding job.Finding) {
	askReason(f.s, "Dismiss "+finding.Code, "Dismissed.", func(ctx context.Context, c *console.Console, reason string) error {
		return c.Dismiss(ctx, finding.Key, reason)
	})
}

// askReason stands between a key and a small write: nothing happens without a reason, typed and entered.
func askReason(s *ui.Session, title, success string, write func(ctx context.Context, c *console.Console, reason string) error) {
	if s.Console.Info().Production {
		title = "PRODUCTION: " + title
	}
	s.Ask(ui.Prompt{Title: title, Help: "Give a reason, for the audit trail.", Submit: func(reason string) error {
		switch {
		case strings.TrimSpace(reason) == "":
			return problem.BadInput("a reason is needed")
		case s.Burst:
			return problem.Refused("that came faster than typing").Then("press enter again")
		}
		s.Do(success, func(ctx context.Context, c *console.Console) error { return write(ctx, c, reason) })
		return nil
	}})
}

func (f *findings) verify() {
	f.verifying = true
	f.s.Write(func(ctx context.Context, c *console.Console) (reverify.Report, error) {
		return c.Reverify(ctx, c.Verification())
	},
		func(r reverify.Report, err error) {
			f.verifying = false
			f.verified = fmt.Sprintf("Of %s: %s verified, %s failed, %s skipped.",
				text.Count(r.Eligible, "eligible job"), text.Number(r.Verified), text.Number(len(r.Failures)), text.Number(r.Skipped))
			if err != nil {
				f.s.Report(err, "")
			}
		})
}

func (f *findings) View(width, height int) []ui.Line {
	head := ui.Headed(ui.Strong("Findings"), nil, width)
	if f.verifying {
		head.Say(themes.Accent, "Verifying...")
	} else {
		head.Say(themes.Text, f.verified)
	}
	return board[job.Finding]{
		head:  head,
		empty: "There are no findings. One is raised when a landed job fails a later verification, or a cleared job lands after all.",
		columns: []ui.Column{
			{Title: "AGE", Width: 4, Right: true}, {Title: "FINDING", Width: 14}, {Title: "QUEUE", Width: 10}, {Title: "JOB", Width: 8}, {Title: "SUMMARY", Grow: true},
		},
		cells: func(finding *job.Finding) []ui.Line {
			return []ui.Line{ui.Text(ui.Age(f.s.Now(), finding.At)), ui.In(themes.Danger, finding.Code), ui.Text(finding.Job.Queue), ui.Text(finding.Job.ID.Short()), ui.Muted(finding.Summary)}
		},
		explain: func(d *ui.Doc, finding *job.Finding) {
			d.Say(themes.Text, finding.Summary)
			d.Say(themes.Muted, "Found "+ui.When(f.s.Now(), finding.At))
		},
	}.draw(&f.list, height)
}
