package watch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/queues"
	"github.com/indoubt/indoubt/core/text"
)

const (
	pollTimeout   = 30 * time.Second
	probeInterval = 15 * time.Second
	probeTimeout  = 5 * time.Second
	saveInterval  = 30 * time.Second
	kindHistory   = "history"
)

// Options configures a watcher.
type Options struct {
	Store      port.Store
	Targets    port.Targets
	Queues     *queues.Set
	Thresholds Thresholds
	Interval   time.Duration // between polls; the default is a second
	// ReadOnly keeps it from saving history, and from holding jobs whose lease has expired.
	ReadOnly bool
}

// Watcher keeps a snapshot fresh. Each queue and target has its own poller, so that one which hangs delays no other.
type Watcher struct {
	Options

	mu          sync.Mutex
	started     time.Time
	queues      []*queueState
	targets     []Target
	team        Team
	snapshot    *Snapshot // nil once something in it has changed
	subscribers map[chan struct{}]bool
}

type queueState struct {
	source  *port.Attached
	nudge   chan struct{}
	summary job.Summary
	readAt  time.Time
	err     error
	history history
	// stopped is counted by a one-shot poll, which has not watched the jobs arrive.
	stopped stopped
	loaded  bool
	savedAt time.Time
	// earlier holds the causes' counts, about a minute apart, back to flowSpan.
	earlier []causeCounts
}

type causeCounts struct {
	at     time.Time
	counts map[job.GroupKey]int
}

// New returns a watcher that has read nothing yet.
func New(o Options) *Watcher {
	o.Interval = cmp.Or(o.Interval, time.Second)
	w := &Watcher{Options: o, started: o.Store.Now(), subscribers: map[chan struct{}]bool{}}
	for _, source := range o.Queues.All() {
		w.queues = append(w.queues, &queueState{source: source, nudge: make(chan struct{}, 1)})
	}
	for _, target := range o.Targets.All {
		w.targets = append(w.targets, Target{Name: target.Name, Kind: target.Kind})
	}
	return w
}

// Run polls until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	w.each(false, func(interval time.Duration, nudge <-chan struct{}, poll func(context.Context)) {
		for ctx.Err() == nil {
			poll(ctx)
			select {
			case <-ctx.Done():
			case <-nudge:
			case <-time.After(interval):
			}
		}
	})
}

// Poll reads everything once, and returns the result. Waiting for one slow answer makes no other stale.
func (w *Watcher) Poll(ctx context.Context) *Snapshot {
	asked := w.Store.Now()
	w.each(true, func(_ time.Duration, _ <-chan struct{}, poll func(context.Context)) { poll(ctx) })
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.assemble(asked, w.Store.Now())
}

func (w *Watcher) each(once bool, run func(interval time.Duration, nudge <-chan struct{}, poll func(context.Context))) {
	var running sync.WaitGroup
	for _, q := range w.queues {
		running.Go(func() { run(w.Interval, q.nudge, func(ctx context.Context) { w.pollQueue(ctx, q, once) }) })
	}
	for i, target := range w.Targets.All {
		if prober, ok := target.Prover.(port.Prober); ok {
			running.Go(func() { run(probeInterval, nil, func(ctx context.Context) { w.probe(ctx, i, prober) }) })
		}
	}
	running.Wait()
}

// Nudge polls the queues now, as after an action.
func (w *Watcher) Nudge() {
	for _, q := range w.queues {
		signal(q.nudge)
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Updates signals after each poll, until ctx ends and the channel closes. Signals that are not taken merge.
func (w *Watcher) Updates(ctx context.Context) <-chan struct{} {
	updates := make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.subscribers[updates] = true
	context.AfterFunc(ctx, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.subscribers, updates)
		close(updates)
	})
	return updates
}

func (w *Watcher) update(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
	w.snapshot = nil
	for subscriber := range w.subscribers {
		signal(subscriber)
	}
}

func (w *Watcher) pollQueue(ctx context.Context, q *queueState, once bool) {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	var team Team
	var err error
	ours := q.source.Kind == job.NativeQueue
	if ours {
		team, err = w.ReadTeam(ctx)
	}
	var summary job.Summary
	if err == nil {
		summary, err = w.summarise(ctx, q.source)
	}
	if ours && err == nil && !w.ReadOnly && summary.Count(job.Sending) > 0 {
		// A failure here leaves the jobs as sending, which the next poll tries again.
		if held, _ := native.ExpireLeases(ctx, w.Store, w.Targets); len(held) > 0 {
			summary, err = w.summarise(ctx, q.source)
		}
	}
	past := w.recallHistory(ctx, q)
	var counted stopped
	if once && err == nil && w.Thresholds.DeadLetters > 0 && summary.Count(job.Held, job.Dead) > 0 {
		counted = w.countStopped(ctx, q.source, past.Latest.At)
	}
	var save []port.Doc
	w.update(func() {
		if q.err = err; err != nil {
			return
		}
		if ours {
			w.team = team
		}
		if !q.loaded {
			q.history, q.loaded = past, true
		}
		now := w.Store.Now()
		q.summary, q.readAt, q.stopped = summary, now, counted
		q.history.observe(&summary, now)
		q.rememberCauses(now)
		if !w.ReadOnly && now.Sub(q.savedAt) >= saveInterval {
			q.savedAt, save = now, []port.Doc{port.Doc{Kind: kindHistory, Key: q.source.Name, Version: port.AnyVersion}.With(q.history)}
		}
	})
	if save != nil {
		_, _ = w.Store.Commit(ctx, port.Batch{Docs: save}) // a gap in a chart is all that a failure costs
	}
}

// countStopped asks the queue for the jobs that became dead or held lately, or since anyone last looked.
func (w *Watcher) countStopped(ctx context.Context, source *port.Attached, lastLook time.Time) stopped {
	now, span := w.Store.Now(), flowSpan
	if !lastLook.IsZero() {
		span = max(span, now.Sub(lastLook))
	}
	// If the count fails, the history alone decides.
	jobs, _ := source.Queue.Count(ctx, query.Filter{}.WithStates(job.Held, job.Dead).WithTime(query.Idle, query.Less, span), now)
	return stopped{jobs, span}
}

// summarise adds the jobs kept from an attached queue to its own.
func (w *Watcher) summarise(ctx context.Context, source *port.Attached) (job.Summary, error) {
	summary, err := source.Queue.Summary(ctx)
	if kept := w.Queues.Source(source.Name, true); err == nil && kept != nil {
		ours, _ := kept.Queue.Summary(ctx) // if our store is down, the native queue shows it
		summary.Groups = slices.Concat(summary.Groups, ours.Groups)
	}
	return summary, err
}

func (w *Watcher) recallHistory(ctx context.Context, q *queueState) history {
	w.mu.Lock()
	known, loaded := q.history, q.loaded
	w.mu.Unlock()
	if loaded {
		return known
	}
	remembered, _, _ := port.Read[history](ctx, w.Store, kindHistory, q.source.Name) // without it, the charts start empty
	return remembered
}

// ReadTeam reads that part of a snapshot alone, afresh.
func (w *Watcher) ReadTeam(ctx context.Context) (Team, error) {
	var team Team
	var errs [4]error
	team.Workers, errs[0] = port.ReadAll[port.Worker](ctx, w.Store, port.KindWorker, "")
	team.Findings, errs[1] = port.ReadAll[job.Finding](ctx, w.Store, port.KindFinding, "")
	team.Runs, errs[2] = port.ReadAll[job.Run](ctx, w.Store, port.KindRun, "")
	team.Pauses, errs[3] = port.ReadAll[port.Pause](ctx, w.Store, port.KindPause, "")
	now := w.Store.Now()
	team.Workers = slices.DeleteFunc(team.Workers, func(worker port.Worker) bool { return !worker.Live(now) })
	slices.SortStableFunc(team.Findings, func(a, b job.Finding) int { return b.At.Compare(a.At) })
	for i := range team.Runs {
		team.Runs[i].Status = team.Runs[i].StatusAt(now)
	}
	return team, cmp.Or(errs[:]...)
}

func (w *Watcher) probe(ctx context.Context, i int, prober port.Prober) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	started := time.Now()
	err := prober.Probe(ctx)
	if errors.Is(ctx.Err(), context.Canceled) {
		return
	}
	took, now := time.Since(started), w.Store.Now()
	w.update(func() {
		t := &w.targets[i]
		t.ProbedAt, t.Reachable, t.Latency, t.Error = now, err == nil, took, text.Error(err)
		t.DownSince = since(t.DownSince, err != nil, now)
	})
}

func (q *queueState) rememberCauses(now time.Time) {
	if len(q.earlier) > 0 && now.Sub(q.earlier[len(q.earlier)-1].at) < time.Minute {
		return
	}
	counts := map[job.GroupKey]int{}
	for _, group := range q.summary.Groups {
		counts[group.GroupKey] += group.Count
	}
	q.earlier = append(slices.DeleteFunc(q.earlier, func(c causeCounts) bool { return now.Sub(c.at) > flowSpan }), causeCounts{now, counts})
}
