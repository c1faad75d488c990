package demo

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/indoubt/indoubt/adapters/evm"
	"github.com/indoubt/indoubt/adapters/sandbox/chain"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
)

const (
	wallets = 4
	// depth is how many blocks make a transaction final under the demo's configuration.
	depth = 3
)

// A mishap is what the worker's route does to a transaction, for as long as the demo runs.
type mishap int

const (
	unharmed mishap = iota
	unseen          // it reaches the chain, but no answer about it comes back
	lost            // these bytes never reach the chain; a bump or a cancel has others
)

// brokenRoute remembers the mishap of each transaction, by hash.
type brokenRoute struct {
	sync.Mutex
	next    mishap // for transactions that it has not met yet
	mishaps map[string]mishap
}

func (d *Demo) playChain(ctx context.Context) error {
	publisher, err := evm.Publisher(*d.worker.Targets.Named(toChain))
	if err != nil {
		return err
	}
	keys := publisher.Keys
	keys.Light = true
	route := &brokenRoute{mishaps: map[string]mishap{}}
	d.workerRPC.Always(fault.Any, route.carry)
	for n := range wallets {
		if _, err := keys.Add(chain.Key(n), passphrase); err != nil {
			return err
		}
	}
	for _, s := range []struct {
		jobs   int
		mishap mishap
	}{{4, unharmed}, {2, unseen}, {1, lost}, {0, unharmed}} {
		route.Lock()
		route.next = s.mishap
		route.Unlock()
		err := d.send(ctx, toChain, s.jobs)
		d.Chain.Mine(depth)
		if err = errors.Join(err, d.pass(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// carry passes each call on by itself, so that one mishap does not touch the rest of a batch.
func (b *brokenRoute) carry(r fault.Request, next fault.Next) fault.Response {
	calls := r.Calls()
	if !slices.ContainsFunc(calls, func(call fault.Message) bool { return b.of(call) != unharmed }) {
		return next(r)
	}
	var replies []json.RawMessage
	for _, call := range calls {
		mishap, single := b.of(call), r
		single.Body, _ = json.Marshal(call) // it was decoded from JSON
		var reply []byte
		if mishap != lost {
			reply = next(single).Body
		}
		if mishap != unharmed {
			reply, _ = json.Marshal(call.Failure(-32603, "upstream timed out"))
		}
		replies = append(replies, reply)
	}
	body := replies[0]
	if r.Body[0] == '[' {
		body, _ = json.Marshal(replies)
	}
	return fault.Status(http.StatusOK, string(body), "Content-Type", "application/json")(r, next)
}

func (b *brokenRoute) of(call fault.Message) mishap {
	var params []any
	_ = json.Unmarshal(call.Params, &params) // a call without any names no transaction
	if len(params) == 0 {
		return unharmed
	}
	first, _ := params[0].(string)
	b.Lock()
	defer b.Unlock()
	if call.Method != "eth_sendRawTransaction" {
		if b.mishaps[strings.ToLower(first)] == unseen {
			return unseen
		}
		return unharmed
	}
	signed, _ := hexutil.Decode(first)
	hash := crypto.Keccak256Hash(signed).Hex()
	if _, met := b.mishaps[hash]; !met {
		b.mishaps[hash] = b.next
	}
	return b.mishaps[hash]
}
