package lane

import (
	"slices"
	"time"

	"github.com/indoubt/indoubt/core/job"
)

// Stray is a transaction of one of our wallets that is on the chain and not in our records:
// the key was used elsewhere, or the store was restored from an older copy.
type Stray struct {
	Claim Claim     `json:"claim"`
	Time  time.Time `json:"time"` // its block's
}

// blockLag is how much earlier than its transactions a block may be dated.
const blockLag = 15 * time.Second

// Adopt ties a job to a stray that makes the same call, in place of signing it again.
// A stray from before the job was made may be its effect or not, so an operator decides.
func Adopt(r *job.Record, stray Stray, worker, operation string, now time.Time) {
	if stray.Time.Before(r.Created.Add(-blockLag)) && !r.InDoubt() {
		r.Error = "transaction " + stray.Claim.Hash + " makes the same call"
		r.Move(job.Dead, Blockers.New(CodeAlreadyOnChain), time.Time{}, now)
		return
	}
	abandoned := r.State == job.Abandoned
	WriteAhead(r, worker, stray.Claim, operation, now)
	if r.Move(job.Confirming, nil, now, now); abandoned {
		r.Abandon(now)
	}
}

// Fence bounds the nonces that a lost part of the store can have signed. No more than
// Policy.Slots were ever unmined, so all of them lie below Nonce. Once that is passed in a final
// block, with every transaction on the way known, no lost signature can ever be mined.
type Fence struct {
	Nonce uint64    `json:"nonce"`
	At    time.Time `json:"at"` // of the restore
}

// RestoredAt returns when a job was held for a restored store, if nothing has been found of it since.
func RestoredAt(r *job.Record) (time.Time, bool) {
	if claims, unrecorded := Claims(r.Subject.Attempts); !unrecorded || len(claims) > 0 {
		return time.Time{}, false
	}
	latest := r.Subject.Attempts[len(r.Subject.Attempts)-1]
	if again, ok := latest.Restored(); ok {
		return again, true
	}
	return latest.At, true
}

// holdForTheRest closes the slot of a restored job that had no effect in it. What is left in doubt is
// the attempts that are not on record, which only a stray or a fence can account for.
func holdForTheRest(r *job.Record, withdrawn bool, now time.Time) {
	abandoned := r.State == job.Abandoned
	r.Account()
	if r.Hold(job.CodeStoreRestored, now); abandoned {
		r.Abandon(now)
	}
	if r.Checks, r.Request = 0, ""; withdrawn {
		r.Request = job.Cancel
	}
}

// RaiseFence makes sure that the lane has a fence for a restore at that time.
// The one nonce more than is needed is ours, and so proves the ones below it final.
func (l *Lane) RaiseFence(restored time.Time, c Conditions) {
	if l.Fence == nil || l.Fence.At.Before(restored) {
		l.Fence = &Fence{max(l.Next, c.Nonce, c.Pending) + uint64(c.Slots) + 1, restored}
	}
}

// RulesOut reports whether the lane proves that it has nothing to do with a restored job, short of a stray.
func (l *Lane) RulesOut(r *job.Record, restored time.Time) bool {
	return l.Fence != nil && !l.Fence.At.Before(restored) && l.Proven >= l.Fence.Nonce && l.SkippedAt.Before(r.Created) &&
		!slices.ContainsFunc(l.Slots, func(s *Slot) bool { return s.Nonce < l.Fence.Nonce })
}

// OutcomeFenced is the outcome for a restored job that every lane rules out.
const OutcomeFenced = "fenced"

// Release settles a restored job that every lane rules out.
func Release(r *job.Record, basis string, now time.Time) {
	r.Conclude(&job.Verdict{Conclusion: job.NoEffect, Outcome: OutcomeFenced, Summary: Blockers[CodeProvenUnsent].Summary, Basis: basis, At: now}, now)
	r.Account()
	switch {
	case r.State == job.Abandoned:
		r.Due = time.Time{}
	case r.Request == job.Cancel:
		r.Move(job.Cancelled, nil, time.Time{}, now)
	default:
		r.Move(job.Dead, Blockers.New(CodeProvenUnsent), time.Time{}, now)
	}
	r.Request = ""
}

// KeepRestored leaves a restored job held until its next check, which is soon while the lanes are being searched or fenced.
func KeepRestored(r *job.Record, provable, soon bool, now time.Time) {
	why := Blockers.New(job.CodeStoreRestored)
	if why.Cause = "its nonce is unknown"; !provable {
		why.Missing = []string{"the transactions at nonces that a resume passed over"}
		why.Next, why.Recommend, why.Cause = "Inspect the wallets on a block explorer, then clear the job.", job.ClearJob, "no proof is possible"
		r.Request = ""
	}
	if soon {
		r.Checks = 0
	}
	if r.Due = nextCheck(r, now); r.State != job.Abandoned {
		r.Move(job.Held, why, r.Due, now)
	}
}
