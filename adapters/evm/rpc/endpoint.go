package rpc

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/indoubt/indoubt/adapters/webclient"
	"github.com/indoubt/indoubt/core/problem"
)

// Transport carries requests to one endpoint. A *webclient.Client is one.
type Transport interface {
	Origin() string
	Do(ctx context.Context, r webclient.Request) (webclient.Response, error)
}

const (
	maxBatch     = 100 // Erigon's limit, the lowest among common clients
	maxInFlight  = 8
	maxRepeats   = 3 // of a call that was left out of an answer, throttled, or not served
	throttleWait = 50 * time.Millisecond
	firstRest    = time.Second
	longestRest  = time.Minute
	smallBatches = 5 * time.Minute  // how long a refused batch is remembered, since the refusal may have had another cause
	recovery     = 30 * time.Second // how long an endpoint that failed stays last in line
)

// Endpoint is one URL, which may hide several nodes: two answers from it need not agree.
type Endpoint struct {
	transport Transport
	now       func() time.Time

	mu        sync.Mutex
	batch     int // halved whenever the endpoint refuses a batch for its size
	shrunkAt  time.Time
	failures  int // exchanges in a row that brought no answer
	failedAt  time.Time
	restUntil time.Time // set by a rate limit
}

// Origin is the part of the URL that is safe to show.
func (e *Endpoint) Origin() string { return e.transport.Origin() }

// Do makes the calls, in no particular order. It sets the result or the error of each.
func (e *Endpoint) Do(ctx context.Context, calls ...*Call) { e.do(ctx, calls, maxInFlight) }

// DoInOrder is Do with one batch in flight at a time.
func (e *Endpoint) DoInOrder(ctx context.Context, calls ...*Call) { e.do(ctx, calls, 1) }

// repeat is the error of a call that the same endpoint may well answer if it is asked again.
type repeat struct {
	error
	throttled bool
}

func (r repeat) Unwrap() error { return r.error }

func (e *Endpoint) do(ctx context.Context, calls []*Call, inFlight int) {
	for repeats := 0; len(calls) > 0; {
		size := e.batchSize()
		e.round(ctx, calls, size, inFlight)
		var again []*Call
		throttled := false
		for _, call := range calls {
			if r, ok := errors.AsType[repeat](call.Err); ok {
				again, throttled = append(again, call), throttled || r.throttled
			}
		}
		if calls = again; e.batchSize() < size {
			continue
		}
		if repeats++; repeats > maxRepeats {
			return
		}
		if throttled {
			select {
			case <-time.After(jitter(throttleWait << repeats)):
			case <-ctx.Done():
			}
		}
	}
}

// round asks once. After one batch goes unanswered the rest fail with it, so that an outage costs one timeout.
func (e *Endpoint) round(ctx context.Context, calls []*Call, size, inFlight int) {
	group, stopped := errgroup.WithContext(ctx)
	group.SetLimit(inFlight)
	for batch := range slices.Chunk(calls, size) {
		group.Go(func() error {
			err := context.Cause(stopped)
			if err == nil {
				err = e.exchange(ctx, batch)
			}
			if err != nil {
				fail(batch, err)
			}
			return err
		})
	}
	_ = group.Wait() // each call has its own error
}

func fail(calls []*Call, err error) {
	for _, call := range calls {
		call.Result, call.Err = nil, err
	}
}

type request struct {
	Version string `json:"jsonrpc"`
	ID      int    `json:"id"`
	Method  string `json:"method"`
	Params  []any  `json:"params"`
}

type answer struct {
	ID     json.RawMessage `json:"id"`
	Result json.RawMessage `json:"result"`
	Error  *Error          `json:"error"`
}

func encode(calls []*Call) ([]byte, error) {
	requests := make([]request, len(calls))
	for i, call := range calls {
		requests[i] = request{"2.0", i + 1, call.Method, call.Params}
	}
	if len(requests) == 1 {
		return json.Marshal(requests[0])
	}
	return json.Marshal(requests)
}

// decode reads an array of answers, or a lone one.
func decode(body []byte) (answers []answer, lone bool, err error) {
	if lone = !bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")); lone {
		answers = make([]answer, 1)
		err = json.Unmarshal(body, &answers[0])
	} else {
		err = json.Unmarshal(body, &answers)
	}
	for _, a := range answers {
		if a.Error != nil {
			a.Error.Message = cmp.Or(safe(a.Error.Message), "error "+strconv.Itoa(a.Error.Code))
		}
	}
	return answers, lone, err
}

// exchange makes one HTTP request. An error means that no call in it was answered.
func (e *Endpoint) exchange(ctx context.Context, calls []*Call) error {
	if e.resting() {
		return e.rateLimited()
	}
	body, err := encode(calls)
	if err != nil {
		return err
	}
	response, err := e.transport.Do(ctx, webclient.Request{Method: http.MethodPost, ContentType: "application/json", Body: body})
	if err == nil {
		err = e.deliver(response, calls)
	}
	if ctx.Err() == nil {
		e.record(err, response)
	}
	return err
}

// methodNotFound comes with HTTP 403 from the OP Stack's proxy, whatever the key.
const methodNotFound = -32601

func (e *Endpoint) deliver(response webclient.Response, calls []*Call) error {
	answers, lone, err := decode(response.Body)
	var whole *Error // a rejection of the request as a whole
	if lone && err == nil {
		whole = answers[0].Error
	}
	switch status := response.Status; {
	case status == http.StatusTooManyRequests:
		return e.rateLimited()
	case status == http.StatusUnauthorized, status == http.StatusForbidden && (whole == nil || whole.Code != methodNotFound):
		return problem.Unreachable("%s answered HTTP %d", e.Origin(), status).Then("check the key in the rpc setting")
	case whole.throttled():
		fail(calls, repeat{e.rateLimited(), true})
	case whole.outage():
		return e.failing(whole)
	// dRPC refuses a batch for its size with 500, and Nethermind with 503.
	case len(calls) > 1 && (status == http.StatusRequestEntityTooLarge || whole != nil && status < 500 || status != http.StatusOK && refusesBatch(answers)):
		fail(calls, e.shrink(len(calls)))
	case status >= 500, status != http.StatusOK && whole == nil:
		return problem.Unreachable("%s answered HTTP %d", e.Origin(), status)
	case err != nil:
		return problem.Unreachable("the answer from %s is not JSON-RPC", e.Origin()).Then("check that the rpc setting names a node")
	case whole != nil:
		fail(calls, whole)
	default:
		e.match(answers, calls)
	}
	return nil
}

// match pairs answers with calls by id, since they come in any order and some never come.
func (e *Endpoint) match(answers []answer, calls []*Call) {
	var leftOut error = repeat{error: problem.Unreachable("%s left a call out of its answer", e.Origin())}
	if len(calls) > 1 && refusesBatch(answers) {
		leftOut = e.shrink(len(calls))
	}
	fail(calls, leftOut)
	answered := make([]bool, len(calls))
	for _, a := range answers {
		id, err := strconv.Atoi(string(bytes.Trim(a.ID, `"`)))
		if err != nil || id < 1 || id > len(calls) {
			continue
		}
		switch call := calls[id-1]; {
		case answered[id-1]:
			call.Result, call.Err = nil, problem.Unreachable("%s answered a call twice", e.Origin())
		case a.Error.throttled():
			call.Err = repeat{e.rateLimited(), true}
		case a.Error.outage():
			call.Err = repeat{error: e.failing(a.Error)}
		case a.Error.batchTooLarge() && len(calls) > 1:
		case a.Error != nil:
			call.Err = a.Error
		case a.Result != nil:
			call.Result, call.Err = a.Result, nil
		}
		answered[id-1] = true
	}
}

func refusesBatch(answers []answer) bool {
	return slices.ContainsFunc(answers, func(a answer) bool { return a.Error.batchTooLarge() })
}

// failing keeps the words of an outage, and not its type: it is no rejection.
func (e *Endpoint) failing(outage *Error) error {
	return problem.Unreachable("%s cannot serve the call: %s", e.Origin(), outage.Error())
}

func (e *Endpoint) rateLimited() error {
	return problem.Unreachable("%s is limiting the rate of requests", e.Origin())
}

func (e *Endpoint) batchSize() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.now().Sub(e.shrunkAt) > smallBatches {
		e.batch = maxBatch
	}
	return e.batch
}

func (e *Endpoint) shrink(refused int) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.batch, e.shrunkAt = min(e.batch, refused/2), e.now()
	return repeat{error: problem.Unreachable("%s refused a batch of %d calls", e.Origin(), refused)}
}

func (e *Endpoint) record(err error, response webclient.Response) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err == nil {
		e.failures = 0
		return
	}
	e.failures, e.failedAt = e.failures+1, e.now()
	if response.Status == http.StatusTooManyRequests {
		rest, stated := response.RetryAfter()
		if !stated {
			rest = jitter(firstRest << min(e.failures-1, 4))
		}
		e.restUntil = e.failedAt.Add(min(rest, longestRest))
	}
}

func (e *Endpoint) resting() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.now().Before(e.restUntil)
}

// Healthy reports whether the endpoint answered last time, or has had time to recover. A rejection is an answer.
func (e *Endpoint) Healthy() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.failures == 0 || e.now().Sub(e.failedAt) > recovery
}

func jitter(d time.Duration) time.Duration { return d/2 + rand.N(d/2) }
