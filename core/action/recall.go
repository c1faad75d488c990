package action

import (
	"context"
	"slices"
	"strings"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

// Recall returns the plan for what is left of a run: to continue one that was
// interrupted, or to approve one that waits. It is confirmed like any other plan.
func (g *Gate) Recall(ctx context.Context, runID string) (*Plan, error) {
	status, _, err := g.findRun(ctx, runID)
	if err != nil {
		return nil, err
	}
	var plan *Plan
	settled := map[job.Ref]bool{}
	for after := status.PlanSeq - 1; ; {
		entries, err := Trail(ctx, g.Store, port.AuditQuery{After: after, Limit: 100})
		if err != nil {
			return nil, err
		}
		if len(entries) == 0 {
			break
		}
		for _, entry := range entries {
			if after = entry.Seq; entry.Seq == status.PlanSeq {
				plan = entry.Plan
			}
			for _, outcome := range entry.Outcomes {
				if entry.Run == status.ID && outcome.reached() {
					settled[outcome.Ref] = true
				}
			}
		}
	}
	if plan == nil {
		return nil, problem.Refused("the plan of run %s is missing from the audit trail", status.ID).Then("run `indoubt audit verify`")
	}
	plan.Items = slices.DeleteFunc(plan.Applicable(), func(item Item) bool { return settled[item.Ref] })
	if plan.Empty() {
		return nil, problem.Refused("run %s has reached all its jobs", status.ID).Then("withdraw it to take it off the list")
	}
	for _, item := range plan.Items {
		if g.Queues.Source(item.Queue, item.Kept) == nil {
			return nil, problem.BadInput("run %s acts on queue %q, which is not attached", status.ID, item.Queue)
		}
	}
	plan.Endpoints = g.endpoints(ctx, plan) // the trail has them without their secrets
	plan.Follows = &status
	plan.NeedsApproval = g.needsApproval(plan) && !status.Approved && status.Status != job.AwaitingApproval
	return plan, nil
}

// Withdraw drops a run that waits or was interrupted. What it has done stays done.
func (g *Gate) Withdraw(ctx context.Context, runID, reason string) error {
	status, doc, err := g.findRun(ctx, runID)
	if err != nil {
		return err
	}
	deed := Deed{Name: "withdraw", Tier: job.Routine, Summary: string(status.Action) + " run " + status.ID, Reason: reason}
	return g.Do(ctx, deed, func() error { return g.remove(ctx, doc) })
}

func (g *Gate) findRun(ctx context.Context, prefix string) (job.Run, port.Doc, error) {
	docs, err := g.Store.ListDocs(ctx, port.KindRun, strings.ToLower(strings.TrimSpace(prefix)))
	if err != nil {
		return job.Run{}, port.Doc{}, err
	}
	if len(docs) != 1 {
		return job.Run{}, port.Doc{}, problem.Refused("%q does not name one unfinished run", prefix).Then("`indoubt runs` lists them")
	}
	status, err := docs[0].Decode[job.Run]()
	return status, docs[0], err
}

// takeOver makes a recalled run this operator's. Of two who confirm the same one, one gets it.
func (r *run) takeOver(ctx context.Context) (err error) {
	g, recalled := r.gate, r.plan.Follows
	if r.status, r.doc, err = g.findRun(ctx, recalled.ID); err != nil {
		return err
	}
	if r.status.PlanSeq != recalled.PlanSeq {
		return problem.Refused("%s has taken over run %s", r.status.Actor.Name, recalled.ID)
	}
	if r.status.Status == job.AwaitingApproval {
		if err := r.approve(ctx); err != nil {
			return err
		}
	}
	r.status.Status = job.Running
	return r.save(ctx)
}

func (r *run) approve(ctx context.Context) error {
	g, proposer := r.gate, r.status.Actor
	if proposer.Name == g.Actor.Name || proposer.Fingerprint != "" && proposer.Fingerprint == g.Actor.Fingerprint {
		return problem.Refused("you proposed run %s", r.status.ID).Then("ask a different admin to approve it")
	}
	for _, b := range r.batches(MaxPlan) {
		for i, loaded := range b.load(ctx) {
			if loaded.Err != nil && !gone(loaded.Err) {
				return loaded.Err
			}
			if loaded.Value.Version != b.items[i].Version {
				return r.lapse(ctx, b.items[i].ID)
			}
		}
	}
	r.status.Approved = true
	return nil
}

func (r *run) lapse(ctx context.Context, changed job.ID) error {
	why := "lapsed: job " + changed.Short() + " changed after it was proposed"
	if _, err := r.gate.record(ctx, r.entry(PhaseEnd, why)); err != nil {
		return err
	}
	if err := r.gate.remove(ctx, r.doc); err != nil {
		return err
	}
	return problem.Refused("run %s has %s", r.status.ID, why).Then("plan it again")
}
