package watch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// Snapshot returns the latest view without waiting for anything.
func (w *Watcher) Snapshot() *Snapshot {
	w.mu.Lock()
	defer w.mu.Unlock()
	// It ages even when no poll returns, since that is when queues must be seen to go stale.
	if now := w.Store.Now(); w.snapshot == nil || now.Sub(w.snapshot.At) >= w.Interval {
		w.snapshot = w.assemble(now, now)
	}
	return w.snapshot
}

// assemble counts a queue as stale if it had been silent for too long when the snapshot was asked for.
func (w *Watcher) assemble(asked, now time.Time) *Snapshot {
	s := &Snapshot{At: now, Team: w.team, Causes: []Cause{}, Alerts: []Alert{}}
	for _, state := range w.queues {
		q := w.view(state, asked)
		s.Queues, s.Alerts = append(s.Queues, q), append(s.Alerts, w.Thresholds.check(&q, &state.history, state.stopped)...)
		for _, group := range q.Groups {
			if group.Count > 0 && !group.State.Finished() && (group.Code != "" || group.State == job.Held || group.State == job.Dead) {
				s.Causes = append(s.Causes, Cause{Queue: q.Name, Group: group, Trend: group.Count - state.earlier[0].counts[group.GroupKey]})
			}
		}
	}
	slices.SortFunc(s.Causes, func(a, b Cause) int {
		return cmp.Or(urgency[b.State]-urgency[a.State], b.Count-a.Count, strings.Compare(a.Queue, b.Queue),
			cmp.Compare(a.Code, b.Code), strings.Compare(a.Cause, b.Cause), strings.Compare(a.Target, b.Target))
	})
	for _, target := range w.targets {
		s.Targets = append(s.Targets, w.withWorkers(target))
	}
	return s
}

var urgency = map[job.State]int{job.Held: 2, job.Dead: 1}

func (w *Watcher) view(state *queueState, asked time.Time) Queue {
	q := Queue{
		Name: state.source.Name, Kind: state.source.Kind, ReadAt: state.readAt, Error: text.Error(state.err), ErrorKind: problem.KindOf(state.err),
		Summary: state.summary, Counts: map[job.State]int{}, Flow: state.history.flow(), History: state.history.Samples,
		Present: state.history.Latest,
	}
	lastNews := slices.MaxFunc([]time.Time{state.readAt, w.started}, time.Time.Compare)
	q.Stale = state.err != nil || asked.Sub(lastNews) > 2*w.Interval+3*time.Second
	for _, jobState := range job.States {
		q.Counts[jobState] = q.Count(jobState)
	}
	if q.Kind == job.NativeQueue && !q.ReadAt.IsZero() {
		q.Notices = slices.Concat(q.Notices, w.nativeNotices(&q))
	}
	return q
}

func (w *Watcher) nativeNotices(q *Queue) []job.Notice {
	var notices []job.Notice
	switch {
	case len(w.team.Workers) > 0:
	case q.Depth()+q.InFlight() > 0:
		notices = append(notices, job.Notice{Text: "No engine is running: start `indoubt serve` to send jobs.", Warning: true})
	case slices.ContainsFunc(q.Groups, w.engineWouldCheck):
		notices = append(notices, job.Notice{Text: "No engine is running: `indoubt serve` would keep checking held jobs."})
	}
	for _, target := range q.Strays(func(name string) bool { return w.Targets.Named(name) != nil }) {
		notices = append(notices, job.Notice{Text: fmt.Sprintf("Target %s has unfinished jobs, and is not in this configuration.", target), Warning: true})
	}
	return notices
}

func (w *Watcher) engineWouldCheck(g job.Group) bool {
	target := w.Targets.Named(g.Target)
	return g.State == job.Held && g.Count > 0 && target != nil && target.Watched
}

var severity = map[port.BreakerState]int{port.Closed: 1, port.HalfOpen: 2, port.Open: 3}

func (w *Watcher) withWorkers(t Target) Target {
	for _, worker := range w.team.Workers {
		health := worker.Targets[t.Name]
		if severity[health.Breaker] > severity[t.Breaker] {
			t.Breaker = health.Breaker
		}
		t.SendError = cmp.Or(t.SendError, health.Error)
	}
	t.Paused = slices.ContainsFunc(w.team.Pauses, func(p port.Pause) bool { return p.Target == t.Name && p.Wallet == "" })
	return t
}
