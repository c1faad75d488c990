package act

import (
	"context"
	"slices"

	tea "charm.land/bubbletea/v2"

	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/describe"
	"github.com/indoubt/indoubt/tui/ui"
)

const clearStatement = "Clearing cancels nothing, proves nothing, and does not make it safe to submit this job again."

// inspection is the first step of clearing a held job: look at it, read it back, and only then clear it.
type inspection struct {
	s      *ui.Session
	ref    job.Ref
	spent  func()
	detail ui.Loader[*console.Detail]
	pager  ui.Pager
}

func (*inspection) Title() string { return "clear-job" }

func (i *inspection) read(ctx context.Context, c *console.Console) (*console.Detail, error) {
	return c.Detail(ctx, i.ref)
}

func (i *inspection) Refresh() { i.detail.Load(i.s, i.read, nil) }

func (*inspection) Take(tea.Msg) bool { return false }

func (i *inspection) Bindings() []ui.Binding {
	return append(i.pager.Bindings(),
		ui.Bind("enter", "go on to read it back", "", i.readBack).Unless(!i.detail.Loaded(), "The job has not been read yet."),
		ui.Bind("esc", "cancel", "", i.s.Pop).Or("q"))
}

func (i *inspection) readBack() {
	p := newPreview(i.s, *One(&i.detail.Value.Job), action.Request{Action: job.Readback})
	p.step, p.onward = "Clear-job, step 2 of 3", i.clear
	i.s.Swap(p)
}

// clear reads the job again, since the readback may have settled it.
func (i *inspection) clear() {
	from := i.s.Top()
	i.s.Read(i.read, func(detail *console.Detail, err error) {
		switch {
		case i.s.Top() != from:
		case err != nil:
			i.s.Report(err, "")
		case detail.State != job.Held:
			i.s.Pop()
			i.s.Say(themes.Good, "Job "+detail.ID.Short()+" is "+string(detail.State)+" and no longer in doubt, so it was not cleared.")
		default:
			p := newPreview(i.s, Selection{Jobs: []job.Job{detail.Job}, Spent: i.spent}, action.Request{Action: job.ClearJob})
			p.step, p.statement = "Step 3 of 3", clearStatement
			i.s.Swap(p)
		}
	})
}

func (i *inspection) View(width, height int) []ui.Line {
	d := ui.Doc{Width: width}
	if i.detail.Explain(&d, i.s.Now()); i.detail.Loaded() {
		d.Add(describe.Headline(&i.detail.Value.Job))
		describe.Situation(&d, i.detail.Value, i.s.Now())
		describe.Sections(&d, i.detail.Value.Sections)
	}
	head := heading(i.s, "Clear-job, step 1 of 3: inspect the job", nil, width)
	return slices.Concat(head, i.pager.View(d.Lines, width, height-len(head)))
}
