package proof

import (
	"fmt"
	"slices"

	"github.com/indoubt/indoubt/core/job"
)

// Role is what a mined transaction is to a job.
type Role int

// The roles.
const (
	Stranger Role = iota // someone else's use of the key
	Own                  // one of the job's attempts
	Cancel               // the job's no-op
	Copy                 // not on record, but it makes the job's call or logs its event
)

// RoleOf tells whose a transaction in the job's slot is.
func (q *Query) RoleOf(m *Mined) Role {
	switch {
	case slices.Contains(q.Hashes, m.Hash), slices.Contains(q.Earlier, m.Hash):
		return Own
	case slices.Contains(q.Cancels, m.Hash):
		return Cancel
	case q.Call != nil && m.Call != nil && *q.Call == *m.Call, m.succeeded() && q.logged(m.Logs) != nil:
		return Copy
	}
	return Stranger
}

// didItsWork reports whether the transaction is the job's effect, should it prove final.
func (q *Query) didItsWork(m *Mined) bool {
	role := q.RoleOf(m)
	return (role == Own || role == Copy) && m.succeeded() && q.Unrecognizable == "" && (len(q.Events) == 0 || q.logged(m.Logs) != nil)
}

// needsLink is false only for a landing so old that tracing it would be slow, and a dead fork is no longer a danger.
func (q *Query) needsLink(o *Observation, m *Mined) bool { return !o.isDistant(m) || !q.didItsWork(m) }

// Concerns reports whether the observation is about this query's slot, and not one that the job has left.
func (q *Query) Concerns(o *Observation) bool {
	if o.Spender != nil && (slices.Contains(q.inSlot(), o.Spender.Hash) || slices.Contains(q.Earlier, o.Spender.Hash) && q.bound(o).didItsWork(o.Spender)) {
		return true
	}
	return equal(q.Signer, o.Signer) && equal(q.Nonce, o.Nonce) && (o.Spender == nil || q.hasSlot())
}

func equal[T comparable](a, b *T) bool { return a == b || a != nil && b != nil && *a == *b }

// Judge is the verdict that one observation supports, without the parts that are for display. It is pure.
func Judge(q *Query, o *Observation) job.Verdict {
	v := q.bound(o).judge(o)
	if v.Locators == nil && len(q.Hashes) > 0 {
		v.Locators = job.Fields{{Name: "tx", Value: q.Hashes[0].Hex()}} // says which attempt the verdict is about
	}
	return v
}

func (q *Query) judge(o *Observation) job.Verdict {
	if q.ChainID != 0 && q.ChainID != o.ChainID {
		return verdict(job.Unproven, OutcomeWrongChain, "The job is for chain %d, and the target is chain %d.", q.ChainID, o.ChainID)
	}
	switch m := q.decisive(o); {
	case m != nil && !o.IsFinal(m):
		return q.judgeUnfinal(o, m)
	case m != nil && !m.Linked && q.needsLink(o, m):
		return verdict(job.Unproven, OutcomeInconclusive, "Block %d holds %s, but is not yet traced back from the final block.", m.Block.Number, m.Hash)
	case m != nil:
		return q.judgeFinal(o, m)
	}
	return q.judgeUnmined(o)
}

// decisive returns the transaction that the verdict turns on: any that did the job's work, else the slot's spender.
func (q *Query) decisive(o *Observation) *Mined {
	for _, m := range o.Earlier {
		if slices.Contains(q.Earlier, m.Hash) && q.didItsWork(m) {
			return m
		}
	}
	return o.Spender
}

func verdict(c job.Conclusion, outcome, format string, args ...any) job.Verdict {
	return job.Verdict{Conclusion: c, Outcome: outcome, Summary: fmt.Sprintf(format, args...), Basis: Basis}
}

func (q *Query) judgeUnmined(o *Observation) job.Verdict {
	spent := q.Nonce != nil && o.ChainNonce != nil && *o.ChainNonce > *q.Nonce
	unproven := func(format string, args ...any) job.Verdict {
		return verdict(job.Unproven, OutcomeAbsenceUnproven, format, args...)
	}
	switch {
	case o.Pooled != nil && slices.Contains(q.Cancels, *o.Pooled) && !spent:
		return verdict(job.Pending, OutcomePooled, "The cancel is in the node's pool. Either it or the job can still be mined.")
	case o.Pooled != nil && !spent:
		return verdict(job.Pending, OutcomePooled, "The transaction is in the node's pool, and not mined.")
	case o.Trouble != nil:
		return verdict(job.Unproven, o.Trouble.Outcome, "%s", o.Trouble.Summary)
	case spent:
		return unproven("Nonce %d is spent, but no block that could be read holds the transaction that spent it.", *q.Nonce)
	case o.Orphaned:
		return unproven("Its receipt is from a block that is not canonical. It can still be mined again.")
	case q.Effect.read(o.Effect) == exists:
		return unproven("Its effect exists, but no transaction on record is seen to have made it.")
	case q.hasSlot():
		return unproven("The node does not have it, and nonce %d is unspent: it can still be mined.", *q.Nonce)
	case len(q.Hashes) > 0:
		return unproven("The node does not have it. Without its signer and nonce, nothing can show that it never will.")
	}
	return verdict(job.Unproven, OutcomeInconclusive, "No transaction is on record, so there is nothing to look for.")
}

func (q *Query) judgeUnfinal(o *Observation, m *Mined) job.Verdict {
	where := fmt.Sprintf("block %d, and the final block is %d", m.Block.Number, o.Final.Number)
	switch role := q.RoleOf(m); {
	case role == Stranger:
		return verdict(job.Unproven, OutcomeAbsenceUnproven, "Another transaction, %s, took its nonce in %s.", m.Hash, where)
	case role == Cancel:
		return verdict(job.Pending, OutcomeAwaiting, "The cancel is mined in %s.", where)
	case m.reverted():
		return verdict(job.Pending, OutcomeAwaiting, "It reverted in %s.", where)
	}
	return verdict(job.Pending, OutcomeAwaiting, "It is mined in %s.", where)
}

func (q *Query) judgeFinal(o *Observation, m *Mined) job.Verdict {
	role, effect := q.RoleOf(m), q.Effect.read(o.Effect)
	switch {
	case q.didItsWork(m):
		landed := verdict(job.Landed, job.OutcomeVerified, "Mined in block %d, which is final.", m.Block.Number)
		if role == Copy {
			landed.Summary = fmt.Sprintf("Mined in block %d, which is final, as a replacement that is not on record.", m.Block.Number)
		}
		landed.Locators = job.Fields{{Name: "tx", Value: m.Hash.Hex()}}
		return landed
	case role == Cancel:
		return q.noEffect(o, OutcomeCancelled, fmt.Sprintf("The cancel took its nonce in block %d, which is final.", m.Block.Number))
	case role == Stranger:
		taken := fmt.Sprintf("Another transaction, %s, spent its nonce in block %d.", m.Hash, m.Block.Number)
		switch {
		case q.Operation != Create:
			return verdict(job.Unproven, OutcomeAbsenceUnproven, "%s Absence is never proof for an update.", taken)
		case q.Effect == nil:
			return verdict(job.Unproven, OutcomeAbsenceUnproven, "%s No effect check can show whether that did the job.", taken)
		case effect == exists:
			return verdict(job.Unproven, OutcomeAbsenceUnproven, "%s The job's effect exists all the same.", taken)
		case effect == unread:
			return verdict(job.Unproven, OutcomeAbsenceUnproven, "%s Whether the job's effect exists could not be read.", taken)
		}
		return q.noEffect(o, OutcomeNonceSpent, taken+" The job's effect is absent.")
	case m.reverted() && effect == exists:
		return verdict(job.Unproven, OutcomeReverted, "It reverted in block %d, yet its effect exists: another transaction made it.", m.Block.Number)
	case m.reverted() && q.Effect != nil && o.Effect == nil && o.Trouble != nil:
		return verdict(job.Unproven, OutcomeInconclusive, "It reverted in block %d. Whether its effect exists could not be read. %s", m.Block.Number, o.Trouble.Summary)
	case m.reverted():
		return q.noEffect(o, OutcomeReverted, fmt.Sprintf("It reverted in block %d, which is final.", m.Block.Number))
	case !m.succeeded():
		return verdict(job.Unproven, OutcomeInconclusive, "It is mined in block %d, but no receipt says whether it succeeded.", m.Block.Number)
	case q.Unrecognizable != "":
		return verdict(job.Unproven, OutcomeUnrecognized, "It succeeded in block %d. %s", m.Block.Number, q.Unrecognizable)
	}
	return verdict(job.Unproven, OutcomeUnrecognized, "It succeeded in block %d, but did not log the expected event.", m.Block.Number)
}

// noEffect turns a slot that closed without effect into a verdict on the whole job.
// A cancel is followed by no re-run, so one endpoint's word is enough for it.
func (q *Query) noEffect(o *Observation, outcome, why string) job.Verdict {
	undone := 0
	for _, m := range o.Earlier {
		if slices.Contains(q.Earlier, m.Hash) && m.reverted() && m.Linked {
			undone++
		}
	}
	switch {
	case q.Unrecorded || undone < len(q.Earlier):
		return verdict(job.Unproven, OutcomeAbsenceUnproven, "%s Nothing accounts for the job's other attempts.", why)
	case o.Endpoints > 1 && o.Seconded == "" && outcome != OutcomeCancelled:
		return verdict(job.Unproven, OutcomeInconclusive, "%s No second endpoint has confirmed that.", why)
	}
	return verdict(job.NoEffect, outcome, "%s", why)
}
