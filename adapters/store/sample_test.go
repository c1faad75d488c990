package store_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/store"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/query"
)

var saveFixture = flag.Bool("save-fixture", false, "write testdata/store/format-N.db for a new format")

// The sample has something of everything that a store holds. Stores in testdata hold it too, so it never changes.
var (
	sampleEvidence = []job.Evidence{observed(record(3).ID, job.FromSend, "receipt", epoch)}
	sampleHead     = job.Head{Tree: "log", Size: 7, Root: "aa"}
	sampleMark     = job.Mark{Queue: "registry", ID: "row", Abandoned: true}
	sampleDoc      = port.Doc{Kind: "lane", Key: "wallet", Body: []byte(`{"nonce":3}`)}
)

// sampleRecords returns a queued job, a held one, a kept one, and one that is purged.
func sampleRecords() []job.Record {
	rs := records(0, 4)
	held := &rs[1]
	held.Tenant, held.Label, held.Parent, held.Supersedes = "Acmé", "asset.json", "parent", "earlier"
	held.State, held.Tries, held.Checks, held.Error, held.Request = job.Held, 2, 3, "Timed out", job.Requeue
	held.Subject.Owns, held.Subject.Endpoint = "asset", "https://log.example"
	held.Subject.Params, held.Subject.Claims = map[string]string{"verifier": "v"}, map[string]string{"uuid": "u"}
	held.Subject.Pins, held.Subject.Repins = job.Pins{"key": "old"}, []job.Pins{{"key": "new"}}
	held.Subject.Attempts = []job.Attempt{{At: epoch, Fate: job.NotSent, Error: "refused"}, {At: epoch, By: "worker", Claims: map[string]string{"size": "6"}}}
	held.Blocker = &job.Blocker{
		Code: job.CodeOutcomeUnknown, Summary: "s", Next: "n", Category: job.MissingEvidence, Recommend: job.Readback, Cause: "c",
		Missing: []string{"proof"}, LastCheck: job.LastCheck{Outcome: "not-found", At: epoch, Summary: "l"},
	}
	held.Verdict = &job.Verdict{Conclusion: job.Pending, Outcome: "o", Summary: "v", Basis: "b", At: epoch, Locators: job.Fields{{Name: "tx", Value: "0xAB"}}}
	held.Fields = job.Fields{{Name: "nonce", Value: "3"}}
	rs[2].Queue, rs[2].ID, rs[2].State = "attestor", "17", job.Abandoned
	return rs
}

func writeSample(t *testing.T, s *store.Store) {
	t.Helper()
	rs := sampleRecords()
	enqueue(t, s, rs...)
	commit(t, s, port.Batch{
		Deletes: rs[3:], Evidence: sampleEvidence, Marks: []job.Mark{sampleMark}, Docs: []port.Doc{sampleDoc},
		Reserve: map[job.ID]job.ID{"alias": rs[0].ID},
	})
	must(s.Heads(t.Context(), []job.Head{sampleHead}))(t)
	must(s.AppendAudit(t.Context(), job.AuditEntry{At: epoch, Jobs: []job.Ref{rs[1].Ref()}, Body: []byte("{}")}))(t)
}

// readSample checks all that can be seen without writing.
func readSample(t *testing.T, s *store.Store) {
	t.Helper()
	ctx, rs := t.Context(), sampleRecords()
	for _, r := range rs[:3] {
		same(t, "record", load(t, s, r.Ref()), r)
	}
	same(t, "counts", counts(t, s), map[job.State]int{job.Queued: 1, job.Held: 1})
	filter := query.Filter{}.With("tx", "0xa").With("nonce", "3").With(query.Tenant, "acmé").With(query.Error, "out").With(query.Cause, "c")
	same(t, "found", rowIDs(must(s.Jobs(job.NativeQueue).List(ctx, query.Listing{Filter: filter, Limit: 9}))(t)), idsOf(rs[1:2]))
	same(t, "holders", must(s.Holders(ctx, []job.ID{"alias", rs[3].ID}))(t),
		map[job.ID]port.Holder{"alias": {ID: rs[0].ID, Content: "content0"}, rs[3].ID: {ID: rs[3].ID, Content: "content3"}})
	same(t, "evidence", evidenceOf(t, s, rs[3].ID), sampleEvidence)
	rival := job.Head{Tree: "log", Size: 7, Root: "bb"}
	same(t, "heads", must(s.Heads(ctx, []job.Head{rival}))(t), []job.Head{sampleHead, rival})

	mark, doc, entry := sampleMark, sampleDoc, job.AuditEntry{At: epoch, Body: []byte("{}")}
	mark.Version, doc.Version = 1, 1
	entry.Link(&job.AuditEntry{})
	same(t, "marks", must(s.Marks(ctx, mark.Queue))(t), map[job.ID]job.Mark{mark.ID: mark})
	same(t, "docs", must(s.ListDocs(ctx, doc.Kind, ""))(t), []port.Doc{doc})
	same(t, "audit", must(s.Audit(ctx, port.AuditQuery{Job: rs[1].Ref()}))(t), []job.AuditEntry{entry})
}

// checkSample also carries on working with the store.
func checkSample(t *testing.T, s *store.Store) {
	t.Helper()
	readSample(t, s)
	more := records(3, 6)
	more[1].Subject.Owns = "asset"
	admissions := enqueue(t, s, more...)
	same(t, "admissions", []bool{admissions[0].Created, admissions[1].Owned, admissions[2].Created}, []bool{false, true, true})
	same(t, "claimed", idsOf(must(s.Claim(t.Context(), waiting, writeAhead))(t)), []job.ID{record(0).ID, record(5).ID})
	same(t, "counts", counts(t, s), map[job.State]int{job.Sending: 2, job.Held: 1})
	same(t, "next audit entry", must(s.AppendAudit(t.Context(), job.AuditEntry{}))(t).Seq, 2)
}

func TestStoreOfEachFormatOpensWhole(t *testing.T) {
	fixture := func(format int) string {
		return filepath.Join(adaptertest.Root(t), "testdata", "store", fmt.Sprintf("format-%d.db", format))
	}
	if *saveFixture {
		s := adaptertest.Store(t)
		writeSample(t, s)
		ok(t, s.Backup(t.Context(), fixture(store.Format)))
	}
	for format := 1; format <= store.Format; format++ {
		path := filepath.Join(t.TempDir(), "indoubt.db")
		ok(t, os.WriteFile(path, must(os.ReadFile(fixture(format)))(t), 0o600))
		checkSample(t, adaptertest.OpenStore(t, store.Options{Path: path}))
	}
}

func TestMoveCopiesAllAndSealsTheSource(t *testing.T) {
	source := store.Options{Path: newPath(t)}
	from, running := adaptertest.OpenStore(t, source), adaptertest.OpenStore(t, source)
	writeSample(t, running)
	to := adaptertest.OpenStore(t, store.Options{DSN: adaptertest.Postgres(t)})
	refused(t, store.Move(t.Context(), to, from), problem.KindBadInput, "only from SQLite")
	ok(t, running.Writable(t.Context()))
	ok(t, store.Move(t.Context(), from, to))
	checkSample(t, to)

	for _, s := range []*store.Store{running, adaptertest.OpenStore(t, source)} {
		_, err := s.Claim(t.Context(), waiting, func(*job.Record, time.Time) { t.Error("a moved job was handed out") })
		refused(t, err, problem.KindRefused, "has been moved")
		refused(t, s.Writable(t.Context()), problem.KindRefused, "has been moved")
		same(t, "an engine can tell", errors.Is(s.Writable(t.Context()), port.ErrStoreRetired), true)
		same(t, "notices", len(must(s.Jobs(job.NativeQueue).Summary(t.Context()))(t).Notices), 1)
	}
	refused(t, store.Move(t.Context(), from, to), problem.KindRefused, "not empty")
	second := adaptertest.OpenStore(t, store.Options{DSN: adaptertest.Postgres(t)})
	refused(t, store.Move(t.Context(), from, second), problem.KindRefused, "another PostgreSQL store")
	same(t, "second copy", counts(t, second), nil)
}

func TestFailedMoveLosesNothing(t *testing.T) {
	dsn := adaptertest.Postgres(t)
	from, to := adaptertest.OpenStore(t, store.Options{Path: newPath(t)}), adaptertest.OpenStore(t, store.Options{DSN: dsn})
	writeSample(t, from)
	admin := psql(t, dsn, `CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''no room''; END';
		CREATE TRIGGER early AFTER INSERT ON indoubt.docs FOR EACH ROW EXECUTE FUNCTION fail();
		CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON indoubt.audit INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION fail()`)
	for _, failure := range []struct {
		trigger string
		source  job.Status
	}{{"early ON indoubt.docs", job.Passed}, {"at_commit ON indoubt.audit", job.Failed}} {
		refused(t, store.Move(t.Context(), from, to), problem.KindRefused, "no room")
		same(t, "copied", counts(t, to), nil)
		same(t, "source after a failure "+failure.trigger, statuses(t, from)["store"], failure.source)
		must(admin.Exec(t.Context(), "DROP TRIGGER "+failure.trigger))(t)
	}
	ok(t, store.Move(t.Context(), from, to))
	checkSample(t, to)
}
