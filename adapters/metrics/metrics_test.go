package metrics_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/metrics"
	"github.com/indoubt/indoubt/adapters/rekor"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	rekorbox "github.com/indoubt/indoubt/adapters/sandbox/rekor"
	stellabox "github.com/indoubt/indoubt/adapters/sandbox/stella"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/adapters/stella"
	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/engine"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/reverify"
)

// fixture is a whole system with a Rekor target, and a Stella table if one is given.
type fixture struct {
	*metrics.Metrics
	t       *testing.T
	log     *rekorbox.Log
	proxy   *fault.Proxy
	signer  *rekorbox.Signer
	console *console.Console
	engine  *engine.Engine
}

func newFixture(t *testing.T, stellaDSN string) *fixture {
	f := &fixture{t: t, log: rekorbox.New(), signer: rekorbox.NewSigner()}
	var err error
	f.proxy, err = fault.Serve(f.log)
	must(t, err)
	t.Cleanup(f.proxy.Close)
	root := filepath.Join(t.TempDir(), "root.json")
	must(t, os.WriteFile(root, f.log.TrustedRoot(), 0o600))
	target, err := rekor.New("log", rekor.Config{URL: f.proxy.URL(), TrustedRoot: setting.Path(root)})
	must(t, err)
	target.Retry.Initial, target.Retry.Max = time.Millisecond, time.Millisecond

	o := console.Options{Store: adaptertest.Store(t), Targets: port.Targets{All: []*port.Target{&target}}}
	if stellaDSN != "" {
		q, err := stella.Open("attestor", stella.Config{DSN: stellaDSN, Primary: "log"}, o.Store)
		must(t, err)
		t.Cleanup(func() { q.Close() })
		o.Attached = []port.Attached{{Name: "attestor", Kind: stella.Kind, Queue: q, Writer: q}}
	}
	system := console.NewSystem(o)
	f.console = system.Console(console.Session{Actor: job.Actor{Name: "ops", Role: job.Admin}})
	f.Metrics = metrics.New(f.console, o.Targets)
	system.Verifier().Observe = f.Verified
	f.engine = engine.New(engine.Options{Store: o.Store, Targets: o.Targets, Hooks: f.Hooks()})
	return f
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func (f *fixture) enqueue(n int) {
	for i := range n {
		s := job.Submission{Payload: f.signer.Envelope(fmt.Appendf(nil, `{"n":%d}`, i)), Params: map[string]string{"verifier": string(f.signer.PEM())}}
		receipts, err := f.console.Enqueue(f.t.Context(), "log", []native.Item{{Submission: s}})
		must(f.t, errors.Join(err, receipts[0].Err))
	}
}

// runUntil runs the engine until that many native jobs are in the state.
func (f *fixture) runUntil(n int, state job.State) {
	for deadline := time.Now().Add(30 * time.Second); f.console.Status(f.t.Context()).Queue(job.NativeQueue).Counts[state] < n; {
		if _, err := f.engine.Pass(f.t.Context()); time.Now().After(deadline) {
			f.t.Fatalf("never %d %s: %v", n, state, err)
		}
	}
}

// scrape polls, and returns each sample by its name and labels, without the prefix.
func (f *fixture) scrape() map[string]float64 {
	f.console.Status(f.t.Context())
	recorder := httptest.NewRecorder()
	f.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	samples := map[string]float64{}
	for _, match := range regexp.MustCompile(`(?m)^indoubt_(.*) (\S+)$`).FindAllStringSubmatch(recorder.Body.String(), -1) {
		value, err := strconv.ParseFloat(match[2], 64)
		must(f.t, err)
		samples[strings.ReplaceAll(match[1], `"`, "")] = value
	}
	return samples
}

func (f *fixture) want(want map[string]float64) map[string]float64 {
	f.t.Helper()
	got := f.scrape()
	for name, value := range want {
		if sample, ok := got[name]; !ok || sample != value {
			f.t.Errorf("%s is %v (present: %t), want %v", name, sample, ok, value)
		}
	}
	return got
}

func TestNativeQueue(t *testing.T) {
	f := newFixture(t, "")
	f.enqueue(3)
	f.want(map[string]float64{"queue_depth{queue=native}": 3, "queue_up{queue=native}": 1, "target_up{target=log}": 1, "workers": 0})

	f.proxy.Next(1, fault.Method("POST"), fault.Status(400, `{"message":"no"}`))
	f.proxy.Next(1, fault.Method("POST"), fault.Throttle(0))
	f.runUntil(2, job.Done)
	f.want(map[string]float64{
		"queue_depth{queue=native}":                                       0,
		"jobs{queue=native,state=done}":                                   2,
		"submission_status_total{queue=native,status=sending,target=log}": 4,
		"submission_status_total{queue=native,status=done,target=log}":    2,
		"retry_attempts_total{attempt=2,queue=native,target=log}":         1,
		"dead_letter_total{queue=native,status=dead,target=log}":          1,
		"queue_wait_seconds_count{queue=native}":                          4,
	})

	f.proxy.Down()
	plan, err := f.console.Plan(t.Context(), action.Request{Action: job.Pause, Scope: action.Scope{Target: "log"}})
	must(t, err)
	_, err = f.console.Apply(t.Context(), plan, action.Confirmation{}, nil)
	must(t, err)
	f.want(map[string]float64{"target_up{target=log}": 0, "target_paused{target=log}": 1, "target_breaker_open{target=log}": 0})
}

func TestAttachedQueue(t *testing.T) {
	dsn := adaptertest.Postgres(t)
	f := newFixture(t, dsn)
	if _, zero := f.want(map[string]float64{"queue_up{queue=attestor}": 0})["queue_depth{queue=attestor}"]; zero {
		t.Error("a queue that has never answered has a depth")
	}
	table, err := stellabox.Create(t.Context(), dsn)
	must(t, err)
	defer table.Close()
	hourAgo := time.Now().Add(-time.Hour)
	_, err = table.Insert(t.Context(), stellabox.Row{Status: "dead_letter", Attempts: 5, Created: hourAgo},
		stellabox.Row{Payload: f.signer.Envelope([]byte("{}")), Created: hourAgo}, stellabox.Row{Payload: []byte("junk"), MaxAttempts: 1})
	must(t, err)
	got := f.want(map[string]float64{
		"queue_up{queue=attestor}": 1, "queue_depth{queue=attestor}": 2, "held_jobs{blocker=dead_letter,queue=attestor}": 1,
		"dead_letter_total{queue=attestor,status=held,target=log}": 0,
	})
	for _, name := range []string{"held_oldest_age_seconds{queue=attestor}", "waiting_oldest_age_seconds{queue=attestor}"} {
		if got[name] < 3599 || got[name] > 3700 {
			t.Errorf("%s is %v, want an hour", name, got[name])
		}
	}

	_, err = (&stellabox.Worker{Table: table, URL: f.proxy.URL(), Verifier: f.signer.PEM()}).Pass(t.Context())
	must(t, err)
	f.scrape() // a second look must not count it again
	f.want(map[string]float64{
		"queue_depth{queue=attestor}": 0, "held_jobs{blocker=dead_letter,queue=attestor}": 2,
		"submission_status_total{queue=attestor,status=done,target=log}":  1,
		"dead_letter_total{queue=attestor,status=held,target=log}":        1,
		"retry_attempts_total{attempt=unknown,queue=attestor,target=log}": 1,
		"queue_wait_seconds_count{queue=attestor}":                        1,
	})

	_, err = table.Pool.Exec(t.Context(), "DELETE FROM "+stellabox.Name)
	must(t, err)
	f.want(map[string]float64{"held_jobs{blocker=dead_letter,queue=attestor}": 0, "held_oldest_age_seconds{queue=attestor}": 0})
}

func TestVerification(t *testing.T) {
	f := newFixture(t, "")
	verify := func() {
		_, err := f.console.Reverify(t.Context(), reverify.Policy{MaxEntries: 10, SampleRate: 1, MaxSkew: time.Minute})
		must(t, err)
	}
	f.enqueue(3)
	f.runUntil(3, job.Done)
	f.log.Skew(time.Hour)
	f.enqueue(1)
	f.runUntil(4, job.Done)
	verify()
	f.want(map[string]float64{
		"verification_runs_total": 1, "entries_verified_total": 3, "entries_failed_total": 1, "time_skew_violations_total": 1,
		"root_consistency_checks_total": 4, "verification_failure_rate": 0.25, "findings": 1, "verification_run_failures_total": 0,
		"entry_verification_duration_seconds_count": 4, "batch_verification_duration_seconds_count": 1,
	})

	f.proxy.Down()
	verify()
	f.want(map[string]float64{"verification_run_failures_total": 1, "entries_skipped_total": 4})
	must(t, f.proxy.Up())

	f.log.Tamper(0)
	verify()
	if got := f.scrape()["root_inconsistencies_total"]; got == 0 {
		t.Error("a forked log counted no inconsistency")
	}
	f.Verified(reverify.Report{Failures: []job.Finding{{Code: job.OutcomeBadSignature}, {Code: job.OutcomeBadInclusion}, {Code: job.OutcomeBadInclusion}}}, nil)
	f.want(map[string]float64{"signature_failures_total": 1, "inclusion_proof_failures_total": 2})
}

func TestRulesAndManualNameWhatIsEmitted(t *testing.T) {
	emitted := map[string]bool{}
	for sample := range newFixture(t, "").scrape() {
		name, _, _ := strings.Cut(sample, "{")
		emitted[regexp.MustCompile(`_(bucket|sum|count)$`).ReplaceAllString(name, "")] = true
	}
	named := func(path ...string) map[string]bool {
		file, err := os.ReadFile(filepath.Join(adaptertest.Root(t), "docs", filepath.Join(path...)))
		must(t, err)
		names := map[string]bool{}
		for _, match := range regexp.MustCompile(`indoubt_(\w+)`).FindAllSubmatch(file, -1) {
			if names[string(match[1])] = true; !emitted[string(match[1])] {
				t.Errorf("%v names %s, which a fresh process does not emit", path, match[0])
			}
		}
		return names
	}
	if len(named("deploy", "alerts.yml")) == 0 {
		t.Error("the rules name no metric")
	}
	documented := named("http.md")
	for name := range emitted {
		if !documented[name] {
			t.Errorf("%s is not in the manual", name)
		}
	}
}
