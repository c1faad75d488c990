package evm_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/evm/publisher"
	"github.com/indoubt/indoubt/adapters/evm/rpc"
	"github.com/indoubt/indoubt/adapters/sandbox/chain"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	"github.com/indoubt/indoubt/adapters/store"
	"github.com/indoubt/indoubt/adapters/webclient"
	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/engine"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/lane"
	"github.com/indoubt/indoubt/core/port"
)

// doomed is a process's store and network. It dies at the nth boundary: just before or just after a write or a send.
type doomed struct {
	port.Store
	rpc.Transport
	left int
}

var errKilled = errors.New("killed")

func (d *doomed) across(effect func() error) error {
	if d.left--; d.left < 0 {
		return errKilled
	}
	err := effect()
	if d.left--; d.left < 0 {
		return errKilled
	}
	return err
}

func (d *doomed) Commit(ctx context.Context, b port.Batch) (stale []job.Ref, err error) {
	return stale, d.across(func() error { stale, err = d.Store.Commit(ctx, b); return err })
}

func (d *doomed) Claim(ctx context.Context, due port.Due, change func(*job.Record, time.Time)) (records []job.Record, err error) {
	err = d.across(func() error { records, err = d.Store.Claim(ctx, due, change); return err })
	return records, err
}

func (d *doomed) Do(ctx context.Context, r webclient.Request) (response webclient.Response, err error) {
	if !strings.Contains(string(r.Body), sendRaw) {
		return d.Transport.Do(ctx, r)
	}
	err = d.across(func() error { response, err = d.Transport.Do(ctx, r); return err })
	return response, err
}

func TestAKillAtEveryBoundaryLeavesOneEffect(t *testing.T) {
	for _, replacement := range []job.Action{job.Bump, job.Cancel} {
		t.Run(string(replacement), func(t *testing.T) {
			r := newRig(t, 0)
			healthy := r.options
			for boundary := 0; ; boundary++ {
				process := &doomed{r.store, must(webclient.New(r.url, webclient.Options{})), boundary}
				r.options.Store, r.options.Transports = process, []rpc.Transport{process}
				r.wait(lane.Lease)
				r.restart()
				key := fmt.Sprint("job-", boundary)
				r.enqueueJob(jobFor(key, createFields(key)))
				if r.pass(); r.job(key).InDoubt {
					r.act(replacement, key)
				}
				r.pass()
				r.mine(3)
				r.pass()

				r.options = healthy
				r.wait(lane.Lease)
				r.restart()
				for i := 0; !r.job(key).State.Finished(); i++ {
					if r.run(1); i == 20 {
						t.Fatalf("boundary %d: the job is left %s", boundary, r.job(key).State)
					}
				}
				r.expectEffects(key, map[job.State]int64{job.Done: 1, job.Cancelled: 0}[r.job(key).State])
				if r.expectNonce(0, uint64(boundary+1)); process.left >= 0 {
					t.Logf("%d boundaries", boundary)
					return
				}
			}
		})
	}
}

// displace signs the job, loses it on the way, and spends its nonce from outside.
func (r *rig) displace(payload string, outside chain.Tx) string {
	r.proxy.Next(1, fault.RPC(sendRaw), fault.DropBefore())
	r.enqueueJob(payload)
	r.pass()
	spender := must(r.chain.Send(outside)).Hash().Hex()
	r.mine(3)
	r.pass()
	return spender
}

func TestASlotSpentFromOutsidePausesTheWalletAndHoldsAnUpdate(t *testing.T) {
	r := newRig(t, 0)
	spender := r.displace(jobFor("a", ""), chain.Tx{To: chain.Address(1)})
	expectText(t, r.expect("a", job.Held, lane.CodeNonceConflict).Blocker.LastCheck.Summary, spender)
	expectText(t, r.wallet(0).Problem, "paused", spender)
	r.enqueue("b")
	r.run(3)
	r.expect("b", job.Queued, lane.CodeWalletPaused)

	r.scope(job.Resume, 0)
	r.landOnce("b")
	r.expect("a", job.Held, lane.CodeNonceConflict)
	r.act(job.Cancel, "a")
	r.pass()
	r.expect("a", job.Cancelled, "")
	r.expectEffects("a", 0)
}

func TestADisplacedCreateRunsAgainOnlyIfItsEffectIsAbsent(t *testing.T) {
	r := newRig(t, 0)
	r.displace(jobFor("a", createFields("a")), chain.Tx{To: chain.Address(1)})
	r.scope(job.Resume, 0)
	r.landOnce("a")

	must(r.chain.Send(chain.Tx{From: outsider, To: chain.Counter, Data: chain.CountData("b")}))
	r.displace(jobFor("b", createFields("b")), chain.Tx{To: chain.Address(1)})
	r.scope(job.Resume, 0)
	r.run(10)
	r.expect("b", job.Held, lane.CodeNonceConflict)
	r.expectEffects("b", 1)
}

func TestASpeedUpFromElsewhereIsAdopted(t *testing.T) {
	r := newRig(t, 0)
	spender := r.displace(jobFor("a", ""), chain.Tx{To: chain.Counter, Data: chain.CountData("a")})
	if r.landOnce("a"); r.job("a").Fields.Get("tx") != spender || r.wallet(0).Paused {
		t.Errorf("fields %v, wallet %+v", r.job("a").Fields, r.wallet(0))
	}
}

func TestAKeyUsedDuringDowntimeIsNamedBeforeAnythingIsSigned(t *testing.T) {
	r := newRig(t, 0)
	must(r.chain.Send(chain.Tx{To: chain.Address(1)})) // before the wallet was ours, which is no alarm
	r.enqueue("a")
	r.landOnce("a")
	outside := must(r.chain.Send(chain.Tx{To: chain.Counter, Data: chain.CountData("c")}))
	r.mine(10)
	r.enqueue("b")
	r.restart()
	r.run(3)
	expectText(t, r.expect("b", job.Queued, lane.CodeWalletPaused).Error, outside.Hash().Hex(), "resume")
	r.scope(job.Resume, 0)
	r.landOnce("b")

	r.wait(time.Hour)
	r.enqueue("c")
	r.pass()
	expectText(t, r.expect("c", job.Dead, lane.CodeAlreadyOnChain).Error, outside.Hash().Hex())
}

func TestAResumePassesOverANonceThatIsNeverMinedAndTheGapIsFilled(t *testing.T) {
	r := newRig(t, 0)
	r.pass()
	must(r.chain.Send(chain.Tx{To: chain.Address(1)}))
	r.enqueue("a")
	r.passes(2)
	r.expect("a", job.Queued, lane.CodeWalletPaused)
	expectText(t, fmt.Sprint(r.wallet(0).Releases), "passes over nonces 0 to 0")
	r.scope(job.Resume, 0)
	r.passes(2)
	r.dropPool()
	r.pass()
	r.expect("a", job.Held, lane.CodeNonceGap)
	r.landOnce("a")
	r.expectNonce(0, 2)
}

func TestAGapFillThatWouldReleaseAClearedJobWaitsForAnOperator(t *testing.T) {
	r := newRig(t, 0)
	must(r.chain.Send(chain.Tx{To: chain.Address(1)}))
	r.enqueue("a", "cleared")
	r.pass()
	r.dropPool()
	r.passes(6)
	r.act(job.ClearJob, "cleared")
	r.run(15)
	r.expect("a", job.Held, lane.CodeNonceGap)
	expectText(t, fmt.Sprint(r.wallet(0).Releases), r.job("cleared").ID.Short())
	r.act(job.Bump, "a")
	r.landOnce("a")
}

// backUp copies the store, and returns what puts the copy in its place.
func (r *rig) backUp() (restore func()) {
	path := filepath.Join(r.t.TempDir(), "backup.db")
	if err := r.store.Backup(r.t.Context(), path); err != nil {
		r.t.Fatal(err)
	}
	return func() { r.useStore(store.Options{Path: path}) }
}

func TestARestoredStoreAdoptsWhatItHasForgottenSending(t *testing.T) {
	r := newRig(t, 0, 1)
	r.pass()
	keys := manyKeys(6)
	r.enqueue(keys...)
	restore := r.backUp()
	r.scope(job.Pause, 1)
	r.landOnce(keys...)

	restore() // wallet 1 is not ahead, and must not send them either
	r.landOnce(keys...)
	if expectText(t, r.wallet(0).Problem, "not on record"); r.wallet(1).Paused {
		t.Error("the unused wallet is paused")
	}
}

func TestNoWalletSignsOnceAWaitingJobIsFoundSent(t *testing.T) {
	r := newRig(t, 0, 1)
	r.pass()
	r.enqueue("landed", "lost")
	restore := r.backUp()
	r.scope(job.Pause, 1)
	sent := r.capture()
	r.proxy.Next(1, fault.RPC(sendRaw), fault.DropBefore())
	r.pass()
	if err := r.client.SendTransaction(t.Context(), sent()[0]); err != nil {
		t.Fatal(err)
	}
	r.mine(1)

	restore() // wallet 1 could sign "lost" while wallet 0's signature of it may still land
	r.runUntil(job.Done, "landed")
	r.wait(time.Minute)
	r.run(3)
	r.expectNonce(1, 0)

	r.scope(job.Resume, 0)
	r.scope(job.Resume)
	r.landOnce("landed", "lost")
}

func TestAFenceSettlesRestoredJobsWhetherOrNotALostSignatureLands(t *testing.T) {
	r := newRig(t, 0)
	r.config.Slots = 3
	r.restart()
	r.enqueue("landed", "lost", "late", "withdrawn")
	restore := r.backUp() // from before the lane existed
	sent := r.capture()
	r.proxy.Next(1, fault.RPC(sendRaw), fault.DropBefore())
	r.pass()
	if err := r.client.SendTransaction(t.Context(), sent()[0]); err != nil {
		t.Fatal(err)
	}
	r.mine(1)
	late := sent()[2]

	restore()
	must(engine.New(engine.Options{Store: r.store, Targets: r.targets()}).HoldUnfinished(t.Context()))
	r.runUntil(job.Done, "landed")
	r.scope(job.Resume, 0)
	r.run(3)
	r.expect("lost", job.Held, job.CodeStoreRestored)

	// Someone kept the bytes for nonce 2, and they beat the no-op.
	r.proxy.Next(1, fault.RPC(sendRaw), func(request fault.Request, next fault.Next) fault.Response {
		_ = r.client.SendTransaction(t.Context(), late)
		return next(request)
	})
	r.act(job.Cancel, "withdrawn")
	r.runUntil(job.Done, "late")
	r.scope(job.Resume, 0)
	r.runUntil(job.Cancelled, "withdrawn")
	r.runUntil(job.Dead, "lost")
	r.act(job.Requeue, "lost")
	r.landOnce("landed", "lost", "late")
	r.expectEffects("withdrawn", 0)
}

func TestOneUnreadHeaderDoesNotHideWhatARestoredStoreHasSent(t *testing.T) {
	r := newRig(t, 0)
	r.config.Slots = 1
	r.restart()
	r.enqueue("a")
	restore := r.backUp() // from before the lane existed
	r.landOnce("a")
	r.mine(10)

	restore()
	must(engine.New(engine.Options{Store: r.store, Targets: r.targets()}).HoldUnfinished(t.Context()))
	middle := fault.Body(fmt.Sprintf(`["%#x",false]`, (r.chain.Head()+1)/2))
	lagging := r.proxy.Next(1, middle, fault.RewriteReplies(result("null")))
	r.pass()
	_ = r.try(action.Request{Action: job.Bump, Jobs: []job.Job{*r.job("a")}}) // it may be refused
	r.run(20)
	if r.expect("a", job.Held, job.CodeStoreRestored); lagging.Hits() != 1 {
		t.Error("the header was never asked for")
	}
}

func TestALaneBeginsBeforeARestoredJobThatIsNotDue(t *testing.T) {
	r := newRig(t, 0)
	r.config.Slots = 1
	r.restart()
	r.enqueue("a")
	restore := r.backUp() // from before the lane existed
	r.landOnce("a")

	restore()
	must(engine.New(engine.Options{Store: r.store, Targets: r.targets()}).HoldUnfinished(t.Context()))
	backedOff := r.job("a").Record // as after a round that could not reach the chain
	backedOff.Due = r.store.Now().Add(time.Minute)
	must(r.store.Commit(t.Context(), port.Batch{Updates: []job.Record{*backedOff}}))
	r.pass()
	r.wait(time.Minute)
	r.landOnce("a")
}

func TestASlotThatFailedAfterTheBackupDoesNotAccountForTheNextOne(t *testing.T) {
	r := newRig(t, 0, 1)
	r.scope(job.Pause, 1)
	r.enqueueJob(jobFor("a", createFields("a")))
	sent := r.capture()
	r.proxy.Next(2, fault.RPC(sendRaw), fault.DropBefore())
	r.pass()
	restore := r.backUp()
	must(r.chain.Send(chain.Tx{To: chain.Address(1)}))
	r.mine(3)
	r.pass()
	r.scope(job.Resume, 0)
	for range 10 {
		if r.wait(time.Second); len(sent()) == 1 {
			r.pass()
		}
	}
	forgotten := sent()[1]

	restore()
	must(engine.New(engine.Options{Store: r.store, Targets: r.targets()}).HoldUnfinished(t.Context()))
	r.scope(job.Resume, 1)
	r.run(15)
	r.expect("a", job.Held, job.CodeStoreRestored)
	if err := r.client.SendTransaction(t.Context(), forgotten); err != nil {
		t.Fatal(err)
	}
	r.landOnce("a")
}

func TestAChangedFinalBlockStopsTheTargetUntilItIsResumed(t *testing.T) {
	r := newRig(t, 0)
	r.enqueue("a")
	r.landOnce("a")
	if err := r.chain.Fork(0); err != nil {
		t.Fatal(err)
	}
	r.dropPool()
	r.mine(12)
	r.enqueue("b")
	r.run(3)
	if r.expect("b", job.Queued, lane.CodeWrongChain); !slices.Equal(r.findings(), []string{publisher.FindingChainChanged}) {
		t.Errorf("findings: %v", r.findings())
	}
	r.scope(job.Resume)
	r.landOnce("b")
}

func TestNoSecretReachesARecordOrAnError(t *testing.T) {
	const marker = "k3y-MARKER-0123456789"
	r := newRig(t, 0)
	r.config.RPC = []string{r.proxy.URL() + "/?key=" + marker}
	r.restart()
	sent := r.capture()
	echo := func(call, _ fault.Message) fault.Message {
		return call.Failure(-32000, fmt.Sprintf("upstream https://node.example/v2/%s (%s) refused %s, and its own key %s", marker, marker, call.Params, "their-MARKER"))
	}
	var seen []any
	look := func() {
		r.passes(2)
		wallets, err := r.console.Wallets(t.Context())
		j := r.job("a")
		seen = append(seen, r.err, wallets, err, j.Record, j.Blocker, j.Verdict, r.console.Examine(t.Context()))
	}
	r.enqueue("a")
	for _, method := range []string{"eth_chainId", "eth_getBalance", "eth_estimateGas", sendRaw, getReceipt} {
		rule := answer(r.proxy, method, echo)
		look()
		rule.Clear()
	}
	r.proxy.Down()
	look()
	for _, e := range must(r.store.Evidence(t.Context(), job.NativeQueue, []job.ID{r.job("a").ID}))[r.job("a").ID] {
		seen = append(seen, e.Endpoint, string(e.Body))
	}
	all := fmt.Sprintf("%+v", seen)
	_, _, signature := sent()[0].RawSignatureValues()
	if expectText(t, all, "upstream https://node.example"); strings.Contains(all, "MARKER") || strings.Contains(all, signature.Text(16)) {
		t.Errorf("a secret is in: %s", all)
	}
}
