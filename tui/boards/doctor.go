package boards

import (
	"context"
	"fmt"
	"slices"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/tui/ui"
)

type doctor struct {
	s       *ui.Session
	results ui.Loader[[]console.Examination]
	pager   ui.Pager
}

// NewDoctor checks the store, every queue and every target once, and again when asked.
func NewDoctor(s *ui.Session) ui.Screen {
	d := &doctor{s: s}
	d.examine()
	return d
}

func (*doctor) Title() string { return "doctor" }

func (*doctor) Refresh() {}

// examine puts the parts that have failures first.
func (v *doctor) examine() {
	v.results.Reset()
	v.results.Load(v.s, func(ctx context.Context, c *console.Console) ([]console.Examination, error) {
		return slices.SortedStableFunc(slices.Values(c.Examine(ctx)), func(a, b console.Examination) int {
			return count(job.Failed, b) - count(job.Failed, a)
		}), nil
	}, nil)
}

func count(status job.Status, parts ...console.Examination) (n int) {
	for _, part := range parts {
		for _, check := range part.Checks {
			if check.Status == status {
				n++
			}
		}
	}
	return n
}

func (v *doctor) Bindings() []ui.Binding {
	return append(v.pager.Bindings(), ui.Bind("enter", "check again", "run every check again", v.examine).Unless(v.results.Busy(), "The checks are running."))
}

func (v *doctor) View(width, height int) []ui.Line {
	d, parts := ui.Doc{Width: width}, v.results.Value
	if v.results.Explain(&d, v.s.Now()); v.results.Loaded() {
		summary := fmt.Sprintf("%d failed, %s, %d passed", count(job.Failed, parts...), text.Count(count(job.Warning, parts...), "warning"), count(job.Passed, parts...))
		d.Add(ui.Strong(summary), ui.Muted(", at "+ui.Clock(v.results.At)))
	}
	for _, part := range parts {
		d.Section(part.Part)
		d.Checks(part.Checks)
	}
	return v.pager.View(d.Lines, width, height)
}
