package sim

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math/big"
	"net/http"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/params"

	"github.com/indoubt/indoubt/adapters/sandbox/model"
	"github.com/indoubt/indoubt/adapters/webclient"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
)

// endpoint is a URL with a load balancer behind it: the next request may reach a backend with another flaw.
type endpoint struct {
	world   *chain
	process *process
	origin  string
}

func (e *endpoint) Origin() string { return e.origin }

type rpcCall struct {
	ID     int
	Method string
	Params []json.RawMessage
}

type object = map[string]any

var errNoAnswer = problem.Unreachable("no answer: timed out")

func (e *endpoint) Do(_ context.Context, r webclient.Request) (webclient.Response, error) {
	s := e.world.schedule
	body := r.Body
	if body[0] != '[' {
		body = slices.Concat([]byte("["), body, []byte("]"))
	}
	var calls []rpcCall
	must(0, json.Unmarshal(body, &calls))
	sending := calls[0].Method == "eth_sendRawTransaction"
	if !s.calm && s.dice.IntN(3) == 0 {
		e.world.disturb(false)
	}
	if sending && !e.process.boundary() || s.happens(3, "endpoint unreachable") {
		return webclient.Response{}, errNoAnswer
	}
	node := e.world.backend(e.origin)
	var replies []object
	for _, call := range calls {
		result, err := node.answer(call)
		if err != nil {
			replies = append(replies, object{"id": call.ID, "error": object{"code": -32000, "message": err.Error()}})
		} else if !s.happens(1, "batch entry lost") {
			replies = append(replies, object{"id": call.ID, "result": result})
		}
	}
	if sending && (!e.process.boundary() || s.happens(20, "reply lost")) {
		return webclient.Response{}, errNoAnswer
	}
	slices.Reverse(replies)
	return webclient.Response{Status: http.StatusOK, Body: must(json.Marshal(append([]object{}, replies...)))}, nil
}

// backend is the chain as one node tells it.
type backend struct {
	*ledger
	tagged   history // for "latest" and "finalized"
	numbered history // for everything that is asked by number or hash
	flaw
}

// flaw is what is wrong with a backend.
type flaw struct {
	lag                             int
	onDeadFork, noIndex, silentZero bool
}

// backend picks the node behind an endpoint. One tends to serve several requests in a row.
func (w *chain) backend(origin string) *backend {
	if s := w.schedule; s.calm || s.dice.IntN(4) == 0 {
		var f flaw
		switch {
		case w.deadFork != nil && s.happens(40, "node on a dead fork"):
			f.onDeadFork = true
		case s.happens(10, "node lags"):
			f.lag = 1 + s.dice.IntN(4)
		default:
			f.noIndex, f.silentZero = s.happens(25, "null receipts"), s.happens(25, "silent zero nonce")
		}
		w.flaws[origin] = f
	}
	b := &backend{ledger: w.ledger, flaw: w.flaws[origin]}
	b.tagged = w.blocks[:max(len(w.blocks)-b.lag, 1)]
	if b.numbered = b.tagged; b.onDeadFork {
		b.numbered = w.deadFork
	}
	return b
}

func arg[T any](call rpcCall, n int) (value T) {
	must(0, json.Unmarshal(call.Params[n], &value))
	return value
}

// upTo returns the chain as far as the block that an argument names, or nil if the backend has no such block.
func (b *backend) upTo(name json.RawMessage) history {
	var number hexutil.Uint64
	switch tag := string(bytes.Trim(name, `"`)); {
	case tag == "latest", tag == "pending":
		return b.tagged
	case tag == "finalized":
		return b.tagged[:min(b.final+1, len(b.tagged))]
	case json.Unmarshal(name, &number) != nil: // a hash, bare or in an object
		return b.numbered[:1+slices.IndexFunc(b.numbered, func(k *block) bool { return bytes.Contains(name, []byte(k.hash.Hex())) })]
	case int(number) < len(b.numbered):
		return b.numbered[:number+1]
	}
	return nil
}

var errNoBlock = errors.New("header not found")

func (b *backend) answer(call rpcCall) (any, error) {
	switch call.Method {
	case "eth_chainId":
		return hexutil.Uint64(chainID), nil
	case "eth_blockNumber":
		return hexutil.Uint64(len(b.tagged) - 1), nil
	case "eth_gasPrice", "eth_maxPriorityFeePerGas":
		return hexutil.Uint64(params.GWei), nil
	case "eth_getBalance":
		return hexutil.Uint64(10 * params.Ether), nil
	case "eth_getCode":
		return "0x", nil
	case "eth_estimateGas":
		if b.schedule.happens(5, "estimate reverts") {
			return nil, errors.New("execution reverted")
		}
		return hexutil.Uint64(params.TxGas), nil
	case "eth_getTransactionCount":
		return b.nonce(arg[common.Address](call, 0), call.Params[1])
	case "eth_call":
		if h := b.upTo(call.Params[1]); len(h) > 0 {
			return common.BigToHash(big.NewInt(int64(h.effects(string(arg[struct{ Data hexutil.Bytes }](call, 0).Data))))), nil
		}
		return nil, errNoBlock
	case "eth_getBlockByNumber":
		return describeBlock(b.upTo(call.Params[0]), arg[bool](call, 1)), nil
	case "eth_getBlockReceipts":
		return receipts(b.upTo(call.Params[0])), nil
	case "eth_getTransactionReceipt", "eth_getTransactionByHash":
		return b.find(arg[common.Hash](call, 0), call.Method == "eth_getTransactionByHash"), nil
	case "eth_sendRawTransaction":
		return b.take(arg[hexutil.Bytes](call, 0))
	}
	panic("the model chain has no method " + call.Method)
}

func (b *backend) nonce(of common.Address, at json.RawMessage) (any, error) {
	switch h := b.upTo(at); {
	case len(h) == 0:
		return nil, errNoBlock
	case string(at) == `"pending"`:
		return hexutil.Uint64(b.pendingNonce(h, of)), nil
	case b.silentZero && string(at) != `"latest"`:
		return "0x0", nil
	default:
		return hexutil.Uint64(h.nonce(of)), nil
	}
}

func describeBlock(h history, full bool) object {
	if len(h) == 0 {
		return nil
	}
	last := h[len(h)-1]
	txs := make([]any, len(last.txs))
	for i, tx := range last.txs {
		if txs[i] = tx.Hash(); full {
			fields := object{"from": tx.from}
			must(0, json.Unmarshal(must(tx.MarshalJSON()), &fields))
			txs[i] = fields
		}
	}
	return object{
		"number": hexutil.Uint64(len(h) - 1), "hash": last.hash, "parentHash": last.parent,
		"timestamp": hexutil.Uint64(last.time), "baseFeePerGas": hexutil.Uint64(last.baseFee), "transactions": txs,
	}
}

// receipts returns those of the last block.
func receipts(h history) (all []object) {
	if len(h) == 0 {
		return nil
	}
	last := h[len(h)-1]
	for _, tx := range last.txs {
		status := map[bool]string{false: "0x0", true: "0x1"}[tx.succeeded]
		all = append(all, object{"transactionHash": tx.Hash(), "blockHash": last.hash, "blockNumber": hexutil.Uint64(len(h) - 1), "status": status})
	}
	return all
}

// find returns a receipt, which has all that is read of a mined transaction too.
func (b *backend) find(hash common.Hash, orPooled bool) object {
	for n, k := range b.numbered {
		if i := slices.IndexFunc(k.txs, func(tx included) bool { return tx.Hash() == hash }); i >= 0 && !b.noIndex {
			return receipts(b.numbered[:n+1])[i]
		}
	}
	if orPooled && slices.ContainsFunc(b.pool, func(tx signed) bool { return tx.Hash() == hash }) {
		return object{"hash": hash}
	}
	return nil
}

var rejections = []string{
	"nonce too low", "transaction underpriced", "insufficient funds", "txpool is full", "intrinsic gas too low",
	"upstream \x1b[2J https://node.example/" + model.Secret + " failed",
}

func (b *backend) take(raw []byte) (any, error) {
	s, tx := b.schedule, signed{Transaction: new(types.Transaction)}
	must(0, tx.UnmarshalBinary(raw))
	if i := slices.IndexFunc(b.leaked, func(old signed) bool { return old.Hash() == tx.Hash() }); i >= 0 {
		tx = b.leaked[i]
	} else {
		tx.from = must(types.Sender(signer, tx.Transaction))
		b.leaked = append(b.leaked, tx)
	}
	if len(tx.Data()) > 0 {
		s.checkWrittenAhead(string(tx.Data()), func(a job.Attempt) bool { return a.Claims["hash"] == tx.Hash().Hex() })
	}
	s.log("nonce %d leaves, for %q", tx.Nonce(), tx.Data())
	var err error
	if !s.happens(20, "request lost") {
		err = b.admit(tx)
	}
	if s.happens(20, "error after forwarding") {
		err = errors.New(rejections[s.dice.IntN(len(rejections))])
	}
	return tx.Hash(), err
}
