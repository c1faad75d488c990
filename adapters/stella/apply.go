package stella

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// write is what an action does to the rows in "chosen", which are still at their planned versions.
type write struct{ sql, note string }

const deleteChosen = "DELETE FROM " + table + " t USING chosen"

var writes = map[job.Action]write{
	job.Readback: {"UPDATE " + table + ` t SET status = 'submitted', rekor_uuid = chosen.uuid, rekor_index = chosen.index,
		last_error = NULL, updated_at = now() FROM chosen`, "The row is marked submitted."},
	job.Requeue: {"UPDATE " + table + ` t SET status = 'pending', attempt_count = 0, next_retry_at = now(),
		updated_at = now() FROM chosen`, "The row is pending, for Stella's worker."},
	job.ClearJob: {deleteChosen, "The row is archived here, and deleted from Stella's table."},
	job.Purge:    {deleteChosen, "The row is deleted from Stella's table."},
}

// batch holds the rows of one statement, by column.
type batch struct {
	places   []int // in the changes
	ids      [][16]byte
	versions []string
	uuids    []pgtype.Text
	indexes  []pgtype.Int8
}

// Apply writes all the changes in one statement, each only if its row is at the version that was read.
func (q *Queue) Apply(ctx context.Context, op job.Op, changes []job.Change) []job.Outcome {
	outcomes := make([]job.Outcome, len(changes))
	var b batch
	for i := range changes {
		if why := q.refusal(op.Action, &changes[i]); why != "" {
			outcomes[i] = job.Outcome{Result: job.Refused, Note: why}
		} else {
			b.add(i, &changes[i])
		}
	}
	if len(b.places) == 0 {
		return outcomes
	}
	written, failure := q.write(ctx, op.Action, &b)
	q.overview.writes.Add(1)
	for n, i := range b.places {
		switch {
		case failure != nil:
			outcomes[i] = *failure
		case written[b.ids[n]]:
			outcomes[i] = job.Outcome{Result: job.Applied, Note: writes[op.Action].note}
		default:
			outcomes[i] = job.Outcome{Result: job.Changed, Note: "The row changed meanwhile, or someone else has it locked."}
		}
	}
	return outcomes
}

// refusal checks again what must hold for a write, whatever the caller has checked.
func (q *Queue) refusal(a job.Action, c *job.Change) string {
	offer := q.Offer(a, &c.Job)
	proven := c.Verdict.Is(job.Landed)
	switch {
	case offer.Refusal != "":
		return offer.Refusal
	case offer.OursOnly:
		return cmp.Or(offer.Caveat, "The row is not one that a proof is written back to.")
	case a == job.Readback && !proven:
		return "Only a verified proof marks a row submitted."
	case a == job.Requeue && (proven || c.Job.Verdict.Is(job.Landed)):
		return "It is proven landed. Read it back to mark it submitted."
	case a == job.Requeue && shownUnverified(c.Verdict):
		return "The log shows an entry whose proof fails, so it may have landed. Check the target's trusted_root, then read it back."
	case a == job.ClearJob && c.Job.Raw == nil:
		return "Its payload is too large to archive, so the row stays."
	}
	return ""
}

// shownUnverified reports whether the log served an entry that failed a check, other than that of being another job's.
func shownUnverified(v *job.Verdict) bool {
	return v != nil && v.Outcome != job.OutcomeMismatch && slices.ContainsFunc(v.Checks, func(c job.Check) bool { return c.Status == job.Failed })
}

func (b *batch) add(place int, c *job.Change) {
	var proof job.Fields
	if c.Verdict != nil {
		proof = c.Verdict.Locators
	}
	id, _ := parseID(c.Job.ID) // a job that is not ours matches no row's version
	index, err := strconv.ParseInt(proof.Get("index"), 10, 64)
	b.places, b.ids, b.versions = append(b.places, place), append(b.ids, id), append(b.versions, string(c.Job.Version))
	b.uuids = append(b.uuids, pgtype.Text{String: proof.Get("uuid"), Valid: proof.Get("uuid") != ""})
	b.indexes = append(b.indexes, pgtype.Int8{Int64: index, Valid: err == nil})
}

// write returns the rows that it changed, or else the outcome of them all.
func (q *Queue) write(ctx context.Context, a job.Action, b *batch) (map[[16]byte]bool, *job.Outcome) {
	ctx, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	failed := func(result job.Result, err error) *job.Outcome {
		err = q.explain(err, grantFor(a))
		return &job.Outcome{Result: result, Note: text.Error(err), Unreachable: problem.KindOf(err) == problem.KindUnreachable}
	}
	conn, err := q.pool.Acquire(ctx)
	if err != nil {
		return nil, failed(job.Refused, err)
	}
	defer conn.Release()

	// Skipping locked rows means that we never wait for Stella's worker while holding locks of our own.
	// It takes the UPDATE grant, which a role that only deletes may lack.
	lock := ""
	if q.access.Load().update {
		lock = "FOR UPDATE OF t SKIP LOCKED"
	}
	rows, _ := conn.Query(ctx, fmt.Sprintf(`
		WITH chosen AS (
			SELECT plan.* FROM unnest($1::uuid[], $2::text[], $3::text[], $4::bigint[]) plan(id, version, uuid, index)
			JOIN %s t ON t.id = plan.id AND t.xmin::text = plan.version %s)
		%s WHERE t.id = chosen.id AND t.xmin::text = chosen.version RETURNING t.id`, table, lock, writes[a].sql),
		b.ids, b.versions, b.uuids, b.indexes)
	var id [16]byte
	written := make(map[[16]byte]bool, len(b.ids))
	_, err = pgx.ForEachRow(rows, []any{&id}, func() error {
		written[id] = true
		return nil
	})
	// An ordinary error rolls the statement back. A fatal one, like a lost connection, can follow the commit.
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.SeverityUnlocalized == "ERROR" {
		return nil, failed(job.Refused, err)
	} else if err != nil {
		return nil, failed(job.Unknown, err)
	}
	return written, nil
}
