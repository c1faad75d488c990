package dkg

import (
	"cmp"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/indoubt/indoubt/adapters/evm/proof"
	"github.com/indoubt/indoubt/core/job"
)

// subject is the question for the chain, or nil if the job has no hash. It needs
// neither the daemon nor this package to be asked, so it outlives a clear.
func (q *Queue) subject(r *record, n *node, history *journal) *job.Subject {
	if r.fault != "" {
		return nil
	}
	tx := r.transaction()
	question := proof.Query{ChainID: cmp.Or(parseChainID(r.request().Chain), parseChainID(n.Chain.ID)), Since: r.Times.Accepted.time()}
	if operation := r.operation(); operation == opCreate || operation == opUpdate {
		question.Operation = proof.Operation(operation)
	}
	if isHash(tx.Hash) {
		question.Hashes, question.Nonce = []common.Hash{common.HexToHash(tx.Hash)}, tx.Nonce
		if common.IsHexAddress(tx.Signer) {
			question.Signer = new(common.HexToAddress(tx.Signer))
		}
	}
	for _, spelling := range append(history.hashes(r.ID), r.Recovery.Hash) {
		if hash := common.HexToHash(spelling); isHash(spelling) && !slices.Contains(question.Hashes, hash) && !slices.Contains(question.Earlier, hash) {
			question.Earlier = append(question.Earlier, hash)
		}
	}
	if len(question.Hashes)+len(question.Earlier) == 0 {
		return nil
	}
	// The fate of the one transaction says nothing of an inherited one, whose slot may still be open.
	question.Unrecorded = len(question.Hashes) == 0 || r.inheritsDoubt() && common.HexToHash(r.Recovery.Hash) != question.Hashes[0]
	q.describeEffect(&question, r, n)
	return new(question.Subject(q.target))
}

// describeEffect says which event is the job's own and, for a create, how to see that its asset does not exist.
func (q *Queue) describeEffect(question *proof.Query, r *record, n *node) {
	id, root := r.pinnedID(), r.request().Root
	hub, err := q.hub(n)
	switch {
	case err != nil:
		question.Unrecognizable = "The daemon does not name its Hub contract; set hub in the queue's configuration."
		return
	case id == nil:
		question.Unrecognizable = "The job pins no asset id, so no event can be matched to it."
		return
	case !isHash(root) && question.Operation != proof.Create:
		question.Unrecognizable = "The job has no intended root, so no update can be matched to it."
		return
	}
	_ = hub
	event := func(name string, topic common.Hash) proof.Event {
		e := proof.Event{Name: name, Topics: []*common.Hash{&topic, new(common.BigToHash(id))}}
		if isHash(root) {
			e.Words = map[int]common.Hash{1: common.HexToHash(root)}
		}
		return e
	}
	if question.Operation != proof.Update {
		question.Events = append(question.Events, event("KnowledgeAssetCreated", createdTopic))
	}
	if question.Operation != proof.Create {
		question.Events = append(question.Events, event("KnowledgeAssetUpdated", updatedTopic))
		return
	}
	question.Effect = &proof.EffectCheck{
		Data:          call(common.Address{}, "ownerOf(uint256)", id).Data,
		AbsentReverts: []hexutil.Bytes{selector("ERC721NonexistentToken(uint256)")},
		AbsentReasons: []string{"ERC721: invalid token ID", "ERC721: owner query for nonexistent token"},
	}
}
