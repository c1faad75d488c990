package httpapi

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/indoubt/indoubt/adapters/export"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
)

// The codes of refusals.
const (
	codeBadRequest   = "BAD_REQUEST"
	codeUnauthorized = "UNAUTHORIZED"
	codeLoopbackOnly = "LOOPBACK_ONLY"
	codeReadOnly     = "READ_ONLY"
	codeNotFound     = "NOT_FOUND"
	codeWrongMethod  = "METHOD_NOT_ALLOWED"
	codeTooSlow      = "REQUEST_TIMEOUT"
	codeConflict     = "JOB_CONFLICT"
	codeStopped      = "JOB_STOPPED"
	codeTooLarge     = "TOO_LARGE"
	codeRateLimited  = "RATE_LIMITED"
	codePendingProof = "JOB_PENDING_PROOF"
	codeUnavailable  = "STORE_UNAVAILABLE"
)

// refusal is any answer but a success.
type refusal struct {
	status int
	wait   time.Duration
	// mayHaveCreated leaves jobCreated out of the answer to a POST.
	mayHaveCreated bool

	Code       string       `json:"code"`
	Error      string       `json:"error"`
	Retryable  bool         `json:"retryable"`
	JobCreated *bool        `json:"jobCreated,omitempty"`
	Existing   job.ID       `json:"existingJobId,omitempty"`
	State      job.State    `json:"state,omitempty"`
	Blocker    *job.Blocker `json:"blocker,omitempty"`
}

func refuse(status int, code, why string) *refusal {
	return &refusal{status: status, Code: code, Error: text.Safe(why)}
}

func unavailable(err error) *refusal {
	return refuse(http.StatusServiceUnavailable, codeUnavailable, err.Error()).retryAfter(time.Second)
}

func (f *refusal) retryAfter(wait time.Duration) *refusal {
	f.Retryable, f.wait = true, max(wait, time.Second)
	return f
}

var errNotReady = errors.New("not ready; the server's log says why")

// endpoint answers a request itself, or returns why not.
type endpoint func(w http.ResponseWriter, r *http.Request) *refusal

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	route := func(method, path string, e endpoint) {
		mux.Handle(method+" "+path, s.handler(e))
		mux.Handle(path, s.handler(func(w http.ResponseWriter, _ *http.Request) *refusal {
			w.Header().Set("Allow", method)
			return refuse(http.StatusMethodNotAllowed, codeWrongMethod, "use "+method)
		}))
	}
	route(http.MethodPost, "/v1/jobs", s.guard(s.enqueue))
	route(http.MethodGet, "/v1/jobs/{id}", s.guard(s.lookUp))
	route(http.MethodGet, "/metrics", s.guard(s.metrics))
	route(http.MethodGet, "/healthz", alive)
	route(http.MethodGet, "/readyz", s.ready)
	mux.Handle("/", s.handler(func(http.ResponseWriter, *http.Request) *refusal {
		return refuse(http.StatusNotFound, codeNotFound, "there are only POST /v1/jobs?target=NAME, GET /v1/jobs/ID, /healthz, /readyz and /metrics")
	}))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.unheard.Delete(r.RemoteAddr)
		mux.ServeHTTP(w, r)
	})
}

// handler writes and logs an endpoint's refusal.
func (s *Server) handler(e endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		f := e(w, r)
		if f == nil {
			return
		}
		if r.Method == http.MethodPost && !f.mayHaveCreated {
			f.JobCreated = new(false)
		}
		if f.Retryable {
			w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(f.wait.Seconds()))))
		}
		if f.status == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", "Bearer")
		}
		if r.ContentLength != 0 {
			w.Header().Set("Connection", "close") // or the answer would wait for the rest of a slow body
		}
		s.logFor(r).Warn("http refused", "status", f.status, "code", f.Code, "why", f.Error)
		answer(w, f.status, f)
	}
}

func (s *Server) logFor(r *http.Request) *slog.Logger {
	log := s.log.With("from", r.RemoteAddr, "request", text.Cut(text.Safe(r.Method+" "+r.URL.Path), 120))
	if who, _ := s.callers.identify(r); who != nil {
		return log.With("caller", who.name)
	}
	return log
}

func (s *Server) guard(e endpoint) endpoint {
	return func(w http.ResponseWriter, r *http.Request) *refusal {
		who, f := s.callers.identify(r)
		if f != nil {
			return f
		}
		if f := who.enter(); f != nil {
			return f
		}
		defer who.leave()
		return e(w, r)
	}
}

func (s *Server) metrics(w http.ResponseWriter, r *http.Request) *refusal {
	s.backend.Metrics.ServeHTTP(w, r)
	return nil
}

func alive(w http.ResponseWriter, _ *http.Request) *refusal {
	fmt.Fprintln(w, "ok")
	return nil
}

// ready needs no token, so the cause of a failure goes only to the log.
func (s *Server) ready(w http.ResponseWriter, r *http.Request) *refusal {
	ctx, cancel := context.WithTimeout(r.Context(), readyTimeout)
	defer cancel()
	if err := s.backend.Ready(ctx); err != nil {
		s.log.Warn("not ready", "why", text.Error(err))
		return unavailable(errNotReady)
	}
	return alive(w, r)
}

func answer(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = export.NewJSONLines(w).Write(body) // it fails only if the client has gone
}
