package evm_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/evm"
	"github.com/indoubt/indoubt/adapters/evm/proof"
	"github.com/indoubt/indoubt/adapters/sandbox/chain"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/lane"
	"github.com/indoubt/indoubt/core/query"
)

// basics are the scenarios that need nothing of a node but blocks on demand. Each has wallets 0 and 1.
var basics = map[string]func(r *rig){
	"jobs are pipelined across wallets": func(r *rig) {
		keys := manyKeys(40)
		r.enqueue(keys...)
		r.pass()
		r.expectNonce(0, 16)
		r.expectNonce(1, 16)
		r.expect(keys[0], job.Confirming, "")
		r.landOnce(keys...)
		if j := r.job(keys[0]); r.open != 0 || j.Fields.Get("finality seen") == "" || j.Fields.Get("tx") != j.Verdict.Locators.Get("tx") {
			r.t.Errorf("%d open; fields %v", r.open, j.Fields)
		}
	},
	"a lost acknowledgement holds, then settles": func(r *rig) {
		r.proxy.Next(1, fault.RPC(sendRaw), fault.DropAfter())
		r.enqueue("a")
		r.pass()
		if r.try(action.Request{Action: job.Requeue, Jobs: []job.Job{*r.expect("a", job.Held, lane.CodeRecheckPending)}}) == nil {
			r.t.Error("a held job was requeued")
		}
		r.landOnce("a")
	},
	"one key submitted three times while it is dropped has one slot": func(r *rig) {
		sent := r.capture()
		for i := range 3 {
			if receipt := r.submit(jobFor("a", "")); receipt.Err != nil || receipt.Created != (i == 0) {
				r.t.Fatalf("submission %d: %+v", i, receipt)
			}
			r.passes(6)
			r.dropPool()
		}
		r.landOnce("a")
		if all := sent(); len(all) < 4 || all[0].Hash() != all[len(all)-1].Hash() {
			r.t.Errorf("%d sends, which should all be the same bytes", len(all))
		}
	},
	"a bump replaces the transaction": func(r *rig) {
		r.enqueue("a")
		r.pass()
		original := r.job("a").Fields.Get("tx")
		r.act(job.Bump, "a")
		r.landOnce("a")
		if j := r.job("a"); len(j.Subject.Attempts) != 2 || j.Verdict.Locators.Get("tx") == original {
			r.t.Errorf("attempts %v, verdict %+v", j.Subject.Attempts, j.Verdict)
		}
	},
	"a cancel reads as cancelling until it is final": func(r *rig) {
		r.enqueue("a")
		r.pass()
		r.act(job.Cancel, "a")
		r.run(2)
		r.expect("a", job.Held, lane.CodeCancelling)
		r.runUntil(job.Cancelled, "a")
		r.expectEffects("a", 0)
	},
	"a call that reverts in estimation takes no nonce": func(r *rig) {
		r.enqueueJob(fmt.Sprintf(`{"key":"lock","to":%q,"data":"%#x"}`, chain.Counter, chain.ToggleData("a")))
		r.runUntil(job.Done, "lock")
		r.enqueue("a", "b")
		r.pass()
		expectText(r.t, r.expect("a", job.Retrying, lane.CodeEstimateFailed).Error, "revert")
		r.enqueueJob(fmt.Sprintf(`{"key":"unlock","to":%q,"data":"%#x"}`, chain.Counter, chain.ToggleData("a")))
		r.landOnce("a", "b")
	},
	"null receipts with fresh nonces cause no re-run": func(r *rig) {
		hideIndex(r.proxy)
		r.enqueueJob(jobFor("a", createFields("a")))
		r.landOnce("a")
	},
}

func TestBasics(t *testing.T) {
	for name, scenario := range basics {
		t.Run(name, func(t *testing.T) { scenario(newRig(t, 0, 1)) })
	}
}

func TestTheOriginalIsMinedJustBeforeItsReplacementArrives(t *testing.T) {
	for _, replacement := range []job.Action{job.Bump, job.Cancel} {
		t.Run(string(replacement), func(t *testing.T) {
			r := newRig(t, 0)
			r.enqueue("a")
			r.pass()
			r.act(replacement, "a")
			race := r.proxy.Next(1, fault.RPC(sendRaw), func(request fault.Request, next fault.Next) fault.Response {
				r.mine(1)
				return next(request)
			})
			r.landOnce("a")
			if r.expectNonce(0, 1); race.Hits() != 1 {
				t.Error("no replacement was sent")
			}
		})
	}
}

func TestEveryAnswerToASendThatLandedEndsInOneEffect(t *testing.T) {
	r := newRig(t, 0)
	var keys []string
	land := func(name string, rule *fault.Rule) {
		r.enqueue(name)
		r.pass()
		r.mine(1)
		r.pass()
		if rule.Clear(); rule.Hits() == 0 {
			t.Fatalf("%s: nothing was sent", name)
		}
		keys = append(keys, name)
	}
	for _, text := range []string{
		"already known", "nonce too low", "replacement transaction underpriced", "transaction underpriced",
		"insufficient funds for gas * price + value", "nonce too high", "txpool is full", "intrinsic gas too low", "something new",
	} {
		land(text, answer(r.proxy, sendRaw, failure(-32603, text)))
	}
	land("another hash", answer(r.proxy, sendRaw, result(fmt.Sprintf("%q", chain.Counted))))
	for name, f := range map[string]fault.Fault{"502": fault.After(fault.HTML(502)), "429": fault.After(fault.Throttle(0)), "cut": fault.Truncate()} {
		land(name, r.proxy.Always(fault.RPC(sendRaw), f))
	}
	r.landOnce(keys...)
	r.expectNonce(0, uint64(len(keys)))
}

func TestARejectionIsNotAnOutageAndAnOutageFailsOver(t *testing.T) {
	r := newRig(t, 0)
	second := forward(t, r.url)
	r.config.RPC = append(r.config.RPC, second.URL())
	r.restart()
	answer(r.proxy, sendRaw, failure(-32603, "nonce too low"))
	answer(second, sendRaw, failure(-32603, "nonce too low"))
	r.enqueue("a")
	r.pass()
	for _, e := range evm.Reader(r.target).Endpoints() {
		if !e.Healthy() || r.err != nil {
			t.Errorf("%s is taken for down: %v", e.Origin(), r.err)
		}
	}
	r.landOnce("a")

	r.proxy.Always(fault.RPC(sendRaw), fault.DropBefore())
	r.enqueue("b")
	r.pass()
	r.expectNonce(0, 2)
	r.proxy.Down()
	r.enqueue("c")
	r.landOnce("b", "c")
}

func TestAReorgedTransactionWhoseReceiptIsStillServedIsSentAgain(t *testing.T) {
	r := newRig(t, 0)
	r.mine(3)
	sent := r.capture()
	r.enqueue("a")
	r.pass()
	r.mine(1)
	cache := r.proxy.Always(fault.RPC(getReceipt), fault.Stale())
	if r.pass(); r.job("a").Fields.Get("receipt seen") == "" {
		t.Fatal("the receipt was not noted")
	}
	if err := r.chain.Fork(r.chain.Head() - 1); err != nil {
		t.Fatal(err)
	}
	r.dropPool()
	r.mine(6)
	r.pass()
	if j := r.expect("a", job.Held, lane.CodeRecheckPending); j.Fields.Get("receipt seen") != "" {
		t.Errorf("fields: %v", j.Fields)
	}
	r.landOnce("a")
	if cache.Clear(); len(sent()) != 2 || sent()[0].Hash() != sent()[1].Hash() {
		t.Errorf("%d sends, want the same bytes twice", len(sent()))
	}
}

func TestAJobWaitsOutAnIndexThatIsBeingBuilt(t *testing.T) {
	r := newRig(t, 0)
	r.enqueue("a")
	r.pass()
	indexing := answer(r.proxy, getReceipt, failure(-32000, "transaction indexing is in progress"))
	r.run(20)
	expectText(t, r.expect("a", job.Held, lane.CodeRecheckPending).Blocker.LastCheck.Summary, "indexing is in progress")
	indexing.Clear()
	r.landOnce("a")
}

func TestAJobLandsFromItsBlockAfterTheIndexHasMovedOn(t *testing.T) {
	r := newRigWith(t, chain.Options{IndexBlocks: 2}, 0)
	r.enqueue("a")
	r.pass()
	hash := r.job("a").Fields.Get("tx")
	r.mine(1)
	for mined := r.chain.Head(); r.chain.OldestIndexed() <= mined; r.mine(1) {
		if r.chain.Head() > 5000 {
			t.Fatal("the index is never pruned")
		}
	}
	var receipt any
	if _ = r.client.Client().Call(&receipt, getReceipt, hash); receipt != nil {
		t.Fatal("the node still has the receipt")
	}
	r.restart()
	r.landOnce("a")
}

func TestReceiptsDelayedPastEveryTimeout(t *testing.T) {
	r := newRig(t, 0)
	r.config.RPCTimeout = setting.Duration(time.Second)
	r.restart()
	r.enqueue("a", "b")
	r.pass()
	r.mine(5)
	delay := r.proxy.Always(fault.RPC(getReceipt), fault.BlackHole())
	r.wait(time.Hour)
	r.pass()
	if check := r.expect("b", job.Held, lane.CodeRecheckPending).Blocker.LastCheck; check.Outcome != proof.OutcomeUnavailable {
		t.Errorf("last check: %+v", check)
	}
	delay.Clear()
	r.landOnce("a", "b")
}

func TestAMinedRevertIsDeadUntilAnOperatorRequeuesIt(t *testing.T) {
	r := newRig(t, 0)
	r.enqueue("a")
	r.pass()
	toggle := chain.Tx{From: outsider, To: chain.Counter, Data: chain.ToggleData("a"), Tip: 5}
	must(r.chain.Send(toggle))
	r.run(6)
	r.expect("a", job.Dead, lane.CodeReverted)
	must(r.chain.Send(toggle))
	r.mine(1)
	r.act(job.Requeue, "a")
	r.landOnce("a")
	r.expectNonce(0, 2)
}

func TestARevertedCreateIsHeldUntilItsEffectCanBeRead(t *testing.T) {
	r := newRig(t, 0)
	r.enqueueJob(jobFor("a", createFields("a")))
	r.pass()
	must(r.chain.Send(chain.Tx{From: outsider, To: chain.Counter, Data: chain.ToggleData("a"), Tip: 5}))
	unread := answer(r.proxy, "eth_call", failure(-32000, "header not found"))
	r.run(6)
	expectText(t, r.expect("a", job.Held, lane.CodeRecheckPending).Blocker.LastCheck.Summary, "header not found")
	unread.Clear()
	r.runUntil(job.Dead, "a")
}

func TestASuccessWithoutTheExpectedEventIsNeverRunAgain(t *testing.T) {
	r := newRig(t, 0)
	r.enqueueJob(jobFor("a", createFields("another")))
	r.run(8)
	r.act(job.Cancel, "a")
	r.run(8)
	r.expect("a", job.Held, lane.CodeMismatch)
	r.expectEffects("a", 1)
}

func TestPausesStopNewJobsAndNotReconciling(t *testing.T) {
	r := newRig(t, 0, 1)
	r.enqueue("a")
	r.pass()
	r.scope(job.Pause)
	r.enqueue("b", "c")
	r.landOnce("a")
	if r.expect("b", job.Queued, ""); r.open != 0 {
		t.Errorf("%d open while paused", r.open)
	}
	r.scope(job.Pause, 0)
	r.scope(job.Resume)
	r.landOnce("b", "c")
	if n := must(r.console.Count(t.Context(), must(query.Parse("wallet:"+chain.Address(1).Hex()+" key:job,b,c")))); n != 2 {
		t.Errorf("wallet 1 sent %d of the 2", n)
	}
}

func TestAWalletWithOpenSlotsCannotBeRemoved(t *testing.T) {
	r := newRig(t, 0)
	r.enqueue("a")
	r.pass()
	publisher := must(evm.Publisher(r.target))
	if _, _, err := publisher.Remove(t.Context(), chain.Address(0).Hex()); err == nil || !strings.Contains(err.Error(), "1 open slot") {
		t.Fatalf("removal: %v", err)
	}
	r.landOnce("a")
	if _, _, err := publisher.Remove(t.Context(), strings.ToUpper(chain.Address(0).Hex()[:8])); err != nil {
		t.Fatal(err)
	}
	r.enqueue("b")
	r.passes(2)
	r.expect("b", job.Queued, lane.CodeWalletUnavailable)
}

func TestAConsoleWithNoKeyReadsAJobBack(t *testing.T) {
	r := newRig(t, 0)
	r.proxy.Next(1, fault.RPC(sendRaw), fault.DropAfter())
	r.enqueue("a")
	r.pass()
	r.mine(3)
	r.options.Keystores, r.options.Passphrase = t.TempDir(), nil
	r.restart()
	r.act(job.Readback, "a")
	r.expect("a", job.Done, "")
	r.passes(6)
	if open := r.wallet(0).Facts.Get("open"); open != "0" {
		t.Errorf("%s slots stay open", open)
	}
}

func TestWorkersThatRaceEachPublishOnce(t *testing.T) {
	r := newRig(t, 0, 1)
	keys := manyKeys(30)
	r.enqueue(keys...)
	workers := []func(){r.pass}
	for range 2 {
		driver := must(evm.New("chain", r.config, r.options)).Driver
		workers = append(workers, func() { _, _ = driver.Pass(t.Context()) })
	}
	for range 8 {
		var racing sync.WaitGroup
		for _, pass := range workers {
			racing.Go(pass)
		}
		racing.Wait()
		r.wait(lane.Lease) // so that no lease keeps them apart
		r.mine(1)
	}
	r.landOnce(keys...)
	if r.wallet(0).Paused || r.wallet(1).Paused {
		t.Error("one worker took another's transaction for an outsider's")
	}
}

func TestAChainWithoutAFeeMarketGetsLegacyTransactions(t *testing.T) {
	r := newRig(t, 0)
	answer(r.proxy, "eth_getBlockByNumber", edited(func(block map[string]any) { delete(block, "baseFeePerGas") }))
	sent := r.capture()
	r.enqueue("a")
	r.pass()
	r.act(job.Bump, "a")
	if r.landOnce("a"); len(sent()) != 2 || sent()[1].Type() != 0 || !sent()[1].Protected() {
		t.Errorf("sent %v", sent())
	}
}

func TestAQuietTargetMakesFewRequests(t *testing.T) {
	r := newRig(t, 0)
	r.passes(30)
	if n := r.proxy.Count("", ""); n > 8 {
		t.Errorf("%d requests in 30 idle seconds", n)
	}
}

func TestAJobGoesByItsKeyAndAResumeOfTheTargetPointsToThePausedWallet(t *testing.T) {
	r := newRig(t, 0)
	r.enqueue("order-17")
	expectText(t, r.job("order-17").Label, "order-17")
	r.scope(job.Pause, 0)
	err := r.try(action.Request{Action: job.Resume, Scope: action.Scope{Target: "chain"}})
	expectText(t, fmt.Sprint(err), "not paused", chain.Address(0).Hex(), "--wallet")
}
