package boards

import (
	"cmp"
	"slices"

	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/core/watch"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/act"
	"github.com/indoubt/indoubt/tui/jobs"
	"github.com/indoubt/indoubt/tui/setup"
	"github.com/indoubt/indoubt/tui/ui"
)

type targets struct {
	s    *ui.Session
	list ui.List[watch.Target]
}

// NewTargets shows each target's health, and the live workers.
func NewTargets(s *ui.Session) ui.Screen {
	return &targets{s: s, list: ui.List[watch.Target]{Same: func(a, b *watch.Target) bool { return a.Name == b.Name }}}
}

func (*targets) Title() string { return "targets" }

func (t *targets) Refresh() { t.list.Update(t.s.Snapshot.Targets) }

func (t *targets) Bindings() []ui.Binding {
	const none = "There is no target here."
	chosen := cmp.Or(t.list.Selected(), &watch.Target{})
	open := ui.Open("jobs", "list the target's jobs", func() { t.s.Push(jobs.NewList(t.s, query.Filter{}.With(query.Target, chosen.Name))) })
	return slices.Concat(t.list.Bindings(), []ui.Binding{open.Unless(chosen.Name == "", none)},
		act.Switch(t.s, action.Scope{Target: chosen.Name}, chosen.Paused, none), []ui.Binding{setup.Binding(t.s)})
}

func (t *targets) View(width, height int) []ui.Line {
	now := t.s.Now()
	return board[watch.Target]{
		head:  ui.Headed(ui.Strong("Targets"), nil, width),
		empty: "No target is configured.",
		columns: []ui.Column{
			{Title: "TARGET", Width: ui.Widest(t.list.Items(), 6, 20, func(t *watch.Target) string { return t.Name })},
			{Title: "KIND", Width: 7}, {Title: "BREAKER", Width: 9}, {Title: "PROBED", Width: 7, From: 76}, {Title: "HEALTH", Grow: true},
		},
		cells: func(target *watch.Target) []ui.Line {
			health, _ := ui.Health(target, now)
			probed := "-"
			if !target.ProbedAt.IsZero() {
				probed = ui.Age(now, target.ProbedAt) + " ago"
			}
			return []ui.Line{ui.Strong(target.Name), ui.Muted(target.Kind), ui.Text(cmp.Or(string(target.Breaker), "-")), ui.Muted(probed), health}
		},
		explain: t.explain,
	}.draw(&t.list, height)
}

func (t *targets) explain(d *ui.Doc, target *watch.Target) {
	snapshot := t.s.Snapshot
	d.Labelled("Probe", 9, themes.Danger, target.Error)
	d.Labelled("Sending", 9, themes.Warning, target.SendError)
	writePauses(d, t.s, func(p port.Pause) bool { return p.Target == target.Name })
	if len(snapshot.Workers) > 0 {
		d.Section("Workers")
	}
	for _, worker := range snapshot.Workers {
		d.Add(ui.Spaced(2, ui.Text("  "+worker.Name), ui.Muted("up "+ui.Age(snapshot.At, worker.Started)+", seen "+ui.Age(snapshot.At, worker.Seen)+" ago")))
	}
}

func writePauses(d *ui.Doc, s *ui.Session, concerns func(port.Pause) bool) {
	for _, pause := range s.Snapshot.Pauses {
		if concerns(pause) {
			who := text.Join(" ", pause.Wallet, "by "+pause.By+", "+ui.Age(s.Now(), pause.At)+" ago")
			d.Labelled("Paused", 9, themes.Warning, text.Join(": ", who, pause.Reason))
		}
	}
}
