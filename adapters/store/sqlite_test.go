package store_test

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/store"
	"github.com/indoubt/indoubt/core/engine"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/query"
)

// shell runs statements on the file as someone at the sqlite3 prompt would, and stays connected.
func shell(t *testing.T, path, statements string) *sql.DB {
	t.Helper()
	db := must(sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path}).String()))(t)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { db.Close() })
	must(db.Exec(statements))(t)
	return db
}

// closedStore returns the path of a store with that many jobs.
func closedStore(t *testing.T, jobs int) string {
	t.Helper()
	path := newPath(t)
	s := adaptertest.OpenStore(t, store.Options{Path: path})
	enqueue(t, s, records(0, jobs)...)
	ok(t, s.Close())
	return path
}

func refused(t *testing.T, err error, kind problem.Kind, words string) {
	t.Helper()
	p, isProblem := errors.AsType[*problem.Problem](err)
	if !isProblem || p.Kind != kind || !strings.Contains(err.Error(), words) {
		t.Fatalf("want a problem of kind %d with %q, got %v", kind, words, err)
	}
}

func openError(t *testing.T, o store.Options) error {
	s, err := store.Open(t.Context(), o)
	if err == nil {
		s.Close()
	}
	return err
}

func TestFilesAreOwnerOnly(t *testing.T) {
	path := newPath(t)
	s := adaptertest.OpenStore(t, store.Options{Path: path})
	enqueue(t, s, record(1))
	ok(t, s.Backup(t.Context(), path+".bak"))
	for name, want := range map[string]fs.FileMode{filepath.Dir(path): 0o700, path: 0o600, path + "-wal": 0o600, path + "-shm": 0o600, path + ".bak": 0o600} {
		same(t, name, must(os.Stat(name))(t).Mode().Perm(), want)
	}
}

func TestUnusableFileIsNamedAndLeftAlone(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(t *testing.T, path string)
		words string
	}{
		"text": {func(t *testing.T, path string) {
			ok(t, os.WriteFile(path, []byte(strings.Repeat("notes\n", 200)), 0o600))
		}, "not an indoubt store"},
		"newer": {func(t *testing.T, path string) { ok(t, shell(t, path, "UPDATE store SET format = 99").Close()) }, "upgrade indoubt"},
		"cut":   {func(t *testing.T, path string) { ok(t, os.Truncate(path, 5000)) }, "damaged"},
		"foreign": {func(t *testing.T, path string) {
			ok(t, os.Remove(path))
			ok(t, shell(t, path, "CREATE TABLE store (format)").Close())
		}, "not an indoubt store"},
	} {
		t.Run(name, func(t *testing.T) {
			path := closedStore(t, 1)
			c.spoil(t, path)
			before := must(os.ReadFile(path))(t)
			refused(t, openError(t, store.Options{Path: path}), problem.KindBadInput, c.words)
			refused(t, openError(t, store.Options{Path: path, ReadOnly: true}), problem.KindBadInput, c.words)
			same(t, "file", string(must(os.ReadFile(path))(t)), string(before))
		})
	}
	refused(t, openError(t, store.Options{Path: t.TempDir()}), problem.KindBadInput, "not a file")
	refused(t, openError(t, store.Options{Path: filepath.Join(closedStore(t, 0), "below")}), problem.KindBadInput, "cannot be made")
	refused(t, openError(t, store.Options{}), problem.KindBadInput, "either")
}

func TestLockedStoreIsReadAndWaitedFor(t *testing.T) {
	path := closedStore(t, 1)
	holder := shell(t, path, "BEGIN IMMEDIATE")
	synctest.Test(t, func(t *testing.T) {
		s := adaptertest.OpenStore(t, store.Options{Path: path})
		same(t, "counts", counts(t, s), map[job.State]int{job.Queued: 1})
		_, err := s.Enqueue(t.Context(), records(1, 2))
		refused(t, err, problem.KindUnreachable, "locked by another process")

		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := s.Enqueue(impatient, records(1, 2)); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("past its deadline: %v", err)
		}

		time.AfterFunc(time.Second, func() { holder.Close() })
		same(t, "once it is free", enqueue(t, s, record(1))[0].Created, true)
	})
}

func TestBusyWriterLetsAnotherIn(t *testing.T) {
	o := store.Options{Path: newPath(t)}
	busy, other := adaptertest.OpenStore(t, o), adaptertest.OpenStore(t, o)
	enqueue(t, busy, record(0))
	ctx, stop := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	started := make(chan struct{})
	start := sync.OnceFunc(func() { close(started) })
	for range 2 {
		workers.Go(func() {
			for ctx.Err() == nil {
				_, _ = busy.Claim(ctx, waiting, func(*job.Record, time.Time) { start(); time.Sleep(100 * time.Millisecond) })
			}
		})
	}
	await(t, started)
	late := record(1)
	late.Due = time.Time{}
	same(t, "created", enqueue(t, other, late)[0].Created, true)
}

func TestFullDiskRefusesTheWholeWrite(t *testing.T) {
	s := adaptertest.OpenStore(t, store.Options{Path: closedStore(t, 1)})
	ok(t, s.LimitPages(t.Context(), 1))
	_, err := s.Enqueue(t.Context(), records(1, 500))
	refused(t, err, problem.KindUnreachable, "is full")
	same(t, "counts", counts(t, s), map[job.State]int{job.Queued: 1})

	ok(t, s.LimitPages(t.Context(), 1<<20))
	enqueue(t, s, records(1, 500)...)
	same(t, "counts with room", counts(t, s), map[job.State]int{job.Queued: 500})
}

func TestARestoreDoesNotWriteOverADamagedRecord(t *testing.T) {
	path := filepath.Join(t.TempDir(), "store.db")
	s, held := adaptertest.OpenStore(t, store.Options{Path: path}), records(0, 1)
	held[0].Hold(job.CodeLeaseExpired, s.Now())
	enqueue(t, s, held...)
	shell(t, path, "UPDATE jobs SET body = x'ffff'")
	version := func() int64 {
		return s.Jobs(job.NativeQueue).Load(t.Context(), idsOf(records(0, 1)))[0].Value.Record.Version
	}
	before := version()
	must(engine.New(engine.Options{Store: s}).HoldUnfinished(t.Context()))(t)
	same(t, "version", version(), before)
}

func TestDamagedRecordIsHeldAndHidesNoOther(t *testing.T) {
	path := closedStore(t, 3)
	shell(t, path, "UPDATE jobs SET body = x'ffff' WHERE seq = 1")
	s := adaptertest.OpenStore(t, store.Options{Path: path})
	rows := must(s.Jobs(job.NativeQueue).List(t.Context(), query.Listing{Limit: 9}))(t)
	same(t, "rows", rowIDs(rows), idsOf(records(0, 3)))
	same(t, "blocker", rows[0].BlockerCode(), store.CodeUnreadableRecord)
	same(t, "claimed", idsOf(must(s.Claim(t.Context(), waiting, writeAhead))(t)), idsOf(records(1, 3)))
	same(t, "next due", must(s.NextDue(t.Context(), waiting))(t), time.Time{})

	damaged := load(t, s, rows[0].Ref())
	same(t, "in doubt", damaged.InDoubt(), true)
	damaged.Abandon(s.Now())
	commit(t, s, port.Batch{Updates: []job.Record{damaged}})
	same(t, "counts", counts(t, s), map[job.State]int{job.Sending: 2, job.Abandoned: 1})
}

func TestReadOnlyLeavesTheFolderAsItIs(t *testing.T) {
	contents := func(dir string) map[string]string {
		files := map[string]string{}
		for _, entry := range must(os.ReadDir(dir))(t) {
			if files[entry.Name()] = ""; !strings.HasSuffix(entry.Name(), "-shm") { // shared memory, in which readers register
				files[entry.Name()] = string(must(os.ReadFile(filepath.Join(dir, entry.Name())))(t))
			}
		}
		return files
	}
	for _, path := range []string{closedStore(t, 1), filepath.Join(t.TempDir(), "missing", "..", "indoubt.db")} {
		before := contents(filepath.Dir(path))
		s := adaptertest.OpenStore(t, store.Options{Path: path, ReadOnly: true})
		counts(t, s)
		s.Examine(t.Context())
		ok(t, s.Close())
		same(t, "folder", contents(filepath.Dir(path)), before)
	}
}

func TestBackupIsAWholeStore(t *testing.T) {
	s := adaptertest.OpenStore(t, store.Options{Path: newPath(t)})
	writeSample(t, s)
	backup := filepath.Join(t.TempDir(), "backup.db")
	ok(t, s.Backup(t.Context(), backup))
	refused(t, s.Backup(t.Context(), backup), problem.KindBadInput, "replaces nothing")
	refused(t, s.Backup(t.Context(), filepath.Join(t.TempDir(), "missing", "backup.db")), problem.KindBadInput, "cannot be written")

	restored := adaptertest.OpenStore(t, store.Options{Path: backup})
	checkSample(t, restored)
	var journal string
	ok(t, shell(t, backup, "SELECT 1").QueryRow("PRAGMA journal_mode").Scan(&journal))
	same(t, "journal mode once in use", journal, "wal")
}

func TestClockDecidesWhatIsDue(t *testing.T) {
	now := epoch
	s := adaptertest.OpenStore(t, store.Options{Memory: true, Clock: func() time.Time { return now }})
	enqueue(t, s, record(5))
	same(t, "early", len(must(s.Claim(t.Context(), waiting, writeAhead))(t)), 0)
	now = now.Add(5 * time.Millisecond)
	same(t, "on time", len(must(s.Claim(t.Context(), waiting, writeAhead))(t)), 1)
}

func TestExamineWarnsOfAFileThatOthersCanRead(t *testing.T) {
	path := closedStore(t, 1)
	s := adaptertest.OpenStore(t, store.Options{Path: path})
	same(t, "private", statuses(t, s)["permissions"], job.Passed)
	ok(t, os.Chmod(path, 0o644))
	same(t, "open to all", statuses(t, s)["permissions"], job.Warning)
	same(t, "integrity", statuses(t, s)["integrity"], job.Passed)
}

func statuses(t *testing.T, s *store.Store) map[string]job.Status {
	byName := map[string]job.Status{}
	for _, c := range s.Examine(t.Context()) {
		byName[c.Name] = c.Status
	}
	return byName
}

func BenchmarkOpen(b *testing.B) {
	for name, o := range map[string]store.Options{"memory": {Memory: true}, "file": {Path: filepath.Join(b.TempDir(), "indoubt.db")}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				ok(b, must(store.Open(b.Context(), o))(b).Close())
			}
		})
	}
}
