package act

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/ui"
)

// pinForm asks for the new keys of a repin, by the names that the jobs pin.
type pinForm struct {
	s    *ui.Session
	on   Selection
	pins ui.Loader[job.Pins]
	form ui.Form
}

func newPinForm(s *ui.Session, on Selection) *pinForm {
	f := &pinForm{s: s, on: on}
	f.pins.Load(s, func(ctx context.Context, c *console.Console) (job.Pins, error) {
		sample, err := on.sample(ctx, c)
		if err != nil {
			return nil, err
		}
		if sample == nil || sample.Subject == nil || len(sample.Subject.Pins) == 0 {
			return nil, problem.Refused("the selection pins no keys, so there is nothing to repin")
		}
		return sample.Subject.Pins, nil
	}, func() {
		for _, name := range slices.Sorted(maps.Keys(f.pins.Value)) {
			f.form.Fields = append(f.form.Fields, ui.Field{Label: name, Help: "Pinned: " + cmp.Or(f.pins.Value[name], "nothing"), Input: ui.NewInput("")})
		}
	})
	return f
}

func (*pinForm) Title() string { return "repin" }

func (*pinForm) Refresh() {}

func (f *pinForm) Take(input tea.Msg) bool {
	if !f.pins.Loaded() || !ui.Typing(input) {
		return false
	}
	if f.form.Take(input) {
		f.submit()
	}
	return true
}

func (f *pinForm) submit() {
	pins := job.Pins{}
	for _, field := range f.form.Fields {
		if value := strings.TrimSpace(field.Value()); value != "" {
			pins[field.Label] = value
		}
	}
	f.s.Swap(newPreview(f.s, f.on, action.Request{Action: job.Repin, Pins: pins}))
}

func (f *pinForm) Bindings() []ui.Binding {
	return append(ui.FormHints("next field, then preview"), ui.Bind("esc", "cancel", "", f.s.Pop))
}

func (f *pinForm) View(width, _ int) []ui.Line {
	d := ui.Doc{Width: width, Lines: heading(f.s, "Repin: new verification keys", nil, width)}
	if f.pins.Explain(&d, f.s.Now()); f.pins.Loaded() {
		d.Say(themes.Text, "Fill in what has changed; an empty field keeps its pin. Take a key from its owner, never from the answer that failed to verify.")
		d.Say(themes.Muted, "For a target with a trusted_root, update that file, and leave every field empty.")
		d.Blank()
		f.form.Write(&d)
	}
	return d.Lines
}
