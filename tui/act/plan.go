package act

import (
	"fmt"
	"maps"
	"slices"

	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/ui"
)

const (
	termWidth = 10
	// maxListed bounds the jobs that a preview names one by one.
	maxListed = 200
)

func (p *preview) redraw() { p.body = ui.Page{Write: p.write} }

func (p *preview) View(width, height int) []ui.Line {
	foot := ui.Doc{Width: width}
	switch {
	case !p.shown():
		return []ui.Line{nil, ui.Muted(" Working...")}
	case !p.planned.Loaded():
		foot.Section("Nothing was done")
		foot.Fail(p.planned.Err)
		return foot.Lines
	}
	if p.guard.stray {
		foot.Say(themes.Muted, "Keys typed before this appeared were ignored.")
	}
	p.writeQuestion(&foot)
	head := heading(p.s, p.title(), p.tier(), width)
	room := height - len(head) - len(foot.Lines)
	body := p.body.View(width, room)
	if len(body) < room {
		body = append(body, ui.Rule(nil, nil, width))
	}
	return slices.Concat(head, body, foot.Lines)
}

// what names the plan's action and what it applies to.
func (m planned) what() string {
	switch {
	case m.Scope != action.Scope{}:
		return capital(m.Action) + " " + m.Scope.String()
	case !m.Bulk && len(m.Items) == 1:
		return capital(m.Action) + " " + m.Items[0].ID.Short() + " in " + m.Items[0].Queue
	case m.applicable < len(m.Items):
		return capital(m.Action) + " " + text.Number(m.applicable) + " of " + text.Count(len(m.Items), "job")
	}
	return capital(m.Action) + " " + text.Count(m.applicable, "job")
}

func (p *preview) title() string { return text.Join(": ", p.step, p.planned.Value.what()) }

func (p *preview) tier() ui.Line {
	if p.planned.Value.Tier == job.Destructive {
		return ui.In(themes.Danger, "DESTRUCTIVE")
	}
	return ui.Muted("routine")
}

func (p *preview) writeQuestion(d *ui.Doc) {
	plan, ask := p.planned.Value, ""
	switch {
	case plan.Empty():
		d.Say(themes.Warning, "It applies to no job, so there is nothing to confirm.")
		return
	case p.endpoint() != nil:
		d.Add(ui.Strong("Contact this endpoint? "), ui.Text("Press "), ui.Hint("a", "to allow it, or "), ui.Hint("s", "to do without."))
		return
	case plan.NeedsApproval:
		ask = "Confirming only proposes this. A second admin must approve it."
	case plan.Follows != nil && plan.Follows.Status == job.AwaitingApproval:
		ask = "Confirming approves this, and carries it out."
	}
	d.Say(themes.Warning, ask)
	if p.typed() {
		p.form.Write(d)
	} else {
		d.Add(ui.Strong(plan.what()+"? "), ui.Text("Press "), ui.Hint("y", "to confirm."))
	}
}

func (p *preview) write(d *ui.Doc) {
	if endpoint := p.endpoint(); endpoint != nil {
		writeEndpoint(d, endpoint)
		return
	}
	plan := p.planned.Value
	d.Hang(ui.In(themes.Danger, "! "), themes.Strong, p.statement)
	p.writeTerms(d)
	tallies(d, "Caution", themes.Warning, plan.Caveats(), plan.Bulk)
	tallies(d, "Left out", themes.Stale, plan.Refusals(), plan.Bulk)
	if p.addTarget().Refusal == "" && plan.sample.Subject.Endpoint == "" {
		d.Labelled("No target", termWidth, themes.Warning, "Press ctrl+t to add the "+plan.sample.Subject.Kind+" target that can prove these jobs.")
	}
	d.Blank()
	bullets(d, "Does", plan.Does)
	bullets(d, "Does not", plan.DoesNot)
	if plan.Bulk && len(plan.Items) > 0 {
		writeItems(d, plan.Items)
	}
}

// writeTerms says what was selected, and what the operator has settled so far.
func (p *preview) writeTerms(d *ui.Doc) {
	plan, term := p.planned.Value, func(label, value string) { d.Labelled(label, termWidth, themes.Text, value) }
	if run := plan.Follows; run != nil {
		term("Run", text.Join(": ", fmt.Sprintf("%s, by %s, %s", run.ID, run.Actor.Name, run.Status), run.Reason))
	}
	if plan.Bulk {
		term("Selected", p.on.Label)
	} else if len(plan.Items) == 1 {
		term("Job", text.Join(", ", string(plan.Items[0].State), plan.Items[0].Label))
	}
	if p.request.Limit > 0 {
		term("Limit", "the oldest "+text.Count(p.request.Limit, "job"))
	}
	if p.answer.Rate > 0 {
		term("Rate", fmt.Sprintf("at most %g jobs a second", p.answer.Rate))
	}
	for _, endpoint := range plan.Endpoints {
		if slices.Contains(p.answer.Allow, endpoint.URL) {
			term("Contacts", text.Safe(endpoint.URL))
		} else {
			term("Skips", text.Safe(endpoint.URL)+": saved evidence only")
		}
	}
	d.Fields(pinFields(plan.Pins))
}

func tallies(d *ui.Doc, label string, role themes.Role, all []action.Tally, counted bool) {
	for _, tally := range all {
		prefix := ui.Muted(label).Fit(termWidth)
		if counted {
			prefix = ui.Join(prefix, ui.Strong(text.Count(tally.Count, "job")+": "))
		}
		d.Hang(prefix, role, tally.Text)
		label = ""
	}
}

func bullets(d *ui.Doc, label string, lines []string) {
	for _, line := range lines {
		d.Hang(ui.Join(ui.Strong(label).Fit(termWidth), ui.Muted(ui.Bullet+" ")), themes.Text, line)
		label = ""
	}
}

func writeItems(d *ui.Doc, items []action.Item) {
	d.Section("Jobs")
	shown := items[:min(len(items), maxListed)]
	table := ui.NewTable(d.Width, ui.Column{Width: 8}, ui.Column{Width: ui.Widest(shown, 4, 14, func(i *action.Item) string { return i.Queue })},
		ui.Column{Width: 10}, ui.Column{Width: 8}, ui.Column{Grow: true})
	for _, item := range shown {
		verdict := ui.Muted("applies")
		if item.Refusal != "" {
			verdict = ui.In(themes.Stale, "left out")
		}
		d.Lines = append(d.Lines, table.Row(ui.RowState{}, ui.Text(item.ID.Short()), ui.Text(item.Queue), ui.State(item.State), verdict, ui.Muted(item.Label)))
	}
	if more := len(items) - len(shown); more > 0 {
		d.Say(themes.Muted, "  and "+text.Number(more)+" more")
	}
}

func writeEndpoint(d *ui.Doc, e *action.Endpoint) {
	d.Say(themes.Text, "This URL is named by "+text.Count(e.Jobs, "job")+", and by no target in your configuration:")
	d.Blank()
	d.Hang(ui.Gap(2), themes.Strong, text.Safe(e.URL))
	d.Blank()
	d.Say(themes.Text, "It would only be read. Its answers must verify against these pinned keys:")
	for _, pins := range e.Pins {
		d.Blank()
		d.Fields(pinFields(pins))
	}
}

func pinFields(pins job.Pins) (fields job.Fields) {
	for _, name := range slices.Sorted(maps.Keys(pins)) {
		fields = fields.With(name, pins[name])
	}
	return fields
}
