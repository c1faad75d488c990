package lane

import (
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
)

// Conditions is all that the rules for an open slot depend on, besides the lane.
type Conditions struct {
	Policy
	Market
	Account
	Now time.Time
	// Coin is the symbol of the chain's own currency.
	Coin string
}

// Jam is the one cause that keeps a lane's waiting slots from being mined. Nonces are mined in order, so it lies with the lowest.
type Jam struct {
	Nonce uint64
	Code  job.Code
	Cause string
	// Lasting means that only an operator, funds or settings can end it.
	Lasting bool
}

// Gap reports whether the chain waits for a nonce that has no slot, with slots behind it.
// A node that is behind what we have proven or seen mined is only lagging.
func (l *Lane) Gap(a Account) bool {
	return a.Nonce >= l.Proven && a.Pending <= a.Nonce && len(l.Slots) > 0 && l.Slots[len(l.Slots)-1].Nonce > a.Nonce &&
		!slices.ContainsFunc(l.Slots, func(s *Slot) bool { return s.Nonce == a.Nonce || s.Nonce > a.Nonce && s.Mined != 0 })
}

// HoldsCleared reports whether a withdrawn job's call is among the waiting slots, and would land if the lane were freed.
func (l *Lane) HoldsCleared(a Account) bool {
	return slices.ContainsFunc(l.Waiting(a), func(s *Slot) bool { return s.Withdrawn && !s.Cancelling() })
}

// Jam returns nil for a lane that is moving.
func (l *Lane) Jam(c Conditions) *Jam {
	if l.Gap(c.Account) {
		return &Jam{c.Nonce, CodeNonceGap, "nothing is signed for it", l.HoldsCleared(c.Account)}
	}
	waiting := l.Waiting(c.Account)
	if len(waiting) == 0 || waiting[0].Nonce != c.Nonce {
		return nil
	}
	s := waiting[0]
	jam := func(code job.Code, lasting bool, format string, args ...any) *Jam {
		return &Jam{s.Nonce, code, fmt.Sprintf(format, args...), lasting}
	}
	raised, canRaise := c.Reprice(s.Latest().Fees, c.Market, s.Latest().Purpose)
	switch underpriced := s.underpriced(c.Market); {
	case c.Balance.Cmp(s.Latest().Cost) < 0:
		return jam(CodeUnfunded, true, "wallet short %s %s", Coins(new(big.Int).Neg(l.Spare(c.Account))), c.Coin)
	case s.Withdrawn && !s.Cancelling() && (underpriced || !s.Pooled):
		return jam(CodeNonceBlocked, true, "job %s is no longer sent; cancel it", s.Job.Short())
	case underpriced && (!canRaise || raised.Cap.Cmp(c.floor()) < 0):
		return jam(CodeFeeCeiling, true, "the fee ceiling of %s is too low", Gwei(c.Ceiling))
	case underpriced && !l.CanPay(s, raised, c.Account):
		return jam(CodeUnfunded, true, "wallet cannot pay for higher fees")
	case s.Pooled || s.Answer == Taken:
		if c.Now.Sub(s.Attempts[0].At) >= c.HoldAfter {
			return jam(CodeInclusionTimeout, false, "it is not being mined")
		}
	case s.Answer == Unfunded:
		return jam(CodeUnfunded, true, "the node says that the wallet cannot pay")
	case s.Answer == Refused:
		return jam(CodeRefused, true, "the node refuses it")
	case !s.SentAt.IsZero():
		return jam(CodeRecheckPending, false, "no node has taken it")
	}
	return nil
}

func (s *Slot) underpriced(m Market) bool {
	return m.BaseFee != nil && s.Latest().Fees.Cap.Cmp(m.BaseFee) < 0 || !s.Pooled && (s.Answer == Cheap || s.Answer == Rival)
}

// CanPay reports whether the balance covers the slot at higher fees, and the slots before it.
func (l *Lane) CanPay(s *Slot, fees Fees, a Account) bool {
	latest := s.Latest()
	needed := new(big.Int).Sub(fees.Cap, latest.Fees.Cap)
	needed.Mul(needed, new(big.Int).SetUint64(latest.Gas))
	for _, waiting := range l.Waiting(a) {
		if waiting.Nonce <= s.Nonce {
			needed.Add(needed, waiting.Latest().Cost)
		}
	}
	return a.Balance.Cmp(needed) >= 0
}

const (
	// passedOver is how many blocks must go by before waiting is put down to the price.
	passedOver = 3
	// maxBlindBumps bounds bumps of a transaction that is already at the market's rate.
	maxBlindBumps = 10
)

// ShouldBump reports whether a waiting slot is due for higher fees with no operator asking.
func (s *Slot) ShouldBump(c Conditions) bool {
	latest := s.Latest()
	waited := c.Now.Sub(latest.At)
	switch {
	case (s.Withdrawn || s.Job == "") && !s.Cancelling(): // a settled job's slot only seems to wait, through a node that lags
		return false
	case s.underpriced(c.Market):
		raised, _ := c.Reprice(latest.Fees, c.Market, latest.Purpose)
		return waited >= c.ResendAfter && raised.Cap.Cmp(c.floor()) >= 0
	case waited < c.BumpAfter || c.Head < latest.Head+passedOver || !s.Pooled && s.Answer != Taken:
		return false
	}
	return len(s.Attempts) <= maxBlindBumps && (s.Nonce == c.Nonce || latest.Fees.Tip.Cmp(c.Tip) < 0)
}

// ShouldSend reports whether a waiting slot's bytes are due to be sent, for the first time or again.
func (s *Slot) ShouldSend(c Conditions) bool {
	return (!s.Withdrawn || s.Cancelling()) && !s.Pooled && c.Now.Sub(s.SentAt) >= c.ResendAfter
}

// Describe names the jam's cause and counts what it blocks, given the queued jobs that have no other wallet to go to.
func (l *Lane) Describe(jam *Jam, a Account, queued int) string {
	blocked := queued
	for _, s := range l.Waiting(a) {
		if s.Job != "" {
			blocked++
		}
	}
	return fmt.Sprintf("nonce %d blocks %s; %s", jam.Nonce, text.Count(blocked, "job"), jam.Cause)
}

// Releases previews what freeing the lane lets the chain mine. Signed bytes cannot be recalled, so it names the cleared jobs.
func (l *Lane) Releases(a Account) []string {
	var wanted, noOps int
	var cleared []string
	for _, s := range slices.Backward(l.Waiting(a)) {
		switch {
		case s.Cancelling():
			noOps++
		case s.Withdrawn:
			cleared = append(cleared, fmt.Sprintf("Cleared job %s (nonce %d) can land too: cancel it first.", s.Job.Short(), s.Nonce))
		default:
			wanted++
		}
	}
	if wanted+noOps+len(cleared) == 0 {
		return nil
	}
	return append([]string{fmt.Sprintf("Freeing it releases %s and %s.", text.Count(wanted, "signed job"), text.Count(noOps, "no-op"))}, cleared...)
}
