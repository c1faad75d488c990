package port

import (
	"context"
	"errors"
	"time"

	"github.com/indoubt/indoubt/core/job"
)

// Inquiry is a question about one job.
type Inquiry struct {
	Subject job.Subject
	Known   []job.Evidence // what the archive holds, oldest first
}

// Prover finds out what became of a job. It never writes to its target.
type Prover interface {
	// Fetch asks the target, with as much concurrency as suits it. A "not found" is evidence;
	// an error means that the target could not be asked, and may come with evidence too.
	Fetch(ctx context.Context, inquiries []Inquiry) []Result[[]job.Evidence]
	// Verify is pure and offline. Evidence comes oldest first, and may be empty or hold
	// bases that are not the prover's. Any proof among it counts; failing that, the newest speaks.
	Verify(s job.Subject, evidence []job.Evidence) job.Verdict
}

// Prober is a prover that can tell, cheaply, whether its target answers.
type Prober interface {
	Probe(ctx context.Context) error
}

// Recheck is a fresh look at a job that is said to have landed.
type Recheck struct {
	Evidence []job.Evidence
	// Verdict is Landed only if the target still proves the entry, under a head consistent with the known ones.
	Verdict job.Verdict
}

// Rechecker is a prover whose target takes part in periodic verification.
type Rechecker interface {
	Recheck(ctx context.Context, inquiries []Inquiry) []Result[Recheck]
}

// Repinner is a prover whose jobs can be given new verification keys.
type Repinner interface {
	// Repin checks the operator's pins, and returns the whole policy that they make for this job.
	Repin(s job.Subject, given job.Pins) (job.Pins, error)
}

// Freezer admits native jobs.
type Freezer interface {
	// Freeze checks a submission and fixes its identity and trust policy, without I/O.
	// The subject keeps the payload and all params as given; core sets its Target.
	Freeze(s job.Submission) (job.Subject, error)
}

// Splitter is a freezer whose files may hold several jobs.
type Splitter interface {
	Split(file []byte) ([][]byte, error)
}

// Sender makes the one write that may have an effect.
type Sender interface {
	// Send sends each subject's latest attempt once, all at the same time, and never retries.
	Send(ctx context.Context, subjects []job.Subject) []job.Reply
}

// Preparer is a sender that must look at its target before a batch is written ahead.
type Preparer interface {
	// Prepare returns the claims to record in each attempt. A failure costs no job an attempt.
	Prepare(ctx context.Context) (map[string]string, error)
}

// ErrStoreBehind is in the chain of an error from Prepare when the target can show that
// the store has lost writes, as after a restore. Its other jobs may then have been sent too.
var ErrStoreBehind = errors.New("the store is behind")

// Timekeeper is a sender for which a job can be too early or too late.
type Timekeeper interface {
	// HoldBack is pure. It returns why the job must not leave now and, if it may later, when.
	HoldBack(s job.Subject, now time.Time) (why *job.Blocker, until time.Time)
}

// Resender is a sender for which the same bytes sometimes cannot have a second effect.
type Resender interface {
	// CannotDuplicate is pure. It reports whether one more attempt, recorded with these
	// claims fresh from Prepare, is harmless even if every attempt in doubt has landed.
	CannotDuplicate(s job.Subject, claims map[string]string) bool
}

// Driver runs a target whose jobs depend on each other, such as by nonce, in place of a Sender.
// It alone moves that target's jobs, except that an operator may settle, abandon, cancel or
// requeue one, or leave a Request on it, between any two of its writes.
type Driver interface {
	// Pass does a bounded round of sending and reconciling. Several processes may run it at once.
	Pass(ctx context.Context) (Activity, error)
}

// Activity is what a pass did and left.
type Activity struct {
	Moved int // jobs that changed state or gained an attempt
	// Open counts jobs that can still move with no operator and no change of funds or settings.
	Open int
}

// Target is a configured place that jobs go to. Its optional abilities are
// found by asking its Prover, Freezer, Sender or Driver for the interfaces above.
type Target struct {
	Name string
	Kind string
	// Endpoint is matched against the URL that an attached job names. It may hold a secret.
	Endpoint string
	Prover   Prover
	Freezer  Freezer
	Sender   Sender // at most one of Sender and Driver
	Driver   Driver

	// Watched means that the engine reads held jobs back by itself.
	Watched bool
	// Sentinel means that its Probe needs no network, and fails with ErrStoreBehind if the
	// store is from a backup. The engine asks it before it sends anything to any target.
	Sentinel bool
	// ResendRisk, if set, lets an operator requeue a held job, and says what the worst case is.
	ResendRisk string

	Retry     job.Retry
	Batch     int           // the most jobs that one worker writes ahead and sends at once
	Timeout   time.Duration // for one Send; the lease is longer
	Breaker   Breaker
	Mirror    string // takes jobs with nothing in doubt while the breaker is open
	PublishTo string // gets a job of its own for each job that lands here
}

// Ability finds an interface that either a target's Driver or its Prover may have. The Driver's counts first.
func (t *Target) Ability[T any]() (T, bool) {
	if ability, ok := t.Driver.(T); ok {
		return ability, true
	}
	ability, ok := t.Prover.(T)
	return ability, ok
}

// Breaker is a target's circuit breaker. With no Failures it never opens.
type Breaker struct {
	Failures  int // within Window, to open
	Window    time.Duration
	Open      time.Duration // before trial sends
	Trials    int           // the most sends at once while half-open
	Successes int           // to close
}

// DefaultBreaker opens for 30 seconds after five failures in a minute.
var DefaultBreaker = Breaker{Failures: 5, Window: time.Minute, Open: 30 * time.Second, Trials: 3, Successes: 2}
