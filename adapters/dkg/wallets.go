package dkg

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/indoubt/indoubt/adapters/evm/rpc"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
)

// leastGas is less than any publish takes, so a wallet that cannot buy it cannot publish.
const leastGas = 200_000

// wallet returns the signer that a job waits on or, failing that, last used.
func (r *record) wallet() (common.Address, bool) {
	address := r.transaction().Signer
	if r.Claim != nil && r.Broadcast.Hash == "" && !r.isHeld() {
		address = r.Claim.Wallet
	}
	return common.HexToAddress(address), common.IsHexAddress(address)
}

// noteSigner remembers a wallet after its jobs have gone. The caller holds the lock.
func (q *Queue) noteSigner(r *record) {
	if address, ok := r.wallet(); ok {
		q.signers[address] = true
	}
}

// Wallets lists the signers that job records name; the daemon has no route that lists them.
func (q *Queue) Wallets(ctx context.Context) ([]job.Wallet, error) {
	v, err := q.view(ctx)
	if err != nil {
		return nil, err
	}
	if count := v.tally.counts[statusFinalized]; count > 0 && count <= shortHistory {
		// It names the wallets that are idle. Any reading will do, so this counts as a listing that has begun.
		if err := q.withHistory(ctx, v.survey, true, func(*history) {}); err != nil {
			return nil, err
		}
	}
	q.mu.Lock()
	addresses := slices.SortedFunc(maps.Keys(q.signers), common.Address.Cmp)
	q.mu.Unlock()
	waiting := map[common.Address]int{}
	for _, r := range v.records {
		if address, ok := r.wallet(); ok && r.state() != job.Dead {
			waiting[address]++
		}
	}
	accounts, unread := q.readAccounts(ctx, &v.node, addresses)
	wallets := make([]job.Wallet, len(addresses))
	for i, address := range addresses {
		wallets[i] = job.Wallet{
			Owner: q.name, Address: address.Hex(), Waiting: waiting[address],
			Facts: accounts[i].facts(), Problem: cmp.Or(accounts[i].problem(), unread),
		}
	}
	return wallets, nil
}

// account is what the chain says about a wallet. Nil is unknown, never zero.
type account struct {
	gas, gasPrice, nonce, trac, identity *big.Int
	// The wallet's Publishing Conviction Account, which pays in its place.
	conviction, expiry, allowance *big.Int
}

// reading is a batch of calls, each with the place for one word of its result.
type reading struct {
	messages []rpc.Message
	store    []func(result []byte)
}

// add skips a contract that the Hub did not name.
func (b *reading) add(into **big.Int, index int, m rpc.Message) {
	if m.To != (common.Address{}) {
		b.messages = append(b.messages, m)
		b.store = append(b.store, func(result []byte) { *into = wordAt(result, index) })
	}
}

func (b *reading) run(ctx context.Context, chain *rpc.Pool) {
	for i, result := range chain.Read(ctx, b.messages) {
		if result.Err == nil {
			b.store[i](result.Value)
		}
	}
	*b = reading{}
}

func addressOf(word *big.Int) common.Address {
	if word == nil {
		return common.Address{}
	}
	return common.BigToAddress(word)
}

// readAccounts returns what it can, and why if it could read little or nothing.
func (q *Queue) readAccounts(ctx context.Context, n *node, addresses []common.Address) (accounts []account, unread string) {
	accounts = make([]account, len(addresses))
	if q.chain == nil || len(addresses) == 0 {
		return accounts, noTarget
	}
	unknown := func(err error) ([]account, string) { return accounts, "Funds are unknown: " + text.Error(err) }
	if err := q.sameChain(n); err != nil {
		return unknown(err)
	}
	priceCall := rpc.NewCall("eth_gasPrice")
	q.chain.Do(ctx, priceCall)
	if priceCall.Err != nil && rpc.Rejection(priceCall.Err) == nil {
		return unknown(priceCall.Err)
	}
	price, _ := priceCall.Maybe[hexutil.Big]() // without it, only an empty wallet is flagged
	nonces := q.chain.Nonces(ctx, addresses)
	for i, balance := range q.chain.Balances(ctx, addresses) {
		if balance.Err == nil {
			accounts[i].gas, accounts[i].gasPrice = balance.Value, price.ToInt()
		}
		if nonces[i].Err == nil {
			accounts[i].nonce = new(big.Int).SetUint64(nonces[i].Value)
		}
	}
	hub, err := q.hub(n)
	if err != nil {
		return unknown(err)
	}
	q.readFunding(ctx, hub, addresses, accounts)
	return accounts, ""
}

// readFunding takes three batches, each of which names what the next one asks.
func (q *Queue) readFunding(ctx context.Context, hub common.Address, addresses []common.Address, accounts []account) {
	var batch reading
	var token, identities, convictions, chronos, epoch *big.Int
	for name, into := range map[string]**big.Int{"Token": &token, "IdentityStorage": &identities, "DKGPublishingConvictionNFT": &convictions, "Chronos": &chronos} {
		batch.add(into, 0, lookup(hub, "getContractAddress", name))
	}
	batch.run(ctx, q.chain)

	batch.add(&epoch, 0, call(addressOf(chronos), "getCurrentEpoch()"))
	for i, address := range addresses {
		batch.add(&accounts[i].trac, 0, call(addressOf(token), "balanceOf(address)", address.Big()))
		batch.add(&accounts[i].identity, 0, call(addressOf(identities), "getIdentityId(address)", address.Big()))
		batch.add(&accounts[i].conviction, 0, call(addressOf(convictions), "agentToAccountId(address)", address.Big()))
	}
	batch.run(ctx, q.chain)

	const expiryWord = 4
	for i := range accounts {
		if a := &accounts[i]; a.conviction != nil && a.conviction.Sign() > 0 && epoch != nil {
			batch.add(&a.expiry, expiryWord, call(addressOf(convictions), "accounts(uint256)", a.conviction))
			batch.add(&a.allowance, 0, call(addressOf(convictions), "getRemainingAllowance(uint256,uint40)", a.conviction, epoch))
		}
	}
	batch.run(ctx, q.chain)
}

func isZero(n *big.Int) bool { return n != nil && n.Sign() == 0 }

func (a *account) expired() bool {
	return a.expiry != nil && a.expiry.Cmp(big.NewInt(time.Now().Unix())) <= 0
}

func (a *account) problem() string {
	switch {
	case isZero(a.gas):
		return "Cannot pay: it has no gas."
	case a.gas != nil && a.gasPrice != nil && a.gas.Cmp(new(big.Int).Mul(a.gasPrice, big.NewInt(leastGas))) < 0:
		return "Cannot pay: it has too little gas for one publish."
	case !isZero(a.trac):
		return ""
	case isZero(a.conviction):
		return "Cannot pay: it has no TRAC and no conviction account."
	case a.expired():
		return "Cannot pay: it has no TRAC, and its conviction account has expired."
	case isZero(a.allowance):
		return "Cannot pay: it has no TRAC, and its conviction account is spent for this epoch."
	}
	return ""
}

const unknownFact = "?"

func (a *account) facts() job.Fields {
	conviction := spellID(a.conviction, "none")
	if a.expired() {
		conviction += ", expired"
	} else if a.allowance != nil {
		conviction += ", " + spellAmount(a.allowance) + " left"
	}
	nonce := unknownFact
	if a.nonce != nil {
		nonce = a.nonce.String()
	}
	return job.Fields{}.With("gas", spellAmount(a.gas)).With("TRAC", spellAmount(a.trac)).With("conviction", conviction).
		With("identity", spellID(a.identity, "no attribution")).With("nonce", nonce)
}

func spellID(id *big.Int, zero string) string {
	switch {
	case id == nil:
		return unknownFact
	case id.Sign() == 0:
		return zero
	}
	return fmt.Sprint("#", id)
}

// spellAmount shows a value of 18 decimals to four of them, and never shows a little as nothing.
func spellAmount(amount *big.Int) string {
	if amount == nil {
		return unknownFact
	}
	units, _ := amount.Float64()
	if units /= 1e18; units > 0 && units < 0.0001 {
		return "<0.0001"
	}
	return strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(units, 'f', 4, 64), "0"), ".")
}
