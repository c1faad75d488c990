package trace

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"

	"github.com/indoubt/indoubt/adapters/witness"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
)

// entry is what a listing needs of a row, kept small because a million may be in memory.
type entry struct {
	*shape
	id      job.ID
	size    string // the checkpoint's mmr_size; empty if it is unreadable
	rowid   int64
	version version
	digest  witness.Hash
}

// shape is the part of a job that many rows share. It is never modified.
type shape struct {
	key     job.GroupKey
	source  string
	logID   string
	failure string
	blocker *job.Blocker
}

// shapeKey is all that a shape is made from.
type shapeKey struct {
	state, policy, failure, logID, badCheckpoint string
	edited                                       bool
}

// shapes makes each shape once.
type shapes map[shapeKey]*shape

// unnamed starts the id given to a row whose own cannot name it.
const unnamed = "rowid-"

func (r *row) jobID() job.ID {
	if id := r.id.String; id != "" && id == text.Cut(text.Line(id), 128) && !strings.HasPrefix(id, unnamed) {
		return job.ID(id)
	}
	return job.ID(unnamed + strconv.FormatInt(r.rowid, 10))
}

func (known shapes) entry(r *row) entry {
	e := entry{id: r.jobID(), rowid: r.rowid, version: r.version()}
	key := shapeKey{state: r.state.String, policy: r.policy.String, failure: r.failure.String, edited: r.edited()}
	if checkpoint, err := witness.ParseCheckpoint(r.checkpoint); err != nil {
		key.badCheckpoint = err.Error()
	} else {
		e.digest, e.size, key.logID = checkpoint.Digest, strings.Clone(checkpoint.Size), checkpoint.LogID
	}
	if known[key] == nil {
		known[key] = newShape(key)
	}
	e.shape = known[key]
	return e
}

// states maps the journal's words to ours. Any other word is held, since nothing accounts for it.
var states = map[string]job.State{statePending: job.Queued, stateInflight: job.Held, stateUnknown: job.Held, stateVerified: job.Done}

func newShape(key shapeKey) *shape {
	s := &shape{source: text.Cut(text.Line(key.state), 40), logID: text.Cut(text.Line(key.logID), 200), failure: text.Safe(key.failure)}
	j := job.Job{State: cmp.Or(states[key.state], job.Held), Error: s.failure}
	p, unreadable := parsePolicy(key.policy)
	if base, err := url.Parse(p.url); err == nil {
		j.Target = text.Safe(strings.ToLower(base.Host))
	}
	switch invalid := p.Validate(); {
	case key.badCheckpoint != "":
		j.Blocker = junk(CodeBadCheckpoint, "not a checkpoint", "a valid checkpoint: "+key.badCheckpoint)
	case unreadable != nil:
		j.Blocker = junk(CodeBadPolicy, "not a policy", "a readable policy: "+unreadable.Error())
	case key.edited && j.State != job.Done: // a repin may have proved it
		j.Blocker = junk(CodeIdentityMismatch, "edited row", "the bytes and policy that hash to this id, or a repin")
	case invalid != nil && j.State != job.Done: // likewise
		j.Blocker = junk(CodeBadPins, "malformed pin", "a valid policy: "+invalid.Error())
	case key.state == stateUnknown:
		j.Blocker = awaitingReceipt(job.Blockers.New(job.CodeOutcomeUnknown))
		if s.failure == "capture exit 1" { // the worker's word for most failures; its number names no one job
			j.Blocker.Cause = s.failure
		}
	case key.state == stateInflight:
		j.Blocker = awaitingReceipt(Blockers.New(CodeInflight))
	case states[key.state] == "":
		j.Blocker = awaitingReceipt(Blockers.New(CodeUnknownState))
	}
	if j.State != job.Held && j.Blocker != nil && j.Blocker.Recommend == job.ClearJob {
		j.Blocker.Recommend = "" // only a held row can be cleared
	}
	s.key, s.blocker = j.GroupKey(), j.Blocker
	return s
}

func junk(code job.Code, cause, missing string) *job.Blocker {
	b := Blockers.New(code)
	b.Cause, b.Missing = cause, []string{text.Safe(missing)}
	return b
}

func awaitingReceipt(b *job.Blocker) *job.Blocker {
	b.Missing = []string{"a receipt that verifies under the row's pinned keys"}
	return b
}

// attempts is at most one: the journal never retries.
func (s *shape) attempts() int {
	if s.source == statePending {
		return 0
	}
	return 1
}

// job returns the row as the journal has it, before any mark. The journal keeps no times.
func (e *entry) job(queue string) job.Job {
	j := job.Job{
		Queue: queue, ID: e.id, Version: job.Version(e.version.String()), State: e.key.State, SourceState: e.source,
		Target: e.key.Target, Attempts: e.attempts(), Error: e.failure, Blocker: e.blocker,
	}
	if e.size != "" {
		j.Key, j.Label = e.digest.String(), e.logID+" #"+text.Cut(e.size, 40)
		j.Fields = j.Fields.With("digest", j.Key)
	}
	return j
}
