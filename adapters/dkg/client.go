package dkg

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/indoubt/indoubt/adapters/webclient"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

const (
	// A daemon allows another machine 120 requests a minute. These allow 105 at most.
	remoteRate  = 1
	remoteBurst = 45
	// remoteReserve is the part of the burst that is kept for lists and for the operator.
	remoteReserve = 10

	shortWait    = 5 * time.Second // a longer Retry-After is reported instead of sat out
	readAttempts = 3

	answerTimeout  = 20 * time.Second
	listTimeout    = time.Minute
	historyTimeout = 5 * time.Minute
	maxAnswer      = 4 << 20 // bytes, for any answer but a list, and for each job in a list

	statusPath = "/api/status"
)

// client makes one request at a time, within the daemon's rate limit and not before it asked.
type client struct {
	config  Config
	limiter *rate.Limiter
	turn    *semaphore.Weighted
	// These belong to whoever holds the turn.
	notBefore time.Time
	pausedBy  int // the status that set notBefore
}

func newClient(c Config) *client {
	limit := rate.Limit(remoteRate)
	if c.isLocal() {
		limit = rate.Inf
	}
	return &client{config: c, limiter: rate.NewLimiter(limit, remoteBurst), turn: semaphore.NewWeighted(1)}
}

// hasSpare reports whether a request that can wait would hold up one that cannot.
func (c *client) hasSpare() bool {
	return c.limiter.Limit() == rate.Inf || c.limiter.Tokens() > remoteReserve
}

// refusal is a daemon's answer with another status than 200.
type refusal struct {
	status  int
	Message string `json:"error"`
	Code    string `json:"code"`
	Outcome string `json:"outcome"`
	Reason  string `json:"reason"`
}

// Error leaves out the message, which is any exception's text and can quote a key.
func (r *refusal) Error() string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", r.status, word(cmp.Or(r.Reason, r.Code))))
}

// refusalIn returns the zero refusal if the daemon did not answer.
func refusalIn(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	return &refusal{}
}

func (r *refusal) isBusy() bool {
	return r.status == http.StatusTooManyRequests || r.status == http.StatusServiceUnavailable
}

// isNoSuchJob tells an unknown job from an unknown route, which has the same status.
func (r *refusal) isNoSuchJob() bool {
	return r.status == http.StatusNotFound && strings.Contains(strings.ToLower(r.Message), "job not found")
}

func (r *refusal) explain(origin string) error {
	switch {
	case r.status == http.StatusForbidden, r.status == http.StatusBadRequest && strings.Contains(r.Message, "contextGraphId"):
		return problem.Refused("the daemon takes this for an agent token, which may not do that (%w)", r).
			Then("use the node operator's token from its %s", tokenFile)
	case r.status == http.StatusNotFound:
		return problem.Unreachable("%s has no such publisher route (%w)", origin, r).Then("check the URL and the daemon's version")
	case r.isBusy():
		return problem.Unreachable("the daemon is busy (%w)", r).Then("give it time")
	case r.status >= http.StatusInternalServerError:
		return problem.Unreachable("the daemon failed (%w)", r).Then("see its log")
	}
	return problem.Refused("the daemon refused (%w)", r)
}

// get reads a small answer into value.
func (c *client) get(ctx context.Context, path string, value any) error {
	return c.stream(ctx, path, answerTimeout, into(value))
}

// stream reads an answer of any size. It asks again only when told how soon it may.
func (c *client) stream(ctx context.Context, path string, timeout time.Duration, read func(io.Reader) error) error {
	for attempt := 1; ; attempt++ {
		wait, err := c.exchange(ctx, webclient.Request{Method: http.MethodGet, Path: path}, timeout, read)
		if wait == 0 || wait > shortWait || attempt == readAttempts {
			return err
		}
	}
}

// post makes a write, once. The error wraps webclient.ErrNotSent if it cannot have arrived.
func (c *client) post(ctx context.Context, path string, body map[string]any, reply any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request := webclient.Request{Method: http.MethodPost, Path: path, ContentType: "application/json", Body: encoded}
	_, err = c.exchange(ctx, request, answerTimeout, into(reply))
	return err
}

func into(value any) func(io.Reader) error {
	return func(body io.Reader) error { return json.NewDecoder(io.LimitReader(body, maxAnswer)).Decode(value) }
}

// exchange makes one request, and returns how long the daemon then wants to be left alone.
func (c *client) exchange(ctx context.Context, r webclient.Request, timeout time.Duration, read func(io.Reader) error) (time.Duration, error) {
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return 0, webclient.NotSent(problem.Unreachable("the daemon has yet to answer an earlier request: %w", err))
	}
	defer c.turn.Release(1)
	web, err := c.connect(ctx, r.Path, timeout)
	if err != nil {
		return 0, webclient.NotSent(err)
	}
	response, err := web.Stream(ctx, r, func(response webclient.Response, body io.Reader) error {
		return c.receive(web.Origin(), response.Status, body, read)
	})
	if cause, ok := errors.AsType[*problem.Problem](err); ok && errors.Is(err, webclient.ErrNotSent) {
		return 0, webclient.NotSent(c.config.whyAbsent(cause))
	}
	wait, asked := response.RetryAfter()
	if !asked && response.Status == http.StatusTooManyRequests {
		wait = time.Minute // the length of the daemon's window
	}
	if err == nil || wait == 0 {
		return 0, err
	}
	c.notBefore, c.pausedBy = time.Now().Add(wait), response.Status
	return wait, err
}

// connect waits until a request may be made, and finds the daemon.
func (c *client) connect(ctx context.Context, path string, timeout time.Duration) (*webclient.Client, error) {
	wait := time.Until(c.notBefore)
	if wait > shortWait {
		return nil, problem.Unreachable("the daemon is busy (HTTP %d) and asked to be left alone for another %s", c.pausedBy, wait.Round(time.Second))
	}
	select {
	case <-time.After(wait):
	case <-ctx.Done():
	}
	if err := c.limiter.Wait(ctx); err != nil {
		return nil, problem.Unreachable("no time was left to ask the daemon: %w", err)
	}
	address, err := c.config.address()
	if err != nil {
		return nil, err
	}
	token, err := c.config.token()
	if err != nil {
		return nil, err
	}
	header := http.Header{}
	// The status is public and is read first, so a stranger on a stale port never sees the token.
	if token != "" && (path != statusPath || c.config.URL != "") {
		header.Set("Authorization", "Bearer "+token)
	}
	return webclient.New(address, webclient.Options{AllowHTTP: c.config.AllowHTTP, Timeout: timeout, Header: header})
}

func (c *client) receive(origin string, status int, stream io.Reader, read func(io.Reader) error) error {
	body := bufio.NewReader(stream)
	start, err := body.Peek(64)
	start = bytes.TrimSpace(start)
	switch {
	case len(start) == 0 && err != nil && !errors.Is(err, io.EOF):
		return problem.Unreachable("the answer from %s was cut short", origin)
	case bytes.HasPrefix(start, []byte("<")):
		return c.config.whyAbsent(fmt.Errorf("%s answered HTTP %d with HTML, as a proxy or another service would", origin, status))
	case !bytes.HasPrefix(start, []byte("{")):
		return c.config.whyAbsent(fmt.Errorf("%s answered HTTP %d with something other than the daemon's JSON", origin, status))
	case status != http.StatusOK:
		answer := &refusal{status: status}
		_ = into(answer)(body) // the status speaks for a body that cannot be read
		if status == http.StatusUnauthorized {
			return c.config.whyUnauthorized(origin, answer)
		}
		return answer.explain(origin)
	}
	if err := read(body); err != nil {
		return problem.Unreachable("the answer from %s cannot be read: %s", origin, text.Error(err))
	}
	return nil
}
