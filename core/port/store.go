package port

import (
	"context"
	"errors"
	"time"

	"github.com/indoubt/indoubt/core/job"
)

// Store is our own database. It only persists: every rule is in core. A write that
// returns nil is durable; one that returns another error than those named may have happened.
// Times are kept to the millisecond.
type Store interface {
	Records
	Marks
	Docs
	AuditLog
	// Now is the store's clock, which all workers share. It makes no round trip.
	Now() time.Time
	// Jobs lists the records of one queue, as job.Record.Row and job.Record.Job show them.
	Jobs(queue string) Reader
	// Evidence returns each job's evidence, oldest first. It outlives the job.
	Evidence(ctx context.Context, queue string, ids []job.ID) (map[job.ID][]job.Evidence, error)
	// Heads remembers the heads, and returns every head on record, theirs included,
	// whose tree and size are those of a given one and have more than one root.
	Heads(ctx context.Context, heads []job.Head) ([]job.Head, error)
	// Wakeups signals, until ctx ends, that a job may have become due. It is a hint over polling.
	Wakeups(ctx context.Context) <-chan struct{}
}

// Records holds jobs.
type Records interface {
	// Enqueue inserts, in one transaction and in order, each record whose id has never
	// been taken and whose Subject.Owns no unfinished job of its target has.
	Enqueue(ctx context.Context, records []job.Record) ([]Admission, error)
	// Holders returns who has each of the native ids that were ever taken, purged ones included.
	Holders(ctx context.Context, ids []job.ID) (map[job.ID]Holder, error)
	// Claim hands change the whole records that are due, earliest first, and writes them all
	// back at the next version in the same transaction. No two callers get the same record.
	// change must be quick and must not use the store.
	Claim(ctx context.Context, due Due, change func(r *job.Record, now time.Time)) ([]job.Record, error)
	// NextDue returns the earliest due time, past or future, or zero if there is none. It ignores Limit.
	NextDue(ctx context.Context, due Due) (time.Time, error)
	// Commit writes the batch in one transaction, and returns the updates, deletes and marks
	// that it skipped because their version had moved on. Evidence is kept whatever else is stale.
	Commit(ctx context.Context, b Batch) (stale []job.Ref, err error)
}

// Due selects native records whose Due is set and has come.
type Due struct {
	Kept   bool   // select those kept from attached queues instead
	Target string // empty means any
	States []job.State
	Limit  int
}

// Holder is the job that has an id, or has reserved it.
type Holder struct {
	ID      job.ID
	Content string // its Subject.Content
}

// Admission is what became of one record in Enqueue.
type Admission struct {
	Holder
	Created bool
	Owned   bool // refused because Holder has its Subject.Owns
}

// ErrClosed means that the store will never answer again, so that there is no use in retrying.
var ErrClosed = errors.New("the store is closed")

// ErrStoreRetired means that this program can never write to the store again: it has been moved, or upgraded by a newer one.
var ErrStoreRetired = errors.New("takes no more writes")

// ErrStale means that an atomic batch met a version that had moved on. Only its evidence was written.
var ErrStale = errors.New("changed meanwhile")

// Batch is a set of writes. Each item carries the version that was read, and is stored at the next.
type Batch struct {
	// Updates and Deletes carry records as they were loaded. An update leaves alone what is fixed at enqueue.
	Updates []job.Record
	// Deletes drop the job and its payload. Its id stays taken, and its evidence stays.
	Deletes []job.Record
	// Inserts are written as by Enqueue. One whose id is taken is left out.
	Inserts  []job.Record
	Evidence []job.Evidence
	Marks    []job.Mark
	Docs     []Doc
	// Reserve takes further native ids (the keys) for existing jobs. One that another job has is stale.
	Reserve map[job.ID]job.ID
}

// Atomic reports whether the batch is written whole or fails with ErrStale.
func (b *Batch) Atomic() bool { return len(b.Docs) > 0 || len(b.Reserve) > 0 }

// AuditLog is the append-only, hash-chained trail of what operators did.
type AuditLog interface {
	// AppendAudit links the entry to the last one, with no other append in between.
	AppendAudit(ctx context.Context, e job.AuditEntry) (job.AuditEntry, error)
	Audit(ctx context.Context, q AuditQuery) ([]job.AuditEntry, error)
}

// AuditQuery selects a page of the trail.
type AuditQuery struct {
	Job         job.Ref // only entries about this job, if it is set
	After       int64   // the Seq of the last entry of the page before, or zero
	NewestFirst bool
	Limit       int
}
