package dkg

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

const (
	publisherPath = "/api/publisher/"
	pageSize      = "1000"
	// maxListed is the most jobs of one status that are read.
	maxListed = 1_000_000
)

// detail is a job with what only the running daemon knows about it.
type detail struct {
	Raw   json.RawMessage `json:"job"`
	Retry retryState      `json:"retryState"`
}

type retryState struct {
	Blocker *statedBlocker `json:"blocker"` // an older daemon never has one
}

type statedBlocker struct {
	Code      job.Code `json:"code"`
	Summary   string   `json:"summary"`
	Missing   []string `json:"missing"`
	LastCheck struct {
		Outcome string `json:"outcome"`
		At      millis `json:"at"`
	} `json:"lastCheck"`
}

// detail returns port.ErrNotFound only if the daemon itself says that it has no such job.
func (c *client) detail(ctx context.Context, id string) (*record, detail, error) {
	var d detail
	err := c.get(ctx, publisherPath+"job?id="+url.QueryEscape(id), &d)
	if refusalIn(err).isNoSuchJob() {
		return nil, d, port.ErrNotFound
	}
	// A retry state in a shape that we do not know must not hide the job.
	if err != nil && d.Raw == nil {
		return nil, d, err
	}
	r := parseRecord(d.Raw)
	if r.ID != id {
		return nil, d, problem.Unreachable("the daemon's answer is not about the job that was asked for")
	}
	return r, d, nil
}

// journal is the daemon's best-effort history of a named asset's jobs. It outlives them.
type journal struct {
	Entries []struct {
		At      millis `json:"at"`
		Kind    string `json:"kind"`
		Job     string `json:"jobId"`
		Hash    string `json:"txHash"`
		Block   uint64 `json:"blockNumber"`
		Failure string `json:"failureCode"`
	} `json:"entries"`
	Complete bool `json:"complete"`

	err error // why it could not be read
}

func (c *client) journal(ctx context.Context, id string) *journal {
	j := new(journal)
	j.err = c.get(ctx, publisherPath+"journal?jobId="+url.QueryEscape(id), j)
	return j
}

// list hands over each job of one status as it arrives; raw is valid only during the call.
// A daemon without paging ignores the page size and sends them all.
func (c *client) list(ctx context.Context, status string, each func(r *record, raw []byte)) error {
	parameters := url.Values{"status": {status}, "pageSize": {pageSize}}
	timeout := listTimeout
	if status == statusFinalized {
		timeout = historyTimeout
	}
	followed := map[string]bool{}
	count := 0
	visit := func(raw []byte) error {
		if count++; count > maxListed {
			return fmt.Errorf("it lists more than the limit of %d %s jobs", maxListed, status)
		}
		r := parseRecord(raw)
		if r.Status == "" {
			r.Status = status
		}
		if r.Status == status {
			each(r, raw)
		}
		return nil
	}
	for {
		var next string
		err := c.stream(ctx, publisherPath+"jobs?"+parameters.Encode(), timeout, func(body io.Reader) (err error) {
			next, err = readPage(body, visit)
			return err
		})
		if err != nil || next == "" {
			return err
		}
		if followed[next] || len(followed) > maxListed/100 {
			return problem.Unreachable("the daemon's pages of %s jobs never end", status)
		}
		followed[next] = true
		parameters.Set("cursor", next)
	}
}
