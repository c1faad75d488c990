package ui

import (
	"strings"

	"charm.land/bubbles/v2/textinput"
	tea "charm.land/bubbletea/v2"

	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/themes"
)

// Input is a line of text being typed.
type Input struct {
	Secret bool
	editor textinput.Model
}

// NewInput returns an input that holds value, with the cursor after it.
func NewInput(value string) *Input {
	editor := textinput.New()
	editor.CharLimit = query.MaxLength + 1 // enough past every limit for it to be named
	editor.KeyMap.Paste.SetEnabled(false)  // over SSH it would read the server's clipboard
	editor.SetVirtualCursor(false)
	editor.Focus()
	in := &Input{editor: editor}
	in.Set(value)
	return in
}

// Value is what has been typed.
func (in *Input) Value() string { return in.editor.Value() }

// Set replaces it.
func (in *Input) Set(value string) {
	in.editor.SetValue(value)
	in.editor.CursorEnd()
}

// Edit applies a key or a paste.
func (in *Input) Edit(input tea.Msg) { in.editor, _ = in.editor.Update(input) }

// View draws the text within a width, scrolled to show the cursor if it has the focus.
func (in *Input) View(width int, focused bool) Line {
	runes := []rune(in.Value())
	if in.Secret {
		runes = []rune(strings.Repeat("*", len(runes)))
	}
	if !focused {
		return Text(string(runes)).Cut(width)
	}
	at := in.editor.Position()
	runes = append(runes, ' ')
	from := max(at-width, 0)
	for from < at && cells(string(runes[from:at+1])) >= width {
		from++
	}
	return Join(Text(string(runes[from:at])), In(themes.Badge, string(runes[at])), Text(string(runes[at+1:]))).Cut(width)
}

// KeyOf names the key that was pressed, or is "" for a paste.
func KeyOf(input tea.Msg) string {
	if key, ok := input.(tea.KeyPressMsg); ok {
		return key.String()
	}
	return ""
}
