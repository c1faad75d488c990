package webclient_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/webclient"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

const key = "k3y-in-the-path"

func serve(t *testing.T, o webclient.Options, handle http.HandlerFunc) (*webclient.Client, *httptest.Server) {
	t.Helper()
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	client, err := webclient.New(" "+server.URL+"/"+key+"/ ", o)
	if err != nil {
		t.Fatal(err)
	}
	return client, server
}

var write = webclient.Request{Method: http.MethodPost, Path: "/entries", ContentType: "text/plain", Body: []byte("payload")}

func TestARequestArrivesAsGiven(t *testing.T) {
	client, server := serve(t, webclient.Options{Header: http.Header{"Authorization": {"Bearer t"}}}, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.WriteHeader(http.StatusConflict)
		_, _ = io.WriteString(w, strings.Join([]string{r.URL.Path, r.Header.Get("Content-Type"), r.Header.Get("Authorization"), string(body)}, " "))
	})
	response, err := client.Do(t.Context(), write)
	if want := "/" + key + "/entries text/plain Bearer t payload"; err != nil || response.Status != http.StatusConflict || string(response.Body) != want {
		t.Errorf("%d %q, %v", response.Status, response.Body, err)
	}
	if client.Origin() != server.URL || strings.Contains(text.Safe("the peer echoes "+key), key) {
		t.Errorf("the key shows; the origin is %s", client.Origin())
	}
}

func TestAURLWithNoPathAfterItKeepsItsFinalSlash(t *testing.T) {
	client, _ := serve(t, webclient.Options{}, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.URL.Path) })
	if response, err := client.Get(t.Context(), ""); err != nil || string(response.Body) != "/"+key+"/" {
		t.Errorf("%q, %v", response.Body, err)
	}
}

func TestOnlyARequestThatCannotHaveLeftIsNotSent(t *testing.T) {
	client, server := serve(t, webclient.Options{}, nil)
	server.Close()
	if _, err := client.Do(t.Context(), write); !errors.Is(err, webclient.ErrNotSent) || problem.KindOf(err) != problem.KindUnreachable || strings.Contains(err.Error(), key) {
		t.Errorf("a refused connection: %v", err)
	}
	for want, handle := range map[string]http.HandlerFunc{
		"the connection closed": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"timed out":             func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"cut short":             func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "5") },
		"larger than 8 B":       func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "123456789") },
		"never followed": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		},
	} {
		options := webclient.Options{MaxBody: 8}
		if want == "timed out" {
			options.Timeout = 500 * time.Millisecond
		}
		var requests atomic.Int32
		client, _ := serve(t, options, func(w http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			_, _ = io.Copy(io.Discard, r.Body)
			handle(w, r)
		})
		_, err := client.Do(t.Context(), write)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), key) || errors.Is(err, webclient.ErrNotSent) || requests.Load() != 1 {
			t.Errorf("want %q after one request; got %v after %d", want, err, requests.Load())
		}
	}
}

func TestAWriteIsNotRepeatedWhenAReusedConnectionDrops(t *testing.T) {
	var writes atomic.Int32
	client, _ := serve(t, webclient.Options{}, func(_ http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			writes.Add(1)
			panic(http.ErrAbortHandler)
		}
	})
	if _, err := client.Get(t.Context(), "/"); err != nil {
		t.Fatal(err)
	}
	if _, err := client.Do(t.Context(), write); err == nil || errors.Is(err, webclient.ErrNotSent) || writes.Load() != 1 {
		t.Errorf("%d writes: %v", writes.Load(), err)
	}
}

// New does no I/O, so none of these is contacted.
func TestPlainHTTPIsForLoopbackOrBySetting(t *testing.T) {
	for url, ok := range map[string]bool{
		"https://log.example": true, "http://localhost:3000": true, "http://127.0.0.2": true, "http://[::1]:80": true,
		"http://log.example": false, "http://localhost.example": false, "ftp://localhost": false, "log.example": false, "": false,
	} {
		if _, err := webclient.New(url, webclient.Options{}); (err == nil) != ok || err != nil && problem.KindOf(err) != problem.KindBadInput {
			t.Errorf("%q: %v", url, err)
		}
	}
	if _, err := webclient.New("http://log.example", webclient.Options{AllowHTTP: true}); err != nil {
		t.Error(err)
	}
}

func TestRetryAfterTakesSecondsOrADate(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"120": 2 * time.Minute, time.Now().Add(time.Hour).UTC().Format(http.TimeFormat): webclient.MaxRetryAfter, "Mon, 01 Jan 2001 00:00:00 GMT": 0,
		"": -1, "-5": -1, "soon": -1, "86400": webclient.MaxRetryAfter, "99999999999999999999": webclient.MaxRetryAfter,
	} {
		wait, asked := webclient.Response{Header: http.Header{"Retry-After": {value}}}.RetryAfter()
		if asked != (want >= 0) || wait.Round(time.Minute) != max(want, 0) {
			t.Errorf("%q: %s, %t", value, wait, asked)
		}
	}
}
