package publisher

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"errors"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/params"

	"github.com/indoubt/indoubt/adapters/evm/rpc"
	"github.com/indoubt/indoubt/adapters/evm/wallet"
	"github.com/indoubt/indoubt/core/lane"
	"github.com/indoubt/indoubt/core/problem"
)

// keyring unlocks keys on first use. It remembers a failure too: decrypting is slow, and the passphrase does not change.
type keyring struct {
	passphrase func() (string, error)
	unlocked   map[common.Address]unlocked
	failure    error
}

type unlocked struct {
	key *ecdsa.PrivateKey
	err error
}

var errNoKey = problem.BadInput("the keystore has no key to sign with").Then("add one with: indoubt wallet add --target NAME")

func (k *keyring) usable(e *wallet.Entry) bool { return e != nil && k.unlocked[e.Address].err == nil }

// why explains that no key is usable.
func (k *keyring) why() error { return cmp.Or[error](k.failure, errNoKey) }

func (k *keyring) unlock(e *wallet.Entry) (*ecdsa.PrivateKey, error) {
	if e == nil {
		return nil, errNoKey
	}
	u, tried := k.unlocked[e.Address]
	if !tried {
		var passphrase string
		if passphrase, u.err = k.passphrase(); u.err == nil {
			u.key, u.err = e.Unlock(passphrase)
		}
		if k.unlocked[e.Address] = u; u.err != nil {
			k.failure = u.err
		}
	}
	return u.key, u.err
}

// CheckPassphrase fails if the target has keys and the passphrase opens none of them. Call it before the first Pass.
func (p *Publisher) CheckPassphrase() error {
	entries, err := p.Keys.List()
	for _, entry := range entries {
		if _, err = p.keys.unlock(&entry); err == nil {
			break
		}
	}
	return err
}

// content is the part of a transaction that a bump keeps.
type content struct {
	to    common.Address
	value *big.Int
	data  []byte
	gas   uint64
}

func contentOf(raw []byte) (content, error) {
	var tx types.Transaction
	if tx.UnmarshalBinary(raw) != nil || tx.To() == nil {
		return content{}, errors.New("a slot's stored transaction is corrupt")
	}
	return content{*tx.To(), tx.Value(), tx.Data(), tx.Gas()}, nil
}

func (c content) estimate(from common.Address) *rpc.Call {
	return rpc.NewCall("eth_estimateGas", map[string]any{"from": from, "to": c.to, "value": (*hexutil.Big)(c.value), "data": hexutil.Bytes(c.data)})
}

// withMargin allows for state that changes before the call is mined. A plain transfer's gas cannot.
func withMargin(gas uint64) uint64 {
	if gas == params.TxGas {
		return gas
	}
	return max(gas, min(gas+gas/4, params.MaxTxGas))
}

// nowhere takes the no-op of a wallet that has delegated code, which a send to itself would run.
var nowhere = common.HexToAddress("0x000000000000000000000000000000000000dEaD")

// noOp returns a transaction that only spends a nonce. Its gas is estimated, since on a rollup it covers the data fee.
func (r *round) noOp(ctx context.Context, w *walletLane) (content, error) {
	if w.noOp != nil {
		return *w.noOp, nil
	}
	c := content{to: nowhere, value: new(big.Int)}
	getCode, estimate := rpc.NewCall("eth_getCode", w.address, "latest"), c.estimate(w.address)
	r.Pool.Do(ctx, getCode, estimate)
	if code, err := getCode.Value[hexutil.Bytes](); err == nil && len(code) == 0 {
		c.to = w.address
	}
	gas, err := estimate.Value[hexutil.Uint64]()
	if c.gas = withMargin(uint64(gas)); err == nil {
		w.noOp = &c
	}
	return c, err
}

// sign computes the hash itself, so that no reply is needed to know what to watch for.
func (r *round) sign(w *walletLane, nonce uint64, c content, fees lane.Fees, purpose lane.Purpose) (lane.Attempt, []byte, error) {
	key, err := r.keys.unlock(w.key)
	if err != nil {
		return lane.Attempt{}, nil, err
	}
	var unsigned types.TxData = &types.DynamicFeeTx{Nonce: nonce, To: &c.to, Value: c.value, Data: c.data, Gas: c.gas, GasFeeCap: fees.Cap, GasTipCap: fees.Tip}
	if r.chain.market.BaseFee == nil {
		unsigned = &types.LegacyTx{Nonce: nonce, To: &c.to, Value: c.value, Data: c.data, Gas: c.gas, GasPrice: fees.Cap}
	}
	tx, err := types.SignNewTx(key, types.NewLondonSigner(new(big.Int).SetUint64(r.Pool.ChainID())), unsigned)
	if err != nil {
		return lane.Attempt{}, nil, err
	}
	raw, err := tx.MarshalBinary()
	return lane.Attempt{
		Hash: tx.Hash().Hex(), Purpose: purpose, Fees: fees, Gas: c.gas, Cost: fees.Cost(c.gas, c.value), At: r.now, Head: r.chain.market.Head,
	}, raw, err
}
