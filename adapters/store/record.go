package store

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/indoubt/indoubt/core/job"
)

var (
	subjectsTable = table{"subjects", "seq, queue, id, holder, content, fixed, params, payload"}
	jobsTable     = table{"jobs", "seq, version, stamp, grp, lane, due, updated, tries, state, proof, owns, search, body, created, tenant, tenant_key"}
)

const (
	// updateJob takes a jobRow, and then the stamp that was read.
	updateJob = `UPDATE jobs SET version = $2, stamp = $3, grp = $4, lane = $5, due = $6, updated = $7, tries = $8,
		state = $9, proof = $10, owns = $11, search = $12, body = $13 WHERE seq = $1 AND stamp = $14`

	listedColumns = "s.queue, s.id, s.fixed, j.body"
	wholeColumns  = placeColumns + ", " + listedColumns + ", s.params, s.payload"
	joined        = " FROM jobs j JOIN subjects s ON s.seq = j.seq "
	byRef         = joined + "WHERE s.id = $1 AND s.queue = $2"
)

// scanListed fills in a record from listedColumns, which start at column at, and reports whether it could be read.
func scanListed(r row, at int, record *job.Record) bool {
	record.Queue, record.ID = r.text(at), job.ID(r.text(at+1))
	if decode(r.text(at+2), fixedLayout, record) && decode(r.text(at+3), bodyLayout, record) {
		return true
	}
	markUnreadable(record)
	return false
}

// scanWhole is scanListed for wholeColumns.
func scanWhole(r row, record *job.Record) bool {
	if record.Version = r.int(1); !scanListed(r, 6, record) {
		return false
	}
	if !decode(r.text(10), pairs, &record.Subject.Params) {
		markUnreadable(record)
		return false
	}
	if payload := r.bytes(11); len(payload) > 0 {
		record.Subject.Payload = payload
	}
	return true
}

// CodeUnreadableRecord is the blocker of a job whose stored bytes are damaged.
const CodeUnreadableRecord job.Code = "unreadable_record"

// Blockers explains the codes that the store raises.
var Blockers = job.Catalogue{
	CodeUnreadableRecord: {
		Summary:  "The job's record is damaged, so what was sent is not known.",
		Next:     "Check the disk and restore a backup, or clear the job.",
		Category: job.MissingEvidence,
	},
}

// markUnreadable leaves the record held and in doubt, since its attempts are lost.
func markUnreadable(r *job.Record) {
	*r = job.Record{
		Queue: r.Queue, ID: r.ID, Version: r.Version, State: job.Held, Blocker: Blockers.New(CodeUnreadableRecord),
		Subject: job.Subject{Attempts: []job.Attempt{{Error: "not on record"}}},
	}
}

// jobRow returns the columns of jobsTable that an update sets, with room for the others, and the place that they make.
func (w *writer) jobRow(seq, version int64, r *job.Record) (tuple, place) {
	group := w.tallies.of(groupName{r.Queue, r.GroupKey()})
	var lane int64
	if !r.Due.IsZero() {
		lane = group.lane
	}
	var owns string
	if !r.State.Finished() {
		owns = ownsKey(r)
	}
	at := place{seq, version, w.stamp, group.id, int64(r.Tries), r.State}
	return append(make(tuple, 0, 16), seq, version, at.stamp, at.group, lane, r.Due.UnixMilli(), r.Updated.UnixMilli(), at.tries,
		string(r.State), proofOf(r), owns, w.keep(appendSearch(w.scratch, r)), w.keep(encode(w.scratch, bodyLayout, r))), at
}

// keep takes what was appended to w.scratch, and moves scratch past it. Rows then share a few large allocations.
func (w *writer) keep(appended []byte) []byte {
	const chunk, enough = 32 << 10, 1 << 10
	if w.scratch = appended[len(appended):]; cap(w.scratch) < enough {
		w.scratch = make([]byte, 0, chunk)
	}
	return appended[:len(appended):len(appended)]
}

func proofOf(r *job.Record) string {
	if r.Verdict == nil {
		return "none"
	}
	return string(r.Verdict.Conclusion)
}

// ownsKey is empty for a job that owns nothing. A digest fits an index whatever the name's length.
func ownsKey(r *job.Record) string {
	if r.Subject.Owns == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(r.Subject.Target + "\x00" + r.Subject.Owns))
	return hex.EncodeToString(sum[:])
}

// tenantKey is zero for no tenant, which keeps the job out of that index. Filters ignore case, so it does too.
func tenantKey(tenant string) int64 {
	if tenant == "" {
		return 0
	}
	return shortHash([]byte(strings.ToLower(tenant)))
}
