// Package proof finds out what became of a transaction, by naming the one that
// spent its slot: a chain includes at most one transaction for a signer and nonce.
package proof

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/indoubt/indoubt/adapters/evm/rpc"
	"github.com/indoubt/indoubt/core/job"
)

// Kind is the kind of target that this package proves things about.
const Kind = "evm"

// Operation says which proofs of no effect apply to a job.
type Operation string

// The operations.
const (
	Unmarked Operation = ""       // handled as an update
	Create   Operation = "create" // its effect can be shown not to exist
	Update   Operation = "update" // absence proves nothing about it
)

// Query is a question about one job's slot. Any part may be absent; the verdict then says what it lacks.
type Query struct {
	ChainID   uint64    `json:"chain_id,omitempty"` // zero accepts the target's
	Operation Operation `json:"operation,omitempty"`

	Signer *common.Address `json:"signer,omitempty"`
	Nonce  *uint64         `json:"nonce,omitempty"`
	// Hashes are the job's transactions in that slot, and Cancels the no-ops that race them.
	Hashes  []common.Hash `json:"hashes,omitempty"`
	Cancels []common.Hash `json:"cancels,omitempty"`
	// Earlier are hashes from slots that the job has left. One that landed counts,
	// and no proof of no effect is whole unless each of them is seen to have reverted.
	Earlier []common.Hash `json:"earlier,omitempty"`
	// Unrecorded says that the job may have transactions besides these, so that no proof of no effect is whole.
	Unrecorded bool `json:"unrecorded,omitempty"`

	// Anchor is the final block before the slot's first signature. Without it, a search starts shortly before Since.
	Anchor *BlockRef `json:"anchor,omitempty"`
	Since  time.Time `json:"since,omitzero"`

	// Call is the CallDigest of the job's transaction, by which a copy sent from elsewhere is recognised.
	Call *common.Hash `json:"call,omitempty"`
	// Events, if there are any, are alternatives: a transaction has landed only if it logged one.
	Events []Event `json:"events,omitempty"`
	// Unrecognizable, if set, says in a sentence why no transaction can be recognised as the job's effect.
	Unrecognizable string `json:"unrecognizable,omitempty"`
	// Effect shows whether a create's effect exists. Without it, a slot spent by another transaction settles nothing.
	Effect *EffectCheck `json:"effect,omitempty"`
	// Contract is a call to a registry. The address that it returns stands in for every zero address in Events and Effect.
	Contract *rpc.Message `json:"contract,omitempty"`
}

// bound returns the query with its contract's address filled in from the observation.
func (q *Query) bound(o *Observation) *Query {
	if q.Contract == nil {
		return q
	}
	b := *q
	b.Contract, b.Events = nil, slices.Clone(q.Events)
	if o.Contract == nil {
		b.Events, b.Effect, b.Unrecognizable = nil, nil, cmp.Or(q.Unrecognizable, "The registry does not name the contract that would log its effect.")
		return &b
	}
	for i := range b.Events {
		b.Events[i].Emitter = cmp.Or(b.Events[i].Emitter, *o.Contract)
	}
	if q.Effect != nil {
		b.Effect = new(*q.Effect)
		b.Effect.To = cmp.Or(b.Effect.To, *o.Contract)
	}
	return &b
}

// CallDigest identifies what a transaction does, whatever its slot and fees. to is nil for a deployment.
func CallDigest(to *common.Address, value *big.Int, data []byte) common.Hash {
	var recipient []byte
	if to != nil {
		recipient = to.Bytes()
	}
	return crypto.Keccak256Hash(crypto.Keccak256(recipient), common.BigToHash(value).Bytes(), data)
}

func (q *Query) hasSlot() bool { return q.Signer != nil && q.Nonce != nil }

func (q *Query) inSlot() []common.Hash { return slices.Concat(q.Hashes, q.Cancels) }

// logged returns the first of the query's events that is among the logs.
func (q *Query) logged(logs []Log) *Event {
	for i := range q.Events {
		if slices.ContainsFunc(logs, q.Events[i].matches) {
			return &q.Events[i]
		}
	}
	return nil
}

// BlockRef names a block by the hash that the node gave it.
type BlockRef struct {
	Number uint64      `json:"number"`
	Hash   common.Hash `json:"hash"`
}

// Event describes a log.
type Event struct {
	Name    string              `json:"name,omitempty"` // for display
	Emitter common.Address      `json:"address"`
	Topics  []*common.Hash      `json:"topics,omitempty"` // the leading topics; nil matches any
	Words   map[int]common.Hash `json:"words,omitempty"`  // 32-byte words of the data, from 0
}

func (e *Event) matches(l Log) bool {
	if l.Address != e.Emitter || len(l.Topics) < len(e.Topics) {
		return false
	}
	for i, topic := range e.Topics {
		if topic != nil && *topic != l.Topics[i] {
			return false
		}
	}
	for i, word := range e.Words {
		if i < 0 || i >= len(l.Data)/32 || common.Hash(l.Data[i*32:]) != word {
			return false
		}
	}
	return true
}

// EffectCheck is an eth_call. A result with any byte that is not zero means that the effect
// exists. Only what is listed here means that it is absent; anything else means nothing.
type EffectCheck struct {
	To   common.Address `json:"to"`
	Data hexutil.Bytes  `json:"data"`

	AbsentIfZero  bool            `json:"absent_if_zero,omitempty"` // a result of one or more words, all zero
	AbsentReverts []hexutil.Bytes `json:"absent_reverts,omitempty"` // prefixes of revert data, such as an error's selector
	AbsentReasons []string        `json:"absent_reasons,omitempty"` // whole Error(string) reasons, in any letter case
}

// presence is what is known of a create's effect.
type presence int

const (
	unread presence = iota
	exists
	absent
)

func (c *EffectCheck) read(answer *EffectAnswer) presence {
	if c == nil || answer == nil {
		return unread
	}
	reason, err := abi.UnpackRevert(answer.Revert)
	switch {
	case slices.ContainsFunc(answer.Result, func(b byte) bool { return b != 0 }):
		return exists
	case c.AbsentIfZero && len(answer.Result) >= 32,
		slices.ContainsFunc(c.AbsentReverts, func(p hexutil.Bytes) bool { return len(p) > 0 && bytes.HasPrefix(answer.Revert, p) }),
		err == nil && slices.ContainsFunc(c.AbsentReasons, func(r string) bool { return strings.EqualFold(r, reason) }):
		return absent
	}
	return unread
}

// A subject with this param has a Query as its payload. Any other is a native job.
const paramForm, formQuery = "form", "query"

// Subject wraps the query for a queue that knows the chain only through a target's name.
func (q *Query) Subject(target string) job.Subject {
	payload, err := json.Marshal(q)
	if err != nil {
		payload = nil // only a time beyond the year 9999; the prover then reports an unreadable job
	}
	return job.Subject{Kind: Kind, Target: target, Payload: payload, Params: map[string]string{paramForm: formQuery}}
}

// Unwrap is the inverse of Query.Subject. It returns nil, and no error, for a subject that was made otherwise.
func Unwrap(s job.Subject) (*Query, error) {
	if s.Params[paramForm] != formQuery {
		return nil, nil
	}
	var q Query
	return &q, json.Unmarshal(s.Payload, &q)
}
