// Package engine sends native jobs, and keeps checking those in doubt.
// Any number of engines may share a store.
package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/reconcile"
	"github.com/indoubt/indoubt/core/text"
)

// Options configures an engine.
type Options struct {
	Store   port.Store
	Targets port.Targets
	Log     *slog.Logger
	// Name tells operators which worker this is, such as by host and process id.
	Name      string
	Retention Retention
	// Poll is the longest that a due job waits unnoticed. The default is a quarter of a second.
	Poll  time.Duration
	Hooks Hooks
}

// Hooks report what the engine has committed, for metrics. Each may be nil, and must be quick.
type Hooks struct {
	// Attempted is called for each write-ahead, with how long the job had waited since its last change.
	Attempted func(r *job.Record, waited time.Duration)
	// Moved is called for each change of state, except those that a Driver makes.
	Moved func(r *job.Record)
}

// Engine runs every target.
type Engine struct {
	Options
	id         string
	reconciler reconcile.Reconciler
	routes     []*route
	// broken has the error of a task that keeps failing, for a drain to give up on.
	broken   chan error
	lastMove atomic.Int64 // when a job last changed state, in Unix milliseconds
}

// route is one target with the engine's own state about it.
type route struct {
	*port.Target
	engine  *Engine
	breaker breaker

	mu        sync.Mutex
	trouble   string    // why the last try to reach it failed
	troubles  int       // such failures in a row
	misset    bool      // the last of them lay with a setting, which no wait corrects
	notBefore time.Time // when to try again
	open      int       // what a driver's last pass left open
	behind    error     // why, as a sentinel, it refuses this store
	// When the check under way fell due, of native jobs and of kept ones.
	checking, checkingKept time.Time
}

// New returns an engine. It does nothing until Run, Drain or Pass.
func New(o Options) *Engine {
	o.Poll = cmp.Or(o.Poll, 250*time.Millisecond)
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	e := &Engine{Options: o, id: token(), reconciler: reconcile.Reconciler{Store: o.Store, Targets: o.Targets}, broken: make(chan error, 1)}
	for _, target := range o.Targets.All {
		e.routes = append(e.routes, &route{Target: target, engine: e, breaker: breaker{rule: target.Breaker}})
	}
	return e
}

func token() string { return strings.ToLower(rand.Text()[:8]) }

// A task does one bounded piece of work, and returns how many jobs it handled.
type task struct {
	name string
	run  func(context.Context) (int, error)
}

// sendersPerTarget lets one batch be committed while the next is on the wire.
const sendersPerTarget = 2

func (e *Engine) tasks(senders int) []task {
	tasks := []task{{"expiring leases", e.expire}}
	for _, r := range e.routes {
		if r.Driver != nil {
			tasks = append(tasks, task{"driving " + r.Name, r.drive})
		} else if r.Sender != nil {
			for n := range senders {
				tasks = append(tasks, task{"sending to " + r.Name, func(ctx context.Context) (int, error) { return r.send(ctx, n == 0) }})
			}
			tasks = append(tasks, task{"checking " + r.Name, r.check})
		}
		tasks = append(tasks, task{"watching cleared jobs of " + r.Name, r.checkKept})
	}
	return tasks
}

// Pass runs every task once, in turn, and returns how many jobs they handled.
// It is the engine without goroutines or waiting, for simulations and tests.
func (e *Engine) Pass(ctx context.Context) (int, error) {
	handled := 0
	var errs []error
	for _, t := range e.tasks(1) {
		n, err := t.run(ctx)
		handled, errs = handled+n, append(errs, err)
	}
	return handled, errors.Join(errs...)
}

// Run works until ctx ends, then waits for what is in flight. Failures are logged and tried again,
// except port.ErrStoreRetired, which it returns.
func (e *Engine) Run(ctx context.Context) error {
	if err := e.prepareToRun(ctx, math.MaxInt); err != nil {
		return err
	}
	return e.run(ctx)
}

// prepareToRun makes sure, in at most so many tries, that the store is not from a backup.
func (e *Engine) prepareToRun(ctx context.Context, tries int) error {
	e.warnOfStrays(ctx)
	for ; ctx.Err() == nil; tries-- {
		err := e.askSentinels(ctx)
		if err == nil || ctx.Err() != nil {
			break
		} else if tries == 1 || errors.Is(err, port.ErrStoreRetired) {
			return err
		}
		e.Log.Error("nothing is sent until the store has been checked", "error", text.Error(err))
		sleep(ctx, time.Second, nil)
	}
	return nil
}

func (e *Engine) run(ctx context.Context) error {
	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error { return e.beat(ctx) })
	running.Go(func() error { return e.repeat(ctx, task{"sweeping", e.Sweep}, time.Hour, nil) })
	var wakeups []chan struct{}
	for _, t := range e.tasks(sendersPerTarget) {
		wake := make(chan struct{}, 1)
		wakeups = append(wakeups, wake)
		running.Go(func() error { return e.repeat(ctx, t, e.Poll, wake) })
	}
	for hints := e.Store.Wakeups(ctx); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-hints:
			for _, wake := range wakeups {
				select {
				case wake <- struct{}{}:
				default:
				}
			}
		}
	}
	return running.Wait()
}

// repeat runs a task back to back while it finds work, and otherwise at intervals.
func (e *Engine) repeat(ctx context.Context, t task, interval time.Duration, wake <-chan struct{}) error {
	var lastFailure string
	failures := 0
	for ctx.Err() == nil {
		handled, err := t.run(ctx)
		if errors.Is(err, port.ErrStoreRetired) {
			return err
		}
		if failure := text.Fold(text.Error(err)); failure != lastFailure && ctx.Err() == nil {
			if lastFailure = failure; err != nil {
				e.Log.Error(t.name+" failed; it will be tried again", "error", text.Error(err))
			} else {
				e.Log.Info(t.name + " works again")
			}
		}
		if err != nil {
			failures++
			e.failed(failures, err)
			sleep(ctx, max(interval, time.Second), nil)
		} else if failures = 0; handled == 0 {
			sleep(ctx, interval, wake)
		}
	}
	return nil
}

// targetError is a failure of one target, which does not keep the others from draining.
type targetError struct{ error }

func (e targetError) Unwrap() error { return e.error }

// failed tells a drain once the same work has failed too often in a row.
func (e *Engine) failed(inARow int, err error) {
	if inARow >= patience && !errors.As(err, &targetError{}) {
		select {
		case e.broken <- err:
		default:
		}
	}
}

func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(d):
	}
}

func (e *Engine) expire(ctx context.Context) (int, error) {
	held, err := native.ExpireLeases(ctx, e.Store, e.Targets)
	for i := range held {
		e.moved(&held[i], job.Sending)
	}
	return len(held), err
}

func (e *Engine) moved(r *job.Record, from job.State) {
	if r.State == from {
		return
	}
	e.lastMove.Store(e.Store.Now().UnixMilli())
	if r.State == job.Held || r.State == job.Dead {
		e.Log.Warn("job "+string(r.State), "job", r.ID, "target", r.Subject.Target, "blocker", r.GroupKey().Code, "error", r.Error)
	}
	if e.Hooks.Moved != nil {
		e.Hooks.Moved(r)
	}
}

func (r *route) drive(ctx context.Context) (int, error) {
	activity, err := r.Driver.Pass(ctx)
	r.note(err)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.open = activity.Open; err != nil {
		err = targetError{err}
	}
	return activity.Moved, err
}

// note records how a try to reach the target went, and reports whether that is news.
func (r *route) note(err error) (changed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	changed = text.Fold(r.trouble) != text.Fold(text.Error(err))
	r.misset = problem.KindOf(err) == problem.KindBadInput
	if r.trouble = text.Error(err); err == nil {
		r.troubles, r.notBefore = 0, time.Time{}
	} else {
		r.troubles, r.notBefore = r.troubles+1, r.engine.Store.Now().Add(r.Retry.Initial)
	}
	return changed
}

// beat tells consoles that this engine is running, and withdraws that when it stops.
func (e *Engine) beat(ctx context.Context) error {
	worker := port.Worker{ID: e.id, Name: e.Name, Started: e.Store.Now(), Targets: map[string]port.SendHealth{}}
	doc := port.Doc{Kind: port.KindWorker, Key: e.id, Version: port.AnyVersion}
	err := e.repeat(ctx, task{"the heartbeat", func(ctx context.Context) (int, error) {
		worker.Seen = e.Store.Now()
		for _, r := range e.routes {
			r.mu.Lock()
			worker.Targets[r.Name] = port.SendHealth{Breaker: r.breaker.state(worker.Seen), Error: r.trouble}
			r.mu.Unlock()
		}
		_, err := e.Store.Commit(ctx, port.Batch{Docs: []port.Doc{doc.With(worker)}})
		return 0, err
	}}, port.HeartbeatInterval, nil)
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), port.HeartbeatInterval)
	defer cancel()
	_, _ = e.Store.Commit(last, port.Batch{Docs: []port.Doc{doc}}) // left behind, it goes stale by itself
	return err
}
