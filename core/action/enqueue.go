package action

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/text"
)

// Successor is the job that a plan to supersede adds. The plan holds its bytes, so that they are what is approved.
type Successor struct {
	Target  string            `json:"target"`
	Tenant  string            `json:"tenant,omitempty"`
	Label   string            `json:"label,omitempty"`
	Payload []byte            `json:"payload"`
	Params  map[string]string `json:"params,omitempty"`
}

// Enqueue admits items to a target, and answers for each. After an error, no job was created.
// Superseding makes a second effect possible, so it is destructive, and audited.
func (g *Gate) Enqueue(ctx context.Context, targetName string, items []native.Item) ([]native.Receipt, error) {
	queue := g.Queues.Native
	target, err := queue.Target(targetName)
	if err = errors.Join(err, g.Permit("enqueue", job.Routine)); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(items, func(item native.Item) bool { return item.Supersedes != "" }) {
		return queue.Enqueue(ctx, target, items), nil
	}
	if err := g.Permit(string(job.Supersede), job.Destructive); err != nil {
		return nil, err
	}
	receipts := make([]native.Receipt, len(items))
	for i, item := range items {
		switch {
		case item.Supersedes == "":
			receipts[i] = g.enqueueOne(ctx, target, item)
		case g.TwoAdmins:
			receipts[i] = g.proposeSuccessor(ctx, target, item)
		default:
			receipts[i] = g.supersede(ctx, target, item)
		}
	}
	return receipts, nil
}

func (g *Gate) enqueueOne(ctx context.Context, target *port.Target, item native.Item) native.Receipt {
	return g.Queues.Native.Enqueue(ctx, target, []native.Item{item})[0]
}

// supersede files its deed under the old job's whole id, if that job is still stored.
func (g *Gate) supersede(ctx context.Context, target *port.Target, item native.Item) (receipt native.Receipt) {
	old := job.Ref{Queue: job.NativeQueue, ID: item.Supersedes}
	scope := query.Filter{}.With(query.Queue, old.Queue).With(query.ID, string(old.ID))
	if j, err := g.Queues.Find(ctx, scope, string(old.ID)); err == nil {
		old = j.Ref()
	}
	deed := Deed{Name: string(job.Supersede), Tier: job.Destructive, Job: old, Summary: again(item.Label)}
	receipt.Err = g.Do(ctx, deed, func() error {
		receipt = g.enqueueOne(ctx, target, item)
		return receipt.Err
	})
	return receipt
}

func again(label string) string { return "enqueue " + text.Line(label) + " again" }

// proposeSuccessor leaves the item to a second admin. Its receipt names the run, or the job once there is one.
func (g *Gate) proposeSuccessor(ctx context.Context, target *port.Target, item native.Item) native.Receipt {
	next, err := g.Queues.Native.Admit(ctx, target, item, g.Store.Now())
	if err != nil {
		return native.Receipt{Err: err}
	}
	if taken, err := g.Store.Holders(ctx, []job.ID{next.ID}); err != nil {
		return native.Receipt{Err: err}
	} else if len(taken) > 0 {
		return g.enqueueOne(ctx, target, item) // an id is taken for good, so this adds nothing
	}
	ref := job.Ref{Queue: job.NativeQueue, ID: next.Supersedes}
	old, err := g.Queues.Load(ctx, ref)
	if err != nil && !gone(err) {
		return native.Receipt{Err: err}
	}
	plan := &Plan{
		Action: job.Supersede, Tier: job.Destructive, NeedsApproval: true,
		Items:     []Item{{Ref: ref, Version: old.Version, State: old.State, Label: old.Label, Caveat: secondEffect(&old)}},
		Successor: &Successor{Target: target.Name, Tenant: next.Tenant, Label: next.Label, Payload: item.Payload, Params: item.Params},
		Does:      []string{fmt.Sprintf("Gives its effect key on %s to a new job, whose payload has SHA-256 %x.", target.Name, sha256.Sum256(item.Payload))},
		DoesNot:   []string{"Take back whatever the old job did."},
	}
	report, err := g.Apply(ctx, plan, Confirmation{Phrase: plan.Phrase(), Reason: again(next.Label)}, nil)
	if err == nil {
		err = report.Err()
	}
	return native.Receipt{Err: err}
}

// secondEffect is the caveat on superseding a job, which is the zero one if it was purged.
func secondEffect(old *job.Job) string {
	switch {
	case old.State == "":
		return "It was purged, and may have landed. The new job could publish it twice."
	case old.Verdict.Is(job.Landed):
		return "It has landed. The new job could publish it twice."
	case old.InDoubt:
		return "It may have landed. The new job could publish it twice."
	}
	return ""
}

// addSuccessor is apply for an approved plan to supersede. Repeating it makes no further job.
func (b *batch) addSuccessor(ctx context.Context) ([]JobOutcome, error) {
	planned, next := b.items[0], b.plan.Successor
	target, err := b.gate.Queues.Native.Target(next.Target)
	if err != nil {
		return nil, err
	}
	old := b.load(ctx)[0]
	if old.Err != nil && !gone(old.Err) {
		return nil, old.Err
	}
	// A cleared job that proves to have landed keeps its version.
	if now := secondEffect(&old.Value); now != planned.Caveat {
		return []JobOutcome{{planned.Ref, job.Outcome{Result: job.Changed, Note: "It changed after the proposal. " + now}}}, nil
	}
	receipt := b.gate.enqueueOne(ctx, target, native.Item{
		Payload: next.Payload, Params: next.Params, Label: next.Label, Tenant: next.Tenant, Supersedes: planned.ID,
	})
	outcome := job.Outcome{Result: job.Applied, Note: "Job " + string(receipt.ID) + " has its effect key."}
	switch {
	case receipt.Uncertain:
		return nil, receipt.Err // the run stays, to be continued
	case receipt.Err != nil:
		outcome = job.Outcome{Result: job.Refused, Note: text.Error(receipt.Err)}
	case !receipt.Created:
		outcome.Result = job.Skipped
	}
	return []JobOutcome{{planned.Ref, outcome}}, nil
}
