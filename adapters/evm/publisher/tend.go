package publisher

import (
	"context"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/lane"
	"github.com/indoubt/indoubt/core/text"
)

// tend keeps a lane's open slots moving: it replaces, fills and re-sends, and names what jams it all the same.
func (r *round) tend(ctx context.Context, w *walletLane) {
	c := r.conditions(w)
	if w.ours {
		r.fillGap(ctx, w)
		for _, s := range w.Slots {
			r.replace(ctx, w, s)
		}
	}
	w.jam = w.Jam(c)
	for _, s := range w.Waiting(w.account) {
		if w.ours && s.ShouldSend(c) {
			r.post(s)
		}
	}
}

func (r *round) automatic(w *walletLane) bool { return r.paused == nil && w.pause == nil }

// fillGap waits a little, in case the node is only lagging. If a fill would
// release a cleared job, it waits for an operator to bump or cancel a job behind it.
func (r *round) fillGap(ctx context.Context, w *walletLane) {
	if !w.Gap(w.account) {
		w.GapSince = time.Time{}
		return
	}
	if w.GapSince.IsZero() {
		w.GapSince = r.now
	}
	asked := false
	for _, s := range w.Slots {
		if t := r.records[s.Job]; t != nil && t.Request == job.Bump {
			asked, t.Request = true, ""
		}
	}
	if asked || r.automatic(w) && !w.HoldsCleared(w.account) && r.now.Sub(w.GapSince) >= 2*r.Policy.ResendAfter {
		r.fill(ctx, w, w.account.Nonce)
	}
}

// fill opens a slot with a no-op, and reports whether it could.
func (r *round) fill(ctx context.Context, w *walletLane, nonce uint64) bool {
	fees, _ := r.Policy.Price(r.chain.market, lane.Cancel)
	noOp, err := r.noOp(ctx, w)
	if err != nil {
		r.fail(err)
		return false
	}
	attempt, raw, err := r.sign(w, nonce, noOp, fees, lane.Cancel)
	if err != nil || w.Spare(w.account).Cmp(attempt.Cost) < 0 {
		r.fail(err)
		return false
	}
	slot := r.open(w, nonce, "")
	slot.Sign(attempt, raw)
	r.post(slot)
	return true
}

func (r *round) open(w *walletLane, nonce uint64, id job.ID) *lane.Slot {
	w.Target = r.Target
	return w.Open(nonce, id, r.chain.final())
}

func (r *round) fail(err error) {
	if r.trouble == nil {
		r.trouble = err
	}
}

// replace signs a bump or a cancel into a slot, if an operator asked for one or the price calls for it.
func (r *round) replace(ctx context.Context, w *walletLane, s *lane.Slot) {
	t := r.records[s.Job]
	var request job.Action
	if t != nil {
		request = t.Request
	}
	// decline ends a request that cannot be met. A cancel stays asked for, so that the call is not sent again.
	decline := func(why string) {
		if request != "" {
			t.Error = why
		}
		if request == job.Bump {
			t.Request = ""
		}
	}
	if s.Mined != 0 || s.Nonce < w.account.Nonce {
		decline("too late to " + string(request) + ": its nonce is spent, unless a reorg frees it")
		return
	}
	if request == job.Cancel && s.Cancelling() {
		t.Request, request = "", ""
	}
	if due := r.automatic(w) && r.keys.usable(w.key) && s.ShouldBump(r.conditions(w)); request == "" && !due {
		return
	}
	purpose := lane.Bump
	if request == job.Cancel || s.Cancelling() {
		purpose = lane.Cancel
	}
	fees, ok := r.Policy.Reprice(s.Latest().Fees, r.chain.market, purpose)
	if !ok {
		decline("cannot " + string(request) + ": higher fees would pass the ceiling of " + lane.Gwei(r.Policy.Ceiling))
		return
	}
	content, err := contentOf(s.Raw)
	if request == job.Cancel {
		content, err = r.noOp(ctx, w)
	} else if !w.CanPay(s, fees, w.account) {
		decline("cannot bump: the wallet cannot pay for higher fees")
		return
	}
	var attempt lane.Attempt
	var raw []byte
	if err == nil {
		attempt, raw, err = r.sign(w, s.Nonce, content, fees, purpose)
	}
	if err != nil {
		if r.fail(err); request != "" {
			t.Error = "cannot " + string(request) + " yet: " + text.Error(err)
		}
		return
	}
	if s.Sign(attempt, raw); t != nil {
		lane.WriteAhead(&t.Record, r.worker, claimOf(w, s, &attempt), "", r.now)
	}
}
