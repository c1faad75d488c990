package dkg

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/google/uuid"

	"github.com/indoubt/indoubt/adapters/sandbox/chain"
)

// Graph is the context graph of every Job.
const Graph = "field-notes"

var (
	author        = chain.Address(15) // seals every asset
	defaultWallet = chain.Address(WalletDirect).Hex()
)

// Job describes a job, from which Record writes what a daemon would hold.
type Job struct {
	Number   int    // fixes its id and its asset's
	Name     string // default: one made from the number
	Status   string // default failed
	Accepted time.Time
	Update   bool
	Legacy   bool
	Retries  int

	Wallet int // a chain key; default WalletDirect
	Hash   common.Hash
	Nonce  uint64
	// Inherited keeps the transaction in the recovery block, as after a reset.
	Inherited bool

	Failure string // its code; default rpc_unavailable
	Message string
	// Without names members to leave out, such as "broadcast.nonce" or "request.seal.reservedKaId".
	Without []string
}

// ID is a UUID, the same for the same number.
func (j Job) ID() string { return uuid.NewSHA1(uuid.Nil, fmt.Append(nil, j.Number)).String() }

// AssetID is the id that the job pins.
func (j Job) AssetID() *big.Int {
	id := new(big.Int).Lsh(author.Big(), 96)
	return id.Add(id, big.NewInt(int64(j.Number)))
}

// Root is the root that the job means to publish.
func (j Job) Root() common.Hash { return crypto.Keccak256Hash(fmt.Append(nil, j.Number, j.Update)) }

// Tx is the call that publishes the job.
func (j Job) Tx() chain.Tx {
	selector := int64(create)
	if j.Update {
		selector = update
	}
	return chain.Tx{From: cmp.Or(j.Wallet, WalletDirect), To: Assets, Gas: 500_000, Data: calldata(selector, j.AssetID(), j.Root().Big())}
}

// Signed returns the job with that transaction on its record.
func (j Job) Signed(tx *types.Transaction) Job {
	j.Hash, j.Nonce = tx.Hash(), tx.Nonce()
	return j
}

type object = map[string]any

// resolutions lists the failures that are not simply reset.
var resolutions = map[string]string{
	"tx_submit_timeout": "check_chain_then_finalize_or_reset", "recovery_lookup_timeout": "retry_recovery",
	"publish_intent_stale": "fail_job", "tx_reverted": "fail_job", "confirmation_mismatch": "fail_job", "insufficient_funds": "fail_job",
}

// Record is the job as the daemon's routes show it.
func (j Job) Record() []byte {
	j.Status, j.Name = cmp.Or(j.Status, "failed"), cmp.Or(j.Name, fmt.Sprintf("survey-%03d", j.Number))
	request, envelope := j.request()
	at := cmp.Or(j.Accepted, time.Unix(1_790_000_000+int64(j.Number), 0)).UnixMilli()
	times := object{"acceptedAt": at, "updatedAt": at}
	mark := func(name string, after int64) { times[name], times["updatedAt"] = at+after, at+after }
	r := object{
		"jobId": j.ID(), "jobSlug": Graph + "/vm-publish/" + j.Name, "status": j.Status, "request": envelope, "timestamps": times,
		"admission": object{"byAgentAddress": author}, "retries": object{"retryCount": j.Retries, "maxRetries": 10},
		"controlPlane": object{"jobRef": "urn:dkg:publisher:lift-job:" + j.ID()},
	}
	from, operation, wallet := "validated", map[bool]string{false: "create", true: "update"}[j.Update], ""
	if j.Status != "accepted" {
		if wallet = defaultWallet; j.Wallet != 0 {
			wallet = chain.Address(j.Wallet).Hex()
		}
		r["claim"] = object{"walletId": wallet, "claimToken": wallet + ":" + j.ID(), "claimLeaseExpiresAt": at + 300_000}
		r["validation"] = object{"canonicalRoots": []string{}, "canonicalRootMap": object{}, "swmQuadCount": 12, "transitionType": "CREATE"}
		mark("claimedAt", 500)
		mark("validatedAt", 1200)
	}
	if j.Inherited {
		r["recovery"] = object{
			"action": "reset_to_accepted", "recoveredFromStatus": "broadcast",
			"txHashChecked": j.Hash, "walletIdChecked": wallet, "nonceChecked": j.Nonce, "operationKind": operation,
		}
	} else if j.Hash != (common.Hash{}) {
		from = "broadcast"
		r["broadcast"] = object{"txHash": j.Hash, "walletId": wallet, "nonce": j.Nonce, "operationKind": operation, "merkleRoot": j.Root()}
		mark("broadcastAt", 4000)
	}
	switch j.Status {
	case "finalized":
		r["inclusion"] = object{"txHash": j.Hash, "blockNumber": 1, "blockHash": j.Root(), "blockTimestamp": at / 1000}
		r["finalization"] = object{"mode": "published", "txHash": j.Hash, "ual": request["kaUal"], "batchId": j.AssetID().String(), "publisherAddress": wallet}
		mark("receiptObservedAt", 8000)
		mark("includedAt", 8600)
		mark("finalizedAt", 9500)
	case "failed":
		code := cmp.Or(j.Failure, "rpc_unavailable")
		resolution := cmp.Or(resolutions[code], "reset_to_accepted")
		if code == "confirmation_mismatch" {
			from = "included"
		}
		r["failure"] = object{
			"code": code, "failedFromState": from, "resolution": resolution, "retryable": resolution != "fail_job",
			"message": cmp.Or(j.Message, strings.ReplaceAll(code, "_", " ")),
		}
		mark("failedAt", 34_000)
		if slices.Contains(automatic, code) {
			times["nextRetryAt"] = at + 94_000
		}
	}
	for _, path := range j.Without {
		from := r
		if rest, ok := strings.CutPrefix(path, "request."); ok {
			from, path = request, rest
		}
		if outer, inner, ok := strings.Cut(path, "."); ok {
			from, path = from[outer].(object), inner
		}
		delete(from, path)
	}
	return encode(r)
}

func (j Job) request() (request, envelope object) {
	request = object{
		"contextGraphId": Graph, "shareOperationId": fmt.Sprint("share-", j.Number), "roots": []string{},
		"seal": object{
			"merkleRoot": j.Root(), "authorAddress": author, "schemeVersion": 1, "reservedKaId": j.AssetID().String(),
			"signature": object{"r": j.Root(), "vs": j.Root()},
		},
	}
	if j.Legacy {
		request["namespace"], request["scope"], request["transitionType"] = "notes", j.Name, "MUTATE"
		return request, object{"jobType": "lift", "lift": request}
	}
	request["name"], request["agentAddress"], request["assertionVersion"] = j.Name, author, map[bool]string{false: "1", true: "2"}[j.Update]
	request["sealMerkleRoot"], request["sealChainId"], request["intentKey"] = j.Root(), fmt.Sprint(chain.ID), fmt.Sprintf("sha256:%x", j.Root())
	request["kaUal"] = fmt.Sprintf("did:dkg:evm:%d/0x%x/%d", chain.ID, author, j.Number)
	return request, object{"jobType": "knowledge-asset-vm-publish", "knowledgeAssetVmPublish": request}
}

// encode panics on a value that is not JSON, which is a bug in this package.
func encode(value any) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}
