// Package console is the one facade behind the screen, the command line, SSH and HTTP.
package console

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/engine"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/queues"
	"github.com/indoubt/indoubt/core/reverify"
	"github.com/indoubt/indoubt/core/watch"
)

// Options describes an installation.
type Options struct {
	Name       string // such as "prod-eu"; may be empty
	Production bool   // every confirmation then carries a banner
	ReadOnly   bool
	TwoAdmins  bool

	Store    port.Store
	Targets  port.Targets
	Attached []port.Attached

	Poll         time.Duration
	Thresholds   watch.Thresholds
	Verification reverify.Policy
	Log          *slog.Logger
}

// System is what all operators of one process share, including its pollers.
type System struct {
	options  Options
	queues   *queues.Set
	watcher  *watch.Watcher
	verifier *reverify.Verifier
	reads    sharedReads
}

// NewSystem does no I/O.
func NewSystem(o Options) *System {
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	set := queues.New(o.Store, o.Targets, o.Attached)
	watcher := watch.New(watch.Options{Store: o.Store, Targets: o.Targets, Queues: set, Thresholds: o.Thresholds, Interval: o.Poll, ReadOnly: o.ReadOnly})
	return &System{
		options: o, queues: set, watcher: watcher, reads: sharedReads{lifetime: watcher.Interval},
		verifier: &reverify.Verifier{Store: o.Store, Targets: o.Targets, Queues: set},
	}
}

// Watch keeps snapshots fresh, and watches cleared jobs, until ctx ends. It sends nothing.
func (s *System) Watch(ctx context.Context) {
	var running sync.WaitGroup
	if !s.options.ReadOnly && len(s.options.Attached) > 0 {
		running.Go(func() {
			engine.New(engine.Options{Store: s.options.Store, Targets: s.options.Targets}).WatchCleared(ctx)
		})
		running.Go(func() { s.KeepCleared(ctx) })
	}
	s.reads.enabled.Store(true)
	defer s.reads.enabled.Store(false)
	s.watcher.Run(ctx)
	running.Wait()
}

// keepInterval is how often clears that were cut off are looked for, and how long one look may take.
const keepInterval = 10 * time.Second

// KeepCleared repeats FinishClears until ctx ends.
func (s *System) KeepCleared(ctx context.Context) {
	for ctx.Err() == nil {
		s.FinishClears(ctx)
		select {
		case <-ctx.Done():
		case <-time.After(keepInterval):
		}
	}
}

// FinishClears keeps each job that its source deleted for a clear-job which was then cut off. Until it is kept, nothing watches it.
func (s *System) FinishClears(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, keepInterval)
	defer cancel()
	_ = s.queues.KeepCleared(ctx) // what is left is tried again, and a queue that is down shows as stale
}

// Verifier is for running verifications on a schedule, and for observing them.
func (s *System) Verifier() *reverify.Verifier { return s.verifier }

// Session says who is at a console.
type Session struct {
	Actor    job.Actor
	Remote   bool // over SSH or HTTP
	ReadOnly bool // even if the system is not
}

// Console returns one operator's view of the system.
func (s *System) Console(session Session) *Console {
	o := s.options
	return &Console{system: s, gate: &action.Gate{
		Store: o.Store, Targets: o.Targets, Queues: s.queues, Log: o.Log,
		Actor: session.Actor, Remote: session.Remote, ReadOnly: o.ReadOnly || session.ReadOnly, TwoAdmins: o.TwoAdmins,
	}}
}
