package ui

import (
	"context"
	"slices"
	"sync"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/core/watch"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/hook"
)

// Screen is one page of the console. None of its methods does I/O; they ask the session for it.
type Screen interface {
	Title() string
	Bindings() []Binding
	// Refresh is called when the screen comes to the top, and then for each new snapshot.
	Refresh()
	View(width, height int) []Line
}

// Dialog is a screen on which the global keys are off.
type Dialog interface {
	Screen
	// Take sees each key and paste before the bindings do, and reports whether it used it.
	Take(input tea.Msg) bool
}

// Session is one operator's state that outlives a screen. Only the program's own loop may touch it.
type Session struct {
	Console  *console.Console
	Snapshot *watch.Snapshot // stands still while Paused
	Paused   bool
	Setup    hook.Setup
	Export   hook.Export
	// KeptFilters, if it is set, is told of each filter that is entered.
	KeptFilters hook.Filters
	// Visit opens a job. The root sets it, so that screens need not import each other.
	Visit func(job.Ref)

	Width int // of the terminal
	// Burst means that the latest key came with the one before it, faster than anyone types.
	Burst   bool
	Filters []string // those entered, oldest first
	Prompt  *Prompt  // if it is set, it has the keyboard
	Message Message

	ctx      context.Context
	stack    []Screen
	commands []tea.Cmd
	writes   sync.WaitGroup
}

// Message is an answer to the latest key. The next key clears it.
type Message struct {
	Role themes.Role
	Text string
}

// Then is a message that carries the rest of some work back to the program's loop.
type Then func()

// NewSession returns a session whose I/O ends with ctx.
func NewSession(ctx context.Context, c *console.Console) *Session {
	return &Session{ctx: ctx, Console: c, Snapshot: c.Snapshot()}
}

// Now is the time against which ages are drawn.
func (s *Session) Now() time.Time { return s.Snapshot.At }

// Stack holds the open screens, the one in view last.
func (s *Session) Stack() []Screen { return s.stack }

// Top is the screen in view.
func (s *Session) Top() Screen { return s.stack[len(s.stack)-1] }

// Push opens a screen.
func (s *Session) Push(screen Screen) {
	s.stack = append(s.stack, screen)
	screen.Refresh()
}

// Swap puts a screen in the place of the one in view.
func (s *Session) Swap(screen Screen) {
	s.stack = s.stack[:len(s.stack)-1]
	s.Push(screen)
}

// Pop goes back, unless this is the first screen.
func (s *Session) Pop() { s.PopTo(len(s.stack) - 1) }

// PopTo goes back until so many screens are open.
func (s *Session) PopTo(depth int) {
	s.stack = slices.Delete(s.stack, max(depth, 1), len(s.stack))
	s.Top().Refresh()
}

// Say shows a message.
func (s *Session) Say(role themes.Role, words string) { s.Message = Message{role, words} }

// Report shows an error or, if there is none, that all went well.
func (s *Session) Report(err error, success string) {
	if err != nil {
		s.Say(themes.Danger, text.Error(err))
	} else {
		s.Say(themes.Good, success)
	}
}

// Command has the program run a command.
func (s *Session) Command(c tea.Cmd) { s.commands = append(s.commands, c) }

// Commands hands over what has been asked for since the last call.
func (s *Session) Commands() tea.Cmd {
	commands := s.commands
	s.commands = nil
	return tea.Batch(commands...)
}

// After calls then once some time has passed.
func (s *Session) After(d time.Duration, then func()) {
	s.Command(tea.Tick(d, func(time.Time) tea.Msg { return Then(then) }))
}

// Work is I/O. It runs outside the program's loop, so it must not touch the session or a screen.
type Work[T any] func(ctx context.Context, c *console.Console) (T, error)

// Read does work in a command, and hands its result to then. The function that it returns cancels the work.
func (s *Session) Read[T any](work Work[T], then func(T, error)) context.CancelFunc {
	ctx, cancel := context.WithCancel(s.ctx)
	c := s.Console
	s.Command(func() tea.Msg {
		defer cancel()
		value, err := work(ctx, c)
		return Then(func() { then(value, err) })
	})
	return cancel
}

// Write is Read for work that must be seen to its end even if the operator goes: see Wait.
func (s *Session) Write[T any](work Work[T], then func(T, error)) context.CancelFunc {
	ctx, cancel := context.WithCancel(s.ctx)
	c, done := s.Console, make(chan Then, 1)
	// It starts here, since a program that is quitting may never start a command.
	s.writes.Go(func() {
		defer cancel()
		value, err := work(ctx, c)
		done <- func() { then(value, err) }
	})
	s.Command(func() tea.Msg { return <-done })
	return cancel
}

// Do is Write for work with no result, whose outcome is reported in a message.
func (s *Session) Do(success string, work func(ctx context.Context, c *console.Console) error) {
	s.Write(func(ctx context.Context, c *console.Console) (struct{}, error) { return struct{}{}, work(ctx, c) },
		func(_ struct{}, err error) {
			s.Report(err, success)
			s.Top().Refresh()
		})
}

// Wait returns once every write has.
func (s *Session) Wait() { s.writes.Wait() }

// Loader keeps the latest answer to a read that is repeated, with at most one in flight.
type Loader[T any] struct {
	Value T         // stays as it was if a later read fails
	At    time.Time // of the last good answer; zero until there is one
	Err   error

	round  int
	cancel context.CancelFunc // set while a read is in flight
}

// Load reads, unless a read is in flight, and calls then (which may be nil) on a good answer.
func (l *Loader[T]) Load(s *Session, work Work[T], then func()) {
	if l.Busy() {
		return
	}
	round := l.round
	l.cancel = s.Read(work, func(value T, err error) {
		if round != l.round {
			return
		}
		if l.cancel, l.Err = nil, err; err == nil {
			l.Value, l.At = value, s.Now()
			if then != nil {
				then()
			}
		}
	})
}

// Busy reports whether a read is in flight.
func (l *Loader[T]) Busy() bool { return l.cancel != nil }

// Loaded reports whether Value holds an answer.
func (l *Loader[T]) Loaded() bool { return !l.At.IsZero() }

// Reset forgets the answer, and any that is on its way, because the question has changed.
func (l *Loader[T]) Reset() {
	if l.Busy() {
		l.cancel()
	}
	*l = Loader[T]{round: l.round + 1}
}

// Explain says so if there is no answer yet, or the latest read failed.
func (l *Loader[T]) Explain(d *Doc, now time.Time) {
	switch {
	case l.Err != nil && l.Loaded():
		d.Hang(In(themes.Stale, "stale "+Age(now, l.At)+": "), themes.Danger, text.Error(l.Err))
	case l.Err != nil:
		d.Fail(l.Err)
	case !l.Loaded():
		d.Say(themes.Muted, "Reading...")
	}
}
