package native

import (
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

// Offer says whether an action applies to the job.
func (q *Queue) Offer(a job.Action, j *job.Job) job.Offer {
	target := q.targets.Named(j.Target)
	if target == nil {
		target = &port.Target{}
	}
	offer := job.Offer{Action: a}
	replaceable := target.Driver != nil && j.InDoubt && !j.Kept
	switch a {
	case job.Readback:
		offer.Refusal = whyNoReadback(j)
	case job.Requeue:
		offer.Refusal = whyNoRequeue(j, target)
		if j.State == job.Held {
			offer.ReadFirst, offer.Caveat = true, target.ResendRisk
		}
	case job.Cancel:
		if replaceable {
			offer.Caveat = "The engine will race its transaction with a no-op at the same nonce, which costs gas. It is cancelled only if the no-op wins and is final."
		} else {
			offer.Refusal = whyNoCancel(j)
		}
	case job.ClearJob:
		offer.Refusal, offer.Alone = whyNoClear(j, target), j.InDoubt
	case job.Purge:
		if j.InDoubt || !j.State.Finished() && j.State != job.Dead {
			offer.Refusal = "Only a finished or dead job with nothing in doubt can be purged."
		}
	case job.Bump:
		if !replaceable || j.State == job.Abandoned {
			offer.Refusal = "Only a transaction that is still open can have its fee raised."
		}
	case job.Repin:
		if _, ok := target.Prover.(port.Repinner); !ok && target.Prover != nil || !j.InDoubt || j.Kept || j.State == job.Sending {
			offer.Refusal = "Only a job in doubt whose proof rests on pinned keys can be repinned."
		}
	default:
		offer.Refusal = "It takes a target or a wallet, not a job."
	}
	if offer.Refusal != "" {
		return job.Refuse(a, offer.Refusal)
	}
	return offer
}

const inFlight = "It is in flight. Wait for the engine to settle or hold it."

func whyNoReadback(j *job.Job) string {
	switch {
	case j.State == job.Sending:
		return inFlight
	case !j.InDoubt && j.State != job.Done && j.Verdict == nil:
		return "Nothing of it can have reached the target, so there is nothing to read back."
	}
	return ""
}

func whyNoRequeue(j *job.Job, target *port.Target) string {
	switch {
	case j.Kept:
		return "It was cleared out of its queue. Only that queue's own system can submit it again."
	case j.State.Finished():
		return "It is finished. To make the same effect again, enqueue it with --supersede."
	case j.State.InFlight():
		return inFlight
	case j.State == job.Queued:
		return "It is already queued."
	case target.Name == "":
		return "Its target is not in the configuration."
	case j.State == job.Held && target.Driver != nil:
		return "Its transaction may still land. Read it back, or bump or cancel it to get proof."
	case j.State == job.Held && target.ResendRisk == "":
		return "It may have landed, and sending it again could publish it twice. Read it back."
	}
	return ""
}

func whyNoCancel(j *job.Job) string {
	switch {
	case j.State.Finished():
		return "It is finished."
	case j.State.InFlight():
		return inFlight
	case j.InDoubt:
		return "It may have landed, and that cannot be taken back. Read it back, or use clear-job."
	}
	return ""
}

func whyNoClear(j *job.Job, target *port.Target) string {
	switch {
	case j.State.Finished():
		return "It is finished."
	case j.State == job.Sending, j.State == job.Confirming && target.Name != "": // with no target, nothing would ever settle it
		return inFlight
	case j.State.Waiting() && !j.InDoubt:
		return "Nothing is in doubt. Cancel it instead."
	}
	return ""
}

// Terms says what each action does to a job in our store.
func (q *Queue) Terms(a job.Action) job.Terms {
	t := terms[a]
	t.Batch = 1000
	return t
}

var terms = map[job.Action]job.Terms{
	job.Readback: {
		Does:    []string{"Verifies saved evidence, then asks the target, and archives what it says.", "Marks a job done only on proof."},
		DoesNot: []string{"Send anything, or take \"not found\" as proof of failure."},
	},
	job.Requeue: {
		Does:    []string{"Reads a held job back first, and skips it if it has landed.", "Gives each other job a fresh retry budget, due now."},
		DoesNot: []string{"Send anything itself: a running engine does that."},
	},
	job.Cancel: {
		Does:    []string{"Withdraws each job, so that it is never sent."},
		DoesNot: []string{"Free its effect key: enqueueing it again takes --supersede."},
	},
	job.ClearJob: {
		Does:    []string{"Archives the record and abandons the job: it is never sent again.", "Keeps its evidence, and it can still be read back."},
		DoesNot: []string{"Cancel what was sent, or prove that nothing was.", "Make it safe to submit the same thing again."},
	},
	job.Purge: {
		Does:    []string{"Deletes each job and its payload."},
		DoesNot: []string{"Delete evidence or audit entries, or free the effect key."},
	},
	job.Bump: {
		Does:    []string{"Asks the engine to sign the same call, at the same nonce, with higher fees."},
		DoesNot: []string{"Pass the fee ceiling, or stop an earlier attempt from landing instead."},
	},
	job.Repin: {
		Does:    []string{"Lets evidence verify under the new keys as well as the frozen ones."},
		DoesNot: []string{"Send anything, or settle the job: read it back afterwards."},
	},
}
