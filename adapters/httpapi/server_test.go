package httpapi_test

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/httpapi"
	"github.com/indoubt/indoubt/adapters/setting"
)

const ciToken, webToken = "ci-0123456789abcdef", "web-0123456789abcdef"

var tokens = map[string]string{"ci": ciToken + "\r\n", "web": webToken}

func TestTokens(t *testing.T) {
	f := newFixture(t, httpapi.Config{Tokens: tokens})
	for _, line := range []string{enqueue, "GET /v1/jobs/ab", "GET /metrics"} {
		for _, credential := range []string{"", "Bearer ", "Bearer " + ciToken + "x", "Basic " + ciToken} {
			f.want(f.ask(line, "a=1", "Authorization", credential), 401, "code", "UNAUTHORIZED")
		}
	}
	f.wantJobs(0)
	f.want(f.ask(enqueue, "a=1", "Authorization", "bearer "+ciToken), 202)
	f.want(f.ask("GET /metrics", "", "Authorization", "Bearer "+webToken), 200)
	f.ask("GET /"+ciToken, "")
	if f.log.Await(t, "caller=ci"); strings.Contains(f.log.String(), ciToken) {
		t.Errorf("a token is in the log:\n%s", f.log)
	}
}

func TestWithNoTokenBrowsersAreRefused(t *testing.T) {
	f := newFixture(t, httpapi.Config{})
	f.want(f.ask(enqueue, "a=1", "Origin", "https://page.example"), 403, "code", "LOOPBACK_ONLY")
	f.want(f.ask("GET /metrics", "", "Host", "page.example:8080"), 403, "code", "LOOPBACK_ONLY")
	f.want(f.ask("GET /metrics", "", "Host", "localhost:8080"), 200)
}

func TestEachCallerHasItsOwnRate(t *testing.T) {
	f := newFixture(t, httpapi.Config{Tokens: tokens, Rate: 0.01, Burst: 1})
	f.want(f.ask(enqueue, "a=1", "Authorization", "Bearer "+ciToken), 202)
	refused := f.want(f.ask(enqueue, "b=1", "Authorization", "Bearer "+ciToken), 429, "jobCreated", false, "retryable", true)
	if wait, _ := time.ParseDuration(refused.header.Get("Retry-After") + "s"); wait < time.Minute || wait > 100*time.Second {
		t.Errorf("at one request in 100 seconds it asks for a wait of %s", wait)
	}
	f.want(f.ask(enqueue, "c=1", "Authorization", "Bearer "+webToken), 202)
	f.wantJobs(2)
}

func TestProbes(t *testing.T) {
	f := newFixture(t, httpapi.Config{Tokens: tokens})
	f.want(f.ask("GET /readyz", ""), 200)
	f.store.failing.Store(true)
	f.want(f.ask("GET /healthz", ""), 200)
	if answer := f.want(f.ask("GET /readyz", ""), 503, "retryable", true); strings.Contains(answer.text, "db.internal") {
		t.Errorf("a caller with no token learns the cause: %s", answer.text)
	}
	f.log.Await(t, "db.internal")
}

func TestSlowAndMalformedClients(t *testing.T) {
	f := newFixture(t, httpapi.Config{Timeout: setting.Duration(300 * time.Millisecond), MaxBody: 10})
	const head = enqueue + " HTTP/1.1\r\nHost: localhost\r\n"
	for request, want := range map[string]string{
		head + "Content-Length: 9\r\n\r\na=1":                               "408",
		head + "Content-Length: 9000000000\r\n\r\n":                         "413",
		head + "Transfer-Encoding: chunked\r\n\r\nb\r\na=123456789\r\n":     "413",
		head + "Padding: " + strings.Repeat("x", 40<<10) + "\r\n\r\n" + "a": "431",
		"nonsense\r\n\r\n": "400",
		head:               "",
	} {
		if answer := f.raw(request); !strings.HasPrefix(strings.TrimPrefix(answer, "HTTP/1.1 "), want) {
			t.Errorf("%.80q got %q, want %s", request, answer, want)
		}
	}
	f.log.Await(t, "took too long")
	f.log.Await(t, "malformed, too large or too slow")
	f.wantJobs(0)
}

func TestConnectionLimit(t *testing.T) {
	f := newFixture(t, httpapi.Config{MaxConnections: 1})
	first, err := net.Dial("tcp", f.address)
	must(t, err)
	defer first.Close()
	if answer := f.raw(""); answer != "" {
		t.Errorf("one connection too many got %q", answer)
	}
	f.log.Await(t, "too many connections")
	fmt.Fprint(first, "GET /healthz HTTP/1.0\r\n\r\n")
	if answer, err := io.ReadAll(first); err != nil || !strings.HasSuffix(string(answer), "ok\n") {
		t.Errorf("the first got %q, %v", answer, err)
	}
	// A place is freed just after its client sees the close.
	for deadline := time.Now().Add(20 * time.Second); ; {
		response, err := http.Get("http://" + f.address + "/healthz")
		if err == nil {
			response.Body.Close()
			break
		} else if time.Now().After(deadline) {
			t.Fatalf("no place was freed: %v", err)
		}
	}
}

var quiet = slog.New(slog.DiscardHandler)

func TestBadConfiguration(t *testing.T) {
	for said, c := range map[string]struct {
		address string
		config  httpapi.Config
	}{
		"loopback only":   {"0.0.0.0:0", httpapi.Config{}},
		"not an address":  {"8080", httpapi.Config{}},
		"shorter than":    {"127.0.0.1:0", httpapi.Config{Tokens: map[string]string{"ci": ""}}},
		"same HTTP token": {"127.0.0.1:0", httpapi.Config{Tokens: map[string]string{"a": ciToken, "b": ciToken}}},
		"negative":        {"127.0.0.1:0", httpapi.Config{Rate: -1}},
		"go together":     {"127.0.0.1:0", httpapi.Config{TLSCert: "cert.pem"}},
	} {
		if _, err := httpapi.Listen(c.address, c.config, httpapi.Backend{}, quiet); err == nil || !strings.Contains(err.Error(), said) {
			t.Errorf("want %q, got %v", said, err)
		}
	}
}

func TestTLSOnLoopbackByDefault(t *testing.T) {
	donor := httptest.NewTLSServer(nil) // for its certificate, and a client that trusts it
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	must(t, err)
	path := filepath.Join(t.TempDir(), "both.pem")
	file := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	must(t, os.WriteFile(path, append([]byte("\ufeff"), file...), 0o600))

	server, err := httpapi.Listen(":0", httpapi.Config{TLSCert: setting.Path(path), TLSKey: setting.Path(path)}, httpapi.Backend{}, quiet)
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- server.Serve(ctx) }()
	defer func() { cancel(); must(t, <-stopped) }()
	if !server.Addr().(*net.TCPAddr).IP.IsLoopback() {
		t.Fatalf("with no token it listens on %s", server.Addr())
	}
	response, err := donor.Client().Get("https://" + server.Addr().String() + "/healthz")
	must(t, err)
	if response.Body.Close(); response.StatusCode != http.StatusOK {
		t.Errorf("got %s", response.Status)
	}
}
