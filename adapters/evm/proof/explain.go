package proof

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/indoubt/indoubt/core/job"
)

// Explain is Judge with the checklist, facts and limits. explorer is a block explorer's address, or empty.
func Explain(q *Query, o *Observation, explorer string) job.Verdict {
	q = q.bound(o)
	v := Judge(q, o)
	if o.Head == (BlockRef{}) || v.Outcome == OutcomeWrongChain {
		v.Checks = []job.Check{{Name: "the right chain answers", Status: job.Failed, Detail: v.Summary}}
		return v
	}
	m := q.decisive(o)
	v.Finality = &job.Finality{Seen: o.Pooled != nil, Head: o.Head.Number, Final: o.Final.Number, Rule: o.Rule}
	v.Facts = v.Facts.With("final block", describe(o.Final)).With("confirmed by", o.Seconded)
	if m != nil {
		if q.RoleOf(m) != Stranger {
			v.Finality.Seen, v.Finality.Block = true, m.Block.Number
		}
		if v.Locators.Get("tx") != m.Hash.Hex() {
			v.Facts = v.Facts.With("spender", m.Hash.Hex())
		}
		v.Facts = v.Facts.With("block", describe(m.Block))
		if explorer != "" {
			v.Facts = v.Facts.With("explorer", explorer+"/tx/"+m.Hash.Hex())
		}
	}
	v.Checks, v.Limits = q.checks(o, m), q.limits(o, m, v.Conclusion)
	return v
}

func describe(b BlockRef) string { return fmt.Sprintf("%d %s", b.Number, b.Hash) }

// check passes, fails, or with neither is missing.
func check(name string, passed, failed bool, detail string) job.Check {
	c := job.Check{Name: name, Status: job.Missing, Detail: detail}
	if passed {
		c.Status = job.Passed
	} else if failed {
		c.Status = job.Failed
	}
	return c
}

var roleWords = map[Role]string{
	Own:      "one of its attempts",
	Cancel:   "its cancel",
	Copy:     "a replacement that is not on record",
	Stranger: "another transaction",
}

func (q *Query) checks(o *Observation, m *Mined) []job.Check {
	checks := []job.Check{check("the right chain answers", true, false, "chain "+strconv.FormatUint(o.ChainID, 10))}
	if m == nil {
		checks = append(checks, check("a canonical block spends its nonce", false, false, ""), check("the block is final", false, false, ""))
	} else {
		role := q.RoleOf(m)
		itsOwn := role == Own || role == Copy
		linked := check("parent hashes lead to the block", m.Linked, false, "")
		if !m.Linked && !q.needsLink(o, m) {
			linked.Status, linked.Detail = job.Warning, fmt.Sprintf("not followed beyond %d blocks", TrustedDistance)
		}
		checks = append(checks,
			check("a canonical block spends its nonce", true, false, "block "+strconv.FormatUint(m.Block.Number, 10)),
			check("the spender is the job's call", itsOwn, true, roleWords[role]),
			check("the block is final", o.IsFinal(m), false, fmt.Sprintf("final is %d (%s)", o.Final.Number, o.Rule)),
			linked)
		if itsOwn {
			checks = append(checks, check("the call succeeded", m.succeeded(), m.reverted(), ""))
		}
	}
	if len(q.Events) > 0 || q.Unrecognizable != "" {
		logged := m.succeeded() && q.didItsWork(m)
		detail := q.Unrecognizable
		if logged {
			detail = q.logged(m.Logs).Name
		}
		checks = append(checks, check("it logged the expected event", logged, m.succeeded() && detail == "", detail))
	}
	if effect := q.Effect.read(o.Effect); q.Effect != nil && (m == nil || !q.didItsWork(m)) {
		checks = append(checks, check("its effect is absent", effect == absent, effect == exists, "at block "+strconv.FormatUint(o.Head.Number, 10)))
	}
	return checks
}

func (q *Query) limits(o *Observation, m *Mined, c job.Conclusion) []string {
	limits := []string{"That the endpoint is right about receipts, and about which block is final (" + o.Rule + ")."}
	switch {
	case c == job.Landed && !m.Linked:
		limits = append(limits, "That parent hashes lead to its block, which is too far below the final one to trace.")
	case c == job.NoEffect && o.Seconded == "":
		limits = append(limits, "That a second endpoint would say the same.")
	case !c.Decisive():
		limits = append(limits, "That it failed: a missing receipt proves nothing, and signed bytes do not expire.")
	}
	switch {
	case c == job.Landed && len(q.Events) == 0:
		limits = append(limits, "That the contract did what was meant, beyond the call succeeding.")
	case c == job.NoEffect && q.Operation != Create:
		operation := cmp.Or(q.Operation, "job with no operation")
		limits = append(limits, "That this "+string(operation)+" is safe to run again: it could overwrite newer state.")
	}
	return limits
}
