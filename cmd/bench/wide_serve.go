package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

func (p widePair) overSSH(ctx context.Context) error {
	return p.measure("status over SSH, with the login", func(q *wideQueue) (string, error) {
		server, address, key, err := serveSSH(ctx, q.installation, "--read-only")
		if err != nil {
			return "", err
		}
		defer stopProcess(server)
		return wideTime(func() error { return wideExpect(key.Command(ctx, address, nil, "status"), q.kind) })
	})
}

// overHTTP pauses the target, so that the engine does not drain the queue while it is measured. It adds a few jobs.
func (p widePair) overHTTP(ctx context.Context) error {
	bases := map[*wideQueue]string{}
	for _, q := range p.queues {
		if err := wideExpect(q.command(ctx, "pause", "local", "--yes"), "local"); err != nil {
			return err
		}
		server, address, err := serve(ctx, q.installation, "http")
		if err != nil {
			return err
		}
		defer stopProcess(server)
		bases[q] = "http://" + address + "/v1/jobs"
	}
	lookUp := func(q *wideQueue, name string) (string, error) {
		return wideTime(func() error { return wideRequest(ctx, http.MethodGet, bases[q]+"/"+name, "", q.id) })
	}
	made := 0
	return errors.Join(
		p.measure("HTTP look-up by id", func(q *wideQueue) (string, error) { return lookUp(q, q.id) }),
		p.measure("HTTP look-up by key", func(q *wideQueue) (string, error) { return lookUp(q, q.key) }),
		p.measure("HTTP enqueue", func(q *wideQueue) (string, error) {
			return wideTime(func() error {
				made++
				return wideRequest(ctx, http.MethodPost, bases[q]+"?target=local", fmt.Sprintf("%1024d", made), `"jobCreated":true`)
			})
		}))
}

// wideRequest fails unless the answer is a success that has the text.
func wideRequest(ctx context.Context, method, url, body, text string) error {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && (response.StatusCode >= http.StatusMultipleChoices || !strings.Contains(string(answer), text)) {
		err = fmt.Errorf("%s: %.400s", response.Status, answer)
	}
	return err
}
