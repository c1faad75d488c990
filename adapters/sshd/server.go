// Package sshd serves the console and its commands over SSH. It settles who the
// operator is, and for how long; what they may do is up to the gate in core.
package sshd

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"charm.land/ssh"
	"charm.land/wish/v2"
	gossh "golang.org/x/crypto/ssh"

	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// The server's files, in the home directory.
const (
	KeysFile    = "authorized_keys"
	HostKeyFile = "ssh_host_ed25519_key"
)

const (
	defaultMaxConnections = 128
	defaultIdle           = time.Hour
	handshakeTimeout      = 10 * time.Second
	reviewEvery           = 250 * time.Millisecond
)

// Config is the [ssh] section of the configuration.
type Config struct {
	MaxConnections int `toml:"max_connections"`
	// Idle is how long the server waits for a client to type, read or start something.
	Idle setting.Duration `toml:"idle"`
}

// Handlers is what a session can run. Each must return soon after ctx ends.
type Handlers struct {
	// Screen runs the console, for a session that has a terminal and no command.
	Screen func(ctx context.Context, s Session, t Terminal) error
	// Command runs a command line, and returns its exit status.
	Command func(ctx context.Context, s Session, args []string) int
}

// Server is a listening SSH server.
type Server struct {
	handlers       Handlers
	log            *slog.Logger
	keys           *keyFile
	maxConnections int
	idle           time.Duration
	listener       net.Listener
	ssh            *ssh.Server

	mu      sync.Mutex
	clients map[*client]struct{}
	closed  bool
	running sync.WaitGroup // handlers
}

// Listen binds the address, and makes a host key in home if there is none.
func Listen(address, home string, c Config, handlers Handlers, log *slog.Logger) (*Server, error) {
	if c.MaxConnections < 0 {
		return nil, problem.BadInput("ssh.max_connections cannot be negative")
	}
	s := &Server{
		handlers: handlers, log: log, keys: &keyFile{path: filepath.Join(home, KeysFile), log: log},
		maxConnections: cmp.Or(c.MaxConnections, defaultMaxConnections), idle: c.Idle.Or(defaultIdle),
		clients: map[*client]struct{}{},
	}
	hostKey := filepath.Join(home, HostKeyFile)
	if info, err := os.Stat(hostKey); err == nil && info.Mode().Perm()&0o077 != 0 {
		return nil, problem.BadInput("the SSH host key %s is open to other users", hostKey).Then("run chmod 600 on it")
	}
	var err error
	if s.ssh, err = wish.NewServer(wish.WithHostKeyPath(hostKey), wish.WithPublicKeyAuth(s.authenticate), wish.WithVersion("indoubt")); err != nil {
		return nil, problem.BadInput("cannot use the SSH host key %s: %w", hostKey, err).Then("remove it to have a new one made")
	}
	s.ssh.Handler, s.ssh.ConnCallback, s.ssh.HandshakeTimeout = s.handle, s.admit, handshakeTimeout
	s.ssh.ConnectionFailedCallback = func(conn net.Conn, err error) { s.refused(conn.RemoteAddr(), "login failed: "+text.Error(err)) }
	s.ssh.ChannelHandlers = map[string]ssh.ChannelHandler{"session": s.openSession, "default": s.refuseChannel}
	s.ssh.RequestHandlers = map[string]ssh.RequestHandler{"tcpip-forward": s.refuseForward, "streamlocal-forward@openssh.com": s.refuseForward}
	if s.listener, err = net.Listen("tcp", address); err != nil {
		return nil, problem.BadInput("cannot serve SSH: %w", err).Then("give a free address, such as :2222")
	}
	return s, nil
}

// Addr is where the server listens.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Serve runs until ctx ends, then ends every session and waits for its handler.
func (s *Server) Serve(ctx context.Context) error {
	s.log.Info("ssh listening", "address", s.Addr().String(), "host_key", gossh.FingerprintSHA256(s.ssh.HostSigners[0].PublicKey()))
	s.keys.current()
	stopped := make(chan error, 1)
	go func() { stopped <- s.ssh.Serve(s.listener) }()
	defer s.shutDown()
	for tick := time.Tick(reviewEvery); ; {
		select {
		case <-tick:
			s.review(s.connected()...)
		case err := <-stopped:
			return err
		case <-ctx.Done():
			return nil
		}
	}
}

var errShutdown = errors.New("the server is stopping")

func (s *Server) shutDown() {
	s.listener.Close()
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	clients := s.connected()
	for _, c := range clients {
		c.dismiss(errShutdown)
	}
	s.running.Wait()
	for _, c := range clients {
		c.conn.Close()
	}
}

func (s *Server) connected() []*client {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.clients))
}

func (s *Server) refused(from net.Addr, why string, more ...any) {
	s.log.Warn("ssh refused", append([]any{"from", from.String(), "why", why}, more...)...)
}

func (s *Server) authenticate(ctx ssh.Context, key ssh.PublicKey) bool {
	fingerprint := gossh.FingerprintSHA256(key)
	_, known := s.keys.current()[fingerprint]
	if !known {
		s.refused(ctx.RemoteAddr(), "unknown key", "key", fingerprint)
	}
	return known
}

const noForwarding = "forwarding is not offered"

func (s *Server) refuseChannel(_ *ssh.Server, _ *gossh.ServerConn, channel gossh.NewChannel, ctx ssh.Context) {
	s.refused(ctx.RemoteAddr(), noForwarding, "key", fingerprintOf(ctx))
	_ = channel.Reject(gossh.Prohibited, noForwarding) // it fails only if the client has gone
}

func (s *Server) refuseForward(ctx ssh.Context, _ *ssh.Server, _ *gossh.Request) (bool, []byte) {
	s.refused(ctx.RemoteAddr(), noForwarding, "key", fingerprintOf(ctx))
	return false, nil
}
