package dkg

import (
	"cmp"
	"slices"
	"strings"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
)

// Resolutions of a failure.
const (
	resetToAccepted = "reset_to_accepted"
	retryRecovery   = "retry_recovery"
)

// malformed is the cause of every unreadable record; the job's error says what is wrong with it.
const malformed = "malformed"

// retry is how a failed job with nothing in doubt can run again. Its values are shown.
type retry string

const (
	retryNever       retry = "never"
	retrySpent       retry = "budget spent"
	retryByHand      retry = "by hand"
	retryUnscheduled retry = "not scheduled"
	retryScheduled   retry = "scheduled"
)

var automaticFailures = []string{"workspace_unavailable", "authority_unavailable", "quorum_unmet", "fee_cap_below_base_fee", "insufficient_funds"}

func (r *record) retry() retry {
	switch {
	case !r.Failure.Retryable:
		return retryNever
	case r.Retries.Count >= r.Retries.Max:
		return retrySpent
	case r.Failure.Resolution != resetToAccepted || !slices.Contains(automaticFailures, r.Failure.Code):
		return retryByHand
	case r.Times.NextRetry == 0:
		return retryUnscheduled
	}
	return retryScheduled
}

func (r *record) gaps() []gap {
	return slices.DeleteFunc(slices.Clone(gaps), func(g gap) bool { return !g.lacks(r) })
}

// expectedCode is the blocker that follows from the record and the node. Lists
// carry no blocker, so it stands until the job's detail has been read.
func (r *record) expectedCode(n *node) job.Code {
	state, down := r.state(), n.downReason() != ""
	switch {
	case r.fault != "":
		return CodeUnreadable
	case r.Status == statusFailed && state == job.Held:
		return r.heldCode(down)
	case state == job.Held:
		return CodeUnknownStatus
	case state == job.Queued && down:
		return CodePublisherDown
	case r.Status != statusFailed:
		return ""
	}
	switch retry := r.retry(); {
	case retry == retryNever && r.isStale():
		return CodeStale
	case retry == retryNever:
		return CodeFailedForGood
	case retry == retrySpent:
		return job.CodeRetryBudgetSpent
	case retry == retryByHand:
		return job.CodeNotAutoRetryable
	case n.autoRetryOff:
		return CodeAutoRetryOff
	case retry == retryUnscheduled:
		return CodeNotScheduled
	case down:
		return CodePublisherDown
	}
	return job.CodeBackingOff
}

func (r *record) heldCode(down bool) job.Code {
	switch missing := r.gaps(); {
	case r.Failure.Resolution == retryRecovery:
		return CodeInRecovery
	case len(missing) > 0:
		return missing[0].code
	case down:
		return CodeRecoveryUnavailable
	}
	return CodeRecheckPending
}

// blocker explains the job. Where the daemon has named a blocker, its word stands.
// A nil note means that the job's detail has not been read.
func (r *record) blocker(n *node, note *note) *job.Blocker {
	code := r.expectedCode(n)
	stated := note.blocker()
	if stated != nil && r.fault == "" {
		code = job.Code(word(string(stated.Code)))
	}
	if code == "" {
		return nil
	}
	b := Blockers.New(code)
	b.Cause = word(r.Failure.Code)
	if r.isHeld() && r.fault == "" {
		for _, g := range r.gaps() {
			b.Missing = append(b.Missing, g.name)
		}
	}
	if stated != nil && len(stated.Missing) > 0 {
		b.Missing = nil
		for _, name := range stated.Missing {
			b.Missing = append(b.Missing, word(name))
		}
	}
	switch {
	case b.Summary == "":
		b.Summary = cmp.Or(text.Safe(stated.Summary), "The daemon gives no explanation.")
		b.Next, b.Category = "This code is new to indoubt: go by the daemon's summary.", job.NeedsDecision
	case code == CodePublisherDown:
		b.Cause, b.Next = n.downReason(), n.downRemedy()
	case code == CodeUnknownStatus:
		b.Cause = word(r.Status)
	case code == CodeStale:
		b.Cause = "outdated draft" // its failure code would only repeat the blocker's
	case code == CodeUnreadable:
		b.Cause = malformed
	case code == CodeRecheckPending:
		explainCheck(b, note)
	case r.state() == job.Held:
		b.LastCheck.Summary = "The daemon reports no re-checks for a job with this blocker."
	}
	return b
}

// explainCheck puts the daemon's latest re-check in front, since it says more than the code does.
func explainCheck(b *job.Blocker, note *note) {
	stated := note.blocker()
	switch {
	case note == nil:
		b.LastCheck.Summary = "Not read from the daemon yet."
	case stated == nil:
		b.LastCheck.Summary = "This daemon is too old to report its re-checks."
	case stated.LastCheck.Outcome == "":
		b.LastCheck.Summary = "None yet: the daemon has restarted, is paused, or has not reached this job."
	default:
		b.Cause = word(stated.LastCheck.Outcome)
		b.LastCheck = job.LastCheck{Outcome: b.Cause, At: stated.LastCheck.At.time(), Summary: "This outcome is new to indoubt."}
		if known, ok := checkOutcomes[b.Cause]; ok {
			b.Summary, b.Next, b.Category, b.LastCheck.Summary = known.Summary, known.Next, known.Category, known.Summary
		}
	}
}

// mergeMark lays our own verdict over the daemon's view of a job.
func mergeMark(j *job.Job, marks map[job.ID]job.Mark) {
	mark, marked := marks[j.ID]
	if !marked {
		return
	}
	// The daemon reuses a job for its next attempt, of which an earlier verdict says nothing.
	if v := mark.Verdict; v != nil && !v.Is(job.Landed) {
		if tx := v.Locators.Get(fieldTx); tx != "" && !strings.EqualFold(tx, j.Fields.Get(fieldTx)) {
			mark.Verdict = nil
		}
	}
	mark.Merge(j)
	switch j.BlockerCode() {
	case job.CodeProvenLanded:
		j.Blocker.Summary = "Proven landed; the daemon still holds it."
		j.Blocker.Next = "Do not submit it again. Let the daemon catch up, or clear the job."
	case job.CodeProvenNoEffect:
		j.Blocker.Summary = "Its transaction is proven to have no effect; the daemon still holds it."
		j.Blocker.Next = "Let the daemon release it. If its record has gaps, clear it instead."
		if j.Fields.Get(fieldOperation) != opCreate {
			j.Blocker.Next = "Never replay an update: clear it, and start from the current version."
		}
	}
}
