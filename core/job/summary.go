package job

import (
	"slices"
	"time"
)

// Summary is a queue at a glance.
type Summary struct {
	// Groups covers every job once.
	Groups []Group `json:"groups"`
	// LastProgress is the latest sign of the queue's own worker moving a job; zero if unknown.
	LastProgress time.Time `json:"last_progress,omitzero"`
	Notices      []Notice  `json:"notices,omitempty"`
}

// GroupKey is what the jobs of a group share.
type GroupKey struct {
	State  State  `json:"state"`
	Target string `json:"target,omitempty"`
	Code   Code   `json:"code,omitempty"`
	Cause  string `json:"cause,omitempty"`
}

// GroupKey returns the key of the group that the job counts in.
func (j *Job) GroupKey() GroupKey { return GroupKey{j.State, j.Target, j.BlockerCode(), j.Cause()} }

// Group counts jobs with the same state, target, blocker code and cause.
type Group struct {
	GroupKey
	Count    int       `json:"count"`
	Attempts int       `json:"attempts"`          // summed over the jobs, where that is cheap to know
	Oldest   time.Time `json:"oldest,omitzero"`   // the earliest Created; may be left out for finished jobs
	Blocker  *Blocker  `json:"blocker,omitempty"` // that of one of the jobs
	Example  string    `json:"example,omitempty"` // that job's error text
	// CountedAt is set if the count is older than the summary, because it is costly.
	CountedAt time.Time `json:"counted_at,omitzero"`
	Estimate  bool      `json:"estimate,omitempty"`
	// Passing is set on held jobs that may only be in flight, since their source cannot tell a live worker from a dead one.
	Passing bool `json:"-"`
}

// FlowState is the state under which the group counts in rates, so that a healthy worker raises no alarm.
func (g *Group) FlowState() State {
	if g.Passing {
		return Sending
	}
	return g.State
}

// Failures is how many of the group's attempts failed: all but those that are in flight or landed.
func (g *Group) Failures() int {
	if g.FlowState().InFlight() || g.FlowState() == Done {
		return max(g.Attempts-g.Count, 0)
	}
	return g.Attempts
}

// Count returns the number of jobs in any of the states.
func (s *Summary) Count(states ...State) int {
	total := 0
	for i := range s.Groups {
		for _, state := range states {
			if s.Groups[i].State == state {
				total += s.Groups[i].Count
			}
		}
	}
	return total
}

// Strays returns the targets that have unfinished jobs, and are not configured.
func (s *Summary) Strays(configured func(target string) bool) (targets []string) {
	for i := range s.Groups {
		if g := &s.Groups[i]; !g.State.Finished() && !configured(g.Target) && !slices.Contains(targets, g.Target) {
			targets = append(targets, g.Target)
		}
	}
	return targets
}

// Notice is a fact about a whole queue, such as a runtime that is down.
type Notice struct {
	Text    string `json:"text"`
	Warning bool   `json:"warning,omitempty"`
}

// Wallet is a signer, as the wallets screen shows it.
type Wallet struct {
	Owner   string `json:"owner"` // the queue or target that signs with it
	Address string `json:"address"`
	Facts   Fields `json:"facts"` // balances, nonce, identity: short values, the same names for each wallet of an owner
	Waiting int    `json:"waiting"`
	// Problem is the one cause of a jam, or why it cannot pay.
	Problem string `json:"problem,omitempty"`
	// Releases says what a top-up, a gap fill or a resume would set free.
	Releases []string `json:"releases,omitempty"`
	Pausable bool     `json:"pausable,omitempty"`
	Paused   bool     `json:"paused,omitempty"`
}

// Earliest returns the earlier of two times, of which either may be unknown.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
