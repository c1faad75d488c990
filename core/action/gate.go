// Package action is the one gate for operators' writes: plan, permission, confirmation, apply, audit.
package action

import (
	"context"
	"log/slog"
	"strings"
	"unicode/utf8"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/queues"
	"github.com/indoubt/indoubt/core/reconcile"
	"github.com/indoubt/indoubt/core/text"
)

// maxReason is the longest reason or note, in characters.
const maxReason = 2000

// Gate acts for one operator.
type Gate struct {
	Store   port.Store
	Targets port.Targets
	Queues  *queues.Set
	Log     *slog.Logger

	Actor    job.Actor
	ReadOnly bool
	// Remote operators cannot make us contact an endpoint that is not configured.
	Remote bool
	// TwoAdmins makes a destructive plan wait for a second, different admin.
	TwoAdmins bool
}

// Forbids returns why this operator may take no action of that tier, or "".
func (g *Gate) Forbids(tier job.Tier) string {
	switch {
	case g.ReadOnly:
		return "This console is read-only."
	case g.Actor.Role.May(tier):
		return ""
	case tier == job.Routine:
		return "It takes the operator or admin role."
	}
	return "It takes the admin role."
}

// Permit refuses, and logs, what Forbids forbids.
func (g *Gate) Permit(what string, tier job.Tier) error {
	why := g.Forbids(tier)
	if why == "" {
		return nil
	}
	g.Log.Warn("write refused", "action", what, "operator", g.Actor.Name, "fingerprint", g.Actor.Fingerprint, "role", g.Actor.Role)
	return problem.Refused("%s is not allowed. %s", what, why)
}

// Offer is the queue's offer, narrowed by what this operator may do.
func (g *Gate) Offer(a job.Action, j *job.Job) job.Offer {
	offer := g.Queues.Owner(j).Queue.Offer(a, j)
	if why := g.Forbids(a.TierFor(j.State)); why != "" && offer.Refusal == "" {
		return job.Refuse(a, why)
	}
	return offer
}

// needsApproval reports whether a plan that no second admin has approved must wait for one.
func (g *Gate) needsApproval(p *Plan) bool { return g.TwoAdmins && p.Tier == job.Destructive }

func (g *Gate) reconciler() reconcile.Reconciler {
	return reconcile.Reconciler{Store: g.Store, Targets: g.Targets}
}

// Note attaches an operator's words to a job, in the audit trail.
func (g *Gate) Note(ctx context.Context, ref job.Ref, words string) error {
	if strings.TrimSpace(words) == "" {
		return problem.BadInput("a note cannot be empty")
	}
	return g.Do(ctx, Deed{Name: NoteAction, Tier: job.Routine, Job: ref, Reason: words}, nil)
}

// NoteAction names notes in the audit trail.
const NoteAction = "note"

// Dismiss takes a finding off the screen. The audit trail keeps it.
func (g *Gate) Dismiss(ctx context.Context, key, reason string) error {
	finding, doc, err := port.Read[job.Finding](ctx, g.Store, port.KindFinding, key)
	if err != nil {
		return err
	}
	if doc.Body == nil {
		return problem.Refused("there is no finding %q", key)
	}
	deed := Deed{Name: "dismiss", Tier: job.Routine, Job: finding.Job, Summary: finding.Code + ": " + finding.Summary, Reason: reason}
	return g.Do(ctx, deed, func() error { return g.remove(ctx, doc) })
}

func (g *Gate) remove(ctx context.Context, doc port.Doc) error {
	doc.Body = nil
	_, err := g.Store.Commit(ctx, port.Batch{Docs: []port.Doc{doc}})
	return err
}

// Deed is a write that needs no plan, such as a note or adding a wallet.
type Deed struct {
	Name    string
	Tier    job.Tier
	Job     job.Ref // if it is about one
	Summary string
	Reason  string
}

// Do checks permission, records the deed, and only then does it. If work fails, that is recorded too.
func (g *Gate) Do(ctx context.Context, deed Deed, work func() error) error {
	if err := g.Permit(deed.Name, deed.Tier); err != nil {
		return err
	}
	reason, err := cleanReason(deed.Reason)
	if err != nil {
		return err
	}
	entry := Entry{Phase: PhaseDeed, Action: job.Action(deed.Name), Reason: reason, Summary: deed.Summary, Job: deed.Job}
	if _, err := g.record(ctx, entry); err != nil || work == nil {
		return err
	}
	if err = work(); err != nil {
		entry.Phase, entry.Summary = PhaseEnd, "failed: "+text.Error(err)
		_, _ = g.record(context.WithoutCancel(ctx), entry) // the failure of the work is the one to report
	}
	return err
}

func cleanReason(reason string) (string, error) {
	if utf8.RuneCountInString(reason) > maxReason {
		return "", problem.BadInput("a reason or note has at most %d characters", maxReason)
	}
	return text.Line(text.RedactSecrets(strings.TrimSpace(reason))), nil
}
