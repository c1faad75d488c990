package tui

import (
	"context"
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/jobs"
	"github.com/indoubt/indoubt/tui/overview"
	"github.com/indoubt/indoubt/tui/ui"
)

// model routes keys, sizes and snapshots to the screen in view, and draws the frame around it.
type model struct {
	ctx      context.Context
	s        *ui.Session
	painter  ui.Painter
	keyboard *keyboard
	resized  <-chan Size
	height   int

	watched *console.Console
	unwatch context.CancelFunc
}

func newModel(ctx context.Context, s *ui.Session, painter ui.Painter, k *keyboard, resized <-chan Size) *model {
	s.Visit = func(ref job.Ref) { s.Push(jobs.NewDetail(s, ref)) }
	return &model{ctx: ctx, s: s, painter: painter, keyboard: k, resized: resized, unwatch: func() {}}
}

func (m *model) Init() tea.Cmd {
	m.watch()
	m.s.Snapshot = m.s.Console.Snapshot()
	m.s.Push(overview.New(m.s))
	m.awaitResize()
	return m.s.Commands()
}

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case ui.Then:
		msg()
	case tea.WindowSizeMsg:
		m.s.Width, m.height = msg.Width, msg.Height
	case tea.KeyPressMsg, tea.PasteMsg:
		m.take(msg)
	}
	if m.watched != m.s.Console {
		m.watch()
	}
	return m, m.s.Commands()
}

// watch follows the snapshots of the session's console, which changes when something is attached.
func (m *model) watch() {
	m.unwatch()
	ctx, cancel := context.WithCancel(m.ctx)
	m.watched, m.unwatch = m.s.Console, cancel
	m.awaitSnapshot(ctx, m.watched.Updates(ctx))
}

// awaitSnapshot also wakes when no poll returns, since that is when queues must be seen to go stale.
func (m *model) awaitSnapshot(ctx context.Context, updates <-chan struct{}) {
	patience := m.watched.Info().Poll * 3 / 2
	m.s.Command(func() tea.Msg {
		select {
		case <-updates:
		case <-time.After(patience):
		}
		return ui.Then(func() {
			if ctx.Err() == nil {
				m.refresh()
				m.awaitSnapshot(ctx, updates)
			}
		})
	})
}

func (m *model) refresh() {
	if !m.s.Paused {
		m.s.Snapshot = m.s.Console.Snapshot()
		m.s.Top().Refresh()
	}
}

func (m *model) awaitResize() {
	m.s.Command(func() tea.Msg {
		select {
		case size, open := <-m.resized:
			if open {
				return ui.Then(func() {
					m.s.Command(tea.Sequence(func() tea.Msg { return tea.WindowSizeMsg(size) }, func() tea.Msg { return ui.Then(m.awaitResize) }))
				})
			}
		case <-m.ctx.Done():
		}
		return nil
	})
}

func (m *model) take(input tea.Msg) {
	key := ui.KeyOf(input)
	m.s.Burst, m.s.Message = m.keyboard.burst(), ui.Message{}
	dialog, inDialog := m.s.Top().(ui.Dialog)
	switch {
	case key == "ctrl+c", key == "q" && m.tiny():
		m.quit()
	case m.tiny(): // nothing that cannot be seen can be done
	case m.s.Prompt != nil:
		m.s.Prompt.Take(m.s, input)
	case inDialog && dialog.Take(input):
	default:
		if b := ui.Match(m.bindings(), key); b != nil {
			m.perform(*b)
		}
	}
}

func (m *model) perform(b ui.Binding) {
	if b.Refusal != "" {
		m.s.Say(themes.Warning, text.Join(": ", b.Name, b.Refusal))
		return
	}
	b.Do()
}

func (m *model) inDialog() bool {
	_, is := m.s.Top().(ui.Dialog)
	return is
}

// bindings are those in force. A screen's own come first, and so take a key from a global one.
func (m *model) bindings() []ui.Binding {
	if m.inDialog() {
		return m.s.Top().Bindings()
	}
	return slices.Concat(m.s.Top().Bindings(), m.globals())
}

func (m *model) quit() { m.s.Command(tea.Quit) }
