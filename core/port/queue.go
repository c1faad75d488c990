// Package port declares what core needs from queues, targets and stores, and what each guarantees.
// Every implementation is safe for concurrent use. Errors meant for an operator are problem.Problems.
package port

import (
	"context"
	"errors"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/query"
)

// Result is one item's answer in a batch. Batches answer in the order asked.
type Result[T any] struct {
	Value T
	Err   error
}

// Fail answers a whole batch of n items with one error.
func Fail[T any](n int, err error) []Result[T] {
	results := make([]Result[T], n)
	for i := range results {
		results[i].Err = err
	}
	return results
}

// ErrNotFound means that the queue answered, and has no such job.
var ErrNotFound = errors.New("no such job")

// Reader lists jobs. An unreadable row is a job with a blocker that says so, never
// an error or a gap; a source that cannot be read is an error, never an empty answer.
type Reader interface {
	// Summary is polled about once a second, and must stay cheap at any size.
	Summary(ctx context.Context) (job.Summary, error)
	// List agrees with query.Filter.Match and query.Order.Compare.
	List(ctx context.Context, l query.Listing) ([]query.Row, error)
	Count(ctx context.Context, f query.Filter, now time.Time) (int, error)
	// Load reads whole jobs afresh, never from a cache.
	Load(ctx context.Context, ids []job.ID) []Result[job.Job]
}

// Queue is a place where jobs live, native or attached. Opening one does no I/O,
// so that a source which is down hides nothing else and recovers by itself.
type Queue interface {
	Reader
	// Offer does no I/O, and gives the same answer for a listed job as for a loaded one.
	Offer(a job.Action, j *job.Job) job.Offer
	Terms(a job.Action) job.Terms
}

// Writer changes a queue's jobs. Only package action calls it.
type Writer interface {
	// Apply writes each change only if the job is still at its version. By then the
	// gate has recorded its intent, archived any job that is to be removed, and stored the
	// evidence behind any verdict. The zero outcome means that the write may have happened.
	Apply(ctx context.Context, op job.Op, changes []job.Change) []job.Outcome
}

// Marks gives an attached queue our own knowledge of its jobs, to merge in.
type Marks interface {
	// Marks is cheap while nothing has changed, and then returns the same map, which must not be modified.
	Marks(ctx context.Context, queue string) (map[job.ID]job.Mark, error)
}

// EvidenceKeeper is a queue whose source saves evidence of its own.
type EvidenceKeeper interface {
	SavedEvidence(ctx context.Context, j *job.Job) ([]job.Evidence, error)
}

// Focuser is a queue whose listings improve when it fetches details, one job at a time.
type Focuser interface {
	// Focus names the jobs on screen, which should be fetched first. It does not block.
	Focus(ids []job.ID)
}

// Pager is a queue that can sometimes take up a listing where it stopped. Large pages then cost memory and save nothing.
type Pager interface {
	Resumes(query.Listing) bool
}

// WalletLister is a queue or a target that has signers.
type WalletLister interface {
	Wallets(ctx context.Context) ([]job.Wallet, error)
}

// Examiner is a queue, target or store that can check its own set-up, without writing to it.
type Examiner interface {
	Examine(ctx context.Context) []job.Check
}

// Attached is someone else's queue under the name that we give it.
type Attached struct {
	Name   string
	Kind   string
	Queue  Queue
	Writer Writer
}
