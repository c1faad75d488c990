package dkg

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/indoubt/indoubt/adapters/webclient"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// Apply sends the daemon's controls. None takes a precondition, so each job is read again just before its request.
func (q *Queue) Apply(ctx context.Context, op job.Op, changes []job.Change) []job.Outcome {
	defer q.wrote()
	outcomes := make([]job.Outcome, len(changes))
	// What we know of the daemon must be of the run that gets the request.
	_, err := q.readNode(ctx, 0)
	switch {
	case err != nil:
		for i := range outcomes {
			outcomes[i] = notDone(err)
		}
	case op.Action == job.Purge:
		q.purge(ctx, changes, outcomes)
	default:
		q.applyEach(ctx, op.Action, changes, outcomes)
	}
	return outcomes
}

// wrote makes the next reader wait for a survey that shows the write.
func (q *Queue) wrote() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.writes++
}

// applyEach stops asking once the daemon cannot be reached.
func (q *Queue) applyEach(ctx context.Context, action job.Action, changes []job.Change, outcomes []job.Outcome) {
	for i := range changes {
		if i > 0 && outcomes[i-1].Unreachable && outcomes[i-1].Result == job.Refused {
			outcomes[i] = outcomes[i-1]
		} else {
			outcomes[i] = q.applyOne(ctx, action, &changes[i].Job)
		}
	}
}

func notDone(err error) job.Outcome {
	return job.Outcome{Result: job.Refused, Note: "Not done: " + text.Error(err), Unreachable: problem.KindOf(err) == problem.KindUnreachable}
}

var alreadyGone = job.Outcome{Result: job.Changed, Note: "It is no longer in the daemon's queue."}

// recheck returns the outcome of a job to which the action no longer applies, or nil.
func (q *Queue) recheck(action job.Action, planned *job.Job, r *record) *job.Outcome {
	n := q.knownNode()
	now := q.row(r, &n, nil)
	if now.Version != planned.Version {
		return &job.Outcome{Result: job.Changed, Note: "It changed after the preview, and is " + string(now.State) + "."}
	}
	now.Verdict = planned.Verdict
	if offer := q.Offer(action, &now); offer.Refusal != "" {
		return &job.Outcome{Result: job.Refused, Note: offer.Refusal}
	}
	return nil
}

func (q *Queue) applyOne(ctx context.Context, action job.Action, planned *job.Job) job.Outcome {
	r, _, err := q.readJob(ctx, string(planned.ID))
	if errors.Is(err, port.ErrNotFound) {
		return alreadyGone
	} else if err != nil {
		return notDone(err)
	}
	if outcome := q.recheck(action, planned, r); outcome != nil {
		return *outcome
	}
	var outcome job.Outcome
	switch action {
	case job.Requeue:
		outcome, err = q.retry(ctx, r)
	case job.Cancel:
		outcome, err = q.cancel(ctx, r)
	case job.ClearJob, job.Purge:
		outcome, err = q.clearJob(ctx, r)
	default:
		return job.Outcome{Result: job.Refused, Note: "The daemon cannot be told a verdict."}
	}
	switch {
	case err == nil:
		return outcome
	case hadNoEffect(err):
		return notDone(err)
	}
	return q.settle(ctx, action, r, err)
}

// hadNoEffect reports whether a failed write certainly changed nothing.
func hadNoEffect(err error) bool {
	return errors.Is(err, webclient.ErrNotSent) || refusalIn(err).status/100 == 4
}

var errOddReply = errors.New("the daemon's reply does not say what it did")

// settle reads a job again after a write whose reply was lost. One that has not changed may yet.
func (q *Queue) settle(ctx context.Context, action job.Action, before *record, lost error) job.Outcome {
	after, _, err := q.readJob(ctx, before.ID)
	switch {
	case action != job.Requeue && errors.Is(err, port.ErrNotFound),
		action == job.Requeue && err == nil && (after.Status != statusFailed || after.Retries.Count > before.Retries.Count):
		return job.Outcome{Result: job.Applied, Note: "The reply was lost; reading the job again shows the change."}
	case err == nil && after.version() != before.version():
		return job.Outcome{Result: job.Changed, Note: "The reply was lost, and the job has moved on to " + string(after.state()) + "."}
	}
	return job.Outcome{Note: "No usable reply: " + text.Error(lost) + ".", Unreachable: true}
}

func (q *Queue) retry(ctx context.Context, r *record) (job.Outcome, error) {
	var reply struct {
		Retried *int `json:"retried"`
		Blocked int  `json:"blockedPendingRecovery"`
		Skipped int  `json:"skipped"`
	}
	switch err := q.client.post(ctx, publisherPath+"retry", map[string]any{"jobId": r.ID}, &reply); {
	case err != nil:
		return job.Outcome{}, err
	case reply.Retried == nil:
		return job.Outcome{}, errOddReply
	case *reply.Retried+reply.Blocked+reply.Skipped > 1:
		q.mu.Lock()
		q.node.ignoredJobID = true
		q.mu.Unlock()
		outcome := q.settle(ctx, job.Requeue, r, errOddReply)
		outcome.Note = fmt.Sprintf("The daemon ignored the id, and retried %d jobs. No more retries are sent to it.", *reply.Retried)
		return outcome, nil
	case *reply.Retried == 1:
		return job.Outcome{Result: job.Applied}, nil
	case reply.Blocked == 1:
		return job.Outcome{Result: job.Refused, Note: "The daemon declined: it holds the job for chain proof."}, nil
	case reply.Skipped == 1:
		return job.Outcome{Result: job.Refused, Note: "The daemon declined: the failure is final, or the budget is spent."}, nil
	}
	return job.Outcome{Result: job.Changed, Note: "The daemon no longer has it as a failed job."}, nil
}

func (q *Queue) cancel(ctx context.Context, r *record) (job.Outcome, error) {
	var reply struct {
		Cancelled string `json:"cancelled"`
	}
	err := q.client.post(ctx, publisherPath+"cancel", map[string]any{"jobId": r.ID}, &reply)
	// The daemon reports both of its refusals as server errors.
	switch said := refusalIn(err).Message; {
	case strings.HasPrefix(said, "Only accepted"):
		return job.Outcome{Result: job.Changed, Note: "A wallet claimed it first."}, nil
	case strings.HasPrefix(said, "LiftJob not found"):
		return alreadyGone, nil
	case err == nil && reply.Cancelled != r.ID:
		err = errOddReply
	}
	return job.Outcome{Result: job.Applied}, err
}

func (q *Queue) clearJob(ctx context.Context, r *record) (job.Outcome, error) {
	request, held := map[string]any{"jobId": r.ID}, r.state() == job.Held
	if held {
		// Only a held job gets the flag, since it also lets the daemon clear one that is running.
		request["allowPendingTransaction"] = true
	}
	var reply struct {
		Outcome string `json:"outcome"`
	}
	switch err := q.client.post(ctx, publisherPath+"clear-job", request, &reply); {
	case refusalIn(err).status == http.StatusConflict:
		return job.Outcome{Result: job.Refused, Note: "The daemon refused (" + refusalIn(err).Error() +
			"): the job has started again, or the token is neither the operator's nor that of the job's own agent."}, nil
	case err != nil:
		return job.Outcome{}, err
	case reply.Outcome == "already_absent":
		return job.Outcome{Result: job.Applied, Note: "Something else had just removed it."}, nil
	case reply.Outcome != "cleared":
		return job.Outcome{}, errOddReply
	case held:
		return q.confirmCleared(ctx, r), nil
	}
	return job.Outcome{Result: job.Applied}, nil
}

// confirmCleared looks for the race that a clear cannot exclude. The journal outlives the job, and shows a restart.
func (q *Queue) confirmCleared(ctx context.Context, r *record) job.Outcome {
	if _, _, err := q.readJob(ctx, r.ID); err == nil {
		return job.Outcome{Note: "The daemon said that it cleared the job, and still has it."}
	}
	for _, entry := range q.client.journal(ctx, r.ID).Entries {
		if entry.Job == r.ID && entry.Kind != statusFailed && entry.At > r.Times.Updated {
			return job.Outcome{Result: job.Applied, Note: "WARNING: its journal shows that it had just moved again (" + word(entry.Kind) +
				"). Another transaction may follow, which is not watched: check the asset before any re-submit."}
		}
	}
	return job.Outcome{Result: job.Applied}
}
