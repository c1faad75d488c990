package trace

import "github.com/indoubt/indoubt/core/job"

// Offer says how an action applies to a row. Only a readback of an unknown row can write to the journal.
func (q *Queue) Offer(a job.Action, j *job.Job) job.Offer {
	switch a {
	case job.Readback, job.Repin:
		return offerProof(a, j)
	case job.ClearJob:
		return offerClear(j)
	case job.Requeue:
		return job.Refuse(a, refuseRequeue(j))
	case job.Cancel:
		if j.State == job.Held {
			return job.Refuse(a, "It may have landed, so it cannot be cancelled. Read it back, or clear the job.")
		}
		return job.Refuse(a, "A TRACE journal has no cancelled state, and a deleted row can be enqueued again.")
	case job.Purge:
		return job.Refuse(a, "A journal row is never deleted: it is what stops the checkpoint being submitted again.")
	}
	return job.Refuse(a, "It does not apply to a witness checkpoint.")
}

func offerProof(a job.Action, j *job.Job) job.Offer {
	offer := job.Offer{Action: a, OursOnly: true}
	switch {
	case !provable(j):
		return job.Refuse(a, "The row is unreadable, so nothing can be verified against it.")
	case j.SourceState == statePending:
		return job.Refuse(a, "It has not been sent yet. The journal's own worker sends it, under the row's own policy.")
	case a == job.Repin:
	case j.State == job.Abandoned:
		offer.Caveat = "It was cleared: the result is shown here, and its row is not written."
	case j.SourceState == stateUnknown:
		offer.OursOnly = false
	case j.SourceState == stateVerified:
		offer.Caveat = "The journal already calls it verified: this checks that claim."
	default:
		offer.Caveat = "A worker may still own it: the result is shown here, and its row is not written."
	}
	if a == job.Readback && j.BlockerCode() == CodeIdentityMismatch {
		offer.Caveat = "Its id is not the hash of its bytes and policy, so only keys from a repin can prove it."
	}
	return offer
}

func offerClear(j *job.Job) job.Offer {
	switch j.State {
	case job.Held:
		offer := job.Offer{Action: job.ClearJob, Alone: true, OursOnly: true}
		if !j.Verdict.Is(job.Landed) {
			offer.Caveat = "It may have landed. Clearing it does not make a new submission safe."
		}
		return offer
	case job.Queued:
		return job.Refuse(job.ClearJob, "The journal's own worker would still send it. Only a held row can be cleared.")
	case job.Abandoned:
		return job.Refuse(job.ClearJob, "It is already cleared.")
	}
	return job.Refuse(job.ClearJob, "It is done; there is nothing to clear.")
}

func refuseRequeue(j *job.Job) string {
	switch j.State {
	case job.Queued:
		return "It is already waiting for the journal's own worker."
	case job.Done:
		return "It is done; a checkpoint is never submitted again."
	}
	return "It may have landed, and a second submission could log it twice. Read it back instead."
}

var terms = map[job.Action]job.Terms{
	job.Readback: {
		Does: []string{
			"Looks for a receipt in our archive, then the row's evidence directory, then at its witness.",
			"Verifies it against the row's frozen bytes and pinned keys, and archives what it saw.",
			"On proof, sets an unknown row to verified, if the whole row is unchanged, and records the basis.",
		},
		DoesNot: []string{
			"Submit anything, or reset a row to pending.",
			"Take a 404 or a timeout as proof that it never landed.",
			"Write to an inflight row, or to an evidence directory.",
		},
		Batch: 256,
	},
	job.ClearJob: {
		Does:    []string{"Archives the row, and shows it as abandoned here."},
		DoesNot: []string{"Change or delete the journal's row.", "Withdraw anything from the witness, or show that it never landed."},
	},
	job.Repin: {
		Does:    []string{"Lets later readbacks verify under the new pins too. Both policies are kept."},
		DoesNot: []string{"Change the row, its policy or its id.", "Send anything, or read anything back."},
		Batch:   256,
	},
}

// Terms says what an action does here.
func (q *Queue) Terms(a job.Action) job.Terms { return terms[a] }
