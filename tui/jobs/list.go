// Package jobs has the screens that list jobs and show one.
package jobs

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/queues"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/act"
	"github.com/indoubt/indoubt/tui/setup"
	"github.com/indoubt/indoubt/tui/ui"
)

// previewDelay lets the cursor come to rest before the side pane asks a source for a job.
const previewDelay = 80 * time.Millisecond

// List is the jobs that a filter matches.
type List struct {
	window
	console *console.Console // that the window was read from
	title   string           // stands for the filter, until that is changed
	total   ui.Loader[int]
	marks   marks
	// side is the job under the cursor, on a screen with room for it.
	side   *Detail
	onShow []job.Ref
}

// NewList returns a list, oldest job first.
func NewList(s *ui.Session, filter query.Filter) *List {
	l := &List{s: s, filter: filter, console: s.Console}
	l.rows.Same = func(a, b *queues.Row) bool { return a.Ref() == b.Ref() && a.Kept == b.Kept }
	l.loaded = func() {
		l.marks.freshen(l.rows.Items())
		l.follow()
	}
	return l
}

// Titled heads the list with words in place of its filter.
func (l *List) Titled(title string) *List {
	l.title = title
	return l
}

// Title implements ui.Screen.
func (*List) Title() string { return "jobs" }

// Refresh implements ui.Screen.
func (l *List) Refresh() {
	if l.console != l.s.Console { // something was attached, and the old console's cursors mean nothing to the new one
		l.console, l.filter = l.s.Console, setup.Retarget(l.filter)
		l.restart(false)
	}
	filter := l.filter
	l.refresh()
	l.total.Load(l.s, func(ctx context.Context, c *console.Console) (int, error) { return c.Count(ctx, filter) }, nil)
	if l.follow(); l.side != nil {
		l.side.Refresh()
	}
}

// follow points the side pane at the job under the cursor.
func (l *List) follow() {
	under := l.rows.Under()
	switch {
	case under == nil || !l.wide():
		l.side = nil
	case l.side == nil || l.side.ref != under.Ref():
		side := NewDetail(l.s, under.Ref())
		l.side = side
		l.s.After(previewDelay, func() {
			if l.side == side {
				side.Refresh()
			}
		})
	}
}

// Bindings implements ui.Screen.
func (l *List) Bindings() []ui.Binding {
	chosen, whyNone := l.rows.Selected(), "There is no job here."
	if l.rows.Gone() {
		whyNone = "Job " + l.rows.Under().ID.Short() + " has left this list. Move the cursor to choose another."
	}
	onJob := func(b ui.Binding) ui.Binding { return b.Unless(chosen == nil, whyNone) }
	return slices.Concat(ui.Movement(l.rows.Height(), l.step), []ui.Binding{
		ui.Open("open", "show the job in full", func() { l.s.Visit(l.rows.Under().Ref()) }).Unless(l.rows.Under() == nil, whyNone),
		ui.Bind("/", "filter", "change the filter", func() { askFilter(l.s, l.filter, l.setFilter) }),
	}, act.Bindings(l.s, l.selection(), whyNone), []ui.Binding{
		onJob(ui.Bind("space", "mark", "mark or unmark the job", func() { l.toggle(&chosen.Job) })),
		onJob(ui.Bind("V", "range", "mark every job from the last mark to the cursor", func() { l.markRange(chosen.Ref()) }).Quiet()),
		ui.Bind("*", "all", "select every job that the filter matches", l.marks.toggleAll).Or("ctrl+a"),
		ui.Bind("u", "unmark", "drop every mark", l.marks.clear).Unless(!l.marks.any(), "Nothing is marked."),
		ui.Bind("s", "sort", "sort the whole result", l.askSort),
		ui.Bind("S", "reverse", "reverse the order", func() { l.setOrder(query.Order{By: l.order.By, Reverse: !l.order.Reverse}) }).Quiet(),
		onJob(ui.Bind("y", "copy", "copy an id or a hash", func() { askCopy(l.s, identifiers(&chosen.Job)) }).Quiet()),
		onJob(noteBinding(l.s, func() job.Ref { return chosen.Ref() }).Quiet()),
	})
}

func (l *List) step(by int) {
	l.move(by)
	l.follow()
}

func (l *List) selection() *act.Selection {
	switch chosen := l.rows.Selected(); {
	case l.marks.all:
		return &act.Selection{Label: text.Join(" that matches ", "every job", l.filter.String()), Filter: l.filter, Spent: l.marks.clear}
	case len(l.marks.jobs) > 0:
		return &act.Selection{Label: text.Count(len(l.marks.jobs), "marked job"), Jobs: l.marks.jobs, Spent: l.marks.clear}
	case chosen != nil:
		return act.One(&chosen.Job)
	}
	return nil
}

func (l *List) toggle(j *job.Job) {
	if l.marks.all {
		l.s.Say(themes.Warning, "Every match is selected. Narrow the filter to leave jobs out, or press u.")
		return
	}
	l.marks.toggle(j)
	l.step(1)
}

// markRange reads the listing between the last mark and the cursor, since that may be more than the window holds.
func (l *List) markRange(to job.Ref) {
	from, filter, order := l.marks.last, l.filter, l.order
	if from == (job.Ref{}) {
		l.s.Say(themes.Warning, "Mark the first job of the range with space, then move to the last.")
		return
	}
	order.Reverse = order.Reverse != l.fromEnd
	l.marks.reading.Reset()
	l.marks.reading.Load(l.s, func(ctx context.Context, c *console.Console) (span, error) {
		return between(c.Each(ctx, filter, order), from, to), nil
	}, func() {
		found := l.marks.reading.Value
		l.marks.add(found.jobs)
		l.s.Report(found.err, text.Count(len(l.marks.jobs), "job")+" marked.")
	})
}

// setFilter drops the marks, so that nothing out of sight is acted on.
func (l *List) setFilter(filter query.Filter) {
	l.filter, l.title = filter, ""
	l.marks.clear()
	l.total.Reset()
	l.restart(false)
	l.Refresh()
}

func (l *List) setOrder(order query.Order) {
	l.order = order
	l.restart(false)
}

func (l *List) askSort() {
	l.s.Ask(ui.Prompt{Title: "Sort by", Help: "Choosing the present order reverses it.", Choices: func(typed string) (choices []ui.Choice) {
		for _, key := range query.SortKeys {
			if strings.HasPrefix(key.String(), strings.ToLower(typed)) {
				choices = append(choices, ui.Choice{Label: key.String(), Do: func() { l.setOrder(query.Order{By: key, Reverse: key == l.order.By && !l.order.Reverse}) }})
			}
		}
		return choices
	}})
}
