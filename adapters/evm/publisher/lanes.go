package publisher

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/indoubt/indoubt/adapters/evm/wallet"
	"github.com/indoubt/indoubt/core/lane"
	"github.com/indoubt/indoubt/core/port"
)

// Kinds of doc. A lane's key is its chain and wallet, so that two targets that share a wallet share its nonces.
const (
	kindLane  = "lane"
	kindStray = "stray" // by chain and call digest
)

// walletLane is a lane with what is known of its wallet in one round.
type walletLane struct {
	*lane.Lane
	doc     port.Doc
	address common.Address
	key     *wallet.Entry // nil if this process does not have it
	pause   *port.Pause
	account lane.Account
	jam     *lane.Jam
	noOp    *content
	// ours means that this round may write to the lane.
	ours bool
}

func (w *walletLane) isNew() bool { return w.doc.Version == 0 }

func (p *Publisher) chainPrefix() string { return strconv.FormatUint(p.Pool.ChainID(), 10) + "/" }

func lower(address common.Address) string { return strings.ToLower(address.Hex()) }

// loadLanes returns the lanes of the target's keys, and those that it has in the store, in order of address.
func (p *Publisher) loadLanes(ctx context.Context) (lanes []*walletLane, targetPause *port.Pause, err error) {
	entries, err := p.Keys.List()
	if err != nil {
		return nil, nil, err
	}
	docs, err := p.Store.ListDocs(ctx, kindLane, p.chainPrefix())
	if err != nil {
		return nil, nil, err
	}
	pauses, err := port.ReadAll[port.Pause](ctx, p.Store, port.KindPause, port.Pause{Target: p.Target}.Key())
	if err != nil {
		return nil, nil, err
	}
	pauseOf := func(wallet string) *port.Pause {
		if i := slices.IndexFunc(pauses, func(pause port.Pause) bool { return pause.Wallet == wallet }); i >= 0 {
			return &pauses[i]
		}
		return nil
	}
	byAddress := map[common.Address]*walletLane{}
	for _, doc := range docs {
		stored, err := doc.Decode[lane.Lane]()
		if err != nil {
			return nil, nil, err
		}
		address := common.HexToAddress(stored.Wallet)
		byAddress[address] = &walletLane{Lane: &stored, doc: doc, address: address}
	}
	for _, entry := range entries {
		if byAddress[entry.Address] == nil {
			byAddress[entry.Address] = &walletLane{
				Lane: &lane.Lane{Target: p.Target, Wallet: entry.Address.Hex()}, address: entry.Address,
				doc: port.Doc{Kind: kindLane, Key: p.chainPrefix() + lower(entry.Address)},
			}
		}
		byAddress[entry.Address].key = &entry
	}
	for _, w := range byAddress {
		if w.pause = pauseOf(lower(w.address)); w.key != nil || w.Target == p.Target {
			lanes = append(lanes, w)
		}
	}
	slices.SortFunc(lanes, func(a, b *walletLane) int { return a.address.Cmp(b.address) })
	return lanes, pauseOf(""), nil
}

// lentOut reports whether another target on the same chain has slots open in the lane.
func (p *Publisher) lentOut(w *walletLane) bool { return w.Target != p.Target && len(w.Slots) > 0 }
