package dkg_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/dkg"
	"github.com/indoubt/indoubt/adapters/evm"
	"github.com/indoubt/indoubt/adapters/sandbox/chain"
	standin "github.com/indoubt/indoubt/adapters/sandbox/dkg"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	"github.com/indoubt/indoubt/adapters/store"
	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

// The secrets that are planted. All hold the same word.
const (
	marker       = "MARKER"
	tokenSecret  = "token-" + marker + "-1"
	rpcSecret    = "rpc-" + marker + "-2"
	daemonSecret = "daemon-rpc-" + marker + "-3"
)

// desk is an operator at a console, with the incident behind a fault proxy on each side.
type desk struct {
	*rig
	*standin.Incident
	chain    *chain.Chain
	rpc      *fault.Proxy
	system   *console.System
	operator *console.Console
	dir      string
}

func newDesk(t *testing.T, chainID uint64) *desk {
	d := &desk{chain: must(chain.Start(chain.Options{Alloc: standin.Genesis()})), dir: t.TempDir()}
	t.Cleanup(func() { d.chain.Close() })
	d.Incident = must(standin.Stage(t.Context(), d.chain))
	d.rig, d.rpc = attach(t, d.Daemon), must(fault.Forward(d.chain.URL))
	t.Cleanup(d.rpc.Close)
	d.proxy.Always(fault.Any, func(r fault.Request, next fault.Next) fault.Response {
		if r.Header.Get("Authorization") == "Bearer "+tokenSecret {
			r.Header.Set("Authorization", "Bearer "+standin.OperatorToken)
		}
		return next(r)
	})
	kept := adaptertest.OpenStore(t, store.Options{Path: filepath.Join(d.dir, "store.db")})
	target := must(evm.New("sim", evm.Config{RPC: []string{d.rpc.URL() + "/?key=" + rpcSecret}, ChainID: chainID}, evm.Options{}))
	d.Queue = open(t, dkg.Config{URL: d.proxy.URL(), Token: tokenSecret}, kept, &target)
	log := must(os.Create(filepath.Join(d.dir, "log")))
	t.Cleanup(func() { log.Close() })
	d.system = console.NewSystem(console.Options{
		Store: kept, Targets: port.Targets{All: []*port.Target{&target}}, Poll: 20 * time.Millisecond,
		Attached: []port.Attached{{Name: "publisher", Kind: dkg.Kind, Queue: d.Queue, Writer: d.Queue}},
		Log:      slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	})
	d.operator = d.system.Console(console.Session{Actor: job.Actor{Name: "ops", Role: job.Admin}})
	return d
}

func (d *desk) run(request action.Request) *action.Report {
	plan := must(d.operator.Plan(d.t.Context(), request))
	return must(d.operator.Apply(d.t.Context(), plan, action.Confirmation{Phrase: plan.Phrase(), Reason: "incident"}, nil))
}

func (d *desk) runWhere(a job.Action, words string) *action.Report {
	return d.run(action.Request{Action: a, Filter: filter(words)})
}

func (d *desk) runOn(a job.Action, id string) job.Outcome {
	found := must(d.operator.Find(d.t.Context(), nil, id))
	return d.run(action.Request{Action: a, Jobs: []job.Job{found}}).Outcomes[0].Outcome
}

func (d *desk) detail(id string) *console.Detail {
	return must(d.operator.Detail(d.t.Context(), job.Ref{Queue: "publisher", ID: job.ID(id)}))
}

func (d *desk) first(fate standin.Fate) standin.Staged {
	return d.Jobs[slices.IndexFunc(d.Jobs, func(j standin.Staged) bool { return j.Fate == fate && j.Status == "" })]
}

// truth is what a readback must conclude, from what really happened and what the record lets anyone prove.
func truth(j standin.Staged) string {
	switch unmatchable := j.Legacy || slices.Contains(j.Without, "request.seal.reservedKaId"); {
	case j.Fate == standin.Landed && unmatchable:
		return "unproven unrecognized"
	case j.Fate == standin.Replaced && j.Update:
		return "unproven absence-unproven"
	}
	return map[standin.Fate]string{
		standin.Landed: "landed verified", standin.Shallow: "pending pending-awaiting-confirmation", standin.Pooled: "pending pending-mempool",
		standin.Reverted: "no_effect reverted", standin.Replaced: "no_effect nonce-spent", standin.Lost: "unproven absence-unproven",
		standin.Unsigned: "unproven not-checked",
	}[j.Fate]
}

func TestReadbackTellsTheFortyApart(t *testing.T) {
	d := newDesk(t, chain.ID)
	before := d.summary()
	wantEqual(t, "held", before.Count(job.Held), 40)
	wantEqual(t, "held because the daemon cannot ask", len(d.list("cause:rpc-unavailable")), 23)
	wantEqual(t, "stale", len(d.list("blocker:publish_intent_stale")), 1)

	d.runWhere(job.Readback, "state:held")
	listed := d.list("state:held")
	wantEqual(t, "held afterwards", len(listed), 40)
	for _, staged := range d.Jobs {
		if j, ok := listed[job.ID(staged.ID())]; ok {
			wantEqual(t, fmt.Sprint("job ", staged.Number, ": ", j.Verdict.Summary), fmt.Sprint(j.Verdict.Conclusion, " ", j.Verdict.Outcome), truth(staged))
		}
	}
	wantEqual(t, "landed", len(d.list("blocker:proven_landed")), 22)
	wantText(t, d.detail(d.first(standin.Landed).ID()).Blocker.Summary, "Proven landed; the daemon still holds it")
	wantText(t, d.detail(d.first(standin.Replaced).ID()).Proof.Summary, "Another transaction, 0x")

	wantEqual(t, "requeue", d.runWhere(job.Requeue, "source:failed").Summary(), "41 refused, 1 applied")
	wantEqual(t, "bulk clear", d.runWhere(job.ClearJob, "state:held").Summary(), "40 refused")
	wantEqual(t, "purge", d.runWhere(job.Purge, "state:held,done").Summary(), "40 refused, 6 applied")
	wantEqual(t, "writes", d.Daemon.Requests("POST"), 2)
	wantEqual(t, "at once", d.Daemon.MostAtOnce(), 1)
}

func TestOnlyTheJobsOwnEventFromTheHubsContractCounts(t *testing.T) {
	d := newDesk(t, chain.ID)
	cases := map[string]struct {
		alter func(call *chain.Tx)
		want  job.Conclusion
	}{
		"its own":          {func(*chain.Tx) {}, job.Landed},
		"another contract": {func(call *chain.Tx) { call.To = standin.Lookalike }, job.Unproven},
		"another id":       {func(call *chain.Tx) { call.Data[30]++ }, job.Unproven},
		"another root":     {func(call *chain.Tx) { call.Data[40]++ }, job.Unproven},
	}
	jobs := map[string]string{}
	for name, c := range cases {
		j := standin.Job{Number: 100 + len(jobs), Wallet: 1}
		call := j.Tx()
		c.alter(&call)
		d.Daemon.Put(j.Signed(must(d.chain.Send(call))).Record())
		jobs[name] = j.ID()
	}
	// This one's record loses its hash, which its journal keeps.
	forgetful := standin.Job{Number: 200, Wallet: 1, Failure: "confirmation_mismatch"}
	d.Daemon.Put(forgetful.Signed(must(d.chain.Send(forgetful.Tx()))).Record(), forgetful.Record())
	d.chain.Finalize()

	d.runWhere(job.Readback, "state:held")
	for name, c := range cases {
		wantEqual(t, name, d.detail(jobs[name]).Proof.Conclusion, c.want)
	}
	wantEqual(t, "found through the journal", d.detail(forgetful.ID()).Blocker.Code, job.CodeProvenLanded)
}

func TestAJobClearedDuringTheOutageIsWatchedAndItsLandingFound(t *testing.T) {
	d := newDesk(t, chain.ID)
	lost := d.first(standin.Lost)
	d.rpc.Down()
	d.proxy.Next(1, writes, fault.DropAfter())
	wantText(t, d.runOn(job.ClearJob, lost.ID()), "applied", "Nothing was checked")
	wantEqual(t, "the daemon's record", d.Daemon.Status(lost.ID()), "")
	cleared := d.detail(lost.ID())
	wantEqual(t, "state", cleared.State, job.Abandoned)
	wantText(t, string(cleared.Evidence[len(cleared.Evidence)-1].Body), lost.Hash.Hex(), lost.AssetID().String())

	d.proxy.Down()
	if err := d.rpc.Up(); err != nil {
		t.Fatal(err)
	}
	if err := d.chain.Client.SendTransaction(t.Context(), lost.Bytes); err != nil {
		t.Fatal(err)
	}
	d.chain.Finalize()
	ctx, stop := context.WithTimeout(t.Context(), 30*time.Second)
	updates, watching := d.operator.Updates(ctx), make(chan struct{})
	go func() { d.system.Watch(ctx); close(watching) }()
	for range updates {
		if len(d.operator.Snapshot().Findings) > 0 {
			break
		}
	}
	stop()
	<-watching
	wantText(t, d.operator.Snapshot().Findings, job.FindingLateLanding, lost.ID())
	wantEqual(t, "effects", must(standin.Effects(t.Context(), d.chain, lost.Job)), 1)
}

func TestAJobThatWasRunAgainLosesItsOldVerdict(t *testing.T) {
	d := newDesk(t, chain.ID)
	j := d.first(standin.Replaced)
	d.runOn(job.Readback, j.ID())
	wantEqual(t, "first attempt", d.detail(j.ID()).Blocker.Code, job.CodeProvenNoEffect)
	d.Daemon.Put(j.Signed(must(d.chain.Send(j.Tx()))).Record())
	d.Age()
	again := d.detail(j.ID())
	wantEqual(t, "second attempt", again.Blocker.Code, dkg.CodeRecheckPending)
	wantEqual(t, "its proof", again.Proof.Conclusion, job.Unproven)
	wantText(t, d.runOn(job.Readback, j.ID()), "unresolved", "pool")
}

func TestTheWrongChainIsNamedAndProvesNothing(t *testing.T) {
	d := newDesk(t, 8453)
	wantText(t, d.summary().Notices, "chain 1337", "chain 8453")
	wantText(t, d.runOn(job.Readback, d.first(standin.Landed).ID()), "unresolved", "chain 8453")
	wantText(t, d.Examine(t.Context()), "failed", "chain 1337")
	wantText(t, must(d.Wallets(t.Context()))[0], "gas ?", "chain 1337")
	wantEqual(t, "held, with no conclusion", len(d.list("state:held proof:none,unproven")), 40)
}

func TestAnEndpointOnTheWrongChainIsNamed(t *testing.T) {
	d := newDesk(t, chain.ID)
	d.rpc.Always(fault.RPC("eth_chainId"), fault.RewriteReplies(func(call, reply fault.Message) fault.Message {
		if call.Method == "eth_chainId" {
			reply.Result = json.RawMessage(`"0x1"`)
		}
		return reply
	}))
	wantText(t, d.runOn(job.Readback, d.first(standin.Landed).ID()), "unresolved", "wrong chain")
	wantText(t, must(d.Wallets(t.Context()))[0], "gas ?", "wrong chain")
	wantText(t, d.Examine(t.Context()), "wrong chain")
}

func TestWallets(t *testing.T) {
	d := newDesk(t, chain.ID)
	wallets := map[string]job.Wallet{}
	for _, w := range must(d.operator.Wallets(t.Context())) {
		wallets[w.Address] = w
	}
	wantEqual(t, "wallets", len(wallets), 6)
	for key, want := range map[int]struct {
		facts   []string
		waiting int
		problem string
	}{
		standin.WalletDirect:     {[]string{"gas 999.", "TRAC 2500}", "conviction none", "identity #42", "nonce 22"}, 14, ""},
		standin.WalletConviction: {[]string{"TRAC 0}", "conviction #7, 900 left", "identity no attribution"}, 10, ""},
		standin.WalletJammed:     {[]string{"gas 1000}", "nonce 0"}, 7, ""},
		standin.WalletExpired:    {[]string{"#10, expired"}, 3, "Cannot pay: it has no TRAC, and its conviction account has expired."},
		standin.WalletEmpty:      {[]string{"gas 0}", "TRAC 50}"}, 0, "Cannot pay: it has no gas."},
	} {
		w := wallets[chain.Address(key).Hex()]
		wantText(t, w.Facts, want.facts...)
		wantEqual(t, "waiting", w.Waiting, want.waiting)
		wantEqual(t, "problem", w.Problem, want.problem)
	}
	for _, check := range d.Examine(t.Context()) {
		wantEqual(t, check.Name+": "+check.Detail, check.Status, job.Passed)
	}
	d.rpc.Down()
	for _, w := range must(d.Wallets(t.Context())) {
		wantText(t, w, "gas ?", "TRAC ?", "Funds are unknown")
	}
}

func TestNoSecretReachesAJobAnErrorOrTheStore(t *testing.T) {
	d := newDesk(t, chain.ID)
	daemonRPC := "https://rpc.example/v2/" + daemonSecret
	d.Daemon.Change(func(s *standin.Settings) { s.RPCURL = daemonRPC })
	leaky := held(100)
	leaky.Message = fmt.Sprintf("POST https://user:%s@other.example/%[1]s failed; key %s; sent with %s", marker, daemonSecret, tokenSecret)
	d.Daemon.Put(leaky.Record())
	var shown []any
	look := func() {
		detail, err := d.operator.Detail(t.Context(), job.Ref{Queue: "publisher", ID: job.ID(leaky.ID())})
		wallets, walletsErr := d.operator.Wallets(t.Context())
		shown = append(shown, detail, fmt.Sprint(err, walletsErr), wallets, d.operator.Status(t.Context()), d.operator.Examine(t.Context()))
	}
	look()
	wantText(t, d.load(job.ID(leaky.ID())).Error, "https://other.example failed")

	d.rpc.Always(fault.Any, fault.RewriteReplies(func(call, _ fault.Message) fault.Message {
		return call.Failure(-32000, "upstream https://node.example/"+marker+" refused "+rpcSecret)
	}))
	shown = append(shown, d.runWhere(job.Readback, "state:held"))
	look()
	thrown := fault.Status(http.StatusInternalServerError, `{"error":"thrown: `+marker+`"}`)
	d.proxy.Next(1, writes, thrown)
	shown = append(shown, d.runOn(job.ClearJob, d.first(standin.Lost).ID()), d.runOn(job.ClearJob, leaky.ID()))
	d.proxy.Always(fault.Path("publisher"), thrown)
	d.Age()
	look()

	outputs := map[string][]byte{"what was shown": must(json.Marshal(shown))}
	for _, file := range must(os.ReadDir(d.dir)) {
		outputs[file.Name()] = must(os.ReadFile(filepath.Join(d.dir, file.Name())))
	}
	archived := false
	for name, output := range outputs {
		archived = archived || bytes.Contains(output, []byte("swmQuadCount"))
		if at := bytes.Index(output, []byte(marker)); at >= 0 {
			t.Errorf("a secret is in %s: %q", name, output[max(at-120, 0):at+len(marker)])
		}
	}
	wantEqual(t, "the archive was searched", archived, true)
}
