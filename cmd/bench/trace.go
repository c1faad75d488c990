package main

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"

	sandbox "github.com/indoubt/indoubt/adapters/sandbox/witness"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/adapters/store"
	"github.com/indoubt/indoubt/adapters/trace"
	"github.com/indoubt/indoubt/adapters/witness"
	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
)

func init() { register("trace", traceSuite) }

// traceSuite attaches a long-lived journal with a tail of lost acknowledgements, and resolves them.
func traceSuite(ctx context.Context, b *bench) error {
	rows := b.large()
	journal, err := traceFill(b, rows)
	if err != nil {
		return err
	}
	w, lost := journal.witness, journal.lost/2
	dir, err := b.dir()
	if err != nil {
		return err
	}
	ours, err := store.Open(ctx, store.Options{Path: filepath.Join(dir, "store.db")})
	if err != nil {
		return err
	}
	defer ours.Close()
	queue, err := trace.Open("registry", trace.Config{Path: setting.Path(journal.Path)}, ours)
	if err != nil {
		return err
	}
	defer queue.Close()

	held := query.Filter{}.WithStates(job.Held)
	refresh := func() error { _, err := queue.Summary(ctx); return err }
	for _, step := range []struct {
		name string
		runs int
		work func() error
	}{
		{"first reading", 1, refresh},
		{"refresh, unchanged", 21, refresh},
		{"page of held rows", 5, func() error { _, err := queue.List(ctx, query.Listing{Filter: held, Limit: 50}); return err }},
		{"enqueue and refresh", 5, func() error {
			if _, err := journal.Enqueue(w.Registry.Next(), w.Policy()); err != nil {
				return err
			}
			return refresh()
		}},
	} {
		took, err := median(step.runs, step.work)
		if err != nil {
			return err
		}
		b.add(row{Work: fmt.Sprintf("TRACE journal of %s rows: %s", humanize.Comma(int64(rows)), step.name), Ours: millis(took)})
	}

	operator := console.NewSystem(console.Options{
		Store:    ours,
		Targets:  port.Targets{Kinds: map[string]port.Kind{witness.Kind: {Verifier: witness.Verifier{}, Dial: witness.Dial}}},
		Attached: []port.Attached{{Name: "registry", Kind: trace.Kind, Queue: queue, Writer: queue}},
	}).Console(console.Session{Actor: job.Actor{Name: "bench", Role: job.Admin}})
	started := time.Now()
	plan, err := operator.Plan(ctx, action.Request{Action: job.Readback, Filter: held, Limit: lost})
	if err != nil {
		return err
	}
	report, err := operator.Apply(ctx, plan, action.Confirmation{Allow: []string{w.URL()}}, nil)
	if err != nil {
		return err
	}
	if report.Counts()[job.Applied] != lost {
		return fmt.Errorf("readback of %d rows: %s", lost, report.Summary())
	}
	b.add(row{Work: fmt.Sprintf("TRACE readback of %s rows: fetch, verify, archive, promote", humanize.Comma(int64(lost))), Ours: perSecond(lost, time.Since(started))})
	return nil
}

// traceJournal is a journal and its witness. One row in 250 has lost its acknowledgement; traceSuite resolves half of those.
type traceJournal struct {
	*sandbox.Journal
	witness *sandbox.Witness
	lost    int
}

func traceFill(b *bench, rows int) (*traceJournal, error) {
	return shared(b, rows, func() (*traceJournal, error) {
		dir, err := b.dir()
		if err != nil {
			return nil, err
		}
		j := &traceJournal{lost: max(rows/250, 2)}
		if j.witness, err = sandbox.Start(sandbox.Options{}); err != nil {
			return nil, err
		}
		b.atEnd(func() { j.witness.Close() })
		if j.Journal, err = sandbox.CreateJournal(filepath.Join(dir, "journal.db")); err != nil {
			return nil, err
		}
		b.atEnd(func() { j.Close() })
		return j, traceWrite(j.Journal, j.witness, rows, j.lost)
	})
}

// traceWrite writes verified rows, which differ in an unsigned field only, and then lost ones that the witness has logged.
func traceWrite(journal *sandbox.Journal, w *sandbox.Witness, rows, lost int) error {
	tx, err := journal.DB.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := tx.Exec(`PRAGMA cache_size = -131072`); err != nil {
		return err
	}
	insert, err := tx.Prepare(`INSERT INTO submissions VALUES (?, ?, ?, ?, NULL, NULL)`)
	if err != nil {
		return err
	}
	policy, old := w.Policy().Text(), w.Registry.Next()
	for i := range rows {
		checkpoint, state := fmt.Appendf(nil, `{"copy":%d,%s`, i, old[1:]), "verified"
		if i >= rows-lost {
			checkpoint, state = w.Registry.Next(), "unknown"
			w.Log(checkpoint)
		}
		if _, err := insert.Exec(sandbox.JournalID(checkpoint, policy), checkpoint, policy, state); err != nil {
			return err
		}
	}
	return tx.Commit()
}
