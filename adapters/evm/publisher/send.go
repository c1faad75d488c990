package publisher

import (
	"context"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/indoubt/indoubt/adapters/evm/rpc"
	"github.com/indoubt/indoubt/core/lane"
	"github.com/indoubt/indoubt/core/text"
)

// outgoing is a slot whose latest attempt leaves once the round has committed.
type outgoing struct {
	slot *lane.Slot
	// again means that it was sent before and no pool shows it, so every endpoint gets it.
	again  bool
	answer lane.Answer
	detail string
}

// post makes the send depend on the job's record, so that one which an operator has just cleared stays unsent.
func (r *round) post(s *lane.Slot) {
	r.outbox, s.SentAt = append(r.outbox, &outgoing{slot: s, again: !s.SentAt.IsZero()}), r.now
	if t := r.records[s.Job]; t != nil {
		t.guard = true
	}
}

// send goes in order of nonce, since some chains refuse a gap. A crash anywhere
// in it loses only the answers, and the next round looks at the chain instead.
func (r *round) send(ctx context.Context) error {
	if len(r.outbox) == 0 {
		return nil
	}
	others := slices.DeleteFunc(r.Pool.Endpoints(), func(e *rpc.Endpoint) bool { return e == r.chain.Endpoint })
	r.sendTo(ctx, r.chain.Endpoint, func(*outgoing) bool { return true })
	for _, e := range others {
		wanted := func(o *outgoing) bool {
			return o.answer == lane.Unanswered || e.Healthy() && (o.again || o.answer == lane.Busy)
		}
		// Signed bytes go to no endpoint before it has shown its chain.
		if slices.ContainsFunc(r.outbox, wanted) && r.Pool.Ask(ctx, e) == nil {
			r.sendTo(ctx, e, wanted)
		}
	}
	for _, o := range r.outbox {
		o.slot.Answer = o.answer
		if t := r.records[o.slot.Job]; t != nil && t.InDoubt() {
			lane.Answered(&t.Record, o.answer, o.detail, r.now)
		}
	}
	return nil
}

func (r *round) sendTo(ctx context.Context, e *rpc.Endpoint, wanted func(*outgoing) bool) {
	chosen := slices.DeleteFunc(slices.Clone(r.outbox), func(o *outgoing) bool { return !wanted(o) })
	calls := make([]*rpc.Call, len(chosen))
	for i, o := range chosen {
		calls[i] = rpc.NewCall("eth_sendRawTransaction", hexutil.Bytes(o.slot.Raw))
	}
	e.DoInOrder(ctx, calls...)
	for i, o := range chosen {
		answer, detail := lane.Taken, ""
		switch hash, err := calls[i].Value[common.Hash](); {
		case rpc.Rejection(err) != nil:
			if answer = lane.Classify(rpc.Rejection(err).Message); answer != lane.Taken {
				detail = text.Error(err)
			}
		case err != nil:
			answer, detail = lane.Unanswered, text.Error(err)
		case hash.Hex() != o.slot.Latest().Hash:
			answer, detail = lane.Unanswered, e.Origin()+" answered with the hash of another transaction"
		}
		if o.answer == lane.Unanswered || answer == lane.Taken {
			o.answer, o.detail = answer, detail
		}
	}
}
