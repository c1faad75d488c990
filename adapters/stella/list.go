package stella

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/query"
)

// maxChunk is the most rows that a listing asks for at once, unless its page is larger.
const maxChunk = 50_000

// cursor is a row's sort key and id.
type cursor struct {
	key any
	id  [16]byte
}

// List returns one page. Where Go has the last word on a filter, it reads on until the page is full.
func (q *Queue) List(ctx context.Context, l query.Listing) ([]query.Row, error) {
	ctx, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	marks, err := q.prepare(ctx)
	if err != nil {
		return nil, err
	}
	var page []query.Row
	after, _ := l.After.(*cursor)
	for chunk := l.Limit; ; chunk = nextChunk(chunk, len(page)) {
		s := &statement{q: q, marks: marks}
		where, order := s.filter(l.Filter, l.Now).possible(), s.sorting(l.Order.By)
		direction, beyond := "ASC", ">"
		if l.Order.Reverse {
			direction, beyond = "DESC", "<"
		}
		if after != nil {
			where += fmt.Sprintf(" AND (%s, id) %s (%s, %s)", order.sql, beyond, s.arg(after.key, order.sqlType), s.arg(after.id, "uuid"))
		}
		read := 0
		err := s.eachRow(ctx, fmt.Sprintf("%s ORDER BY %s %s, id %[3]s LIMIT %d", where, order.sql, direction, chunk), func(r *row) {
			if read++; len(page) == l.Limit {
				return
			}
			j := q.job(r)
			marks.merge(&j)
			after = &cursor{order.key(r, &j), r.id}
			if l.Filter.Match(&j, l.Now) {
				page = append(page, query.Row{Job: j, Cursor: after})
			}
		})
		if err != nil {
			return nil, err
		}
		if read < chunk || len(page) == l.Limit {
			return page, nil
		}
	}
}

// nextChunk grows at once where matches are rare, since each chunk may cost a scan of the table.
func nextChunk(chunk, matches int) int {
	if matches == 0 {
		return max(chunk, maxChunk)
	}
	return max(chunk, min(chunk*16, maxChunk))
}

// Count returns the number of matching rows.
func (q *Queue) Count(ctx context.Context, f query.Filter, now time.Time) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	marks, err := q.marks.read(ctx)
	if err != nil {
		return 0, err
	}
	s := &statement{q: q, marks: marks}
	c, count := s.filter(f, now), 0
	if err := q.pool.QueryRow(ctx, "SELECT count(*) FROM "+table+" WHERE "+c.certain(), s.args...).Scan(&count); err != nil {
		return 0, q.explain(err, "SELECT")
	}
	if c.partial == nil {
		return count, nil
	}
	err = s.eachRow(ctx, c.undecided(), func(r *row) {
		j := q.job(r)
		if marks.merge(&j); f.Match(&j, now) {
			count++
		}
	})
	return count, err
}

// prepare learns what a read needs besides the rows: our grants and our marks.
func (q *Queue) prepare(ctx context.Context) (*markSet, error) {
	if err := q.learnAccess(ctx); err != nil {
		return nil, err
	}
	return q.marks.read(ctx)
}

// eachRow visits the selected rows. The row is reused between visits.
func (s *statement) eachRow(ctx context.Context, where string, visit func(*row)) error {
	var r row
	return s.each(ctx, "SELECT "+s.q.columns()+" FROM "+table+" WHERE "+where, r.fields(), func() { visit(&r) })
}

func (s *statement) each(ctx context.Context, sql string, fields []any, visit func()) error {
	rows, _ := s.q.pool.Query(ctx, sql, s.args...) // the error comes again with the rows
	_, err := pgx.ForEachRow(rows, fields, func() error {
		visit()
		return nil
	})
	if err != nil {
		return s.q.explain(err, "SELECT")
	}
	return nil
}

// sorting is a sort key as SQL computes it and as a cursor holds it.
type sorting struct {
	sql, sqlType string
	key          func(*row, *job.Job) any
}

func (s *statement) sorting(by query.SortKey) sorting {
	switch by {
	case query.ByUpdated:
		return sorting{"updated_at", "timestamptz", func(r *row, _ *job.Job) any { return r.updated }}
	case query.ByDue:
		return sorting{dueSQL, "timestamptz", func(r *row, _ *job.Job) any {
			if r.status == statusPending || r.status == statusRetrying {
				return r.due
			}
			return pgtype.Timestamptz{InfinityModifier: pgtype.NegativeInfinity, Valid: true}
		}}
	case query.ByAttempts:
		return sorting{"attempt_count", "integer", func(r *row, _ *job.Job) any { return r.attempts }}
	case query.ByState:
		sql := "(CASE"
		for rank, state := range job.States {
			sql += fmt.Sprintf(" WHEN %s THEN %d", s.rowsLike(func(j *job.Job) bool { return j.State == state }), rank)
		}
		return sorting{sql + " END)", "integer", func(_ *row, j *job.Job) any { return slices.Index(job.States, j.State) }}
	case query.ByTarget:
		return sorting{s.target() + ` COLLATE "C"`, "text", func(_ *row, j *job.Job) any { return j.Target }}
	case query.ByTenant:
		return sorting{`tenant_id COLLATE "C"`, "text", func(r *row, _ *job.Job) any { return r.tenant }}
	case query.ByID:
		return sorting{"id", "uuid", func(r *row, _ *job.Job) any { return [16]byte(r.id) }}
	case query.ByCreated:
	}
	return sorting{"created_at", "timestamptz", func(r *row, _ *job.Job) any { return r.created }}
}
