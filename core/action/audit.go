package action

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

// Phase is the part of an action that an audit entry records.
type Phase string

// The phases. A run is an intent, then outcomes batch by batch, then an end. An
// intent without an end was cut off: its jobs that have no outcome may or may not have changed.
const (
	PhaseProposed Phase = "proposed"
	PhaseIntent   Phase = "intent"
	PhaseOutcomes Phase = "outcomes"
	PhaseEnd      Phase = "end"
	PhaseDeed     Phase = "deed"
)

// Entry is a line of the audit trail.
type Entry struct {
	Seq  int64     `json:"seq,omitempty"`
	At   time.Time `json:"at,omitzero"`
	Hash string    `json:"hash,omitempty"`

	Phase    Phase        `json:"phase"`
	Run      string       `json:"run,omitempty"`
	Action   job.Action   `json:"action"`
	Actor    job.Actor    `json:"actor"`
	Reason   string       `json:"reason,omitempty"`
	Summary  string       `json:"summary,omitempty"`
	Job      job.Ref      `json:"job,omitzero"` // what a deed was about
	Plan     *Plan        `json:"plan,omitempty"`
	Allowed  []string     `json:"allowed_endpoints,omitempty"`
	Outcomes []JobOutcome `json:"outcomes,omitempty"`
}

// JobOutcome is what became of one job.
type JobOutcome struct {
	job.Ref
	job.Outcome
}

// reached is false if nothing was done to the job, only because its queue did not answer.
func (o JobOutcome) reached() bool { return o.Result != job.Refused || !o.Unreachable }

func (g *Gate) record(ctx context.Context, e Entry) (seq int64, err error) {
	e.Actor = g.Actor
	link := job.AuditEntry{At: g.Store.Now()}
	if e.Job != (job.Ref{}) {
		link.Jobs = append(link.Jobs, e.Job)
	}
	for _, outcome := range e.Outcomes {
		link.Jobs = append(link.Jobs, outcome.Ref)
	}
	if link.Body, err = json.Marshal(e); err == nil {
		link, err = g.Store.AppendAudit(ctx, link)
	}
	if err != nil {
		return 0, fmt.Errorf("the audit trail cannot be written: %w", err)
	}
	return link.Seq, nil
}

// Trail reads a page of the audit trail. An entry that cannot be decoded says so.
func Trail(ctx context.Context, log port.AuditLog, q port.AuditQuery) ([]Entry, error) {
	links, err := log.Audit(ctx, q)
	entries := make([]Entry, len(links))
	for i, link := range links {
		if err := json.Unmarshal(link.Body, &entries[i]); err != nil {
			entries[i] = Entry{Summary: "unreadable entry; run `indoubt audit verify`"}
		}
		entries[i].Seq, entries[i].At, entries[i].Hash = link.Seq, link.At, link.Hash
	}
	return entries, err
}

// TrailHead is the end of an intact trail. Keep it elsewhere to detect a later cut or rewrite.
type TrailHead struct {
	Entries int64  `json:"entries"`
	Hash    string `json:"hash"`
}

// VerifyTrail recomputes the whole chain. If a head from an earlier check is given, the chain must contain it.
func VerifyTrail(ctx context.Context, log port.AuditLog, earlier string) (TrailHead, error) {
	var last job.AuditEntry
	found := earlier == ""
	for {
		links, err := log.Audit(ctx, port.AuditQuery{After: last.Seq, Limit: 200})
		head := TrailHead{last.Seq, last.Hash}
		switch {
		case err != nil:
			return head, err
		case len(links) == 0 && !found:
			return head, problem.Refused("the audit trail does not contain %s: it was cut or rewritten", earlier)
		case len(links) == 0:
			return head, nil
		}
		for _, link := range links {
			want := link
			if want.Link(&last); want.Seq != link.Seq || want.Hash != link.Hash {
				return TrailHead{last.Seq, last.Hash}, problem.Refused("the audit trail is broken at entry %d: it was altered or removed", want.Seq)
			}
			last, found = link, found || link.Hash == earlier
		}
	}
}
