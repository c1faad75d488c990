package reconcile

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

// Verifier returns the prover that can read the subject's evidence, or nil.
func (r Reconciler) Verifier(s *job.Subject) port.Prover {
	if target := r.Targets.Serving(s.Kind, s.Target, s.Endpoint); target != nil {
		return target.Prover
	}
	return r.Targets.Kinds[s.Kind].Verifier
}

// Verify is the verdict on the evidence under every policy that the job has. It does no I/O.
func (r Reconciler) Verify(s *job.Subject, evidence []job.Evidence) job.Verdict {
	if !askable(s) {
		return job.Verdict{Conclusion: job.Unproven, Outcome: job.OutcomeNotChecked, Summary: "The job's record holds nothing to ask about."}
	}
	prover := r.Verifier(s)
	if prover == nil {
		return job.Verdict{Conclusion: job.Unproven, Outcome: job.OutcomeNotChecked, Summary: noTarget(s.Kind)}
	}
	var best job.Verdict
	for n, policy := range policies(s) {
		verdict := prover.Verify(policy, evidence)
		if n > 0 {
			verdict.Facts = verdict.Facts.With("policy", fmt.Sprintf("repin %d of %d", n, len(s.Repins)))
		}
		if verdict.Is(job.Conflict) {
			return verdict
		}
		if !best.Conclusion.Decisive() {
			best = verdict
		}
	}
	if best.Conclusion == "" {
		best.Conclusion = job.Unproven
	}
	return best
}

// askable is false for a job whose source gave no subject, even once it is kept in our store.
func askable(s *job.Subject) bool { return s != nil && s.Kind != "" }

// policies returns the subject under its frozen pins, then under each repin.
func policies(s *job.Subject) []job.Subject {
	all := []job.Subject{*s}
	for _, pins := range s.Repins {
		repinned := *s
		repinned.Pins = pins
		all = append(all, repinned)
	}
	return all
}

// verify spreads the cases over the cores, since signatures are where the time goes.
func (r Reconciler) verify(cases []*Case) {
	now := r.Store.Now()
	var workers sync.WaitGroup
	for share := range slices.Chunk(cases, max(len(cases)/runtime.GOMAXPROCS(0)+1, 16)) {
		workers.Go(func() {
			for _, c := range share {
				c.Verdict = r.Verify(c.Subject, c.Evidence)
				c.Verdict.At = now
			}
		})
	}
	workers.Wait()
}

// CrossCheck records the verdicts' tree heads, and overturns any verdict that
// rests on a head which another job's evidence contradicts.
func (r Reconciler) CrossCheck(ctx context.Context, cases []*Case) error {
	var heads []job.Head
	seen := map[job.Head]bool{}
	for _, c := range cases {
		for _, head := range c.Verdict.Heads {
			if !seen[head] {
				seen[head] = true
				heads = append(heads, head)
			}
		}
	}
	if len(heads) == 0 {
		return nil
	}
	disputed, err := r.Store.Heads(ctx, heads)
	for _, c := range cases {
		c.dispute(disputed)
	}
	return err
}

func (c *Case) dispute(disputed []job.Head) {
	for _, own := range c.Verdict.Heads {
		for _, other := range disputed {
			if other.Tree == own.Tree && other.Size == own.Size && other.Root != own.Root {
				c.Verdict.Dispute(fmt.Sprintf("At tree size %d this evidence has root %.16s, and other signed evidence has %.16s.", own.Size, own.Root, other.Root))
				return
			}
		}
	}
}
