package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/indoubt/indoubt/core/job"
)

// served goes through one running server, whose engine has nothing to do: commands has paused its target.
func (s *wideSheet) served(ctx context.Context) {
	web, err := freeAddress()
	if err != nil {
		s.note("serve", cost{}, err)
		return
	}
	server, address, key, err := serveSSH(ctx, s.installation, "--http", web)
	if err != nil {
		s.note("serve", cost{}, err)
		return
	}
	defer stopProcess(server)
	for _, c := range s.reads() {
		quoted := make([]string, len(c.args))
		for i, arg := range c.args {
			quoted[i] = strconv.Quote(arg)
		}
		s.repeat("SSH, with the login: "+c.work, func() (int, error) {
			_, err := expectOutput(key.Command(ctx, address, nil, quoted...), c.prints)
			return 0, err
		})
	}
	s.screens("SSH console", key.Command(ctx, address, []string{"-o", "SendEnv=LANG"}))

	get := func(work, path, text string) {
		s.repeat("HTTP: "+work, func() (int, error) { return 0, wideRequest(ctx, http.MethodGet, "http://"+web+path, "", text) })
	}
	get("look-up by id", "/v1/jobs/"+s.id+"?queue="+s.name, s.id)
	get("look-up by key or hash", "/v1/jobs/"+s.key+"?queue="+s.name, s.id)
	get("metrics", "/metrics", s.blocker)
	get("readiness", "/readyz", "")
	if s.name == job.NativeQueue {
		s.repeat("HTTP: enqueue", func() (int, error) {
			return 0, wideRequest(ctx, http.MethodPost, "http://"+web+"/v1/jobs?target=local", fmt.Sprintf("%1024s", rand.Text()), `"jobCreated":true`)
		})
	}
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
