package setup

import (
	"context"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/hook"
	"github.com/indoubt/indoubt/tui/ui"
)

// form asks for the settings of one queue or target, tests them, and offers to save them.
type form struct {
	s      *ui.Session
	asked  hook.Form
	inputs ui.Form // the name, then each of asked.Fields

	stop     context.CancelFunc // set while the test runs
	checks   []job.Check
	err      error
	attached bool
	pager    ui.Pager
}

// Ask opens a form.
func Ask(s *ui.Session, asked hook.Form) { s.Push(newForm(s, asked)) }

func newForm(s *ui.Session, asked hook.Form) *form {
	f := &form{s: s, asked: asked}
	f.inputs.Fields = []ui.Field{{Label: "name", Help: "What it is called on these screens and in filters.", Input: ui.NewInput(asked.Name)}}
	for _, field := range asked.Fields {
		input := ui.Field{Label: field.Key, Help: field.Help, Input: ui.NewInput(field.Value)}
		if input.Secret = field.Secret; field.Optional {
			input.Label += " (optional)"
		}
		f.inputs.Fields = append(f.inputs.Fields, input)
	}
	f.inputs.Focus = min(1, len(asked.Fields))
	return f
}

func (*form) Title() string { return "attach" }

func (*form) Refresh() {}

func (f *form) Take(input tea.Msg) bool {
	if f.attached || f.stop != nil || !ui.Typing(input) {
		return false
	}
	if f.inputs.Take(input) {
		f.attach()
	}
	return true
}

func (f *form) Bindings() []ui.Binding {
	switch {
	case f.stop != nil:
		return []ui.Binding{ui.Bind("esc", "stop", "", f.stop)}
	case f.attached:
		return append(f.pager.Bindings(), ui.Bind("s", "save and go on", "", f.save), ui.Bind("enter", "go on without saving", "", f.s.Pop).Or("esc"))
	}
	return append(ui.FormHints("next field, then test"), ui.Bind("esc", "cancel", "", f.s.Pop))
}

func (f *form) attach() {
	filled, setup := f.asked, f.s.Setup
	filled.Name, filled.Fields = strings.TrimSpace(f.inputs.Fields[0].Value()), slices.Clone(filled.Fields)
	for i := range filled.Fields {
		field := &filled.Fields[i]
		if field.Value = strings.TrimSpace(f.inputs.Fields[i+1].Value()); field.Value == "" && !field.Optional {
			f.inputs.Focus, f.err = i+1, problem.BadInput("%s is needed", field.Key)
			return
		}
	}
	type tested struct {
		console *console.Console
		checks  []job.Check
	}
	f.checks, f.err = nil, nil
	f.stop = f.s.Write(func(ctx context.Context, _ *console.Console) (t tested, err error) {
		t.console, t.checks, err = setup.Attach(ctx, filled)
		return t, err
	}, func(t tested, err error) {
		if f.stop, f.checks, f.err, f.attached = nil, t.checks, err, err == nil; f.attached {
			f.s.Console, f.s.Snapshot, f.s.Paused = t.console, t.console.Snapshot(), false
		} else {
			f.inputs.Focus = min(1, len(filled.Fields))
		}
	})
}

func (f *form) save() {
	s, setup := f.s, f.s.Setup
	s.Pop()
	s.Write(func(ctx context.Context, _ *console.Console) (string, error) { return setup.Save(ctx) },
		func(path string, err error) { s.Report(err, "Saved to "+path) })
}

func (f *form) View(width, height int) []ui.Line {
	d := ui.Doc{Width: width}
	d.Section("Attach: " + f.asked.Title)
	if f.attached {
		d.Say(themes.Good, ui.Tick+" "+f.inputs.Fields[0].Value()+" is attached for this session. Save it to have it next time too.")
	} else {
		if f.asked.For != "" {
			d.Say(themes.Text, "Jobs in "+f.asked.For+" are checked against this target. Take its keys from a source that you trust.")
		}
		d.Blank()
		f.inputs.Write(&d)
	}
	d.Blank()
	if f.stop != nil {
		d.Say(themes.Accent, "Testing it...")
	}
	if !slices.ContainsFunc(f.checks, func(c job.Check) bool { return c.Status == job.Failed }) {
		d.Fail(f.err) // or the checklist says it
	}
	d.Checks(f.checks)
	return f.pager.View(d.Lines, width, height)
}
