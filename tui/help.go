package tui

import (
	"slices"
	"strings"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/ui"
)

var glossary = []struct {
	state   job.State
	meaning string
}{
	{job.Queued, "will be sent"},
	{job.Retrying, "will be sent, after a backoff"},
	{job.Sending, "written ahead, and in flight"},
	{job.Confirming, "the target has it; not final yet"},
	{job.Held, "may have had its effect, and nothing accounts for it yet: read it back"},
	{job.Dead, "stopped, with nothing in doubt"},
	{job.Done, "landed; in an attached queue, its source's claim until we verify it"},
	{job.Cancelled, "withdrawn before any effect"},
	{job.Abandoned, "cleared while in doubt; never sent again, and still watched"},
}

// showHelp lists the bindings that are in force on the screen in view.
func (m *model) showHelp() {
	title, own, global := m.s.Top().Title(), m.s.Top().Bindings(), m.globals()
	moving := slices.DeleteFunc(slices.Clone(own), func(b ui.Binding) bool { return b.Name != "" })
	own = slices.DeleteFunc(own, func(b ui.Binding) bool { return b.Name == "" })
	m.s.Show("help", func(d *ui.Doc) {
		d.Say(themes.Strong, "Help: no job is changed until you have seen a preview and confirmed it.")
		writeBindings(d, "Keys on the "+title+" screen", own)
		writeBindings(d, "Keys everywhere", global)
		writeBindings(d, "Moving", moving)
		d.Section("States")
		for _, entry := range glossary {
			d.Hang(ui.State(entry.state).Fit(12), themes.Text, entry.meaning)
		}
		d.Section("Marks")
		d.Fields(job.Fields{}.With("~", "an estimate, or a count that is older than the rest").With("?", "unknown").
			With("#", "an id, an address or a number, folded so that like errors are one cause").
			With("stale", "the queue is not answering, and its numbers are old").With("+12 -3", "the change in the last few minutes"))
	}, ui.Binding{Keys: []string{"?"}, Help: "close", Do: m.s.Pop})
}

func writeBindings(d *ui.Doc, title string, bindings []ui.Binding) {
	if len(bindings) == 0 {
		return
	}
	keys := func(b *ui.Binding) string { return strings.Join(b.Keys, " ") }
	keyWidth := ui.Widest(bindings, 0, 24, keys) + 2
	nameWidth := ui.Widest(bindings, 0, 16, func(b *ui.Binding) string { return b.Name + "  " })
	d.Section(title)
	for _, b := range bindings {
		d.Hang(ui.Join(ui.In(themes.Accent, keys(&b)).Fit(keyWidth), ui.Strong(b.Name).Fit(nameWidth)), themes.Text, b.Help)
		if b.Refusal != "" {
			d.Hang(ui.Join(ui.Gap(keyWidth+nameWidth), ui.Muted("no: ")), themes.Muted, b.Refusal)
		}
	}
}
