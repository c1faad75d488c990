package httpapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/query"
)

// heldRetry is the wait suggested to a caller whose job waits for proof.
const heldRetry = 30 * time.Second

// admission is the answer when a job stands for the request.
type admission struct {
	ID         job.ID    `json:"jobId"`
	JobCreated bool      `json:"jobCreated"`
	State      job.State `json:"state,omitempty"`
}

// enqueue takes the body, byte for byte, as one job's payload.
func (s *Server) enqueue(w http.ResponseWriter, r *http.Request) *refusal {
	params, f := parameters(r, "target", "tenant", "label", "verifier")
	if f != nil {
		return f
	}
	target := params.Get("target")
	if target == "" {
		return refuse(http.StatusBadRequest, codeBadRequest, "name a target: POST /v1/jobs?target=NAME, with the payload as the body")
	}
	item := native.Item{Tenant: params.Get("tenant"), Label: params.Get("label")}
	if params.Has("verifier") {
		item.Params = map[string]string{"verifier": params.Get("verifier")}
	}
	if item.Payload, f = s.readBody(w, r); f != nil {
		return f
	}
	ctx, cancel := context.WithTimeout(r.Context(), storeTimeout)
	defer cancel()
	receipts, err := s.backend.Console.Enqueue(ctx, target, []native.Item{item})
	switch {
	case err != nil && problem.KindOf(err) == problem.KindRefused:
		return refuse(http.StatusForbidden, codeReadOnly, err.Error())
	case err != nil:
		return refuse(http.StatusBadRequest, codeBadRequest, err.Error())
	case receipts[0].Err != nil:
		return refusalOf(receipts[0])
	}
	receipt := receipts[0]
	status, admitted := http.StatusAccepted, admission{receipt.ID, receipt.Created, job.Queued}
	if receipt.Created {
		s.logFor(r).Info("http enqueued", "job", string(receipt.ID), "target", target)
	} else if admitted.State, f = s.repeat(ctx, receipt.ID); f != nil {
		return f
	} else {
		status = http.StatusOK
	}
	w.Header().Set("Location", "/v1/jobs/"+string(receipt.ID))
	answer(w, status, admitted)
	return nil
}

func parameters(r *http.Request, known ...string) (url.Values, *refusal) {
	params, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, refuse(http.StatusBadRequest, codeBadRequest, "the query is malformed: "+err.Error())
	}
	for name, values := range params {
		if !slices.Contains(known, name) || len(values) > 1 {
			return nil, refuse(http.StatusBadRequest, codeBadRequest,
				fmt.Sprintf("the parameter %.40q is unknown or repeated; use %s", name, strings.Join(known, ", ")))
		}
	}
	return params, nil
}

// readBody refuses whatever would have us freeze other bytes than the caller means.
func (s *Server) readBody(w http.ResponseWriter, r *http.Request) ([]byte, *refusal) {
	tooLarge := refuse(http.StatusRequestEntityTooLarge, codeTooLarge, fmt.Sprintf("the body is larger than the limit of %d bytes", s.maxBody))
	switch {
	case r.ContentLength > s.maxBody:
		return nil, tooLarge
	case r.Header.Get("Content-Encoding") != "", strings.HasPrefix(r.Header.Get("Content-Type"), "multipart/"):
		return nil, refuse(http.StatusUnsupportedMediaType, codeBadRequest, "send the payload itself as the body, neither compressed nor in a form")
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, s.maxBody))
	switch _, large := errors.AsType[*http.MaxBytesError](err); {
	case large:
		return nil, tooLarge
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, refuse(http.StatusRequestTimeout, codeTooSlow, "the body took too long to arrive").retryAfter(time.Second)
	case err != nil:
		return nil, refuse(http.StatusBadRequest, codeBadRequest, "the body was cut short")
	case len(body) == 0:
		return nil, refuse(http.StatusBadRequest, codeBadRequest, "the body is empty; send the payload as the body")
	}
	return body, nil
}

func refusalOf(receipt native.Receipt) *refusal {
	switch {
	case receipt.Uncertain:
		f := unavailable(fmt.Errorf("the job may exist, and the same request is safe to repeat: %w", receipt.Err))
		f.mayHaveCreated = true
		return f
	case errors.Is(receipt.Err, native.ErrConflict):
		f := refuse(http.StatusConflict, codeConflict, receipt.Err.Error())
		f.Existing = receipt.ID
		return f
	}
	return refuse(http.StatusBadRequest, codeBadRequest, receipt.Err.Error())
}

// repeat judges a request whose job exists. It is a success only if that job has landed or is on its way.
func (s *Server) repeat(ctx context.Context, id job.ID) (job.State, *refusal) {
	existing, err := s.backend.Console.Find(ctx, query.Filter{}.With(query.Queue, job.NativeQueue).With(query.ID, string(id)), string(id))
	var f *refusal
	switch stopped := native.Stopped(id, existing.State); {
	case err != nil && !errors.Is(err, port.ErrNotFound):
		f = unavailable(err)
	case existing.State == job.Held:
		f = refuse(http.StatusServiceUnavailable, codePendingProof, "its job may have landed, and is not sent again without proof").retryAfter(heldRetry)
	case stopped != nil:
		f = refuse(http.StatusConflict, codeStopped, stopped.Error())
	default:
		return existing.State, nil
	}
	f.Existing, f.State, f.Blocker = id, existing.State, existing.Blocker
	return "", f
}

// lookUp finds a job by the start of its id, key, digest, UUID or transaction hash.
func (s *Server) lookUp(w http.ResponseWriter, r *http.Request) *refusal {
	params, f := parameters(r, "queue")
	if f != nil {
		return f
	}
	// One queue only, so that a caller's miss never scans a table that is someone else's.
	scope, err := s.backend.Console.ParseFilter(query.Filter{}.With(query.Queue, cmp.Or(params.Get("queue"), job.NativeQueue)).String())
	if err != nil {
		return refuse(http.StatusBadRequest, codeBadRequest, err.Error())
	}
	ctx, cancel := context.WithTimeout(r.Context(), storeTimeout)
	defer cancel()
	found, err := s.backend.Console.Find(ctx, scope, r.PathValue("id"))
	switch {
	case errors.Is(err, port.ErrNotFound):
		return refuse(http.StatusNotFound, codeNotFound, err.Error())
	case err != nil && problem.KindOf(err) == problem.KindBadInput:
		return refuse(http.StatusBadRequest, codeBadRequest, err.Error())
	case err != nil:
		return unavailable(err)
	}
	answer(w, http.StatusOK, found)
	return nil
}
