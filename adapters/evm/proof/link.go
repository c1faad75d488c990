package proof

import (
	"context"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/indoubt/indoubt/adapters/evm/rpc"
)

const (
	// TrustedDistance is how far below the final block a landing is believed without following parent hashes down to it.
	TrustedDistance = 256
	// maxParents bounds the cache of parent hashes, and with it the distance at which no effect can be proven.
	maxParents = 1 << 20
	linkBatch  = 400
)

// link follows parent hashes from the final block down to each final transaction. One URL
// can hide a backend on a dead fork, which serves its own block at any height that it is asked for.
func (s *survey) link(ctx context.Context) {
	byHeight := map[uint64][]*Mined{}
	lowest := uint64(s.Final.Number) + 1
	for _, c := range s.cases {
		for _, mined := range append(slices.Clip(c.Observation.Earlier), c.Observation.Spender) {
			if mined == nil || !c.Observation.IsFinal(mined) {
				continue
			}
			byHeight[mined.Block.Number] = append(byHeight[mined.Block.Number], mined)
			if c.needsLink(&c.Observation, mined) {
				lowest = min(lowest, mined.Block.Number)
			}
		}
	}
	s.learn(&s.Final)
	deadFork := map[*Mined]bool{}
	hash, known := s.Final.Hash, true
	for number := uint64(s.Final.Number); known && number >= lowest; number-- {
		for _, mined := range byHeight[number] {
			mined.Linked = mined.Block.Hash == hash
			deadFork[mined] = !mined.Linked
		}
		if number == lowest {
			break
		}
		hash, known = s.parent(ctx, BlockRef{number, hash}, lowest)
	}
	for _, c := range s.cases {
		if deadFork[c.Observation.Spender] {
			c.Observation.Spender, c.Observation.Orphaned = nil, true
		}
		c.Observation.Earlier = slices.DeleteFunc(c.Observation.Earlier, func(m *Mined) bool { return deadFork[m] })
	}
}

// parent returns a block's parent hash. If it has to ask, it asks for the blocks below too, down to lowest.
func (s *survey) parent(ctx context.Context, of BlockRef, lowest uint64) (common.Hash, bool) {
	parent, known := s.knownParent(of.Hash)
	// The first batch is always read, so that every call makes progress.
	if known || s.outOfTime() && s.linked {
		return parent, known
	}
	s.linked = true
	var calls []*rpc.Call
	for number := of.Number; number > lowest && len(calls) < linkBatch; number-- {
		calls = append(calls, HeaderCall(number))
	}
	s.Endpoint.Do(ctx, calls...)
	for _, call := range calls {
		if header, _ := call.Maybe[Header](); header != nil {
			s.learn(header)
		}
	}
	return s.knownParent(of.Hash)
}

func (o *Observer) knownParent(of common.Hash) (common.Hash, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	parent, known := o.parents[of]
	return parent, known
}

func (o *Observer) learn(h *Header) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.parents) >= maxParents {
		clear(o.parents)
	}
	o.parents[h.Hash] = h.Parent
}
