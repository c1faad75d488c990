package engine

import (
	"context"
	"errors"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/text"
)

// Retention is how long finished jobs stay. Zero keeps them for good.
type Retention struct {
	Dead time.Duration // a swept dead job's record and payload stay in its evidence
	Done time.Duration
}

// DefaultRetention sweeps dead jobs after 30 days, and keeps the rest.
var DefaultRetention = Retention{Dead: 30 * 24 * time.Hour}

// Sweep removes jobs that have outlived their retention, and old heartbeats. It never touches a job in doubt.
func (e *Engine) Sweep(ctx context.Context) (int, error) {
	for state, keep := range map[job.State]time.Duration{job.Dead: e.Retention.Dead, job.Done: e.Retention.Done} {
		if keep == 0 {
			continue
		}
		old := query.Filter{}.WithStates(state).WithTime(query.Idle, query.More, keep)
		swept, _, err := e.rewrite(ctx, old, func(j *job.Job, batch *port.Batch) (err error) {
			if batch.Deletes = append(batch.Deletes, *j.Record); state == job.Dead {
				var archive job.Evidence
				archive, err = native.Archive(j, e.Store.Now())
				batch.Evidence = append(batch.Evidence, archive)
			}
			return err
		})
		if swept > 0 {
			e.Log.Info("swept old jobs", "state", state, "jobs", swept)
		}
		if err != nil {
			return 0, err
		}
	}
	return 0, e.forgetWorkers(ctx)
}

func (e *Engine) forgetWorkers(ctx context.Context) error {
	workers, err := port.ReadAll[port.Worker](ctx, e.Store, port.KindWorker, "")
	var batch port.Batch
	for _, worker := range workers {
		if !worker.Live(e.Store.Now()) {
			batch.Docs = append(batch.Docs, port.Doc{Kind: port.KindWorker, Key: worker.ID, Version: port.AnyVersion})
		}
	}
	if len(batch.Docs) > 0 {
		_, err = e.Store.Commit(ctx, batch)
	}
	return err
}

// HoldUnfinished is for a store that came from a backup: any job that it shows
// as unfinished may have been sent since. It returns how many it held.
func (e *Engine) HoldUnfinished(ctx context.Context) (int, error) {
	now := e.Store.Now()
	mark := func(r *job.Record) bool { return r.MarkRestored(now) }
	// These go first, since one that is settled meanwhile moves to a state that the second pass takes.
	if _, err := e.rewriteAll(ctx, mark, job.Confirming, job.Held); err != nil {
		return 0, err
	}
	return e.rewriteAll(ctx, func(r *job.Record) bool {
		mark(r)
		r.Hold(job.CodeStoreRestored, now)
		return true
	}, job.Queued, job.Retrying, job.Sending, job.Dead)
}

// rewriteAll writes each job in the states for which change reports a change, and starts again if another worker got to one first.
func (e *Engine) rewriteAll(ctx context.Context, change func(*job.Record) bool, states ...job.State) (total int, err error) {
	for {
		written, stale, err := e.rewrite(ctx, query.Filter{}.WithStates(states...), func(j *job.Job, batch *port.Batch) error {
			if j.Target != "" && change(j.Record) { // a damaged record has no target, and its bytes are left for repair
				batch.Updates = append(batch.Updates, *j.Record)
			}
			return nil
		})
		if total += written; err != nil || stale == 0 {
			return total, err
		}
	}
}

// warnOfStrays names the targets whose jobs this engine will leave where they are.
func (e *Engine) warnOfStrays(ctx context.Context) {
	summary, _ := e.Store.Jobs(job.NativeQueue).Summary(ctx) // the tasks report a store that fails
	for _, target := range summary.Strays(func(name string) bool { return e.Targets.Named(name) != nil }) {
		e.Log.Warn("a target with unfinished jobs is not in the configuration", "target", target)
	}
}

// askSentinels looks for a sign that the store is from a backup.
func (e *Engine) askSentinels(ctx context.Context) error {
	for _, r := range e.routes {
		if !r.Sentinel {
			continue
		}
		// Any other fault of a sentinel's own stops only its own jobs.
		switch err := r.Prover.(port.Prober).Probe(ctx); {
		case errors.Is(err, port.ErrStoreBehind):
			e.Log.Error("cannot send: the store is from a backup", "target", r.Name, "error", text.Error(err))
			r.mu.Lock()
			r.behind = err
			r.mu.Unlock()
			return e.noticeRestore(ctx, err)
		case problem.KindOf(err) == problem.KindUnreachable:
			return err
		}
	}
	return nil
}

// noticeRestore holds unfinished jobs once for each distinct sign that the store is behind,
// so that jobs enqueued after the sign was seen are not held as well.
func (e *Engine) noticeRestore(ctx context.Context, sign error) error {
	const kind = "restore"
	_, seen, err := port.Read[time.Time](ctx, e.Store, kind, text.Error(sign))
	if err != nil || seen.Body != nil {
		return err
	}
	held, err := e.HoldUnfinished(ctx)
	if err != nil {
		return err
	}
	e.Log.Warn("unfinished jobs are held, since they may have been sent after the backup; read them back", "jobs", held)
	now, code := e.Store.Now(), string(job.CodeStoreRestored)
	finding := job.Finding{Key: code, Code: code, At: now, Summary: "Unfinished jobs are held: " + text.Error(sign)}
	seen.Version = port.AnyVersion
	_, err = e.Store.Commit(ctx, port.Batch{Docs: []port.Doc{seen.With(now), port.FindingDoc(finding)}})
	return err
}

// rewrite commits a change to every native job that matches, a page at a time.
func (e *Engine) rewrite(ctx context.Context, f query.Filter, change func(*job.Job, *port.Batch) error) (written, stale int, err error) {
	jobs := e.Store.Jobs(job.NativeQueue)
	listing := query.Listing{Filter: f, Limit: 1000, Now: e.Store.Now()}
	for {
		rows, err := jobs.List(ctx, listing)
		if err != nil || len(rows) == 0 {
			return written, stale, err
		}
		ids := make([]job.ID, len(rows))
		for i := range rows {
			ids[i] = rows[i].ID
		}
		var batch port.Batch
		for _, loaded := range jobs.Load(ctx, ids) {
			if loaded.Err == nil && f.Match(&loaded.Value, listing.Now) {
				loaded.Err = change(&loaded.Value, &batch)
			}
			if loaded.Err != nil && !errors.Is(loaded.Err, port.ErrNotFound) {
				return written, stale, loaded.Err
			}
		}
		skipped, err := e.Store.Commit(ctx, batch)
		if err != nil {
			return written, stale, err
		}
		written, stale = written+len(batch.Updates)+len(batch.Deletes)-len(skipped), stale+len(skipped)
		listing.After = rows[len(rows)-1].Cursor
	}
}
