package store_test

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/store"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

// opener opens one more connection to the same store, as another process would.
type opener func() *store.Store

// onBoth runs a conformance test on each database.
func onBoth(t *testing.T, test func(t *testing.T, open opener)) {
	t.Helper()
	eachPlace(t, func(t *testing.T, o store.Options) {
		test(t, func() *store.Store { return adaptertest.OpenStore(t, o) })
	})
}

func eachPlace(t *testing.T, test func(t *testing.T, o store.Options)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { test(t, store.Options{Path: newPath(t)}) })
	t.Run("postgres", func(t *testing.T) { test(t, store.Options{DSN: adaptertest.Postgres(t)}) })
}

func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "a home?#é", "indoubt.db") }

// epoch is in the past on any clock that runs the tests.
var epoch = time.Date(2024, 5, 6, 7, 8, 9, 0, time.UTC)

func record(n int) job.Record {
	subject := job.Subject{Kind: "log", Target: "main", Key: fmt.Sprint("key", n), Content: fmt.Sprint("content", n), Payload: fmt.Append(nil, "payload", n)}
	return job.NewRecord(subject, 5, epoch.Add(time.Duration(n)*time.Millisecond))
}

func records(from, to int) []job.Record {
	var made []job.Record
	for n := from; n < to; n++ {
		made = append(made, record(n))
	}
	return made
}

var waiting = port.Due{Target: "main", States: []job.State{job.Queued, job.Retrying}, Limit: 1000}

func writeAhead(r *job.Record, now time.Time) { r.WriteAhead("worker", nil, time.Hour, now) }

// must returns a function, so that it can take the two results of a call.
func must[T any](value T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		ok(tb, err)
		return value
	}
}

func ok(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func same[T any](t failer, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func enqueue(t *testing.T, s *store.Store, records ...job.Record) []port.Admission {
	t.Helper()
	return must(s.Enqueue(t.Context(), records))(t)
}

// commit expects nothing to be stale.
func commit(t *testing.T, s *store.Store, b port.Batch) {
	t.Helper()
	same(t, "stale", must(s.Commit(t.Context(), b))(t), nil)
}

func load(t *testing.T, s *store.Store, ref job.Ref) job.Record {
	t.Helper()
	result := s.Jobs(ref.Queue).Load(t.Context(), []job.ID{ref.ID})[0]
	ok(t, result.Err)
	return *result.Value.Record
}

func counts(t *testing.T, s *store.Store) map[job.State]int {
	t.Helper()
	byState := map[job.State]int{}
	for _, g := range must(s.Jobs(job.NativeQueue).Summary(t.Context()))(t).Groups {
		byState[g.State] += g.Count
	}
	return byState
}

func idsOf(records []job.Record) (ids []job.ID) {
	for _, r := range records {
		ids = append(ids, r.ID)
	}
	return ids
}

func observed(id job.ID, origin job.Origin, body string, at time.Time) job.Evidence {
	return job.Evidence{Queue: job.NativeQueue, Job: id, Origin: origin, At: at, Basis: "entry", Endpoint: "log", Status: 200, Body: []byte(body)}
}

func evidenceOf(t *testing.T, s *store.Store, id job.ID) []job.Evidence {
	t.Helper()
	return must(s.Evidence(t.Context(), job.NativeQueue, []job.ID{id}))(t)[id]
}
