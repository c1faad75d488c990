package jobs

import (
	"context"
	"slices"
	"strings"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/queues"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/act"
	"github.com/indoubt/indoubt/tui/describe"
	"github.com/indoubt/indoubt/tui/setup"
	"github.com/indoubt/indoubt/tui/ui"
)

// Detail is all that is known about one job.
type Detail struct {
	s      *ui.Session
	ref    job.Ref
	detail ui.Loader[*console.Detail]
	page   ui.Page
}

// NewDetail returns the screen of one job.
func NewDetail(s *ui.Session, ref job.Ref) *Detail {
	v := &Detail{s: s, ref: ref}
	v.page.Write = v.write
	return v
}

// Title implements ui.Screen.
func (*Detail) Title() string { return "job" }

// Refresh implements ui.Screen.
func (v *Detail) Refresh() {
	v.detail.Load(v.s, func(ctx context.Context, c *console.Console) (*console.Detail, error) { return c.Detail(ctx, v.ref) }, v.page.Rewrite)
}

// Bindings implements ui.Screen.
func (v *Detail) Bindings() []ui.Binding {
	detail := v.detail.Value
	if detail == nil {
		return nil
	}
	on := act.One(&detail.Job)
	if detail.Gone {
		on = nil
	}
	form, lacking := setup.TargetFor(v.s, &detail.Job)
	return slices.Concat(v.page.Bindings(), act.Bindings(v.s, on, "The job is in no queue any more."), []ui.Binding{
		ui.Bind("v", "raw", "show the raw evidence and the job's record", func() { v.showRaw(detail) }),
		ui.Bind("y", "copy", "copy an id, a hash or a command", func() { askCopy(v.s, copyable(detail)) }),
		noteBinding(v.s, detail.Ref),
		ui.Bind("ctrl+t", "add target", "add the target that can prove this job", func() { setup.Ask(v.s, form) }).Unless(!lacking, "There is no target to add."),
	})
}

func (v *Detail) showRaw(detail *console.Detail) {
	var bodies job.Fields
	for _, e := range slices.Backward(detail.Evidence) {
		bodies = bodies.With(e.Basis, describe.Readable(e.Body))
	}
	bodies = bodies.With("record", describe.Readable(describe.RawRecord(detail.Job)))
	v.s.Show("raw", func(d *ui.Doc) { describe.Raw(d, detail) }, ui.Bind("y", "copy", "copy a piece of evidence", func() { askCopy(v.s, bodies) }))
}

// View implements ui.Screen.
func (v *Detail) View(width, height int) []ui.Line { return v.pane(width, height, nil) }

// pane draws the job, with the headline of its listed row until it has been read.
func (v *Detail) pane(width, height int, listed *queues.Row) []ui.Line {
	d := ui.Doc{Width: width}
	if v.detail.Loaded() {
		d.Add(describe.Headline(&v.detail.Value.Job))
		d.Add(offerStrip(v.detail.Value.Offers))
	} else if listed != nil {
		d.Add(describe.Headline(&listed.Job))
	}
	if v.detail.Explain(&d, v.s.Now()); !v.detail.Loaded() {
		return d.Lines
	}
	return append(d.Lines, v.page.View(width, height-len(d.Lines))...)
}

func (v *Detail) write(d *ui.Doc) {
	detail, now := v.detail.Value, v.s.Now()
	describe.Situation(d, detail, now)
	describe.Notes(d, detail.Notes, now)
	describe.Sections(d, detail.Sections)
	writeOffers(d, detail)
	describe.Record(d, &detail.Job, now)
	describe.Timeline(d, detail.Timeline)
}

// offerStrip says at a glance which actions apply. The key of one that does not says why.
func offerStrip(offers []job.Offer) ui.Line {
	var open ui.Line
	var shut []string
	for _, offer := range offers {
		if offer.Refusal == "" {
			open = ui.Spaced(2, open, ui.Hint(act.Key(offer.Action), string(offer.Action)))
		} else {
			shut = append(shut, string(offer.Action))
		}
	}
	if len(shut) == 0 {
		return open
	}
	return ui.Spaced(3, open, ui.Muted("refused: "+strings.Join(shut, " ")))
}

// writeOffers keeps the actions that do not apply in sight, each with the reason.
func writeOffers(d *ui.Doc, detail *console.Detail) {
	const width = 13
	if len(detail.Offers) > 0 {
		d.Section("Actions")
	}
	for _, offer := range detail.Offers {
		name := ui.Hint(act.Key(offer.Action), string(offer.Action)).Fit(width)
		if offer.Refusal != "" {
			d.Hang(ui.Join(name.As(themes.Muted), ui.Muted("no: ")), themes.Muted, offer.Refusal)
			continue
		}
		d.Hang(name, themes.Text, act.Help(offer.Action))
		d.Hang(ui.Gap(width), themes.Warning, offer.Caveat)
	}
}

func noteBinding(s *ui.Session, about func() job.Ref) ui.Binding {
	return ui.Bind("n", "note", "write a note on the job, for every operator to see", func() {
		ref := about()
		s.Ask(ui.Prompt{Title: "Note on " + ref.ID.Short(), Help: "It goes into the audit trail, and cannot be changed.", Submit: func(words string) error {
			s.Do("Noted.", func(ctx context.Context, c *console.Console) error { return c.Note(ctx, ref, words) })
			return nil
		}})
	}).Refused(s.Console.Forbids(job.Routine))
}
