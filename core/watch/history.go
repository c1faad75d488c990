package watch

import (
	"slices"
	"time"

	"github.com/indoubt/indoubt/core/job"
)

const (
	// SampleInterval is the spacing of a queue's history.
	SampleInterval = 10 * time.Second
	// HistorySpan is how far back it goes.
	HistorySpan = time.Hour
	// flowSpan is the stretch over which rates and trends are taken.
	flowSpan = 5 * time.Minute
)

// Sample is a queue at one moment. In, Out, Retries and Failed only grow. They are
// worked out from changes in the counts, so whatever cancels out between two polls is missed.
type Sample struct {
	At      time.Time     `json:"at"`
	Depth   int           `json:"depth"`
	Held    int           `json:"held"`
	Dead    int           `json:"dead"`
	Wait    time.Duration `json:"wait"`    // the age of the oldest waiting job, where it is known
	In      int           `json:"in"`      // jobs that began to wait
	Out     int           `json:"out"`     // jobs that left the worker's hands, done or not
	Retries int           `json:"retries"` // failed attempts
	Failed  int           `json:"failed"`  // jobs that became held or dead
}

// Flow is a queue's recent rates, per minute. All of it is an estimate.
type Flow struct {
	Span    time.Duration `json:"span_ns"` // over which it was measured; zero if it is too soon to say
	In      float64       `json:"in"`
	Out     float64       `json:"out"`
	Retries float64       `json:"retries"`
	Net     float64       `json:"net"` // change in depth
	// Drain is the time until nothing waits, and zero if the queue is not shrinking.
	Drain time.Duration `json:"drain_ns,omitempty"`
}

// history is what is remembered of a queue, across processes too.
type history struct {
	Samples []Sample `json:"samples"`
	Latest  Sample   `json:"latest"`
	Levels  levels   `json:"levels"`
	// Each is zero while its condition does not hold.
	WaitingSince time.Time `json:"waiting_since,omitzero"`
	HeldSince    time.Time `json:"held_since,omitzero"`
	MovedAt      time.Time `json:"moved_at,omitzero"`
}

// levels are the counts from whose changes a sample's totals grow.
type levels struct {
	Active   int `json:"active"`  // waiting or in flight
	Settled  int `json:"settled"` // all the others
	Failures int `json:"failures"`
	Failed   int `json:"failed"`
}

func (h *history) observe(s *job.Summary, now time.Time) {
	sample := h.Latest
	sample.At, sample.Depth, sample.Held, sample.Dead, sample.Wait = now, s.Count(job.Queued, job.Retrying), s.Count(job.Held), s.Count(job.Dead), 0
	var at levels
	for _, group := range s.Groups {
		if group.State.Waiting() || group.FlowState().InFlight() {
			at.Active += group.Count
		} else {
			at.Settled += group.Count
		}
		at.Failures += group.Failures()
		if state := group.FlowState(); state == job.Held || state == job.Dead {
			at.Failed += group.Count
		}
		if group.State.Waiting() && !group.Oldest.IsZero() {
			sample.Wait = max(sample.Wait, now.Sub(group.Oldest))
		}
	}
	if now.Sub(h.Latest.At) < HistorySpan {
		out := max(at.Settled-h.Levels.Settled, h.Levels.Active-at.Active, 0)
		sample.Out += out
		sample.In += max(at.Active-h.Levels.Active+out, 0)
		sample.Retries += max(at.Failures-h.Levels.Failures, 0)
		sample.Failed += max(at.Failed-h.Levels.Failed, 0)
		if out > 0 || at.Failures > h.Levels.Failures {
			h.MovedAt = now
		}
	} else {
		h.WaitingSince, h.HeldSince = time.Time{}, time.Time{} // nobody was watching
	}
	h.Latest, h.Levels = sample, at
	h.WaitingSince, h.HeldSince = since(h.WaitingSince, sample.Depth > 0, now), since(h.HeldSince, sample.Held > 0, now)
	if len(h.Samples) == 0 || now.Sub(h.Samples[len(h.Samples)-1].At) >= SampleInterval {
		// A new slice, since snapshots share the old one.
		h.Samples = append(slices.Clone(h.after(now.Add(-HistorySpan))), sample)
	}
}

func since(start time.Time, holds bool, now time.Time) time.Time {
	switch {
	case !holds:
		return time.Time{}
	case start.IsZero():
		return now
	}
	return start
}

func (h *history) after(start time.Time) []Sample {
	first, _ := slices.BinarySearchFunc(h.Samples, start, func(s Sample, t time.Time) int { return s.At.Compare(t) })
	return h.Samples[first:]
}

// covering returns the samples from the last one that is at least span old, or all if none is.
func (h *history) covering(span time.Duration) []Sample {
	return h.Samples[max(len(h.Samples)-len(h.after(h.Latest.At.Add(-span+1)))-1, 0):]
}

func (h *history) flow() Flow {
	if len(h.Samples) == 0 {
		return Flow{}
	}
	first, last := h.covering(flowSpan)[0], h.Latest
	span := last.At.Sub(first.At)
	if span < SampleInterval/2 {
		return Flow{}
	}
	perMinute := func(n int) float64 { return float64(n) / span.Minutes() }
	flow := Flow{
		Span: span, In: perMinute(last.In - first.In), Out: perMinute(last.Out - first.Out),
		Retries: perMinute(last.Retries - first.Retries), Net: perMinute(last.Depth - first.Depth),
	}
	// Measured from the peak, so that a backlog which arrived within the span is seen to drain.
	peak := slices.MaxFunc(h.covering(flowSpan), func(a, b Sample) int { return a.Depth - b.Depth })
	if fall := peak.Depth - last.Depth; fall > 0 {
		flow.Drain = time.Duration(float64(last.At.Sub(peak.At)) * float64(last.Depth) / float64(fall))
	}
	return flow
}
