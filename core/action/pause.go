package action

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

// Scope is a target, or one of its wallets.
type Scope struct {
	Target string `json:"target"`
	Wallet string `json:"wallet,omitempty"`
}

func (s Scope) String() string {
	if s.Wallet == "" {
		return "target " + s.Target
	}
	return "wallet " + s.Wallet + " of " + s.Target
}

func (s Scope) pause() port.Pause { return port.Pause{Target: s.Target, Wallet: s.Wallet} }

// WalletsOf returns a target's signers, if it has any.
func WalletsOf(ctx context.Context, target *port.Target) ([]job.Wallet, error) {
	if lister, ok := target.Ability[port.WalletLister](); ok {
		return lister.Wallets(ctx)
	}
	return nil, nil
}

func (g *Gate) planPause(ctx context.Context, r Request) (*Plan, error) {
	target, err := g.Queues.Native.Target(r.Scope.Target)
	if err != nil {
		return nil, err
	}
	plan := &Plan{Action: r.Action, Tier: job.Routine, Scope: Scope{target.Name, strings.ToLower(strings.TrimSpace(r.Scope.Wallet))}}
	var releases []string
	if plan.Scope.Wallet != "" {
		wallets, err := WalletsOf(ctx, target)
		named := func(w job.Wallet) bool { return strings.HasPrefix(strings.ToLower(w.Address), plan.Scope.Wallet) }
		i := slices.IndexFunc(wallets, named)
		switch {
		case i < 0 && err != nil:
			return nil, err
		case i < 0 || slices.ContainsFunc(wallets[i+1:], named):
			return nil, problem.BadInput("%q does not name one wallet of %s", r.Scope.Wallet, target.Name)
		}
		plan.Scope.Wallet, releases = strings.ToLower(wallets[i].Address), wallets[i].Releases
	}
	pause, doc, err := port.Read[port.Pause](ctx, g.Store, port.KindPause, plan.Scope.pause().Key())
	plan.pause = doc.Body
	switch paused := doc.Body != nil; {
	case err != nil:
		return nil, err
	case paused && r.Action == job.Pause:
		return nil, problem.Refused("%s is already paused, by %s", plan.Scope, pause.By)
	case !paused && r.Action == job.Resume:
		return nil, notPaused(ctx, target, plan.Scope)
	case paused:
		plan.Does = append([]string{"Lets " + plan.Scope.String() + " send again."}, releases...)
		plan.DoesNot = []string{strings.TrimSpace("Fix whatever " + pause.By + " paused it for. " + pause.Reason)}
	default:
		plan.Does = []string{"Stops " + plan.Scope.String() + " from starting new jobs, on every worker."}
		plan.DoesNot = []string{"Recall what is already in flight, or stop reconciling it."}
	}
	return plan, nil
}

func (g *Gate) applyPause(ctx context.Context, plan *Plan, reason string) error {
	pause := plan.Scope.pause()
	pause.By, pause.Reason, pause.At = g.Actor.Name, reason, g.Store.Now()
	deed := Deed{Name: string(plan.Action), Tier: job.Routine, Summary: plan.Scope.String(), Reason: reason}
	return g.Do(ctx, deed, func() error {
		_, doc, err := port.Read[port.Pause](ctx, g.Store, port.KindPause, pause.Key())
		switch {
		case err != nil:
			return err
		case !bytes.Equal(doc.Body, plan.pause):
			return problem.Refused("%s was paused or resumed after the preview", plan.Scope).Then("preview it again")
		case plan.Action == job.Resume:
			return g.remove(ctx, doc)
		}
		_, err = g.Store.Commit(ctx, port.Batch{Docs: []port.Doc{doc.With(pause)}})
		return err
	})
}

// notPaused points to a paused wallet, since resuming its target is the likely slip.
func notPaused(ctx context.Context, target *port.Target, scope Scope) error {
	refusal := problem.Refused("%s is not paused", scope)
	wallets, _ := WalletsOf(ctx, target) // pauses are listed even if the chain cannot be read
	if i := slices.IndexFunc(wallets, func(w job.Wallet) bool { return w.Paused }); i >= 0 {
		return refusal.Then("wallet %s is; resume it with --wallet", wallets[i].Address)
	}
	return refusal
}
