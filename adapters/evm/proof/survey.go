package proof

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/indoubt/indoubt/adapters/evm/rpc"
	"github.com/indoubt/indoubt/core/text"
)

// survey takes a batch of queries through one endpoint. Each step is one round of batched calls.
type survey struct {
	*Observer
	*View
	cases     []*inquiry
	outOfTime func() bool
	linked    bool // a batch of parent hashes has been read
}

// inquiry is a query with what has been observed about it so far.
type inquiry struct {
	*Query
	Observation Observation
	err         error
	stopped     bool    // no further step applies
	lead        *uint64 // a block that may hold the spender
}

func (s *survey) add(q *Query, endpoints int) {
	c := &inquiry{Query: q, Observation: s.blank(q)}
	c.Observation.Endpoints, s.cases = endpoints, append(s.cases, c)
}

// fail notes a call that brought no usable answer.
func (c *inquiry) fail(err error) {
	switch {
	case errors.Is(err, rpc.ErrWrongChain):
		c.trouble(OutcomeWrongChain, "%s", text.Error(err))
		c.err = err
	case rpc.Rejection(err) != nil:
		c.trouble(OutcomeInconclusive, "The node cannot answer yet: %s.", text.Error(err))
	default:
		c.trouble(OutcomeUnavailable, "The chain cannot be asked: %s.", text.Error(err))
		c.err = err
	}
}

func (c *inquiry) trouble(outcome, format string, args ...any) {
	c.Observation.Trouble = &Trouble{outcome, fmt.Sprintf(format, args...)}
}

// those returns the cases that a step applies to.
func (s *survey) those(applies func(*inquiry) bool) []*inquiry {
	return slices.DeleteFunc(slices.Clone(s.cases), func(c *inquiry) bool { return c.stopped || !applies(c) })
}

func (s *survey) run(ctx context.Context, e *rpc.Endpoint) {
	var err error
	if s.View == nil {
		s.View, err = s.Observer.View(ctx, e)
	}
	for _, c := range s.cases {
		if err != nil {
			c.fail(err)
			continue
		}
		c.Observation.Head, c.Observation.Final = s.Head.Ref(), s.Final.Ref()
		c.stopped = c.ChainID != 0 && c.ChainID != s.pool.ChainID()
	}
	if err != nil {
		return
	}
	s.bindContracts(ctx)
	s.findByReceipt(ctx)
	s.lookInPool(ctx)
	s.locate(ctx)
	s.readReceipts(ctx)
	s.link(ctx)
	s.checkEffects(ctx)
}

// receipt has pointers wherever "absent" must not read as zero.
type receipt struct {
	Tx          common.Hash     `json:"transactionHash"`
	BlockHash   *common.Hash    `json:"blockHash"`
	BlockNumber *hexutil.Uint64 `json:"blockNumber"`
	Status      *hexutil.Uint64 `json:"status"`
	Logs        []Log           `json:"logs"`
}

func receiptCall(hash common.Hash) *rpc.Call { return rpc.NewCall("eth_getTransactionReceipt", hash) }

// mined is false for the receipts that some nodes give out before a block exists.
func (r *receipt) mined() bool {
	return r != nil && r.BlockNumber != nil && r.BlockHash != nil && *r.BlockHash != common.Hash{}
}

// fill copies the result of the transaction, if the receipt is for it and from its block.
func (m *Mined) fill(r *receipt, q *Query) {
	if !r.mined() || r.Tx != m.Hash || *r.BlockHash != m.Block.Hash {
		return
	}
	m.Status = (*uint64)(r.Status)
	m.Logs = slices.DeleteFunc(slices.Clone(r.Logs), func(l Log) bool {
		return !slices.ContainsFunc(q.Events, func(e Event) bool { return e.Emitter == l.Address })
	})
	// One matching log is proof, and a few others show an operator what happened instead.
	if i := slices.IndexFunc(m.Logs, func(l Log) bool { return q.logged([]Log{l}) != nil }); i >= 0 {
		m.Logs = m.Logs[i : i+1]
	}
	m.Logs = m.Logs[:min(len(m.Logs), 8)]
}

type listedBlock struct {
	Hash         common.Hash   `json:"hash"`
	Transactions []common.Hash `json:"transactions"`
}

// findByReceipt asks for the receipt of every attempt, and believes one only if its block is canonical.
func (s *survey) findByReceipt(ctx context.Context) {
	cases := s.those(func(*inquiry) bool { return true })
	var asked batch[common.Hash]
	for _, c := range cases {
		for _, hash := range slices.Concat(c.Hashes, c.Cancels, c.Earlier) {
			asked.want(hash, receiptCall)
		}
	}
	s.Endpoint.Do(ctx, asked.calls...)
	receipts := answers[receipt](&asked)

	var heights batch[uint64]
	for _, c := range cases {
		if c.Anchor != nil && *c.Anchor != s.Final.Ref() {
			heights.want(c.Anchor.Number, HeaderCall)
		}
		for _, hash := range slices.Concat(c.Hashes, c.Cancels, c.Earlier) {
			if r := receipts[hash].value; r.mined() {
				heights.want(uint64(*r.BlockNumber), HeaderCall)
			}
		}
	}
	s.Endpoint.Do(ctx, heights.calls...)
	blocks := answers[listedBlock](&heights)

	for _, c := range cases {
		if !c.anchored(blocks) {
			c.stopped = true
			continue
		}
		for _, hash := range c.inSlot() {
			if mined := c.canonical(hash, receipts[hash], blocks); mined != nil {
				c.Observation.Spender = mined
			}
		}
		if c.Observation.Spender != nil {
			c.Observation.Trouble, c.err = nil, nil
		}
		for _, hash := range c.Earlier {
			if mined := c.canonical(hash, receipts[hash], blocks); mined != nil {
				c.Observation.Earlier = append(c.Observation.Earlier, mined)
			}
		}
	}
}

// anchored tells a reset or forked chain from ours, though it has the same id.
// A node that lags behind the anchor, or has pruned it, contradicts nothing.
func (c *inquiry) anchored(blocks map[uint64]decoded[listedBlock]) bool {
	if c.Anchor == nil {
		return true
	}
	switch block := blocks[c.Anchor.Number]; {
	case block.err != nil && rpc.Rejection(block.err) == nil:
		c.fail(block.err)
		return false
	case block.value != nil && block.value.Hash != c.Anchor.Hash:
		c.trouble(OutcomeWrongChain, "Block %d is not the one that was final when the job was signed: the chain was reset or forked.", c.Anchor.Number)
		return false
	}
	return true
}

func (c *inquiry) canonical(hash common.Hash, r decoded[receipt], blocks map[uint64]decoded[listedBlock]) *Mined {
	if r.err != nil {
		c.fail(r.err)
	}
	if !r.value.mined() || r.value.Tx != hash {
		return nil
	}
	number := uint64(*r.value.BlockNumber)
	switch block := blocks[number]; {
	case block.err != nil:
		c.fail(block.err)
	case block.value == nil, block.value.Hash != *r.value.BlockHash,
		len(block.value.Transactions) > 0 && !slices.Contains(block.value.Transactions, hash):
		c.Observation.Orphaned = true
	default:
		mined := &Mined{Hash: hash, Block: BlockRef{number, block.value.Hash}}
		mined.fill(r.value, c.Query)
		return mined
	}
	return nil
}

// lookInPool gathers hints about slots with no receipt: whether the node has an attempt, and the signer's nonce.
func (s *survey) lookInPool(ctx context.Context) {
	cases := s.those(func(c *inquiry) bool { return c.Observation.Spender == nil && c.err == nil })
	var byHash batch[common.Hash]
	var bySigner batch[common.Address]
	for _, c := range cases {
		for _, hash := range c.inSlot() {
			byHash.want(hash, func(h common.Hash) *rpc.Call { return rpc.NewCall("eth_getTransactionByHash", h) })
		}
		if c.hasSlot() {
			bySigner.want(*c.Signer, func(a common.Address) *rpc.Call { return rpc.NewCall("eth_getTransactionCount", a, "latest") })
		}
	}
	s.Endpoint.Do(ctx, slices.Concat(byHash.calls, bySigner.calls)...)
	known := answers[struct{ BlockNumber *hexutil.Uint64 }](&byHash)
	nonces := answers[hexutil.Uint64](&bySigner)

	for _, c := range cases {
		for _, hash := range c.inSlot() {
			switch tx := known[hash]; {
			case tx.err != nil:
				c.fail(tx.err)
			case tx.value != nil && tx.value.BlockNumber == nil:
				c.Observation.Pooled = &hash
			case tx.value != nil:
				c.lead = (*uint64)(tx.value.BlockNumber)
			}
		}
		if c.hasSlot() {
			if c.Observation.ChainNonce = (*uint64)(nonces[*c.Signer].value); nonces[*c.Signer].err != nil {
				c.fail(nonces[*c.Signer].err)
			}
		}
	}
}

// readReceipts gets the result of each spender that was found in its block. A block's receipts need no index.
func (s *survey) readReceipts(ctx context.Context) {
	lacking := func(c *inquiry) bool { return c.Observation.Spender != nil && c.Observation.Spender.Status == nil }
	var byHash batch[common.Hash]
	for _, c := range s.those(lacking) {
		byHash.want(c.Observation.Spender.Hash, receiptCall)
	}
	s.Endpoint.Do(ctx, byHash.calls...)
	single := answers[receipt](&byHash)

	var byBlock batch[common.Hash]
	for _, c := range s.those(lacking) {
		spender := c.Observation.Spender
		if spender.fill(single[spender.Hash].value, c.Query); spender.Status == nil {
			byBlock.want(spender.Block.Hash, func(h common.Hash) *rpc.Call { return rpc.NewCall("eth_getBlockReceipts", h) })
		}
	}
	s.fetchLarge(ctx, byBlock.calls)
	whole := answers[[]receipt](&byBlock)
	for _, c := range s.those(lacking) {
		if all := whole[c.Observation.Spender.Block.Hash].value; all != nil {
			for i := range *all {
				c.Observation.Spender.fill(&(*all)[i], c.Query)
			}
		}
	}
}
