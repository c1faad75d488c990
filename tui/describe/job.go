// Package describe draws what is known about a job.
package describe

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/ui"
)

const labelWidth = 12

// Headline is a job's state, id and place, in one line.
func Headline(j *job.Job) ui.Line {
	var source, target string
	if j.SourceState != "" && j.SourceState != string(j.State) {
		source = "its source says " + j.SourceState
	}
	if j.Target != "" {
		target = "to " + j.Target
	}
	return ui.Spaced(2, ui.State(j.State), ui.Strong(j.ID.Short()), ui.Text(text.Join(" ", "in", j.Queue, target)), ui.Muted(source))
}

// Situation appends why the job stands as it does, what to do next, and its proof.
func Situation(d *ui.Doc, detail *console.Detail, now time.Time) {
	d.Say(themes.Muted, detail.Label)
	switch {
	case detail.Gone:
		d.Warn("This job is in no queue any more. It is shown as it was archived.")
	case detail.State == job.Done && !detail.Proof.Is(job.Landed) && !detail.Verdict.Is(job.Landed):
		d.Warn("That it is done is its source's claim, not verified here. Read it back to check.")
	case detail.State == job.Abandoned:
		d.Warn("It was cleared. It is never sent again, and may still land.")
	}
	if detail.Blocker != nil {
		blocker(d, &detail.Job, now)
	} else if detail.Error != "" {
		d.Labelled("Last error", labelWidth, themes.Text, detail.Error)
	}
	proof(d, detail, now)
}

func blocker(d *ui.Doc, j *job.Job, now time.Time) {
	b := j.Blocker
	d.Heading(ui.Join(ui.Strong("Blocked: "), ui.In(themes.Held, string(b.Code))), ui.Muted(ui.Category(b.Category)))
	d.Labelled("Why", labelWidth, themes.Text, b.Summary)
	d.Labelled("Error", labelWidth, themes.Text, j.Error)
	d.Labelled("Missing", labelWidth, themes.Warning, strings.Join(b.Missing, ", "))
	check := b.LastCheck
	if check.Summary == b.Summary {
		check.Summary = ""
	}
	d.Labelled("Last check", labelWidth, themes.Text, lastCheck(check, now))
	d.Labelled("Next step", labelWidth, themes.Strong, b.Next)
}

func lastCheck(c job.LastCheck, now time.Time) string {
	switch {
	case c.Outcome == "":
		return text.Join(". ", "none", c.Summary)
	case c.At.IsZero():
		return text.Join(". ", c.Outcome+", at an unknown time", c.Summary)
	}
	return text.Join(". ", c.Outcome+", "+ui.Age(now, c.At)+" ago", c.Summary)
}

// Sections appends what the job's queue has to say about it.
func Sections(d *ui.Doc, sections []job.Section) {
	for _, section := range sections {
		d.Section(section.Title)
		d.Fields(section.Fields)
		for n, step := range section.Steps {
			d.Hang(ui.In(themes.Accent, fmt.Sprintf("%d. ", n+1)), themes.Text, step.Text)
			d.Hang(ui.Muted("   $ "), themes.Accent, step.Command)
		}
		for _, warning := range section.Warnings {
			d.Warn(warning)
		}
	}
}

// Record appends the job's own fields.
func Record(d *ui.Doc, j *job.Job, now time.Time) {
	d.Section("Record")
	d.Fields(append(job.Fields{}.With("id", string(j.ID)).With("key", j.Key).With("tenant", j.Tenant).With("attempts", Attempts(j)).
		With("created", cmp.Or(ui.When(now, j.Created), "unknown")).With("updated", ui.When(now, j.Updated)).With("due", ui.When(now, j.Due)), j.Fields...))
}

// Attempts writes how many attempts a job has used, and of how many if that is known.
func Attempts(j *job.Job) string {
	if j.MaxAttempts > 0 {
		return fmt.Sprintf("%d/%d", j.Attempts, j.MaxAttempts)
	}
	return fmt.Sprint(j.Attempts)
}

// Notes appends what operators have written on the job, if anything.
func Notes(d *ui.Doc, notes []console.Note, now time.Time) {
	if len(notes) > 0 {
		d.Section("Notes")
	}
	for _, note := range notes {
		d.Hang(ui.Muted(note.By+", "+ui.Age(now, note.At)+" ago: ").Cut(d.Width/2), themes.Text, note.Text)
	}
}

// Timeline appends the job's events.
func Timeline(d *ui.Doc, events []job.Event) {
	if len(events) > 0 {
		d.Section("Timeline")
	}
	for _, event := range events {
		const clockWidth = 22
		d.Labelled(ui.Clock(event.At), clockWidth, themes.Text, event.Title)
		d.Labelled("", clockWidth, themes.Muted, event.Detail)
	}
}
