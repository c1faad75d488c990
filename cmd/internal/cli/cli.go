// Package cli is the command line. It parses, prints and prompts; every rule is in core.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"os/user"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/indoubt/indoubt/adapters/config"
	"github.com/indoubt/indoubt/cmd/internal/wiring"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/text"
)

// Streams are a command's standard input, output and error.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// Main runs the process's own command line, and returns its exit status.
func Main() int {
	ctx, stop := SignalContext()
	defer stop()
	return Run(ctx, os.Args[1:], Streams{os.Stdin, os.Stdout, os.Stderr})
}

// SignalContext ends at the first interrupt, termination or hang-up. A second one kills the process.
func SignalContext() (context.Context, context.CancelFunc) {
	signal.Ignore(syscall.SIGPIPE) // a reader that has gone must not cut an action off between two writes
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// Run runs one command line for the local user, and returns its exit status.
func Run(ctx context.Context, args []string, streams Streams) int {
	return (&invocation{Streams: streams}).execute(ctx, args)
}

// runRemote runs one command line for an operator who has no account on this machine. It opens and closes
// nothing, and refuses every command and flag that would touch a file, an endpoint or the installation.
func runRemote(ctx context.Context, system *console.System, actor job.Actor, args []string, streams Streams) int {
	return (&invocation{Streams: streams, remote: &remote{system, actor}}).execute(ctx, args)
}

type remote struct {
	system *console.System
	actor  job.Actor
}

// invocation is one run of one command.
type invocation struct {
	Streams
	remote *remote

	configFile string
	queue      string
	attach     []string
	readOnly   bool
	json       bool

	out          *printer
	log          *slog.Logger
	prompts      *prompter
	installation *wiring.Installation // once a local command has opened it
	started      bool                 // the command line was understood
}

func (v *invocation) execute(ctx context.Context, args []string) int {
	v.out = newPrinter(v.Out)
	root := v.root()
	root.SetArgs(append([]string{}, args...)) // nil would make cobra read os.Args
	root.SetIn(v.In)
	root.SetOut(v.out)
	root.SetErr(v.Err)
	command, err := root.ExecuteContextC(ctx)
	if err != nil && !v.started {
		err = usageFault(command, err)
	}
	if flushErr := v.out.Flush(); err == nil {
		err = flushErr
	}
	if v.installation != nil {
		err = errors.Join(err, v.installation.Close())
	}
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		err = problem.Refused("stopped")
	}
	return Report(v.Err, err)
}

// usageFault puts cobra's complaint, and the commands that it suggests, on one line.
func usageFault(command *cobra.Command, err error) error {
	complaint, suggested, found := strings.Cut(err.Error(), "Did you mean this?")
	fault := problem.BadInput("%s", strings.TrimSpace(complaint))
	if found {
		return fault.Then("try %s, or see `%s --help`", strings.Join(strings.Fields(suggested), " or "), command.CommandPath())
	}
	return fault.Then("see `%s --help`", command.CommandPath())
}

// Report prints an error as the program's last words, and returns its exit status.
func Report(w io.Writer, err error) int {
	for line := range strings.Lines(text.Redact(err.Error())) {
		fmt.Fprintln(w, "indoubt:", text.Line(strings.TrimSpace(line)))
	}
	return int(problem.KindOf(err))
}

// say writes a remark to standard error, after whatever has been printed so far.
func (v *invocation) say(format string, args ...any) {
	_ = v.out.Flush() // the error stays with the printer
	fmt.Fprintln(v.Err, text.Line(fmt.Sprintf(format, args...)))
}

func (v *invocation) loadConfig() (*config.File, error) {
	return config.Load(config.Locate(v.configFile))
}

func (v *invocation) open(ctx context.Context) (*wiring.Installation, error) {
	file, err := v.loadConfig()
	if err == nil {
		v.installation, err = wiring.Open(ctx, file, wiring.Options{Attach: v.attach, Only: v.queue, ReadOnly: v.readOnly, Log: v.log})
	}
	return v.installation, err
}

// console opens the installation, unless the operator is remote, and checks that --queue names one of its queues.
func (v *invocation) console(ctx context.Context) (*console.Console, error) {
	var c *console.Console
	if v.remote != nil {
		c = v.remote.system.Console(console.Session{Actor: v.remote.actor, Remote: true, ReadOnly: v.readOnly})
	} else if in, err := v.open(ctx); err != nil {
		return nil, err
	} else {
		c = in.System.Console(console.Session{Actor: localActor()})
	}
	_, err := c.ParseFilter(v.scope().String())
	return c, err
}

// scope narrows a command to the queue that --queue names.
func (v *invocation) scope() query.Filter {
	if v.queue == "" {
		return nil
	}
	return query.Filter{}.With(query.Queue, v.queue)
}

func (v *invocation) inScope(queue string) bool { return v.scope().Admits(query.Queue, queue) }

// filter joins every --where with --queue.
func (v *invocation) filter(c *console.Console, where []string) (query.Filter, error) {
	filter := v.scope()
	for _, part := range where {
		terms, err := c.ParseFilter(part)
		if err != nil {
			return nil, err
		}
		filter = append(filter, terms...)
	}
	return filter, nil
}

// findAll resolves every id before anything is done with any.
func (v *invocation) findAll(ctx context.Context, c *console.Console, ids []string) ([]job.Job, error) {
	jobs := make([]job.Job, len(ids))
	for i, id := range ids {
		var err error
		if jobs[i], err = c.Find(ctx, v.scope(), id); err != nil {
			return nil, err
		}
	}
	return jobs, nil
}

// localActor is the user who runs the process. They can write to the store anyway, so they are an admin.
func localActor() job.Actor {
	name := fmt.Sprint("uid ", os.Getuid())
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	return job.Actor{Name: name, Role: job.Admin}
}

// mayWrite is the gate for the commands that write a file and have no console to ask.
func (v *invocation) mayWrite(what string) error {
	if v.readOnly {
		return problem.Refused("%s writes, and --read-only forbids that", what).Then("run it without --read-only")
	}
	return nil
}
