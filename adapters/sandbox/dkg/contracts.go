package dkg

import (
	"context"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/program"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/indoubt/indoubt/adapters/sandbox/chain"
)

// The contracts in Genesis. Lookalike runs the code of Assets, and the Hub does not name it.
var (
	Hub       = common.HexToAddress("0xd60001")
	Assets    = common.HexToAddress("0xd60002")
	Lookalike = common.HexToAddress("0xd60003")

	token       = common.HexToAddress("0xd60004")
	identities  = common.HexToAddress("0xd60005")
	convictions = common.HexToAddress("0xd60006")
	chronos     = common.HexToAddress("0xd60007")
)

// The publisher wallets, as numbers of chain keys.
const (
	WalletDirect     = 8  // pays its own TRAC, and has a node identity
	WalletConviction = 9  // a conviction account pays for it
	WalletShared     = 10 // its key is also used elsewhere
	WalletJammed     = 11 // stuck behind a lost transaction
	WalletExpired    = 12 // has no TRAC, and its conviction account has run out
	WalletEmpty      = chain.Funded + 84
)

// Selectors and topics are written out, so that they check the adapter's signatures instead of sharing them.
var (
	createdTopic = common.HexToHash("0xe6dc26826c24e441170b55270c61dba7980c95a46ba577dd54470a881ae18b06")
	updatedTopic = common.HexToHash("0x2d3df14471f2cbea24343fa4fc62e2f3c57350ae78cdc54cfce2721841791988")
)

const (
	getAssetStorageAddress = 0x6444a2fe
	getContractAddress     = 0x04433bbc
	ownerOf                = 0x6352211e
	nonexistentToken       = 0x7e273289
	alreadyMinted          = 0x71ef6c43
	balanceOf              = 0x70a08231
	getIdentityID          = 0x867a4680
	agentToAccountID       = 0x77e519c4
	accounts               = 0xf2a40db8
	getRemainingAllowance  = 0x39e5aee2
	getCurrentEpoch        = 0xb97dd9e2

	// The real network publishes through another contract. These two are the stand-in's own.
	create = 0xd6000001
	update = 0xd6000002
)

func calldata(selector int64, words ...*big.Int) []byte {
	data := big.NewInt(selector).FillBytes(make([]byte, 4))
	for _, word := range words {
		data = append(data, common.BigToHash(word).Bytes()...)
	}
	return data
}

func nameCall(selector int64, name string) []byte {
	return slices.Concat(calldata(selector, big.NewInt(32), big.NewInt(int64(len(name)))), common.RightPadBytes([]byte(name), 32))
}

// assetsCode mints and updates assets. An asset's owner is stored at its id, and its count of effects at the id's complement.
func assetsCode() []byte {
	id := func(p *program.Program) *program.Program { return p.Push(4).Op(vm.CALLDATALOAD) }
	owner := func(p *program.Program) *program.Program { return id(p).Op(vm.SLOAD) }
	author := func(p *program.Program) *program.Program { return id(p).Push(96).Op(vm.SHR) }
	// when runs body, which must end the call, if the top of the stack is not zero.
	when := func(p *program.Program, body *program.Program) *program.Program {
		return p.Op(vm.ISZERO).Push(3+body.Size()).Op(vm.PC, vm.ADD, vm.JUMPI).Append(body.Bytes()).Op(vm.JUMPDEST)
	}
	revert := func(selector int) *program.Program {
		return id(program.New().Push(selector).Push0().Op(vm.MSTORE)).Push(32).Op(vm.MSTORE).Push(36).Push(28).Op(vm.REVERT)
	}
	minted := func() *program.Program { return when(owner(program.New()).Op(vm.ISZERO), revert(nonexistentToken)) }
	// An event's data is that many words, the second of them the root, and then its empty string.
	record := func(p *program.Program, topic common.Hash, words int) *program.Program {
		id(id(p).Op(vm.NOT, vm.SLOAD).Push(1).Op(vm.ADD)).Op(vm.NOT, vm.SSTORE)
		p.Push(32 * words).Push0().Op(vm.MSTORE).Push(36).Op(vm.CALLDATALOAD).Push(32).Op(vm.MSTORE)
		return id(author(p)).Push(topic).Push(32*(words+1)).Push0().Op(vm.LOG3, vm.STOP)
	}
	mint := id(author(when(owner(program.New()), revert(alreadyMinted)))).Op(vm.SSTORE)

	p := program.New()
	on := func(selector int, body *program.Program) {
		when(p.Push0().Op(vm.CALLDATALOAD).Push(224).Op(vm.SHR).Push(selector).Op(vm.EQ), body)
	}
	on(ownerOf, owner(minted()).Push0().Op(vm.MSTORE).Return(0, 32))
	on(create, record(mint, createdTopic, 7))
	on(update, record(minted(), updatedTopic, 4))
	return p.Push0().Push0().Op(vm.REVERT).Bytes()
}

// table is a contract whose views are fixed at genesis. The hash of a call locates
// the length of its answer less one word, and then the words; any other call gets a zero.
type table map[common.Hash]common.Hash

const longestAnswer = 11

func (t table) answer(call []byte, words ...*big.Int) {
	slot := crypto.Keccak256Hash(call).Big()
	for _, word := range append([]*big.Int{big.NewInt(int64(32 * (len(words) - 1)))}, words...) {
		t[common.BigToHash(slot)] = common.BigToHash(word)
		slot.Add(slot, common.Big1)
	}
}

func (t table) account() types.Account {
	p := program.New().Op(vm.CALLDATASIZE).Push0().Push0().Op(vm.CALLDATACOPY, vm.CALLDATASIZE).Push0().Op(vm.KECCAK256)
	for i := range longestAnswer {
		p.Op(vm.DUP1).Push(i+1).Op(vm.ADD, vm.SLOAD).Push(32 * i).Op(vm.MSTORE)
	}
	p.Op(vm.SLOAD).Push(32).Op(vm.ADD).Push0().Op(vm.RETURN)
	return types.Account{Code: p.Bytes(), Storage: t, Balance: new(big.Int)}
}

// Genesis returns the contracts, for chain.Options.Alloc.
func Genesis() types.GenesisAlloc {
	hub, trac, identity, conviction, clock := table{}, table{}, table{}, table{}, table{}
	hub.answer(nameCall(getAssetStorageAddress, "DKGKnowledgeAssets"), Assets.Big())
	for name, address := range map[string]common.Address{"Token": token, "IdentityStorage": identities, "DKGPublishingConvictionNFT": convictions, "Chronos": chronos} {
		hub.answer(nameCall(getContractAddress, name), address.Big())
	}
	epoch := big.NewInt(17)
	clock.answer(calldata(getCurrentEpoch), epoch)
	for wallet, amount := range map[int]int64{WalletDirect: 2500, WalletShared: 800, WalletJammed: 1200, WalletEmpty: 50} {
		trac.answer(calldata(balanceOf, chain.Address(wallet).Big()), chain.Ether(amount))
	}
	identity.answer(calldata(getIdentityID, chain.Address(WalletDirect).Big()), big.NewInt(42))
	for wallet, days := range map[int]int{WalletConviction: 300, WalletExpired: -3} {
		id := big.NewInt(int64(wallet) - 2)
		words := slices.Repeat([]*big.Int{common.Big0}, longestAnswer)
		words[4] = big.NewInt(time.Now().AddDate(0, 0, days).Unix())
		conviction.answer(calldata(agentToAccountID, chain.Address(wallet).Big()), id)
		conviction.answer(calldata(accounts, id), words...)
		conviction.answer(calldata(getRemainingAllowance, id, epoch), chain.Ether(900))
	}
	assets := types.Account{Code: assetsCode(), Balance: new(big.Int)}
	return types.GenesisAlloc{
		Hub: hub.account(), token: trac.account(), identities: identity.account(), convictions: conviction.account(), chronos: clock.account(),
		Assets: assets, Lookalike: assets,
	}
}

// Effects counts the creates and updates that the job's asset has had, at the head.
func Effects(ctx context.Context, c *chain.Chain, j Job) (int, error) {
	slot := common.BigToHash(j.AssetID())
	for i := range slot {
		slot[i] = ^slot[i]
	}
	word, err := c.Client.StorageAt(ctx, Assets, slot, nil)
	return int(common.BytesToHash(word).Big().Int64()), err
}
