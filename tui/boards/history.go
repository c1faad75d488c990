// Package boards has the screens that look at the installation as a whole.
package boards

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/core/watch"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/ui"
)

type history struct {
	s     *ui.Session
	queue int
	span  int // of ui.Spans
	pager ui.Pager
}

// NewHistory charts a queue, and lists alerts and notices. It starts at the queue that has the most open jobs, or else the most jobs.
func NewHistory(s *ui.Session) ui.Screen {
	h, queues := &history{s: s, span: ui.SpanOf(s.Snapshot)}, s.Snapshot.Queues
	open := func(q *watch.Queue) int { return q.Depth() + q.Counts[job.Held] + q.Counts[job.Dead] }
	for i := range queues {
		if q, busiest := &queues[i], &queues[h.queue]; cmp.Or(open(q)-open(busiest), q.Total()-busiest.Total()) > 0 {
			h.queue = i
		}
	}
	return h
}

func (*history) Title() string { return "history" }

func (*history) Refresh() {}

func (h *history) Bindings() []ui.Binding {
	n := len(h.s.Snapshot.Queues)
	return append(h.pager.Bindings(),
		ui.Bind("tab", "next queue", "chart the next queue", func() { h.queue = (h.queue + 1) % n }).Or("l", "right"),
		ui.Binding{Keys: []string{"shift+tab", "h", "left"}, Help: "chart the queue before", Do: func() { h.queue = (h.queue + n - 1) % n }},
		ui.Bind("t", "span", "chart the last 2, 5, 15 or 60 minutes", func() { h.span = (h.span + 1) % len(ui.Spans) }))
}

type chart struct {
	title string
	role  themes.Role
	value func(before, at *watch.Sample) float64
	write func(float64) string
	rate  bool // it takes two samples, so the latest poll does not give its present value
}

func level(of func(*watch.Sample) int) func(_, at *watch.Sample) float64 {
	return func(_, at *watch.Sample) float64 { return float64(of(at)) }
}

func perMinute(total func(*watch.Sample) int) func(before, at *watch.Sample) float64 {
	return func(before, at *watch.Sample) float64 {
		return float64(total(at)-total(before)) / max(at.At.Sub(before.At), watch.SampleInterval).Minutes()
	}
}

func whole(n float64) string { return text.Number(int(n + 0.5)) }

var charts = []chart{
	{"Depth", themes.Accent, level(func(s *watch.Sample) int { return s.Depth }), whole, false},
	{"Held and dead", themes.Held, level(func(s *watch.Sample) int { return s.Held + s.Dead }), whole, false},
	{"Inflow /min", themes.Accent, perMinute(func(s *watch.Sample) int { return s.In }), whole, true},
	{"Outflow /min", themes.Good, perMinute(func(s *watch.Sample) int { return s.Out }), whole, true},
	{"Retries /min", themes.Warning, perMinute(func(s *watch.Sample) int { return s.Retries }), whole, true},
	{"Longest wait", themes.Stale, func(_, at *watch.Sample) float64 { return float64(at.Wait) }, func(n float64) string { return watch.Span(time.Duration(n)) }, false},
}

func (h *history) View(width, height int) []ui.Line {
	snapshot := h.s.Snapshot
	q, span := &snapshot.Queues[h.queue], ui.Spans[h.span]
	var names ui.Line
	for i, other := range snapshot.Queues {
		if i == h.queue {
			names = ui.Spaced(1, names, ui.In(themes.Accent, "["+other.Name+"]"))
		} else {
			names = ui.Spaced(1, names, ui.Muted(other.Name))
		}
	}
	d := ui.Headed(names, ui.Muted("last "+watch.Span(span)), width)
	d.Say(themes.Strong, outlook(q, h.s.Now()))
	warnings := ui.Doc{Width: width}
	writeWarnings(&warnings, snapshot)
	const leastBars, mostBars = 2, 8
	bars, each := min(max((height-len(d.Lines)-len(warnings.Lines))/(len(charts)/2)-2, leastBars), mostBars), (width-5)/2
	for pair := range slices.Chunk(charts, 2) {
		for _, row := range ui.Beside(pair[0].draw(q, h.s.Now(), span, each, bars), pair[1].draw(q, h.s.Now(), span, each, bars), each, ui.Gap(3)) {
			d.Add(row)
		}
	}
	return h.pager.View(append(d.Lines, warnings.Lines...), width, height)
}

func (c chart) draw(q *watch.Queue, now time.Time, span time.Duration, width, height int) []ui.Line {
	series := ui.Series(q.History, now, span, width, c.value)
	figures := ui.Muted("no samples")
	if latest := series[width-1]; latest != ui.Unwatched {
		if !c.rate {
			latest = c.value(nil, &q.Present)
		}
		figures = ui.Join(ui.Muted("now "), ui.Text(c.write(latest)), ui.Muted("  peak "), ui.Text(c.write(max(latest, slices.Max(series)))))
	}
	return slices.Concat([]ui.Line{nil, ui.Spread(ui.Strong(c.title), figures, width)}, ui.Bars(series, height, c.role))
}

// outlook says when the queue will be empty, as far as that can be told.
func outlook(q *watch.Queue, now time.Time) string {
	waiting := text.Number(q.Depth()) + " waiting. Time to drain: "
	switch {
	case q.ReadAt.IsZero():
		return "This queue has not been read."
	case q.Stale:
		return "Stale: last read " + ui.Age(now, q.ReadAt) + " ago."
	case q.Depth() == 0:
		return "Nothing is waiting."
	case q.Flow.Drain > 0:
		return waiting + "about " + watch.Span(q.Flow.Drain) + " (an estimate)."
	case q.Flow.Span == 0:
		return waiting + "too soon to say."
	}
	return waiting + "unknown, since it is not shrinking."
}

// writeWarnings covers every queue, since the first screen sends here for whatever it has no room for.
func writeWarnings(d *ui.Doc, snapshot *watch.Snapshot) {
	d.Lines = append(d.Lines, nil, ui.Rule(ui.Strong("Alerts and notices"), nil, d.Width))
	for _, alert := range snapshot.Alerts {
		d.Hang(ui.In(themes.Warning, "! "+alert.Queue+": "), themes.Text, strings.TrimSuffix(alert.Summary, ".")+". "+alert.Next)
	}
	if len(snapshot.Alerts) == 0 {
		d.Say(themes.Good, ui.Tick+" No alert is firing.")
	}
	for _, q := range snapshot.Queues {
		if q.Stale {
			d.Hang(ui.In(themes.Danger, "! "+q.Name+": "), themes.Text, ui.Trouble(&q))
		}
		for _, notice := range q.Notices {
			if notice.Warning {
				d.Hang(ui.In(themes.Warning, "! "+q.Name+": "), themes.Text, notice.Text)
			} else {
				d.Hang(ui.Muted(ui.Bullet+" "+q.Name+": "), themes.Muted, notice.Text)
			}
		}
	}
}
