package ui

import (
	tea "charm.land/bubbletea/v2"

	"github.com/indoubt/indoubt/themes"
)

// Form is a column of labelled inputs, of which one has the focus.
type Form struct {
	Fields []Field
	Focus  int
}

// Field is an input of a form.
type Field struct {
	Label string
	Help  string // shown while it has the focus
	*Input
}

// Take edits or moves the focus, and reports whether enter was pressed on the last field.
func (f *Form) Take(input tea.Msg) (submitted bool) {
	last := len(f.Fields) - 1
	switch KeyOf(input) {
	case "enter":
		submitted, f.Focus = f.Focus == last, min(f.Focus+1, last)
	case "tab", "down":
		f.Focus = (f.Focus + 1) % len(f.Fields)
	case "shift+tab", "up":
		f.Focus = (f.Focus + last) % len(f.Fields)
	default:
		f.Fields[f.Focus].Edit(input)
	}
	return submitted
}

// Write appends the form to a doc.
func (f *Form) Write(d *Doc) {
	width := Widest(f.Fields, 0, d.Width/2, func(field *Field) string { return field.Label }) + 1
	for i, field := range f.Fields {
		label, pointer := Text(field.Label), Gap(2)
		if i == f.Focus {
			label, pointer = Strong(field.Label), In(themes.Accent, "> ")
		}
		d.Add(label.Fit(width), pointer, field.View(d.Width-width-4, i == f.Focus))
	}
	if help := f.Fields[f.Focus].Help; help != "" {
		d.Blank()
		d.Say(themes.Muted, help)
	}
}

// FormHints describe the keys that a form takes.
func FormHints(enter string) []Binding {
	return []Binding{{Label: "enter", Name: enter, Hint: true}, {Label: "tab", Name: "move", Hint: true}}
}

// Typing reports whether the input is for a form to take: anything but the key that leaves it.
func Typing(input tea.Msg) bool { return KeyOf(input) != "esc" }
