package act

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	tea "charm.land/bubbletea/v2"

	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/core/watch"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/ui"
)

const progressInterval = 200 * time.Millisecond

// running shows a confirmed plan's progress, and gives way to its result.
type running struct {
	s        *ui.Session
	title    string
	progress atomic.Pointer[action.Progress]
	stop     context.CancelFunc
	stopping bool
}

func begin(s *ui.Session, plan planned, answer action.Confirmation, step string, onward func()) *running {
	r := &running{s: s, title: text.Join(": ", step, plan.what())}
	r.progress.Store(&action.Progress{Total: plan.applicable})
	r.stop = s.Write(func(ctx context.Context, c *console.Console) (*result, error) {
		report, err := c.Apply(ctx, plan.Plan, answer, func(p action.Progress) { r.progress.Store(&p) })
		return newResult(report), err
	}, func(done *result, err error) {
		if plan.Scope != (action.Scope{}) {
			s.Pop()
			s.Report(err, plan.what()+": done.")
			return
		}
		done.s, done.title, done.err, done.onward = s, r.title, err, onward
		s.Swap(done)
	})
	s.After(progressInterval, r.tick)
	return r
}

// tick redraws the progress, which the run itself only stores.
func (r *running) tick() {
	if r.s.Top() == ui.Screen(r) {
		r.s.After(progressInterval, r.tick)
	}
}

func (*running) Title() string { return "running" }

func (*running) Refresh() {}

func (*running) Take(tea.Msg) bool { return false }

func (r *running) Bindings() []ui.Binding {
	return []ui.Binding{ui.Bind("esc", "stop", "", func() {
		r.stopping = true
		r.stop()
	}).Or("s", "q")}
}

func (r *running) View(width, _ int) []ui.Line {
	p, d := r.progress.Load(), ui.Doc{Width: width, Lines: heading(r.s, r.title, ui.In(themes.Accent, "running"), width)}
	left := "time left unknown"
	if p.Done > 0 {
		left = "about " + watch.Span(p.Left+time.Second) + " left"
	}
	d.Blank()
	d.Add(ui.Meter(p.Done, p.Total, width-2))
	d.Add(ui.Spread(ui.Strong(text.Number(p.Done)+" of "+text.Number(p.Total)), ui.Muted(left), width-2))
	d.Blank()
	byOutcome := map[job.Outcome]int{}
	for result, n := range p.Counts {
		byOutcome[job.Outcome{Result: result}] = n
	}
	d.Add(counts(byOutcome))
	d.Blank()
	if r.stopping {
		d.Warn("Stopping, once the write in hand has finished...")
	} else {
		d.Say(themes.Muted, "If you stop, or the link drops, what is done stays done and the rest can be continued.")
	}
	return d.Lines
}

// needsALook orders outcomes, so that those which want attention come first.
func needsALook(a, b job.Outcome) int {
	order := []job.Result{job.Unknown, job.Changed, job.Refused, job.Unresolved, job.Skipped, job.Applied}
	return cmp.Or(cmp.Compare(slices.Index(order, a.Result), slices.Index(order, b.Result)), cmp.Compare(b.Proof, a.Proof))
}

func counts(byOutcome map[job.Outcome]int) (line ui.Line) {
	for _, outcome := range slices.Backward(slices.SortedFunc(maps.Keys(byOutcome), needsALook)) {
		line = ui.Spaced(3, line, ui.Join(ui.Strong(text.Number(byOutcome[outcome])+" "), ui.Outcome(&outcome)))
	}
	return line
}

// result shows what became of each job.
type result struct {
	s      *ui.Session
	title  string
	report *action.Report
	err    error
	onward func()

	counts map[job.Outcome]int // without their notes
	notes  []action.Tally
	list   ui.List[action.JobOutcome]
}

func newResult(report *action.Report) *result {
	r := &result{report: report, counts: map[job.Outcome]int{}, notes: report.Notes()}
	for _, o := range report.Outcomes {
		r.counts[job.Outcome{Result: o.Result, Proof: o.Proof}]++
	}
	r.list.Reset(slices.SortedStableFunc(slices.Values(report.Outcomes), func(a, b action.JobOutcome) int { return needsALook(a.Outcome, b.Outcome) }), 0)
	return r
}

func (*result) Title() string { return "result" }

func (*result) Refresh() {}

func (*result) Take(tea.Msg) bool { return false }

func (r *result) Bindings() []ui.Binding {
	leave := []ui.Binding{ui.Bind("enter", "close", "", r.s.Pop).Or("esc", "q")}
	if r.onward != nil {
		leave = []ui.Binding{ui.Bind("enter", "go on", "", r.onward), ui.Bind("esc", "keep the job", "", r.s.Pop).Or("q")}
	}
	chosen := r.list.Selected()
	return slices.Concat(r.list.Bindings(), leave, []ui.Binding{
		ui.Bind("o", "open job", "", func() { r.s.Visit(chosen.Ref) }).Unless(chosen == nil, "No job was reached."),
		ui.Bind("C", "continue", "", func() { r.s.Swap(Recall(r.s, r.report.Run)) }).Unless(!r.stopped(), "Nothing is left of this run."),
	})
}

func (r *result) stopped() bool { return r.report.Untouched > 0 && !r.report.Proposed }

func (r *result) status() ui.Line {
	switch {
	case r.err != nil:
		return ui.In(themes.Danger, "failed")
	case r.report.Proposed:
		return ui.In(themes.Warning, "proposed")
	case r.stopped():
		return ui.In(themes.Warning, "stopped")
	}
	return ui.In(themes.Good, "finished")
}

func (r *result) View(width, height int) []ui.Line {
	const mostNotes = 3
	d := ui.Doc{Width: width, Lines: heading(r.s, r.title, r.status(), width)}
	d.Fail(r.err)
	if len(r.counts) > 0 {
		d.Add(counts(r.counts))
	}
	switch {
	case r.report.Proposed:
		d.Warn("Nothing is applied yet. Run " + r.report.Run + " waits for a second admin, on the runs screen.")
	case r.stopped():
		d.Warn(text.Count(r.report.Untouched, "job") + " not reached. Continue now, or later from the runs screen.")
	case r.counts[job.Outcome{Result: job.Unknown}] > 0:
		d.Warn("An unknown result may or may not have been written. Look at the job before acting again.")
	}
	if d.Blank(); len(r.report.Outcomes) == 0 {
		return d.Lines
	}
	if len(r.report.Outcomes) == 1 {
		d.Say(themes.Text, r.list.Under().Note)
		return d.Lines
	}
	for _, note := range r.notes[:min(len(r.notes), mostNotes)] {
		said := strings.TrimPrefix(note.Text, job.Applied.Word()+": ")
		if note.Count > 1 && strings.ContainsFunc(said, unicode.IsDigit) { // its numbers are those of one job
			said = "e.g. " + said
		}
		d.Hang(ui.Strong(text.Number(note.Count)+"  ").Right(9), themes.Text, text.Cut(said, 2*width-30))
	}
	d.Blank()
	table := ui.NewTable(width, ui.Column{Title: "JOB", Width: 8}, ui.Column{Title: "QUEUE", Width: 12}, ui.Column{Title: "RESULT", Width: 10}, ui.Column{Title: "NOTE", Grow: true})
	foot := ui.Doc{Width: width}
	foot.Say(themes.Text, r.list.Under().Note)
	d.Lines = append(d.Lines, r.list.Rows(table, height-len(d.Lines)-4, func(o *action.JobOutcome) []ui.Line {
		return []ui.Line{ui.Text(o.ID.Short()), ui.Text(o.Queue), ui.Outcome(&o.Outcome), ui.Muted(o.Note)}
	})...)
	d.Blank()
	return append(d.Lines, foot.Lines...)
}
