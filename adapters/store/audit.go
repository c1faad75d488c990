package store

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

var (
	auditTable     = table{"audit", "seq, at, hash, body"}
	auditJobsTable = table{"audit_jobs", "job, seq"}
)

// AppendAudit implements port.AuditLog. An entry with no time gets the store's.
func (s *Store) AppendAudit(ctx context.Context, e job.AuditEntry) (job.AuditEntry, error) {
	if e.At.IsZero() {
		e.At = s.Now()
	}
	e.At = timeAt(e.At.UnixMilli())
	jobs := make([]int64, len(e.Jobs))
	for i, ref := range e.Jobs {
		jobs[i] = refHash(ref)
	}
	slices.Sort(jobs)
	jobs = slices.Compact(jobs)
	err := s.write(ctx, func(w *writer) error {
		if err := w.lock(lockAudit); err != nil {
			return err
		}
		var last job.AuditEntry
		if err := w.query("SELECT seq, hash FROM audit ORDER BY seq DESC LIMIT 1", nil, func(r row) { last.Seq, last.Hash = r.int(0), r.text(1) }); err != nil {
			return err
		}
		e.Link(&last)
		if err := w.insert(auditTable, []tuple{{e.Seq, e.At.UnixMilli(), e.Hash, e.Body}}); err != nil {
			return err
		}
		return w.insert(auditJobsTable, tuplesOf(jobs, func(hash int64) tuple { return tuple{hash, e.Seq} }))
	})
	if err != nil {
		return job.AuditEntry{}, err
	}
	return e, nil
}

// Audit implements port.AuditLog. With no limit it returns every entry.
func (s *Store) Audit(ctx context.Context, q port.AuditQuery) (entries []job.AuditEntry, err error) {
	page, args := "a.seq > $1 ORDER BY a.seq LIMIT $2", tuple{q.After, cmp.Or(int64(q.Limit), math.MaxInt64)}
	if q.NewestFirst {
		page, args[0] = "a.seq < $1 ORDER BY a.seq DESC LIMIT $2", cmp.Or(q.After, math.MaxInt64)
	}
	if q.Job != (job.Ref{}) {
		page, args = "a.seq IN (SELECT seq FROM audit_jobs WHERE job = $3) AND "+page, append(args, refHash(q.Job))
	}
	err = s.read(ctx, peek, func(tx session) error {
		return tx.query("SELECT a.seq, a.at, a.hash, a.body FROM audit a WHERE "+page, args, func(r row) {
			entries = append(entries, job.AuditEntry{Seq: r.int(0), At: timeAt(r.int(1)), Hash: r.text(2), Body: r.bytes(3)})
		})
	})
	if err != nil {
		return nil, err
	}
	return entries, nil
}
