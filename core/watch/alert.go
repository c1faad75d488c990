package watch

import (
	"fmt"
	"slices"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
)

// Thresholds says when alerts fire. A zero turns its alert off.
type Thresholds struct {
	Depth       int           // waiting jobs, at or above which depth is high
	DepthFor    time.Duration // how long it must stay so
	DeadLetters int           // jobs that became dead or held in five minutes
	Retries     float64       // failed attempts a minute
	HeldAge     time.Duration
	NoProgress  time.Duration // while jobs are waiting
}

// DefaultThresholds suits a queue that is usually near empty.
var DefaultThresholds = Thresholds{Depth: 1000, DepthFor: 5 * time.Minute, DeadLetters: 1, Retries: 30, HeldAge: time.Hour, NoProgress: 5 * time.Minute}

// Alert is a threshold that a queue is past.
type Alert struct {
	Queue   string `json:"queue"`
	Name    string `json:"name"`
	Summary string `json:"summary"`
	Next    string `json:"next"`
}

// stopped is how many jobs became dead or held within a span.
type stopped struct {
	jobs int
	span time.Duration
}

func (t Thresholds) check(q *Queue, h *history, counted stopped) []Alert {
	var alerts []Alert
	fire := func(name, next, format string, args ...any) {
		alerts = append(alerts, Alert{Queue: q.Name, Name: name, Summary: fmt.Sprintf(format, args...), Next: next})
	}
	if q.ReadAt.IsZero() {
		return nil
	}
	if t.Depth > 0 && t.deep(q, h) {
		fire("depth", "Check that the target is reachable and the worker is healthy.", "%s jobs are waiting", text.Number(q.Depth()))
	}
	recent := stopped{jobs: h.Latest.Failed - h.covering(flowSpan)[0].Failed, span: max(q.Flow.Span, SampleInterval)}
	if counted.jobs > recent.jobs {
		recent = counted
	}
	if t.DeadLetters > 0 && recent.jobs >= t.DeadLetters && h.Latest.Held+h.Latest.Dead > 0 {
		fire("dead_letters", "Find their cause, fix it, then read back or requeue.", "%s more dead or held in the last %s", text.Number(recent.jobs), Span(recent.span))
	}
	// Over a short span, a few retries would read as a high rate.
	if t.Retries > 0 && q.Flow.Retries*min(q.Flow.Span.Minutes(), 1) >= t.Retries {
		fire("retries", "The target is degraded. Check its breaker and any mirror.", "%.0f failed attempts a minute", q.Flow.Retries)
	}
	if age := q.ReadAt.Sub(oldest(q, h.HeldSince, job.Held)); t.HeldAge > 0 && q.Counts[job.Held] > 0 && age >= t.HeldAge {
		fire("held_age", "Read the held jobs back.", "the oldest held job is %s old", Span(age))
	}
	lastSign := slices.MaxFunc([]time.Time{q.LastProgress, h.MovedAt, oldest(q, h.WaitingSince, job.Queued, job.Retrying)}, time.Time.Compare)
	if idle := q.ReadAt.Sub(lastSign); t.NoProgress > 0 && q.Depth() > 0 && idle >= t.NoProgress {
		fire("no_progress", "Check that the queue's worker is running.", "no worker progress for %s", Span(idle))
	}
	return alerts
}

// deep reports sustained depth. With too little history, the age of the oldest waiting job stands in for it.
func (t Thresholds) deep(q *Queue, h *history) bool {
	samples := h.covering(t.DepthFor)
	if q.Depth() < t.Depth || t.DepthFor > 0 && slices.ContainsFunc(samples, func(s Sample) bool { return s.Depth < t.Depth }) {
		return false
	}
	return q.ReadAt.Sub(samples[0].At) >= t.DepthFor || h.Latest.Wait >= t.DepthFor
}

// oldest returns when the oldest job in the states was made or, if the source keeps no times, first seen.
func oldest(q *Queue, firstSeen time.Time, states ...job.State) time.Time {
	var known []time.Time
	for _, group := range q.Groups {
		if slices.Contains(states, group.State) && !group.Oldest.IsZero() {
			known = append(known, group.Oldest)
		}
	}
	if len(known) == 0 {
		return firstSeen
	}
	return slices.MinFunc(known, time.Time.Compare)
}

// Span writes a duration in its one largest unit, such as "47m".
func Span(d time.Duration) string {
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%ds", int(max(d, 0).Seconds()))
	case d < time.Hour:
		return fmt.Sprintf("%dm", int(d.Minutes()))
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh", int(d.Hours()))
	}
	return fmt.Sprintf("%dd", int(d.Hours()/24))
}
