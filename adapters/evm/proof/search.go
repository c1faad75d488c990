package proof

import (
	"context"
	"encoding/json"
	"errors"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/indoubt/indoubt/adapters/evm/rpc"
	"github.com/indoubt/indoubt/core/problem"
)

func (s *survey) fetchLarge(ctx context.Context, calls []*rpc.Call) {
	for chunk := range slices.Chunk(calls, largeBatch) {
		s.Endpoint.Do(ctx, chunk...)
	}
}

// fullBlock leaves its transactions undecoded, since rollups have types that go-ethereum refuses.
type fullBlock struct {
	Header
	Transactions []json.RawMessage `json:"transactions"`
}

// search looks for the wanted slots in the blocks, and removes those that it finds.
// It passes over a block that is pruned or empty: not finding a spender never proves anything.
func (s *survey) search(ctx context.Context, numbers []uint64, wanted map[slot][]*inquiry) error {
	calls := make([]*rpc.Call, len(numbers))
	for i, number := range numbers {
		calls[i] = rpc.NewCall("eth_getBlockByNumber", hexutil.Uint64(number), true)
	}
	s.Endpoint.Do(ctx, calls...)
	for i, call := range calls {
		block, err := call.Maybe[fullBlock]()
		if err != nil && rpc.Rejection(err) == nil {
			return err
		}
		if block == nil || uint64(block.Number) != numbers[i] {
			continue
		}
		for _, raw := range block.Transactions {
			var tx listedTx
			if json.Unmarshal(raw, &tx) != nil || tx.Nonce == nil {
				continue
			}
			at := slot{tx.From, uint64(*tx.Nonce)}
			if wanted[at] == nil || tx.Type > types.SetCodeTxType {
				continue // a rollup's own transactions are unsigned, and spend no slot that can be checked
			}
			call, err := tx.authenticate(raw, s.pool.ChainID())
			if err != nil {
				return problem.Unreachable("%s serves a false transaction in block %d: %w", s.Endpoint.Origin(), numbers[i], err)
			}
			for _, c := range wanted[at] {
				c.Observation.Spender = &Mined{Hash: tx.Hash, Block: block.Ref(), Time: uint64(block.Time), Call: &call}
			}
			s.remember(at, &lead{block: numbers[i], seen: true})
			delete(wanted, at)
		}
	}
	return nil
}

type listedTx struct {
	Hash  common.Hash     `json:"hash"`
	From  common.Address  `json:"from"`
	Nonce *hexutil.Uint64 `json:"nonce"`
	Type  hexutil.Uint64  `json:"type"`
}

// authenticate recomputes the transaction's hash and sender, and returns its CallDigest.
func (listed *listedTx) authenticate(raw json.RawMessage, chainID uint64) (common.Hash, error) {
	var tx types.Transaction
	if err := tx.UnmarshalJSON(raw); err != nil {
		return common.Hash{}, errors.New("its fields cannot be decoded")
	}
	sender, err := types.Sender(types.LatestSignerForChainID(new(big.Int).SetUint64(chainID)), &tx)
	if err != nil || sender != listed.From || tx.Hash() != listed.Hash {
		return common.Hash{}, errors.New("its hash or sender does not follow from its fields")
	}
	return CallDigest(tx.To(), tx.Value(), tx.Data()), nil
}
