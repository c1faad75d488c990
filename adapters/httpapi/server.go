// Package httpapi admits and looks up jobs over HTTP, and answers probes and scrapes. It offers no operator action.
package httpapi

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/adapters/webclient"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/problem"
)

const (
	defaultMaxConnections = 1024
	defaultRate           = 50
	defaultBurst          = 100
	defaultMaxBody        = 4 << 20
	defaultTimeout        = 30 * time.Second

	maxHeader     = 32 << 10
	headerTimeout = 5 * time.Second
	// storeTimeout bounds the work behind one request.
	storeTimeout = 10 * time.Second
	readyTimeout = 2 * time.Second
	idleTimeout  = time.Minute
)

// Config is the [http] section of the configuration.
type Config struct {
	// Tokens holds each caller's bearer token, by the caller's name. With none, only loopback is served.
	Tokens map[string]string `toml:"tokens"`
	// Rate and Burst bound each caller's requests a second.
	Rate    float64 `toml:"rate"`
	Burst   int     `toml:"burst"`
	MaxBody int64   `toml:"max_body"` // in bytes
	// MaxConnections bounds those that are open at once, whoever holds them.
	MaxConnections int `toml:"max_connections"`
	// Timeout is how long a client may take to send a request, or to read an answer.
	Timeout setting.Duration `toml:"timeout"`
	TLSCert setting.Path     `toml:"tls_cert"`
	TLSKey  setting.Path     `toml:"tls_key"`
}

// Backend is what the server stands in front of.
type Backend struct {
	Console *console.Console
	// Ready returns why jobs cannot be admitted, or nil.
	Ready   func(context.Context) error
	Metrics http.Handler
}

// Server is a listening HTTP server.
type Server struct {
	backend        Backend
	log            *slog.Logger
	callers        callers
	maxBody        int64
	listener       net.Listener
	http           *http.Server
	maxConnections int64
	connections    atomic.Int64
	// unheard holds the connections with a request under way that no handler has seen.
	unheard sync.Map
}

// Listen checks the configuration, and binds the address.
func Listen(address string, c Config, backend Backend, log *slog.Logger) (*Server, error) {
	if c.Rate < 0 || c.Burst < 0 || c.MaxBody < 0 || c.MaxConnections < 0 {
		return nil, problem.BadInput("http.rate, http.burst, http.max_body and http.max_connections cannot be negative")
	}
	callers, err := newCallers(c)
	if err != nil {
		return nil, err
	}
	s := &Server{
		backend: backend, log: log, callers: callers,
		maxBody: cmp.Or(c.MaxBody, defaultMaxBody), maxConnections: int64(cmp.Or(c.MaxConnections, defaultMaxConnections)),
	}
	timeout := c.Timeout.Or(defaultTimeout)
	s.http = &http.Server{
		Handler: s.routes(), MaxHeaderBytes: maxHeader, IdleTimeout: idleTimeout,
		ReadHeaderTimeout: min(headerTimeout, timeout), ReadTimeout: timeout, WriteTimeout: 2*timeout + storeTimeout,
		ConnState: func(conn net.Conn, state http.ConnState) {
			s.limit(conn, state)
			s.noteUnheard(conn, state)
		},
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	if s.listener, err = listen(address, c); err != nil {
		return nil, err
	}
	return s, nil
}

func listen(address string, c Config) (net.Listener, error) {
	host, port, err := net.SplitHostPort(address)
	switch {
	case err != nil:
		return nil, problem.BadInput("%q is not an address to serve HTTP on", address).Then("write it like 127.0.0.1:8080")
	case len(c.Tokens) > 0:
	case host == "":
		host = "127.0.0.1"
	case !webclient.IsLoopback(host):
		return nil, problem.BadInput("with no token, HTTP is served on loopback only").Then("add one under [http.tokens], or use 127.0.0.1:%s", port)
	}
	var secure *tls.Config
	if c.TLSCert != "" || c.TLSKey != "" {
		if secure, err = loadTLS(c); err != nil {
			return nil, err
		}
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, problem.BadInput("cannot serve HTTP: %w", err).Then("give a free address")
	}
	if secure != nil {
		return tls.NewListener(listener, secure), nil
	}
	return listener, nil
}

func loadTLS(c Config) (*tls.Config, error) {
	if c.TLSCert == "" || c.TLSKey == "" {
		return nil, problem.BadInput("http.tls_cert and http.tls_key go together")
	}
	chain, chainErr := c.TLSCert.ReadText()
	key, keyErr := c.TLSKey.ReadText()
	if err := cmp.Or(chainErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, problem.BadInput("%s and %s are not a certificate and its key: %w", c.TLSCert, c.TLSKey, err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}}, nil
}

// Addr is where the server listens.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Serve runs until ctx ends. Requests under way then get time to finish, so that their callers learn the outcome.
func (s *Server) Serve(ctx context.Context) error {
	s.log.Info("http listening", "address", s.Addr().String(), "tokens", len(s.callers.byToken))
	stopped := make(chan error, 1)
	go func() { stopped <- s.http.Serve(s.listener) }()
	select {
	case err := <-stopped:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	if err := s.http.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return s.http.Close()
}

// limit closes a connection that is one too many. netutil.LimitListener would leave its client waiting, with nothing in the log.
func (s *Server) limit(conn net.Conn, state http.ConnState) {
	switch {
	case state == http.StateClosed:
		s.connections.Add(-1)
	case state == http.StateNew && s.connections.Add(1) > s.maxConnections:
		s.log.Warn("http refused", "from", conn.RemoteAddr().String(), "why", "too many connections", "max_connections", s.maxConnections)
		conn.Close()
	}
}

// noteUnheard logs the requests that net/http turns away by itself.
func (s *Server) noteUnheard(conn net.Conn, state http.ConnState) {
	from := conn.RemoteAddr().String()
	if state == http.StateActive {
		s.unheard.Store(from, true)
	} else if _, unheard := s.unheard.LoadAndDelete(from); unheard && state == http.StateClosed {
		s.log.Warn("http refused", "from", from, "why", "the request's head was malformed, too large or too slow")
	}
}
