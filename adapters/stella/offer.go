package stella

import (
	"cmp"
	"strings"

	"github.com/indoubt/indoubt/core/job"
)

// applyBatch keeps a statement's row locks short, and the payloads of one batch small.
const applyBatch = 500

// Offer says whether an action applies to a row, under the grants seen at the latest read.
func (q *Queue) Offer(a job.Action, j *job.Job) job.Offer {
	offer, grant := q.offer(a, j), grantFor(a)
	if a == job.Readback || offer.ReadFirst {
		offer.Caveat = strings.TrimSpace(q.blindSpot(a, j) + " " + offer.Caveat)
	}
	missing := q.access.Load().lacks(grant)
	switch {
	case offer.Refusal != "" || offer.OursOnly || missing == "":
		return offer
	case a == job.Readback:
		return job.Offer{Action: a, OursOnly: true, Caveat: cmp.Or(offer.Caveat, "A proof is kept here, but not written to the row. "+missing)}
	}
	return job.Refuse(a, missing)
}

// blindSpot says what reading the row back cannot see, if the action would go wrong for it.
func (q *Queue) blindSpot(a job.Action, j *job.Job) string {
	switch {
	case q.targets[j.Fields.Get("backend")] == "":
		return "Nothing will be checked: its backend has no target (set primary or mirror)."
	case a == job.Requeue && j.State == job.Held && q.verifier == "" && !j.Verdict.Is(job.Landed):
		return "Unless its target has a verifier, a row that landed can be missed and sent again: Rekor v1's search lacks entries whose sender timed out."
	}
	return ""
}

func grantFor(a job.Action) string {
	if a == job.ClearJob || a == job.Purge {
		return grantDelete
	}
	return grantUpdate
}

func (q *Queue) offer(a job.Action, j *job.Job) job.Offer {
	// Only these rows are Stella's to send again, and not in its worker's hands.
	idle := j.State.Waiting() || j.State == job.Held && (j.SourceState == statusDeadLetter || j.SourceState == statusSubmitting)
	switch a {
	case job.Readback:
		return job.Offer{Action: a, OursOnly: !idle}
	case job.Requeue:
		return requeueOffer(j, idle)
	case job.ClearJob:
		if j.SourceState != statusDeadLetter {
			return job.Refuse(a, "Only a dead letter can be cleared. Purge takes submitted rows.")
		}
		return job.Offer{Action: a, Caveat: "It may have landed. Its record is archived here, and the row is deleted."}
	case job.Purge:
		if j.SourceState != statusSubmitted {
			return job.Refuse(a, "Only a submitted row can be purged. Clear-job takes dead letters.")
		}
		if !j.Verdict.Is(job.Landed) {
			return job.Offer{Action: a, Caveat: "That it landed is Stella's claim, not verified here."}
		}
		return job.Offer{Action: a}
	case job.Cancel:
		return job.Refuse(a, "Stella has no cancelled status. A dead letter can be cleared.")
	case job.Repin:
		return job.Refuse(a, "A row pins no keys. Change the target's trusted root, then read it back.")
	default:
		return job.Refuse(a, "It does not apply to a Rekor submission.")
	}
}

func requeueOffer(j *job.Job, idle bool) job.Offer {
	offer := job.Offer{Action: job.Requeue, ReadFirst: true}
	switch {
	case j.State == job.Queued:
		return job.Refuse(job.Requeue, "It is already waiting for Stella's worker.")
	case j.State == job.Sending:
		return job.Refuse(job.Requeue, "Stella's worker is submitting it. It can be requeued once it is overdue.")
	case j.State == job.Done:
		return job.Refuse(job.Requeue, "Stella has submitted it. Read it back to verify that.")
	case !idle:
		return job.Refuse(job.Requeue, "Only a dead letter, a retrying row or an overdue one can be requeued.")
	case j.Verdict.Is(job.Landed):
		offer.Caveat = "It is proven landed, so it is marked submitted instead."
	case j.State == job.Held:
		offer.Caveat = "If an attempt landed unseen, the log may get a second public entry."
	}
	return offer
}

// Terms says what each action does to a row.
func (q *Queue) Terms(a job.Action) job.Terms {
	terms := job.Terms{Batch: applyBatch}
	switch a {
	case job.Readback:
		terms.Does = []string{"Looks for each envelope in the log, and verifies the proof.", "Marks a proven row submitted, with its UUID and index."}
		terms.DoesNot = []string{"Submit anything.", "Prove that an envelope is absent: one that is not found may still have landed."}
	case job.Requeue:
		terms.Does = []string{
			"Reads back first where a target is known, and marks what it proves as submitted.",
			"Sets the rest to pending, with no attempts and due now, for Stella's worker.",
		}
		terms.DoesNot = []string{"Submit anything itself.", "Check anything if there is no target or it cannot be reached."}
	case job.ClearJob:
		terms.Does = []string{"Archives each row here, with its payload, then deletes it from Stella's table."}
		terms.DoesNot = []string{"Take anything out of the log, or show that it never landed."}
	case job.Purge:
		terms.Does = []string{"Deletes each submitted row from Stella's table."}
		terms.DoesNot = []string{"Take anything out of the log.", "Delete evidence that is kept here."}
	default:
	}
	return terms
}
