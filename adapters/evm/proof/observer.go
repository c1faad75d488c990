package proof

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/indoubt/indoubt/adapters/evm/rpc"
	"github.com/indoubt/indoubt/core/job"
)

// Observer reads a chain on behalf of queries. It is safe for concurrent use.
// What it remembers between calls only saves work: no verdict depends on it being right.
type Observer struct {
	pool     *rpc.Pool
	finality Finality

	mu      sync.Mutex
	parents map[common.Hash]common.Hash
	leads   map[slot]lead
	misses  map[slot]int // checks since the slot's spender was last found
}

// NewObserver does no I/O.
func NewObserver(pool *rpc.Pool, finality Finality) *Observer {
	return &Observer{pool: pool, finality: finality, parents: map[common.Hash]common.Hash{}, leads: map[slot]lead{}, misses: map[slot]int{}}
}

// Sighting is the best observation that any endpoint gave for a query.
type Sighting struct {
	Observation
	Origin  string
	Verdict job.Verdict
	// Err is set if no endpoint could be asked. The observation's Trouble then says the same.
	Err error
}

// Evidence returns the observation as it is archived.
func (s *Sighting) Evidence() job.Evidence {
	body, _ := json.Marshal(s.Observation) // no field of it can fail to encode
	return job.Evidence{Basis: Basis, Endpoint: s.Origin, Body: body}
}

func (o *Observer) blank(q *Query) Observation {
	return Observation{ChainID: o.pool.ChainID(), Rule: o.finality.String(), Signer: q.Signer, Nonce: q.Nonce}
}

// Unasked answers each query with the trouble, for a caller who already knows that no endpoint will do.
func (o *Observer) Unasked(queries []*Query, trouble Trouble) []Sighting {
	sightings := make([]Sighting, len(queries))
	for i, q := range queries {
		s := &sightings[i]
		s.Observation = o.blank(q)
		s.Trouble = &trouble
		s.Verdict = Judge(q, &s.Observation)
	}
	return sightings
}

// Observe answers each query. It starts from first, if that is not nil, and takes to the other
// endpoints whatever is left open, since "null" only means that one backend does not know.
// Searches through blocks stop after patience, and go on from there in the next call.
func (o *Observer) Observe(ctx context.Context, first *View, queries []*Query, patience time.Duration) []Sighting {
	searching, stop := context.WithTimeout(ctx, patience)
	defer stop()
	best := make([]Sighting, len(queries))
	open := make([]int, len(queries))
	for i := range open {
		open[i] = i
	}
	endpoints := o.endpointsFrom(first)
	for n, e := range endpoints {
		// Once an endpoint has answered, one that is known to be down is not worth its timeout.
		if len(open) == 0 || n > 0 && endpoints[0].Healthy() && !e.Healthy() {
			break
		}
		s := &survey{Observer: o, View: first, outOfTime: func() bool { return searching.Err() != nil }}
		for _, i := range open {
			s.add(queries[i], len(endpoints))
		}
		s.run(ctx, e)
		first = nil
		stillOpen := open[:0]
		for k, i := range open {
			found := Sighting{Observation: s.cases[k].Observation, Origin: e.Origin(), Err: s.cases[k].err}
			found.Verdict = Judge(queries[i], &found.Observation)
			if n == 0 {
				best[i] = found
			} else {
				best[i].merge(queries[i], found)
			}
			if best[i].weight(queries[i]) < settledEnough {
				stillOpen = append(stillOpen, i)
			}
		}
		open = stillOpen
	}
	return best
}

func (o *Observer) endpointsFrom(first *View) []*rpc.Endpoint {
	if first == nil {
		return o.pool.Endpoints()
	}
	endpoints := []*rpc.Endpoint{first.Endpoint}
	for _, e := range o.pool.Endpoints() {
		if e != first.Endpoint {
			endpoints = append(endpoints, e)
		}
	}
	return endpoints
}

// How much a sighting tells, from least to most.
const (
	unasked = iota
	troubled
	unseen
	spent
	settledEnough // another endpoint has nothing to add
)

func (s *Sighting) weight(q *Query) int {
	switch {
	case s.Verdict.Conclusion.Decisive(), s.Verdict.Is(job.Pending), s.Spender != nil && !s.IsFinal(s.Spender):
		return settledEnough
	case s.Spender != nil:
		return spent
	case s.Err != nil:
		return unasked
	case s.Trouble != nil, !q.hasSlot() && len(q.Hashes) == 0:
		return troubled
	}
	return unseen
}

// merge takes in a later endpoint's sighting. Two that find no effect for the same reason second each other.
func (s *Sighting) merge(q *Query, later Sighting) {
	if s.unseconded(q) {
		if later.unseconded(q) && later.Spender.Hash == s.Spender.Hash && later.Spender.Block == s.Spender.Block {
			s.Seconded = later.Origin
			s.Verdict = Judge(q, &s.Observation)
		}
		if !later.Verdict.Is(job.Landed) {
			return
		}
	}
	if later.weight(q) > s.weight(q) || later.unseconded(q) {
		*s = later
	}
}

// unseconded reports whether all that the sighting lacks, to prove no effect, is another endpoint's word.
func (s *Sighting) unseconded(q *Query) bool {
	alone := s.Observation
	alone.Endpoints = 1
	return !s.Verdict.Conclusion.Decisive() && Judge(q, &alone).Conclusion == job.NoEffect
}
