package dkg

import (
	"context"
	"fmt"

	"github.com/indoubt/indoubt/adapters/evm/rpc"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
)

// Examine checks the daemon, the token and the way to the chain, by reading alone.
func (q *Queue) Examine(ctx context.Context) []job.Check {
	n, err := q.readNode(ctx, 0)
	checks := []job.Check{checkOf("daemon", n.title()+" answers", err)}
	if err != nil {
		return checks
	}
	v, err := q.view(ctx)
	if checks = append(checks, checkOf("token", "the daemon lists its jobs", err)); err != nil {
		return checks
	}
	runtime := job.Check{Name: "publisher", Status: job.Passed, Detail: "available"}
	if reason := v.node.downReason(); reason != "" {
		runtime.Status, runtime.Detail, runtime.Fix = job.Warning, "unavailable: "+reason, v.node.downRemedy()
	} else if v.node.Publisher == nil {
		runtime.Status, runtime.Detail = job.Missing, "the daemon does not say"
	}
	byID := job.Check{Name: "retry by id", Status: job.Passed, Detail: "the daemon has shown that it honours jobId"}
	if !v.node.retriesByID() {
		byID.Status, byID.Detail = job.Missing, "not shown yet; requeue is refused until the daemon reports a blocker"
	}
	return append(checks, runtime, byID, q.examineChain(ctx, &v.node))
}

func (q *Queue) examineChain(ctx context.Context, n *node) job.Check {
	const name = "asset contract"
	if q.chain == nil {
		return job.Check{Name: name, Status: job.Warning, Detail: "no target, so no readback", Fix: "set target to an evm target on the daemon's chain"}
	}
	if err := q.sameChain(n); err != nil {
		return job.FailedCheck(name, err)
	}
	hub, err := q.hub(n)
	if err != nil {
		return job.FailedCheck(name, err)
	}
	answer := q.chain.Read(ctx, []rpc.Message{assetsLookup(hub)})[0]
	address := addressOf(wordAt(answer.Value, 0))
	if err = answer.Err; err == nil && address.Big().Sign() == 0 {
		err = problem.BadInput("%s names no asset contract", hub).Then("check that it is the Hub, on this chain")
	}
	return checkOf(name, fmt.Sprint(address, ", as the Hub names it"), err)
}

func checkOf(name, passed string, err error) job.Check {
	if err == nil {
		return job.Check{Name: name, Status: job.Passed, Detail: passed}
	}
	return job.FailedCheck(name, err)
}
