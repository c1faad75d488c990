package jobs

import (
	"cmp"
	"slices"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/queues"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/describe"
	"github.com/indoubt/indoubt/tui/ui"
)

// sideBySide is the narrowest screen that shows a job beside the list.
const sideBySide = 140

func (l *List) wide() bool { return l.s.Width >= sideBySide }

// View implements ui.Screen.
func (l *List) View(width, height int) []ui.Line {
	if !l.wide() {
		return l.table(width, height)
	}
	left := width - min(width/2-1, 100)
	var side []ui.Line
	if l.side != nil {
		side = l.side.pane(width-left-1, height, l.rows.Under())
	}
	return ui.Beside(ui.Fill(l.table(left, height), height), side, left, ui.In(themes.Rule, ui.Vertical))
}

func (l *List) table(width, height int) []ui.Line {
	d := ui.Headed(l.heading(), l.tally(), width)
	l.page.Explain(&d, l.s.Now())
	for _, failure := range l.page.Value.Failures {
		d.Add(ui.In(themes.Stale, "! not listed: "), ui.Text(text.Error(failure)))
	}
	rows := l.rows.Items()
	if len(rows) == 0 {
		if l.page.Loaded() && len(l.page.Value.Failures) == 0 {
			d.Blank()
			d.Add(ui.Text("  No job matches. Press "), ui.Hint("/", "to change the filter."))
		}
		return d.Lines
	}
	table := l.columns(width)
	var lines []ui.Line
	var onShow []job.Ref
	for i, to := l.rows.Window(height - len(d.Lines) - 1); i < to; i++ {
		state := l.rows.State(i)
		state.Marked = l.marks.has(rows[i].Ref())
		lines, onShow = append(lines, table.Row(state, l.cells(&rows[i].Job)...)), append(onShow, rows[i].Ref())
	}
	if !slices.Equal(onShow, l.onShow) {
		l.onShow = onShow
		l.s.Console.Focus(onShow)
	}
	if l.fromEnd {
		slices.Reverse(lines)
	}
	return slices.Concat(d.Lines, []ui.Line{table.Header()}, lines)
}

func (l *List) heading() ui.Line {
	return ui.Strong(cmp.Or(l.title, l.filter.String(), "All jobs"))
}

func (l *List) tally() ui.Line {
	var marked, where ui.Line
	switch {
	case l.marks.all:
		marked = ui.In(themes.Accent, "* all selected")
	case l.marks.any():
		marked = ui.In(themes.Accent, "* "+text.Number(len(l.marks.jobs))+" marked")
	}
	if l.total.Loaded() && l.page.Loaded() {
		where = ui.Text(text.Number(l.position(l.total.Value)) + " of " + text.Number(l.total.Value))
	}
	return ui.Spaced(2, marked, where)
}

func (l *List) columns(width int) ui.Table {
	rows := l.rows.Items()
	// A column that is sorted by is always shown, and says so.
	column := func(title string, key query.SortKey, c ui.Column) ui.Column {
		if c.Title = title; key == l.order.By {
			c.Title, c.From = title+map[bool]string{false: ui.Down, true: ui.Up}[l.order.Reverse], 0
		}
		c.Width = max(c.Width, ui.Text(c.Title).Width())
		return c
	}
	widest := func(of func(*queues.Row) string) int { return ui.Widest(rows, 0, 14, of) }
	optional := func(from int, of func(*queues.Row) string) ui.Column {
		if widest(of) == 0 {
			from = ui.Far
		}
		return ui.Column{Width: widest(of), From: from}
	}
	queue := ui.Column{Title: "QUEUE", Width: max(widest(func(r *queues.Row) string { return r.Queue }), 5)}
	if slices.ContainsFunc(l.filter, func(t query.Term) bool { return t.Field == query.Queue && !t.Not && len(t.Values) == 1 }) {
		queue.From = 100 // the heading names it
	}
	return ui.NewTable(width,
		column("ID", query.ByID, ui.Column{Width: 8}),
		column("STATE", query.ByState, ui.Column{Width: widest(func(r *queues.Row) string { return string(r.State) })}),
		queue,
		column("TARGET", query.ByTarget, optional(100, func(r *queues.Row) string { return r.Target })),
		column("TENANT", query.ByTenant, optional(110, func(r *queues.Row) string { return r.Tenant })),
		column("AGE", query.ByCreated, ui.Column{Width: 4, Right: true}),
		column("IDLE", query.ByUpdated, ui.Column{Right: true, From: 150}),
		column("DUE", query.ByDue, ui.Column{Right: true, From: 150}),
		column("TRIES", query.ByAttempts, ui.Column{Right: true, From: 100}),
		ui.Column{Title: "LABEL", Width: ui.Widest(rows, 5, width/3, func(r *queues.Row) string { return r.Label }), From: 76},
		ui.Column{Title: "WHY", Grow: true},
	)
}

func (l *List) cells(j *job.Job) []ui.Line {
	now := l.s.Now()
	return []ui.Line{
		ui.Text(j.ID.Short()), ui.State(j.State), ui.Text(j.Queue), ui.Text(j.Target), ui.Text(j.Tenant),
		ui.Text(ui.Age(now, j.Created)), ui.Text(ui.Age(now, j.Updated)), ui.Text(due(now, j.Due)),
		ui.Text(describe.Attempts(j)), ui.Text(j.Label), l.why(j),
	}
}

func due(now, t time.Time) string {
	switch {
	case t.IsZero():
		return "-"
	case t.Before(now):
		return "now"
	}
	return ui.Age(t, now)
}

// why is the blocker or, for a job that has none, how far its state is proven.
func (l *List) why(j *job.Job) ui.Line {
	switch {
	case j.Blocker != nil && l.title != "" && !l.filter.Admits(query.Blocker, "") && j.Error != "":
		return ui.Text(j.Error) // the heading has the blocker
	case j.Blocker != nil:
		return ui.Text(text.Join(": ", string(j.Blocker.Code), cmp.Or(j.Blocker.Cause, j.Error)))
	case j.Verdict != nil:
		return describe.Conclusion(j.Verdict)
	case j.State == job.Done:
		return ui.In(themes.Stale, "claimed, not verified")
	}
	return ui.Text(j.Error)
}
