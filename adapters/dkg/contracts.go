package dkg

import (
	"cmp"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/indoubt/indoubt/adapters/evm/rpc"
	"github.com/indoubt/indoubt/core/problem"
)

// The events of the asset contract. In both, topic 1 is the asset's id and data word 1 its root.
var (
	createdTopic = crypto.Keccak256Hash([]byte("KnowledgeAssetCreated(uint256,address,string,bytes32,uint88,uint40,uint40,uint96,bool)"))
	updatedTopic = crypto.Keccak256Hash([]byte("KnowledgeAssetUpdated(uint256,address,string,bytes32,uint256,uint96)"))
)

// shippedHubs serve a daemon that takes its chain from its network's defaults, and so names no Hub.
var shippedHubs = map[uint64]string{
	8453: "0x99Aa571fD5e681c2D27ee08A7b7989DB02541d13",
	100:  "0x882D0BF07F956b1b94BBfe9E77F47c6fc7D4EC8f",
}

func selector(signature string) []byte { return crypto.Keccak256([]byte(signature))[:4] }

// call encodes a function whose arguments are one word each.
func call(to common.Address, signature string, arguments ...*big.Int) rpc.Message {
	data := selector(signature)
	for _, argument := range arguments {
		data = append(data, common.BigToHash(argument).Bytes()...)
	}
	return rpc.Message{To: to, Data: data}
}

// lookup asks the Hub for the address behind a name.
func lookup(hub common.Address, function, name string) rpc.Message {
	argument, _ := abi.Arguments{{Type: abi.Type{T: abi.StringTy}}}.Pack(name) // any string packs
	return rpc.Message{To: hub, Data: slices.Concat(selector(function+"(string)"), argument)}
}

func assetsLookup(hub common.Address) rpc.Message {
	return lookup(hub, "getAssetStorageAddress", "DKGKnowledgeAssets")
}

// wordAt returns a word of a call's result, or nil.
func wordAt(result []byte, index int) *big.Int {
	if len(result) < 32*(index+1) {
		return nil
	}
	return new(big.Int).SetBytes(result[32*index : 32*(index+1)])
}

// parseChainID reads "8453" or "base:8453". Zero is unknown.
func parseChainID(spelling string) uint64 {
	id, err := strconv.ParseUint(spelling[strings.LastIndexByte(spelling, ':')+1:], 10, 64)
	if err != nil {
		return 0
	}
	return id
}

// hub returns the contract that names all the others.
func (q *Queue) hub(n *node) (common.Address, error) {
	var named string
	if n.info != nil {
		named = n.info.Chain.Hub
	}
	address := cmp.Or(q.client.config.Hub, named, shippedHubs[parseChainID(n.Chain.ID)])
	if !common.IsHexAddress(address) {
		return common.Address{}, problem.BadInput("the daemon does not name its Hub contract").Then("set hub in the queue's configuration")
	}
	return common.HexToAddress(address), nil
}

// sameChain is nil unless the target is known to be on another chain than the daemon.
func (q *Queue) sameChain(n *node) error {
	if id := parseChainID(n.Chain.ID); q.chain != nil && id != 0 && id != q.chain.ChainID() {
		return problem.BadInput("the daemon publishes to chain %d, and target %s is chain %d", id, q.target, q.chain.ChainID()).
			Then("name a target on the daemon's chain")
	}
	return nil
}
