package sshd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"charm.land/ssh"
	gossh "golang.org/x/crypto/ssh"

	"github.com/indoubt/indoubt/core/job"
)

const (
	maxSessions = 10 // of one connection
	// farewell is how long a dismissed client's sessions have to restore the terminal and say why.
	farewell = 2 * time.Second
	// rewriteGrace covers the moment for which a file that is saved in place is empty.
	rewriteGrace = 50 * time.Millisecond
)

// client is one connection.
type client struct {
	conn    net.Conn
	host    string
	login   ssh.Context
	ctx     context.Context // ends when the client leaves or is dismissed
	dismiss context.CancelCauseFunc

	// The server's lock guards the rest.

	sessions int
	quiet    time.Time // since when it has had no session
	role     job.Role  // the highest that a session of it was given
}

type clientKey struct{}

func clientOf(ctx context.Context) *client { return ctx.Value(clientKey{}).(*client) }

// fingerprintOf is empty until the client has proven that it holds its key.
func fingerprintOf(ctx context.Context) string {
	if key, ok := ctx.Value(ssh.ContextKeyPublicKey).(ssh.PublicKey); ok {
		return gossh.FingerprintSHA256(key)
	}
	return ""
}

// admit takes a new connection, unless it is past a limit. One host may fill only
// half of the places with connections that have not logged in, so that it cannot lock the others out.
func (s *Server) admit(ctx ssh.Context, conn net.Conn) net.Conn {
	c := &client{conn: conn, login: ctx, quiet: time.Now()}
	c.host, _, _ = net.SplitHostPort(conn.RemoteAddr().String())
	s.mu.Lock()
	defer s.mu.Unlock()
	anonymous := 0
	for other := range s.clients {
		if other.host == c.host && fingerprintOf(other.login) == "" {
			anonymous++
		}
	}
	if s.closed || len(s.clients) >= s.maxConnections || anonymous >= max(s.maxConnections/2, 1) {
		s.refused(conn.RemoteAddr(), "too many connections")
		return nil
	}
	c.ctx, c.dismiss = context.WithCancelCause(ctx)
	ctx.SetValue(clientKey{}, c)
	s.clients[c] = struct{}{}
	context.AfterFunc(c.ctx, func() {
		select {
		case <-ctx.Done():
		case <-time.After(farewell):
			conn.Close()
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.clients, c)
	})
	return conn
}

var (
	errRemoved = errors.New("your key is not in " + KeysFile + " any more")
	errDemoted = errors.New("your role was lowered; log in again")
)

func (s *Server) errIdle() error { return fmt.Errorf("idle for %s", s.idle) }

// review dismisses the clients that have lost their key or their role, or do nothing.
func (s *Server) review(clients ...*client) {
	if len(clients) == 0 {
		return
	}
	actors := s.keys.current()
	if !slices.ContainsFunc(clients, func(c *client) bool { return s.objection(c, actors) != nil }) {
		return
	}
	time.Sleep(rewriteGrace)
	actors = s.keys.current()
	for _, c := range clients {
		if why := s.objection(c, actors); why != nil {
			s.refused(c.conn.RemoteAddr(), why.Error(), "key", fingerprintOf(c.login))
			c.dismiss(why)
		}
	}
}

func (s *Server) objection(c *client, actors map[string]job.Actor) error {
	fingerprint := fingerprintOf(c.login)
	actor, listed := actors[fingerprint]
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case c.ctx.Err() != nil:
	case fingerprint == "":
		c.quiet = time.Now() // the handshake has a limit of its own
	case !listed:
		return errRemoved
	case below(actor.Role, c.role):
		return errDemoted
	case c.sessions == 0 && time.Since(c.quiet) > s.idle:
		return s.errIdle()
	}
	return nil
}

// sessionContext adds, to the library's context of a connection, one that ends with a single session.
type sessionContext struct {
	ssh.Context
	session context.Context
}

type sessionKey struct{}

func (c sessionContext) Value(key any) any {
	if key == (sessionKey{}) {
		return c.session
	}
	return c.Context.Value(key)
}

func (s *Server) openSession(server *ssh.Server, conn *gossh.ServerConn, channel gossh.NewChannel, login ssh.Context) {
	c := clientOf(login)
	count := func(change int) int {
		s.mu.Lock()
		defer s.mu.Unlock()
		c.sessions, c.quiet = c.sessions+change, time.Now()
		return c.sessions
	}
	defer count(-1)
	if count(1) > maxSessions {
		s.refused(login.RemoteAddr(), "too many sessions", "key", fingerprintOf(login))
		_ = channel.Reject(gossh.ResourceShortage, "too many sessions") // it fails only if the client has gone
		return
	}
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	refused := func(kind string) { s.refused(login.RemoteAddr(), kind+" is not offered", "key", fingerprintOf(login)) }
	ssh.DefaultSessionHandler(server, conn, screenedChannel{channel, refused}, sessionContext{login, ctx})
}

// screenedChannel lets through only the requests that a console or a command needs.
type screenedChannel struct {
	gossh.NewChannel
	refused func(kind string)
}

const maxVariables, maxVariable = 64, 1024

var unwanted = map[string]string{"subsystem": "file transfer", "x11-req": "X11 forwarding", "auth-agent-req@openssh.com": "agent forwarding"}

func (c screenedChannel) Accept() (gossh.Channel, <-chan *gossh.Request, error) {
	channel, requests, err := c.NewChannel.Accept()
	if err != nil {
		return nil, nil, err
	}
	wanted := make(chan *gossh.Request)
	go func() {
		defer close(wanted)
		variables := 0
		for request := range requests {
			if request.Type == "env" {
				variables++
			}
			if slices.Contains([]string{"shell", "exec", "pty-req", "window-change"}, request.Type) ||
				request.Type == "env" && variables <= maxVariables && len(request.Payload) <= maxVariable {
				wanted <- request
				continue
			}
			if kind, ok := unwanted[request.Type]; ok {
				c.refused(kind)
			}
			_ = request.Reply(false, nil) // it fails only if the client has gone
		}
	}()
	return channel, wanted, nil
}
