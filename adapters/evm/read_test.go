package evm_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/evm"
	"github.com/indoubt/indoubt/adapters/evm/proof"
	"github.com/indoubt/indoubt/adapters/evm/rpc"
	"github.com/indoubt/indoubt/adapters/sandbox/chain"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

// reader is a prover with no store, as an attached queue uses it.
type reader struct {
	*chain.Chain
	t      *testing.T
	proxy  *fault.Proxy
	prover port.Prover
}

func newReader(t *testing.T) *reader {
	t.Parallel()
	r := &reader{Chain: startChain(t, chain.Options{}), t: t}
	r.proxy = forward(t, r.URL)
	r.use(proof.Depth(3), r.proxy.URL())
	return r
}

func (r *reader) use(finality proof.Finality, urls ...string) {
	r.prover = must(evm.New("chain", evm.Config{RPC: urls, ChainID: chain.ID, Finality: finality, Explorer: "https://scan.example/"}, evm.Options{})).Prover
}

// create signs a transaction for the key without sending it, and returns the question about it.
func (r *reader) create(key string) (*types.Transaction, *proof.Query) {
	tx := must(r.Sign(chain.Tx{To: chain.Counter, Data: chain.CountData(key)}))
	return tx, &proof.Query{
		ChainID: chain.ID, Operation: proof.Create, Signer: new(chain.Address(0)), Nonce: new(tx.Nonce()), Hashes: []common.Hash{tx.Hash()},
		Since:  time.Now(),
		Events: []proof.Event{{Emitter: chain.Counter, Topics: []*common.Hash{&chain.Counted, new(chain.Topic(key))}, Words: map[int]common.Hash{0: {31: 1}}}},
		Effect: &proof.EffectCheck{To: chain.Counter, Data: chain.ReadData(key), AbsentIfZero: true},
	}
}

func (r *reader) send(tx *types.Transaction) {
	if err := r.Client.SendTransaction(r.t.Context(), tx); err != nil {
		r.t.Fatal(err)
	}
}

func (r *reader) landed(key string) *proof.Query {
	tx, q := r.create(key)
	r.send(tx)
	r.Mine(3)
	return q
}

// displaced is a create whose nonce went to another transaction.
func (r *reader) displaced(key string) (*proof.Query, common.Hash) {
	_, q := r.create(key)
	other := must(r.Send(chain.Tx{To: chain.Address(1)}))
	r.Mine(3)
	return q, other.Hash()
}

func (r *reader) verdicts(queries ...*proof.Query) []job.Verdict {
	inquiries := make([]port.Inquiry, len(queries))
	for i, q := range queries {
		inquiries[i].Subject = q.Subject("chain")
	}
	verdicts := make([]job.Verdict, len(queries))
	for i, fetched := range r.prover.Fetch(r.t.Context(), inquiries) {
		verdicts[i] = r.prover.Verify(inquiries[i].Subject, fetched.Value)
	}
	return verdicts
}

func (r *reader) expect(q *proof.Query, conclusion job.Conclusion, outcome string, says ...string) job.Verdict {
	r.t.Helper()
	v := r.verdicts(q)[0]
	if v.Conclusion != conclusion || v.Outcome != outcome {
		r.t.Fatalf("got %s (%s): %s; want %s (%s)", v.Conclusion, v.Outcome, v.Summary, conclusion, outcome)
	}
	expectText(r.t, v.Summary, says...)
	return v
}

func TestProverConforms(t *testing.T) {
	r := newReader(t)
	landed := r.landed("a")
	_, absent := r.create("b")
	writes := r.proxy.Always(fault.RPC(sendRaw), fault.Pass())
	adaptertest.Prover(t, adaptertest.ProverCase{Prover: r.prover, Landed: landed.Subject("chain"), Absent: absent.Subject("chain"), Writes: writes.Hits})
}

func TestATransactionsWayToFinality(t *testing.T) {
	r := newReader(t)
	r.use(proof.Finality{}, r.proxy.URL())
	tx, q := r.create("a")
	r.expect(q, job.Unproven, proof.OutcomeAbsenceUnproven, "can still be mined")
	r.send(tx)
	r.expect(q, job.Pending, proof.OutcomePooled)
	r.Mine(10)
	if v := r.expect(q, job.Pending, proof.OutcomeAwaiting); *v.Finality != (job.Finality{Seen: true, Block: 2, Head: 11, Rule: "finalized"}) {
		t.Errorf("finality: %+v", v.Finality)
	}
	r.Finalize()
	v := r.expect(q, job.Landed, job.OutcomeVerified)
	if v.Locators.Get("tx") != tx.Hash().Hex() || v.Facts.Get("explorer") != "https://scan.example/tx/"+tx.Hash().Hex() {
		t.Errorf("locators %v, facts %v", v.Locators, v.Facts)
	}
}

func TestOnlyTheExpectedEventIsALanding(t *testing.T) {
	r := newReader(t)
	for name, spoil := range map[string]func(q *proof.Query){
		"another emitter": func(q *proof.Query) { q.Events[0].Emitter = chain.Address(1) },
		"another id":      func(q *proof.Query) { q.Events[0].Topics[1] = new(chain.Topic("other")) },
		"another root":    func(q *proof.Query) { q.Events[0].Words[0] = common.Hash{31: 2} },
		"a missing word":  func(q *proof.Query) { q.Events[0].Words[1] = common.Hash{} },
		"nothing pinned":  func(q *proof.Query) { q.Events, q.Unrecognizable = nil, "No id is pinned." },
		"an unknown name": func(q *proof.Query) { q.Contract = &rpc.Message{To: chain.Counter, Data: chain.ReadData("unknown")} },
	} {
		q := r.landed(name)
		r.expect(q, job.Landed, job.OutcomeVerified)
		spoil(q)
		r.expect(q, job.Unproven, proof.OutcomeUnrecognized)
	}
}

func TestARegistryNamesTheContract(t *testing.T) {
	r := newReader(t)
	q := r.landed("a")
	q.Events[0].Emitter, q.Contract = common.Address{}, &rpc.Message{To: chain.Address(1)}
	answer(r.proxy, "eth_call", result(fmt.Sprintf("%q", common.BytesToHash(chain.Counter[:]))))
	r.expect(q, job.Landed, job.OutcomeVerified)
}

func TestASpentNonceReleasesOnlyACreateWhoseEffectIsAbsent(t *testing.T) {
	r := newReader(t)
	q, spender := r.displaced("a")
	r.expect(q, job.NoEffect, proof.OutcomeNonceSpent, spender.Hex())
	for says, spoil := range map[string]func(q *proof.Query){
		"never proof for an update": func(q *proof.Query) { q.Operation = proof.Update },
		"Absence is never proof":    func(q *proof.Query) { q.Operation = proof.Unmarked },
		"No effect check":           func(q *proof.Query) { q.Effect = nil },
		"could not be read":         func(q *proof.Query) { q.Effect = &proof.EffectCheck{To: chain.Address(1), AbsentIfZero: true} },
		"signer and nonce":          func(q *proof.Query) { q.Nonce = nil },
		"other attempts":            func(q *proof.Query) { q.Earlier = []common.Hash{{1}} },
		"job's other attempts":      func(q *proof.Query) { q.Unrecorded = true },
	} {
		spoiled := *q
		spoil(&spoiled)
		r.expect(&spoiled, job.Unproven, proof.OutcomeAbsenceUnproven, says)
	}
	must(r.Send(chain.Tx{From: 1, To: chain.Counter, Data: chain.CountData("a")}))
	r.Commit()
	r.expect(q, job.Unproven, proof.OutcomeAbsenceUnproven, "effect exists")
}

func TestOnlyTheNamedRevertShowsAbsence(t *testing.T) {
	r := newReader(t)
	q, _ := r.displaced("a")
	q.Effect.AbsentIfZero, q.Effect.AbsentReverts, q.Effect.AbsentReasons = false, []hexutil.Bytes{{0x7e, 0x27, 0x32, 0x89}}, []string{"NO"}
	reason := fmt.Sprintf("0x08c379a0%064x%064x%-064s", 32, 2, "6e6f"+string(bytes.Repeat([]byte("0"), 60)))
	for failure, want := range map[string]job.Conclusion{
		`{"code":3,"message":"execution reverted","data":"0x7e27328900"}`:             job.NoEffect,
		`{"code":-32015,"message":"VM error","data":"Reverted 0x7e27328900"}`:         job.NoEffect,
		`{"code":3,"message":"execution reverted: no","data":"` + reason + `"}`:       job.NoEffect,
		`{"code":3,"message":"execution reverted","data":"0x71ef6c4300"}`:             job.Unproven,
		`{"code":3,"message":"execution reverted"}`:                                   job.Unproven,
		`{"code":-32000,"message":"missing trie node","data":"0x7e27328900ab12cd34"}`: job.Unproven,
	} {
		rule := answer(r.proxy, "eth_call", func(call, _ fault.Message) fault.Message {
			if bytes.Contains(call.Params, []byte("blockHash")) {
				return call.Failure(-32602, "invalid params")
			}
			return fault.Message{ID: call.ID, Error: json.RawMessage(failure)}
		})
		if v := r.verdicts(q)[0]; v.Conclusion != want {
			t.Errorf("%s: %s, want %s", failure, v.Conclusion, want)
		}
		rule.Clear()
	}
}

func TestARevertAndAReplacement(t *testing.T) {
	r := newReader(t)
	must(r.Send(chain.Tx{To: chain.Counter, Data: chain.ToggleData("locked")}))
	r.expect(r.landed("locked"), job.NoEffect, proof.OutcomeReverted)

	_, q := r.create("sped up")
	replacement := must(r.Send(chain.Tx{To: chain.Counter, Data: chain.CountData("sped up"), Tip: 2}))
	r.Mine(3)
	if v := r.expect(q, job.Landed, job.OutcomeVerified, "replacement"); v.Locators.Get("tx") != replacement.Hash().Hex() {
		t.Errorf("locators: %v", v.Locators)
	}
	r.expect(&proof.Query{Earlier: []common.Hash{replacement.Hash()}, Unrecorded: true, Events: q.Events}, job.Landed, job.OutcomeVerified)
}

func oldNonces(edit func(call, reply fault.Message) fault.Message) func(call, reply fault.Message) fault.Message {
	return func(call, reply fault.Message) fault.Message {
		if bytes.Contains(call.Params, []byte("latest")) {
			return reply
		}
		return edit(call, reply)
	}
}

func TestANodeThatForgetsTransactionsStillProvesThemFromTheirBlocks(t *testing.T) {
	for name, nonces := range map[string]func(call, reply fault.Message) fault.Message{
		"with old state":     func(_, reply fault.Message) fault.Message { return reply },
		"with pruned state":  oldNonces(failure(-32000, "missing trie node")),
		"with a silent zero": oldNonces(result(`"0x0"`)),
	} {
		t.Run(name, func(t *testing.T) {
			r := newReader(t)
			first, second := r.landed("a"), r.landed("b")
			r.Mine(20)
			hideIndex(r.proxy)
			answer(r.proxy, "eth_getTransactionCount", nonces)
			answer(r.proxy, "eth_getBlockByNumber", edited(func(block map[string]any) {
				if txs := block["transactions"].([]any); len(txs) > 0 {
					if _, full := txs[0].(map[string]any); full {
						block["transactions"] = append([]any{
							map[string]any{"type": "0x7e", "hash": common.Hash{1}, "from": chain.Address(1), "nonce": "0x0", "mint": "0x0"},
							map[string]any{"type": "0x6a", "hash": common.Hash{2}, "from": chain.Address(0)},
						}, txs...)
					}
				}
			}))
			for _, v := range r.verdicts(first, second) {
				if !v.Is(job.Landed) {
					t.Fatalf("%s: %s", v.Outcome, v.Summary)
				}
			}
		})
	}
}

func TestNoTrapReadsAsNoEffect(t *testing.T) {
	onlyFull := func(edit func(map[string]any)) func(call, reply fault.Message) fault.Message {
		return func(call, reply fault.Message) fault.Message {
			if bytes.Contains(call.Params, []byte("true")) {
				return edited(edit)(call, reply)
			}
			return reply
		}
	}
	for name, c := range map[string]struct {
		trap    func(p *fault.Proxy)
		outcome string
	}{
		"no receipt anywhere": {func(p *fault.Proxy) { hideIndex(p); answer(p, "eth_getBlockReceipts", result("null")) }, proof.OutcomeInconclusive},
		"emptied blocks": {func(p *fault.Proxy) {
			hideIndex(p)
			answer(p, "eth_getBlockByNumber", onlyFull(func(b map[string]any) { b["transactions"] = []any{} }))
		}, proof.OutcomeAbsenceUnproven},
		"a forged spender": {func(p *fault.Proxy) {
			hideIndex(p)
			answer(p, "eth_getBlockByNumber", onlyFull(func(b map[string]any) {
				for _, tx := range b["transactions"].([]any) {
					tx.(map[string]any)["hash"] = common.Hash{9}
				}
			}))
		}, proof.OutcomeUnavailable},
		"no status": {func(p *fault.Proxy) {
			answer(p, getReceipt, edited(func(r map[string]any) { delete(r, "status") }))
			answer(p, "eth_getBlockReceipts", failure(-32601, "method not found"))
		}, proof.OutcomeInconclusive},
		"an index being built": {func(p *fault.Proxy) { answer(p, getReceipt, failure(-32000, "transaction indexing is in progress")) }, proof.OutcomeInconclusive},
		"another chain":        {func(p *fault.Proxy) { answer(p, "eth_chainId", result(`"0x1"`)) }, proof.OutcomeWrongChain},
		"a login page":         {func(p *fault.Proxy) { p.Always(fault.Any, fault.HTML(http.StatusOK)) }, proof.OutcomeUnavailable},
		"a rate limit":         {func(p *fault.Proxy) { p.Always(fault.RPC(getReceipt), fault.Throttle(time.Minute)) }, proof.OutcomeUnavailable},
		"receipts left out": {func(p *fault.Proxy) {
			p.Always(fault.RPC(getReceipt), fault.Status(http.StatusOK, "[]"))
		}, proof.OutcomeUnavailable},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReader(t)
			q := r.landed("a")
			q.Effect.Data = chain.ReadData("never") // so that only the chain's answers stand between it and a release
			c.trap(r.proxy)
			r.expect(q, job.Unproven, c.outcome)
		})
	}
}

func TestAnEarlyReceiptIsNotAnInclusion(t *testing.T) {
	r := newReader(t)
	tx, q := r.create("a")
	r.send(tx)
	for _, blockHash := range []string{"null", fmt.Sprintf("%q", common.Hash{})} {
		early := fmt.Sprintf(`{"transactionHash":%q,"blockHash":%s,"blockNumber":"0x0","status":"0x1"}`, tx.Hash(), blockHash)
		rule := answer(r.proxy, getReceipt, result(early))
		r.expect(q, job.Pending, proof.OutcomePooled)
		rule.Clear()
	}
}

func TestABackendOnADeadForkProvesNothing(t *testing.T) {
	r := newReader(t)
	q := r.landed("a")
	// The cache goes on serving the receipt and block 2, while the rest of the chain moves on.
	r.proxy.Always(fault.RPC(getReceipt), fault.Stale())
	r.proxy.Always(fault.Body(`["0x2",false]`), fault.Stale())
	r.Mine(2)
	r.expect(q, job.Landed, job.OutcomeVerified)
	if err := r.Fork(1); err != nil {
		t.Fatal(err)
	}
	r.DropPool()
	r.Mine(8)
	r.expect(q, job.Unproven, proof.OutcomeAbsenceUnproven, "not canonical")
}

func TestMangledBatchesChangeNoVerdict(t *testing.T) {
	r := newReader(t)
	var queries []*proof.Query
	for _, key := range manyKeys(12) {
		tx, q := r.create(key)
		r.send(tx)
		queries = append(queries, q)
	}
	r.Mine(3)
	tooLarge := func(reply func(first fault.Message) any) fault.Fault {
		return func(request fault.Request, next fault.Next) fault.Response {
			if calls := request.Calls(); len(calls) > 2 {
				return fault.Response{Status: http.StatusOK, Body: must(json.Marshal(reply(calls[0].Failure(-32600, "batch too large"))))}
			}
			return next(request)
		}
	}
	for name, mangle := range map[string]fault.Fault{
		"dropped":   fault.DropEntries(4),
		"shuffled":  fault.ShuffleEntries(1),
		"throttled": fault.ThrottleEntries(7),
		"geth":      tooLarge(func(first fault.Message) any { return []fault.Message{first} }),
		"erigon":    tooLarge(func(first fault.Message) any { return first }),
	} {
		r.use(proof.Depth(3), r.proxy.URL())
		rule := r.proxy.Always(fault.RPC(getReceipt), mangle)
		landed := 0
		for _, v := range r.verdicts(queries...) {
			if v.Is(job.Landed) {
				landed++
			} else if name != "dropped" || v.Outcome != proof.OutcomeUnavailable {
				t.Errorf("%s: %s: %s", name, v.Outcome, v.Summary)
			}
		}
		if rule.Clear(); landed < len(queries)-1 {
			t.Errorf("%s: only %d landed", name, landed)
		}
	}
}

func TestEndpointsMakeUpForEachOtherAndMustAgreeOnNoEffect(t *testing.T) {
	r := newReader(t)
	second := forward(t, r.URL)
	landed := r.landed("a")
	landed.Nonce = nil
	displaced, _ := r.displaced("b")
	fresh := func() { r.use(proof.Depth(3), r.proxy.URL(), second.URL()) }

	fresh()
	if v := r.expect(displaced, job.NoEffect, proof.OutcomeNonceSpent); v.Facts.Get("confirmed by") != second.URL() {
		t.Errorf("facts: %v", v.Facts)
	}
	hideIndex(r.proxy)
	r.expect(landed, job.Landed, job.OutcomeVerified)

	rule := answer(second, "eth_call", result(fmt.Sprintf("%q", common.Hash{31: 1})))
	r.expect(displaced, job.Unproven, proof.OutcomeInconclusive, "second endpoint")
	rule.Clear()

	r.proxy.Down()
	r.expect(landed, job.Landed, job.OutcomeVerified)
	r.expect(displaced, job.Unproven, proof.OutcomeInconclusive, "second endpoint")
}

func TestTheWrongChainAndAMissingTagAreNamed(t *testing.T) {
	r := newReader(t)
	q := r.landed("a")
	q.Anchor = &proof.BlockRef{Number: 1, Hash: common.Hash{1}}
	r.expect(q, job.Unproven, proof.OutcomeWrongChain, "reset or forked")
	q.Anchor, q.ChainID = nil, 8453
	r.expect(q, job.Unproven, proof.OutcomeWrongChain, "8453")

	q.ChainID = 0
	r.use(proof.Finality{}, r.proxy.URL())
	answer(r.proxy, "eth_getBlockByNumber", func(call, reply fault.Message) fault.Message {
		if bytes.Contains(call.Params, []byte("finalized")) {
			return call.Failure(-32000, "finalized block not found")
		}
		return reply
	})
	r.expect(q, job.Unproven, proof.OutcomeUnavailable, "set finality to a depth")
	if check := r.prover.(port.Examiner).Examine(t.Context())[0]; check.Status != job.Failed {
		t.Errorf("examination: %+v", check)
	}
}

func TestADistantLandingSaysThatItWasNotTraced(t *testing.T) {
	r := newReader(t)
	landed := r.landed("a")
	displaced, _ := r.displaced("b")
	r.Mine(proof.TrustedDistance + 2)
	expectText(t, fmt.Sprint(r.expect(landed, job.Landed, job.OutcomeVerified).Limits), "too far below")

	rule := answer(r.proxy, "eth_getBlockByNumber", edited(func(block map[string]any) {
		if block["number"] == "0x40" {
			block["hash"] = common.Hash{1}
		}
	}))
	r.expect(displaced, job.Unproven, proof.OutcomeInconclusive, "traced back")
	rule.Clear()
	r.expect(displaced, job.NoEffect, proof.OutcomeNonceSpent)
}
