package stella

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
)

// The values of the status and backend columns.
const (
	statusPending    = "pending"
	statusSubmitting = "submitting"
	statusRetrying   = "retrying"
	statusSubmitted  = "submitted"
	statusDeadLetter = "dead_letter"

	backendPrimary = "primary"
	backendMirror  = "mirror"
)

// The blockers of Stella's rows.
const (
	CodeDeadLetter    job.Code = "dead_letter"
	CodeOverdue       job.Code = "submitting_overdue"
	CodeUnknownStatus job.Code = "unknown_status"
)

// Blockers explains them.
var Blockers = job.Catalogue{
	CodeDeadLetter: {
		Summary:  "Stella gave up on it, but one of its attempts may have landed.",
		Next:     "Fix the cause, then requeue: it reads back first, and skips what it proves.",
		Category: job.MissingEvidence, Recommend: job.Requeue,
		Missing: []string{"proof of whether an attempt is in the log"},
	},
	CodeOverdue: {
		Summary:  "Stella's worker took it and never reported back. It may have landed.",
		Next:     "Check the worker, then requeue: it reads back first, and skips what it proves.",
		Category: job.MissingEvidence, Recommend: job.Requeue,
		Cause:   "no word from the worker",
		Missing: []string{"proof of whether an attempt is in the log"},
	},
	CodeUnknownStatus: {
		Summary:  "Its status is none of the five that Stella's queue is known to use.",
		Next:     "Look at the row in Stella. It can be read back, but never changed here.",
		Category: job.OperationLimit, Recommend: job.Readback,
		Cause: "unknown status",
	},
}

// A phase is a row's status, with submitting split by age. It fixes the job's state and blocker.
type phase struct {
	status  string
	overdue bool
}

// The empty status stands for every unknown one.
var phases = []phase{
	{status: statusPending}, {status: statusRetrying}, {status: statusSubmitting}, {status: statusSubmitting, overdue: true},
	{status: statusSubmitted}, {status: statusDeadLetter}, {},
}

func (p phase) job() job.Job {
	j := job.Job{SourceState: p.status, State: job.Held}
	switch {
	case p.status == statusPending:
		j.State = job.Queued
	case p.status == statusRetrying:
		j.State, j.Blocker = job.Retrying, job.Blockers.New(job.CodeBackingOff)
	case p.status == statusSubmitted:
		j.State = job.Done
	case p.status == statusDeadLetter:
		j.Blocker = Blockers.New(CodeDeadLetter)
	case p.status != statusSubmitting:
		j.Blocker = Blockers.New(CodeUnknownStatus)
	case p.overdue:
		j.Blocker = Blockers.New(CodeOverdue)
	default:
		j.State = job.Sending
	}
	return j
}

// row is what a listing reads of one row.
type row struct {
	phase
	id uuid.UUID
	// xmin is the transaction that wrote this version of the row. Unlike
	// updated_at, it changes on every write, whoever makes it and however.
	xmin                    uint32
	tenant, bundle, backend string
	attempts, maxAttempts   int
	due, created, updated   pgtype.Timestamptz
	uuid                    string
	index                   pgtype.Int8
	lastError               string
}

// errorSQL leaves out the tail of a long stack trace, which is never shown.
const errorSQL = "coalesce(left(last_error, 4096), '')"

// overdueSQL goes by the database's clock, as the row's own time does.
func (q *Queue) overdueSQL() string {
	return fmt.Sprintf("(status = 'submitting' AND updated_at < now() - interval '%d milliseconds')", q.overdue.Milliseconds())
}

func (q *Queue) columns() string {
	return "id, xmin, status, " + q.overdueSQL() + `, tenant_id, bundle_sha256, backend, attempt_count, max_attempts,
		next_retry_at, created_at, updated_at, coalesce(rekor_uuid, ''), rekor_index, ` + errorSQL
}

// fields returns where each of the columns goes.
func (r *row) fields() []any {
	return []any{
		(*[16]byte)(&r.id), &r.xmin, &r.status, &r.overdue, &r.tenant, &r.bundle, &r.backend, &r.attempts, &r.maxAttempts,
		&r.due, &r.created, &r.updated, &r.uuid, &r.index, &r.lastError,
	}
}

func (r *row) indexText() string {
	if !r.index.Valid {
		return ""
	}
	return strconv.FormatInt(r.index.Int64, 10)
}

// job returns the row as the source sees it, before any mark.
func (q *Queue) job(r *row) job.Job {
	j := r.job()
	j.Queue, j.ID, j.Version = q.name, job.ID(r.id.String()), job.Version(strconv.FormatUint(uint64(r.xmin), 10))
	j.Target, j.Tenant, j.Label = cmp.Or(q.targets[r.backend], r.backend), r.tenant, shortHash(r.bundle)
	j.Attempts, j.MaxAttempts, j.Error = r.attempts, r.maxAttempts, text.Safe(r.lastError)
	j.Created, j.Updated = moment(r.created), moment(r.updated)
	if j.State.Waiting() {
		j.Due = moment(r.due)
	}
	j.Fields = make(job.Fields, 0, 4).With("backend", r.backend).With("bundle", r.bundle).With("uuid", r.uuid).With("index", r.indexText())
	if r.status == statusDeadLetter && q.retention > 0 && !j.Updated.IsZero() {
		j.Fields = j.Fields.With("stella purges", j.Updated.Add(q.retention).Format(time.RFC3339))
	}
	return j
}

// shortHash stays a part of the hash, so that free text which matches the label also matches the bundle in SQL.
func shortHash(hash string) string { return fmt.Sprintf("%.12s", strings.TrimPrefix(hash, "sha256:")) }

var endOfTime = time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)

// moment brings a time into the range of JSON. .NET stores its least and greatest times as infinities.
func moment(t pgtype.Timestamptz) time.Time {
	switch {
	case t.InfinityModifier == pgtype.Infinity, t.Time.After(endOfTime):
		return endOfTime
	case t.Time.Before(time.Time{}):
		return time.Time{}
	}
	return t.Time.UTC()
}
