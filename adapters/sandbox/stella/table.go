// Package stella stands in for a Stella Ops Attestor: its queue table in a real PostgreSQL, and its retry worker.
package stella

import (
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed" // for the schema
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Name is the table's name.
const Name = "attestor.rekor_submission_queue"

//go:embed schema.sql
var schema string

// ErrExists means that the database already has a queue, which the sandbox leaves alone.
var ErrExists = errors.New("the database already has " + Name + "; use an empty database")

// Table is a queue that the sandbox created.
type Table struct {
	// Pool is for looking at rows, and for changing them as an outsider would.
	Pool *pgxpool.Pool
}

// Create makes the table, with its indexes and trigger, in one transaction.
func Create(ctx context.Context, dsn string) (*Table, error) {
	pool, err := pgxpool.New(ctx, dsn)
	if err != nil {
		return nil, err
	}
	if _, err := pool.Exec(ctx, schema); err != nil {
		pool.Close()
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == "42P07" {
			return nil, ErrExists
		}
		return nil, fmt.Errorf("create %s: %w", Name, err)
	}
	return &Table{pool}, nil
}

// Drop removes the table and its trigger.
func (t *Table) Drop(ctx context.Context) error {
	_, err := t.Pool.Exec(ctx, "DROP TABLE "+Name+"; DROP FUNCTION attestor.sandbox_touch")
	return err
}

// Close drops the connections, and leaves the table.
func (t *Table) Close() { t.Pool.Close() }

// Row is a row to insert. What is left out gets the value of a row that Stella has just enqueued.
type Row struct {
	ID                      uuid.UUID
	Tenant, Bundle, Backend string
	Payload                 []byte
	Status                  string
	Attempts, MaxAttempts   int
	Due, Created, Updated   time.Time
	UUID                    string
	Index                   *int64
	Error                   string
}

// Insert adds the rows, and returns their ids.
func (t *Table) Insert(ctx context.Context, rows ...Row) ([]string, error) {
	columns := []string{
		"id", "tenant_id", "bundle_sha256", "dsse_payload", "backend", "status", "attempt_count", "max_attempts",
		"next_retry_at", "created_at", "updated_at", "rekor_uuid", "rekor_index", "last_error",
	}
	orNull := func(s string) pgtype.Text { return pgtype.Text{String: s, Valid: s != ""} }
	ids, now := make([]string, len(rows)), time.Now()
	_, err := t.Pool.CopyFrom(ctx, pgx.Identifier{"attestor", "rekor_submission_queue"}, columns, pgx.CopyFromSlice(len(rows), func(i int) ([]any, error) {
		r := &rows[i]
		id, created := cmp.Or(r.ID, uuid.New()), cmp.Or(r.Created, r.Updated, now)
		ids[i] = id.String()
		return []any{
			[16]byte(id), cmp.Or(r.Tenant, "default"), cmp.Or(r.Bundle, fmt.Sprintf("%x", sha256.Sum256(r.Payload))),
			append([]byte{}, r.Payload...), cmp.Or(r.Backend, "primary"), cmp.Or(r.Status, "pending"), r.Attempts, cmp.Or(r.MaxAttempts, 5),
			cmp.Or(r.Due, created), created, cmp.Or(r.Updated, created), orNull(r.UUID), r.Index, orNull(r.Error),
		}, nil
	}))
	return ids, err
}

// Fill adds n rows of one status, a tenth of a second apart, much faster than Insert.
// Their payloads are padding, and each failed one has an error of its own.
func (t *Table) Fill(ctx context.Context, status string, n int) error {
	_, err := t.Pool.Exec(ctx, `
		INSERT INTO `+Name+`
		SELECT gen_random_uuid(), 'tenant-' || i % 20, hash, convert_to(repeat(hash, 4), 'UTF8'),
		       CASE WHEN i % 10 = 0 THEN 'mirror' ELSE 'primary' END, $1::text,
		       CASE $1 WHEN 'pending' THEN 0 WHEN 'dead_letter' THEN 5 ELSE 1 END, 5, at, at, at,
		       CASE WHEN $1 = 'submitted' THEN hash END, CASE WHEN $1 = 'submitted' THEN i END,
		       CASE WHEN $1 IN ('dead_letter', 'retrying') THEN
		           format('POST https://rekor.example/api/v1/log/entries: request %s timed out after %s ms', left(hash, 16), 15000 + i % 999) END
		FROM generate_series(1, $2::integer) i,
		     LATERAL (SELECT encode(sha256(convert_to($1 || i, 'UTF8')), 'hex') AS hash,
		                     now() - ($2 - i) * interval '100 milliseconds' AS at OFFSET 0) made`, status, n)
	return err
}

// Counts returns the number of rows of each status.
func (t *Table) Counts(ctx context.Context) (map[string]int, error) {
	rows, _ := t.Pool.Query(ctx, "SELECT status, count(*) FROM "+Name+" GROUP BY status")
	var (
		status string
		count  int
		counts = map[string]int{}
	)
	_, err := pgx.ForEachRow(rows, []any{&status, &count}, func() error {
		counts[status] = count
		return nil
	})
	return counts, err
}
