// Package overview is the first screen: what is wrong, why, and what to do.
package overview

import (
	"cmp"
	"slices"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/core/watch"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/act"
	"github.com/indoubt/indoubt/tui/jobs"
	"github.com/indoubt/indoubt/tui/setup"
	"github.com/indoubt/indoubt/tui/ui"
)

// Screen has one cursor, which runs through the queues and then the causes.
type Screen struct {
	s    *ui.Session
	rows ui.List[row]
	// placed is set once the cursor has been put on the top cause. From then on only the operator moves it.
	placed  bool
	console *console.Console
	top     int // the first cause in view
	welcome *setup.Menu
}

// row is a queue or, if it has a cause, that cause in the queue.
type row struct {
	queue string
	cause *watch.Cause
}

func (r *row) same(other *row) bool {
	return r.queue == other.queue && (r.cause == nil) == (other.cause == nil) && (r.cause == nil || r.cause.GroupKey == other.cause.GroupKey)
}

func (r *row) filter() query.Filter {
	if r.cause == nil {
		return query.Filter{}.With(query.Queue, r.queue)
	}
	return query.ForGroup(r.queue, r.cause.GroupKey)
}

func (r *row) title() string {
	if r.cause == nil {
		return "All of " + r.queue
	}
	return string(r.cause.State) + " in " + r.queue + ", " + name(r.cause)
}

// New returns the first screen.
func New(s *ui.Session) *Screen { return &Screen{s: s, rows: ui.List[row]{Same: (*row).same}} }

// Title implements ui.Screen.
func (*Screen) Title() string { return "home" }

// Refresh implements ui.Screen.
func (o *Screen) Refresh() {
	snapshot := o.s.Snapshot
	var rows []row
	for _, q := range snapshot.Queues {
		rows = append(rows, row{queue: q.Name})
	}
	for i, cause := range snapshot.Causes {
		rows = append(rows, row{cause.Queue, &snapshot.Causes[i]})
	}
	if !o.bare() {
		o.welcome = nil
	} else if o.welcome == nil && o.s.Setup != nil {
		o.welcome = setup.NewMenu(o.s)
	}
	if o.console != o.s.Console { // something was attached
		o.console, o.placed = o.s.Console, false
	}
	if o.placed {
		o.rows.Update(rows)
		return
	}
	o.rows.Reset(rows, len(snapshot.Queues))
	o.placed = len(snapshot.Causes) > 0 && !slices.ContainsFunc(snapshot.Queues, func(q watch.Queue) bool { return q.ReadAt.IsZero() && !q.Stale })
}

// bare reports whether there is only what needs no set-up: one target, and our own queue, idle and known to be empty.
func (o *Screen) bare() bool {
	snapshot := o.s.Snapshot
	ours := &snapshot.Queues[0]
	return len(snapshot.Queues) == 1 && len(snapshot.Targets) <= 1 && len(snapshot.Workers) == 0 && !ours.ReadAt.IsZero() && !ours.Stale && ours.Total() == 0
}

// Bindings implements ui.Screen.
func (o *Screen) Bindings() []ui.Binding {
	if o.welcome != nil {
		return o.welcome.Bindings()
	}
	var on *act.Selection
	chosen, whyNone := o.rows.Selected(), "Those jobs have moved on. Move the cursor to choose others."
	switch {
	case chosen != nil && chosen.cause != nil:
		on = &act.Selection{Label: chosen.title(), Filter: chosen.filter(), Lone: chosen.cause.Count == 1}
	case chosen != nil:
		on = &act.Selection{Label: "the held and dead jobs in " + chosen.queue, Filter: chosen.filter().WithStates(job.Held, job.Dead)}
	}
	actions := act.Bindings(o.s, on, whyNone)
	for i := range actions {
		actions[i].Hint = actions[i].Hint || chosen != nil && chosen.cause != nil && actions[i].Name == string(recommended(chosen.cause))
	}
	return slices.Concat(ui.Movement(10, o.move), []ui.Binding{
		ui.Open("jobs", "list the jobs of the cause or queue", func() { o.s.Push(jobs.NewList(o.s, chosen.filter()).Titled(chosen.title())) }).Unless(chosen == nil, whyNone),
		jobs.FilterBinding(o.s),
	}, actions)
}

func (o *Screen) move(by int) {
	o.placed = true
	o.rows.Move(by)
}

// View implements ui.Screen.
func (o *Screen) View(width, height int) []ui.Line {
	if o.bare() {
		return o.firstRun(width, height)
	}
	queues, targets := o.queues(width, height/3), targets(o.s.Snapshot, width, max(height/8, 2))
	notices := notices(o.s.Snapshot, width, max((height-len(queues)-len(targets))/4, 1))
	if height > 30 { // there is room to breathe
		queues, notices, targets = append([]ui.Line{nil}, queues...), append(notices, nil), append(targets, nil)
	}
	room := height - len(queues) - len(notices) - len(targets)
	return slices.Concat(queues, notices, ui.Fill(o.causes(width, room), room), targets)
}

func (o *Screen) firstRun(width, height int) []ui.Line {
	d := ui.Doc{Width: width}
	d.Section("Nothing is attached yet")
	d.Say(themes.Text, "indoubt shows jobs whose write may or may not have landed, gets proof of what happened, and lets you act safely. Attaching a queue only reads it.")
	d.Say(themes.Muted, "For jobs of your own, see `indoubt enqueue` and `indoubt serve`.")
	d.Blank()
	if o.welcome == nil {
		d.Say(themes.Text, "Queues are attached in the server's configuration.")
		return d.Lines
	}
	return append(d.Lines, o.welcome.View(width, height-len(d.Lines))...)
}

func name(c *watch.Cause) string {
	return cmp.Or(text.Join(": ", slices.Compact([]string{string(c.Code), c.Cause})...), "no blocker recorded")
}

func recommended(c *watch.Cause) job.Action {
	if c.Blocker == nil {
		return ""
	}
	return c.Blocker.Recommend
}
