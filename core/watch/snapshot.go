// Package watch polls every queue and target once for all viewers, and works out causes, history and alerts.
package watch

import (
	"slices"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

// Snapshot is everything that the first screen shows. It is shared, and must not be modified.
type Snapshot struct {
	At      time.Time `json:"at"`
	Queues  []Queue   `json:"queues"`
	Causes  []Cause   `json:"causes"` // most pressing first
	Targets []Target  `json:"targets"`
	Alerts  []Alert   `json:"alerts"`
	Team
}

// Team is what our store says about workers and operators.
type Team struct {
	Workers  []port.Worker `json:"workers"`  // the live ones
	Findings []job.Finding `json:"findings"` // newest first
	Runs     []job.Run     `json:"runs"`
	Pauses   []port.Pause  `json:"pauses"`
}

// Queue is one queue as it was last read.
type Queue struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	// ReadAt is when the rest was true. It is zero until the queue has answered once.
	ReadAt time.Time `json:"read_at,omitzero"`
	// Stale means that the latest poll failed, or is overdue.
	Stale     bool         `json:"stale"`
	Error     string       `json:"error,omitempty"`
	ErrorKind problem.Kind `json:"-"`

	Counts map[job.State]int `json:"counts"`
	job.Summary
	Flow    Flow     `json:"flow"`
	History []Sample `json:"-"` // oldest first, SampleInterval apart where a poller was running
	Present Sample   `json:"-"` // from the latest poll, which the last of those can trail by a whole interval
}

// Depth is the number of jobs that will be sent.
func (q *Queue) Depth() int { return q.Counts[job.Queued] + q.Counts[job.Retrying] }

// InFlight is the number of jobs that are sending or confirming.
func (q *Queue) InFlight() int { return q.Counts[job.Sending] + q.Counts[job.Confirming] }

// Total is the number of jobs in any state.
func (q *Queue) Total() int { return q.Count(job.States...) }

// Cause is a group of jobs that are stuck for the same reason. query.ForGroup lists them.
type Cause struct {
	Queue string `json:"queue"`
	job.Group
	// Trend is the change in the count over the last few minutes of watching.
	Trend int `json:"trend"`
}

// Target is how a target is doing.
type Target struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	// ProbedAt is zero until the first probe ends, and for a target that cannot be probed.
	ProbedAt  time.Time     `json:"probed_at,omitzero"`
	Reachable bool          `json:"reachable"`
	Latency   time.Duration `json:"latency_ns,omitempty"`
	DownSince time.Time     `json:"down_since,omitzero"` // as far as we have watched
	Error     string        `json:"error,omitempty"`
	// Breaker is the worst among the live workers, and empty if there is none.
	Breaker   port.BreakerState `json:"breaker,omitempty"`
	SendError string            `json:"send_error,omitempty"` // why a worker cannot send to it
	Paused    bool              `json:"paused,omitempty"`
}

// Queue returns the queue of that name, or nil.
func (s *Snapshot) Queue(name string) *Queue {
	if i := slices.IndexFunc(s.Queues, func(q Queue) bool { return q.Name == name }); i >= 0 {
		return &s.Queues[i]
	}
	return nil
}
