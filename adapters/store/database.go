package store

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"time"

	"github.com/indoubt/indoubt/core/job"
)

// database is all that differs between SQLite and PostgreSQL.
type database interface {
	// run calls work once. In write mode it commits if work returns nil, and otherwise rolls back.
	// Its errors are fit for an operator, but for errRaced.
	run(ctx context.Context, m mode, work func(session) error) error
	// create is run in write mode for migrations. It first makes a place for the tables, and admits one caller at a time.
	create(ctx context.Context, work func(session) error) error
	// dialect names the folder of its migrations.
	dialect() string
	// absent reports, without creating anything, that there is nothing to connect to yet.
	absent() bool
	now() time.Time
	// listen calls hint whenever another process has called session.notify, until ctx ends.
	listen(ctx context.Context, hint func())
	examine(ctx context.Context) []job.Check
	close() error
	// String says where it is, and holds no secret.
	String() string
}

type mode int

const (
	peek     mode = iota // reads that need not agree with each other
	snapshot             // reads of one moment
	write
)

// errRaced means that a transaction lost a race for a unique key or a lock, and wrote nothing.
var errRaced = errors.New("another writer got there first")

// session runs statements, which are written once for both dialects. Parameters are $1, $2 and
// so on, and each is an int64, a string or a []byte. Nothing stored is NULL.
//
// A statement for "each" tuple is written as for one, with a WHERE clause. SQLite repeats it;
// PostgreSQL joins it to arrays, in one round trip. SQLite, with its one writer, ignores FOR UPDATE.
type session interface {
	// script runs statements that have no parameters.
	script(sql string) error
	query(sql string, args tuple, scan func(row)) error
	// queryEach passes scan the position of the tuple that each row answers.
	queryEach(sql string, args []tuple, scan func(int, row)) error
	// changeEach runs an UPDATE or a DELETE, and reports which tuples changed a row.
	changeEach(sql string, args []tuple) ([]bool, error)
	// insert fails with errRaced if a unique key is taken.
	insert(into table, rows []tuple) error

	// lock keeps out, until the transaction ends, every other one that asks for the same lock.
	lock(l lockName) error
	// nextSeq returns the first of maxInserts numbers for new subjects, above all that are stored.
	nextSeq() (int64, error)
	// notify tells listeners in other processes, on commit, that a job has become due.
	notify() error
	// initialised reports whether the store's tables exist. It fails if someone else's do.
	initialised() (bool, error)
}

type tuple []any

// table names a table and the columns that an insert fills.
type table struct{ name, columns string }

// row is valid during a call to scan. What it returns may be kept.
type row interface {
	int(column int) int64
	text(column int) string
	// bytes is never nil.
	bytes(column int) []byte
}

type lockName int64

const (
	lockFormat lockName = iota + 1
	lockOwns
	lockMarks
	lockAudit
	lockHeads
)

// maxInserts is the most jobs that one transaction may add.
const maxInserts = 1 << 20

// number runs a query that answers with one integer. With no row it is zero.
func number(s session, sql string, args ...any) (n int64, err error) {
	err = s.query(sql, args, func(r row) { n = r.int(0) })
	return n, err
}

// change is changeEach for rows that are known to be there.
func change(s session, sql string, args ...tuple) error {
	_, err := s.changeEach(sql, args)
	return err
}

func tuplesOf[T any](items []T, of func(T) tuple) []tuple {
	tuples := make([]tuple, len(items))
	for i := range items {
		tuples[i] = of(items[i])
	}
	return tuples
}

// refTuple gives $1 the id and $2 the queue.
func refTuple(ref job.Ref) tuple { return tuple{string(ref.ID), ref.Queue} }

// shortHash is positive, and serves as a key.
func shortHash(name []byte) int64 {
	sum := sha256.Sum256(name)
	return int64(binary.BigEndian.Uint64(sum[:])>>1 | 1)
}

func refHash(ref job.Ref) int64 { return shortHash([]byte(ref.Queue + "\x00" + string(ref.ID))) }

func idTuples(queue string, ids []job.ID) []tuple {
	return tuplesOf(ids, func(id job.ID) tuple { return refTuple(job.Ref{Queue: queue, ID: id}) })
}

// timeAt is the inverse of time.Time.UnixMilli, for the zero time too.
func timeAt(ms int64) time.Time { return time.UnixMilli(ms).UTC() }
