package overview

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/core/watch"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/ui"
)

// roomyFrom is the narrowest screen that has every column.
const roomyFrom = 110

// queues draws the table of queues, scrolled to the cursor if there are more than fit.
func (o *Screen) queues(width, most int) []ui.Line {
	all, spark, sparkSpan := o.s.Snapshot.Queues, 10, ui.Spans[ui.SpanOf(o.s.Snapshot)]
	if width >= roomyFrom {
		spark = 24
	}
	count := func(title string, least, from int, states ...job.State) ui.Column {
		widest := ui.Widest(all, least, 12, func(q *watch.Queue) string { return "~" + text.Number(q.Count(states...)) })
		return ui.Column{Title: title, Width: widest, Right: true, From: from}
	}
	table := ui.NewTable(width,
		ui.Column{Title: "QUEUE", Width: ui.Widest(all, 5, 16, func(q *watch.Queue) string { return q.Name })},
		ui.Column{Title: "KIND", Width: 6, From: 80},
		count("WAITING", 7, 0, job.Queued, job.Retrying), count("SENDING", 7, 0, job.Sending, job.Confirming),
		count("HELD", 4, 0, job.Held), count("DEAD", 4, 0, job.Dead), count("DONE", 4, roomyFrom, job.Done),
		ui.Column{Title: "DEPTH " + watch.Span(sparkSpan), Width: spark, From: 76},
		ui.Column{Grow: true})
	from := 0
	if o.rows.Index() < len(all) {
		from = max(o.rows.Index()-most+1, 0)
	}
	lines := []ui.Line{table.Header()}
	for i := from; i < min(from+most, len(all)); i++ {
		q := &all[i]
		depth := ui.Series(q.History, o.s.Now(), sparkSpan, spark, func(_, at *watch.Sample) float64 { return float64(at.Depth) })
		lines = append(lines, table.Row(o.rows.State(i), ui.Strong(q.Name), ui.Muted(q.Kind),
			tally(q, themes.Text, job.Queued, job.Retrying), tally(q, themes.Text, job.Sending, job.Confirming),
			tally(q, themes.Held, job.Held), tally(q, themes.Danger, job.Dead), tally(q, themes.Muted, job.Done),
			ui.Bars(depth, 1, themes.Accent)[0], standing(q, o.s.Now(), width >= roomyFrom)))
	}
	if hidden := len(all) - len(lines) + 1; hidden > 0 {
		lines = append(lines, ui.Muted("   and "+text.Count(hidden, "more queue")))
	}
	return lines
}

// tally marks a count that is an estimate, or older than the rest, with a tilde.
func tally(q *watch.Queue, role themes.Role, states ...job.State) ui.Line {
	n, rough := q.Count(states...), ""
	if slices.ContainsFunc(q.Groups, func(g job.Group) bool { return slices.Contains(states, g.State) && (g.Estimate || lagging(&g, q)) }) {
		rough = "~"
	}
	switch {
	case q.ReadAt.IsZero():
		return ui.In(themes.Stale, "?")
	case q.Stale:
		role = themes.Stale
	case n == 0:
		role = themes.Muted
	}
	return ui.In(role, rough+text.Number(n))
}

func lagging(g *job.Group, q *watch.Queue) bool {
	return !g.CountedAt.IsZero() && q.ReadAt.Sub(g.CountedAt) > 2*time.Second
}

// standing says how fresh a queue's numbers are, or else which way it is going.
func standing(q *watch.Queue, now time.Time, roomy bool) ui.Line {
	switch {
	case q.Stale && q.ReadAt.IsZero():
		return ui.In(themes.Danger, "UNREAD")
	case q.Stale:
		return ui.In(themes.Stale, "stale "+ui.Age(now, q.ReadAt))
	case q.ReadAt.IsZero():
		return ui.Muted("reading")
	}
	var rate, drain, counted string
	if net := int(math.Round(q.Flow.Net)); net != 0 {
		rate = ui.Signed(net) + "/min"
	}
	if q.Flow.Drain > 0 && q.Flow.Net <= 0 && roomy {
		drain = "drains in ~" + watch.Span(q.Flow.Drain)
	}
	if i := slices.IndexFunc(q.Groups, func(g job.Group) bool { return lagging(&g, q) && (roomy || !g.State.Finished()) }); i >= 0 && (roomy || rate == "") {
		if counted = "~ " + ui.Age(now, q.Groups[i].CountedAt) + " old"; roomy {
			counted = "~ counted " + ui.Age(now, q.Groups[i].CountedAt) + " ago"
		}
	}
	return ui.Spaced(2, ui.Text(rate), ui.Muted(drain), ui.Muted(counted))
}

// targets draws each target's health, run together, under a rule that counts the workers.
func targets(snapshot *watch.Snapshot, width, most int) []ui.Line {
	var workers ui.Line
	if n := len(snapshot.Workers); n > 0 {
		workers = ui.Muted(text.Count(n, "worker"))
	}
	var troubled, well []ui.Line
	for i := range snapshot.Targets {
		t := &snapshot.Targets[i]
		health, fine := ui.Health(t, snapshot.At)
		if entry := ui.Join(ui.Strong(t.Name+" "), health); fine {
			well = append(well, entry)
		} else {
			troubled = append(troubled, entry)
		}
	}
	rows := []ui.Line{nil}
	for n, entry := range append(troubled, well...) {
		last := &rows[len(rows)-1]
		switch joined := ui.Spaced(3, *last, entry); {
		case joined.Width() <= width-4 || len(*last) == 0:
			*last = joined
		case len(rows) < most:
			rows = append(rows, entry)
		default:
			workers = ui.Spaced(2, ui.Muted(fmt.Sprintf("+%d more, see %s", len(snapshot.Targets)-n, ui.TargetsKey)), workers)
			return indent(ui.Rule(ui.Strong("Targets"), workers, width), rows)
		}
	}
	return indent(ui.Rule(ui.Strong("Targets"), workers, width), rows)
}

func indent(rule ui.Line, rows []ui.Line) []ui.Line {
	lines := []ui.Line{rule}
	for _, row := range rows {
		lines = append(lines, ui.Join(ui.Gap(3), row))
	}
	return lines
}
