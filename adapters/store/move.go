package store

import (
	"context"
	"fmt"

	"github.com/indoubt/indoubt/core/problem"
)

// movable lists every table that holds data, with its columns' types: i for integer, t for text, b for bytes.
var movable = []struct {
	table
	types string
	order string
}{
	{subjectsTable, "itttbbbb", "seq"},
	{jobsTable, "iiiiiiiitttbbibi", "seq"},
	{talliesTable, "iiiib", "seq"},
	{evidenceTable, "ittbbb", "seq"},
	{headsTable, "tit", "tree"},
	{marksTable, "ttiib", "revision"},
	{docsTable, "tbib", "kind, key"},
	{auditTable, "iitb", "seq"},
	{auditJobsTable, "ii", "job"},
}

// Move copies an SQLite store into an empty PostgreSQL one, whole or not at all, and seals the first:
// it can still be read, but no process can write to it or claim its jobs, even one that is running.
// The seal is durable before the copy is. If Move fails between the two, a repeat to the same store completes it.
func Move(ctx context.Context, from, to *Store) error {
	source, isSQLite := from.db.(*sqlite)
	if _, isPostgres := to.db.(*postgres); !isSQLite || !isPostgres {
		return problem.BadInput("a store can be moved only from SQLite to PostgreSQL")
	}
	if from.readOnly {
		return errReadOnly
	}
	return to.write(ctx, func(w *writer) error {
		identity, err := claimEmpty(w, to)
		if err != nil {
			return err
		}
		w.becameDue = true
		return source.run(ctx, write, func(tx session) error {
			switch moved, err := movedTo(tx); {
			case err != nil:
				return err
			case moved != "" && moved != identity:
				return problem.Refused("the store %s has been moved to another PostgreSQL store, and a second copy would send its jobs again", from)
			}
			if err := copyTables(tx, w); err != nil {
				return err
			}
			return change(tx, "UPDATE store SET moved_to = $1", tuple{identity})
		})
	})
}

// claimEmpty keeps other writers out of a store that holds nothing, and returns its identity.
func claimEmpty(w *writer, s *Store) (identity string, err error) {
	// The wait for the source's lock must not count as a stopped worker.
	if err := w.script("SET LOCAL idle_in_transaction_session_timeout = '10min'"); err != nil {
		return "", err
	}
	for _, t := range movable {
		if err := w.script("LOCK TABLE " + t.name + " IN EXCLUSIVE MODE"); err != nil {
			return "", err
		}
		switch rows, err := number(w, "SELECT 1 FROM "+t.name+" LIMIT 1"); {
		case err != nil:
			return "", err
		case rows > 0:
			return "", problem.Refused("the store %s is not empty: it has %s", s, t.name).
				Then("if an earlier move filled it, set store in the configuration; otherwise move into a new database")
		}
	}
	err = w.query("SELECT identity FROM store", nil, func(r row) { identity = r.text(0) })
	return identity, err
}

func copyTables(from, to session) error {
	const rowsAtOnce, bytesAtOnce = 5000, 8 << 20
	for _, t := range movable {
		var (
			rows    []tuple
			size    int
			failure error
		)
		flush := func() {
			if failure == nil {
				failure = to.insert(t.table, rows)
			}
			rows, size = rows[:0], 0
		}
		err := from.query(fmt.Sprintf("SELECT %s FROM %s ORDER BY %s", t.columns, t.name, t.order), nil, func(r row) {
			values, bytes := scanTuple(r, t.types)
			if rows, size = append(rows, values), size+bytes; len(rows) == rowsAtOnce || size > bytesAtOnce {
				flush()
			}
		})
		if err != nil {
			return err
		}
		if flush(); failure != nil {
			return failure
		}
	}
	return to.script("SELECT setval('subject_runs', coalesce(max(seq), 1)) FROM subjects; ANALYZE subjects, jobs, evidence")
}

func scanTuple(r row, types string) (values tuple, size int) {
	values = make(tuple, len(types))
	for i, kind := range types {
		switch kind {
		case 'i':
			values[i] = r.int(i)
		case 't':
			values[i] = r.text(i)
		default:
			bytes := r.bytes(i)
			values[i], size = bytes, size+len(bytes)
		}
	}
	return values, size
}

// movedTo returns the identity of the store that has taken over, if one has.
func movedTo(tx session) (identity string, err error) {
	err = tx.query("SELECT moved_to FROM store", nil, func(r row) { identity = r.text(0) })
	return identity, err
}
