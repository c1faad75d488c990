package publisher

import (
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/indoubt/indoubt/adapters/evm/jobfile"
	"github.com/indoubt/indoubt/adapters/evm/proof"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/lane"
)

// QueryOf returns the question that a native job's record poses. It needs no lane and no key.
func QueryOf(s job.Subject) (*proof.Query, error) {
	j, err := jobfile.Parse(s.Payload)
	if err != nil {
		return nil, err
	}
	q := &proof.Query{ChainID: jobfile.ChainOf(s), Operation: j.Operation, Call: new(j.Call()), Effect: j.Exists}
	if j.Event != nil {
		q.Events = []proof.Event{*j.Event}
	}
	var claims []lane.Claim
	claims, q.Unrecorded = lane.Claims(s.Attempts)
	setSlot(q, claims)
	return q, nil
}

func setSlot(q *proof.Query, claims []lane.Claim) {
	q.Hashes, q.Cancels = nil, nil
	for _, claim := range claims {
		q.Signer, q.Nonce, q.Anchor = new(common.HexToAddress(claim.Wallet)), new(claim.Nonce), anchorRef(claim.Anchor)
		if claim.Purpose == lane.Cancel {
			q.Cancels = append(q.Cancels, common.HexToHash(claim.Hash))
		} else {
			q.Hashes = append(q.Hashes, common.HexToHash(claim.Hash))
		}
	}
}

func anchorRef(b lane.Block) *proof.BlockRef {
	return &proof.BlockRef{Number: b.Number, Hash: common.HexToHash(b.Hash)}
}

func claimOf(w *walletLane, s *lane.Slot, a *lane.Attempt) lane.Claim {
	return lane.Claim{Hash: a.Hash, Wallet: w.Wallet, Nonce: s.Nonce, Purpose: a.Purpose, Anchor: s.Anchor}
}

// check is a slot, a job, or both, on the way through the observer.
type check struct {
	lane   *walletLane // nil, as is slot, for a job whose slot is closed
	slot   *lane.Slot
	record *tracked // nil for a slot that binds no job
	query  *proof.Query
}

func newCheck(w *walletLane, s *lane.Slot, record *tracked) check {
	c := check{w, s, record, &proof.Query{Unrecognizable: "No job can be read for it."}}
	if record != nil {
		if q, err := QueryOf(record.Subject); err == nil {
			c.query = q
		}
	}
	if s != nil {
		claims := make([]lane.Claim, len(s.Attempts))
		for i := range s.Attempts {
			claims[i] = claimOf(w, s, &s.Attempts[i])
		}
		setSlot(c.query, claims)
	}
	return c
}

// sightOf puts an observation in the lane's terms.
func sightOf(q *proof.Query, s *proof.Sighting) lane.Sight {
	sight := lane.Sight{Verdict: s.Verdict, Awaited: s.Verdict.Outcome == proof.OutcomeInconclusive || s.Trouble != nil}
	if s.Pooled != nil {
		sight.Pooled = s.Pooled.Hex()
	}
	m := s.Spender
	if m == nil {
		sight.Missing = s.Trouble == nil && !s.Orphaned && s.ChainNonce != nil && *s.ChainNonce <= *q.Nonce
		return sight
	}
	role := q.RoleOf(m)
	sight.Spender, sight.Block, sight.Foreign = m.Hash.Hex(), m.Block.Number, role == proof.Stranger
	switch {
	case !s.IsFinal(m), !m.Linked && !s.Verdict.Is(job.Landed):
	case role == proof.Stranger:
		sight.Closure = lane.ByStranger
	case role == proof.Cancel:
		sight.Closure = lane.ByCancel
	case m.Status != nil && *m.Status == 0:
		sight.Closure = lane.ByRevert
	case m.Status != nil:
		sight.Closure = lane.ByCall
	}
	return sight
}

func blockTime(m *proof.Mined) time.Time { return time.Unix(int64(m.Time), 0).UTC() }
