package publisher

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/indoubt/indoubt/adapters/evm/jobfile"
	"github.com/indoubt/indoubt/adapters/evm/proof"
	"github.com/indoubt/indoubt/adapters/evm/rpc"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/lane"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
)

// accountForOutsiders finds the transaction behind each nonce that the chain has spent and our records have not.
func (r *round) accountForOutsiders(ctx context.Context) error {
	for _, w := range r.lanes {
		if !w.ours {
			continue
		}
		if w.isNew() {
			if err := r.begin(ctx, w); err != nil {
				return err
			}
		}
		if w.unaccounted() {
			if err := r.catchUp(ctx, w); err != nil {
				return err
			}
		}
		if !w.unaccounted() {
			if w.Ahead = 0; r.chain.final().Number > w.Anchor.Number {
				w.Anchor = r.chain.final()
			}
		}
	}
	return nil
}

func (w *walletLane) unaccounted() bool { return w.account.Pending > w.Next }

// begin starts a lane after whatever its wallet has sent so far. With restored jobs about, the store
// may have lost the lane itself, so it starts from before those jobs were made, and accounts for the rest.
func (r *round) begin(ctx context.Context, w *walletLane) error {
	if w.Next, w.Anchor = w.account.Pending, r.chain.final(); w.Next == 0 {
		return nil
	}
	oldest, err := r.oldestRestored(ctx)
	if oldest == nil {
		return err
	}
	earlier := oldest.Created.Add(-time.Minute)
	block := r.chain.BlockBefore(ctx, earlier)
	count, header := rpc.NewCall("eth_getTransactionCount", w.address, hexutil.Uint64(block)), proof.HeaderCall(block)
	r.chain.Endpoint.Do(ctx, count, header)
	nonce, err := count.Value[hexutil.Uint64]()
	before, headerErr := header.Value[proof.Header]()
	// A header that the search could not read may have led it to a later block, past the very transactions that are sought.
	if err != nil || headerErr != nil || block > 0 && int64(before.Time) >= earlier.Unix() {
		w.SkippedAt = r.now
		return nil
	}
	if w.Next = uint64(nonce); block < w.Anchor.Number {
		w.Anchor = lane.Block{Number: block, Hash: before.Hash.Hex()}
	}
	return nil
}

// oldestRestored returns the first job that may have attempts which are not on record, whether or not it is due.
func (r *round) oldestRestored(ctx context.Context) (*job.Record, error) {
	for listing := (query.Listing{Filter: r.inStates(doubtStates), Limit: pageSize, Now: r.now}); ; {
		rows, err := r.jobs().List(ctx, listing)
		if err != nil || len(rows) == 0 {
			return nil, err
		}
		ids := make([]job.ID, len(rows))
		for i := range rows {
			ids[i], listing.After = rows[i].ID, rows[i].Cursor
		}
		for _, loaded := range r.jobs().Load(ctx, ids) {
			if loaded.Err != nil && !errors.Is(loaded.Err, port.ErrNotFound) {
				return nil, loaded.Err
			}
			if record := loaded.Value.Record; record != nil {
				if _, unrecorded := lane.Claims(record.Subject.Attempts); unrecorded {
					return record, nil
				}
			}
		}
	}
}

// catchUp pauses the wallet and moves Next past each transaction that it can name.
// It passes over the others only once an operator has resumed the wallet.
func (r *round) catchUp(ctx context.Context, w *walletLane) error {
	resumed := w.pause == nil && w.Ahead > w.Next
	var queries []*proof.Query
	for nonce := w.Next; nonce < w.account.Nonce && len(queries) < pageSize; nonce++ {
		queries = append(queries, &proof.Query{Signer: &w.address, Nonce: new(nonce), Anchor: anchorRef(w.Anchor)})
	}
	from := w.Next
	sightings := r.Observer.Observe(ctx, r.chain.View, queries, searchPatience)
	for _, seen := range sightings {
		if seen.Spender == nil {
			break
		}
		if err := r.keepStray(ctx, w, w.Next, seen.Spender); err != nil {
			return err
		}
		if !resumed || w.Next >= w.Ahead {
			r.pauseFor(w, w.Next, seen.Spender)
		}
		w.Next++
	}
	switch {
	case w.Next > from, len(sightings) > 0 && sightings[0].Err != nil && resumed:
	case resumed:
		w.Next, w.SkippedAt = w.Ahead, r.now
	case w.pause == nil:
		r.pause(w, fmt.Sprintf("Nonce %d is in use and not on record; its transaction is not found in a block. "+
			"Find out who else has the key, then resume.", w.Next))
	}
	if w.pause != nil {
		w.Ahead = w.account.Pending
	}
	return nil
}

func (r *round) pauseFor(w *walletLane, nonce uint64, spender *proof.Mined) {
	r.pause(w, fmt.Sprintf("Nonce %d was spent by %s, which is not on record. "+
		"If the store was restored, start again with serve --restored. If not, someone else has the key: stop them, then resume.", nonce, spender.Hash))
}

func (r *round) reportStray(ctx context.Context, w *walletLane, nonce uint64, spender *proof.Mined) error {
	r.pauseFor(w, nonce, spender)
	return r.keepStray(ctx, w, nonce, spender)
}

// strayList is the strays that make one call, and have not been adopted.
type strayList struct {
	doc     port.Doc
	strays  []lane.Stray
	changed bool
}

func (r *round) strayKey(call common.Hash) string { return r.chainPrefix() + call.Hex() }

func (r *round) loadStrays(ctx context.Context, calls ...common.Hash) error {
	var keys []string
	for _, call := range calls {
		if key := r.strayKey(call); r.strays[key] == nil && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	docs, err := r.Store.Docs(ctx, kindStray, keys...)
	if err != nil {
		return err
	}
	if r.strays == nil {
		r.strays = map[string]*strayList{}
	}
	for _, doc := range docs {
		strays, err := doc.Decode[[]lane.Stray]()
		if err != nil {
			return err
		}
		r.strays[doc.Key] = &strayList{doc: doc, strays: strays}
	}
	return nil
}

func (r *round) keepStray(ctx context.Context, w *walletLane, nonce uint64, m *proof.Mined) error {
	if err := r.loadStrays(ctx, *m.Call); err != nil {
		return err
	}
	list := r.strays[r.strayKey(*m.Call)]
	claim := lane.Claim{Hash: m.Hash.Hex(), Wallet: w.Wallet, Nonce: nonce, Purpose: lane.Adopted, Anchor: w.Anchor}
	list.strays, list.changed = append(list.strays, lane.Stray{Claim: claim, Time: blockTime(m)}), true
	return nil
}

// candidate is a job that may be about to get a slot.
type candidate struct {
	*tracked
	call *jobfile.Job
}

// adoptStrays gives each job the stray that makes its call, if there is one, and returns the other jobs.
func (r *round) adoptStrays(ctx context.Context, candidates []candidate) ([]candidate, error) {
	calls := make([]common.Hash, len(candidates))
	for i, c := range candidates {
		calls[i] = c.call.Call()
	}
	if err := r.loadStrays(ctx, calls...); err != nil {
		return nil, err
	}
	var rest []candidate
	for i, c := range candidates {
		list := r.strays[r.strayKey(calls[i])]
		if len(list.strays) == 0 {
			rest = append(rest, c)
			continue
		}
		waiting := c.State.Waiting()
		lane.Adopt(&c.Record, list.strays[0], r.worker, string(c.call.Operation), r.now)
		if waiting && c.InDoubt() {
			r.suspectRestore(c.ID, list.strays[0].Claim)
		}
		list.strays, list.changed = list.strays[1:], true
	}
	return rest, nil
}

// suspectRestore stops the whole target on finding that a waiting job was sent, since the others may have been too.
// It holds no job: a call that was sent by hand looks the same, and a hold cannot be undone as a pause can.
func (r *round) suspectRestore(id job.ID, sent lane.Claim) {
	// An operator who has resumed the wallet has been asked already.
	if slices.ContainsFunc(r.lanes, func(w *walletLane) bool { return w.Wallet == sent.Wallet && w.pause != nil }) {
		r.pause(nil, fmt.Sprintf("Waiting job %s was already sent, as %s. "+
			"If the store was restored, start again with serve --restored. Then resume the wallet and the target.", id.Short(), sent.Hash))
	}
}

// basisFence names the evidence that rules out a restored job: each wallet's fence.
const basisFence = "nonce fences"

// resolveRestored looks for restored jobs among the strays, and releases those that every lane rules out.
// On an operator's request it spends the nonces up to each fence.
func (r *round) resolveRestored(ctx context.Context, restored []*tracked) error {
	var candidates []candidate
	for _, t := range restored {
		if call, err := jobfile.Parse(t.Subject.Payload); err == nil && r.chain != nil {
			candidates = append(candidates, candidate{t, call})
		} else {
			lane.KeepRestored(&t.Record, true, false, r.now)
		}
	}
	candidates, err := r.adoptStrays(ctx, candidates)
	searching, asked := slices.ContainsFunc(r.lanes, (*walletLane).unaccounted), false
	for _, c := range candidates {
		at, _ := lane.RestoredAt(&c.Record)
		ruledOut, provable := len(r.lanes) > 0 && !searching, true
		fences := map[string]uint64{}
		for _, w := range r.lanes {
			if w.ours {
				w.RaiseFence(at, r.conditions(w))
			}
			provable = provable && w.SkippedAt.Before(c.Created)
			if ruledOut = ruledOut && w.RulesOut(&c.Record, at); ruledOut {
				fences[w.Wallet] = w.Fence.Nonce
			}
		}
		if ruledOut {
			body, _ := json.Marshal(fences) // numbers by name always encode
			r.archive(c.tracked, job.Evidence{Basis: basisFence, Endpoint: r.chain.Endpoint.Origin(), Body: body})
			lane.Release(&c.Record, basisFence, r.now)
			continue
		}
		lane.KeepRestored(&c.Record, provable, searching || c.Request != "", r.now)
		asked = asked || c.Request != ""
	}
	for _, w := range r.lanes {
		for asked && !searching && r.takesSlots(w) && w.Fence != nil && w.Next < w.Fence.Nonce && w.Room(r.Policy, w.account) > 0 {
			if !r.fill(ctx, w, w.Next) {
				break
			}
		}
	}
	return err
}
