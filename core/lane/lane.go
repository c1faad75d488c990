// Package lane holds the rules by which one wallet's transactions are numbered, priced,
// replaced and settled. It does no I/O, reads no clock and knows no chain library.
//
// A slot is a nonce of the wallet. A chain mines at most one transaction for it, so however
// often a job is re-sent or re-priced within its slot, it has at most one effect. A job
// leaves its slot only on proof, and that is the whole of "never twice".
package lane

import (
	"math/big"
	"slices"
	"strconv"
	"time"

	"github.com/indoubt/indoubt/core/job"
)

// Lease is how long an owner keeps a lane without writing to it. It only spares
// workers each other's effort: what keeps them safe is that every write is conditional.
const Lease = 5 * time.Second

// Bounds on the slots that are not yet final, which are all rewritten with the lane.
const (
	MaxUnfinal  = 1024
	maxRawBytes = 4 << 20
)

// Block names a block.
type Block struct {
	Number uint64 `json:"number"`
	Hash   string `json:"hash"`
}

// Lane is the durable state of one wallet on one chain. It holds signed bytes, and so is a secret.
type Lane struct {
	Target string    `json:"target"`
	Wallet string    `json:"wallet"`
	Owner  string    `json:"owner,omitempty"`
	Until  time.Time `json:"until,omitzero"`

	// Next is the nonce to sign next. It comes from here, never from a node.
	Next uint64 `json:"next"`
	// Proven is one above the highest nonce that is proven spent in a final block.
	Proven uint64 `json:"proven,omitempty"`
	// Anchor is a final block from when the chain's nonce was not ahead of Next.
	Anchor Block `json:"anchor"`
	// Slots are those not proven closed, in order of nonce.
	Slots []*Slot `json:"slots,omitempty"`

	// Ahead is the chain's nonce when the wallet was paused for being ahead of Next.
	Ahead uint64 `json:"ahead,omitempty"`
	// Forked is set while the target is paused because the chain lacks Anchor.
	Forked bool `json:"forked,omitempty"`
	// SkippedAt is when Next last passed nonces whose transactions were never found.
	SkippedAt time.Time `json:"skipped_at,omitzero"`
	Fence     *Fence    `json:"fence,omitempty"`
	// GapSince is when the chain was first seen to wait for a nonce that has no slot.
	GapSince time.Time `json:"gap_since,omitzero"`
	// Wants is the cost of a waiting job that no wallet could pay for.
	Wants *big.Int `json:"wants,omitempty"`
}

// Slot is a nonce and everything that was signed for it.
type Slot struct {
	Nonce    uint64    `json:"nonce"`
	Job      job.ID    `json:"job,omitempty"` // empty for a no-op that only spends the nonce, and once the job is settled
	Anchor   Block     `json:"anchor"`        // final before the first signature
	Attempts []Attempt `json:"attempts"`
	// Raw is the latest attempt's signed bytes. Whoever has them can get them mined.
	Raw []byte `json:"raw"`

	// Withdrawn means that the job was cleared or is to be cancelled: its call is not sent again.
	Withdrawn bool      `json:"withdrawn,omitempty"`
	SentAt    time.Time `json:"sent_at,omitzero"`
	Answer    Answer    `json:"answer,omitempty"` // to the latest send

	// What was last seen of it. None of this is proof.

	Pooled   bool   `json:"pooled,omitempty"`   // the latest attempt is in a pool
	Mined    uint64 `json:"mined,omitempty"`    // the block that holds its spender
	Stranger string `json:"stranger,omitempty"` // an outside spender that has been reported
}

// Purpose says why an attempt was signed.
type Purpose string

// The purposes.
const (
	Original Purpose = "original"
	Bump     Purpose = "bump"
	Cancel   Purpose = "cancel"
	Adopted  Purpose = "adopted" // found on chain; we have no record of signing it
)

// Attempt is one signed transaction.
type Attempt struct {
	Hash    string    `json:"hash"`
	Purpose Purpose   `json:"purpose"`
	Fees    Fees      `json:"fees"`
	Gas     uint64    `json:"gas"`
	Cost    *big.Int  `json:"cost"` // the most that it can take from the wallet
	At      time.Time `json:"at"`
	Head    uint64    `json:"head"` // the chain's height then
}

// Account is what a node says of a wallet. It guides sending, and proves nothing.
type Account struct {
	Nonce   uint64 // of mined transactions
	Pending uint64 // of those and the pool's
	Balance *big.Int
}

// Latest returns the attempt that Raw is.
func (s *Slot) Latest() *Attempt { return &s.Attempts[len(s.Attempts)-1] }

// Cancelling reports whether the slot's latest attempt is a no-op.
func (s *Slot) Cancelling() bool { return s.Latest().Purpose == Cancel }

// Sign records a further attempt.
func (s *Slot) Sign(a Attempt, raw []byte) {
	s.Attempts, s.Raw = append(s.Attempts, a), raw
	s.SentAt, s.Answer, s.Pooled = time.Time{}, Unanswered, false
}

// Free reports whether a worker may act on the lane.
func (l *Lane) Free(worker string, now time.Time) bool {
	return l.Owner == worker || !now.Before(l.Until)
}

// Renew takes or extends the lease on a lane with open slots, and gives it up on one without.
func (l *Lane) Renew(worker string, now time.Time) {
	switch {
	case len(l.Slots) == 0:
		l.Owner, l.Until = "", time.Time{}
	case l.Owner != worker || l.Until.Sub(now) < Lease/2:
		l.Owner, l.Until = worker, now.Add(Lease)
	}
}

// Open adds a slot with no attempt yet: at Next, or in a gap below it.
func (l *Lane) Open(nonce uint64, id job.ID, anchor Block) *Slot {
	slot := &Slot{Nonce: nonce, Job: id, Anchor: anchor}
	above := slices.IndexFunc(l.Slots, func(s *Slot) bool { return s.Nonce > nonce })
	if above < 0 {
		above = len(l.Slots)
	}
	l.Slots, l.Next = slices.Insert(l.Slots, above, slot), max(l.Next, nonce+1)
	return slot
}

// Binds reports whether the slot still holds the job's fate. An operator's readback can settle
// the job first, and what is then found of the slot must not be taken for news of a later attempt.
func (l *Lane) Binds(s *Slot, r *job.Record) bool {
	claims, _ := Claims(r.Subject.Attempts)
	return r.InDoubt() && len(claims) > 0 && claims[0].Wallet == l.Wallet && claims[0].Nonce == s.Nonce
}

// Close forgets a slot whose spender is final, and its signed bytes with it.
func (l *Lane) Close(slot *Slot) {
	l.Slots = slices.DeleteFunc(l.Slots, func(s *Slot) bool { return s == slot })
	l.Proven = max(l.Proven, slot.Nonce+1)
}

// Room returns how many more slots may be opened.
func (l *Lane) Room(p Policy, a Account) int {
	raw := 0
	for _, s := range l.Slots {
		raw += len(s.Raw)
	}
	if raw >= maxRawBytes {
		return 0
	}
	return max(min(p.Slots-len(l.Waiting(a)), MaxUnfinal-len(l.Slots)), 0)
}

// Waiting returns the slots that the chain has yet to reach.
func (l *Lane) Waiting(a Account) []*Slot {
	return slices.DeleteFunc(slices.Clone(l.Slots), func(s *Slot) bool { return s.Nonce < a.Nonce || s.Mined != 0 })
}

// Spare is what the balance leaves once every waiting slot is paid for. It may be negative.
func (l *Lane) Spare(a Account) *big.Int {
	spare := new(big.Int).Set(a.Balance)
	for _, s := range l.Waiting(a) {
		spare.Sub(spare, s.Latest().Cost)
	}
	return spare
}

// Reanchor accepts the chain as it is, after it was reset or its final blocks changed.
func (l *Lane) Reanchor(final Block, a Account, now time.Time) {
	l.Forked, l.Anchor, l.Proven, l.Ahead, l.Fence, l.SkippedAt = false, final, 0, 0, nil, now
	if len(l.Slots) == 0 {
		l.Next = a.Nonce
	}
	for _, s := range l.Slots {
		s.Anchor, s.Mined = final, 0
	}
}

// Claim is where a job's attempt is on the chain. It is public, so a console with no key can read the job back.
type Claim struct {
	Hash    string
	Wallet  string
	Nonce   uint64
	Purpose Purpose
	Anchor  Block
}

// Map returns the claim as job.Attempt keeps it.
func (c Claim) Map() map[string]string {
	return map[string]string{
		"hash": c.Hash, "wallet": c.Wallet, "nonce": strconv.FormatUint(c.Nonce, 10), "purpose": string(c.Purpose),
		"anchor": strconv.FormatUint(c.Anchor.Number, 10), "anchor_hash": c.Anchor.Hash,
	}
}

// Claims returns those of a job's latest slot; any slot before it is proven closed without
// effect. unrecorded says that the job may have attempts which a restored store has lost.
func Claims(attempts []job.Attempt) (claims []Claim, unrecorded bool) {
	for _, a := range attempts {
		nonce, err := strconv.ParseUint(a.Claims["nonce"], 10, 64)
		if err != nil {
			claims, unrecorded = nil, a.Fate.InDoubt()
			continue
		}
		if _, restored := a.Restored(); restored {
			unrecorded = true
		}
		anchor, _ := strconv.ParseUint(a.Claims["anchor"], 10, 64)
		claim := Claim{a.Claims["hash"], a.Claims["wallet"], nonce, Purpose(a.Claims["purpose"]), Block{anchor, a.Claims["anchor_hash"]}}
		if len(claims) > 0 && (claims[0].Wallet != claim.Wallet || claims[0].Nonce != claim.Nonce) {
			claims = nil
		}
		claims = append(claims, claim)
	}
	return claims, unrecorded
}
