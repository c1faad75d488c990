package act

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"

	tea "charm.land/bubbletea/v2"

	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/setup"
	"github.com/indoubt/indoubt/tui/ui"
)

// The fields of a destructive confirmation.
const (
	reasonField = iota
	phraseField
)

// preview shows a plan, and takes its confirmation. The plan never changes while it is shown.
type preview struct {
	s       *ui.Session
	on      Selection
	request action.Request
	runID   string // set in place of a request, to recall a run
	// step names its place in a longer walk, and onward is that walk's next step.
	step      string
	onward    func()
	statement string

	console *console.Console // that made the plan
	planned ui.Loader[planned]
	guard   guard
	answer  action.Confirmation
	asked   int // how many of the plan's endpoints have been allowed or declined
	form    ui.Form
	body    ui.Page
}

type planned struct {
	*action.Plan
	applicable int
	// sample is one of the jobs in full, if the action would ask its target.
	sample *console.Detail
}

func newPreview(s *ui.Session, on Selection, r action.Request) *preview {
	r.Jobs, r.Filter = on.Jobs, on.Filter
	return &preview{s: s, on: on, request: r}
}

func (*preview) Title() string { return "preview" }

// Refresh plans at the start, and again once a target has been attached.
func (p *preview) Refresh() {
	if p.console == p.s.Console {
		return
	}
	if p.console != nil {
		p.request.Filter = setup.Retarget(p.request.Filter)
	}
	p.console, p.guard.s = p.s.Console, p.s
	p.form = ui.Form{Fields: []ui.Field{{Label: "Reason", Input: ui.NewInput("")}, {Input: ui.NewInput("")}}}
	p.plan()
}

func (p *preview) plan() {
	request, runID, canAttach := p.request, p.runID, p.s.Setup != nil
	p.asked, p.answer.Allow = 0, nil
	p.form.Fields[phraseField].Set("")
	p.guard.shut(quiet)
	p.planned.Reset()
	p.planned.Load(p.s, func(ctx context.Context, c *console.Console) (made planned, err error) {
		if runID != "" {
			made.Plan, err = c.Recall(ctx, runID)
		} else {
			made.Plan, err = c.Plan(ctx, request)
		}
		if err != nil {
			return made, err
		}
		items := made.Applicable()
		if made.applicable = len(items); made.Action == job.Readback && len(items) == 0 {
			items = made.Items // the want of a target may be why
		}
		if canAttach && len(items) > 0 && (made.Action == job.Readback || made.Action == job.Requeue) {
			held := max(slices.IndexFunc(items, func(item action.Item) bool { return item.State == job.Held }), 0)
			made.sample, _ = c.Detail(ctx, items[held].Ref) // without it, no target is offered
		}
		return made, nil
	}, func() {
		p.form.Fields[phraseField].Label = "Type " + p.planned.Value.Phrase() + " to confirm"
		p.redraw()
	})
}

// shown reports whether there is something on the screen to answer.
func (p *preview) shown() bool { return p.guard.open && !p.planned.Busy() }

func (p *preview) confirmable() bool {
	return p.shown() && p.planned.Loaded() && !p.planned.Value.Empty()
}

func (p *preview) endpoint() *action.Endpoint {
	if p.confirmable() && p.asked < len(p.planned.Value.Endpoints) {
		return &p.planned.Value.Endpoints[p.asked]
	}
	return nil
}

func (p *preview) typed() bool {
	return p.confirmable() && p.endpoint() == nil && p.planned.Value.Tier == job.Destructive
}

func (p *preview) Take(input tea.Msg) bool {
	key, isKey := input.(tea.KeyPressMsg)
	switch {
	case !ui.Typing(input):
		return false
	case !p.shown():
		p.guard.swallow()
	case p.s.Burst && (p.guard.settling || !p.typed() && (key.Text != "" || key.Code == tea.KeyEnter)):
		p.guard.tooFast()
	case p.guard.settling:
	case !isKey && (!p.typed() || p.form.Focus == phraseField):
		p.s.Say(themes.Warning, "A paste confirms nothing. Type it.")
	case key.IsRepeat && (key.Text != "" || key.Code == tea.KeyEnter):
	case !p.typed() || ui.Match(p.Bindings(), ui.KeyOf(input)) != nil:
		return false
	case p.form.Take(input):
		p.confirmTyped()
	}
	return true
}

func (p *preview) Bindings() []ui.Binding {
	cancel := ui.Bind("esc", "cancel", "", p.leave)
	switch {
	case !p.shown():
		return []ui.Binding{cancel}
	case !p.confirmable() && p.onward != nil:
		return []ui.Binding{ui.Bind("enter", "go on", "", p.onward), cancel, p.addTarget()}
	case !p.confirmable():
		return append(p.body.Bindings(), ui.Bind("esc", "back", "", p.leave).Or("enter", "q"), p.addTarget())
	case p.endpoint() != nil:
		allow := ui.Bind("a", "allow it for this run", "", func() { p.guard.alone(func() { p.decideEndpoint(true) }) })
		decline := ui.Bind("s", "saved evidence only", "", func() { p.decideEndpoint(false) })
		return append(p.body.Bindings(), allow, decline, p.addTarget(), cancel.Or("q", "n"))
	}
	bulk := p.planned.Value.Bulk
	options := []ui.Binding{
		ui.Bind("ctrl+l", "limit", "", p.askLimit).Unless(!bulk || p.runID != "", "A limit is for a new plan of several jobs."),
		ui.Bind("ctrl+r", "rate", "", p.askRate).Unless(!bulk, "A rate is for a plan of several jobs."),
		p.addTarget(),
	}
	if p.typed() {
		// The letters and the editing keys are the form's.
		scroll := ui.Only(p.body.Bindings(), "down", "up", "pgdown", "pgup")
		return slices.Concat(scroll, []ui.Binding{{Label: "enter", Name: "next, then confirm", Hint: true}, cancel}, options)
	}
	yes := ui.Bind("y", "confirm", "", func() { p.guard.alone(p.apply) }).Or("Y")
	return slices.Concat(p.body.Bindings(), []ui.Binding{yes, cancel.Or("q", "n")}, options)
}

func (p *preview) leave() {
	p.guard.withdraw()
	p.planned.Reset()
	p.s.Pop()
}

func (p *preview) addTarget() ui.Binding {
	b := ui.Bind("ctrl+t", "add target", "", nil)
	if sample := p.planned.Value.sample; sample != nil {
		if form, lacking := setup.TargetFor(p.s, &sample.Job); lacking {
			b.Do = func() { setup.Ask(p.s, form) }
		}
	}
	return b.Unless(b.Do == nil, "There is no target to add.")
}

func (p *preview) decideEndpoint(allow bool) {
	if allow {
		p.answer.Allow = append(p.answer.Allow, p.endpoint().URL)
	}
	p.asked++
	p.redraw()
	p.guard.shut(quiet)
}

func (p *preview) askLimit() {
	p.askNumber("Limit", "The most jobs to act on, oldest first. Empty is no limit.", func(n float64) {
		p.request.Limit = int(math.Ceil(n))
		p.plan()
	})
}

func (p *preview) askRate() {
	p.askNumber("Rate", "The most jobs a second. Empty is as fast as the source takes them.", func(n float64) {
		p.answer.Rate = n
		p.redraw()
		p.guard.shut(quiet)
	})
}

func (p *preview) askNumber(title, help string, set func(float64)) {
	p.s.Ask(ui.Prompt{Title: title, Help: help, Submit: func(typed string) error {
		digits := strings.ReplaceAll(strings.TrimSpace(typed), ",", "")
		n, err := strconv.ParseFloat(digits, 64)
		if inRange := n > 0 && n <= action.MaxPlan; digits != "" && (err != nil || !inRange) {
			return problem.BadInput("give a number above 0 and up to %s", text.Number(action.MaxPlan))
		}
		set(n)
		return nil
	}})
}

func (p *preview) confirmTyped() {
	plan := p.planned.Value
	p.answer.Reason, p.answer.Phrase = p.form.Fields[reasonField].Value(), p.form.Fields[phraseField].Value()
	switch {
	case strings.TrimSpace(p.answer.Reason) == "":
		p.form.Focus = reasonField
		p.s.Say(themes.Warning, "Give a reason first. It goes into the audit trail.")
	case !plan.Accepts(p.answer.Phrase):
		p.s.Say(themes.Warning, "That is not "+plan.Phrase()+", so nothing was done.")
	default:
		p.guard.alone(p.apply)
	}
}

func (p *preview) apply() {
	p.s.Swap(begin(p.s, p.planned.Value, p.answer, p.step, p.onward))
	if p.on.Spent != nil {
		p.on.Spent()
	}
}
