package job

import (
	"errors"
	"time"

	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// Conclusion is what evidence establishes. The zero value establishes nothing.
type Conclusion string

// The conclusions of a verdict.
const (
	Unproven Conclusion = "unproven"  // nothing is established
	Pending  Conclusion = "pending"   // the target has it, short of proof
	Landed   Conclusion = "landed"    // the effect is proven
	NoEffect Conclusion = "no_effect" // it is proven that no attempt had, or can have, an effect
	Conflict Conclusion = "conflict"  // authentic evidence contradicts itself
)

// Decisive reports whether the conclusion accounts for every attempt.
func (c Conclusion) Decisive() bool { return c == Landed || c == NoEffect }

// Outcomes of a check that several provers report. Each may add its own.
const (
	OutcomeVerified       = "verified"
	OutcomeNotFound       = "not-found"
	OutcomeUnreachable    = "unreachable"
	OutcomeRPCUnavailable = "rpc-unavailable" // a chain's word for unreachable
	OutcomeNotChecked     = "not-checked"
	OutcomeBadSignature   = "bad-signature"
	OutcomeBadInclusion   = "bad-inclusion"
	OutcomeMismatch       = "mismatch" // sound proof of something else, or a malformed answer
	OutcomeInconsistent   = "inconsistent"
	OutcomeTimeSkew       = "time-skew"
)

// Verdict is a prover's reading of a job's evidence.
type Verdict struct {
	Conclusion Conclusion `json:"conclusion"`
	Outcome    string     `json:"outcome"` // a short code; it becomes the blocker's last check
	Summary    string     `json:"summary,omitempty"`
	Basis      string     `json:"basis,omitempty"`    // that of the evidence it rests on
	At         time.Time  `json:"at,omitzero"`        // core sets it
	Locators   Fields     `json:"locators,omitempty"` // verified names of the effect, such as "uuid", "index" and "tx"

	// The rest is derived again from the evidence when it is wanted; see Brief.

	Facts     Fields     `json:"facts,omitempty"`
	Checks    []Check    `json:"checks,omitempty"`
	Limits    []string   `json:"limits,omitempty"` // what the proof does not establish
	Heads     []Head     `json:"heads,omitempty"`  // every authentic tree head in the evidence
	LoggedAt  time.Time  `json:"logged_at,omitzero"`
	Inclusion *Inclusion `json:"inclusion,omitempty"`
	Finality  *Finality  `json:"finality,omitempty"`
}

// Brief is the part of a verdict that is stored with a job.
func (v *Verdict) Brief() *Verdict {
	return &Verdict{Conclusion: v.Conclusion, Outcome: v.Outcome, Summary: v.Summary, Basis: v.Basis, At: v.At, Locators: v.Locators}
}

// LastCheck presents the verdict as a blocker's last check.
func (v *Verdict) LastCheck() LastCheck {
	return LastCheck{Outcome: v.Outcome, At: v.At, Summary: v.Summary}
}

// Dispute overturns the verdict, because other jobs' evidence contradicts it.
func (v *Verdict) Dispute(summary string) {
	v.Conclusion, v.Outcome, v.Summary = Conflict, OutcomeInconsistent, summary
	v.Checks = append(v.Checks, Check{Name: "one_root_per_size", Status: Failed, Detail: summary})
}

// Unanswered reports whether the target could not be asked.
func (v *Verdict) Unanswered() bool {
	return v.Outcome == OutcomeUnreachable || v.Outcome == OutcomeRPCUnavailable
}

// Is reports whether there is a verdict with that conclusion.
func (v *Verdict) Is(c Conclusion) bool { return v != nil && v.Conclusion == c }

// Status is the result of one check.
type Status string

// The results of a check.
const (
	Passed  Status = "passed"
	Failed  Status = "failed"
	Missing Status = "missing" // not reached, or nothing to check it on
	Warning Status = "warning"
)

// Check is a line of a proof's checklist, or of a health examination.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail,omitempty"`
	Fix    string `json:"fix,omitempty"`
}

// FailedCheck presents an error as a check. A problem's next step becomes the fix.
func FailedCheck(name string, err error) Check {
	if p, ok := errors.AsType[*problem.Problem](err); ok {
		return Check{Name: name, Status: Failed, Detail: text.Error(p.Cause), Fix: text.Safe(p.Next)}
	}
	return Check{Name: name, Status: Failed, Detail: text.Error(err)}
}

// Head is a signed root of a tree. Two roots for one tree and size are a conflict.
type Head struct {
	Tree string `json:"tree"`
	Size uint64 `json:"size"`
	Root string `json:"root"` // hex
}

// Inclusion is a Merkle proof, for display. Hashes are hex.
type Inclusion struct {
	Index uint64   `json:"index"`
	Size  uint64   `json:"size"`
	Leaf  string   `json:"leaf"`
	Path  []string `json:"path"` // from the leaf upward
	Root  string   `json:"root"`
}

// Finality is how far a transaction has come, for display.
type Finality struct {
	Seen  bool   `json:"seen"`            // in a pool or a block
	Block uint64 `json:"block,omitempty"` // zero until it is mined
	Head  uint64 `json:"head"`
	Final uint64 `json:"final"` // the final block
	Rule  string `json:"rule"`  // "finalized", or a depth
}

// Finding is something that an operator should know although no job is blocked
// by it: a failed re-verification, or a cleared job that landed after all.
type Finding struct {
	Key     string    `json:"key"` // a repeat of the same finding has the same key
	Job     Ref       `json:"job,omitzero"`
	Code    string    `json:"code"`
	Summary string    `json:"summary"`
	At      time.Time `json:"at"`
}

// FindingLateLanding is the code for an abandoned job that had its effect.
const FindingLateLanding = "late-landing"

// LateLanding reports that an abandoned job is now proven to have landed.
func LateLanding(ref Ref, now time.Time) Finding {
	return NewFinding(ref, FindingLateLanding, "The job was cleared, and has landed. Do not submit it again.", now)
}

// NewFinding returns a finding about one job.
func NewFinding(ref Ref, code, summary string, now time.Time) Finding {
	return Finding{Key: code + "/" + ref.Queue + "/" + string(ref.ID), Job: ref, Code: code, Summary: summary, At: now}
}
