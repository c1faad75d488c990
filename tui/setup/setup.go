// Package setup attaches queues and targets without leaving the console.
package setup

import (
	"cmp"
	"context"
	"slices"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/core/watch"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/hook"
	"github.com/indoubt/indoubt/tui/ui"
)

const remote = "Queues and targets are attached on the server, not by a remote operator."

// Binding opens the screen on which a queue or target is chosen.
func Binding(s *ui.Session) ui.Binding {
	return ui.Bind("a", "attach", "attach a queue or a target", func() { s.Push(&chooser{s: s, menu: NewMenu(s), before: s.Console}) }).Unless(s.Setup == nil, remote)
}

// TargetFor returns a form for the target that a job needs and lacks, filled in from the job.
func TargetFor(s *ui.Session, j *job.Job) (hook.Form, bool) {
	subject := j.Subject
	if s.Setup == nil || subject == nil || slices.ContainsFunc(s.Snapshot.Targets, func(t watch.Target) bool {
		return t.Kind == subject.Kind && (t.Name == subject.Target || subject.Endpoint != "")
	}) {
		return hook.Form{}, false
	}
	for _, form := range s.Setup.Forms() {
		if form.Target && form.Kind == subject.Kind {
			form.For, form.Name, form.Fields = j.Queue, cmp.Or(subject.Target, form.Name), slices.Clone(form.Fields)
			for i := range form.Fields {
				field := &form.Fields[i]
				if field.Key == "url" {
					field.Value = subject.Endpoint
				}
				field.Value = cmp.Or(subject.Pins[field.Key], field.Value)
			}
			return form, true
		}
	}
	return hook.Form{}, false
}

// Retarget drops a filter's terms on the target, since jobs take the name of one that has just been attached for them.
func Retarget(f query.Filter) query.Filter {
	if !slices.ContainsFunc(f, func(t query.Term) bool { return t.Field == query.Queue }) {
		return f // it would come to match other queues
	}
	return slices.DeleteFunc(slices.Clone(f), func(t query.Term) bool { return t.Field == query.Target && !t.Not })
}

// Menu lists the queues that were found nearby, and then every kind that can be attached.
type Menu struct {
	s     *ui.Session
	found ui.Loader[[]hook.Form]
	list  ui.List[entry]
}

type entry struct {
	hook.Form
	found bool
}

// NewMenu starts looking. The session must have a Setup.
func NewMenu(s *ui.Session) *Menu {
	m, setup := &Menu{s: s}, s.Setup
	m.found.Load(s, func(ctx context.Context, _ *console.Console) ([]hook.Form, error) { return setup.Discover(ctx), nil }, func() {
		var entries []entry
		for i, form := range slices.Concat(m.found.Value, setup.Forms()) {
			entries = append(entries, entry{form, i < len(m.found.Value)})
		}
		m.list.Reset(entries, 0)
	})
	return m
}

// Bindings choose an entry.
func (m *Menu) Bindings() []ui.Binding {
	chosen := m.list.Selected()
	return append(m.list.Bindings(), ui.Open("choose", "test and attach it", func() {
		f := newForm(m.s, chosen.Form)
		if m.s.Push(f); chosen.found {
			f.attach()
		}
	}).Unless(chosen == nil, "Still looking."))
}

// View draws the entries.
func (m *Menu) View(width, height int) []ui.Line {
	if !m.found.Loaded() {
		return []ui.Line{ui.Muted(" Looking in this folder...")}
	}
	titleWidth := ui.Widest(m.list.Items(), 0, 28, func(e *entry) string { return e.Title })
	table := ui.NewTable(width, ui.Column{Title: "ATTACH", Width: 6}, ui.Column{Width: titleWidth}, ui.Column{Grow: true})
	return m.list.Rows(table, height, func(e *entry) []ui.Line {
		what, where := "queue", ui.Muted("asks for "+required(e.Fields, func(f hook.Field) string { return f.Key }))
		if e.Target {
			what = "target"
		}
		if e.found {
			where = ui.Join(ui.In(themes.Good, "found "), ui.Tail(required(e.Fields, shownValue), width-titleWidth-20))
		}
		return []ui.Line{ui.Muted(what), ui.Text(e.Title), where}
	})
}

func shownValue(f hook.Field) string {
	if f.Secret {
		return ""
	}
	return f.Value
}

// required lists something of each field that must be, or has been, filled in; or else of the first.
func required(fields []hook.Field, say func(hook.Field) string) string {
	var said []string
	for _, field := range fields {
		if !field.Optional || field.Value != "" {
			said = append(said, say(field))
		}
	}
	if len(said) == 0 && len(fields) > 0 {
		return say(fields[0])
	}
	return text.Join(", ", said...)
}

// chooser is the menu as a screen of its own.
type chooser struct {
	s      *ui.Session
	menu   *Menu
	before *console.Console
}

func (*chooser) Title() string { return "attach" }

func (c *chooser) Bindings() []ui.Binding { return c.menu.Bindings() }

// Refresh leaves once something has been attached, which shows in the console being another.
func (c *chooser) Refresh() {
	if c.before != c.s.Console {
		c.s.Pop()
	}
}

func (c *chooser) View(width, height int) []ui.Line {
	return append([]ui.Line{ui.Rule(ui.Strong("Attach a queue or a target"), nil, width)}, c.menu.View(width, height-1)...)
}
