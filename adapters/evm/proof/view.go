package proof

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/indoubt/indoubt/adapters/evm/rpc"
	"github.com/indoubt/indoubt/core/problem"
)

// Finality is the rule that picks the final block. The zero value is the node's "finalized" tag.
type Finality struct {
	safe  bool
	depth uint64
}

// Depth is the rule by which a block is final once it has that many confirmations, its own included.
func Depth(blocks uint64) Finality { return Finality{depth: max(blocks, 1)} }

// UnmarshalText reads "finalized", "safe" or a depth.
func (f *Finality) UnmarshalText(spelling []byte) error {
	word := strings.ToLower(strings.TrimSpace(string(spelling)))
	depth, err := strconv.ParseUint(word, 10, 32)
	switch {
	case word == "finalized", word == "safe":
		*f = Finality{safe: word == "safe"}
	case err == nil:
		*f = Depth(depth)
	default:
		return fmt.Errorf(`%q is not a finality rule: write "finalized", "safe" or a depth in blocks`, spelling)
	}
	return nil
}

func (f Finality) String() string {
	switch {
	case f.depth > 0:
		return "depth " + strconv.FormatUint(f.depth, 10)
	case f.safe:
		return "safe"
	}
	return "finalized"
}

// Header is the little of a block that is the same on every chain. Its hash is the
// node's word: chains add header fields of their own, so it cannot be recomputed.
type Header struct {
	Number   hexutil.Uint64 `json:"number"`
	Hash     common.Hash    `json:"hash"`
	Parent   common.Hash    `json:"parentHash"`
	Time     hexutil.Uint64 `json:"timestamp"`
	GasLimit hexutil.Uint64 `json:"gasLimit"`
	BaseFee  *hexutil.Big   `json:"baseFeePerGas"` // nil on a chain without a fee market
}

// Ref names the block.
func (h *Header) Ref() BlockRef { return BlockRef{uint64(h.Number), h.Hash} }

// HeaderCall asks for the canonical block at a height, without its transactions' bodies.
func HeaderCall(number uint64) *rpc.Call {
	return rpc.NewCall("eth_getBlockByNumber", hexutil.Uint64(number), false)
}

// View is one endpoint's chain at one moment. All that is observed in it is measured against its final block.
type View struct {
	Endpoint    *rpc.Endpoint
	Head, Final Header
	byTag       bool
}

// Stalled reports whether the node's own final block is over an hour behind its head.
func (v *View) Stalled() bool {
	const hour = 3600
	return v.byTag && v.Final.Number > 0 && v.Head.Time > v.Final.Time+hour
}

// View resolves the finality rule on an endpoint, and makes the further calls in the same round trip.
func (o *Observer) View(ctx context.Context, e *rpc.Endpoint, further ...*rpc.Call) (*View, error) {
	head := rpc.NewCall("eth_getBlockByNumber", "latest", false)
	final, calls := head, []*rpc.Call{head}
	if o.finality.depth == 0 {
		final = rpc.NewCall("eth_getBlockByNumber", o.finality.String(), false)
		calls = append(calls, final)
	}
	if err := o.pool.Ask(ctx, e, append(calls, further...)...); err != nil {
		return nil, err
	}
	view := &View{Endpoint: e, byTag: o.finality.depth == 0}
	var err error
	if view.Head, err = head.Value[Header](); err != nil || view.Head.Hash == (common.Hash{}) {
		return nil, problem.Unreachable("%s does not serve its latest block: %s", e.Origin(), reason(err))
	}
	if o.finality.depth > 1 {
		height := uint64(view.Head.Number)
		final = HeaderCall(height - min(o.finality.depth-1, height))
		e.Do(ctx, final)
	}
	if view.Final, err = final.Value[Header](); err != nil || view.Final.Hash == (common.Hash{}) {
		unserved := problem.Unreachable("%s does not serve the final block (%s): %s", e.Origin(), o.finality, reason(err))
		if o.finality.depth == 0 && (final.Err == nil || rpc.Rejection(err) != nil) {
			unserved.Next = "if the chain has no such tag, set finality to a depth in blocks"
		}
		return nil, unserved
	}
	if view.Final.Number > view.Head.Number {
		view.Head = view.Final // two backends answered
	}
	return view, nil
}

func reason(err error) string {
	if err == nil {
		return "it has no hash"
	}
	return err.Error()
}
