package publisher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/indoubt/indoubt/adapters/evm/proof"
	"github.com/indoubt/indoubt/adapters/evm/rpc"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/lane"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// FindingChainChanged is the code for a chain that no longer has a block which was final.
const FindingChainChanged = "final-block-changed"

var errChainChanged = errors.New("the chain was reset, forked or reorganised past its final block")

// chainState is one endpoint's word on the chain and the wallets.
type chainState struct {
	*proof.View
	market   lane.Market
	accounts []lane.Account // one for each lane
	// changed is set if a lane's anchor is not on this chain.
	changed error
}

func (c *chainState) final() lane.Block {
	return lane.Block{Number: uint64(c.Final.Number), Hash: c.Final.Hash.Hex()}
}

// readChain asks one endpoint after another. One that has lost an anchor serves only if none has it.
func (p *Publisher) readChain(ctx context.Context, lanes []*walletLane) (*chainState, error) {
	var fallback *chainState
	var firstErr error
	for _, e := range p.Pool.Endpoints() {
		state, err := p.readEndpoint(ctx, e, lanes)
		if err == nil && state.changed == nil {
			return state, nil
		}
		fallback, firstErr = cmp.Or(fallback, state), cmp.Or(firstErr, err)
	}
	if fallback != nil {
		return fallback, nil
	}
	return nil, firstErr
}

func (p *Publisher) readEndpoint(ctx context.Context, e *rpc.Endpoint, lanes []*walletLane) (*chainState, error) {
	tip, price := rpc.NewCall("eth_maxPriorityFeePerGas"), rpc.NewCall("eth_gasPrice")
	calls := []*rpc.Call{tip, price}
	perLane := make([]struct{ nonce, pending, balance *rpc.Call }, len(lanes))
	anchors := map[uint64]*rpc.Call{}
	for i, w := range lanes {
		asked := &perLane[i]
		asked.nonce = rpc.NewCall("eth_getTransactionCount", w.address, "latest")
		asked.pending = rpc.NewCall("eth_getTransactionCount", w.address, "pending")
		asked.balance = rpc.NewCall("eth_getBalance", w.address, "latest")
		calls = append(calls, asked.nonce, asked.pending, asked.balance)
		if !w.isNew() && anchors[w.Anchor.Number] == nil {
			anchors[w.Anchor.Number] = proof.HeaderCall(w.Anchor.Number)
			calls = append(calls, anchors[w.Anchor.Number])
		}
	}
	view, err := p.Observer.View(ctx, e, calls...)
	if err != nil {
		return nil, err
	}
	state := &chainState{View: view, market: lane.Market{Head: uint64(view.Head.Number), BaseFee: view.Head.BaseFee.ToInt()}}
	if state.market.Tip, err = suggestedTip(state.market.BaseFee, tip, price); err != nil {
		return nil, unreadable(e, err)
	}
	for i, w := range lanes {
		nonce, nonceErr := perLane[i].nonce.Value[hexutil.Uint64]()
		pending, _ := perLane[i].pending.Value[hexutil.Uint64]() // not every node has a pool
		balance, balanceErr := perLane[i].balance.Value[hexutil.Big]()
		if err := cmp.Or(nonceErr, balanceErr); err != nil {
			return nil, unreadable(e, err)
		}
		state.accounts = append(state.accounts, lane.Account{Nonce: uint64(nonce), Pending: uint64(max(nonce, pending)), Balance: balance.ToInt()})
		if w.isNew() {
			continue
		}
		switch header, err := anchors[w.Anchor.Number].Maybe[proof.Header](); {
		case err != nil && rpc.Rejection(err) == nil:
			return nil, err
		case err == nil && header == nil && w.Anchor.Number > state.market.Head+maxLag:
			state.changed = problem.Refused("%s is at block %d, and block %d was final: %w", e.Origin(), state.market.Head, w.Anchor.Number, errChainChanged)
		case header != nil && header.Hash != common.HexToHash(w.Anchor.Hash):
			state.changed = problem.Refused("%s has another block %d than the one that was final: %w", e.Origin(), w.Anchor.Number, errChainChanged)
		}
	}
	return state, nil
}

// maxLag is how many blocks behind a final one a node may be, and still be taken for merely slow.
const maxLag = 128

func unreadable(e *rpc.Endpoint, err error) error {
	if rpc.Rejection(err) == nil {
		return err
	}
	return problem.Unreachable("%s cannot give fees, nonces and balances: %s", e.Origin(), err.Error())
}

func suggestedTip(baseFee *big.Int, tip, price *rpc.Call) (*big.Int, error) {
	if suggested, err := tip.Value[hexutil.Big](); err == nil && baseFee != nil {
		return suggested.ToInt(), nil
	}
	whole, err := price.Value[hexutil.Big]()
	if err != nil || baseFee == nil {
		return whole.ToInt(), err
	}
	return slices.MaxFunc([]*big.Int{new(big.Int).Sub(whole.ToInt(), baseFee), common.Big1}, (*big.Int).Cmp), nil
}

// look reads the chain, and stops the target if it is not the chain that the lanes were on.
func (r *round) look(ctx context.Context) {
	state, err := r.readChain(ctx, r.lanes)
	if err != nil {
		r.trouble = err
		return
	}
	if r.last.head != state.market.Head {
		r.last.head, r.last.grew = state.market.Head, r.now
	}
	resumed := r.paused == nil && slices.ContainsFunc(r.lanes, func(w *walletLane) bool { return w.Forked })
	for i, w := range r.lanes {
		w.account = state.accounts[i]
		switch {
		case state.changed == nil:
			w.Forked = false
		case resumed:
			w.Reanchor(state.final(), w.account, r.now)
		default:
			w.Forked = true
		}
	}
	if state.changed == nil || resumed {
		r.chain = state
		return
	}
	r.trouble = fmt.Errorf("%w; %w", state.changed, errResume)
	if r.paused == nil {
		reason := text.Error(state.changed) + "."
		r.pause(nil, reason)
		r.batch.Docs = append(r.batch.Docs, port.FindingDoc(job.Finding{
			Key: FindingChainChanged + "/" + r.Target, Code: FindingChainChanged, At: r.now,
			Summary: "Target " + r.Target + " is paused. " + reason + " Jobs that were done may be undone.",
		}))
	}
}

var errResume = errors.New("correct rpc, or resume the target to accept the chain as it is")

func (r *round) conditions(w *walletLane) lane.Conditions {
	return lane.Conditions{Policy: r.Policy, Market: r.chain.market, Account: w.account, Now: r.now, Coin: r.Coin}
}
