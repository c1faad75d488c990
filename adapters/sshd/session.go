package sshd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"charm.land/ssh"
	"github.com/anmitsu/go-shlex"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

const maxCommand = 64 << 10

// Session is an operator with their streams.
type Session struct {
	Actor    job.Actor
	In       io.Reader
	Out, Err io.Writer
}

// Terminal is the operator's terminal. It is raw already.
type Terminal struct {
	// Environ holds what the client said about its terminal and locale, and nothing else.
	Environ []string
	Size    Size
	// Resized holds the latest size that has not been read.
	Resized <-chan Size
}

// Size is a window's size in cells.
type Size = struct{ Width, Height int }

// sizeOf bounds a window, since a screen takes memory for each cell.
func sizeOf(w ssh.Window) Size {
	return Size{min(cmp.Or(w.Width, 80), 500), min(cmp.Or(w.Height, 24), 200)}
}

func (s *Server) handle(session ssh.Session) {
	c, started := clientOf(session.Context()), time.Now()
	ctx := session.Context().Value(sessionKey{}).(context.Context)
	actor, err := s.begin(c)
	if err != nil {
		end(session, report(session, err))
		return
	}
	defer s.running.Done()
	log := s.log.With("from", session.RemoteAddr().String(), "key", actor.Fingerprint, "name", actor.Name, "role", string(actor.Role))
	log.Info("ssh session started", "command", text.Cut(text.Safe(session.RawCommand()), 200))

	streams := Session{Actor: actor, In: input{s, c, session}, Out: output{s, c, session}, Err: output{s, c, session.Stderr()}}
	status, err := s.run(ctx, session, streams)
	if why := context.Cause(c.ctx); why != nil && !errors.Is(why, context.Canceled) {
		err = why
	}
	if err != nil {
		status, log = report(session, err), log.With("why", text.Error(err))
	}
	log.Info("ssh session ended", "status", status, "seconds", time.Since(started).Round(time.Millisecond).Seconds())
	end(session, status)
}

func report(session ssh.Session, err error) (status int) {
	fmt.Fprintln(session.Stderr(), "indoubt:", text.Error(err))
	return int(problem.KindOf(err))
}

func end(session ssh.Session, status int) { _ = session.Exit(status) } // it fails only if the client has gone

// begin finds who holds the key as the file stands, since a connection can open sessions long after its login.
func (s *Server) begin(c *client) (job.Actor, error) {
	actor, listed := s.keys.current()[fingerprintOf(c.login)]
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return actor, errShutdown
	case !listed:
		return actor, errRemoved
	case c.ctx.Err() != nil:
		return actor, context.Cause(c.ctx)
	case below(c.role, actor.Role):
		c.role = actor.Role
	}
	s.running.Add(1)
	return actor, nil
}

func (s *Server) run(ctx context.Context, session ssh.Session, streams Session) (status int, err error) {
	terminal, hasTerminal := terminalOf(session)
	line := session.RawCommand()
	if len(line) > maxCommand {
		return 0, problem.BadInput("the command is longer than %d bytes", maxCommand).Then("select jobs with --where")
	}
	args, err := shlex.Split(line, true)
	switch {
	case err != nil:
		return 0, problem.BadInput("the command has an unclosed quote or ends in a backslash")
	case len(args) > 0:
		return s.handlers.Command(ctx, streams, args), nil
	case !hasTerminal:
		return 0, problem.BadInput("the console needs a terminal, and there is no shell").Then("use ssh -t, or give a command such as status")
	}
	return 0, s.handlers.Screen(ctx, streams, terminal)
}

var terminalVariables = []string{"COLORTERM", "NO_COLOR", "TERM_PROGRAM", "LANG", "LC_ALL", "LC_CTYPE"}

func terminalOf(session ssh.Session) (Terminal, bool) {
	pty, windows, ok := session.Pty()
	if !ok {
		return Terminal{}, false
	}
	// The library stops serving the session until each change of size is taken from it.
	resized := make(chan Size, 1)
	go func() {
		for window := range windows {
			select {
			case <-resized:
			default:
			}
			resized <- sizeOf(window)
		}
	}()
	environ := slices.DeleteFunc(session.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !slices.Contains(terminalVariables, name)
	})
	return Terminal{Environ: append(environ, "TERM="+pty.Term), Size: sizeOf(pty.Window), Resized: resized}, true
}

// wait starts the clock on a client, and returns the function that stops it. Only waiting
// for the client counts as idle: a screen that redraws itself does, and a command at work does not.
func (s *Server) wait(c *client) (stop func() bool) {
	return time.AfterFunc(s.idle, func() { c.dismiss(s.errIdle()) }).Stop
}

type input struct {
	server *Server
	client *client
	from   io.Reader
}

// Read checks the key before it hands anything over, so that nothing typed after its removal counts.
func (in input) Read(p []byte) (int, error) {
	defer in.server.wait(in.client)()
	n, err := in.from.Read(p)
	if in.server.review(in.client); in.client.ctx.Err() != nil {
		return 0, context.Cause(in.client.ctx)
	}
	return n, err
}

type output struct {
	server *Server
	client *client
	to     io.Writer
}

func (out output) Write(p []byte) (int, error) {
	defer out.server.wait(out.client)()
	return out.to.Write(p)
}
