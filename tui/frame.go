package tui

import (
	"fmt"
	"slices"

	tea "charm.land/bubbletea/v2"

	"github.com/indoubt/indoubt/core/watch"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/ui"
)

// The smallest terminal that the screens fit.
const (
	minWidth  = 60
	minHeight = 16
)

func (m *model) tiny() bool { return m.s.Width < minWidth || m.height < minHeight }

func (m *model) View() tea.View {
	view := tea.NewView(m.painter.Paint(ui.Fill(m.frame(), m.height), m.s.Width))
	view.AltScreen = true
	return view
}

func (m *model) frame() []ui.Line {
	width := m.s.Width
	if m.tiny() {
		d := ui.Doc{Width: width}
		d.Say(themes.Warning, "Terminal too small")
		d.Say(themes.Text, fmt.Sprintf("It is %dx%d; indoubt needs %dx%d. Enlarge it, or press q and use `indoubt status`.", width, m.height, minWidth, minHeight))
		return d.Lines
	}
	head := []ui.Line{m.titleBar()}
	if !m.inDialog() {
		head = append(head, m.tabBar())
	}
	room := m.height - len(head) - 1
	over, hints := m.message(), m.hints()
	if p := m.s.Prompt; p != nil {
		over, hints = p.View(width, room), p.Hints()
	}
	over = over[:min(len(over), room)]
	// What lies over a screen hides its foot, except in a dialog, whose foot is its question.
	height := room
	if m.inDialog() {
		height -= len(over)
	}
	body := ui.Fill(m.s.Top().View(width, height), room-len(over))
	return slices.Concat(head, body, over, []ui.Line{ui.Join(ui.Gap(1), hints).Fit(width).On(themes.Bar)})
}

func (m *model) message() []ui.Line {
	d := ui.Doc{Width: m.s.Width}
	if said := m.s.Message; said.Text != "" {
		d.Lines = append(d.Lines, ui.Rule(nil, nil, d.Width))
		d.Say(said.Role, said.Text)
	}
	return d.Lines
}

func (m *model) titleBar() ui.Line {
	info := m.s.Console.Info()
	var production, readOnly, help ui.Line
	if info.Production {
		production = ui.In(themes.Banner, " PRODUCTION ")
	}
	if info.ReadOnly {
		readOnly = ui.In(themes.Warning, "read-only")
	}
	if !m.inDialog() {
		help = ui.Hint("?", "help")
	}
	left := ui.Spaced(1, ui.In(themes.Badge, " indoubt "), production, ui.Spaced(2, ui.Strong(info.Name), ui.Text(fmt.Sprintf("%s (%s)", info.Actor.Name, info.Actor.Role))))
	return ui.Spread(left, ui.Join(ui.Spaced(2, readOnly, m.freshness(), help), ui.Gap(1)), m.s.Width).On(themes.Bar)
}

// freshness says how old the screen is, so that it never passes for live when it is not.
func (m *model) freshness() ui.Line {
	stale := 0
	for _, q := range m.s.Snapshot.Queues {
		if q.Stale {
			stale++
		}
	}
	switch {
	case m.s.Paused:
		return ui.In(themes.Stale, "PAUSED "+ui.Age(m.s.Console.Now(), m.s.Now())+" (p resumes)")
	case stale > 0:
		return ui.In(themes.Stale, fmt.Sprintf("! %d stale", stale))
	case slices.ContainsFunc(m.s.Snapshot.Queues, func(q watch.Queue) bool { return q.ReadAt.IsZero() }):
		return ui.Text("reading")
	}
	return ui.Join(ui.In(themes.Good, ui.Dot), ui.Text(" live "+m.s.Console.Info().Poll.String()))
}

// tabBar names every main screen if there is room, and else only the open one.
func (m *model) tabBar() ui.Line {
	open := tabs[0].name
	for _, screen := range m.s.Stack() {
		if slices.ContainsFunc(tabs, func(t tab) bool { return t.name == screen.Title() }) {
			open = screen.Title()
		}
	}
	draw := func(gap int, named bool) (bar ui.Line) {
		for _, t := range tabs {
			entry := ui.In(themes.Accent, t.key)
			if t.name == open {
				entry = ui.In(themes.Tab, t.key+" "+t.name)
			} else if named {
				entry = ui.Join(entry, ui.Muted(" "+t.name))
			}
			bar = ui.Spaced(gap, bar, entry)
		}
		return ui.Join(ui.Gap(1), bar)
	}
	for gap := 3; gap > 0; gap-- {
		if bar := draw(gap, true); bar.Width() <= m.s.Width {
			return bar
		}
	}
	return draw(2, false)
}

// hints are the keys that apply. The screen's last ones give way to the global ones.
func (m *model) hints() ui.Line {
	bindings := m.bindings()
	own := len(m.s.Top().Bindings())
	var local, global []ui.Line
	for i, b := range bindings {
		taken := len(b.Keys) > 0 && ui.Match(bindings[:i], b.Key()) != nil
		switch {
		case !b.Hint || b.Refusal != "" || taken:
		case i < own:
			local = append(local, ui.Hint(b.Key(), b.Name))
		default:
			global = append(global, ui.Hint(b.Key(), b.Name))
		}
	}
	for {
		for gap := 3; gap >= 2; gap-- {
			if line := ui.Spaced(gap, slices.Concat(local, global)...); line.Width() < m.s.Width || len(local) == 0 {
				return line
			}
		}
		local = local[:len(local)-1]
	}
}
