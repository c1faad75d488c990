package rpc

import (
	"context"
	"errors"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

// Pool is the endpoints of one chain.
type Pool struct {
	chainID   uint64
	endpoints []*Endpoint
}

// NewPool does no I/O. The transports are in order of preference.
func NewPool(chainID uint64, now func() time.Time, transports ...Transport) *Pool {
	pool := &Pool{chainID: chainID}
	for _, transport := range transports {
		pool.endpoints = append(pool.endpoints, &Endpoint{transport: transport, now: now})
	}
	return pool
}

// ChainID is the configured one.
func (p *Pool) ChainID() uint64 { return p.chainID }

// Endpoints returns them all, the healthy ones first.
func (p *Pool) Endpoints() []*Endpoint {
	var healthy, failing []*Endpoint
	for _, e := range p.endpoints {
		if e.Healthy() {
			healthy = append(healthy, e)
		} else {
			failing = append(failing, e)
		}
	}
	return append(healthy, failing...)
}

// ErrWrongChain is in the chain of an error about an endpoint that serves another chain.
var ErrWrongChain = errors.New("is on the wrong chain")

// Ask makes the calls on one endpoint, and checks its chain id along with them,
// since a URL can be repointed at any time. After an error no call has a result.
func (p *Pool) Ask(ctx context.Context, e *Endpoint, calls ...*Call) error {
	chainID := NewCall("eth_chainId")
	e.Do(ctx, append([]*Call{chainID}, calls...)...)
	id, err := chainID.Value[hexutil.Uint64]()
	switch {
	case Rejection(err) != nil:
		err = problem.Unreachable("%s does not tell its chain id: %s", e.Origin(), err.Error())
	case err == nil && uint64(id) != p.chainID:
		err = problem.BadInput("%s %w: it has id %d, not %d", e.Origin(), ErrWrongChain, uint64(id), p.chainID).
			Then("correct rpc or chain_id")
	}
	if err != nil {
		fail(calls, err)
	}
	return err
}

// Do makes reading calls. Those that one endpoint does not answer go to the next.
func (p *Pool) Do(ctx context.Context, calls ...*Call) {
	for _, e := range p.Endpoints() {
		if len(calls) == 0 {
			return
		}
		_ = p.Ask(ctx, e, calls...) // each call has the error too
		calls = slices.DeleteFunc(slices.Clone(calls), func(c *Call) bool {
			return c.Err == nil || Rejection(c.Err).Reverted()
		})
	}
}

// Balances returns each account's latest balance, in wei.
func (p *Pool) Balances(ctx context.Context, accounts []common.Address) []port.Result[*big.Int] {
	return readLatest(ctx, p, "eth_getBalance", accounts, func(wei hexutil.Big) *big.Int { return wei.ToInt() })
}

// Nonces returns the number of each account's mined transactions. It is a hint, never evidence.
func (p *Pool) Nonces(ctx context.Context, accounts []common.Address) []port.Result[uint64] {
	return readLatest(ctx, p, "eth_getTransactionCount", accounts, func(n hexutil.Uint64) uint64 { return uint64(n) })
}

// Message is the argument of eth_call.
type Message struct {
	To   common.Address `json:"to"`
	Data hexutil.Bytes  `json:"data"`
}

// Read returns what each message returns at the latest block. For one that reverts, see Rejection and Error.RevertData.
func (p *Pool) Read(ctx context.Context, messages []Message) []port.Result[[]byte] {
	return readLatest(ctx, p, "eth_call", messages, func(data hexutil.Bytes) []byte { return data })
}

func readLatest[Arg, Wire, T any](ctx context.Context, p *Pool, method string, args []Arg, convert func(Wire) T) []port.Result[T] {
	calls := make([]*Call, len(args))
	for i, arg := range args {
		calls[i] = NewCall(method, arg, "latest")
	}
	p.Do(ctx, calls...)
	results := make([]port.Result[T], len(calls))
	for i, call := range calls {
		var wire Wire
		if wire, results[i].Err = call.Value[Wire](); results[i].Err == nil {
			results[i].Value = convert(wire)
		}
	}
	return results
}
