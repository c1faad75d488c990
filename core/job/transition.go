package job

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/indoubt/indoubt/core/text"
)

// Retry is a target's budget and backoff.
type Retry struct {
	MaxAttempts int
	Initial     time.Duration
	Max         time.Duration
	Multiplier  float64
	Jitter      float64 // a delay is shortened by up to this fraction
}

// DefaultRetry allows five attempts, from one second doubling to a minute apart.
var DefaultRetry = Retry{MaxAttempts: 5, Initial: time.Second, Max: time.Minute, Multiplier: 2, Jitter: 0.2}

// Delay returns the wait after a job's nth failure. The jitter comes from the
// id, which spreads jobs apart and keeps the rule a pure function.
func (p Retry) Delay(id ID, n int) time.Duration {
	delay := min(float64(p.Initial)*math.Pow(p.Multiplier, float64(max(n-1, 0))), float64(p.Max))
	spread := uint32(n)
	for _, b := range []byte(id) {
		spread = (spread ^ uint32(b)) * 16777619
	}
	return time.Duration(delay * (1 - p.Jitter*float64(spread)/math.MaxUint32))
}

// Move puts the job in a state. The other transitions are written in terms of it,
// and it is where doubt holds: a job in doubt that would stop is held instead.
func (r *Record) Move(to State, why *Blocker, due, now time.Time) {
	if (to == Dead || to == Cancelled) && r.InDoubt() {
		to, why = Held, Blockers.New(CodeOutcomeUnknown)
	}
	if to != r.State {
		r.Updated = now
	}
	r.State, r.Blocker, r.Due = to, why, due
}

// WriteAhead records an attempt that is about to leave. It must be durable before the send.
func (r *Record) WriteAhead(by string, claims map[string]string, lease time.Duration, now time.Time) {
	r.Subject.Attempts = append(slices.Clip(r.Subject.Attempts), Attempt{At: now, By: by, Claims: claims})
	r.Tries++
	r.Checks = 0
	r.Move(Sending, nil, now.Add(lease), now)
}

// Answer records the reply to the latest attempt. It leaves a job that may have
// had its effect held, with no check due; only Conclude can do better.
func (r *Record) Answer(reply Reply, retry Retry, now time.Time) {
	r.Error = text.Error(reply.Err)
	r.Subject.Attempts = slices.Clone(r.Subject.Attempts)
	latest := &r.Subject.Attempts[len(r.Subject.Attempts)-1]
	latest.Fate, latest.Error = reply.Fate, r.Error
	switch {
	case reply.Fate.InDoubt():
		r.Request = "" // the one further send that it allowed has happened
		r.Move(Held, Blockers.New(CodeOutcomeUnknown), time.Time{}, now)
	case reply.Permanent:
		r.Move(Dead, Blockers.New(CodeNotAutoRetryable), time.Time{}, now)
	default:
		r.BackOff(retry, reply.RetryAfter, now)
	}
}

// BackOff schedules another attempt, no sooner than atLeast, or stops a job whose budget is spent.
func (r *Record) BackOff(retry Retry, atLeast time.Duration, now time.Time) {
	if r.Tries >= r.MaxAttempts {
		r.Move(Dead, Blockers.New(CodeRetryBudgetSpent), time.Time{}, now)
		return
	}
	r.Move(Retrying, Blockers.New(CodeBackingOff), now.Add(max(retry.Delay(r.ID, r.Tries), atLeast)), now)
}

// Hold stops a job whose sends are no longer known: its lease ran out, or the store was restored.
func (r *Record) Hold(why Code, now time.Time) {
	if !r.InDoubt() {
		r.Subject.Attempts = append(slices.Clip(r.Subject.Attempts), Attempt{At: now, Error: "not on record"})
	}
	if r.Request == Requeue {
		r.Request = ""
	}
	r.Move(Held, Blockers.New(why), now, now)
}

// claimRestored is the claim, on an attempt, of when the store was last restored while it was in doubt.
const claimRestored = "restored"

// MarkRestored notes on a job in doubt that it may have had later attempts, which the store has lost.
// Proof that those on record had no effect then no longer shows that the job had none. It reports whether it changed the job.
func (r *Record) MarkRestored(now time.Time) bool {
	r.Subject.Attempts = slices.Clone(r.Subject.Attempts)
	for i := range slices.Backward(r.Subject.Attempts) {
		if a := &r.Subject.Attempts[i]; a.Fate.InDoubt() {
			if at, _ := a.Restored(); at.Equal(now) {
				break
			}
			claims := map[string]string{}
			maps.Copy(claims, a.Claims)
			claims[claimRestored], a.Claims = now.UTC().Format(time.RFC3339Nano), claims
			return true
		}
	}
	return false
}

// Restored returns the time that MarkRestored gave the attempt, if it is still in doubt.
func (a Attempt) Restored() (time.Time, bool) {
	at, err := time.Parse(time.RFC3339Nano, a.Claims[claimRestored])
	return at, err == nil && a.Fate.InDoubt()
}

// Conclude applies a verdict. Only proof that it landed makes a job done, and an
// abandoned job stays abandoned. What follows proof of no effect is up to the job's sender.
func (r *Record) Conclude(v *Verdict, now time.Time) {
	if r.Verdict.Is(Landed) && !v.Is(Landed) {
		return // a later failure to find it takes nothing away from a proof
	}
	r.Verdict = v.Brief()
	switch {
	case v.Is(Landed) && r.State == Abandoned:
		r.Account()
		r.Due = time.Time{}
	case v.Is(Landed):
		r.Account()
		r.Error, r.Request = "", ""
		r.Move(Done, nil, time.Time{}, now)
	case v.Is(Conflict) && r.State == Confirming, r.State == Held && !v.Is(NoEffect):
		r.Move(Held, blockerAfter(v, r.Blocker), r.Due, now)
	}
}

// Account marks every attempt in doubt as covered by a decisive verdict.
func (r *Record) Account() {
	r.Subject.Attempts = slices.Clone(r.Subject.Attempts)
	for i := range r.Subject.Attempts {
		if r.Subject.Attempts[i].Fate.InDoubt() {
			r.Subject.Attempts[i].Fate = Accounted
		}
	}
}

// Requeue gives the job a fresh budget, due now. Attempts in doubt stay in doubt.
func (r *Record) Requeue(now time.Time) {
	if r.State == Held {
		r.Request = Requeue
	}
	r.Tries, r.Checks = 0, 0
	r.Move(Queued, nil, now, now)
}

// Abandon stops all sending for good. A job in doubt is still checked.
func (r *Record) Abandon(now time.Time) {
	var due time.Time
	if r.InDoubt() {
		due = now
	}
	r.Request, r.Checks = "", 0
	r.Move(Abandoned, nil, due, now)
}
