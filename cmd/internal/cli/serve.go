package cli

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/indoubt/indoubt/cmd/internal/wiring"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/text"
)

type serveFlags struct {
	drain, restored bool
	ssh, http       string
}

func (v *invocation) serve() *cobra.Command {
	var f serveFlags
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the engine, which sends native jobs",
		Long: `Send native jobs, keep checking those in doubt, and re-verify on schedule, until
stopped. A signal lets what is in flight finish. Any number of engines may share
a store. Logs go to standard error, as key=value pairs or, with --json, as JSON.
With --read-only no engine runs, and only --ssh and --http are served.`,
		Example: `  indoubt serve
  indoubt serve --drain
  indoubt serve --ssh :2222 --http 127.0.0.1:8080`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if f.drain || f.restored || f.ssh+f.http == "" {
				if err := v.mayWrite("the engine"); err != nil {
					return err
				}
			}
			v.log = v.newLogger()
			if _, err := v.console(command.Context()); err != nil {
				return err
			}
			in := v.installation
			if err := v.unlockWallets(command.Context(), in); err != nil {
				return err
			}
			return v.runEngine(command.Context(), in, f)
		},
	}
	flags := command.Flags()
	flags.BoolVar(&f.drain, "drain", false, "exit once nothing can move")
	flags.BoolVar(&f.restored, "restored", false, "the store came from a backup: first hold every unfinished job")
	flags.StringVar(&f.ssh, "ssh", "", "serve the console and commands over SSH on `ADDR`")
	flags.StringVar(&f.http, "http", "", "serve admission, health and metrics on `ADDR`")
	return command
}

func (v *invocation) newLogger() *slog.Logger {
	options := &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		switch value := a.Value.Any().(type) {
		case error:
			a.Value = slog.StringValue(text.Error(value))
		case string:
			a.Value = slog.StringValue(text.Line(value))
		}
		return a
	}}
	if v.json {
		return slog.New(slog.NewJSONHandler(v.Err, options))
	}
	return slog.New(slog.NewTextHandler(v.Err, options))
}

func (v *invocation) runEngine(ctx context.Context, in *wiring.Installation, f serveFlags) error {
	hooks, serveRemote, err := v.listen(in, f)
	if err != nil {
		return err
	}
	if in.ReadOnly {
		return serveRemote(ctx)
	}
	if err := in.Store.Writable(ctx); err != nil {
		return err
	}
	e := in.Engine(hooks)
	if f.restored {
		held, err := e.HoldUnfinished(ctx)
		if err != nil {
			return err
		}
		v.log.Warn("the store came from a backup, so its unfinished jobs are held", "jobs", held)
	}
	v.log.Info("engine started", "version", version(), "store", in.Store.String(), "targets", len(in.Targets.All))
	defer v.log.Info("engine stopped")
	if sending, _ := in.Store.Jobs(job.NativeQueue).Count(ctx, query.Filter{}.WithStates(job.Sending), in.Store.Now()); sending > 0 {
		v.log.Info("another worker has jobs in flight; if it has died, they are held once their leases end", "jobs", sending)
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	services, ctx := errgroup.WithContext(ctx)
	services.Go(func() error { return serveRemote(ctx) })
	if f.drain {
		services.Go(func() error {
			defer stop()
			defer v.logUnfinished(ctx, in)
			in.System.FinishClears(ctx)
			return cmp.Or(e.Drain(ctx), ctx.Err()) // a drain that was stopped is not done
		})
	} else {
		services.Go(func() error { return e.Run(ctx) })
		services.Go(func() error { in.System.KeepCleared(ctx); return nil })
		services.Go(func() error { return in.System.Verifier().RunOnSchedule(ctx, in.Config.Verification, v.log) })
	}
	return services.Wait()
}

// logUnfinished says what a drain leaves behind, since its exit status does not.
func (v *invocation) logUnfinished(ctx context.Context, in *wiring.Installation) {
	summary, _ := in.Store.Jobs(job.NativeQueue).Summary(ctx) // the drain reports a store that fails
	for _, g := range summary.Groups {
		if !g.State.Finished() {
			v.log.Warn("jobs are left unfinished", "target", g.Target, "state", string(g.State), "blocker", string(g.Code), "jobs", g.Count)
		}
	}
}
