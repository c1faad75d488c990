package lane

import (
	"math/big"
	"strings"
	"time"
)

// Policy is a target's settings for its lanes.
type Policy struct {
	Slots   int      // unmined transactions for each wallet
	Ceiling *big.Int // the most that is ever offered for a unit of gas, in wei
	// ResendAfter is the wait before bytes that no pool has are sent again.
	ResendAfter time.Duration
	// BumpAfter is the wait before a transaction that blocks keep passing over is priced higher.
	BumpAfter time.Duration
	// HoldAfter is the wait before a transaction that is not mined reads as held.
	HoldAfter time.Duration
}

// Fees are a transaction's offer for each unit of gas. Without a fee market the two are equal.
type Fees struct {
	Cap *big.Int `json:"cap"`
	Tip *big.Int `json:"tip"`
}

// Market is the chain's state, as far as pricing goes.
type Market struct {
	Head    uint64
	BaseFee *big.Int // nil without a fee market
	Tip     *big.Int // the node's suggestion; without a fee market, the whole gas price
}

// floor is the least that can be mined at present.
func (m Market) floor() *big.Int {
	if m.BaseFee == nil {
		return m.Tip
	}
	return m.BaseFee
}

// going is the market's rate, with room for the base fee to double.
func (m Market) going() Fees {
	if m.BaseFee == nil {
		return Fees{m.Tip, m.Tip}
	}
	return Fees{new(big.Int).Add(new(big.Int).Lsh(m.BaseFee, 1), m.Tip), m.Tip}
}

// limit keeps a job's own call far enough under the ceiling for a cancel to replace it.
func (p Policy) limit(purpose Purpose) *big.Int {
	if purpose == Cancel {
		return p.Ceiling
	}
	limit := new(big.Int).Sub(p.Ceiling, big.NewInt(1))
	return limit.Mul(limit, big.NewInt(10)).Div(limit, big.NewInt(11))
}

func (f Fees) under(limit *big.Int) Fees {
	return Fees{least(f.Cap, limit), least(f.Tip, limit)}
}

// Price returns the fees of a slot's first attempt, and whether they can be mined at present.
func (p Policy) Price(m Market, purpose Purpose) (Fees, bool) {
	fees := m.going().under(p.limit(purpose))
	return fees, fees.Cap.Cmp(m.floor()) >= 0
}

// Reprice returns the fees of a replacement, and whether the ceiling leaves room for one.
// A pool takes it only if both fees rise by a tenth.
func (p Policy) Reprice(old Fees, m Market, purpose Purpose) (Fees, bool) {
	needed, going := Fees{tenthMore(old.Cap), tenthMore(old.Tip)}, m.going()
	fees := Fees{most(needed.Cap, going.Cap), most(needed.Tip, going.Tip)}.under(p.limit(purpose))
	return fees, fees.Cap.Cmp(needed.Cap) >= 0
}

// tenthMore is always above 110%, whichever way a pool rounds.
func tenthMore(n *big.Int) *big.Int {
	more := new(big.Int).Mul(n, big.NewInt(11))
	return more.Div(more, big.NewInt(10)).Add(more, big.NewInt(1))
}

func least(a, b *big.Int) *big.Int {
	if a.Cmp(b) < 0 {
		return a
	}
	return b
}

func most(a, b *big.Int) *big.Int {
	if a.Cmp(b) > 0 {
		return a
	}
	return b
}

// Cost is the most that a transaction can take from its wallet.
func (f Fees) Cost(gas uint64, value *big.Int) *big.Int {
	cost := new(big.Int).SetUint64(gas)
	return cost.Mul(cost, f.Cap).Add(cost, value)
}

// Coins writes wei in whole coins, to four significant digits after the point. It rounds up, so that a shortfall is never understated.
func Coins(wei *big.Int) string { return scaled(wei, 18) }

// Gwei is Coins for a price.
func Gwei(wei *big.Int) string { return scaled(wei, 9) + " gwei" }

func scaled(n *big.Int, decimals int) string {
	ten := func(power int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(power)), nil) }
	step := ten(max(min(len(n.String()), decimals)-4, 0))
	rounded := new(big.Int).Add(n, step)
	rounded.Sub(rounded, big.NewInt(1)).Div(rounded, step).Mul(rounded, step)
	digits := new(big.Rat).SetFrac(rounded, ten(decimals)).FloatString(decimals)
	return strings.TrimSuffix(strings.TrimRight(digits, "0"), ".")
}
