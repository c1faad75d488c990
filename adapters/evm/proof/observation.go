package proof

import (
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/indoubt/indoubt/core/job"
)

// Basis names an Observation among a job's evidence.
const Basis = "chain observation"

// Observation is what one endpoint showed about one query. It is the body of the
// evidence, and all that a verdict rests on. It holds no signed bytes.
type Observation struct {
	ChainID uint64   `json:"chain_id"`
	Rule    string   `json:"rule"` // how Final was chosen
	Head    BlockRef `json:"head"`
	Final   BlockRef `json:"final"`

	// Signer and Nonce are the slot that was asked about.
	Signer *common.Address `json:"signer,omitempty"`
	Nonce  *uint64         `json:"nonce,omitempty"`

	// Contract is the answer to the query's, if it was an address.
	Contract *common.Address `json:"contract,omitempty"`

	// Spender is the transaction that a canonical block has in the slot.
	Spender *Mined `json:"spender,omitempty"`
	// Earlier are those of the query's earlier hashes that are mined.
	Earlier []*Mined      `json:"earlier,omitempty"`
	Effect  *EffectAnswer `json:"effect,omitempty"`

	// The next three are hints, for a slot with no spender.

	Pooled     *common.Hash `json:"pooled,omitempty"`
	ChainNonce *uint64      `json:"chain_nonce,omitempty"`
	Orphaned   bool         `json:"orphaned,omitempty"` // a receipt named a block that is not canonical

	// Trouble is why the observation stops short, if it does.
	Trouble *Trouble `json:"trouble,omitempty"`
	// Endpoints counts those configured. Seconded names another that found the same.
	Endpoints int    `json:"endpoints"`
	Seconded  string `json:"seconded,omitempty"`
}

// Mined is a transaction in the block that the endpoint holds canonical at that height.
type Mined struct {
	Hash  common.Hash `json:"hash"`
	Block BlockRef    `json:"block"`
	// Call and Time, the block's, are set if the transaction was found in its block's body, and not by a receipt.
	Call *common.Hash `json:"call,omitempty"`
	Time uint64       `json:"time,omitempty"`
	// Linked says that parent hashes lead from the final block down to this one.
	Linked bool `json:"linked,omitempty"`
	// Status is nil if no receipt from this block could be read, or it had none.
	Status *uint64 `json:"status,omitempty"`
	Logs   []Log   `json:"logs,omitempty"` // those of the contracts that the query's events name
}

func (m *Mined) succeeded() bool { return m != nil && m.Status != nil && *m.Status == 1 }
func (m *Mined) reverted() bool  { return m != nil && m.Status != nil && *m.Status == 0 }

// IsFinal reports whether the transaction is at or below the final block.
func (o *Observation) IsFinal(m *Mined) bool { return m.Block.Number <= o.Final.Number }

func (o *Observation) isDistant(m *Mined) bool {
	return o.IsFinal(m) && o.Final.Number-m.Block.Number > TrustedDistance
}

// Log is an event in a receipt.
type Log struct {
	Address common.Address `json:"address"`
	Topics  []common.Hash  `json:"topics"`
	Data    hexutil.Bytes  `json:"data"`
}

// EffectAnswer is the answer to an EffectCheck at the head block.
type EffectAnswer struct {
	Result hexutil.Bytes `json:"result,omitempty"`
	Revert hexutil.Bytes `json:"revert,omitempty"`
}

// Trouble is an outcome that establishes nothing, with its explanation.
type Trouble struct {
	Outcome string `json:"outcome"`
	Summary string `json:"summary"`
}

// The outcomes of a check, besides job.OutcomeVerified for a job that landed.
const (
	OutcomePooled          = "pending-mempool"
	OutcomeAwaiting        = "pending-awaiting-confirmation"
	OutcomeUnavailable     = job.OutcomeRPCUnavailable
	OutcomeAbsenceUnproven = "absence-unproven"
	OutcomeInconclusive    = "inconclusive"
	OutcomeUnrecognized    = "unrecognized"
	OutcomeReverted        = "reverted"
	OutcomeCancelled       = "cancelled"
	OutcomeNonceSpent      = "nonce-spent" // by another transaction, and the create's effect is absent
	OutcomeWrongChain      = "wrong-chain"
)
