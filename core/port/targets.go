package port

import (
	"slices"
	"strings"
	"time"
)

// Kind serves jobs of a kind of target that name no configured one.
type Kind struct {
	Verifier Prover // only its Verify is called
	// Dial returns a prover for an endpoint that an operator allowed.
	Dial func(endpoint string) (Prover, error)
}

// Targets is everything that can be sent to or asked. It does not change once built.
type Targets struct {
	All   []*Target
	Kinds map[string]Kind // those whose jobs carry their own pins
}

// Named returns the target of that name, or nil.
func (t Targets) Named(name string) *Target {
	return t.find(func(target *Target) bool { return target.Name == name })
}

// Serving returns the target of that kind with the name or, failing that, the endpoint; or nil.
func (t Targets) Serving(kind, name, endpoint string) *Target {
	if target := t.Named(name); target != nil && target.Kind == kind {
		return target
	}
	return t.find(func(target *Target) bool { return target.Kind == kind && SameEndpoint(target.Endpoint, endpoint) })
}

func (t Targets) find(match func(*Target) bool) *Target {
	if i := slices.IndexFunc(t.All, match); i >= 0 {
		return t.All[i]
	}
	return nil
}

// SameEndpoint compares two URLs, but for trailing slashes.
func SameEndpoint(a, b string) bool {
	return a != "" && strings.TrimRight(a, "/") == strings.TrimRight(b, "/")
}

// KindWorker is the kind of doc that holds a Worker.
const KindWorker = "worker"

// HeartbeatInterval is how often a running engine writes its Worker.
const HeartbeatInterval = 2 * time.Second

// Worker is a running engine's sign of life.
type Worker struct {
	ID      string                `json:"id"`
	Name    string                `json:"name"` // host and process
	Started time.Time             `json:"started"`
	Seen    time.Time             `json:"seen"`
	Targets map[string]SendHealth `json:"targets,omitempty"`
}

// Live reports whether the heartbeat is recent.
func (w Worker) Live(now time.Time) bool { return now.Sub(w.Seen) < 5*HeartbeatInterval }

// BreakerState is "closed", "open" or "half-open".
type BreakerState string

// The states of a breaker.
const (
	Closed   BreakerState = "closed"
	Open     BreakerState = "open"
	HalfOpen BreakerState = "half-open"
)

// SendHealth is how one worker's sending to a target is going.
type SendHealth struct {
	Breaker BreakerState `json:"breaker,omitempty"`
	Error   string       `json:"error,omitempty"` // why it cannot send
}
