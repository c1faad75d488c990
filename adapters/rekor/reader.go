package rekor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/indoubt/indoubt/adapters/merklelog"
	"github.com/indoubt/indoubt/adapters/rekor/trust"
	"github.com/indoubt/indoubt/adapters/webclient"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

const (
	// maxAnswer has room for an entry bundle: 256 bodies of up to 64 KiB, each after its length.
	maxAnswer = merklelog.TileWidth * (1<<16 + 2)

	throttledTries = 3
	longestPause   = 5 * time.Second
)

// reader asks a log questions, which are safe to repeat.
type reader struct {
	client      *webclient.Client
	concurrency int
	outage      atomic.Pointer[outage]
}

// outage is a failure that later batches take on trust for as long as it took to find.
// A log that swallows requests then costs a bulk run a few timeouts, not one for each batch.
type outage struct {
	err   error
	until time.Time
}

// unlessDown runs a batch, and returns its error or that of a recent outage.
func (r *reader) unlessDown(ctx context.Context, batch func() error) error {
	start := time.Now()
	if known := r.outage.Load(); known != nil && start.Before(known.until) {
		return known.err
	}
	err := batch()
	if took := time.Since(start); err != nil && ctx.Err() == nil && took > time.Second {
		r.outage.Store(&outage{err, time.Now().Add(min(took, defaultReadTimeout))})
	}
	return err
}

func (r *reader) get(ctx context.Context, path string) (webclient.Response, error) {
	return r.ask(ctx, webclient.Request{Method: http.MethodGet, Path: path})
}

// ask waits out a short throttle, since a bulk readback is likely to meet one.
func (r *reader) ask(ctx context.Context, request webclient.Request) (webclient.Response, error) {
	for try := 1; ; try++ {
		response, err := r.client.Do(ctx, request)
		if response.Status == http.StatusOK {
			r.outage.Store(nil)
		}
		pause, stated := response.RetryAfter()
		if !stated {
			pause = time.Duration(try) * 250 * time.Millisecond
		}
		if err != nil || response.Status != http.StatusTooManyRequests || try == throttledTries || pause > longestPause {
			return response, err
		}
		select {
		case <-ctx.Done():
			return response, nil
		case <-time.After(pause):
		}
	}
}

// need returns the body of a path that has to exist.
func (r *reader) need(ctx context.Context, path, what string) ([]byte, error) {
	response, err := r.get(ctx, path)
	switch {
	case err != nil:
		return nil, err
	case response.Status == http.StatusOK:
		return response.Body, nil
	case response.Status == http.StatusNotFound || response.Status == http.StatusNotImplemented:
		return nil, problem.Unreachable("%s does not serve %s (HTTP %d)", r.client.Origin(), what, response.Status).
			Then("check the target's url and version, and read_url on v2")
	}
	return nil, unexpected(r.client, response)
}

// open authenticates a checkpoint that the log has just served.
func (r *reader) open(root trust.Root, version int, signed []byte) (*merklelog.Checkpoint, *trust.Log, error) {
	checkpoint, log, err := root.Open(version, signed)
	if err == nil {
		return checkpoint, log, nil
	}
	refusal := problem.Refused("%s: %s", r.client.Origin(), text.Error(err))
	if renamed, ok := errors.AsType[*trust.NameError](err); ok {
		return nil, nil, refusal.Then("if that is this log, set origin = %q", renamed.Name)
	}
	return nil, nil, refusal.Then("check that trusted_root is this log's")
}

func unexpected(client *webclient.Client, response webclient.Response) error {
	return problem.Unreachable("%w", answered(client, response)).Then("check the log and any proxy before it, then try again")
}

func answered(client *webclient.Client, response webclient.Response) error {
	return fmt.Errorf("%s answered HTTP %d: %s", client.Origin(), response.Status, message(response))
}

// message returns what an error answer says, made safe. A proxy's page says nothing of use.
func message(response webclient.Response) string {
	var stated struct{ Message string }
	said := string(response.Body)
	if json.Unmarshal(response.Body, &stated) == nil || strings.HasPrefix(strings.TrimSpace(said), "<") {
		said = stated.Message
	}
	const scanned = 4 << 10
	return cmp.Or(text.Cut(text.Safe(text.Cut(said, scanned)), 300), strings.ToLower(http.StatusText(response.Status)))
}

func (r *reader) from(evidence job.Evidence) job.Evidence {
	evidence.Endpoint = r.client.Origin()
	return evidence
}
