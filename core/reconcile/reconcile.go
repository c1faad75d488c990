// Package reconcile is the one path from a job to a verdict, behind readback and the engine alike.
// It tries our archive, then the source's own saved evidence, then the target.
package reconcile

import (
	"context"
	"slices"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/text"
)

// Reconciler finds out what became of jobs. The only thing it stores is the tree heads that it has seen.
type Reconciler struct {
	Store   port.Store
	Targets port.Targets
}

// Case is one job under examination.
type Case struct {
	Ref     job.Ref
	Subject *job.Subject // nil if nothing can be asked
	// Saved reads the source's own evidence, if it keeps any.
	Saved func(context.Context) ([]job.Evidence, error)

	// Evidence is all that is known, oldest first. Its last Fresh items are not archived yet.
	Evidence []job.Evidence
	Fresh    int
	Verdict  job.Verdict
}

// Reach is how far Read may go for evidence.
type Reach struct {
	Offline bool
	// Allowed are endpoints, named by jobs and by no target, that an operator lets us contact.
	Allowed []string
}

// Unarchived returns the evidence that must be durable no later than the verdict.
func (c *Case) Unarchived() []job.Evidence { return c.Evidence[len(c.Evidence)-c.Fresh:] }

// Add takes in new evidence.
func (c *Case) Add(origin job.Origin, now time.Time, evidence []job.Evidence) {
	for _, e := range evidence {
		e.Queue, e.Job, e.Origin = c.Ref.Queue, c.Ref.ID, origin
		if e.At.IsZero() {
			e.At = now
		}
		c.Evidence = append(c.Evidence, e)
	}
	c.Fresh += len(evidence)
}

// Inquiry is the case as a prover takes it, under the job's newest policy.
func (c *Case) Inquiry() port.Inquiry {
	policies := policies(c.Subject)
	return port.Inquiry{Subject: policies[len(policies)-1], Known: c.Evidence}
}

// Read gives each case, all of one queue, its verdict. It asks no further than it must.
func (r Reconciler) Read(ctx context.Context, cases []*Case, reach Reach) error {
	if err := r.recall(ctx, cases); err != nil {
		return err
	}
	r.verify(cases)
	r.readSaved(ctx, undecided(cases))
	if !reach.Offline {
		r.fetch(ctx, undecided(cases), reach.Allowed)
	}
	return r.CrossCheck(ctx, cases)
}

// Judge gives each case the verdict on the evidence that it already has.
func (r Reconciler) Judge(ctx context.Context, cases []*Case) error {
	r.verify(cases)
	return r.CrossCheck(ctx, cases)
}

// recall loads the archived evidence of cases that are all of one queue.
func (r Reconciler) recall(ctx context.Context, cases []*Case) error {
	if len(cases) == 0 {
		return nil
	}
	ids := make([]job.ID, len(cases))
	for i, c := range cases {
		ids[i] = c.Ref.ID
	}
	archived, err := r.Store.Evidence(ctx, cases[0].Ref.Queue, ids)
	for _, c := range cases {
		c.Evidence = archived[c.Ref.ID]
	}
	return err
}

func undecided(cases []*Case) []*Case {
	return slices.DeleteFunc(slices.Clone(cases), func(c *Case) bool { return !askable(c.Subject) || c.Verdict.Conclusion.Decisive() })
}

func (r Reconciler) readSaved(ctx context.Context, cases []*Case) {
	var gained []*Case
	for _, c := range cases {
		if c.Saved == nil {
			continue
		}
		// A folder that cannot be read is no reason not to ask the target.
		if saved, _ := c.Saved(ctx); len(saved) > 0 {
			c.Add(job.FromSource, r.Store.Now(), saved)
			gained = append(gained, c)
		}
	}
	r.verify(gained)
}

// route is where a group of cases is asked about.
type route struct{ kind, target, endpoint string }

func (r Reconciler) fetch(ctx context.Context, cases []*Case, allowed []string) {
	var routes []route
	byRoute := map[route][]*Case{}
	for _, c := range cases {
		to := route{c.Subject.Kind, c.Subject.Target, c.Subject.Endpoint}
		if byRoute[to] == nil {
			routes = append(routes, to)
		}
		byRoute[to] = append(byRoute[to], c)
	}
	for _, to := range routes {
		prover, whyNot := r.prover(to, allowed)
		if prover != nil {
			r.ask(ctx, prover, byRoute[to])
			continue
		}
		for _, c := range byRoute[to] {
			c.unanswered(job.OutcomeNotChecked, whyNot)
		}
	}
}

func (r Reconciler) prover(to route, allowed []string) (_ port.Prover, whyNot string) {
	if target := r.Targets.Serving(to.kind, to.target, to.endpoint); target != nil {
		return target.Prover, ""
	}
	dial := r.Targets.Kinds[to.kind].Dial
	switch {
	case dial == nil || to.endpoint == "":
		return nil, noTarget(to.kind)
	case !slices.ContainsFunc(allowed, func(url string) bool { return port.SameEndpoint(url, to.endpoint) }):
		return nil, "No saved evidence proves it, and " + text.Safe(to.endpoint) +
			" was not asked: no target has that URL. Add one, or allow the endpoint (--allow-endpoint URL)."
	}
	prover, err := dial(to.endpoint)
	if err != nil {
		return nil, text.Error(err)
	}
	return prover, ""
}

// NeedsLeave reports whether asking about the subject takes an operator's permission.
func (r Reconciler) NeedsLeave(s *job.Subject) bool {
	return s != nil && s.Endpoint != "" && r.Targets.Kinds[s.Kind].Dial != nil && r.Targets.Serving(s.Kind, s.Target, s.Endpoint) == nil
}

func noTarget(kind string) string {
	return "Nothing was checked: the job has no " + kind + " target in the configuration."
}

func (r Reconciler) ask(ctx context.Context, prover port.Prover, cases []*Case) {
	inquiries := make([]port.Inquiry, len(cases))
	for i, c := range cases {
		inquiries[i] = c.Inquiry()
	}
	answers := prover.Fetch(ctx, inquiries)
	now := r.Store.Now()
	var answered []*Case
	for i, c := range cases {
		if answer := answers[i]; answer.Err != nil && len(answer.Value) == 0 {
			c.unanswered(job.OutcomeUnreachable, text.Error(answer.Err))
		} else {
			c.Add(job.FromTarget, now, answer.Value)
			answered = append(answered, c)
		}
	}
	r.verify(answered)
}

// unanswered keeps an old observation from passing for a new one. A conflict stands regardless.
func (c *Case) unanswered(outcome, summary string) {
	if !c.Verdict.Is(job.Conflict) {
		c.Verdict.Conclusion, c.Verdict.Outcome, c.Verdict.Summary = job.Unproven, outcome, summary
	}
}
