package jobs

import (
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/ui"
)

// maxCopy is about as much as terminals accept in one OSC 52.
const maxCopy = 64 << 10

func identifiers(j *job.Job) job.Fields {
	return append(job.Fields{}.With("id", string(j.ID)).With("key", j.Key), j.Fields...).With("error", j.Error)
}

func copyable(detail *console.Detail) job.Fields {
	fields := slices.Concat(identifiers(&detail.Job), detail.Proof.Locators)
	for _, section := range detail.Sections {
		for _, step := range section.Steps {
			fields = fields.With("command", step.Command)
		}
		fields = append(fields, section.Fields...)
	}
	return fields
}

// askCopy offers values for the clipboard of the operator's own terminal.
func askCopy(s *ui.Session, fields job.Fields) {
	s.Ask(ui.Prompt{Title: "Copy", Help: "Your terminal must allow OSC 52.", Choices: func(typed string) (choices []ui.Choice) {
		for _, field := range fields {
			if strings.Contains(strings.ToLower(field.Name+" "+field.Value), strings.ToLower(typed)) {
				choices = append(choices, ui.Choice{Label: field.Name, Note: text.Cut(field.Value, 200), Do: func() { copyValue(s, field) }})
			}
		}
		return choices
	}})
}

func copyValue(s *ui.Session, field job.Field) {
	if len(field.Value) > maxCopy {
		s.Say(themes.Warning, "That is more than a terminal will copy. Export the job instead.")
		return
	}
	s.Command(tea.SetClipboard(text.Block(field.Value))) // it will be pasted into a terminal
	s.Say(themes.Good, "Copied "+field.Name+".")
}
