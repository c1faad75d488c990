package boards

import (
	"cmp"
	"context"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/tui/act"
	"github.com/indoubt/indoubt/tui/ui"
)

type runs struct {
	s    *ui.Session
	list ui.List[job.Run]
}

// NewRuns shows every operator's actions that have not ended.
func NewRuns(s *ui.Session) ui.Screen {
	return &runs{s: s, list: ui.List[job.Run]{Same: func(a, b *job.Run) bool { return a.ID == b.ID }}}
}

func (*runs) Title() string { return "runs" }

func (r *runs) Refresh() { r.list.Update(r.s.Snapshot.Runs) }

func (r *runs) Bindings() []ui.Binding {
	chosen := cmp.Or(r.list.Selected(), &job.Run{})
	onRun := func(b ui.Binding) ui.Binding {
		return b.Unless(chosen.ID == "", "There is no run here.").Refused(r.s.Console.Forbids(job.Routine)).Unless(chosen.Status == job.Running, "It is still running.")
	}
	name := "continue"
	if chosen.Status == job.AwaitingApproval {
		name = "approve"
	}
	id := chosen.ID
	return append(r.list.Bindings(),
		onRun(ui.Open(name, "preview what is left of the run, and confirm it", func() { r.s.Push(act.Recall(r.s, id)) })),
		onRun(ui.Bind("w", "withdraw", "drop the run; what it has done stays done", func() {
			askReason(r.s, "Withdraw run "+id, "Withdrawn.", func(ctx context.Context, c *console.Console, reason string) error { return c.Withdraw(ctx, id, reason) })
		})))
}

func (r *runs) View(width, height int) []ui.Line {
	return board[job.Run]{
		head:  ui.Headed(ui.Strong("Unfinished runs"), nil, width),
		empty: "No action is running, interrupted or waiting for approval.",
		columns: []ui.Column{
			{Title: "RUN", Width: 10, From: 76}, {Title: "ACTION", Width: 9}, {Title: "STATUS", Width: 17}, {Title: "DONE", Width: 15, Right: true}, {Title: "BY", Grow: true},
		},
		cells: func(run *job.Run) []ui.Line {
			return []ui.Line{ui.Muted(run.ID), ui.Strong(string(run.Action)), ui.In(ui.RunRole(run), string(run.Status)), ui.Text(text.Number(run.Done) + "/" + text.Number(run.Total)), ui.Text(run.Actor.Name)}
		},
		explain: func(d *ui.Doc, run *job.Run) {
			d.Add(ui.Meter(run.Done, run.Total, width-2))
			d.Fields(job.Fields{}.With("reason", run.Reason).With("started", ui.When(r.s.Now(), run.Started)).With("last seen", ui.When(r.s.Now(), run.Seen)).With("key", run.Actor.Fingerprint))
		},
	}.draw(&r.list, height)
}
