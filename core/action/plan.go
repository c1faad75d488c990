package action

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/text"
)

// MaxPlan is the most jobs that one plan may select.
const MaxPlan = 500_000

// Request selects what to act on: Jobs, or else everything that Filter matches, or Scope.
type Request struct {
	Action job.Action
	// Jobs are as the operator saw them. Their versions go into the plan.
	Jobs   []job.Job
	Filter query.Filter
	Scope  Scope // for Pause and Resume
	// Limit bounds the jobs to which the action applies, oldest first. Zero is no bound.
	Limit int
	Pins  job.Pins // for Repin
}

// Plan freezes what an action would do. Nothing has been written yet.
type Plan struct {
	Action job.Action `json:"action"`
	Tier   job.Tier   `json:"tier"`
	Filter string     `json:"filter,omitempty"`
	Bulk   bool       `json:"bulk,omitempty"` // anything but one job named by id
	Items  []Item     `json:"items,omitempty"`
	Scope  Scope      `json:"scope,omitzero"`
	Pins   job.Pins   `json:"pins,omitempty"`
	// Successor is set for job.Supersede, whose one item is the old job.
	Successor *Successor `json:"successor,omitempty"`
	job.Terms
	// Endpoints are named by the jobs and by no target. Each is contacted only if the confirmation allows it.
	Endpoints []Endpoint `json:"endpoints,omitempty"`
	// NeedsApproval means that confirming it only proposes it, to a second admin.
	NeedsApproval bool `json:"needs_approval,omitempty"`
	// Follows is the run that this plan continues or approves.
	Follows *job.Run `json:"follows,omitempty"`

	pause []byte // the stored pause that a Pause or Resume was previewed against
}

// Item is one selected job.
type Item struct {
	job.Ref
	Version job.Version `json:"version"`
	State   job.State   `json:"state"`
	Kept    bool        `json:"kept,omitempty"`
	Label   string      `json:"label,omitempty"`
	Refusal string      `json:"refusal,omitempty"`
	Caveat  string      `json:"caveat,omitempty"`
}

// Applicable returns the items to which the action applies.
func (p *Plan) Applicable() []Item {
	return slices.DeleteFunc(slices.Clone(p.Items), func(item Item) bool { return item.Refusal != "" })
}

// applicable counts what Applicable returns, without copying it.
func (p *Plan) applicable() (n int) {
	for i := range p.Items {
		if p.Items[i].Refusal == "" {
			n++
		}
	}
	return n
}

// Empty reports whether there is nothing to confirm.
func (p *Plan) Empty() bool { return p.Scope == Scope{} && p.applicable() == 0 }

// Tally is a number of jobs about which the same thing is said.
type Tally struct {
	Text  string `json:"text"`
	Count int    `json:"count"`
}

// Refusals counts the jobs that are left out by reason, commonest first.
func (p *Plan) Refusals() []Tally {
	return tally(p.Items, func(item Item) string { return item.Refusal })
}

// Caveats counts the applicable jobs by caveat, commonest first.
func (p *Plan) Caveats() []Tally {
	return tally(p.Items, func(item Item) string { return item.Caveat })
}

func tally[T any](items []T, say func(T) string) []Tally {
	counts := map[string]int{}
	for _, item := range items {
		if text := say(item); text != "" {
			counts[text]++
		}
	}
	var tallies []Tally
	for text, count := range counts {
		tallies = append(tallies, Tally{text, count})
	}
	slices.SortFunc(tallies, func(a, b Tally) int { return cmp.Or(b.Count-a.Count, strings.Compare(a.Text, b.Text)) })
	return tallies
}

// Phrase is what must be typed to confirm a destructive plan: the start of the id, or in bulk the count.
func (p *Plan) Phrase() string {
	if p.Bulk || len(p.Items) != 1 {
		return strconv.Itoa(p.applicable())
	}
	return p.Items[0].ID.Short()
}

// Accepts reports whether the text confirms the plan. More of a lone job's id does too.
func (p *Plan) Accepts(typed string) bool {
	typed = strings.ToLower(strings.TrimSpace(typed))
	if p.applicable() == 1 {
		if id := p.Applicable()[0].ID; len(typed) >= len(id.Short()) && strings.HasPrefix(strings.ToLower(string(id)), typed) {
			return true
		}
	}
	return p.Bulk && strings.ReplaceAll(typed, ",", "") == p.Phrase()
}

// Plan works out what an action would do.
func (g *Gate) Plan(ctx context.Context, r Request) (*Plan, error) {
	if r.Action == job.Pause || r.Action == job.Resume {
		return g.planPause(ctx, r)
	}
	if !slices.Contains(job.Actions, r.Action) {
		return nil, problem.BadInput("there is no action %q", r.Action)
	}
	b := planner{gate: g, limit: r.Limit, seen: map[job.Ref]bool{}}
	b.plan = Plan{Action: r.Action, Tier: job.Routine, Pins: r.Pins, Bulk: len(r.Jobs) != 1}
	if len(r.Jobs) == 0 {
		if err := b.selectMatches(ctx, r.Filter); err != nil {
			return nil, err
		}
	}
	for i := range r.Jobs {
		if !b.add(&r.Jobs[i]) {
			break
		}
	}
	b.plan.NeedsApproval = g.needsApproval(&b.plan)
	b.plan.Endpoints = g.endpoints(ctx, &b.plan)
	return &b.plan, nil
}

// planner builds a plan one job at a time.
type planner struct {
	gate       *Gate
	plan       Plan
	limit      int
	applicable int
	seen       map[job.Ref]bool
	sources    []*port.Attached // those whose terms the plan has
}

func (b *planner) selectMatches(ctx context.Context, f query.Filter) error {
	if err := b.gate.Queues.Check(f); err != nil {
		return err
	}
	b.plan.Filter = f.String()
	for j, err := range b.gate.Queues.Each(ctx, f, query.Order{}, b.gate.Store.Now()) {
		if err != nil {
			return problem.Unreachable("the plan would be incomplete: %w", err).Then("or narrow it to one queue")
		}
		if len(b.plan.Items) == MaxPlan {
			return problem.BadInput("a plan takes at most %s jobs", text.Number(MaxPlan)).Then("narrow the filter, or set a limit")
		}
		if !b.add(j) {
			break
		}
	}
	return nil
}

// add reports whether there is room for more.
func (b *planner) add(j *job.Job) bool {
	if b.seen[j.Ref()] {
		return true
	}
	b.seen[j.Ref()] = true
	plan := &b.plan
	offer := b.gate.Offer(plan.Action, j)
	if offer.Refusal == "" && offer.Alone && plan.Bulk {
		offer = job.Refuse(plan.Action, "A job in doubt is cleared on its own: name it by id.")
	}
	plan.Items = append(plan.Items, Item{Ref: j.Ref(), Version: j.Version, State: j.State, Kept: j.Kept, Label: j.Label, Refusal: offer.Refusal, Caveat: offer.Caveat})
	if offer.Refusal != "" {
		return true
	}
	if plan.Action.TierFor(j.State) == job.Destructive {
		plan.Tier = job.Destructive
	}
	if source := b.gate.Queues.Owner(j); !slices.Contains(b.sources, source) {
		b.sources = append(b.sources, source)
		terms := source.Queue.Terms(plan.Action)
		plan.Does, plan.DoesNot = union(plan.Does, terms.Does), union(plan.DoesNot, terms.DoesNot)
	}
	b.applicable++
	return b.applicable != b.limit
}

func union(lines, more []string) []string {
	for _, line := range more {
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}
