package dkg

import "github.com/indoubt/indoubt/core/job"

const (
	noTarget          = "The chain cannot be asked: set this queue's target to an evm target."
	clearingIsNoProof = "Clearing cancels nothing, proves nothing, and makes no re-submit safe."
	stillRunning      = "It is still running, and a running job is never cleared. Let it finish or fail."
	notUnderstood     = "Its record is not understood, so nothing is done to it. Use the daemon's own tools."
	cannotRetryByID   = "This daemon has not shown that it retries by id; an older one retries every failed job. Upgrade it, or re-submit the identical request."
)

// Offer is stricter than the daemon, which would clear a held or a running job if asked.
func (q *Queue) Offer(a job.Action, j *job.Job) job.Offer {
	if code := j.BlockerCode(); code == CodeUnreadable || j.State == job.Held && j.SourceState != statusFailed && a != job.Readback {
		return job.Refuse(a, notUnderstood)
	}
	var offer job.Offer
	switch a {
	case job.Readback:
		offer = q.offerReadback(j)
	case job.Requeue:
		offer = q.offerRequeue(j)
	case job.Cancel:
		offer = offerCancel(j)
	case job.ClearJob:
		offer = offerClear(j)
	case job.Purge:
		offer = offerPurge(j)
	default:
		offer.Refusal = "The daemon signs and sends its own jobs, and has no such control."
	}
	offer.Action = a
	return offer
}

func (q *Queue) offerReadback(j *job.Job) job.Offer {
	switch {
	case j.Fields.Get(fieldTx) == "" && j.State != job.Held:
		return job.Offer{Refusal: "It has no transaction to ask the chain about."}
	case q.chain == nil:
		return job.Offer{Refusal: noTarget}
	case j.Fields.Get(fieldTx) == "":
		return job.Offer{OursOnly: true, Caveat: "Its record has no hash; only one in its journal can be checked."}
	}
	return job.Offer{OursOnly: true}
}

func (q *Queue) offerRequeue(j *job.Job) job.Offer {
	n := q.knownNode()
	switch retry := retry(j.Fields.Get(fieldRetry)); {
	case j.State == job.Held:
		return job.Offer{Refusal: "It is held: running it again could publish twice. Read it back; only the daemon's recovery releases it."}
	case j.SourceState != statusFailed:
		return job.Offer{Refusal: "It has not failed."}
	case j.Verdict.Is(job.Landed):
		return job.Offer{Refusal: "It is proven landed: running it again could publish twice. Clear it instead."}
	case j.Fields.Get(fieldFailure) == string(CodeStale):
		return job.Offer{Refusal: "It is stale, and would fail again. Follow the guide in its detail: clear-job, pull-from, finalize, share, publish."}
	case retry == retryNever:
		return job.Offer{Refusal: "The daemon never retries this failure. Fix the cause, clear the job, and submit the asset again."}
	case retry == retrySpent:
		return job.Offer{Refusal: "Its retry budget is spent. Re-submit the identical request, which renews it on the same job."}
	case !n.retriesByID():
		return job.Offer{Refusal: cannotRetryByID}
	case n.downReason() != "":
		return job.Offer{Caveat: "The publisher is not running, so the job will wait."}
	}
	return job.Offer{}
}

func offerCancel(j *job.Job) job.Offer {
	switch {
	case j.SourceState != statusAccepted:
		return job.Offer{Refusal: "Only a job that is still accepted can be cancelled."}
	case j.Fields.Get(fieldEarlierTx) != "":
		return job.Offer{Refusal: "It carries an earlier transaction that nothing accounts for. Read it back, and leave it to the daemon."}
	}
	return job.Offer{}
}

func offerClear(j *job.Job) job.Offer {
	switch {
	case j.State == job.Queued:
		return job.Offer{Refusal: "It has not started. Cancel it instead."}
	case j.State.InFlight():
		return job.Offer{Refusal: stillRunning}
	case j.State == job.Retrying:
		return job.Offer{Caveat: dropsRetry}
	case j.State != job.Held:
		return job.Offer{}
	}
	offer := job.Offer{Alone: true, ReadFirst: true, Caveat: "It may have landed, or may yet. " + clearingIsNoProof}
	switch {
	case j.Verdict.Is(job.Landed):
		offer.Caveat = "It is proven landed, and the daemon will never record that. " + clearingIsNoProof
	case j.Verdict.Is(job.NoEffect):
		offer.Caveat = "Its transaction is proven to have no effect; see that proof's limits. " + clearingIsNoProof
	}
	return offer
}

const dropsRetry = "Its scheduled retry goes with it, so the asset is not published."

func offerPurge(j *job.Job) job.Offer {
	switch j.State {
	case job.Done, job.Dead:
		return job.Offer{}
	case job.Retrying:
		return job.Offer{Caveat: dropsRetry}
	case job.Held:
		return job.Offer{Refusal: "It is held, and purge never removes a held job."}
	}
	return job.Offer{Refusal: "It has not finished."}
}

var terms = map[job.Action]job.Terms{
	job.Readback: {
		Does:    []string{"Asks the chain what became of each job's transaction, and keeps the evidence here."},
		DoesNot: []string{"Send anything, or tell the daemon: it holds a job until its own check succeeds."},
		Batch:   5000,
	},
	job.Requeue: {
		Does:    []string{"Asks the daemon to run each job again, by id. That uses one of the job's retries."},
		DoesNot: []string{"Fix the cause, renew a retry budget or touch a held job.", "Rule out a race: the job can move between our last read and the request."},
		Batch:   10,
	},
	job.Cancel: {
		Does:    []string{"Archives each record here, then has the daemon delete it."},
		DoesNot: []string{"Stop a job that a wallet has claimed meanwhile; the daemon refuses that."},
		Batch:   10,
	},
	job.ClearJob: {
		Does: []string{
			"Reads a held job back, archives its record here, reads it once more, then has the daemon delete it.",
			"Keeps watching its transaction, and raises a finding if it lands. The daemon's journal stays.",
		},
		DoesNot: []string{
			"Cancel a transaction that was sent, or prove that none was.",
			"Make a re-submit safe: that is a new job, which may publish the asset twice.",
			"Rule out a race: if recovery restarts a held job just after our last read, it is cleared while running.",
		},
		Batch: 10,
	},
	job.Purge: {
		Does: []string{"Has the daemon delete these records: in bulk if that would take exactly these, else one by one."},
		DoesNot: []string{
			"Archive them, touch a held job, or change the chain or the journal.",
			"Rule out a race: a job that ends just before a bulk clear goes with it, and is reported.",
		},
	},
}

// Terms says what an action does to a daemon's jobs.
func (*Queue) Terms(a job.Action) job.Terms { return terms[a] }
