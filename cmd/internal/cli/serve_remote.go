package cli

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/indoubt/indoubt/adapters/httpapi"
	"github.com/indoubt/indoubt/adapters/metrics"
	"github.com/indoubt/indoubt/adapters/sshd"
	"github.com/indoubt/indoubt/cmd/internal/wiring"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/engine"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui"
)

// A service runs until its context ends.
type service func(context.Context) error

func infallible(run func(context.Context)) service {
	return func(ctx context.Context) error {
		run(ctx)
		return nil
	}
}

// listen binds the addresses that --ssh and --http name. serve runs them, over one shared poller.
func (v *invocation) listen(in *wiring.Installation, f serveFlags) (hooks engine.Hooks, serve service, err error) {
	var services []service
	if f.http != "" {
		caller := in.System.Console(console.Session{Actor: job.Actor{Name: "http", Role: job.Operator}, Remote: true})
		instruments := metrics.New(caller, in.Targets)
		hooks, in.System.Verifier().Observe = instruments.Hooks(), instruments.Verified
		server, err := httpapi.Listen(f.http, in.HTTP, httpapi.Backend{Console: caller, Metrics: instruments, Ready: storeAnswers(in.Store)}, v.log)
		if err != nil {
			return hooks, nil, err
		}
		services = append(services, server.Serve, infallible(instruments.Follow))
	}
	if f.ssh != "" {
		server, err := v.listenSSH(in, f.ssh)
		if err != nil {
			return hooks, nil, err
		}
		services = append(services, server.Serve)
	}
	if len(services) > 0 {
		services = append(services, infallible(in.System.Watch))
	}
	return hooks, func(ctx context.Context) error {
		running, ctx := errgroup.WithContext(ctx)
		for _, run := range services {
			running.Go(func() error { return run(ctx) })
		}
		return running.Wait()
	}, nil
}

func storeAnswers(store port.Docs) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := store.ListDocs(ctx, port.KindPause, "")
		return err
	}
}

func (v *invocation) listenSSH(in *wiring.Installation, address string) (*sshd.Server, error) {
	theme, err := themes.Load(in.Config.Theme)
	if err != nil {
		return nil, err
	}
	return sshd.Listen(address, string(in.Config.Home), in.SSH, sshd.Handlers{
		// With no Setup and no Export, the screen has no way to a file or a new endpoint.
		Screen: func(ctx context.Context, s sshd.Session, t sshd.Terminal) error {
			return tui.Run(ctx, tui.Options{
				Console: in.System.Console(console.Session{Actor: s.Actor, Remote: true}), Theme: theme, ASCII: in.Config.ASCII,
				Input: s.In, Output: s.Out, Environ: t.Environ, Size: t.Size, Resized: t.Resized,
			})
		},
		Command: func(ctx context.Context, s sshd.Session, args []string) int {
			return runRemote(ctx, in.System, s.Actor, args, Streams{s.In, s.Out, s.Err})
		},
	}, v.log)
}
