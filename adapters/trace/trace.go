// Package trace attaches a TRACE submission journal: someone else's SQLite file, whose
// own workers keep running. The one thing it ever writes there is the promotion of an
// unknown row that a receipt proves, with a record of that in a table of its own.
package trace

import (
	"context"
	"path/filepath"
	"strings"
	"time"

	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/query"
)

// Kind names this kind of queue.
const Kind = "trace"

// Config is a journal's settings.
type Config struct {
	Path setting.Path `toml:"path"`
	// LockTimeout is how long to wait while one of the journal's workers holds its lock.
	LockTimeout setting.Duration `toml:"lock_timeout"`
}

// Queue is an attached journal.
type Queue struct {
	name    string
	marks   port.Marks
	journal journal
	index   *index
	tallies tallies
}

// Open attaches a journal without touching it, so one that is missing now is picked up later.
func Open(name string, c Config, marks port.Marks) (*Queue, error) {
	if strings.TrimSpace(string(c.Path)) == "" {
		return nil, problem.BadInput("path is missing").Then("set it to the journal's SQLite file")
	}
	path, err := filepath.Abs(string(c.Path))
	if err != nil {
		return nil, problem.BadInput("cannot resolve %s: %w", c.Path, err)
	}
	j := journal{path: path, lockTimeout: c.LockTimeout.Or(5 * time.Second)}
	return &Queue{name: name, marks: marks, journal: j, index: newIndex(j)}, nil
}

// Close releases the file.
func (q *Queue) Close() error { return q.index.close() }

// view returns the rows that the filter could match, as far as reach goes, with our own marks.
func (q *Queue) view(ctx context.Context, f query.Filter, most reach) (v view, err error) {
	v.queue = q.name
	if v.marks, err = q.marks.Marks(ctx, q.name); err != nil {
		return v, err
	}
	if named, err := q.journal.named(ctx, f); named != nil || err != nil {
		v.reading = reading{blocks: []*block{named}, whole: true}
		return v, err
	}
	v.reading, err = q.index.refresh(ctx, most)
	return v, err
}

// Blocker codes of journal rows, besides job.CodeOutcomeUnknown.
const (
	CodeInflight         job.Code = "worker_inflight"
	CodeBadCheckpoint    job.Code = "checkpoint_unreadable"
	CodeBadPolicy        job.Code = "policy_unreadable"
	CodeBadPins          job.Code = "policy_invalid"
	CodeIdentityMismatch job.Code = "identity_mismatch"
	CodeUnknownState     job.Code = "state_unreadable"
)

// Blockers explains the codes that a journal raises.
var Blockers = job.Catalogue{
	CodeInflight: {
		Summary:  "A worker claimed it and has not finished; it may be running or dead.",
		Next:     "Read it back to see if it landed. Its row is left to that worker.",
		Category: job.MissingEvidence, Recommend: job.Readback,
	},
	CodeBadCheckpoint: {
		Summary:  "The row's bytes are not a valid checkpoint, so no receipt can prove it.",
		Next:     "Enqueue a valid checkpoint in the journal; clear this job if it is held.",
		Category: job.OperationLimit, Recommend: job.ClearJob,
	},
	CodeBadPolicy: {
		Summary:  "The row's trust policy is unreadable: it names no witness and no keys.",
		Next:     "Fix whatever enqueued it; clear this job if it is held.",
		Category: job.OperationLimit, Recommend: job.ClearJob,
	},
	CodeBadPins: {
		Summary:  "The row's trust policy has a malformed pin, so nothing verifies under it.",
		Next:     "Confirm the right keys with their owners, repin, then read it back.",
		Category: job.NeedsDecision, Recommend: job.Repin,
	},
	CodeIdentityMismatch: {
		Summary:  "The id is not the hash of the row's bytes and policy: the row was edited.",
		Next:     "Restore the row, or repin it with the log id and both keys; then read back.",
		Category: job.NeedsDecision, Recommend: job.Repin,
	},
	CodeUnknownState: {
		Summary:  "The row's state is not one that a TRACE journal uses.",
		Next:     "Check what wrote it. It can be read back, and its row is left alone.",
		Category: job.NeedsDecision, Recommend: job.Readback,
	},
}
