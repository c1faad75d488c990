package ui

import (
	"slices"

	tea "charm.land/bubbletea/v2"

	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/themes"
)

const promptRows = 8

// Prompt asks for a line of text at the foot of the screen.
type Prompt struct {
	Title string
	Help  string
	Value string
	// Choices returns what fits the text so far. Tab takes each in turn.
	Choices func(typed string) []Choice
	// History is what the arrow keys step through, oldest first.
	History []string
	// Submit may refuse the text, and the prompt then stays open. If it
	// is nil, the prompt is a menu: the arrows pick a choice and enter takes it.
	Submit func(typed string) error

	input    *Input
	choices  []Choice
	at       int // the choice that is picked, or -1
	recalled int // how far back in History
	err      error
}

// Choice is a completion, or an entry of a menu.
type Choice struct {
	Label, Note string
	Key         string // that does the same without the menu
	Dim         bool
	Text        string // what a completion makes of the whole text
	Do          func()
}

// Ask opens a prompt.
func (s *Session) Ask(p Prompt) {
	p.input = NewInput(p.Value)
	p.suggest()
	s.Prompt = &p
}

func (p *Prompt) isMenu() bool { return p.Submit == nil }

func (p *Prompt) suggest() {
	if p.choices, p.at = nil, -1; p.Choices != nil {
		p.choices = p.Choices(p.input.Value())
	}
	if p.isMenu() {
		p.at = 0
	}
}

// Take handles a key or a paste.
func (p *Prompt) Take(s *Session, input tea.Msg) {
	p.err = nil
	switch key := KeyOf(input); {
	case key == "esc":
		s.Prompt = nil
	case key == "enter":
		p.enter(s)
	case key == "tab", key == "down" && p.isMenu():
		p.pick(1)
	case key == "shift+tab", key == "up" && p.isMenu():
		p.pick(-1)
	case key == "up":
		p.recall(1)
	case key == "down":
		p.recall(-1)
	default:
		p.input.Edit(input)
		p.suggest()
	}
}

func (p *Prompt) enter(s *Session) {
	s.Prompt = nil // first, since what follows may ask something else
	switch {
	case !p.isMenu():
		if p.err = p.Submit(p.input.Value()); p.err != nil {
			s.Prompt = p
		}
	case len(p.choices) > 0:
		p.choices[p.at].Do()
	}
}

func (p *Prompt) pick(step int) {
	if len(p.choices) == 0 {
		return
	}
	p.at = (max(p.at+step, -1) + len(p.choices)) % len(p.choices)
	if !p.isMenu() {
		if p.input.Set(p.choices[p.at].Text); len(p.choices) == 1 {
			p.suggest()
		}
	}
}

func (p *Prompt) recall(step int) {
	if len(p.History) > 0 {
		p.recalled = min(max(p.recalled+step, 0), len(p.History))
		p.input.Set(append(slices.Clone(p.History), p.Value)[len(p.History)-p.recalled])
		p.suggest()
	}
}

// View draws the prompt within a height.
func (p *Prompt) View(width, height int) []Line {
	foot := Doc{Width: width}
	if foot.Fail(p.err); p.err == nil {
		foot.Say(themes.Muted, p.Help)
	}
	foot.Add(In(themes.Accent, "> "), p.input.View(width-4, true))

	rows := max(min(promptRows, height-len(foot.Lines)-1), 0)
	from := max(p.at-rows+1, 0)
	to := min(from+rows, len(p.choices))
	var more Line
	if to < len(p.choices) {
		more = Muted(Down + " " + text.Number(len(p.choices)-to) + " more")
	}
	lines := []Line{Rule(Strong(p.Title), more, width)}
	table := NewTable(width,
		Column{Width: Widest(p.choices, 8, width/2, func(c *Choice) string { return c.Label })},
		Column{Grow: true},
		Column{Width: Widest(p.choices, 0, 8, func(c *Choice) string { return c.Key }), Right: true})
	for i := from; i < to; i++ {
		choice := p.choices[i]
		label := Text(choice.Label)
		if choice.Dim {
			label = Muted(choice.Label)
		}
		lines = append(lines, table.Row(RowState{Cursor: i == p.at}, label, Muted(choice.Note), In(themes.Accent, choice.Key)))
	}
	return append(lines, foot.Lines...)
}

// Hints are the prompt's keys.
func (p *Prompt) Hints() Line {
	var choose, history Line
	if p.isMenu() {
		choose = Hint(Up+Down, "choose")
	} else if p.Choices != nil {
		choose = Hint("tab", "complete")
	}
	if len(p.History) > 0 {
		history = Hint(Up+Down, "history")
	}
	return Spaced(3, Hint("enter", "accept"), choose, history, Hint("ctrl+u", "clear"), Hint("esc", "cancel"))
}
