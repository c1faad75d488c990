package dkg

import (
	"cmp"
	"strings"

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
	var unaccounted []string
	if question.Unrecorded = !isHash(tx.Hash); question.Unrecorded {
		unaccounted = history.hashes(r.ID) // the only lead, and perhaps not all
	} else if r.inheritsDoubt() && !strings.EqualFold(r.Recovery.Hash, tx.Hash) {
		unaccounted = []string{r.Recovery.Hash}
	}
	for _, hash := range unaccounted {
		if isHash(hash) {
			question.Earlier = append(question.Earlier, common.HexToHash(hash))
		} else {
			question.Unrecorded = true
		}
	}
	if len(question.Hashes)+len(question.Earlier) == 0 {
		return nil
	}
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
	question.Contract = new(assetsLookup(hub))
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
