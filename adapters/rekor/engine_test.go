package rekor_test

import (
	"slices"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/locallog"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	"github.com/indoubt/indoubt/core/engine"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/queues"
	"github.com/indoubt/indoubt/core/reverify"
)

// lane is the real engine and store over some targets, with short waits.
type lane struct {
	t       *testing.T
	store   port.Store
	targets port.Targets
	engine  *engine.Engine
}

func newLane(t *testing.T, store port.Store, targets ...*port.Target) *lane {
	for _, target := range targets {
		target.Retry.Initial, target.Retry.Max, target.Breaker.Open = 10*time.Millisecond, 50*time.Millisecond, 50*time.Millisecond
	}
	all := port.Targets{All: targets}
	return &lane{t, store, all, engine.New(engine.Options{Store: store, Targets: all})}
}

func (l *lane) enqueue(r *rig, n int) (envelopes [][]byte) {
	items := make([]native.Item, n)
	for i := range items {
		items[i].Submission = r.submission()
		envelopes = append(envelopes, items[i].Payload)
	}
	for _, receipt := range native.New(l.store, l.targets, job.NativeQueue).Enqueue(l.t.Context(), l.targets.All[0], items) {
		if receipt.Err != nil {
			l.t.Fatal(receipt.Err)
		}
	}
	return envelopes
}

func (l *lane) jobs(states ...job.State) []query.Row {
	return must(l.store.Jobs(job.NativeQueue).List(l.t.Context(), query.Listing{Filter: query.Filter{}.WithStates(states...), Limit: 1000, Now: l.store.Now()}))
}

// until runs the engine until that many jobs are in the state.
func (l *lane) until(n int, state job.State) {
	l.t.Helper()
	for deadline := time.Now().Add(time.Minute); len(l.jobs(state)) != n; {
		handled, err := l.engine.Pass(l.t.Context())
		if time.Now().After(deadline) {
			l.t.Fatalf("%d jobs are %s, want %d: %v", len(l.jobs(state)), state, n, err)
		}
		if handled == 0 {
			time.Sleep(2 * time.Millisecond) // only a backoff or an open breaker is left to wait for
		}
	}
}

func TestRealV2WithDroppedRepliesMakesOneLeafEach(t *testing.T) {
	t.Parallel()
	r, leaves := onRealV2(t, withEd25519().key)
	r.proxy.Always(creates, fault.DropAfter())
	l := newLane(t, adaptertest.Store(t), &r.Target)
	l.enqueue(r, 200)
	if err := l.engine.Drain(t.Context()); err != nil {
		t.Error(err)
	}
	// The server's own cache would hide a second send, so those are counted too.
	if done := len(l.jobs(job.Done)); done != 200 || leaves() != 200 || r.proxy.Count("POST", "") != 200 {
		t.Errorf("%d jobs are done, with %d leaves from %d requests", done, leaves(), r.proxy.Count("POST", ""))
	}
}

func TestV1UnderFaultsMakesOneLeafEach(t *testing.T) {
	r, log := onV1(t)
	r.Retry.MaxAttempts = 30
	for seed, f := range []fault.Fault{fault.DropBefore(), fault.DropAfter(), fault.Truncate(), fault.After(fault.Status(500, "")), fault.Throttle(0)} {
		r.proxy.Always(fault.All(creates, fault.Chance(0.1, uint64(seed))), f)
	}
	// Reads that lag make the engine send again, and meet the 409.
	r.proxy.Always(fault.All(fault.Path("/entries/"), fault.Chance(0.5, 9)), fault.Status(404, ""))
	l := newLane(t, adaptertest.Store(t), &r.Target)
	envelopes := l.enqueue(r, 60)
	if l.until(60, job.Done); log.Size() != 60 || slices.ContainsFunc(envelopes, func(e []byte) bool { return log.Leaves(e) != 1 }) {
		t.Errorf("%d leaves", log.Size())
	}
}

func TestV1IsNotSentAgainToANewShard(t *testing.T) {
	r, log := onV1(t)
	r.proxy.Next(1, creates, fault.After(func(fault.Request, fault.Next) fault.Response { log.Rotate(); return fault.Response{} }))
	lagging := r.proxy.Next(4, fault.Path("/entries/"), fault.Status(404, ""))
	l := newLane(t, adaptertest.Store(t), &r.Target)
	l.enqueue(r, 1)
	if l.until(1, job.Done); log.Size() != 1 || lagging.Hits() != 4 {
		t.Errorf("%d leaves after %d misses", log.Size(), lagging.Hits())
	}
}

func TestAnOutageSpendsNoAttempts(t *testing.T) {
	r, log := onV1(t)
	r.proxy.Next(12, fault.Any, fault.HTML(503))
	l := newLane(t, adaptertest.Store(t), &r.Target)
	l.enqueue(r, 20)
	if l.until(20, job.Done); log.Size() != 20 || slices.ContainsFunc(l.jobs(job.Done), func(row query.Row) bool { return row.Attempts != 1 }) {
		t.Errorf("%d leaves: %+v", log.Size(), l.jobs(job.Done))
	}
}

func TestOnlyJobsWithNothingInDoubtFailOver(t *testing.T) {
	primary, primaryLog := onV1(t)
	mirror, mirrorLog := onV1(t)
	primary.Mirror, mirror.Name = "mirror", "mirror"
	l := newLane(t, adaptertest.Store(t), &primary.Target, &mirror.Target)
	primary.proxy.Next(1, creates, fault.After(func(fault.Request, fault.Next) fault.Response {
		primary.proxy.Always(fault.Any, fault.HTML(502))
		return fault.Response{}
	}))
	doubtful := l.enqueue(primary, 1)[0]
	l.until(1, job.Held)
	l.enqueue(primary, 15)
	l.until(15, job.Done)
	primary.proxy.Clear()
	if l.until(16, job.Done); primaryLog.Leaves(doubtful) != 1 || primaryLog.Size() != 1 || mirrorLog.Size() != 15 {
		t.Errorf("%d leaves in the primary, %d in the mirror", primaryLog.Size(), mirrorLog.Size())
	}
}

func TestTheLocalEntryCommitsBeforeItIsPublished(t *testing.T) {
	r, log := onV1(t)
	store := adaptertest.Store(t)
	local := must(locallog.New("local", locallog.Config{}, store, t.TempDir()))
	local.PublishTo = r.Name
	l := newLane(t, store, &local, &r.Target)
	r.proxy.Always(fault.Any, fault.DropBefore())
	l.enqueue(r, 5)
	l.until(5, job.Done)
	r.proxy.Clear()
	if l.until(10, job.Done); log.Size() != 5 {
		t.Errorf("%d leaves", log.Size())
	}
	for _, row := range l.jobs(job.Done) {
		if (row.Target == r.Name) != (row.Fields.Get("parent") != "") {
			t.Errorf("%s job has fields %v", row.Target, row.Fields)
		}
	}
}

func TestPeriodicVerification(t *testing.T) {
	r, log := onV1(t)
	l := newLane(t, adaptertest.Store(t), &r.Target)
	l.enqueue(r, 4)
	l.until(4, job.Done)
	log.Skew(time.Hour)
	l.enqueue(r, 1)
	l.until(5, job.Done)
	verifier := reverify.Verifier{Store: l.store, Targets: l.targets, Queues: queues.New(l.store, l.targets, nil)}
	want := func(offline bool, verified, skipped int, codes ...string) {
		t.Helper()
		policy := reverify.DefaultPolicy
		policy.SampleRate, policy.Offline = 1, offline
		report := must(verifier.Run(t.Context(), policy))
		var got []string
		for _, finding := range report.Failures {
			got = append(got, finding.Code)
		}
		if slices.Sort(got); report.Verified != verified || report.Skipped != skipped || !slices.Equal(slices.Compact(got), codes) {
			t.Errorf("%+v", report)
		}
	}
	want(false, 4, 0, job.OutcomeTimeSkew)
	down := r.proxy.Always(fault.Any, fault.DropBefore())
	want(false, 0, 5)
	want(true, 4, 0, job.OutcomeTimeSkew)
	down.Clear()
	log.Tamper(0)
	want(false, 0, 0, job.OutcomeInconsistent)
}
