package sim

import (
	"errors"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/params"
)

// finalityDepth is how far the final block trails the highest head that there has been.
const finalityDepth = 2

type signed struct {
	*types.Transaction
	from common.Address
}

func (a signed) sameSlot(b signed) bool { return a.from == b.from && a.Nonce() == b.Nonce() }

type included struct {
	signed
	succeeded bool
}

type block struct {
	hash, parent common.Hash
	time         int64
	baseFee      int64
	txs          []included
}

// history is a chain of blocks from genesis. A call's data is the key that it has its effect on.
type history []*block

func (h history) count(match func(included) bool) (n int) {
	for _, b := range h {
		for _, tx := range b.txs {
			if match(tx) {
				n++
			}
		}
	}
	return n
}

func (h history) nonce(of common.Address) uint64 {
	return uint64(h.count(func(tx included) bool { return tx.from == of }))
}

func (h history) effects(key string) int {
	return h.count(func(tx included) bool { return tx.succeeded && string(tx.Data()) == key })
}

// ledger is the truth about a chain.
type ledger struct {
	schedule *schedule
	blocks   history
	deadFork history // the chain as it was before the last reorg
	final    int
	made     int64
	baseFee  int64
	pool     []signed
	// leaked is all that has ever left a process. Any of it can be mined while its slot is open.
	leaked []signed
}

func newLedger(s *schedule) *ledger {
	l := &ledger{schedule: s, baseFee: params.GWei}
	l.mine()
	return l
}

func (l *ledger) effects(key string) int { return l.blocks.effects(key) }

func (l *ledger) coming(key string) bool {
	return slices.ContainsFunc(l.leaked, func(tx signed) bool {
		return string(tx.Data()) == key && tx.Nonce() >= l.blocks[:l.final+1].nonce(tx.from)
	})
}

func (l *ledger) mine() {
	l.made++
	b := &block{hash: common.BigToHash(big.NewInt(l.made)), time: l.schedule.now.Unix(), baseFee: l.baseFee}
	if len(l.blocks) > 0 {
		b.parent = l.blocks[len(l.blocks)-1].hash
	}
	l.blocks = append(slices.Clip(l.blocks), b)
	for {
		i := slices.IndexFunc(l.pool, func(tx signed) bool {
			return tx.Nonce() == l.blocks.nonce(tx.from) && tx.GasFeeCap().Int64() >= l.baseFee
		})
		if i < 0 {
			break
		}
		tx := l.pool[i]
		b.txs = append(b.txs, included{tx, len(tx.Data()) == 0 || !l.schedule.happens(10, "call reverts")})
		l.pool = slices.DeleteFunc(l.pool, tx.sameSlot)
	}
	l.final = max(l.final, len(l.blocks)-1-finalityDepth)
}

// reorg drops every block above the final one. Each of their transactions may return to the pool.
func (l *ledger) reorg() {
	l.deadFork, l.blocks = l.blocks, l.blocks[:l.final+1]
	for _, b := range l.deadFork[l.final+1:] {
		for _, tx := range b.txs {
			if l.schedule.dice.IntN(2) == 0 {
				_ = l.admit(tx.signed) // on a best-effort basis, as in a real pool
			}
		}
	}
}

// resurface hands a miner bytes that were once sent, whatever has replaced them since.
func (l *ledger) resurface() {
	if len(l.leaked) == 0 {
		return
	}
	if tx := l.leaked[l.schedule.dice.IntN(len(l.leaked))]; tx.Nonce() >= l.blocks.nonce(tx.from) {
		l.pool = append(slices.DeleteFunc(l.pool, tx.sameSlot), tx)
	}
}

// admit applies go-ethereum's pool rules.
func (l *ledger) admit(tx signed) error {
	outbids := func(offer, old *big.Int) bool { return offer.Cmp(old) > 0 && offer.Int64()*10 >= old.Int64()*11 }
	switch i := slices.IndexFunc(l.pool, tx.sameSlot); {
	case tx.Nonce() < l.blocks.nonce(tx.from):
		return errors.New("nonce too low")
	case i < 0:
		l.pool = append(l.pool, tx)
	case l.pool[i].Hash() == tx.Hash():
		return errors.New("already known")
	case outbids(tx.GasFeeCap(), l.pool[i].GasFeeCap()) && outbids(tx.GasTipCap(), l.pool[i].GasTipCap()):
		l.pool[i] = tx
	default:
		return errors.New("replacement transaction underpriced")
	}
	return nil
}

func (l *ledger) pendingNonce(h history, of common.Address) uint64 {
	nonce := h.nonce(of)
	for slices.ContainsFunc(l.pool, func(tx signed) bool { return tx.from == of && tx.Nonce() == nonce }) {
		nonce++
	}
	return nonce
}
