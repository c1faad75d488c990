package evm

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/indoubt/indoubt/adapters/evm/proof"
	"github.com/indoubt/indoubt/adapters/evm/publisher"
	"github.com/indoubt/indoubt/adapters/evm/rpc"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/text"
)

// searchPatience is how long one Fetch reads blocks for. The next goes on from there.
const searchPatience = 15 * time.Second

type prover struct {
	pool      *rpc.Pool
	observer  *proof.Observer
	finality  proof.Finality
	explorer  string
	publisher *publisher.Publisher // nil without a store
}

func queryOf(s job.Subject) (*proof.Query, error) {
	if q, err := proof.Unwrap(s); q != nil {
		return q, err
	}
	return publisher.QueryOf(s)
}

func (p *prover) Fetch(ctx context.Context, inquiries []port.Inquiry) []port.Result[[]job.Evidence] {
	results := make([]port.Result[[]job.Evidence], len(inquiries))
	var queries []*proof.Query
	var places []int
	for i, inquiry := range inquiries {
		if q, err := queryOf(inquiry.Subject); err == nil { // Verify says why a job is unreadable
			queries, places = append(queries, q), append(places, i)
		}
	}
	for n, seen := range p.observer.Observe(ctx, nil, queries, searchPatience) {
		results[places[n]] = port.Result[[]job.Evidence]{Value: []job.Evidence{seen.Evidence()}, Err: seen.Err}
	}
	return results
}

// Verify prefers a landing to any other proof, since that is the reading which never publishes twice.
func (p *prover) Verify(s job.Subject, evidence []job.Evidence) job.Verdict {
	q, err := queryOf(s)
	if err != nil {
		return job.Verdict{Conclusion: job.Unproven, Outcome: proof.OutcomeInconclusive, Summary: "The job cannot be read: " + text.Error(err)}
	}
	best := job.Verdict{Conclusion: job.Unproven, Outcome: job.OutcomeNotChecked, Summary: "No answer from the chain about this attempt is on record."}
	for _, e := range evidence {
		var seen proof.Observation
		if e.Basis != proof.Basis || json.Unmarshal(e.Body, &seen) != nil || slices.Contains(seen.Earlier, nil) || !q.Concerns(&seen) {
			continue
		}
		if v := proof.Explain(q, &seen, p.explorer); v.Is(job.Landed) || !best.Conclusion.Decisive() {
			best = v
			best.Facts = best.Facts.With("endpoint", e.Endpoint)
		}
	}
	return best
}

// Probe succeeds if any endpoint answers on the right chain.
func (p *prover) Probe(ctx context.Context) error {
	height := rpc.NewCall("eth_blockNumber")
	p.pool.Do(ctx, height)
	return height.Err
}

// Examine checks each endpoint's chain and finality rule, then the wallets.
func (p *prover) Examine(ctx context.Context) []job.Check {
	var checks []job.Check
	for _, e := range p.pool.Endpoints() {
		check := job.Check{Name: "endpoint " + e.Origin(), Status: job.Passed}
		view, err := p.observer.View(ctx, e)
		if err != nil {
			check.Status, check.Detail = job.Failed, text.Error(err)
			checks = append(checks, check)
			continue
		}
		check.Detail = fmt.Sprintf("chain %d, head %d, final %d (%s)", p.pool.ChainID(), uint64(view.Head.Number), uint64(view.Final.Number), p.finality)
		switch {
		case view.Stalled():
			check.Status, check.Fix = job.Warning, "the final block is over an hour behind; check the node and the chain"
		case p.finality == proof.Finality{} && view.Final.Number == view.Head.Number && view.Head.Number > 0:
			check.Status, check.Fix = job.Warning, `"finalized" is the head; unless this chain is final at once, set finality to a depth`
		}
		checks = append(checks, check)
	}
	if p.publisher != nil {
		checks = append(checks, p.publisher.CheckWallets(ctx)...)
	}
	return checks
}
