package overview

import (
	"slices"
	"time"

	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/core/watch"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/act"
	"github.com/indoubt/indoubt/tui/ui"
)

// causes draws a row for each cause. The one at the cursor is explained, and so are the rest if all fit.
func (o *Screen) causes(width, height int) []ui.Line {
	first := len(o.s.Snapshot.Queues)
	rows := o.rows.Items()[min(first, len(o.rows.Items())):]
	if len(rows) == 0 {
		return o.calm(width)
	}
	table, at := causeTable(rows, width), o.rows.Index()-first
	blocks, total, stuck := make([][]ui.Line, len(rows)), 0, 0
	for _, cause := range o.s.Snapshot.Causes {
		stuck += cause.Count
	}
	// Only as many as could be in view are drawn, however many causes there are.
	o.top = max(min(o.top, at), at-height, 0)
	for i := o.top; i < min(o.top+2*height+1, len(rows)); i++ {
		blocks[i] = o.block(table, first+i, rows[i].cause, width)
		total += len(blocks[i])
	}
	room := height - 1
	if total > room || o.top > 0 {
		for i := range blocks {
			if i != at {
				blocks[i] = blocks[i][:min(len(blocks[i]), 1)]
			}
		}
	}
	for o.top < at && len(slices.Concat(blocks[o.top:at+1]...)) > room {
		o.top++
	}
	var lines []ui.Line
	next := o.top
	for ; next < len(rows) && len(lines) < room; next++ {
		lines = append(lines, blocks[next]...)
	}
	if len(o.s.Snapshot.Causes) == 0 { // only a ghost is left
		return slices.Concat(o.calm(width), []ui.Line{nil}, lines)
	}
	aside := ui.Muted(text.Count(stuck, "job") + ", " + text.Count(len(o.s.Snapshot.Causes), "cause"))
	if next < len(rows) {
		aside = ui.Spaced(2, aside, ui.Hint(ui.Down, text.Number(len(rows)-next)+" more"))
	}
	return append([]ui.Line{ui.Rule(ui.Strong("Needs attention"), aside, width)}, lines...)
}

func causeTable(rows []row, width int) ui.Table {
	widest := func(least, most int, of func(*watch.Cause) string) int {
		return ui.Widest(rows, least, most, func(r *row) string { return of(r.cause) })
	}
	return ui.NewTable(width,
		ui.Column{Width: widest(6, 20, func(c *watch.Cause) string { return count(c) + " " + string(c.State) }), Right: true},
		ui.Column{Width: widest(4, 16, func(c *watch.Cause) string { return c.Queue })},
		ui.Column{Width: widest(0, 16, func(c *watch.Cause) string { return c.Target }), From: 110},
		ui.Column{Grow: true},
		ui.Column{Width: 22, From: 140},
		ui.Column{Width: 11, From: 140},
		ui.Column{Width: widest(0, 8, trend), Right: true},
		ui.Column{Width: 7, Right: true},
	)
}

func count(c *watch.Cause) string {
	if c.Estimate {
		return "~" + text.Number(c.Count)
	}
	return text.Number(c.Count)
}

func trend(c *watch.Cause) string {
	if c.Trend == 0 {
		return ""
	}
	return ui.Signed(c.Trend)
}

func category(c *watch.Cause) string {
	if c.Blocker == nil {
		return ""
	}
	return ui.Category(c.Blocker.Category)
}

func advice(c *watch.Cause) ui.Line {
	if a := recommended(c); act.Key(a) != "" {
		return ui.Hint(act.Key(a), string(a))
	}
	return nil
}

func oldest(c *watch.Cause, now time.Time) ui.Line {
	if c.Oldest.IsZero() {
		return ui.Muted("age ?")
	}
	return ui.Join(ui.Text(ui.Age(now, c.Oldest)), ui.Muted(" old"))
}

// block is a cause's row, then its explanation, its next step and the action to take.
func (o *Screen) block(table ui.Table, index int, c *watch.Cause, width int) []ui.Line {
	state, trendRole, stale := o.rows.State(index), themes.Good, ui.Line(nil)
	if c.Trend > 0 {
		trendRole = themes.Danger
	}
	if q := o.s.Snapshot.Queue(c.Queue); q != nil && q.Stale {
		stale = ui.In(themes.Stale, "(stale) ")
	}
	d := ui.Doc{Width: width, Lines: []ui.Line{table.Row(state,
		ui.Join(ui.Strong(count(c)+" "), ui.State(c.State)), ui.Text(c.Queue), ui.Muted(c.Target), ui.Join(stale, ui.Text(name(c))),
		ui.Muted(category(c)), advice(c), ui.In(trendRole, trend(c)), oldest(c, o.s.Now()))}}
	margin, role := ui.In(themes.Rule, ui.Vertical+" "), themes.Muted
	if state.Cursor {
		margin, role = ui.In(themes.Accent, ui.Vertical+" "), themes.Text
	}
	say := func(words string) {
		for _, row := range ui.Wrap(words, width-4) {
			d.Add(margin, ui.In(role, row))
		}
	}
	switch {
	case state.Gone:
		say("No job has this cause any more.")
	case c.Blocker == nil:
		say(c.Example)
	default:
		say(c.Blocker.Summary)
		if c.Example != "" && c.Blocker.Cause == "" { // the cause is an error, folded and perhaps cut
			d.Add(margin, ui.Muted(text.Join(", ", c.Target, "e.g. "+c.Example)).Cut(width-4))
		}
		say(c.Blocker.Next)
		action := ui.Muted("no action is recommended")
		if len(advice(c)) > 0 {
			action = ui.Join(ui.Muted("recommended: "), advice(c))
		}
		d.Add(margin, ui.Spaced(3, ui.In(themes.Held, category(c)), action))
	}
	return d.Lines
}

// calm does not say that all is well while any queue is unread.
func (o *Screen) calm(width int) []ui.Line {
	d := ui.Doc{Width: width}
	d.Section("Needs attention")
	if slices.ContainsFunc(o.s.Snapshot.Queues, func(q watch.Queue) bool { return q.Stale || q.ReadAt.IsZero() }) {
		d.Say(themes.Stale, "  No stuck job is known, but not every queue has been read.")
	} else {
		d.Say(themes.Good, "  "+ui.Tick+" No job is stuck.")
	}
	return d.Lines
}
