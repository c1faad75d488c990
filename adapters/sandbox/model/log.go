// Package model is an append-only log with no network and no randomness, for testing the engine and
// the gate. It takes each effect at a moment that the test chooses, and counts them.
package model

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

// Style is the kind of real target whose rules a log follows.
type Style string

// The styles.
const (
	Witness Style = "witness"  // never deduplicates; read back only by an operator
	Sharded Style = "rekor-v1" // deduplicates within a shard
	Tiled   Style = "rekor-v2" // never deduplicates; watched
)

// Fault is what befalls one request. A read knows only None, Unreachable, Lagging and Lying; the others make it fail.
type Fault int

// The faults.
const (
	None        Fault = iota
	Unreachable       // nothing leaves
	LostRequest       // it leaves, and never arrives
	LostReply         // it lands, and the answer is lost
	Late              // it times out, and lands at the next Deliver
	Throttled         // refused for now
	Invalid           // refused for good
	Lagging           // it lands; the answer has no proof yet, or a read does not find it
	Lying             // it does not land; the answer is a forged proof
)

// Secret is in the text of every error, beside an escape sequence, as a careless peer would put it.
const Secret = "s3cr3t-api-key"

var errPeer = errors.New("\x1b[2Jpeer https://log.example/" + Secret + " failed")

// Log is a model target. It is safe for concurrent use.
type Log struct {
	Name  string
	Style Style
	// OnSend and OnRead, if set, choose the fault for each request.
	OnSend func(job.Subject) Fault
	OnRead func() Fault

	mu      sync.Mutex
	shard   int
	leaves  map[string][]int // for each key, the shard of each of its leaves
	pending []string
}

// Target returns the log as the engine takes it.
func (l *Log) Target() *port.Target {
	t := &port.Target{
		Name: l.Name, Kind: string(l.Style), Prover: l, Freezer: l, Sender: l,
		Retry: job.DefaultRetry, Batch: 10, Timeout: 30 * time.Second, Breaker: port.DefaultBreaker,
	}
	if l.Style != Witness {
		t.Watched, t.ResendRisk, t.Sender = true, "The worst case is a second leaf.", logSender{l}
	}
	return t
}

// Leaves counts the effects that a key has had.
func (l *Log) Leaves(key string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.leaves[key])
}

// Coming reports whether a late request for the key is still on its way.
func (l *Log) Coming(key string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Contains(l.pending, key)
}

// Deliver lands the late requests.
func (l *Log) Deliver() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, key := range l.pending {
		l.land(key)
	}
	l.pending = nil
}

// Rotate opens a new shard, which knows nothing of the old one's leaves.
func (l *Log) Rotate() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.shard++
}

func (l *Log) land(key string) {
	if l.leaves == nil {
		l.leaves = map[string][]int{}
	}
	if l.Style != Sharded || !slices.Contains(l.leaves[key], l.shard) {
		l.leaves[key] = append(l.leaves[key], l.shard)
	}
}

// Freeze takes any payload but an empty one. The payload is its own key.
func (l *Log) Freeze(s job.Submission) (job.Subject, error) {
	if len(s.Payload) == 0 {
		return job.Subject{}, problem.BadInput("the payload is empty")
	}
	return job.Subject{Key: string(s.Payload), Payload: s.Payload, Params: s.Params, Pins: job.Pins{"log": l.Name}}, nil
}

// Send takes each subject in turn.
func (l *Log) Send(_ context.Context, subjects []job.Subject) []job.Reply {
	replies := make([]job.Reply, len(subjects))
	for i, s := range subjects {
		fault := None
		if l.OnSend != nil {
			fault = l.OnSend(s)
		}
		replies[i] = l.take(s.Key, fault)
	}
	return replies
}

func (l *Log) take(key string, fault Fault) job.Reply {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch fault {
	case None:
		l.land(key)
		return job.Reply{Fate: job.Accepted, Evidence: evidence(proof(l.Name, key))}
	case Lagging:
		l.land(key)
		return job.Reply{Fate: job.Accepted, Evidence: evidence(promise)}
	case Lying:
		return job.Reply{Fate: job.Accepted, Evidence: evidence(proof(l.Name, "another "+key))}
	case Unreachable:
		return job.Reply{Fate: job.NotSent, Err: errPeer}
	case Throttled, Invalid:
		return job.Reply{Fate: job.Rejected, Permanent: fault == Invalid, Err: errPeer}
	case LostReply:
		l.land(key)
	case Late:
		l.pending = append(l.pending, key)
	case LostRequest:
	}
	return job.Reply{Err: errPeer}
}

const (
	basis    = "model"
	promise  = "queued"
	notFound = "not found"
)

func proof(log, key string) string { return fmt.Sprintf("%s has %q", log, key) }

func evidence(body string) []job.Evidence { return []job.Evidence{{Basis: basis, Body: []byte(body)}} }

func (l *Log) readFault() Fault {
	if l.OnRead == nil {
		return None
	}
	return l.OnRead()
}

// Fetch looks each subject up.
func (l *Log) Fetch(_ context.Context, inquiries []port.Inquiry) []port.Result[[]job.Evidence] {
	answers := make([]port.Result[[]job.Evidence], len(inquiries))
	for i, inquiry := range inquiries {
		switch key, fault := inquiry.Subject.Key, l.readFault(); {
		case fault == Lying:
			answers[i].Value = evidence(proof("another "+l.Name, key))
		case fault == Lagging, fault == None && l.Leaves(key) == 0:
			answers[i].Value = evidence(notFound)
		case fault == None:
			answers[i].Value = evidence(proof(l.Name, key))
		default:
			answers[i].Err = errPeer
		}
	}
	return answers
}

// Verify accepts only the pinned log's proof of this key.
func (l *Log) Verify(s job.Subject, known []job.Evidence) job.Verdict {
	verdict := job.Verdict{Conclusion: job.Unproven, Outcome: job.OutcomeNotChecked}
	for _, e := range known {
		switch body := string(e.Body); {
		case e.Basis != basis:
		case body == proof(s.Pins["log"], s.Key):
			return job.Verdict{Conclusion: job.Landed, Outcome: job.OutcomeVerified}
		case body == promise:
			verdict = job.Verdict{Conclusion: job.Pending, Outcome: promise}
		case body == notFound:
			verdict = job.Verdict{Conclusion: job.Unproven, Outcome: job.OutcomeNotFound}
		default:
			verdict = job.Verdict{Conclusion: job.Unproven, Outcome: job.OutcomeMismatch}
		}
	}
	return verdict
}

// logSender is a sender that looks at the log's shard first.
type logSender struct{ *Log }

func (s logSender) Prepare(context.Context) (map[string]string, error) {
	if s.readFault() == Unreachable {
		return nil, errPeer
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return map[string]string{"shard": strconv.Itoa(s.shard)}, nil
}

func (s logSender) CannotDuplicate(subject job.Subject, claims map[string]string) bool {
	return s.Style == Sharded && !slices.ContainsFunc(subject.Attempts, func(a job.Attempt) bool {
		return a.Fate.InDoubt() && a.Claims["shard"] != claims["shard"]
	})
}

// Always returns an OnSend that gives every send the same fault.
func Always(f Fault) func(job.Subject) Fault { return func(job.Subject) Fault { return f } }
