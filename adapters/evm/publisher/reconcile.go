package publisher

import (
	"context"
	"errors"
	"slices"

	"github.com/indoubt/indoubt/adapters/evm/proof"
	"github.com/indoubt/indoubt/adapters/evm/rpc"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/lane"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/text"
)

// reconcile checks every slot that can have changed, and every job in doubt that is due.
func (r *round) reconcile(ctx context.Context) error {
	checks, restored, err := r.gather(ctx)
	if err != nil {
		return err
	}
	if r.chain != nil {
		if err := r.accountForOutsiders(ctx); err != nil {
			return err
		}
	}
	sightings := r.observe(ctx, checks)
	sights := make([]lane.Sight, len(checks))
	for i, c := range checks {
		sights[i] = sightOf(c.query, &sightings[i])
		sights[i].Stalled = r.chain != nil && r.chain.Stalled()
		if err := r.note(ctx, c, &sightings[i], sights[i]); err != nil {
			return err
		}
	}
	if r.chain != nil {
		for _, w := range r.lanes {
			r.tend(ctx, w)
		}
	}
	for i, c := range checks {
		switch {
		case c.record == nil:
		case c.slot != nil && sights[i].Closure == lane.StillOpen:
			c.lane.Wait(&c.record.Record, c.slot, sights[i], c.lane.jam, r.now)
		default:
			lane.Settle(&c.record.Record, sights[i], r.Retry, r.now)
		}
	}
	return r.resolveRestored(ctx, restored)
}

// gather leaves alone a mined slot until the final block reaches it, or a reorg seems to have undone it.
func (r *round) gather(ctx context.Context) (checks []check, restored []*tracked, err error) {
	ids, inSlot := []job.ID{}, map[job.ID]bool{}
	for _, w := range r.lanes {
		for _, s := range w.Slots {
			inSlot[s.Job] = true
			quiet := s.Mined != 0 && (r.chain == nil ||
				s.Mined > uint64(r.chain.Final.Number) && s.Nonce < w.account.Nonce && r.chain.Stalled() == r.last.stalled)
			if w.ours && (!quiet || slices.Contains(r.due, s.Job)) {
				checks, ids = append(checks, check{lane: w, slot: s}), append(ids, s.Job)
			}
		}
	}
	if r.chain != nil {
		r.last.stalled = r.chain.Stalled()
	}
	slotless := slices.DeleteFunc(slices.Clone(r.due), func(id job.ID) bool { return inSlot[id] })
	if err := r.load(ctx, append(ids, slotless...)); err != nil {
		return nil, nil, err
	}
	for i, c := range checks {
		if t := r.records[c.slot.Job]; t == nil || !c.lane.Binds(c.slot, &t.Record) {
			c.slot.Job = ""
		}
		checks[i] = newCheck(c.lane, c.slot, r.records[c.slot.Job])
	}
	for _, id := range slotless {
		record := r.records[id]
		if record == nil || record.State == job.Sending || record.State.Waiting() { // it moved on after it was listed
			continue
		}
		if _, lost := lane.RestoredAt(&record.Record); lost {
			restored = append(restored, record)
		} else {
			checks = append(checks, newCheck(nil, nil, record))
		}
	}
	return checks, restored, nil
}

func (r *round) observe(ctx context.Context, checks []check) []proof.Sighting {
	queries := make([]*proof.Query, len(checks))
	for i, c := range checks {
		queries[i] = c.query
	}
	if r.chain != nil {
		return r.Observer.Observe(ctx, r.chain.View, queries, searchPatience)
	}
	trouble := proof.Trouble{Outcome: proof.OutcomeUnavailable, Summary: "The chain cannot be asked: " + text.Error(r.trouble) + "."}
	if r.onWrongChain() {
		trouble = proof.Trouble{Outcome: proof.OutcomeWrongChain, Summary: text.Error(r.trouble)}
	}
	return r.Observer.Unasked(queries, trouble)
}

func (r *round) onWrongChain() bool {
	return errors.Is(r.trouble, rpc.ErrWrongChain) || errors.Is(r.trouble, errChainChanged)
}

// note records what a check found: on the slot, on the job, and as evidence if it is news.
func (r *round) note(ctx context.Context, c check, seen *proof.Sighting, sight lane.Sight) error {
	news := sight.Verdict.Conclusion.Decisive() || sight.Closure != lane.StillOpen && c.slot != nil
	if s := c.slot; s != nil {
		cancelArrived := s.Cancelling() && !s.Pooled && sight.Pooled == s.Latest().Hash
		news = news || cancelArrived || sight.Block != 0 && sight.Block != s.Mined
		s.See(sight)
		s.Withdrawn = c.record != nil && (c.record.State == job.Abandoned || c.record.Request == job.Cancel)
		if sight.Foreign && s.Stranger != sight.Spender {
			s.Stranger = sight.Spender
			if err := r.reportStray(ctx, c.lane, s.Nonce, seen.Spender); err != nil {
				return err
			}
		}
		if sight.Closure != lane.StillOpen {
			c.lane.Close(s)
		}
	}
	t := c.record
	if t == nil || t.Verdict.Is(job.Landed) {
		return nil
	}
	if news || t.Verdict == nil || t.Verdict.Outcome != sight.Verdict.Outcome || t.Request == job.Cancel && sight.Closure != lane.StillOpen {
		r.archive(t, seen.Evidence())
	}
	if sight.Verdict.Is(job.Landed) && t.State == job.Abandoned {
		r.batch.Docs = append(r.batch.Docs, port.FindingDoc(job.LateLanding(t.Ref(), r.now)))
	}
	lane.Observe(&t.Record, sight, r.now)
	return nil
}

func (r *round) archive(t *tracked, e job.Evidence) {
	e.Queue, e.Job, e.Origin, e.At = t.Queue, t.ID, job.FromTarget, r.now
	r.batch.Evidence = append(r.batch.Evidence, e)
}
