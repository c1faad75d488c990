package evm_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/ethclient"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/evm"
	"github.com/indoubt/indoubt/adapters/evm/proof"
	"github.com/indoubt/indoubt/adapters/evm/wallet"
	"github.com/indoubt/indoubt/adapters/sandbox/chain"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	"github.com/indoubt/indoubt/adapters/store"
	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
)

const (
	passphrase = "correct horse"
	sendRaw    = "eth_sendRawTransaction"
	getReceipt = "eth_getTransactionReceipt"
	// outsider is a funded key that no rig has as a wallet.
	outsider = chain.Funded - 1
)

// must ends the test binary on a failure of the rig itself.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startChain(t *testing.T, o chain.Options) *chain.Chain {
	c := must(chain.Start(o))
	t.Cleanup(func() { _ = c.Close() })
	c.Commit() // go-ethereum has no transaction index until it has a block
	return c
}

func forward(t *testing.T, url string) *fault.Proxy {
	proxy := must(fault.Forward(url))
	t.Cleanup(proxy.Close)
	return proxy
}

// node is what a scenario needs of a chain, whoever made it.
type node struct {
	url      string
	client   *ethclient.Client
	mine     func(blocks int)
	dropPool func()
}

// rig is a publisher, its store and an operator, in front of a node behind a fault proxy. Its clock moves only in pass.
type rig struct {
	node
	t       *testing.T
	chain   *chain.Chain // nil on another node
	proxy   *fault.Proxy
	config  evm.Config
	options evm.Options
	store   *store.Store
	clock   atomic.Int64
	target  port.Target
	console *console.Console
	open    int
	err     error // of the last pass
}

func newRig(t *testing.T, wallets ...int) *rig { return newRigWith(t, chain.Options{}, wallets...) }

func newRigWith(t *testing.T, o chain.Options, wallets ...int) *rig {
	t.Parallel()
	c := startChain(t, o)
	r := newRigOn(t, node{c.URL, c.Client, c.Mine, c.DropPool}, wallets...)
	r.chain = c
	return r
}

func newRigOn(t *testing.T, n node, wallets ...int) *rig {
	r := &rig{node: n, t: t, proxy: forward(t, n.url)}
	r.clock.Store(time.Now().Add(-time.Minute).UnixMilli())
	r.config = evm.Config{RPC: []string{r.proxy.URL()}, ChainID: chain.ID, Finality: proof.Depth(3)}
	r.options = evm.Options{Keystores: t.TempDir(), LightKeys: true, Passphrase: func() (string, error) { return passphrase, nil }}
	r.useStore(store.Options{Memory: true})
	for _, n := range wallets {
		must(r.keys().Add(chain.Key(n), passphrase))
	}
	return r
}

func (r *rig) useStore(o store.Options) {
	o.Clock = func() time.Time { return time.UnixMilli(r.clock.Load()) }
	r.store = adaptertest.OpenStore(r.t, o)
	r.options.Store = r.store
	r.restart()
}

// restart replaces the publisher with one that knows nothing but the store.
func (r *rig) restart() {
	r.target = must(evm.New("chain", r.config, r.options))
	system := console.NewSystem(console.Options{Store: r.store, Targets: r.targets()})
	r.console = system.Console(console.Session{Actor: job.Actor{Name: "operator", Role: job.Admin}})
}

func (r *rig) targets() port.Targets { return port.Targets{All: []*port.Target{new(r.target)}} }

func (r *rig) keys() wallet.Folder { return must(evm.Publisher(r.target)).Keys }

func (r *rig) wait(d time.Duration) { r.clock.Add(d.Milliseconds()) }

// pass lets a second go by, and makes one pass.
func (r *rig) pass() {
	r.wait(time.Second)
	var activity port.Activity
	activity, r.err = r.target.Driver.Pass(r.t.Context())
	r.open = activity.Open
}

func (r *rig) passes(n int) {
	for range n {
		r.pass()
	}
}

// run makes passes, with a block after each.
func (r *rig) run(blocks int) {
	for range blocks {
		r.pass()
		r.mine(1)
	}
	r.pass()
}

// runUntil runs until each key's job is in the state.
func (r *rig) runUntil(state job.State, keys ...string) {
	r.t.Helper()
	for range 60 {
		if r.pass(); !slices.ContainsFunc(keys, func(key string) bool { return r.job(key).State != state }) {
			return
		}
		r.mine(1)
	}
	for _, key := range keys {
		r.expect(key, state, r.job(key).BlockerCode())
	}
}

// landOnce runs until each job is done, and a while longer, and checks that each had one effect.
func (r *rig) landOnce(keys ...string) {
	r.t.Helper()
	r.runUntil(job.Done, keys...)
	r.wait(time.Minute)
	r.run(2)
	for _, key := range keys {
		r.expectEffects(key, 1)
	}
}

// jobFor is the job that counts one effect for the key. Further fields start with a comma.
func jobFor(key, further string) string {
	return fmt.Sprintf(`{"key":%q,"to":%q,"data":"%#x"%s}`, key, chain.Counter.Hex(), chain.CountData(key), further)
}

func createFields(key string) string {
	return fmt.Sprintf(`,"operation":"create","exists":{"data":"%#x"},"event":{"topics":[%q,%q]}`, chain.ReadData(key), chain.Counted, chain.Topic(key))
}

func (r *rig) submit(payload string) native.Receipt {
	return must(r.console.Enqueue(r.t.Context(), "chain", []native.Item{{Payload: []byte(payload)}}))[0]
}

func (r *rig) enqueueJob(payload string) {
	r.t.Helper()
	if receipt := r.submit(payload); receipt.Err != nil {
		r.t.Fatal(receipt.Err)
	}
	r.wait(time.Millisecond)
}

func (r *rig) enqueue(keys ...string) {
	r.t.Helper()
	for _, key := range keys {
		r.enqueueJob(jobFor(key, ""))
	}
}

func manyKeys(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprint("job-", i)
	}
	return keys
}

func (r *rig) job(key string) *job.Job {
	loaded := r.store.Jobs(job.NativeQueue).Load(r.t.Context(), []job.ID{job.EffectID("chain", key)})[0]
	return new(must(loaded.Value, loaded.Err))
}

func (r *rig) expect(key string, state job.State, code job.Code) *job.Job {
	r.t.Helper()
	j := r.job(key)
	if j.State != state || j.BlockerCode() != code {
		r.t.Fatalf("%s is %s (%s), want %s (%s); error %q, verdict %+v, last pass: %v", key, j.State, j.BlockerCode(), state, code, j.Error, j.Verdict, r.err)
	}
	return j
}

// expectEffects asks the chain itself, past the proxy.
func (r *rig) expectEffects(key string, want int64) {
	r.t.Helper()
	word := must(r.client.CallContract(r.t.Context(), ethereum.CallMsg{To: &chain.Counter, Data: chain.ReadData(key)}, nil))
	if got := common.BytesToHash(word).Big().Int64(); got != want {
		r.t.Fatalf("%s had %d effects on chain, want %d", key, got, want)
	}
}

func (r *rig) expectNonce(key int, want uint64) {
	r.t.Helper()
	if got := must(r.client.PendingNonceAt(r.t.Context(), chain.Address(key))); got != want {
		r.t.Fatalf("wallet %d has used %d nonces, want %d", key, got, want)
	}
}

func expectText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Fatalf("%q does not say %q", got, part)
		}
	}
}

// try takes an action through the operator's gate.
func (r *rig) try(request action.Request) error {
	plan, err := r.console.Plan(r.t.Context(), request)
	if err != nil {
		return err
	}
	if refusals := plan.Refusals(); len(refusals) > 0 {
		return fmt.Errorf("refused: %v", refusals)
	}
	report, err := r.console.Apply(r.t.Context(), plan, action.Confirmation{Phrase: plan.Phrase(), Reason: "test"}, nil)
	if err != nil {
		return err
	}
	return report.Err()
}

func (r *rig) act(a job.Action, key string) {
	r.t.Helper()
	if err := r.try(action.Request{Action: a, Jobs: []job.Job{*r.job(key)}}); err != nil {
		r.t.Fatalf("%s %s: %v", a, key, err)
	}
}

// scope pauses or resumes wallets, or with none the target.
func (r *rig) scope(a job.Action, wallets ...int) {
	r.t.Helper()
	scope := action.Scope{Target: "chain"}
	for _, n := range wallets {
		scope.Wallet = chain.Address(n).Hex()
	}
	if err := r.try(action.Request{Action: a, Scope: scope}); err != nil {
		r.t.Fatalf("%s %s: %v", a, scope, err)
	}
}

func (r *rig) wallet(key int) job.Wallet {
	wallets := must(r.console.Wallets(r.t.Context()))
	return wallets[slices.IndexFunc(wallets, func(w job.Wallet) bool { return w.Address == chain.Address(key).Hex() })]
}

func (r *rig) findings() (codes []string) {
	for _, f := range must(port.ReadAll[job.Finding](r.t.Context(), r.store, port.KindFinding, "")) {
		codes = append(codes, f.Code)
	}
	return codes
}

// capture records the transactions that reach the proxy, before any later rule acts on them.
func (r *rig) capture() func() []*types.Transaction {
	var sent atomic.Pointer[[]*types.Transaction]
	sent.Store(new([]*types.Transaction))
	r.proxy.Always(fault.RPC(sendRaw), func(request fault.Request, next fault.Next) fault.Response {
		for _, call := range request.Calls() {
			sent.Store(new(append(*sent.Load(), sentTx(call))))
		}
		return next(request)
	})
	return func() []*types.Transaction { return *sent.Load() }
}

func sentTx(call fault.Message) *types.Transaction {
	var params []hexutil.Bytes
	tx := new(types.Transaction)
	if json.Unmarshal(call.Params, &params) != nil || tx.UnmarshalBinary(params[0]) != nil {
		panic("not a transaction")
	}
	return tx
}

// answer replaces the replies to a method, after the node has acted.
func answer(proxy *fault.Proxy, method string, edit func(call, reply fault.Message) fault.Message) *fault.Rule {
	return proxy.Always(fault.RPC(method), fault.RewriteReplies(func(call, reply fault.Message) fault.Message {
		if call.Method != method {
			return reply
		}
		return edit(call, reply)
	}))
}

func result(value string) func(_, reply fault.Message) fault.Message {
	return func(_, reply fault.Message) fault.Message {
		reply.Result, reply.Error = json.RawMessage(value), nil
		return reply
	}
}

func failure(code int, text string) func(call, _ fault.Message) fault.Message {
	return func(call, _ fault.Message) fault.Message { return call.Failure(code, text) }
}

// edited changes a result that is an object.
func edited(edit func(object map[string]any)) func(_, reply fault.Message) fault.Message {
	return func(_, reply fault.Message) fault.Message {
		var object map[string]any
		if json.Unmarshal(reply.Result, &object) == nil && object != nil {
			edit(object)
			reply.Result = must(json.Marshal(object))
		}
		return reply
	}
}

// hideIndex makes the node forget where every transaction is.
func hideIndex(proxy *fault.Proxy) {
	answer(proxy, getReceipt, result("null"))
	answer(proxy, "eth_getTransactionByHash", result("null"))
}
