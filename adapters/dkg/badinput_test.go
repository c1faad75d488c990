package dkg_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/dkg"
	standin "github.com/indoubt/indoubt/adapters/sandbox/dkg"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
)

// wantFailure checks that no way of reading takes the fault for an empty queue or a missing job.
func wantFailure(t *testing.T, q *dkg.Queue, parts ...string) {
	t.Helper()
	_, summaryErr := q.Summary(t.Context())
	_, listErr := q.List(t.Context(), query.Listing{Limit: 10})
	_, countErr := q.Count(t.Context(), nil, time.Now())
	for _, said := range []any{summaryErr, listErr, countErr, q.Examine(t.Context())} {
		wantText(t, said, parts...)
	}
}

func TestAFaultyDaemonIsNamedAndRecoversByItself(t *testing.T) {
	lists := fault.Path("publisher/")
	for name, c := range map[string]struct {
		match fault.Match
		fault fault.Fault
		want  string
	}{
		"HTML with 200":   {fault.Any, fault.HTML(http.StatusOK), "with HTML"},
		"HTML with 502":   {lists, fault.HTML(http.StatusBadGateway), "HTTP 502 with HTML"},
		"plain text":      {lists, fault.Status(http.StatusNotFound, "404 page not found"), "other than the daemon's JSON"},
		"no such route":   {lists, fault.Status(http.StatusNotFound, `{"error":"Not found"}`), "no such publisher route"},
		"no list":         {lists, fault.Status(http.StatusOK, `{}`), "no list of jobs"},
		"null list":       {lists, fault.Status(http.StatusOK, `{"jobs":null}`), "no list of jobs"},
		"unfinished list": {lists, fault.Status(http.StatusOK, `{"jobs":[],"complete":false}`), "incomplete"},
		"endless pages":   {lists, fault.Status(http.StatusOK, `{"jobs":[],"nextCursor":"a","complete":false}`), "never end"},
		"huge job":        {lists, fault.Status(http.StatusOK, `{"jobs":["`+strings.Repeat("x", 5<<20)+`"]}`), "limit of 4 MiB"},
		"cut short":       {lists, fault.Truncate(), "the answer from"},
		"redirect":        {lists, fault.Status(http.StatusFound, "", "Location", "/elsewhere"), "redirect"},
		"store timeout":   {lists, fault.Status(http.StatusServiceUnavailable, `{"code":"STORE_OPERATION_TIMEOUT"}`), "STORE_OPERATION_TIMEOUT"},
	} {
		t.Run(name, func(t *testing.T) {
			r := withJobs(t, standin.Settings{}, held(1))
			rule := r.proxy.Always(c.match, c.fault)
			wantFailure(t, r.Queue, c.want)
			if err := r.Load(t.Context(), ids(manyHeld(1)))[0].Err; err == nil || errors.Is(err, port.ErrNotFound) {
				t.Errorf("load gave %v", err)
			}
			rule.Clear()
			r.Age()
			wantEqual(t, "held afterwards", len(r.list("state:held")), 1)
		})
	}
}

func TestTokens(t *testing.T) {
	r := withVectors(t, standin.Settings{})
	with := func(token string) *dkg.Queue {
		return open(t, dkg.Config{URL: r.proxy.URL(), Token: token}, r.marks, nil)
	}
	wantFailure(t, with("not-the-token"), "refused the token", "auth.token")
	wantFailure(t, with(""), "wants a token, and none is set")

	r.Queue = with(" " + standin.AgentToken + "\r\n")
	wantEqual(t, "an agent's jobs", len(r.list("")), 21)
	wantText(t, r.apply(job.Requeue, manualRetry), "refused", "agent token")
	wantText(t, r.apply(job.Cancel, accepted), "refused", "agent token")
	wantText(t, r.apply(job.ClearJob, inRecovery), "refused", "token")
	r.daemon.Change(func(s *standin.Settings) { s.Generation = standin.Later })
	wantFailure(t, with(standin.AgentToken), "agent token")
}

func TestAStoppedDaemon(t *testing.T) {
	r := withJobs(t, standin.Settings{}, held(1))
	r.summary()
	r.proxy.Down()
	r.Age()
	wantFailure(t, r.Queue, "cannot reach", "daemon is running")
}

func home(t *testing.T, files map[string]string) string {
	t.Setenv("DKG_API_PORT", "")
	dir := filepath.Join(t.TempDir(), "dkg hömé")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	write(t, dir, files)
	return dir
}

func write(t *testing.T, dir string, files map[string]string) {
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func portOf(p *fault.Proxy) string { return must(url.Parse(p.URL())).Port() }

func TestAHomeIsReadAsPeopleSaveItAndFollowsARestart(t *testing.T) {
	r := withJobs(t, standin.Settings{}, held(1))
	dir := home(t, map[string]string{
		"api.port":   "\ufeff " + portOf(r.proxy) + "\r\n",
		"auth.token": "\ufeff# the node's token\r  " + standin.OperatorToken + " \r\nsecond-token\r\n",
	})
	wantEqual(t, "is a home", dkg.IsHome(dir) && !dkg.IsHome(t.TempDir()), true)
	r.Queue = open(t, dkg.ConfigFor(dir), r.marks, nil)
	wantEqual(t, "held", len(r.list("state:held")), 1)

	restarted := withJobs(t, standin.Settings{}, manyHeld(2)...)
	write(t, dir, map[string]string{"api.port": portOf(restarted.proxy)})
	r.Age()
	wantEqual(t, "held after a restart", len(r.list("state:held")), 2)

	t.Setenv("DKG_API_PORT", portOf(r.proxy))
	r.Age()
	wantEqual(t, "held on the port in the environment", len(r.list("state:held")), 1)
}

func TestBrokenHomes(t *testing.T) {
	r := withJobs(t, standin.Settings{})
	in := func(files map[string]string) *dkg.Queue {
		return open(t, dkg.Config{Home: setting.Path(home(t, files))}, r.marks, nil)
	}
	wantFailure(t, in(nil), "not a DKG home")
	wantFailure(t, in(map[string]string{"auth.token": "x"}), "not running")
	wantFailure(t, in(map[string]string{"api.port": "http"}), "api.port does not hold a port number")
	wantFailure(t, in(map[string]string{"api.port": portOf(r.proxy), "auth.token": "# a comment\n"}), "auth.token is missing or holds none")

	stranger := r.proxy.Always(fault.Any, func(request fault.Request, next fault.Next) fault.Response {
		wantEqual(t, "what a stranger is sent", request.Header.Get("Authorization"), "")
		return fault.HTML(http.StatusOK)(request, next)
	})
	wantFailure(t, in(map[string]string{"api.port": portOf(r.proxy), "auth.token": standin.OperatorToken}), "HTML", "may be stale")
	stranger.Clear()

	r.proxy.Down()
	ended := exec.Command("true")
	if err := ended.Run(); err != nil {
		t.Fatal(err)
	}
	wantFailure(t, in(map[string]string{"api.port": portOf(r.proxy), "daemon.pid": fmt.Sprintln(ended.Process.Pid)}), "api.port is stale")
}

func TestTheDefaultHomesTokenStaysOnThisMachine(t *testing.T) {
	dir := home(t, map[string]string{"auth.token": standin.OperatorToken})
	t.Setenv("DKG_HOME", dir)
	t.Setenv("DKG_TOKEN", "")
	r := withJobs(t, standin.Settings{}, held(1))
	r.Queue = open(t, dkg.ConfigFor(r.proxy.URL()+"/"), r.marks, nil)
	wantEqual(t, "held", len(r.list("state:held")), 1)
	wantEqual(t, "elsewhere", dkg.ConfigFor("https://node.example"), dkg.Config{URL: "https://node.example"})
	t.Setenv("DKG_TOKEN", "from-the-environment")
	wantEqual(t, "given", dkg.ConfigFor(r.proxy.URL()), dkg.Config{URL: r.proxy.URL(), Token: "from-the-environment"})
}

func TestBadConfiguration(t *testing.T) {
	for want, c := range map[string]dkg.Config{
		"plain HTTP":        {URL: "http://node.example:9200"},
		"not a valid":       {URL: "127.0.0.1:9200"},
		"control character": {URL: "https://node.example", Token: "abc\x00defgh"},
		"contract address":  {URL: "https://node.example", Hub: "hub"},
	} {
		_, err := dkg.Open("publisher", c, nil, nil)
		wantText(t, err, want)
	}
	_, err := dkg.Open("publisher", dkg.Config{URL: "https://node.example"}, nil, &port.Target{Name: "sigstore", Kind: "rekor"})
	wantText(t, err, "sigstore is not an evm target")
}

func TestAMalformedJobIsShownAndHidesNoOther(t *testing.T) {
	r := withJobs(t, standin.Settings{}, held(1))
	r.daemon.Put(bytes.Replace(held(2).Record(), []byte(`"nonce":2`), []byte(`"nonce":"two"`), 1),
		[]byte(`{"status":"failed","jobId":"bad id"}`), []byte(`{"status":"failed","jobId":"bare"}`))
	r.proxy.Always(func(r fault.Request) bool { return strings.Contains(r.Query, "failed") }, fault.Rewrite(func(_ fault.Request, answer *fault.Response) {
		answer.Body = bytes.Replace(answer.Body, []byte(`{"jobs":[`), []byte(`{"jobs":[null,42,"x",[],`), 1)
	}))
	wantEqual(t, "sound jobs", len(r.list("blocker:chain_recheck_pending")), 1)
	unreadable := r.list("state:held blocker:record_unreadable")
	wantEqual(t, "malformed jobs", len(unreadable), 7)
	wantText(t, unreadable[job.ID(held(2).ID())].Error, "broadcast.nonce", "string")
	for id, j := range unreadable {
		wantEqual(t, "version", r.load(id).Version, j.Version)
		for _, action := range job.Actions {
			wantText(t, r.Offer(action, &j).Refusal, "not understood")
		}
	}
}
