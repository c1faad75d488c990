package ui

import (
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/themes"
)

// Doc builds wrapped prose, with a margin of one cell on each side.
type Doc struct {
	Width int
	Lines []Line
}

// Headed returns a doc that starts with a heading.
func Headed(title, aside Line, width int) Doc {
	d := Doc{Width: width}
	d.Heading(title, aside)
	return d
}

// Add appends a line that is not wrapped.
func (d *Doc) Add(parts ...Line) { d.Lines = append(d.Lines, Join(Gap(1), Join(parts...))) }

// Blank separates what follows from what came before, if anything did.
func (d *Doc) Blank() {
	if n := len(d.Lines); n > 0 && len(d.Lines[n-1]) > 0 {
		d.Lines = append(d.Lines, nil)
	}
}

// Section starts a titled part.
func (d *Doc) Section(title string) { d.Heading(Strong(title), nil) }

// Heading is Section with a styled title, and an aside.
func (d *Doc) Heading(title, aside Line) {
	d.Blank()
	d.Lines = append(d.Lines, Rule(title, aside, d.Width))
}

// Say appends a paragraph, unless it is empty.
func (d *Doc) Say(role themes.Role, s string) { d.Hang(nil, role, s) }

// Hang appends a paragraph that is indented to clear its prefix, unless it is empty.
func (d *Doc) Hang(prefix Line, role themes.Role, s string) {
	indent := prefix.Width()
	for _, row := range Wrap(s, d.Width-2-indent) {
		d.Add(prefix, In(role, row))
		prefix = Gap(indent)
	}
}

// Labelled appends a paragraph beside a label of the given width.
func (d *Doc) Labelled(label string, width int, role themes.Role, s string) {
	d.Hang(Muted(label).Fit(width), role, s)
}

// Warn appends a caution.
func (d *Doc) Warn(s string) { d.Hang(In(themes.Warning, "! "), themes.Warning, s) }

// Fail appends an error, unless it is nil.
func (d *Doc) Fail(err error) { d.Hang(In(themes.Danger, Cross+" "), themes.Danger, text.Error(err)) }

// Fields appends names and values in two columns. A hash that would have to break goes below its name.
func (d *Doc) Fields(fields job.Fields) {
	width := 0
	for _, field := range fields {
		width = max(width, min(Text(field.Name).Width(), d.Width/3)+2)
	}
	for _, field := range fields {
		name, size := Muted(field.Name), Text(field.Value).Width()
		if name.Width()+2 > width || size > d.Width-2-width && size <= d.Width-4 && !strings.Contains(field.Value, " ") {
			d.Add(name)
			d.Hang(Gap(2), themes.Text, field.Value)
		} else {
			d.Hang(name.Fit(width), themes.Text, field.Value)
		}
	}
}

// Checks appends a checklist, with the fix for each check that has one.
func (d *Doc) Checks(checks []job.Check) {
	width := 0
	for _, check := range checks {
		if size := Text(check.Name).Width(); size <= d.Width/3 {
			width = max(width, size+2)
		}
	}
	for _, check := range checks {
		name, role := Text(check.Name), themes.Muted
		if check.Status == job.Failed || check.Status == job.Warning {
			role = themes.Text
		}
		prefix := Join(checkMark(check.Status).Fit(10), name.Fit(max(width, name.Width()+2)))
		if cramped := prefix.Width() > width+10 && prefix.Width()+Text(check.Detail).Width() > d.Width-2; cramped || check.Detail == "" {
			d.Add(prefix)
			prefix = Gap(width + 10)
		}
		d.Hang(prefix, role, check.Detail)
		d.Hang(Join(Gap(10), In(themes.Accent, "Fix: ")), themes.Text, check.Fix)
	}
}

func checkMark(s job.Status) Line {
	switch s {
	case job.Passed:
		return In(themes.Good, Tick+" passed")
	case job.Failed:
		return In(themes.Danger, Cross+" FAILED")
	case job.Warning:
		return In(themes.Warning, "! warning")
	default:
		return Muted("? " + string(s))
	}
}

// Wrap breaks outside text into rows of at most a width.
func Wrap(s string, width int) []string {
	if s = strings.TrimRight(text.Block(s), " \n"); s == "" {
		return nil
	}
	return strings.Split(ansi.WrapWc(s, max(width, 8), ""), "\n")
}

// Rule is a line across the screen, with a title and an aside set into it.
func Rule(title, aside Line, width int) Line {
	dashes := func(n int) Line { return In(themes.Rule, strings.Repeat(Horizontal, max(n, 0))) }
	if len(aside) > 0 {
		aside = Join(Gap(1), aside, Gap(1), dashes(2))
	}
	if len(title) > 0 {
		title = Join(dashes(2), Gap(1), title.Cut(width-7-aside.Width()), Gap(1))
	}
	return Join(Gap(1), title, dashes(width-2-title.Width()-aside.Width()), aside)
}

// Break is Wrap for text whose spacing matters: it breaks at the width, wherever that falls.
func Break(s string, width int) []string {
	return strings.Split(ansi.HardwrapWc(strings.TrimRight(text.Block(s), "\n"), max(width, 8), true), "\n")
}
