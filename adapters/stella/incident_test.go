package stella_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/rekor"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	rekorbox "github.com/indoubt/indoubt/adapters/sandbox/rekor"
	sandbox "github.com/indoubt/indoubt/adapters/sandbox/stella"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/adapters/stella"
	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/queues"
)

// incident is a table of dead letters, of which every third landed anyway, behind the real gate.
type incident struct {
	*fixture
	log       *rekorbox.Log
	signer    *rekorbox.Signer
	proxy     *fault.Proxy
	worker    *sandbox.Worker
	gate      *action.Gate
	config    stella.Config
	ids       []job.ID
	envelopes [][]byte
}

func newIncident(f *fixture, n int) *incident {
	t, signer := f.t, rekorbox.NewSigner()
	in := &incident{fixture: f, log: rekorbox.New(), signer: signer}
	var err error
	in.proxy, err = fault.Serve(in.log)
	must(t, err)
	t.Cleanup(in.proxy.Close)
	in.worker = &sandbox.Worker{Table: f.table, URL: in.proxy.URL(), Verifier: signer.PEM(), Batch: 100}

	rows := make([]sandbox.Row, n)
	for i := range rows {
		envelope := signer.Envelope(fmt.Appendf(nil, `{"build":%d}`, i))
		in.envelopes = append(in.envelopes, envelope)
		rows[i] = sandbox.Row{Status: "dead_letter", Attempts: 5, Payload: envelope, Error: fmt.Sprintf("request %d timed out", i)}
		if i%3 == 0 {
			_, err := in.log.Add(envelope, signer.PEM())
			must(t, err)
		}
	}
	in.ids = f.insert(rows...)

	in.gate = &action.Gate{Store: adaptertest.Store(t), Log: slog.New(slog.DiscardHandler), Actor: job.Actor{Name: "ops", Role: job.Admin}}
	in.gate.Targets.All = []*port.Target{in.target("sigstore", in.proxy, in.log)}
	in.config = stella.Config{DSN: f.dsn, Primary: "sigstore", Verifier: in.file(append([]byte("\ufeff"), signer.PEM()...))}
	in.attach()
	return in
}

func (in *incident) file(content []byte) setting.Path {
	path := filepath.Join(in.t.TempDir(), "file")
	must(in.t, os.WriteFile(path, content, 0o600))
	return setting.Path(path)
}

func (in *incident) target(name string, at *fault.Proxy, trusted *rekorbox.Log) *port.Target {
	target, err := rekor.New(name, rekor.Config{URL: at.URL(), TrustedRoot: in.file(trusted.TrustedRoot())})
	must(in.t, err)
	return &target
}

func (in *incident) attach() {
	q, err := stella.Open(queueName, in.config, in.gate.Store)
	must(in.t, err)
	in.t.Cleanup(func() { q.Close() })
	in.Queue = q
	in.gate.Queues = queues.New(in.gate.Store, in.gate.Targets, []port.Attached{{Name: queueName, Kind: stella.Kind, Queue: q, Writer: q}})
}

func (in *incident) plan(a job.Action, where string) *action.Plan {
	in.t.Helper()
	filter, err := query.Parse(where)
	must(in.t, err)
	plan, err := in.gate.Plan(in.t.Context(), action.Request{Action: a, Filter: filter})
	must(in.t, err)
	return plan
}

func (in *incident) confirm(plan *action.Plan, progress func(action.Progress)) *action.Report {
	in.t.Helper()
	report, err := in.gate.Apply(in.t.Context(), plan, action.Confirmation{Phrase: plan.Phrase(), Reason: "outage"}, progress)
	if err != nil {
		in.t.Error(err)
	}
	return report
}

func (in *incident) do(a job.Action, where string) *action.Report {
	in.t.Helper()
	return in.confirm(in.plan(a, where), nil)
}

func (in *incident) wantRows(want map[string]int) {
	in.t.Helper()
	got, err := in.table.Counts(in.t.Context())
	if err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
		in.t.Fatalf("the table holds %v, want %v: %v", got, want, err)
	}
}

func (in *incident) posts() int {
	return in.proxy.Count("POST", "/api/v1/log/entries") - in.proxy.Count("POST", "/api/v1/log/entries/retrieve")
}

func TestOutageIsDrainedBesideALiveWorker(t *testing.T) {
	const n = 1200
	in := newIncident(newFixture(t), n)
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { in.worker.Run(ctx, time.Millisecond) })

	// Two operators confirm the same plan at once.
	plan := in.plan(job.Requeue, "state:held")
	var other *action.Report
	var second sync.WaitGroup
	second.Go(func() { other = in.confirm(plan, nil) })
	report := in.confirm(plan, nil)
	second.Wait()
	if requeued := report.Counts()[job.Applied] + other.Counts()[job.Applied]; requeued != n-n/3 {
		t.Errorf("%d were requeued, want %d: %v and %v", requeued, n-n/3, report.Notes(), other.Notes())
	}
	eventually(t, func() bool { return in.summary().Count(job.Done) == n })
	if in.posts() != n-n/3 || slices.ContainsFunc(in.envelopes, func(e []byte) bool { return in.log.Leaves(e) != 1 }) {
		t.Errorf("%d submissions, want %d, and one leaf for each envelope", in.posts(), n-n/3)
	}

	// What was written back, and what the worker claims, both hold up.
	if report := in.do(job.Readback, "state:done attempts:0"); report.Counts()[job.Applied] != n-n/3 {
		t.Errorf("verifying the worker's claims gave %v", report.Notes())
	}
	if j := in.load(in.ids[3]); j.Fields.Get("index") != "1" || len(j.Fields.Get("uuid")) != 64 || !j.Verdict.Is(job.Landed) {
		t.Errorf("the second entry was written back as %+v", j.Fields)
	}
	in.do(job.Purge, "state:done idle>1h")
	in.wantRows(map[string]int{"submitted": n})
	in.do(job.Purge, "state:done")
	in.wantRows(map[string]int{})
}

func TestReadbackSettlesOnlyWhatIsProven(t *testing.T) {
	in := newIncident(newFixture(t), 9)
	in.config.Verifier = ""
	in.attach()
	in.insert(sandbox.Row{Status: "dead_letter", Payload: []byte("junk")}, sandbox.Row{Status: "dead_letter"})
	// A row that names someone else's entry gains nothing by it.
	in.exec("UPDATE QUEUE SET rekor_index = 0 WHERE id = $1", in.ids[1])
	report := in.do(job.Readback, "state:held")
	in.wantRows(map[string]int{"submitted": 3, "dead_letter": 8})
	if wantText(t, fmt.Sprint(report.Notes()), "envelope"); in.posts() != 0 {
		t.Error("a readback submitted something")
	}
}

func TestRowThatTheSearchMisses(t *testing.T) {
	in := newIncident(newFixture(t), 0)
	envelope := in.signer.Envelope([]byte("{}"))
	_, err := in.log.AddUnindexed(envelope, in.signer.PEM())
	must(t, err)
	in.insert(sandbox.Row{Status: "dead_letter", Payload: envelope})
	verifier := in.config.Verifier

	in.config.Verifier = ""
	in.attach()
	plan := in.plan(job.Requeue, "state:held")
	wantText(t, fmt.Sprint(plan.Tier, plan.Caveats()), "destructive", "has a verifier", "can be missed and sent again")
	wantText(t, fmt.Sprint(in.do(job.Readback, "state:held").Notes()), "does not prove it absent", "set verifier")
	in.wantRows(map[string]int{"dead_letter": 1})

	in.config.Verifier = verifier
	in.attach()
	if said := fmt.Sprint(in.plan(job.Requeue, "state:held").Caveats()); strings.Contains(said, "verifier") {
		t.Errorf("with a verifier, the plan still says %s", said)
	}
	in.do(job.Requeue, "state:held")
	in.wantRows(map[string]int{"submitted": 1})
}

func TestWrongTrustedRootSendsNothingTwice(t *testing.T) {
	in := newIncident(newFixture(t), 6)
	in.gate.Targets.All[0] = in.target("sigstore", in.proxy, rekorbox.New())
	wantText(t, fmt.Sprint(in.do(job.Requeue, "state:held").Notes()), "trusted_root")
	in.wantRows(map[string]int{"pending": 4, "dead_letter": 2})

	in.gate.Targets.All[0] = in.target("sigstore", in.proxy, in.log)
	in.do(job.Requeue, "state:held")
	in.wantRows(map[string]int{"pending": 4, "submitted": 2})
}

func TestAirGap(t *testing.T) {
	for name, cut := range map[string]func(*incident){
		"no target":   func(in *incident) { in.config.Primary = ""; in.attach() },
		"unreachable": func(in *incident) { in.proxy.Down() },
	} {
		t.Run(name, func(t *testing.T) {
			in := newIncident(newFixture(t), 6)
			cut(in)
			in.do(job.Readback, "state:held")
			in.wantRows(map[string]int{"dead_letter": 6})
			report := in.do(job.Requeue, "state:held")
			in.wantRows(map[string]int{"pending": 6})
			wantText(t, fmt.Sprint(report.Notes()), "Nothing was checked")
		})
	}
}

func TestReadOnlyRoleKeepsProofsInOurStore(t *testing.T) {
	in := newIncident(newFixture(t), 6)
	role, dsn := in.role()
	in.exec("GRANT USAGE ON SCHEMA attestor TO " + role + "; GRANT SELECT ON QUEUE TO " + role)
	in.config.DSN = dsn
	in.attach()
	in.do(job.Readback, "state:held")
	in.wantRows(map[string]int{"dead_letter": 6})
	plan := in.plan(job.Requeue, "blocker:proven_landed")
	if len(plan.Items) != 2 || !plan.Empty() {
		t.Fatalf("want two proven rows, both refused: %+v", plan.Items)
	}

	// Given the grant, the archived proof is enough to write back.
	in.exec("GRANT UPDATE ON QUEUE TO " + role)
	in.proxy.Down()
	in.do(job.Readback, "blocker:proven_landed")
	in.wantRows(map[string]int{"dead_letter": 4, "submitted": 2})
}

func TestClearedRowsAreStillWatched(t *testing.T) {
	in := newIncident(newFixture(t), 6)
	in.do(job.ClearJob, "state:held")
	in.wantRows(map[string]int{})
	if report := in.do(job.Readback, "state:abandoned"); len(report.Outcomes) != 6 || report.Counts()[job.Applied] != 2 {
		t.Errorf("reading back the cleared rows gave %v", report.Notes())
	}
}

func TestDatabaseLostInMidRun(t *testing.T) {
	cluster := adaptertest.Cluster(t)
	in := newIncident(newFixtureAt(t, cluster.DSN), 600)
	in.config.Primary = ""
	in.attach()
	report := in.confirm(in.plan(job.Requeue, "state:held"), func(p action.Progress) {
		if p.Done < p.Total {
			in.exec("CHECKPOINT")
			must(t, cluster.Stop())
		}
	})
	must(t, cluster.Resume())
	in.table.Pool.Reset()
	in.wantRows(map[string]int{"pending": 500, "dead_letter": 100})
	if report.Counts()[job.Applied] != 500 || report.Err() == nil {
		t.Errorf("the report says %v", report.Notes())
	}
	eventually(t, func() bool { return in.summaryError() == "" })
	in.do(job.Requeue, "state:held")
	in.wantRows(map[string]int{"pending": 600})
}
