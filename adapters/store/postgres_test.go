package store_test

import (
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/store"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

// psql runs statements as an administrator would, and stays connected.
func psql(t *testing.T, dsn, statements string) *pgx.Conn {
	t.Helper()
	conn := must(pgx.Connect(t.Context(), dsn))(t)
	t.Cleanup(func() { conn.Close(t.Context()) })
	must(conn.Exec(t.Context(), statements))(t)
	return conn
}

func withUser(t *testing.T, dsn string, user *url.Userinfo) string {
	location := must(url.Parse(dsn))(t)
	location.User = user
	return location.String()
}

func TestWorkResumesAfterARestart(t *testing.T) {
	const password = "s3cret-word"
	cluster := adaptertest.Cluster(t)
	o := store.Options{DSN: withUser(t, cluster.DSN, url.UserPassword("postgres", password))}
	s := adaptertest.OpenStore(t, o)
	wakeups := s.Wakeups(t.Context())
	await(t, wakeups)
	enqueue(t, s, records(0, 3)...)
	same(t, "durability", statuses(t, s)["durability"], job.Warning)

	claimed, err := s.Claim(t.Context(), waiting, func(r *job.Record, now time.Time) {
		if writeAhead(r, now); r.ID == record(0).ID {
			ok(t, cluster.Stop())
		}
	})
	same(t, "claimed without a commit", claimed, nil)
	_, readErr := s.Jobs(job.NativeQueue).Summary(t.Context())
	for _, err := range []error{err, readErr, openError(t, o)} {
		refused(t, err, problem.KindUnreachable, "cannot be reached")
		same(t, "password shown", strings.Contains(err.Error(), password), false)
	}
	same(t, "examined", statuses(t, s), map[string]job.Status{"store": job.Failed})

	await(t, wakeups) // for the enqueue
	ok(t, cluster.Resume())
	await(t, wakeups) // for listening again
	same(t, "claimed afterwards", len(must(s.Claim(t.Context(), waiting, writeAhead))(t)), 3)
	enqueue(t, adaptertest.OpenStore(t, o), record(3))
	await(t, wakeups)
}

func TestSilentServerIsUnreachable(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	dsn := "postgres://ops@" + listener.Addr().String() + "/db?connect_timeout=1"
	refused(t, openError(t, store.Options{DSN: dsn}), problem.KindUnreachable, "reached: it did not answer in time;")
	ok(t, listener.Close())
	refused(t, openError(t, store.Options{DSN: dsn}), problem.KindUnreachable, "reached: connect: connection refused;")
}

func TestClaimAndCountsDoNotWaitForAnotherWorker(t *testing.T) {
	o := store.Options{DSN: adaptertest.Postgres(t)}
	slow, quick := adaptertest.OpenStore(t, o), adaptertest.OpenStore(t, o)
	enqueue(t, slow, records(0, 3)...)
	holder := psql(t, o.DSN, "BEGIN; SELECT FROM indoubt.tallies FOR UPDATE")
	one := waiting
	one.Limit = 1
	must(slow.Claim(t.Context(), one, func(r *job.Record, now time.Time) {
		writeAhead(r, now)
		same(t, "claimed meanwhile", idsOf(must(quick.Claim(t.Context(), one, writeAhead))(t)), idsOf(records(1, 2)))
	}))(t)
	same(t, "counts", counts(t, quick), map[job.State]int{job.Queued: 1, job.Sending: 2})

	must(holder.Exec(t.Context(), "COMMIT"))(t)
	must(quick.Claim(t.Context(), one, writeAhead))(t)
	var rows int
	ok(t, holder.QueryRow(t.Context(), "SELECT count(*) FROM indoubt.tallies WHERE jobs <> 0").Scan(&rows))
	same(t, "rows of counts, once folded", rows, 1)
}

func TestRecordInHandReachesNoOtherJobAfterARewind(t *testing.T) {
	o := store.Options{DSN: adaptertest.Postgres(t)}
	worker, other := adaptertest.OpenStore(t, o), adaptertest.OpenStore(t, o)
	enqueue(t, worker, record(1))
	claimed := must(worker.Claim(t.Context(), waiting, writeAhead))(t)
	psql(t, o.DSN, "SET search_path = indoubt; TRUNCATE subjects, jobs, tallies; ALTER SEQUENCE subject_runs RESTART")
	enqueue(t, other, record(2))
	must(other.Claim(t.Context(), waiting, writeAhead))(t)

	claimed[0].State = job.Done
	same(t, "stale", must(worker.Commit(t.Context(), port.Batch{Updates: claimed}))(t), []job.Ref{claimed[0].Ref()})
	same(t, "counts", counts(t, worker), map[job.State]int{job.Sending: 1})
}

func TestNowIsTheDatabasesClock(t *testing.T) {
	dsn := adaptertest.Postgres(t)
	// The function that the store asks is replaced, in this database alone, by one that runs an hour ahead.
	psql(t, dsn, `ALTER FUNCTION clock_timestamp RENAME TO true_clock;
		CREATE FUNCTION pg_catalog.clock_timestamp() RETURNS timestamptz LANGUAGE sql AS $$SELECT true_clock() + '1h'$$`)
	s := adaptertest.OpenStore(t, store.Options{DSN: dsn})
	same(t, "ahead", time.Until(s.Now()).Round(time.Minute), time.Hour)
	same(t, "clock check", statuses(t, s)["clock"], job.Warning)
}

func TestUnusableDatabaseIsNamed(t *testing.T) {
	dsn := adaptertest.Postgres(t)
	admin := psql(t, dsn, "CREATE SCHEMA indoubt; CREATE TABLE indoubt.theirs ()")
	refused(t, openError(t, store.Options{DSN: dsn}), problem.KindBadInput, "not an indoubt store")

	must(admin.Exec(t.Context(), "DROP TABLE indoubt.theirs"))(t)
	running := adaptertest.OpenStore(t, store.Options{DSN: dsn})
	must(admin.Exec(t.Context(), "UPDATE indoubt.store SET format = 99"))(t)
	refused(t, openError(t, store.Options{DSN: dsn}), problem.KindBadInput, "upgrade indoubt")
	_, err := running.Enqueue(t.Context(), records(0, 1))
	refused(t, err, problem.KindBadInput, "upgrade indoubt")

	refused(t, openError(t, store.Options{DSN: strings.Replace(dsn, "/indoubt_", "/missing_", 1)}), problem.KindBadInput, "create the database")
	refused(t, openError(t, store.Options{DSN: withUser(t, dsn, url.User("nobody_at_all"))}), problem.KindBadInput, "check the user")
	err = openError(t, store.Options{DSN: "postgres://ops:hunter%zz@127.0.0.1/db"})
	refused(t, err, problem.KindBadInput, "percent-encoded")
	same(t, "password shown", strings.Contains(err.Error(), "hunter"), false)
}

func TestPlainUsersNeedOnlyTheDocumentedGrants(t *testing.T) {
	cluster := adaptertest.Cluster(t) // roles belong to the whole server
	admin := psql(t, cluster.DSN, "CREATE ROLE worker LOGIN; CREATE ROLE viewer LOGIN")
	worker := store.Options{DSN: withUser(t, cluster.DSN, url.User("worker"))}
	viewer := store.Options{DSN: withUser(t, cluster.DSN, url.User("viewer")), ReadOnly: true}
	refused(t, openError(t, worker), problem.KindBadInput, "CREATE on the database")

	must(admin.Exec(t.Context(), "CREATE SCHEMA indoubt AUTHORIZATION worker"))(t)
	writeSample(t, adaptertest.OpenStore(t, worker))
	refused(t, openError(t, viewer), problem.KindBadInput, "USAGE on the schema")

	must(admin.Exec(t.Context(), "GRANT USAGE ON SCHEMA indoubt TO viewer; GRANT SELECT ON ALL TABLES IN SCHEMA indoubt TO viewer"))(t)
	s := adaptertest.OpenStore(t, viewer)
	readSample(t, s)
	same(t, "grants", statuses(t, s)["grants"], job.Warning)
}

func TestReadOnlyIsEmptyUntilTheStoreAppears(t *testing.T) {
	eachPlace(t, func(t *testing.T, o store.Options) {
		readOnly := o
		readOnly.ReadOnly = true
		s := adaptertest.OpenStore(t, readOnly)
		same(t, "counts", counts(t, s), nil)
		same(t, "marks", must(s.Marks(t.Context(), "attestor"))(t), nil)
		if detail := s.Examine(t.Context())[0].Detail; !strings.Contains(detail, "not there yet") {
			t.Errorf("reading made the store: %s", detail)
		}

		writeSample(t, adaptertest.OpenStore(t, o))
		readSample(t, s)
		_, enqueueErr := s.Enqueue(t.Context(), records(50, 51))
		_, claimErr := s.Claim(t.Context(), waiting, writeAhead)
		_, commitErr := s.Commit(t.Context(), port.Batch{Updates: records(0, 1)})
		_, auditErr := s.AppendAudit(t.Context(), job.AuditEntry{})
		for _, err := range []error{enqueueErr, claimErr, commitErr, auditErr} {
			refused(t, err, problem.KindRefused, "read-only")
		}
	})
}
