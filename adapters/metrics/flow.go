package metrics

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/watch"
)

const (
	// lastAttempt labels that attempt and all later ones.
	lastAttempt    = 10
	unknownAttempt = "unknown"
)

// flow counts jobs as they move. The engine reports each move of the jobs that it sends.
// The rest, in attached queues or run by a driver, are counted from the changes between two polls.
type flow struct {
	statuses, retries, deadLetters *prometheus.CounterVec
	waits                          *prometheus.HistogramVec

	reported map[string]bool // the native targets whose moves the engine reports
	targets  labelValues
	previous map[string]*poll // by queue
}

// poll is the part of a queue that the engine does not report, as one poll found it.
type poll struct {
	counts   map[place]int
	failures map[string]int // by target
	waiting  int
	oldest   time.Time // of the waiting jobs
}

type place struct {
	target string
	state  job.State
}

func newFlow(declare instruments, targets port.Targets) *flow {
	f := &flow{
		statuses:    declare.counters("submission_status_total", "Jobs that entered a state.", "queue", "target", "status"),
		retries:     declare.counters("retry_attempts_total", "Attempts after a job's first.", "queue", "target", "attempt"),
		deadLetters: declare.counters("dead_letter_total", "Jobs that stopped, as dead or as held.", "queue", "target", "status"),
		waits:       declare.histograms("queue_wait_seconds", "How long jobs waited to be sent.", prometheus.ExponentialBuckets(0.01, 4, 13), "queue"),
		reported:    map[string]bool{}, targets: labelValues{}, previous: map[string]*poll{},
	}
	for _, target := range targets.All {
		if f.reported[target.Name] = target.Driver == nil; f.reported[target.Name] {
			f.start(job.NativeQueue, target.Name, attemptLabel(2))
		} else {
			f.start(job.NativeQueue, target.Name, unknownAttempt)
		}
	}
	return f
}

// start shows a target's counters at zero, since a rate misses the first rise of a series that was absent.
func (f *flow) start(queue, target, attempt string) {
	f.retries.WithLabelValues(queue, target, attempt)
	for _, state := range job.States {
		f.enter(queue, place{target, state}, 0)
	}
}

func (f *flow) enter(queue string, p place, jobs int) {
	f.statuses.WithLabelValues(queue, p.target, string(p.state)).Add(float64(jobs))
	if p.state == job.Dead || p.state == job.Held {
		f.deadLetters.WithLabelValues(queue, p.target, string(p.state)).Add(float64(jobs))
	}
}

func attemptLabel(n int) string {
	if n >= lastAttempt {
		return strconv.Itoa(lastAttempt) + "+"
	}
	return strconv.Itoa(n)
}

func (f *flow) attempted(r *job.Record, waited time.Duration) {
	f.waits.WithLabelValues(r.Queue).Observe(max(waited, 0).Seconds())
	if n := len(r.Subject.Attempts); n > 1 {
		f.retries.WithLabelValues(r.Queue, r.Subject.Target, attemptLabel(n)).Inc()
	}
}

func (f *flow) moved(r *job.Record) {
	f.enter(r.Queue, place{r.Subject.Target, r.State}, 1)
}

// compare counts what has changed since the snapshot before. A queue's first poll only sets the baseline.
func (f *flow) compare(s *watch.Snapshot) {
	for i := range s.Queues {
		q := &s.Queues[i]
		waits := f.waits.WithLabelValues(q.Name)
		if q.ReadAt.IsZero() {
			continue
		}
		now, before := f.unreported(q), f.previous[q.Name]
		if f.previous[q.Name] = now; before == nil {
			before = now
		}
		for p, count := range now.counts {
			f.enter(q.Name, p, max(count-before.counts[p], 0))
		}
		for target, failures := range now.failures {
			f.start(q.Name, target, unknownAttempt)
			f.retries.WithLabelValues(q.Name, target, unknownAttempt).Add(float64(max(failures-before.failures[target], 0)))
		}
		// The only wait that a poll can see end is that of the oldest job.
		if !before.oldest.IsZero() && (now.waiting == 0 || now.oldest.After(before.oldest)) {
			waits.Observe(max(q.ReadAt.Sub(before.oldest), 0).Seconds())
		}
	}
}

func (f *flow) unreported(q *watch.Queue) *poll {
	p := &poll{counts: map[place]int{}, failures: map[string]int{}}
	for i := range q.Groups {
		group := &q.Groups[i]
		if q.Name == job.NativeQueue && f.reported[group.Target] {
			continue
		}
		target := f.targets.of(group.Target)
		p.counts[place{target, group.FlowState()}] += group.Count
		p.failures[target] += group.Failures()
		if group.State.Waiting() {
			p.waiting, p.oldest = p.waiting+group.Count, job.Earliest(p.oldest, group.Oldest)
		}
	}
	return p
}
