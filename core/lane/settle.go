package lane

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/indoubt/indoubt/core/job"
)

// Closure says what spent a slot in a final block.
type Closure int

// The closures.
const (
	StillOpen  Closure = iota
	ByCall             // the job's call, which succeeded
	ByRevert           // the job's call, which reverted
	ByCancel           // our no-op
	ByStranger         // a transaction from outside
)

// Sight is what a check found of one slot.
type Sight struct {
	Verdict job.Verdict
	Pooled  string // the hash of an attempt that is in a pool
	Spender string // the hash of the slot's transaction in a canonical block, final or not
	Block   uint64
	Foreign bool // the spender is from outside
	Closure Closure
	// Missing means that the node answered, and knows nothing of an unspent slot.
	Missing bool
	// Awaited means that a later check can say more: the chain did not answer in full, or a second endpoint must agree.
	Awaited bool
	// Stalled means that the final block has fallen far behind the head.
	Stalled bool
}

// See notes a check on the slot. One that the chain did not answer in full takes nothing away.
func (s *Slot) See(sight Sight) {
	if sight.Spender != "" || sight.Pooled != "" || !sight.Awaited {
		s.Pooled, s.Mined = sight.Pooled == s.Latest().Hash, sight.Block
	}
}

// Names of a job's fields.
const (
	fieldReceiptSeen  = "receipt seen"
	fieldFinalitySeen = "finality seen"
)

// setField replaces a field's value, or with "" removes it.
func setField(r *job.Record, name, value string) {
	at := slices.IndexFunc(r.Fields, func(f job.Field) bool { return f.Name == name })
	switch r.Fields = slices.Clone(r.Fields); {
	case at < 0:
		r.Fields = r.Fields.With(name, value)
	case value == "":
		r.Fields = slices.Delete(r.Fields, at, at+1)
	default:
		r.Fields[at].Value = value
	}
}

// WriteAhead records on the job an attempt that is about to leave. It must commit together with the lane.
// Only the first attempt in a slot is charged to the job's budget.
func WriteAhead(r *job.Record, worker string, claim Claim, operation string, now time.Time) {
	switch claim.Purpose {
	case Original, Adopted:
		r.WriteAhead(worker, claim.Map(), Lease, now)
		r.Error, r.Verdict = "", nil
		setField(r, "operation", operation)
		setField(r, "wallet", claim.Wallet)
		setField(r, "nonce", strconv.FormatUint(claim.Nonce, 10))
		setField(r, fieldReceiptSeen, "")
		setField(r, fieldFinalitySeen, "")
	case Bump, Cancel:
		r.Subject.Attempts = append(slices.Clip(r.Subject.Attempts), job.Attempt{At: now, By: worker, Claims: claim.Map()})
		r.Request = ""
	}
	if claim.Purpose == Cancel {
		setField(r, "cancel tx", claim.Hash)
	} else {
		setField(r, "tx", claim.Hash)
	}
}

// Answered records the reply to a send. Whatever it was, the attempt stays in doubt.
func Answered(r *job.Record, answer Answer, detail string, now time.Time) {
	r.Subject.Attempts = slices.Clone(r.Subject.Attempts)
	latest := &r.Subject.Attempts[len(r.Subject.Attempts)-1]
	if latest.Error, r.Error = detail, detail; answer == Taken && latest.Fate.InDoubt() {
		latest.Fate = job.Accepted
	}
	switch {
	case r.State != job.Sending:
	case answer == Taken:
		r.Move(job.Confirming, nil, time.Time{}, now)
	default:
		r.Move(job.Held, Blockers.New(CodeRecheckPending), time.Time{}, now)
	}
}

// Observe records a check on the job. When a receipt and finality were first seen is kept apart from its state.
func Observe(r *job.Record, sight Sight, now time.Time) {
	seen := func(name string, is bool) {
		if !is {
			setField(r, name, "")
		} else if r.Fields.Get(name) == "" {
			setField(r, name, now.UTC().Format(time.RFC3339))
		}
	}
	if !sight.Verdict.Unanswered() {
		seen(fieldReceiptSeen, sight.Spender != "" && !sight.Foreign)
		seen(fieldFinalitySeen, sight.Closure != StillOpen)
		if setField(r, "spender", ""); sight.Foreign {
			setField(r, "spender", sight.Spender)
		}
	}
	if sight.Verdict.Is(job.Landed) {
		setField(r, "tx", sight.Spender)
	}
	sight.Verdict.At = now
	r.Conclude(&sight.Verdict, now)
}

// Wait gives a job whose slot is open its state: confirming while all is well, else held for a named cause.
func (l *Lane) Wait(r *job.Record, s *Slot, sight Sight, jam *Jam, now time.Time) {
	if r.State.Finished() {
		r.Due = time.Time{}
		return
	}
	var why *job.Blocker
	switch jammed := jam != nil && s.Nonce >= jam.Nonce && s.Mined == 0 && !sight.Verdict.Unanswered(); {
	case s.Cancelling() && !sight.Foreign:
		why = Blockers.New(CodeCancelling)
		why.Cause = "awaiting proof"
	case s.Mined != 0 && sight.Stalled:
		why = Blockers.New(CodeFinalityTimeout)
		why.Cause = "finality has stalled"
	case jammed && jam.Code != CodeRecheckPending && s == l.firstFrom(jam.Nonce):
		why = Blockers.New(jam.Code)
		why.Cause = fmt.Sprintf("nonce %d of %s: %s", jam.Nonce, short(l.Wallet), jam.Cause)
	case jammed && s != l.firstFrom(jam.Nonce):
		why = Blockers.New(CodeNonceBlocked)
		why.Cause = fmt.Sprintf("behind nonce %d of %s: %s", jam.Nonce, short(l.Wallet), jam.Cause)
	case sight.Verdict.Is(job.Pending),
		sight.Verdict.Unanswered() && s.Mined != 0 && r.State == job.Confirming,
		// Some nodes hand a transaction on and keep no copy.
		sight.Missing && s.Answer == Taken:
		r.Move(job.Confirming, nil, time.Time{}, now)
		return
	default:
		why = heldFor(sight)
	}
	hold(r, why, time.Time{}, now)
}

func (l *Lane) firstFrom(nonce uint64) *Slot {
	return l.Slots[slices.IndexFunc(l.Slots, func(s *Slot) bool { return s.Nonce >= nonce })]
}

func short(address string) string { return address[:min(len(address), 10)] }

func hold(r *job.Record, why *job.Blocker, due, now time.Time) {
	if r.Verdict != nil {
		why.LastCheck = r.Verdict.LastCheck()
	}
	r.Move(job.Held, why, due, now)
}

func heldFor(sight Sight) *job.Blocker {
	code := CodeRecheckPending
	switch {
	case sight.Awaited:
	case sight.Foreign:
		code = CodeNonceConflict
	case sight.Closure == ByCall, sight.Closure == ByRevert:
		code = CodeMismatch
	}
	why := Blockers.New(code)
	why.Cause = sight.Verdict.Outcome
	return why
}

// recheck spaces out the checks on a job that is in doubt and has no slot.
var recheck = job.Retry{Initial: 2 * time.Second, Max: 10 * time.Minute, Multiplier: 2, Jitter: 0.2}

func nextCheck(r *job.Record, now time.Time) time.Time {
	r.Checks++
	return now.Add(recheck.Delay(r.ID, r.Checks))
}

// Settle decides what follows for a job that has no open slot, after Observe.
// It runs a job again only if the verdict proves that a create had no effect.
func Settle(r *job.Record, sight Sight, retry job.Retry, now time.Time) {
	claims, unrecorded := Claims(r.Subject.Attempts)
	withdrawn := r.Request == job.Cancel || slices.ContainsFunc(claims, func(c Claim) bool { return c.Purpose == Cancel })
	// Our own bytes are dead. Whether a stranger did the job instead stops mattering once it is withdrawn.
	dead := sight.Closure != StillOpen && sight.Closure != ByCall
	if dead && unrecorded && r.InDoubt() {
		holdForTheRest(r, withdrawn, now)
		return
	}
	accounted := sight.Verdict.Is(job.NoEffect) || dead && withdrawn
	if r.Request == job.Bump || r.Request != "" && sight.Closure != StillOpen {
		if !accounted {
			r.Error = "cannot " + string(r.Request) + ": its nonce is spent"
		}
		r.Request = ""
	}
	switch {
	case !r.InDoubt():
		r.Due = time.Time{}
	case !accounted:
		if sight.Verdict.Is(job.Pending) {
			r.Checks = min(r.Checks, 2) // finality is on its way
		}
		if due := nextCheck(r, now); r.State == job.Abandoned {
			r.Due = due
		} else if sight.Verdict.Is(job.Pending) {
			r.Move(job.Confirming, nil, due, now)
		} else {
			hold(r, heldFor(sight), due, now)
		}
	case r.State == job.Abandoned:
		r.Account()
		r.Due = time.Time{}
	case withdrawn:
		r.Account()
		r.Error = ""
		r.Move(job.Cancelled, nil, time.Time{}, now)
	case sight.Closure == ByStranger:
		r.Account()
		r.Error = sight.Verdict.Summary
		r.BackOff(retry, 0, now)
	default:
		r.Account()
		r.Error = sight.Verdict.Summary
		r.Move(job.Dead, Blockers.New(CodeReverted), time.Time{}, now)
	}
}
