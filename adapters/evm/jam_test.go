package evm_test

import (
	"fmt"
	"math/big"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/params"

	"github.com/indoubt/indoubt/adapters/evm"
	"github.com/indoubt/indoubt/adapters/evm/proof"
	"github.com/indoubt/indoubt/adapters/sandbox/chain"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/lane"
)

func TestBlackHoledSendsStayCappedAndDrainInOrder(t *testing.T) {
	r := newRig(t, 0)
	r.config.Slots = 4
	r.restart()
	hole := r.proxy.Always(fault.RPC(sendRaw), fault.DropBefore())
	r.proxy.Always(fault.RPC(sendRaw), func(request fault.Request, next fault.Next) fault.Response {
		want := must(r.client.PendingNonceAt(t.Context(), chain.Address(0)))
		for i, call := range request.Calls() {
			if nonce := sentTx(call).Nonce(); nonce != want+uint64(i) {
				t.Errorf("nonce %d was sent across a gap", nonce)
			}
		}
		return next(request)
	})
	keys := manyKeys(20)
	r.enqueue(keys...)
	r.run(12)
	r.expect(keys[0], job.Held, lane.CodeRecheckPending)
	expectText(t, r.expect(keys[3], job.Held, lane.CodeNonceBlocked).Blocker.Cause, "behind nonce 0")
	r.expect(keys[4], job.Queued, "")
	expectText(t, r.wallet(0).Problem, "nonce 0 blocks 20 jobs")
	hole.Clear()
	r.landOnce(keys...)
	for i, key := range keys {
		if nonce := r.job(key).Fields.Get("nonce"); nonce != fmt.Sprint(i) {
			t.Errorf("%s has nonce %s", key, nonce)
		}
	}
}

// raiseBaseFee fills blocks until the base fee is above the limit.
func (r *rig) raiseBaseFee(above *big.Int) {
	pairing := chain.Tx{From: outsider, To: [20]byte{19: 8}, Data: []byte{1}, Gas: 16_000_000} // fails, and burns all its gas
	for must(r.client.HeaderByNumber(r.t.Context(), nil)).BaseFee.Cmp(above) <= 0 {
		for range 3 {
			must(r.chain.Send(pairing))
		}
		r.mine(1)
	}
}

// underprice leaves the job signed, in the pool, and priced under the base fee.
func (r *rig) underprice(key string) {
	sent := r.capture()
	hole := r.proxy.Always(fault.RPC(sendRaw), fault.DropBefore())
	r.enqueue(key)
	r.pass()
	hole.Clear()
	tx := sent()[0]
	r.raiseBaseFee(new(big.Int).Mul(tx.GasFeeCap(), big.NewInt(2)))
	if err := r.client.SendTransaction(r.t.Context(), tx); err != nil {
		r.t.Fatal(err)
	}
}

func TestFeesFollowTheMarketUnderTheCeiling(t *testing.T) {
	r := newRig(t, 0)
	r.underprice("a")
	r.passes(6)
	r.mine(1)
	r.expectEffects("a", 1)
	r.landOnce("a")
}

func TestAnAbandonedUnderpricedJobThatLandsLateIsReported(t *testing.T) {
	r := newRig(t, 0)
	r.config.FeeCeiling = evm.Gwei(2)
	r.restart()
	r.underprice("a")
	r.enqueue("b")
	r.passes(7)
	r.expect("a", job.Held, lane.CodeFeeCeiling)
	if r.expect("b", job.Queued, lane.CodeFeeCeiling); r.open != 0 {
		t.Errorf("%d jobs are said to be able to move", r.open)
	}
	r.act(job.ClearJob, "a")
	r.pass()
	expectText(t, fmt.Sprint(r.wallet(0).Releases), "Cleared job "+r.job("a").ID.Short())

	r.landOnce("b")
	r.expectEffects("a", 1)
	if j := r.expect("a", job.Abandoned, ""); !j.Verdict.Is(job.Landed) || !slices.Equal(r.findings(), []string{job.FindingLateLanding}) {
		t.Errorf("verdict %+v, findings %v", j.Verdict, r.findings())
	}
	if r.submit(jobFor("a", "")).Created {
		t.Error("the key was freed")
	}
}

func TestAClearedJobIsNotSentAgainAndCanStillBeCancelled(t *testing.T) {
	r := newRig(t, 0)
	r.proxy.Next(1, fault.RPC(sendRaw), fault.DropBefore())
	r.enqueue("a", "b")
	r.pass()
	r.act(job.ClearJob, "a")
	r.run(12)
	expectText(t, r.expect("b", job.Held, lane.CodeNonceBlocked).Blocker.Cause, "cancel it")
	r.act(job.Cancel, "a")
	r.landOnce("b")
	if r.expectEffects("a", 0); r.expect("a", job.Abandoned, "").InDoubt {
		t.Error("the cancel accounted for nothing")
	}
}

func TestAnEmptyWalletStrandsNoNonceAndResumesAfterATopUp(t *testing.T) {
	const poor = chain.Funded
	r := newRig(t, poor)
	r.enqueue("a")
	r.enqueueJob(jobFor("b", `,"value":"30000000000000000"`))
	r.passes(6)
	r.expect("a", job.Queued, lane.CodeUnfunded)
	if expectText(t, r.wallet(poor).Problem, "short 0.03"); r.open != 0 || r.job("a").Attempts != 0 {
		t.Errorf("%d open, %d attempts", r.open, r.job("a").Attempts)
	}
	must(r.chain.Send(chain.Tx{From: outsider, To: chain.Address(poor), Value: big.NewInt(params.Ether / 1000)}))
	r.landOnce("a")
	r.expect("b", job.Queued, lane.CodeUnfunded)

	must(r.keys().Add(chain.Key(0), passphrase))
	r.landOnce("b")
}

func TestAWalletThatRunsDryWithSlotsOpenNamesItsShortfall(t *testing.T) {
	r := newRig(t, 0)
	r.proxy.Next(1, fault.RPC(sendRaw), fault.DropBefore())
	r.enqueue("a", "b")
	r.pass()
	dry := answer(r.proxy, "eth_getBalance", result(`"0x0"`))
	r.pass()
	r.expect("a", job.Held, lane.CodeUnfunded)
	r.expect("b", job.Held, lane.CodeNonceBlocked)
	expectText(t, fmt.Sprint(r.wallet(0)), "nonce 0 blocks 2 jobs; wallet short 0.000", "releases 2 signed jobs")
	dry.Clear()
	r.landOnce("a", "b")
}

func TestWhatIsNoJobsFaultCostsNoAttempt(t *testing.T) {
	for code, obstruct := range map[job.Code]func(r *rig) (undo func()){
		lane.CodeUnavailable: func(r *rig) func() { return r.proxy.Always(fault.Any, fault.HTML(http.StatusBadGateway)).Clear },
		lane.CodeWrongChain:  func(r *rig) func() { return answer(r.proxy, "eth_chainId", result(`"0x1"`)).Clear },
		lane.CodeWalletUnavailable: func(r *rig) func() {
			right := r.options.Passphrase
			r.options.Passphrase = func() (string, error) { return "wrong", nil }
			r.restart()
			return func() { r.options.Passphrase = right; r.restart() }
		},
	} {
		t.Run(string(code), func(t *testing.T) {
			r := newRig(t, 0)
			undo := obstruct(r)
			r.enqueue("a")
			r.passes(30)
			if j := r.expect("a", job.Queued, code); j.Attempts != 0 || j.Error == "" || r.err == nil {
				t.Errorf("%d attempts, error %q, pass: %v", j.Attempts, j.Error, r.err)
			}
			undo()
			r.landOnce("a")
			r.expectNonce(0, 1)
		})
	}
}

func TestANonceThatMovedWithNoTransactionStaysHeldAndStopsCostingRequests(t *testing.T) {
	r := newRig(t, 0)
	r.proxy.Next(1, fault.RPC(sendRaw), fault.DropBefore())
	r.enqueueJob(jobFor("a", createFields("a")))
	r.pass()
	answer(r.proxy, "eth_getTransactionCount", result(`"0x1"`))
	r.mine(5)
	r.passes(34)
	searches := r.proxy.Always(fault.Body(",true]"), fault.Pass())
	r.passes(30)
	if r.expect("a", job.Held, lane.CodeRecheckPending); r.open != 0 || searches.Hits() != 0 {
		t.Errorf("%d open, %d more searches", r.open, searches.Hits())
	}
}

func TestAStalledFinalBlockIsNamed(t *testing.T) {
	r := newRig(t, 0)
	r.config.Finality = proof.Finality{}
	r.restart()
	r.chain.Finalize()
	r.enqueue("a")
	r.run(2)
	r.expect("a", job.Confirming, "")
	stalled := answer(r.proxy, "eth_getBlockByNumber", edited(func(block map[string]any) {
		if block["number"] == "0x20" {
			block["timestamp"] = "0x1"
		}
	}))
	r.pass()
	r.expect("a", job.Held, lane.CodeFinalityTimeout)
	stalled.Clear()
	r.chain.Finalize()
	r.landOnce("a")
}

func TestADrainDoesNotWaitForEverOnAChainThatIsNotMoving(t *testing.T) {
	for name, c := range map[string]struct {
		obstruct     func(r *rig)
		blocks, wait int // blocks made at the start, and passes until nothing is open
	}{
		"no node takes it":  {func(r *rig) { r.proxy.Always(fault.RPC(sendRaw), fault.DropBefore()) }, 0, 30},
		"nothing is mined":  {func(*rig) {}, 0, 65},
		"no further blocks": {func(*rig) {}, 1, 65},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 0)
			r.config.Slots = 1
			r.restart()
			c.obstruct(r)
			r.enqueue("a", "b", "c")
			r.run(c.blocks)
			if r.passes(c.wait - 15); r.open == 0 {
				t.Error("it gave up early")
			}
			if r.passes(15); r.open != 0 {
				t.Errorf("%d jobs still count as moving", r.open)
			}
		})
	}
}

func TestAGasLimitThatNoBlockCanHoldTakesNoNonce(t *testing.T) {
	r := newRig(t, 0)
	r.enqueueJob(jobFor("huge", `,"gas":900000000`))
	r.enqueue("a")
	r.landOnce("a")
	expectText(t, r.expect("huge", job.Dead, job.CodeNotAutoRetryable).Error, "a block holds")
	r.expectNonce(0, 1)
}

func TestAFailedEstimateIsPutDownToTheWalletTheCallOrTheProvider(t *testing.T) {
	for said, want := range map[string]struct {
		code  job.Code
		tries int
	}{
		"Upfront cost exceeds account balance":   {lane.CodeUnfunded, 0},
		"execution reverted: insufficient funds": {lane.CodeEstimateFailed, 1},
		"backend offline":                        {job.CodeBackingOff, 0},
	} {
		t.Run(said, func(t *testing.T) {
			r := newRig(t, 0)
			rule := answer(r.proxy, "eth_estimateGas", failure(-32000, said))
			r.enqueue("a")
			r.pass()
			if j := r.job("a"); j.BlockerCode() != want.code || j.Record.Tries != want.tries {
				t.Errorf("%s after %d tries", j.BlockerCode(), j.Record.Tries)
			}
			rule.Clear()
			r.landOnce("a")
		})
	}
}

func TestADrainOutwaitsTheLeaseOfAWorkerThatDiedBeforeSending(t *testing.T) {
	r := newRig(t, 0)
	r.config.ResendAfter = setting.Duration(200 * time.Millisecond)
	r.restart()
	r.enqueue("a")
	r.proxy.Next(1, fault.RPC(sendRaw), fault.DropBefore())
	r.pass()
	r.restart()
	for range 10 {
		if r.run(1); r.open == 0 && r.job("a").State != job.Done {
			t.Fatalf("nothing is said to be able to move, and the job is %s", r.job("a").State)
		}
	}
	r.landOnce("a")
}
