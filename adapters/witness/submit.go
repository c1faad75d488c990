package witness

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/indoubt/indoubt/adapters/webclient"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// Blocker codes of native witness jobs.
const (
	CodeTooEarly job.Code = "checkpoint_too_early"
	CodeTooOld   job.Code = "checkpoint_too_old"
)

// Blockers explains the codes that this target raises.
var Blockers = job.Catalogue{
	CodeTooEarly: {
		Summary:  "Stamped in the future: a receipt signed now would fail the iat check.",
		Next:     "Check the registry's clock. The job is sent when its time comes.",
		Category: job.OperationLimit, Cause: "timestamp in the future",
	},
	CodeTooOld: {
		Summary:  "Stamped over 30 days ago: any new receipt would fail the iat check.",
		Next:     "Have the registry issue a fresh checkpoint, and clear this job.",
		Category: job.OperationLimit, Cause: "timestamp over 30 days old", Recommend: job.ClearJob,
	},
}

// travelTime is allowed for a request to reach the witness before the receipt window closes.
const travelTime = time.Minute

// limiterWindow is the span over which a witness counts submissions. The default backoff would spend a job's whole budget within it.
const limiterWindow = time.Minute

// submitter admits and sends the jobs of one target.
type submitter struct {
	client *webclient.Client
	policy Policy
	skew   time.Duration
}

// Freeze refuses a checkpoint that no receipt could make verify. Every formatting of a checkpoint has the same key.
func (s *submitter) Freeze(submission job.Submission) (job.Subject, error) {
	checked, failed := examineCheckpoint(submission.Payload, s.policy)
	if failed != nil {
		next := "give one checkpoint, as the registry wrote it"
		if failed.check == CheckIdentity {
			next = "check the target's log_id and registry_key"
		}
		return job.Subject{}, problem.BadInput("%s (%s)", text.Error(failed.cause), failed.check).Then("%s", next)
	}
	return job.Subject{Kind: Kind, Key: checked.Digest.String(), Payload: submission.Payload, Params: submission.Params, Pins: s.policy.Pins()}, nil
}

// HoldBack keeps a checkpoint in while its receipt would fall outside the window.
// A witness never signs a second receipt, so the first would spoil it for good.
func (s *submitter) HoldBack(subject job.Subject, now time.Time) (why *job.Blocker, until time.Time) {
	checkpoint, err := ParseCheckpoint(subject.Payload)
	if err != nil {
		return nil, time.Time{}
	}
	stamped := checkpoint.Time.Truncate(time.Second)
	if opens := stamped.Add(s.skew); now.Before(opens) {
		return Blockers.New(CodeTooEarly), opens
	}
	if now.After(stamped.Add(ReceiptWindow - s.skew - travelTime)) {
		return Blockers.New(CodeTooOld), time.Time{}
	}
	return nil, time.Time{}
}

// Send posts each checkpoint's frozen bytes once.
func (s *submitter) Send(ctx context.Context, subjects []job.Subject) []job.Reply {
	replies := make([]job.Reply, len(subjects))
	var posts sync.WaitGroup
	for i, subject := range subjects {
		posts.Go(func() { replies[i] = s.post(ctx, subject.Payload) })
	}
	posts.Wait()
	return replies
}

func (s *submitter) post(ctx context.Context, checkpoint []byte) job.Reply {
	response, err := s.client.Do(ctx, webclient.Request{
		Method: http.MethodPost, Path: "/checkpoints", ContentType: "application/cll-checkpoint+json", Body: checkpoint,
	})
	if errors.Is(err, webclient.ErrNotSent) {
		return job.Reply{Fate: job.NotSent, Err: err}
	} else if err != nil {
		return job.Reply{Fate: job.MayHaveLeft, Err: err}
	}
	reply := job.Reply{Evidence: []job.Evidence{NewEvidence(BasisPost, s.client.Origin(), response.Status, response.Body)}}
	if response.Status == http.StatusOK {
		reply.Fate = job.Accepted
		return reply
	}
	reply.Err = errors.New(describeStatus(response.Status, response.Body))
	reply.RetryAfter, _ = response.RetryAfter()
	switch {
	case isRefusal(response.Status):
		reply.Fate, reply.Permanent = job.Rejected, true
	// The rate limiter runs before any write and names no wait. A 429 that names one comes from the database, mid-write.
	case response.Status == http.StatusTooManyRequests && response.Header.Values("Retry-After") == nil:
		if reply.Fate = job.Rejected; bytes.Contains(response.Body, []byte("rate limit exceeded")) {
			reply.RetryAfter = limiterWindow
		}
	}
	return reply
}

// isRefusal reports whether a witness gives this status only before it has written anything, and would give it again.
func isRefusal(status int) bool {
	switch status {
	case http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusConflict, http.StatusRequestEntityTooLarge:
		return true
	}
	return false
}
