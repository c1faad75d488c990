package tui

import (
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/act"
	"github.com/indoubt/indoubt/tui/boards"
	"github.com/indoubt/indoubt/tui/jobs"
	"github.com/indoubt/indoubt/tui/setup"
	"github.com/indoubt/indoubt/tui/ui"
)

// tab is a main screen. Its name is that screen's title.
type tab struct {
	key, name, help string
	open            func(*ui.Session) ui.Screen // nil for the first screen, which is always open
}

var tabs = []tab{
	{ui.HomeKey, "home", "queues, causes and targets", nil},
	{ui.JobsKey, "jobs", "every job", func(s *ui.Session) ui.Screen { return jobs.NewList(s, nil) }},
	{ui.HistoryKey, "history", "charts, time to drain, alerts and notices", boards.NewHistory},
	{ui.TargetsKey, "targets", "targets and workers; pause and resume", boards.NewTargets},
	{ui.WalletsKey, "wallets", "signers and their balances; pause and resume", boards.NewWallets},
	{ui.FindingsKey, "findings", "failed verifications and late landings", boards.NewFindings},
	{ui.RunsKey, "runs", "actions to continue, approve or withdraw", boards.NewRuns},
	{ui.AuditKey, "audit", "who did what, and why", boards.NewAudit},
	{ui.DoctorKey, "doctor", "check every queue, target, key and clock", boards.NewDoctor},
}

// globals are the bindings of every screen but a dialog.
func (m *model) globals() []ui.Binding {
	s := m.s
	back := ui.Bind("esc", "back", "go back", s.Pop).Or("h", "left")
	back.Hint = len(s.Stack()) > 1
	bindings := []ui.Binding{
		back,
		ui.Bind(":", "command", "every command, by name", m.askCommand),
		ui.Bind("?", "help", "this help", m.showHelp).Or("f1").Quiet(),
		ui.Bind("q", "quit", "quit; ctrl+c does so anywhere", m.quit),
		jobs.FilterBinding(s).Quiet(),
		ui.Bind("J", "jump", "open a job by id, digest, UUID or transaction hash", func() { jobs.AskJump(s) }).Or("#").Quiet(),
		ui.Bind("p", "pause refresh", "pause or resume the refresh of the screen", m.togglePause).Quiet(),
		setup.Binding(s).Quiet(),
		ui.Bind("ctrl+l", "redraw", "draw the whole screen again", func() { s.Command(tea.ClearScreen) }).Quiet(),
	}
	for _, t := range tabs {
		bindings = append(bindings, ui.Bind(t.key, t.name, t.help, func() { m.open(t) }).Quiet())
	}
	return bindings
}

func (m *model) open(t tab) {
	if m.s.PopTo(1); t.open != nil {
		m.s.Push(t.open(m.s))
	}
}

func (m *model) togglePause() {
	m.s.Paused = !m.s.Paused
	m.refresh()
}

// commands are the bindings in force that have a name, then those that would be elsewhere, then the themes.
func (m *model) commands() (commands []ui.Binding) {
	elsewhere := act.Bindings(m.s, nil, "Choose a cause or some jobs first.")
	for _, a := range []job.Action{job.Pause, job.Resume} {
		elsewhere = append(elsewhere, ui.Binding{Name: string(a), Refusal: "Choose a target (" + ui.TargetsKey + ") or a wallet (" + ui.WalletsKey + ") first."})
	}
	for _, name := range themes.Names() {
		elsewhere = append(elsewhere, ui.Binding{Name: "theme " + name, Help: "for this session", Do: func() { m.painter.Theme = themes.BuiltIn(name) }})
	}
	elsewhere = append(elsewhere, ui.Binding{Name: "ascii", Help: "draw with ASCII only, or stop doing so", Do: func() { m.painter.ASCII = !m.painter.ASCII }})
	for _, b := range slices.Concat(m.bindings(), elsewhere) {
		if b.Name != "" && b.Key() != ":" && !slices.ContainsFunc(commands, func(c ui.Binding) bool { return c.Name == b.Name }) {
			commands = append(commands, b)
		}
	}
	return commands
}

// askCommand opens the palette. Its commands are bound now, so they act on what the operator was looking at.
func (m *model) askCommand() {
	commands := m.commands()
	m.s.Ask(ui.Prompt{Title: "Command", Choices: func(typed string) []ui.Choice {
		typed = strings.TrimSpace(typed)
		var exact, starting, others []ui.Choice
		for _, b := range commands {
			choice := ui.Choice{Label: b.Name, Note: b.Help, Key: b.Key(), Do: func() { m.perform(b) }}
			if b.Refusal != "" {
				choice.Note, choice.Dim = "no: "+b.Refusal, true
			}
			switch word := strings.ToLower(typed); {
			case b.Name == word, b.Name == "quit" && word == "q":
				exact = append(exact, choice)
			case strings.HasPrefix(b.Name, word):
				starting = append(starting, choice)
			case strings.Contains(b.Name+" "+b.Help, word):
				others = append(others, choice)
			}
		}
		if name := strings.TrimPrefix(typed, "jump "); name != "" {
			others = append(others, ui.Choice{Label: "jump " + name, Note: "open the job with that id or hash", Do: func() { jobs.Jump(m.s, name) }})
		}
		return slices.Concat(exact, starting, others)
	}})
}
