package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/indoubt/indoubt/cmd/internal/cli"
	"github.com/indoubt/indoubt/core/problem"
)

const usage = `indoubt-demo runs indoubt on a sandbox: a witness, a Rekor log, a chain, a TRACE
journal and a stand-in for a DKG daemon, all on loopback. Its held jobs have
really lost their acknowledgements. Quitting removes everything.

Usage:
  indoubt-demo [--postgres DSN]              open the console
  indoubt-demo [--postgres DSN] COMMAND...   run one indoubt command
  indoubt-demo [--postgres DSN] --headless   print a configuration's path, and serve until stopped

Flags:
  --headless       for use from another shell, with indoubt --config PATH
  --postgres DSN   also create a Stella table in that database, and drop it at the end
`

// Main runs the process's command line, and returns its exit status.
func Main() int {
	ctx, stop := cli.SignalContext()
	defer stop()
	streams := cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}
	status, err := run(ctx, os.Args[1:], streams)
	if err != nil {
		return cli.Report(streams.Err, err)
	}
	return status
}

type options struct {
	headless bool
	postgres string
	rest     []string // for indoubt
}

func parse(args []string) (o options, err error) {
	for i := 0; i < len(args); i++ {
		switch name, value, joined := strings.Cut(args[i], "="); {
		case args[i] == "--headless":
			o.headless = true
		case name == "--postgres":
			if !joined && i+1 < len(args) {
				i++
				value = args[i]
			}
			if o.postgres = value; value == "" {
				return o, problem.BadInput("--postgres needs a DSN")
			}
		default:
			o.rest = append(o.rest, args[i])
		}
	}
	if o.headless && len(o.rest) > 0 {
		err = problem.BadInput("--headless takes no command or other flag").Then("see `indoubt-demo --help`")
	}
	return o, err
}

func run(ctx context.Context, args []string, streams cli.Streams) (status int, err error) {
	o, err := parse(args)
	switch {
	case err != nil:
		return 0, err
	case len(o.rest) == 1 && slices.Contains([]string{"-h", "--help", "help"}, o.rest[0]):
		_, err = fmt.Fprint(streams.Out, usage)
		return 0, err
	case len(o.rest) > 0 && slices.Contains([]string{"version", "--version", "help", "completion"}, o.rest[0]):
		return cli.Run(ctx, o.rest, streams), nil
	case len(o.rest) == 0 && !o.headless && !cli.IsTerminal(streams.Out):
		return 0, problem.BadInput("the console needs a terminal, and standard output is not one").Then("run `indoubt-demo --headless` or `indoubt-demo status`")
	}
	d, err := Start(ctx, o.postgres)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	if !o.headless {
		return cli.Run(ctx, append([]string{"--config", d.Config}, o.rest...), streams), nil
	}
	if _, err = fmt.Fprintln(streams.Out, d.Config); err == nil {
		<-ctx.Done()
	}
	return 0, err
}
