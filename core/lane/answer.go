package lane

import "strings"

// Answer is the class of a node's reply to a send. None of them settles a job or frees
// a nonce: one node's "no" says nothing of what another has done with the same bytes.
type Answer string

// The classes of answer.
const (
	Unanswered Answer = ""      // no reply, or one that is not understood
	Taken      Answer = "taken" // it returned the hash, or knew the bytes
	Spent      Answer = "spent" // the nonce is used, quite possibly by these very bytes
	Rival      Answer = "rival" // something else has the slot in that pool
	Cheap      Answer = "cheap"
	Unfunded   Answer = "funds"
	Gap        Answer = "gap"
	Busy       Answer = "busy"
	Refused    Answer = "refused" // against that node's rules
)

// phrases has the words of geth, reth, Nethermind, Erigon, Besu, anvil, Nitro and Monad, the more specific first.
var phrases = []struct {
	answer Answer
	any    []string
}{
	{Unanswered, []string{"unknown transaction"}},
	{Refused, []string{"execution reverted"}}, // a sequencer that runs it first; the rest is the contract's words
	{Taken, []string{
		"already known", "alreadyknown", "known transaction", "same hash", "already imported", "alreadyimported",
		"already in mempool", "already in the mempool", "transaction already exists",
	}},
	{Spent, []string{"nonce too low", "nonce is too low", "oldnonce"}},
	{Rival, []string{
		"replacement transaction underpriced", "replacementnotallowed", "could not replace existing",
		"replaced by transaction", "had higher priority",
	}},
	{Cheap, []string{
		"underpriced", "feetoolow", "fee too low", "gas price below", "gas price too low", "fee below minimum", "less than block base fee",
	}},
	{Unfunded, []string{"insufficient funds", "insufficientfunds", "insufficient balance", "upfront cost exceeds", "overdraft"}},
	{Busy, []string{
		"pool is full", "queue full", "out of capacity", "account limit exceeded", "already reserved", "in-flight transaction limit",
		"is syncing", "delegation nonce gap", "has pending transaction", "type conflict", "tries to replace pending", "spammer",
		"pool not enabled", "temporarily not available", "not accepting transactions",
	}},
	{Gap, []string{"nonce too high", "too far in future", "noncegap", "gapped-nonce", "nonce is too distant"}},
	{Refused, []string{
		"intrinsic gas", "intrinsicgas", "floor data gas", "gas limit", "gaslimit", "oversized data", "too large",
		"invalid sender", "not an eoa", "not authorized", "not on the whitelist", "type not supported", "unsupported transaction type",
		"configured cap", "fee cap exceeded", "chain id", "chainid",
	}},
}

// Classify reads a node's rejection of a send by its words. Error codes mislead.
func Classify(message string) Answer {
	message = strings.ToLower(message)
	for _, class := range phrases {
		for _, phrase := range class.any {
			if strings.Contains(message, phrase) {
				return class.answer
			}
		}
	}
	return Unanswered
}
