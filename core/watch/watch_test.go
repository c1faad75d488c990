package watch_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/sandbox/model"
	"github.com/indoubt/indoubt/adapters/sandbox/witness"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/adapters/trace"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/watch"
)

func submit(r *adaptertest.Rig, from, to int) {
	var payloads []string
	for i := from; i < to; i++ {
		payloads = append(payloads, fmt.Sprint(i))
	}
	r.Submit(payloads...)
}

func firing(t *testing.T, r *adaptertest.Rig) string {
	var names []string
	for _, alert := range r.Status(t.Context()).Alerts {
		names = append(names, alert.Name)
	}
	return strings.Join(names, " ")
}

func TestAlertsFireAndClear(t *testing.T) {
	log := &model.Log{Name: "log", Style: model.Witness}
	target := log.Target()
	target.Breaker = port.Breaker{}
	thresholds := watch.DefaultThresholds
	thresholds.Depth, thresholds.Retries = 100, 20
	r := adaptertest.NewRig(t, console.Options{Thresholds: thresholds}, target)
	after := func(d time.Duration, want string) {
		t.Helper()
		r.Wait(d)
		if got := firing(t, r); got != want {
			t.Fatalf("firing: %q, want %q", got, want)
		}
	}
	submit(r, 0, 200)
	after(0, "")
	after(4*time.Minute, "")
	after(2*time.Minute, "depth no_progress")

	log.OnSend = model.Always(model.Throttled)
	r.Work()
	after(time.Minute, "depth retries")

	log.OnSend = model.Always(model.LostReply)
	r.Work()
	after(time.Minute, "dead_letters retries")
	after(10*time.Minute, "")
	after(50*time.Minute, "held_age")

	r.Confirm(r.Preview(job.Readback, "state:held"))
	after(time.Minute, "")
}

func TestFlowAndTimeToDrain(t *testing.T) {
	r := adaptertest.NewRig(t, console.Options{}, (&model.Log{Name: "log", Style: model.Witness}).Target())
	submit(r, 0, 100)
	r.Status(t.Context())
	for minute := range 3 {
		r.Wait(time.Minute)
		submit(r, 100+2*minute, 102+2*minute)
		if _, err := r.Engine.Pass(t.Context()); err != nil { // one batch of ten
			t.Fatal(err)
		}
		r.Status(t.Context())
	}
	// A console opened afterwards has the same history.
	later := console.NewSystem(console.Options{Store: r.Store, Targets: r.Targets}).Console(console.Session{})
	q := later.Status(t.Context()).Queues[0]
	if want := (watch.Flow{Span: 3 * time.Minute, In: 2, Out: 10, Net: -8, Drain: 9*time.Minute + 30*time.Second}); q.Flow != want || len(q.History) != 4 {
		t.Errorf("flow %+v from %d samples", q.Flow, len(q.History))
	}
	if len(q.Notices) != 1 || !q.Notices[0].Warning || !strings.Contains(q.Notices[0].Text, "No engine") {
		t.Errorf("notices: %+v", q.Notices)
	}
}

func TestAnEngineIsMissedOnlyWhenItHasWork(t *testing.T) {
	for style, onceHeld := range map[model.Style]string{model.Witness: "[]", model.Tiled: "keep checking"} {
		log := &model.Log{Name: "log", Style: style, OnSend: model.Always(model.LostReply)}
		r := adaptertest.NewRig(t, console.Options{}, log.Target())
		says := func(want string) {
			t.Helper()
			r.Wait(time.Minute) // past the heartbeat of the engine that did the work
			if got := fmt.Sprint(r.Status(t.Context()).Queues[0].Notices); !strings.Contains(got, want) {
				t.Errorf("the notices are %s, want %q", got, want)
			}
		}
		says("[]")
		submit(r, 0, 1)
		says("to send jobs")
		if _, err := r.Engine.Pass(t.Context()); err != nil {
			t.Fatal(err)
		}
		says(onceHeld)
		r.Confirm(r.Preview(job.Readback, "queue:native"))
		says("[]")
	}
}

// remote is an attached queue that can fail or hang, and counts its listings.
type remote struct {
	port.Queue
	broken, hung atomic.Bool
	listings     atomic.Int32
}

var rows = query.Snapshot{{Queue: "remote", ID: "r1", State: job.Held, Blocker: &job.Blocker{Code: "stuck"}}}

func (q *remote) Summary(ctx context.Context) (job.Summary, error) {
	if q.hung.Load() {
		<-ctx.Done()
	}
	if q.broken.Load() {
		return job.Summary{}, errors.New("postgres://ops:hunter2@db is down")
	}
	return job.Summary{Groups: rows.Groups()}, nil
}

func (q *remote) List(_ context.Context, l query.Listing) ([]query.Row, error) {
	q.listings.Add(1)
	return rows.List(l), nil
}

func watching(t *testing.T, poll time.Duration) (*adaptertest.Rig, *remote, func(func(*watch.Snapshot) bool) *watch.Snapshot) {
	source := &remote{}
	o := console.Options{Poll: poll, Attached: []port.Attached{{Name: "remote", Kind: "test", Queue: source}}}
	r := adaptertest.NewRig(t, o, (&model.Log{Name: "log", Style: model.Witness}).Target())
	updates, stopped := r.Updates(t.Context()), make(chan struct{})
	go func() { r.System.Watch(t.Context()); close(stopped) }()
	t.Cleanup(func() { <-stopped })
	return r, source, func(holds func(*watch.Snapshot) bool) *watch.Snapshot {
		for !holds(r.Snapshot()) {
			<-updates
		}
		return r.Snapshot()
	}
}

func TestAQueueThatFailsGoesStaleAndHidesNothing(t *testing.T) {
	r, source, until := watching(t, time.Millisecond)
	r.Submit("a")
	until(func(s *watch.Snapshot) bool { return len(s.Causes) == 1 })

	source.broken.Store(true)
	q := until(func(s *watch.Snapshot) bool { return s.Queue("remote").Stale }).Queue("remote")
	if q.Counts[job.Held] != 1 || q.Error != "postgres://db is down" {
		t.Errorf("stale queue: %+v", q)
	}
	if page, err := r.Page(t.Context(), nil, query.Order{}, nil, 10); err != nil || len(page.Rows) != 1 || len(page.Failures) != 1 {
		t.Errorf("page: %+v, %v", page, err)
	}
	source.broken.Store(false)
	until(func(s *watch.Snapshot) bool { return !s.Queue("remote").Stale })

	source.hung.Store(true)
	until(func(s *watch.Snapshot) bool {
		r.Wait(time.Second)
		return s.Queue("remote").Stale
	})
	r.Submit("b")
	until(func(s *watch.Snapshot) bool { return s.Queues[0].Depth() == 2 })
}

func TestViewersShareReads(t *testing.T) {
	r, source, until := watching(t, time.Hour)
	until(func(s *watch.Snapshot) bool { return len(s.Causes) == 1 })
	for i := range 50 {
		if page, err := r.As(fmt.Sprint(i), job.Viewer).Page(t.Context(), nil, query.Order{}, nil, 10); err != nil || len(page.Rows) != 1 {
			t.Fatal(page, err)
		}
	}
	if n := source.listings.Load(); n != 1 {
		t.Errorf("50 viewers made %d listings", n)
	}
}

func TestAOneShotCheckSeesDeadLettersThatNobodyWatchedArrive(t *testing.T) {
	log := &model.Log{Name: "log", Style: model.Witness, OnSend: model.Always(model.Invalid)}
	r := adaptertest.NewRig(t, console.Options{}, log.Target())
	check := func(want string) {
		t.Helper()
		r.Console = console.NewSystem(console.Options{Store: r.Store, Targets: r.Targets, Thresholds: watch.DefaultThresholds}).Console(console.Session{Actor: r.Info().Actor})
		if got := firing(t, r); got != want {
			t.Fatalf("firing: %q, want %q", got, want)
		}
	}
	submit(r, 0, 3)
	r.Work()
	check("dead_letters") // the first check ever
	r.Wait(2 * time.Hour)
	check("")
	r.Wait(time.Hour)
	submit(r, 3, 4)
	r.Work()
	r.Wait(time.Hour)
	check("dead_letters") // between two checks that are hours apart
	r.Wait(10 * time.Minute)
	check("")
}

// slow is a target whose probe runs into its timeout.
type slow struct {
	port.Prover
	wait func()
}

func (s slow) Probe(context.Context) error {
	s.wait()
	return context.DeadlineExceeded
}

func TestASlowTargetDoesNotMakeAOneShotStatusCallQueuesStale(t *testing.T) {
	var r *adaptertest.Rig
	target := (&model.Log{Name: "log", Style: model.Witness}).Target()
	var updates <-chan struct{}
	target.Prover = slow{target.Prover, func() { <-updates; r.Wait(6 * time.Second) }}
	r = adaptertest.NewRig(t, console.Options{}, target)
	updates = r.Updates(t.Context())
	if s := r.Status(t.Context()); s.Queues[0].Stale || s.Targets[0].Reachable {
		t.Errorf("%+v", s)
	}
}

func TestAHealthyJournalWorkerRaisesNoAlert(t *testing.T) {
	w, err := witness.Start(witness.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	path := filepath.Join(t.TempDir(), "journal.db")
	journal, err := witness.CreateJournal(path)
	if err != nil {
		t.Fatal(err)
	}
	defer journal.Close()
	queue, err := trace.Open("registry", trace.Config{Path: setting.Path(path)}, &adaptertest.Marks{})
	if err != nil {
		t.Fatal(err)
	}
	defer queue.Close()
	r := adaptertest.NewRig(t, console.Options{Thresholds: watch.DefaultThresholds, Attached: []port.Attached{{Name: "registry", Kind: trace.Kind, Queue: queue}}})
	firing(t, r)
	id, err := journal.Enqueue(w.Registry.Next(), w.Policy())
	if err != nil {
		t.Fatal(err)
	}
	if err := journal.Claim(id); err != nil {
		t.Fatal(err)
	}
	r.Wait(time.Minute)
	if got := firing(t, r); got != "" || r.Status(t.Context()).Queue("registry").Counts[job.Held] != 1 {
		t.Errorf("a row in flight should be held, and fire nothing: %q", got)
	}
}
