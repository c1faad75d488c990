package trace

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/indoubt/indoubt/adapters/witness"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// The worker inserts by position, so submissions cannot take another column. This table tells
// a row that readback verified from one whose own capture succeeded. It is only appended to.
const createPromotions = `
CREATE TABLE IF NOT EXISTS indoubt_readbacks (
	id TEXT NOT NULL, promoted_at TEXT NOT NULL, method TEXT NOT NULL, basis TEXT NOT NULL,
	operator TEXT NOT NULL, run TEXT NOT NULL, previous_error TEXT, signing_digest TEXT NOT NULL,
	witness_key TEXT NOT NULL, profile TEXT NOT NULL, leaf_index INTEGER NOT NULL, tree_size INTEGER NOT NULL, root TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS indoubt_readbacks_by_id ON indoubt_readbacks (id)`

// Apply promotes proven unknown rows to verified, in one transaction. It refuses everything else.
func (q *Queue) Apply(ctx context.Context, op job.Op, changes []job.Change) []job.Outcome {
	outcomes := make([]job.Outcome, len(changes))
	var wanted []int
	for i := range changes {
		if why := q.objection(op, &changes[i]); why != "" {
			outcomes[i] = job.Outcome{Result: job.Refused, Note: why}
		} else {
			wanted = append(wanted, i)
		}
	}
	if len(wanted) == 0 {
		return outcomes
	}
	committing := false
	err := q.journal.use(ctx, readWrite, func(conn connection) error {
		tx, err := conn.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		for _, i := range wanted {
			r, err := readRow(ctx, tx, changes[i].Job.ID)
			if err != nil && !errors.Is(err, port.ErrNotFound) {
				return err
			}
			// The transaction holds the write lock, so the row cannot change between this comparison and the update.
			if err != nil || r.version().String() != string(changes[i].Job.Version) {
				outcomes[i] = job.Outcome{Result: job.Changed, Note: "Its row changed while it was being verified, and was left alone."}
				continue
			}
			if err := promote(ctx, tx, op, &r, &changes[i]); err != nil {
				return err
			}
			outcomes[i].Result = job.Applied
			defer q.index.suspect(r.rowid)
		}
		committing = true
		return tx.Commit()
	})
	if err != nil {
		failed := job.Outcome{Result: job.Refused, Note: "It is proven, but its row was not written: " + text.Error(err)}
		if committing {
			failed = job.Outcome{Result: job.Unknown, Note: "It is proven, but writing its row failed: " + text.Error(err)}
		}
		failed.Unreachable = problem.KindOf(err) == problem.KindUnreachable
		for _, i := range wanted {
			outcomes[i] = failed
		}
	}
	return outcomes
}

func (q *Queue) objection(op job.Op, c *job.Change) string {
	switch offer := q.Offer(op.Action, &c.Job); {
	case offer.Refusal != "":
		return offer.Refusal
	case offer.OursOnly:
		return "Only the readback of an unknown row is written to the journal."
	case !c.Verdict.Is(job.Landed) || c.Verdict.Inclusion == nil:
		return "Only a verified receipt promotes a row."
	}
	return ""
}

func promote(ctx context.Context, tx *sql.Tx, op job.Op, r *row, c *job.Change) error {
	if _, err := tx.ExecContext(ctx, createPromotions); err != nil {
		return err
	}
	v := c.Verdict
	if _, err := tx.ExecContext(ctx, `INSERT INTO indoubt_readbacks VALUES (?, ?, 'readback', ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		r.jobID(), time.Now().UTC().Format(time.RFC3339), v.Basis, op.Actor.Name, op.Run, r.failure, c.Job.Key,
		v.Facts.Get(witness.FactWitnessKey), v.Facts.Get(witness.FactProfile), v.Inclusion.Index, v.Inclusion.Size, v.Inclusion.Root); err != nil {
		return err
	}
	_, err := tx.ExecContext(ctx, `UPDATE submissions SET state = 'verified', error = NULL WHERE rowid = ?`, r.rowid)
	return err
}

func hasPromotions(ctx context.Context, conn connection) (exists bool, err error) {
	err = conn.QueryRowContext(ctx, `SELECT count(*) FROM sqlite_schema WHERE name = 'indoubt_readbacks'`).Scan(&exists)
	return exists, err
}

// appendPromotions adds a row's promotions to its timeline, whichever console made them.
func appendPromotions(ctx context.Context, conn connection, timeline []job.Event, id job.ID) ([]job.Event, error) {
	found, err := conn.QueryContext(ctx, `SELECT promoted_at, basis, operator, coalesce(previous_error, 'none') FROM indoubt_readbacks WHERE id = ? ORDER BY rowid`, id)
	if err != nil {
		return nil, err
	}
	defer found.Close()
	for found.Next() {
		var spelling, basis, operator, failure string
		if err := found.Scan(&spelling, &basis, &operator, &failure); err != nil {
			return nil, err
		}
		at, _ := time.Parse(time.RFC3339, spelling)
		detail := fmt.Sprintf("by %s, on %s; the worker's error was: %s", operator, basis, failure)
		timeline = append(timeline, job.Event{At: at, Title: "promoted from unknown by readback", Detail: text.Safe(detail)})
	}
	return timeline, found.Err()
}
