package trace_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	sandbox "github.com/indoubt/indoubt/adapters/sandbox/witness"
	"github.com/indoubt/indoubt/adapters/trace"
	"github.com/indoubt/indoubt/adapters/witness"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/query"
)

// addJunk adds a row of each unreadable kind, and returns their ids by blocker.
func (r *rig) addJunk() map[job.Code]string {
	badKey := r.Policy()
	badKey.WitnessKey = "junk"
	ids := map[job.Code]string{
		trace.CodeBadCheckpoint:    r.unknown([]byte("\xff\x00junk"), r.Policy().Text()),
		trace.CodeBadPolicy:        r.unknown(r.Registry.Next(), "\x1b[2J"),
		trace.CodeBadPins:          r.unknown(r.Registry.Next(), badKey.Text()),
		trace.CodeUnknownState:     r.unknown(r.Registry.Next(), r.Policy().Text()),
		trace.CodeIdentityMismatch: r.unknown(r.Registry.Next(), r.Policy().Text()),
	}
	r.exec(`UPDATE submissions SET policy = policy || ' ' WHERE id = ?`, ids[trace.CodeIdentityMismatch])
	r.exec(`PRAGMA ignore_check_constraints = 1; UPDATE submissions SET state = 'lost', error = x'ff1b' WHERE id = ?`, ids[trace.CodeUnknownState])
	r.exec(`INSERT INTO submissions (rowid, id, checkpoint, policy, state, evidence, error) VALUES (-7, NULL, ?, ?, 'unknown', 4.5, 12)`, r.Registry.Next(), r.Policy().Text())
	return ids
}

func TestConformance(t *testing.T) {
	r := start(t, sandbox.Options{})
	r.addJunk()
	r.submit(r.Registry.Next())
	r.submit(r.Registry.Next(), fault.DropBefore())
	must(r.journal.Enqueue(r.Registry.Next(), sandbox.Policy{WitnessBase: "https://Other.example/"}))
	cleared, promoted, inflight := r.lose(r.Registry.Next()), r.lose(r.Registry.Next()), r.lose(r.Registry.Next())
	r.exec(`UPDATE submissions SET state = 'inflight' WHERE id = ?`, inflight)
	adaptertest.Queue(t, r.queue)

	r.apply(r.plan(job.ClearJob, cleared, nil))
	r.readback(promoted)
	r.readback(inflight)
	adaptertest.Queue(t, r.queue)
}

func TestJunkRowsAreJobsWithBlockersAndHideNothing(t *testing.T) {
	r := start(t, sandbox.Options{})
	junk, good := r.addJunk(), r.lose(r.Registry.Next())
	huge := r.unknown(make([]byte, 3<<20), r.Policy().Text())
	for code, id := range junk {
		if d := r.detail(id); d.State != job.Held || d.BlockerCode() != code || d.Blocker.Next == "" || len(d.Blocker.Missing) == 0 {
			t.Errorf("%s: %+v", code, d.Blocker)
		}
	}
	if missing := r.detail(huge).Blocker.Missing[0]; !strings.Contains(missing, "at most 65536") {
		t.Errorf("an oversized checkpoint lacks: %s", missing)
	}
	for _, outcome := range r.readbackHeld() {
		if (outcome.Result == job.Applied) != (string(outcome.ID) == good) || outcome.Note == "" {
			t.Errorf("%+v", outcome)
		}
	}
	if checks := r.queue.Examine(t.Context()); checks[0].Status != job.Passed || checks[2].Status != job.Warning || !strings.HasPrefix(checks[2].Detail, "6 ") {
		t.Errorf("%+v", checks)
	}

	id := junk[trace.CodeBadPins]
	r.Log(r.detail(id).Subject.Payload)
	r.apply(r.plan(job.Repin, id, job.Pins{witness.PinWitnessKey: r.Key()}))
	r.expect(id, r.readback(id), job.Applied, "verified")
}

func TestABadJournalNamesTheCauseAndIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	foreign, narrow, locked := must(sandbox.CreateJournal(in("foreign"))), must(sandbox.CreateJournal(in("narrow"))), must(sandbox.CreateJournal(in("locked")))
	must(foreign.DB.Exec(`ALTER TABLE submissions RENAME TO orders`))
	must(narrow.DB.Exec(`ALTER TABLE submissions DROP COLUMN evidence`))
	lock := must(locked.DB.Conn(t.Context()))
	must(lock.ExecContext(t.Context(), "BEGIN EXCLUSIVE"))
	t.Cleanup(func() { _ = errors.Join(lock.Close(), locked.Close(), foreign.Close(), narrow.Close()) })
	if err := errors.Join(os.WriteFile(in("text"), []byte(strings.Repeat("not a database\n", 50)), 0o600), os.WriteFile(in("empty"), nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		kind problem.Kind
		want string
	}{
		"missing": {problem.KindUnreachable, "does not exist"},
		"locked":  {problem.KindUnreachable, "stayed locked"},
		".":       {problem.KindBadInput, "not a file"},
		"text":    {problem.KindBadInput, "not a SQLite database"},
		"empty":   {problem.KindBadInput, "not a TRACE journal"},
		"foreign": {problem.KindBadInput, "not a TRACE journal"},
		"narrow":  {problem.KindBadInput, "not a TRACE journal"},
	} {
		q := impatient(t, in(name), &adaptertest.Marks{})
		_, listing := q.Summary(t.Context())
		for _, err := range []error{listing, q.Load(t.Context(), []job.ID{"a"})[0].Err} {
			if p, ok := errors.AsType[*problem.Problem](err); !ok || p.Kind != c.kind || p.Next == "" || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
	if files := must(os.ReadDir(dir)); len(files) != 5 || must(os.Stat(in("empty"))).Size() != 0 {
		t.Errorf("attaching made or changed a file: %v", files)
	}
}

func count(t *testing.T, q *trace.Queue, states ...job.State) int {
	summary := must(q.Summary(t.Context()))
	return summary.Count(states...)
}

func TestAJournalThatAppearsOrIsReplacedIsPickedUp(t *testing.T) {
	r := start(t, sandbox.Options{})
	path := filepath.Join(t.TempDir(), "later.db")
	q := attach(t, path, r.store)
	if _, err := q.Summary(t.Context()); err == nil {
		t.Fatal("a missing journal reads as empty")
	}
	for want := 1; want <= 2; want++ {
		must(r.journal.Enqueue(r.Registry.Next(), r.Policy()))
		r.exec(`VACUUM INTO ?`, path+".new")
		r.check(errors.Join(os.Chmod(path+".new", 0o400), os.Rename(path+".new", path)))
		if got := count(t, q, job.Queued); got != want {
			t.Errorf("%d rows, want %d", got, want)
		}
	}
}

func TestACommitThatWasCutOffIsUndone(t *testing.T) {
	r := start(t, sandbox.Options{})
	r.lose(r.Registry.Next())
	tx := must(r.journal.DB.Begin())
	must(tx.Exec(`PRAGMA cache_size = 1; UPDATE submissions SET state = 'verified', error = zeroblob(500000)`))
	crashed := filepath.Join(t.TempDir(), "crashed.db")
	for _, suffix := range []string{"", "-journal"} {
		r.check(os.WriteFile(crashed+suffix, must(os.ReadFile(r.journal.Path+suffix)), 0o600))
	}
	r.check(tx.Rollback())
	if held := count(t, attach(t, crashed, r.store), job.Held); held != 1 {
		t.Errorf("%d held", held)
	}
}

func TestReadingAndPromotingWhileWorkersRun(t *testing.T) {
	r := start(t, sandbox.Options{NoDedupe: true})
	r.Always(fault.Chance(0.5, 1), fault.After(fault.HTML(502)))
	const workers, each = 3, 8
	var working sync.WaitGroup
	for range workers {
		working.Go(func() {
			for range each {
				r.submit(r.Registry.Next())
			}
		})
	}
	finished, finish := context.WithCancel(t.Context())
	go func() { working.Wait(); finish() }()
	for finished.Err() == nil {
		if plan := r.planHeld(); !plan.Empty() {
			must(r.console.Apply(t.Context(), plan, r.confirmation(plan), nil))
		}
	}
	r.Clear()
	r.readbackHeld()
	if done := count(t, r.queue, job.Done); done != workers*each || r.Leaves() != done || r.Posts() != done {
		t.Errorf("%d done, %d leaves, %d POSTs", done, r.Leaves(), r.Posts())
	}
}

// fill adds n rows in one statement. They are copies of one checkpoint under made-up ids.
func fill(journal *sandbox.Journal, n int, state string) {
	registry := sandbox.NewRegistry("log")
	policy := sandbox.Policy{WitnessBase: "https://witness.example", LogID: "log", RegistryKey: registry.Key(), WitnessKey: registry.Key()}
	must(journal.DB.Exec(`WITH RECURSIVE n(i) AS (SELECT coalesce(max(rowid), 0) + 1 FROM submissions UNION ALL SELECT i + 1 FROM n LIMIT ?)
		INSERT INTO submissions SELECT format('%064x', i), ?, ?, ?, NULL, NULL FROM n`, n, registry.Next(), policy.Text(), state))
}

func TestALargeJournalCatchesUpAndSaysSoMeanwhile(t *testing.T) {
	defer trace.Shrink(4, 2)()
	r := start(t, sandbox.Options{})
	fill(r.journal, 30, "verified")
	fill(r.journal, 11, "pending")
	if all := count(t, r.queue, job.States...); all != 41 {
		t.Fatalf("the first reading has %d rows", all)
	}

	r.exec(`UPDATE submissions SET state = 'unknown' WHERE rowid % 4 = 0; DELETE FROM submissions WHERE rowid < 4`)
	fill(r.journal, 9, "pending")
	polls := 0
	for summary := must(r.queue.Summary(t.Context())); len(summary.Notices) > 0; summary = must(r.queue.Summary(t.Context())) {
		if polls++; polls > 10 || summary.Groups[0].CountedAt.IsZero() {
			t.Fatalf("after %d polls: %+v", polls, summary)
		}
	}
	if held, all := count(t, r.queue, job.Held), count(t, r.queue, job.States...); polls == 0 || held != 10 || all != 47 {
		t.Errorf("%d held of %d, after %d polls", held, all, polls)
	}
	adaptertest.Queue(t, r.queue)

	// A row that an operator opens is current in the very next listing.
	r.exec(`UPDATE submissions SET state = 'inflight' WHERE rowid = 25`)
	adaptertest.Load(t, r.queue, job.ID(strings.Repeat("0", 62)+"19"))
	if got := must(r.queue.Count(t.Context(), query.Filter{}.With(query.Source, "inflight"), time.Now())); got != 1 {
		t.Errorf("%d inflight", got)
	}
}

func TestALookUpOrAFirstPageReadsLittleOfALargeJournal(t *testing.T) {
	defer trace.Shrink(4, 2)()
	r := start(t, sandbox.Options{})
	fill(r.journal, 200, "verified")
	r.exec(`UPDATE submissions SET id = 'AB12-text' WHERE rowid = 150; UPDATE submissions SET id = CAST('aB12-bytes' AS BLOB) WHERE rowid = 199;
		UPDATE submissions SET id = 'a0' WHERE rowid = 160; UPDATE submissions SET state = 'unknown' WHERE rowid = 190`)
	list := func(f query.Filter, limit int) (ids []job.ID) {
		for _, row := range must(r.queue.List(t.Context(), query.Listing{Filter: f, Limit: limit})) {
			ids = append(ids, row.ID)
		}
		return ids
	}
	if got := list(query.Filter{}.With(query.ID, "ab1", "ab12-"), 9); !slices.Equal(got, []job.ID{"AB12-text", "aB12-bytes"}) || r.queue.RowsInMemory() != 0 {
		t.Errorf("found %v, and kept %d rows", got, r.queue.RowsInMemory())
	}
	if got := list(nil, 10); len(got) != 10 || r.queue.RowsInMemory() > 20 {
		t.Errorf("listed %d, and kept %d rows", len(got), r.queue.RowsInMemory())
	}
	if held, many := list(query.Filter{}.WithStates(job.Held), 10), list(query.Filter{}.With(query.ID, "00"), 300); len(held) != 1 || len(many) != 197 {
		t.Errorf("%d are held, and %d have the prefix", len(held), len(many))
	}
}

func TestPagesMissAndRepeatNoRowWhileTheJournalChanges(t *testing.T) {
	defer trace.Shrink(4, 2)()
	r := start(t, sandbox.Options{})
	fill(r.journal, 200, "verified")
	seen := map[job.ID]int{}
	for l := (query.Listing{Limit: 7}); ; {
		rows := must(r.queue.List(t.Context(), l))
		for _, row := range rows {
			seen[row.ID]++
			l.After = row.Cursor
		}
		if len(rows) < l.Limit {
			break
		}
		r.exec(`UPDATE submissions SET state = iif(state = 'unknown', 'verified', 'unknown') WHERE rowid % 3 = 0;
			DELETE FROM submissions WHERE rowid = (SELECT min(rowid) FROM submissions)`)
	}
	for id, times := range seen {
		if times != 1 {
			t.Errorf("%s was listed %d times", id, times)
		}
	}
	if len(seen) != 200 {
		t.Errorf("%d rows were listed", len(seen))
	}
}
