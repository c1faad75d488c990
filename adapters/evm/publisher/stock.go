package publisher

import (
	"context"
	"slices"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/lane"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
)

// takeStock notes what should prompt the next round, and counts what can still move by itself.
func (r *round) takeStock(ctx context.Context) error {
	last := &r.last
	next, err := r.Store.NextDue(ctx, port.Due{Target: r.Target, States: waitingStates})
	if err != nil {
		return err
	}
	why := r.obstacle()
	last.waiting, last.hasRoom = !next.IsZero(), why == nil && r.room() > 0
	if last.waiting && why != nil && why.code == lane.CodeWalletUnavailable {
		r.fail(r.keys.why())
	}
	last.hasSlots = slices.ContainsFunc(r.lanes, func(w *walletLane) bool { return len(w.Slots) > 0 && !r.lentOut(w) })
	if last.open = 0; r.chain == nil {
		if !last.waiting && !last.hasSlots && len(r.due) == 0 {
			r.trouble = nil // no job is the worse for it
		}
		return nil
	}
	if r.moved > 0 {
		last.moved = r.now
	}
	slots := r.movingSlots()
	if slots > 0 || r.moved > 0 {
		last.progressed = r.now
	}
	for _, f := range r.movingJobs() {
		n, err := r.jobs().Count(ctx, f, r.now)
		if last.open += n; err != nil {
			return err
		}
	}
	last.open = max(last.open, slots)
	return nil
}

// stuck reports whether a lane's jam needs an operator, or has outlasted the engine's own remedies.
func (r *round) stuck(w *walletLane) bool {
	if w.jam == nil {
		return false
	}
	remedies := lane.Lease + 4*r.Policy.ResendAfter // none can start while a dead worker has the lane
	if w.jam.Code == lane.CodeInclusionTimeout {
		remedies = max(remedies, 2*r.Policy.BumpAfter)
	}
	return w.jam.Lasting || r.now.Sub(r.last.moved) >= remedies
}

// halted reports whether the chain has stopped making blocks, as one that mines only on demand does.
func (r *round) halted() bool {
	return min(r.now.Sub(r.last.grew), r.now.Sub(r.last.moved)) >= proofPatience
}

func (r *round) movingSlots() (n int) {
	for _, w := range r.lanes {
		for _, s := range w.Slots {
			if !r.lentOut(w) && r.isMoving(w, s) {
				n++
			}
		}
	}
	return n
}

func (r *round) isMoving(w *walletLane, s *lane.Slot) bool {
	switch {
	case r.halted():
		return false
	case s.Mined > r.chain.final().Number:
		return !r.chain.Stalled()
	case s.Mined != 0, s.Nonce < w.account.Nonce: // spent, and the chain has yet to say how
		return r.now.Sub(r.last.moved) < proofPatience
	}
	return !r.stuck(w) && (!s.Withdrawn || s.Cancelling())
}

func (r *round) movingJobs() (filters []query.Filter) {
	if !r.halted() {
		filters = append(filters, r.inStates([]job.State{job.Confirming}))
	}
	// A job in doubt that has no slot gets another look after the last slot closes.
	if r.now.Sub(r.last.progressed) <= 2*deferral {
		filters = append(filters, r.inStates([]job.State{job.Held}).WithTime(query.Due, query.AtMost, deferral))
	}
	free := func(w *walletLane) bool { return !r.stuck(w) && w.pause == nil }
	if r.obstacle() != nil || r.halted() && r.room() == 0 || !slices.ContainsFunc(r.lanes, free) {
		return filters
	}
	waiting := r.inStates(waitingStates)
	// Jobs that an earlier process could not pay for get one fresh look.
	if r.now.Sub(r.last.started) > 2*deferral {
		waiting = without(waiting, lane.CodeUnfunded)
	}
	return append(filters, waiting)
}
