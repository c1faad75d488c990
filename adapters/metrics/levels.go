package metrics

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/watch"
)

// levels are the gauges: how things stand in the latest snapshot.
type levels struct {
	up, depth, jobs, held, heldAge, waitingAge *prometheus.GaugeVec
	targetUp, breakerOpen, paused              *prometheus.GaugeVec
	workers, findings                          prometheus.Gauge

	blockers labelValues
	queues   map[string]*memory
}

// memory is what the gauges need to know of a queue's past.
type memory struct {
	// held keeps the blockers that have gone, so that they read zero.
	held                    map[string]int
	heldSince, waitingSince time.Time
}

func newLevels(declare instruments) *levels {
	return &levels{
		up:          declare.gauges("queue_up", "Whether the latest poll of the queue succeeded. If not, its other gauges are stale.", "queue"),
		depth:       declare.gauges("queue_depth", "Jobs that are queued or retrying.", "queue"),
		jobs:        declare.gauges("jobs", "Jobs by state.", "queue", "state"),
		held:        declare.gauges("held_jobs", "Jobs in doubt, by blocker code.", "queue", "blocker"),
		heldAge:     declare.gauges("held_oldest_age_seconds", "The age of the oldest held job.", "queue"),
		waitingAge:  declare.gauges("waiting_oldest_age_seconds", "The age of the oldest queued or retrying job.", "queue"),
		targetUp:    declare.gauges("target_up", "Whether the target answered its latest probe.", "target"),
		breakerOpen: declare.gauges("target_breaker_open", "Whether a worker's circuit breaker for the target is open.", "target"),
		paused:      declare.gauges("target_paused", "Whether an operator has paused the target.", "target"),
		workers:     declare.gauges("workers", "Engines with a recent heartbeat in the store.").WithLabelValues(),
		findings:    declare.gauges("findings", "Findings that no operator has dismissed.").WithLabelValues(),
		blockers:    labelValues{}, queues: map[string]*memory{},
	}
}

func (l *levels) set(s *watch.Snapshot) {
	for i := range s.Queues {
		q := &s.Queues[i]
		l.up.WithLabelValues(q.Name).Set(bit(!q.Stale && !q.ReadAt.IsZero()))
		if !q.ReadAt.IsZero() { // or zeros would pass for an empty queue
			l.setQueue(q, s.At)
		}
	}
	for _, target := range s.Targets {
		if !target.ProbedAt.IsZero() {
			l.targetUp.WithLabelValues(target.Name).Set(bit(target.Reachable))
		}
		l.breakerOpen.WithLabelValues(target.Name).Set(bit(target.Breaker == port.Open))
		l.paused.WithLabelValues(target.Name).Set(bit(target.Paused))
	}
	l.workers.Set(float64(len(s.Workers)))
	l.findings.Set(float64(len(s.Findings)))
}

func (l *levels) setQueue(q *watch.Queue, now time.Time) {
	m := l.queues[q.Name]
	if m == nil {
		m = &memory{held: map[string]int{string(job.CodeOutcomeUnknown): 0}}
		l.queues[q.Name] = m
	}
	l.depth.WithLabelValues(q.Name).Set(float64(q.Depth()))
	for _, state := range job.States {
		l.jobs.WithLabelValues(q.Name, string(state)).Set(float64(q.Counts[state]))
	}
	for _, group := range q.Groups {
		if group.State == job.Held {
			m.held[l.blockers.of(string(group.Code))] += group.Count
		}
	}
	for blocker, count := range m.held {
		l.held.WithLabelValues(q.Name, blocker).Set(float64(count))
		m.held[blocker] = 0
	}
	l.heldAge.WithLabelValues(q.Name).Set(oldestAge(q, &m.heldSince, now, job.Held))
	l.waitingAge.WithLabelValues(q.Name).Set(oldestAge(q, &m.waitingSince, now, job.Queued, job.Retrying))
}

// oldestAge is zero with no such job. If the source keeps no times, it counts from when one was first seen.
func oldestAge(q *watch.Queue, firstSeen *time.Time, now time.Time, states ...job.State) float64 {
	if q.Count(states...) == 0 {
		*firstSeen = time.Time{}
		return 0
	}
	*firstSeen = job.Earliest(*firstSeen, now)
	var oldest time.Time
	for _, group := range q.Groups {
		if slices.Contains(states, group.State) {
			oldest = job.Earliest(oldest, group.Oldest)
		}
	}
	if oldest.IsZero() {
		oldest = *firstSeen
	}
	return max(now.Sub(oldest), 0).Seconds()
}

func bit(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
