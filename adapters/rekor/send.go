package rekor

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/indoubt/indoubt/adapters/rekor/record"
	"github.com/indoubt/indoubt/adapters/webclient"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// MaxPayload is the largest envelope that can be enqueued, in bytes.
const MaxPayload = 4 << 20

const (
	paramVerifier = "verifier"
	// An attempt's claims name the tree that was active before it left, and that tree's verified size.
	claimShard = "shard"
	claimSize  = "tree_size"
)

// Freeze keys a job by the hash of the leaf that it will make, and pins the log's key.
func (t *target) Freeze(s job.Submission) (job.Subject, error) {
	if len(s.Payload) > MaxPayload {
		return job.Subject{}, problem.BadInput("the envelope is larger than the limit of %s", humanize.IBytes(MaxPayload))
	}
	subject := job.Subject{Kind: Kind, Payload: s.Payload, Params: map[string]string{}, Pins: maps.Clone(t.pins)}
	maps.Copy(subject.Params, s.Params)
	if subject.Params[paramVerifier] == "" {
		subject.Params[paramVerifier] = string(record.PEM(t.verifiers...))
	}
	proposal, verifiers, err := t.propose(subject)
	if err != nil {
		return job.Subject{}, err
	}
	subject.Key = uuidOf(proposal.Body)
	// However its file was saved, the verifier is stored as plain PEM.
	subject.Params[paramVerifier] = string(record.PEM(verifiers...))
	return subject, nil
}

func (t *target) propose(s job.Subject) (record.Proposal, []record.Verifier, error) {
	claim, err := claimOf(s)
	if err != nil {
		return record.Proposal{}, nil, err
	}
	if len(claim.Verifiers) == 0 {
		return record.Proposal{}, nil, problem.BadInput("Rekor needs the signer's public key or certificate").
			Then("give --verifier PEM, or set verifier on the target")
	}
	proposal, err := record.Propose(t.version, claim.Envelope, claim.Verifiers)
	if err != nil {
		return record.Proposal{}, nil, problem.BadInput("the envelope is refused: %w", err)
	}
	return proposal, claim.Verifiers, nil
}

// Prepare verifies the log's present head, so nothing is sent to a log that could not prove it.
func (t *target) Prepare(ctx context.Context) (map[string]string, error) {
	heads, err := t.heads(ctx, t.logs)
	if err != nil {
		return nil, err
	}
	return map[string]string{claimShard: heads[0].Tree(), claimSize: strconv.FormatUint(heads[0].Size, 10)}, nil
}

// CannotDuplicate holds on v1, whose storage refuses a second equal leaf within one shard.
func (t *target) CannotDuplicate(s job.Subject, claims map[string]string) bool {
	return t.version == 1 && claims[claimShard] != "" && !slices.ContainsFunc(s.Attempts, func(a job.Attempt) bool {
		return a.Fate.InDoubt() && a.Claims[claimShard] != claims[claimShard]
	})
}

// Send submits each envelope once, and then looks up those that the log says it already has.
func (t *target) Send(ctx context.Context, subjects []job.Subject) []job.Reply {
	replies := make([]job.Reply, len(subjects))
	var sends sync.WaitGroup
	for i, s := range subjects {
		sends.Go(func() { replies[i] = t.submit(ctx, s) })
	}
	sends.Wait()

	var duplicates []*job.Reply
	var inquiries []port.Inquiry
	for i := range replies {
		if evidence := replies[i].Evidence; len(evidence) > 0 && evidence[0].Basis == basisDuplicate {
			duplicates, inquiries = append(duplicates, &replies[i]), append(inquiries, port.Inquiry{Subject: subjects[i], Known: evidence})
		}
	}
	for i, fetched := range t.Fetch(ctx, inquiries) {
		// An entry that is not visible yet leaves the 409 to speak, until a later readback.
		duplicates[i].Evidence = append(duplicates[i].Evidence, slices.DeleteFunc(fetched.Value, func(e job.Evidence) bool { return e.Basis == basisMiss })...)
	}
	return replies
}

func (t *target) submit(ctx context.Context, s job.Subject) job.Reply {
	proposal, _, err := t.propose(s)
	if err == nil && uuidOf(proposal.Body) != s.Key {
		err = problem.Refused("the job was frozen for another Rekor version than the target's").Then("restore the target's settings, or enqueue it again")
	}
	if err != nil {
		return job.Reply{Fate: job.Rejected, Permanent: true, Err: err}
	}
	route, basis := t.creation()
	response, err := t.writer.Do(ctx, webclient.Request{Method: http.MethodPost, Path: route, ContentType: "application/json", Body: proposal.Request})
	if errors.Is(err, webclient.ErrNotSent) {
		return job.Reply{Fate: job.NotSent, Err: err}
	} else if err != nil {
		return job.Reply{Err: err}
	}
	reply := t.interpret(response, basis)
	reply.Evidence[0].Endpoint = t.writer.Origin()
	return reply
}

// interpret gives an answer its fate, and one piece of evidence.
func (t *target) interpret(response webclient.Response, basis string) job.Reply {
	status := response.Status
	if status/100 == 2 {
		if _, err := parseEntry(basis, response.Body); err == nil {
			return job.Reply{Fate: job.Accepted, Evidence: []job.Evidence{{Basis: basis, Status: status, Body: response.Body}}}
		}
	}
	said := message(response)
	if status == http.StatusConflict {
		return job.Reply{Fate: job.Accepted, Evidence: []job.Evidence{note(basisDuplicate, status, t.duplicateIn(response, said))}}
	}
	reply := job.Reply{Err: answered(t.writer, response), Evidence: []job.Evidence{{Basis: basisRefusal, Status: status, Body: []byte(said)}}}
	reply.RetryAfter, _ = response.RetryAfter()
	switch status {
	case http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusRequestEntityTooLarge, http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity:
		reply.Fate, reply.Permanent = job.Rejected, true
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusTooManyRequests:
		reply.Fate = job.Rejected
	case http.StatusInternalServerError:
		// Some v1 releases answer an oversize request, which they never read, with 500 for 413.
		if t.version == 1 && strings.HasSuffix(said, "http: request body too large") {
			reply.Fate, reply.Permanent = job.Rejected, true
		}
	}
	return reply
}

// Before it had a header for the index, v2 ended its message with it.
var trailingIndex = regexp.MustCompile(`\d+$`)

func (t *target) duplicateIn(response webclient.Response, said string) duplicate {
	if t.version == 1 {
		// Only the ID is taken from Location: an answer never names an endpoint.
		var located search
		located.hint(path.Base(response.Header.Get("Location")), "")
		return duplicate{UUID: strings.Join(located.uuids, ""), Message: said}
	}
	if index := response.Header.Get("X-Log-Index"); index != "" {
		return duplicate{Index: text.Safe(index), Message: said}
	}
	return duplicate{Index: trailingIndex.FindString(said), Message: said}
}
