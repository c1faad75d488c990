package publisher

import (
	"context"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/params"

	"github.com/indoubt/indoubt/adapters/evm/jobfile"
	"github.com/indoubt/indoubt/adapters/evm/rpc"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/lane"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/text"
)

// deferral is how long a waiting job is put off once a round has taken it, and cannot sign it.
const deferral = 2 * time.Second

// obstacle is why no job of the target can be signed. It is no job's fault, so it costs none an attempt.
type obstacle struct {
	code   job.Code // empty for an operator's pause of the target
	detail string
}

var obstacleCodes = []job.Code{lane.CodeUnavailable, lane.CodeWrongChain, lane.CodeWalletUnavailable, lane.CodeWalletPaused, lane.CodeFeeCeiling}

func (r *round) obstacle() *obstacle {
	if r.onWrongChain() {
		return &obstacle{lane.CodeWrongChain, text.Error(r.trouble)}
	}
	if r.paused != nil {
		return &obstacle{}
	}
	if !slices.ContainsFunc(r.lanes, func(w *walletLane) bool { return r.keys.usable(w.key) || !w.ours }) {
		return &obstacle{lane.CodeWalletUnavailable, text.Error(r.keys.why())}
	}
	if r.chain == nil {
		return &obstacle{lane.CodeUnavailable, text.Error(r.trouble)}
	}
	// A transaction that is not on record may be any waiting job's, whichever wallet would sign it next.
	blocking := slices.IndexFunc(r.lanes, func(w *walletLane) bool { return w.ours && w.unaccounted() || w.Ahead > w.Next })
	if blocking < 0 && !slices.ContainsFunc(r.lanes, func(w *walletLane) bool { return w.pause == nil }) {
		blocking = 0
	}
	if blocking >= 0 {
		why := &obstacle{code: lane.CodeWalletPaused}
		if pause := r.lanes[blocking].pause; pause != nil {
			why.detail = pause.Reason
		}
		return why
	}
	if _, ok := r.Policy.Price(r.chain.market, lane.Original); !ok {
		return &obstacle{lane.CodeFeeCeiling, "fee_ceiling is " + lane.Gwei(r.Policy.Ceiling)}
	}
	return nil
}

// label shows the obstacle on the waiting jobs, a page at a time, and takes it off again. They keep their order.
func (r *round) label(ctx context.Context) error {
	why, waiting := r.obstacle(), r.inStates(waitingStates)
	outdated := with(waiting, obstacleCodes...)
	if why != nil && why.code != "" {
		outdated = without(waiting.WithTime(query.Due, query.AtMost, deferral), why.code)
	}
	ids, err := r.list(ctx, outdated)
	if err == nil {
		err = r.load(ctx, ids)
	}
	if err != nil {
		return err
	}
	for _, id := range ids {
		t := r.records[id]
		if t == nil || !t.State.Waiting() {
			continue
		}
		if t.Blocker, t.Error = nil, ""; why != nil && why.code != "" {
			t.Blocker, t.Error = lane.Blockers.New(why.code), why.detail
		}
	}
	return r.commit(ctx)
}

func (r *round) takesSlots(w *walletLane) bool {
	return w.ours && r.automatic(w) && w.jam == nil && r.keys.usable(w.key)
}

func (r *round) room() (total int) {
	for _, w := range r.lanes {
		if r.takesSlots(w) {
			total += w.Room(r.Policy, w.account)
		}
	}
	return total
}

// admit gives waiting jobs a slot each. A nonce is taken only after all that can fail has succeeded.
func (r *round) admit(ctx context.Context) error {
	if r.obstacle() != nil || r.room() == 0 {
		return nil
	}
	next, err := r.Store.NextDue(ctx, port.Due{Target: r.Target, States: waitingStates})
	if err != nil || next.After(r.Store.Now()) {
		return err
	}
	for _, w := range r.lanes {
		if w.Wants = nil; !next.IsZero() && r.takesSlots(w) {
			_, err := r.keys.unlock(w.key)
			r.fail(err)
		}
	}
	if next.IsZero() || r.room() == 0 {
		return nil
	}
	candidates, err := r.claim(ctx)
	if err == nil {
		candidates, err = r.adoptStrays(ctx, candidates)
	}
	if err != nil || r.paused != nil {
		return err
	}
	fees, _ := r.Policy.Price(r.chain.market, lane.Original)
	bids := make([]*bid, len(candidates))
	for i, c := range candidates {
		bids[i] = &bid{candidate: c, gas: max(c.call.Gas, params.TxGas)}
	}
	// A wallet is chosen before the gas is known, since that can depend on the sender. If it then cannot pay, choose again.
	for range 2 {
		bids = r.place(ctx, bids, fees)
	}
	for _, b := range bids {
		r.putOff(b, fees)
	}
	return nil
}

// claim takes as many due jobs as there is room for, and keeps other workers off them for a moment.
func (r *round) claim(ctx context.Context) ([]candidate, error) {
	due := port.Due{Target: r.Target, States: waitingStates, Limit: r.room()}
	records, err := r.Store.Claim(ctx, due, func(record *job.Record, now time.Time) { record.Due = now.Add(deferral) })
	var candidates []candidate
	for _, record := range records {
		if r.records[record.ID] != nil {
			continue
		}
		t := r.track(record)
		call, err := jobfile.Parse(t.Subject.Payload)
		if chain := jobfile.ChainOf(t.Subject); err == nil && chain != r.Pool.ChainID() {
			err = fmt.Errorf("the job was enqueued for chain %d, and the target is chain %d", chain, r.Pool.ChainID())
		} else if limit := uint64(r.chain.Head.GasLimit); err == nil && limit > 0 && call.Gas > limit {
			// Signed, it would hold its nonce, and every job behind it, until an operator cancelled it.
			err = fmt.Errorf("its gas is %d, and a block holds %d; enqueue it with less, using --supersede", call.Gas, limit)
		}
		if err != nil {
			t.Error = text.Error(err)
			t.Move(job.Dead, job.Blockers.New(job.CodeNotAutoRetryable), time.Time{}, r.now)
			continue
		}
		candidates = append(candidates, candidate{t, call})
	}
	return candidates, err
}

// bid is a job on its way to a slot.
type bid struct {
	candidate
	gas      uint64
	lane     *walletLane
	estimate *rpc.Call
}

func (b *bid) cost(fees lane.Fees) *big.Int { return fees.Cost(b.gas, b.call.Value) }

func (b *bid) content() content { return content{b.call.To, b.call.Value, b.call.Data, b.gas} }

// place signs the bids that a wallet can pay for, and returns those that none could.
func (r *round) place(ctx context.Context, bids []*bid, fees lane.Fees) (unpaid []*bid) {
	r.choose(bids, fees)
	var calls []*rpc.Call
	for _, b := range bids {
		if b.estimate = nil; b.lane != nil && b.call.Gas == 0 {
			b.estimate = b.content().estimate(b.lane.address)
			calls = append(calls, b.estimate)
		}
	}
	r.Pool.Do(ctx, calls...)
	for _, b := range bids {
		if b.estimate != nil {
			switch gas, err := b.estimate.Value[hexutil.Uint64](); {
			case lacksFunds(rpc.Rejection(err)):
				b.lane = nil
			case err != nil:
				r.retryLater(b, err)
				continue
			default:
				b.gas = withMargin(uint64(gas))
			}
		}
		if b.lane == nil || b.lane.Spare(b.lane.account).Cmp(b.cost(fees)) < 0 {
			unpaid = append(unpaid, b)
			continue
		}
		w := b.lane
		attempt, raw, err := r.sign(w, w.Next, b.content(), fees, lane.Original)
		if err != nil {
			r.retryLater(b, err)
			continue
		}
		slot := r.open(w, w.Next, b.ID)
		slot.Sign(attempt, raw)
		lane.WriteAhead(&b.Record, r.worker, claimOf(w, slot, &attempt), string(b.call.Operation), r.now)
		r.post(slot)
	}
	return unpaid
}

// lacksFunds tells the node's word on the wallet from a contract that reverts with the same words.
func lacksFunds(rejection *rpc.Error) bool {
	return rejection != nil && !rejection.Reverted() && lane.Classify(rejection.Message) == lane.Unfunded
}

// choose gives each bid the wallet with the most room among those that can pay for it.
func (r *round) choose(bids []*bid, fees lane.Fees) {
	room, spare := make([]int, len(r.lanes)), make([]*big.Int, len(r.lanes))
	for i, w := range r.lanes {
		if r.takesSlots(w) {
			room[i], spare[i] = w.Room(r.Policy, w.account), w.Spare(w.account)
		}
	}
	for _, b := range bids {
		best, cost := -1, b.cost(fees)
		for i := range r.lanes {
			if room[i] > 0 && spare[i].Cmp(cost) >= 0 && (best < 0 || room[i] > room[best]) {
				best = i
			}
		}
		if b.lane = nil; best >= 0 {
			b.lane = r.lanes[best]
			room[best]--
			spare[best].Sub(spare[best], cost)
		}
	}
}

// retryLater is for a failure while preparing. Only a node's rejection of the call counts against the job.
func (r *round) retryLater(b *bid, err error) {
	b.Error = text.Error(err)
	rejection := rpc.Rejection(err)
	if rejection == nil {
		r.fail(err)
		b.Move(job.Retrying, job.Blockers.New(job.CodeBackingOff), r.now.Add(deferral), r.now)
		return
	}
	if data := rejection.RevertData(); len(data) >= 4 && !rejection.Says("reverted: ") {
		b.Error += fmt.Sprintf(" (error %#x)", data[:4])
	}
	b.Tries++
	if b.BackOff(r.Retry, 0, r.now); b.State == job.Retrying {
		b.Blocker = lane.Blockers.New(lane.CodeEstimateFailed)
	}
}

// putOff is for a job that no wallet with room can pay for. If a busy one could, it only waits its turn.
func (r *round) putOff(b *bid, fees lane.Fees) {
	cost := b.cost(fees)
	if slices.ContainsFunc(r.lanes, func(w *walletLane) bool {
		return w.pause == nil && w.jam == nil && len(w.Waiting(w.account)) > 0 && w.account.Balance.Cmp(cost) >= 0
	}) {
		b.Move(b.State, nil, b.stored.Due.Add(-deferral+busyInterval/2), r.now)
		return
	}
	b.Error = fmt.Sprintf("it needs at least %s %s, which no wallet has to spare", lane.Coins(cost), r.Coin)
	why := lane.Blockers.New(lane.CodeUnfunded)
	why.Cause = "no wallet can pay"
	b.Move(b.State, why, r.now.Add(deferral), r.now)
	for _, w := range r.lanes {
		if w.Wants == nil || w.Wants.Cmp(cost) < 0 {
			w.Wants = cost
		}
	}
}
