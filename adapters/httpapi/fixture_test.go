package httpapi_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/httpapi"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/query"
)

// keyed admits payloads of the form key=content.
type keyed struct{}

func (keyed) Freeze(s job.Submission) (job.Subject, error) {
	key, content, ok := strings.Cut(string(s.Payload), "=")
	if !ok {
		return job.Subject{}, problem.BadInput("it has no key")
	}
	return job.Subject{Key: key, Content: content, Payload: s.Payload, Params: s.Params}, nil
}

// lossyStore can lose the answer to an enqueue that it has carried out.
type lossyStore struct {
	port.Store
	failing atomic.Bool
}

var errLost = errors.New("connection to db.internal lost")

func (s *lossyStore) Enqueue(ctx context.Context, records []job.Record) ([]port.Admission, error) {
	admissions, err := s.Store.Enqueue(ctx, records)
	if s.failing.Load() {
		return nil, errLost
	}
	return admissions, err
}

func (s *lossyStore) ready(context.Context) error {
	if s.failing.Load() {
		return errLost
	}
	return nil
}

type fixture struct {
	t       *testing.T
	address string
	store   *lossyStore
	console *console.Console
	log     *adaptertest.Transcript
}

func newFixture(t *testing.T, c httpapi.Config) *fixture { return newFixtureAs(t, c, job.Operator) }

func newFixtureAs(t *testing.T, c httpapi.Config, role job.Role) *fixture {
	t.Parallel()
	f := &fixture{t: t, store: &lossyStore{Store: adaptertest.Store(t)}, log: &adaptertest.Transcript{}}
	targets := port.Targets{All: []*port.Target{{Name: "log", Kind: "keyed", Freezer: keyed{}, Retry: job.DefaultRetry}}}
	f.console = console.NewSystem(console.Options{Store: f.store, Targets: targets}).Console(console.Session{Actor: job.Actor{Role: role}})
	backend := httpapi.Backend{Console: f.console, Ready: f.store.ready, Metrics: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "indoubt_up 1")
	})}
	server, err := httpapi.Listen("127.0.0.1:0", c, backend, slog.New(slog.NewTextHandler(f.log, nil)))
	must(t, err)
	stopped := make(chan error)
	go func() { stopped <- server.Serve(t.Context()) }()
	t.Cleanup(func() { must(t, <-stopped) })
	f.address = server.Addr().String()
	return f
}

// reply is an answer, with its JSON fields if it has any.
type reply struct {
	status int
	header http.Header
	text   string
	fields map[string]any
}

// ask makes a request such as "GET /healthz". Header holds names and values in turn.
func (f *fixture) ask(line, body string, header ...string) reply {
	f.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(f.t.Context(), method, "http://"+f.address+path, strings.NewReader(body))
	must(f.t, err)
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	request.Host, request.Close = request.Header.Get("Host"), true
	response, err := http.DefaultClient.Do(request)
	must(f.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(f.t, err)
	r := reply{status: response.StatusCode, header: response.Header, text: string(text)}
	if response.Header.Get("Content-Type") == "application/json" {
		must(f.t, json.Unmarshal(text, &r.fields))
	}
	return r
}

// want checks the status, and fields given as names and values in turn. A nil value must be absent.
func (f *fixture) want(r reply, status int, fields ...any) reply {
	f.t.Helper()
	ok := r.status == status && (r.header.Get("Retry-After") != "") == (r.fields["retryable"] == true)
	for i := 0; i < len(fields); i += 2 {
		ok = ok && r.fields[fields[i].(string)] == fields[i+1]
	}
	if !ok {
		f.t.Errorf("want %d with %v, got %d %v %s", status, fields, r.status, r.header, r.text)
	}
	return r
}

// raw sends bytes, keeps the connection open, and returns what comes until the server closes it.
func (f *fixture) raw(request string) string {
	f.t.Helper()
	conn, err := net.Dial("tcp", f.address)
	must(f.t, err)
	defer conn.Close()
	must(f.t, conn.SetDeadline(time.Now().Add(20*time.Second)))
	fmt.Fprint(conn, request)
	answer, err := io.ReadAll(conn)
	must(f.t, err)
	return string(answer)
}

func (f *fixture) wantJobs(want int) {
	f.t.Helper()
	if got, err := f.console.Count(f.t.Context(), query.Filter{}); err != nil || got != want {
		f.t.Errorf("%d jobs, want %d: %v", got, want, err)
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
