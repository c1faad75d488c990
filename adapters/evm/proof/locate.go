package proof

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/indoubt/indoubt/adapters/evm/rpc"
)

const (
	// largeBatch is for answers that can run to megabytes each: whole blocks, and their receipts.
	largeBatch = 16
	// clockMargin is how far a source's clock may be ahead of the chain's.
	clockMargin = time.Hour
	maxLeads    = 200_000
)

type slot struct {
	signer common.Address
	nonce  uint64
}

func (c *inquiry) slot() slot { return slot{*c.Signer, *c.Nonce} }

// lead is where a search stands: the block in which the spender was last seen, or the next one to read.
type lead struct {
	block uint64
	seen  bool
}

func (o *Observer) recall(at slot) (lead, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	l, ok := o.leads[at]
	return l, ok
}

// remember keeps a lead, or with nil forgets it.
func (o *Observer) remember(at slot, l *lead) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.leads) >= maxLeads {
		clear(o.leads)
	}
	if delete(o.leads, at); l != nil {
		o.leads[at] = *l
	}
	if l != nil && l.seen {
		delete(o.misses, at)
	}
}

// worthSearching spaces out searches that keep finding nothing, as for a nonce that moved with no transaction.
func (o *Observer) worthSearching(at slot) bool {
	const longestGap = 256
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, underWay := o.leads[at]; underWay {
		return true
	}
	if len(o.misses) >= maxLeads {
		clear(o.misses)
	}
	n := o.misses[at]
	o.misses[at]++
	return n&(n-1) == 0 || n%longestGap == 0
}

// locate finds the spender of each slot that seems spent though no receipt says by what.
// Leads and old nonces only say where to look; the block's own body is the evidence.
func (s *survey) locate(ctx context.Context) {
	missing := func(c *inquiry) bool {
		seen := &c.Observation
		return c.hasSlot() && seen.Spender == nil && seen.Trouble == nil &&
			(c.lead != nil || seen.ChainNonce != nil && *seen.ChainNonce > *c.Nonce)
	}
	for _, c := range s.those(missing) {
		if l, ok := s.recall(c.slot()); ok && l.seen {
			c.lead = &l.block
			s.remember(c.slot(), nil)
		}
	}
	s.followLeads(ctx, s.those(missing))

	worth := map[slot]bool{}
	for at := range bySlot(s.those(missing)) {
		worth[at] = s.worthSearching(at)
	}
	sought := func(c *inquiry) bool { return missing(c) && worth[c.slot()] }
	cases := s.those(sought)
	if len(cases) == 0 {
		return
	}
	latest := rpc.NewCall("eth_blockNumber") // the nonce was read after the view's head
	s.Endpoint.Do(ctx, latest)
	height, _ := latest.Value[hexutil.Uint64]()
	head := uint64(max(height, s.Head.Number))

	unsearched := slices.DeleteFunc(cases, func(c *inquiry) bool { _, walking := s.recall(c.slot()); return walking })
	s.bisect(ctx, unsearched, head)
	s.followLeads(ctx, unsearched)
	s.walk(ctx, s.those(sought), head)
}

// followLeads reads each case's lead, and uses it up.
func (s *survey) followLeads(ctx context.Context, cases []*inquiry) {
	var numbers []uint64
	for _, c := range cases {
		if c.lead != nil {
			numbers, c.lead = append(numbers, *c.lead), nil
		}
	}
	slices.Sort(numbers)
	wanted := bySlot(cases)
	for chunk := range slices.Chunk(slices.Compact(numbers), largeBatch) {
		if err := s.search(ctx, chunk, wanted); err != nil {
			failAll(wanted, err)
			return
		}
	}
}

func bySlot(cases []*inquiry) map[slot][]*inquiry {
	wanted := map[slot][]*inquiry{}
	for _, c := range cases {
		wanted[c.slot()] = append(wanted[c.slot()], c)
	}
	return wanted
}

func failAll(wanted map[slot][]*inquiry, err error) {
	for _, cases := range wanted {
		for _, c := range cases {
			c.fail(err)
		}
	}
}

// bisect sets each case's lead to the block in which its signer's nonce seems to pass the slot.
// All start from the same range, so that they share most of their calls. A node without the old
// state gives an error or a silent zero; the lead is then wrong, and the walk takes over.
func (s *survey) bisect(ctx context.Context, cases []*inquiry, head uint64) {
	type probe struct {
		signer common.Address
		block  uint64
	}
	low, high := make([]uint64, len(cases)), slices.Repeat([]uint64{head}, len(cases))
	for {
		var probes batch[probe]
		for i, c := range cases {
			if high[i]-low[i] > 1 {
				probes.want(probe{*c.Signer, (low[i] + high[i]) / 2}, func(p probe) *rpc.Call {
					return rpc.NewCall("eth_getTransactionCount", p.signer, hexutil.Uint64(p.block))
				})
			}
		}
		if len(probes.calls) == 0 {
			break
		}
		s.Endpoint.Do(ctx, probes.calls...)
		nonces := answers[hexutil.Uint64](&probes)
		for i, c := range cases {
			middle := (low[i] + high[i]) / 2
			switch nonce := nonces[probe{*c.Signer, middle}]; {
			case high[i]-low[i] <= 1:
			case nonce.err != nil && rpc.Rejection(nonce.err) == nil:
				return
			case nonce.value != nil && uint64(*nonce.value) > *c.Nonce:
				high[i] = middle
			default:
				low[i] = middle
			}
		}
	}
	for i, c := range cases {
		c.lead = &high[i]
	}
}

// walk reads block after block, which needs neither an index nor old state.
func (s *survey) walk(ctx context.Context, cases []*inquiry, head uint64) {
	wanted, next := bySlot(cases), s.starts(ctx, cases)
	for len(wanted) > 0 {
		from := slices.Min(slices.Collect(maps.Values(next)))
		if from > head {
			break
		}
		var numbers []uint64
		for n := from; n <= head && len(numbers) < largeBatch; n++ {
			numbers = append(numbers, n)
		}
		if err := s.search(ctx, numbers, wanted); err != nil {
			failAll(wanted, err)
			break
		}
		for at := range next {
			if next[at] = max(next[at], from+uint64(len(numbers))); wanted[at] == nil {
				delete(next, at)
			}
		}
		if s.outOfTime() {
			break
		}
	}
	for at, waiting := range wanted {
		if next[at] > head {
			s.remember(at, nil) // a backend on a dead fork may have hidden it, so the next search starts over
			continue
		}
		s.remember(at, &lead{block: min(next[at], uint64(s.Final.Number)+1)})
		for _, c := range waiting {
			if c.Observation.Trouble == nil {
				c.trouble(OutcomeInconclusive, "Nonce %d is spent. The search for its transaction has reached block %d of %d.", at.nonce, next[at], head)
			}
		}
	}
}

// starts returns the first block to read for each slot.
func (s *survey) starts(ctx context.Context, cases []*inquiry) map[slot]uint64 {
	next := map[slot]uint64{}
	var dated []*inquiry
	for _, c := range cases {
		if l, ok := s.recall(c.slot()); ok {
			next[c.slot()] = l.block
		} else if c.Anchor != nil {
			next[c.slot()] = c.Anchor.Number
		} else {
			dated = append(dated, c)
		}
	}
	if len(dated) > 0 {
		earliest := slices.MinFunc(dated, func(a, b *inquiry) int { return a.Since.Compare(b.Since) })
		start := s.BlockBefore(ctx, earliest.Since.Add(-clockMargin))
		for _, c := range dated {
			next[c.slot()] = start
		}
	}
	return next
}

// BlockBefore returns the number of the last block from before that time. It takes a header
// that the node lacks for pruned, and so for early: the result is a lead, and can be too late.
func (v *View) BlockBefore(ctx context.Context, t time.Time) uint64 {
	low, high := uint64(0), uint64(v.Head.Number)+1
	for high-low > 1 && t.Unix() > 0 {
		middle := (low + high) / 2
		call := HeaderCall(middle)
		v.Endpoint.Do(ctx, call)
		switch header, err := call.Maybe[Header](); {
		case err != nil && rpc.Rejection(err) == nil:
			return low
		case header == nil || int64(header.Time) < t.Unix():
			low = middle
		default:
			high = middle
		}
	}
	return low
}
