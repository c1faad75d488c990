package job

import "time"

// Code names a blocker. The set is open: an unknown code is shown with its summary.
type Code string

// Category tells an operator which kind of help a blocker needs.
type Category string

// The categories of blocker.
const (
	ProviderProblem Category = "provider"  // something cannot be reached, or says no for now
	MissingEvidence Category = "evidence"  // a fact needed for proof is absent
	OperationLimit  Category = "operation" // no proof or retry can exist for this kind of job
	NeedsDecision   Category = "decision"  // nothing is broken; someone must act
)

// Blocker says why a job is not moving, and what to do about it.
type Blocker struct {
	Code     Code     `json:"code"`
	Summary  string   `json:"summary"`
	Next     string   `json:"next,omitempty"` // the operator's next step
	Category Category `json:"category,omitempty"`
	// Recommend is the one action most likely to help, if any does.
	Recommend Action `json:"recommend,omitempty"`
	// Cause groups jobs within the code. It holds nothing particular to one job.
	// If it is empty, the job's folded error text serves.
	Cause     string    `json:"cause,omitempty"`
	Missing   []string  `json:"missing,omitempty"`
	LastCheck LastCheck `json:"last_check,omitzero"`
}

// LastCheck is the latest attempt to account for a job, by us or by its source.
type LastCheck struct {
	Outcome string    `json:"outcome,omitempty"`
	At      time.Time `json:"at,omitzero"`
	Summary string    `json:"summary,omitempty"` // what the outcome means or, with no outcome, why there is none
}

// Blocker codes that core itself raises. Adapters declare their own beside the code that raises them.
const (
	CodeOutcomeUnknown   Code = "outcome_unknown"
	CodeLeaseExpired     Code = "lease_expired"
	CodeProofRejected    Code = "proof_rejected"
	CodeRootConflict     Code = "root_conflict"
	CodeProvenLanded     Code = "proven_landed"
	CodeProvenNoEffect   Code = "proven_no_effect"
	CodeBackingOff       Code = "backing_off"
	CodeRetryBudgetSpent Code = "retry_budget_spent"
	CodeNotAutoRetryable Code = "not_auto_retryable"
	CodeStoreRestored    Code = "store_restored"
)

// Catalogue holds what is always said about each of a set of codes.
type Catalogue map[Code]Blocker

// New returns a blocker with the code's standard explanation.
func (c Catalogue) New(code Code) *Blocker {
	b := c[code]
	b.Code = code
	return &b
}

// Blockers explains the codes that core raises.
var Blockers = Catalogue{
	CodeOutcomeUnknown: {
		Summary:  "The request may have arrived, but no verified answer came back.",
		Next:     "Read it back: only proof from the target can settle it.",
		Category: MissingEvidence, Recommend: Readback,
	},
	CodeLeaseExpired: {
		Summary:  "The worker stopped after writing ahead, so the request may have left.",
		Next:     "Read it back: only proof from the target can settle it.",
		Category: MissingEvidence, Recommend: Readback,
	},
	CodeProofRejected: {
		Summary:  "The target answered, but its proof fails a check.",
		Next:     "See which check fails. If the target changed its key, repin, then read it back.",
		Category: MissingEvidence, Recommend: Readback,
	},
	CodeRootConflict: {
		Summary:  "Two signed roots disagree about the same tree, so neither is trusted.",
		Next:     "Export the evidence and take it to the log's operator.",
		Category: ProviderProblem,
	},
	CodeProvenLanded: {
		Summary:  "Proven landed; the source still holds it.",
		Next:     "Do not submit it again. Read it back with write access, wait, or clear it.",
		Category: NeedsDecision,
	},
	CodeProvenNoEffect: {
		Summary:  "Proven to have had no effect; the source still holds it.",
		Next:     "Read the proof's limits, then let the source release it, or clear the job.",
		Category: NeedsDecision,
	},
	CodeBackingOff: {
		Summary:  "The last attempt failed, and the job is waiting to try again.",
		Next:     "Check the target. The job retries by itself.",
		Category: ProviderProblem,
	},
	CodeRetryBudgetSpent: {
		Summary:  "Every attempt failed, and none can have had an effect.",
		Next:     "Fix the cause, then requeue.",
		Category: ProviderProblem, Recommend: Requeue,
	},
	CodeNotAutoRetryable: {
		Summary:  "The target refused it, and would refuse it again as things stand.",
		Next:     "Fix the cause, then requeue; or clear the job.",
		Category: NeedsDecision, Recommend: Requeue,
	},
	CodeStoreRestored: {
		Summary:  "The store is older than the target, so this job may have been sent since.",
		Next:     "Read it back before anything is sent.",
		Category: MissingEvidence, Recommend: Readback,
	},
}
