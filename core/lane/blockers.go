package lane

import "github.com/indoubt/indoubt/core/job"

// Blocker codes of jobs that have a transaction.
const (
	CodeRecheckPending   job.Code = "chain_recheck_pending"
	CodeCancelling       job.Code = "cancelling"
	CodeNonceBlocked     job.Code = "nonce_blocked"
	CodeNonceGap         job.Code = "nonce_gap"
	CodeNonceConflict    job.Code = "nonce_conflict"
	CodeRefused          job.Code = "tx_refused"
	CodeInclusionTimeout job.Code = "inclusion_timeout"
	CodeFinalityTimeout  job.Code = "finality_timeout"
	CodeMismatch         job.Code = "confirmation_mismatch"
	CodeReverted         job.Code = "tx_reverted"
)

// Blocker codes of jobs that have none, or may have none.
const (
	CodeUnavailable       job.Code = "rpc_unavailable"
	CodeWrongChain        job.Code = "wrong_chain"
	CodeWalletUnavailable job.Code = "wallet_unavailable"
	CodeWalletPaused      job.Code = "wallet_paused"
	CodeUnfunded          job.Code = "insufficient_funds"
	CodeFeeCeiling        job.Code = "fee_cap_below_base_fee"
	CodeEstimateFailed    job.Code = "estimate_failed"
	CodeAlreadyOnChain    job.Code = "already_on_chain"
	CodeProvenUnsent      job.Code = "proven_unsent"
)

// Blockers explains the codes that a lane raises.
var Blockers = job.Catalogue{
	CodeRecheckPending: {
		Summary:  "Its transaction may have been sent, and the chain has not accounted for it.",
		Next:     "Restore RPC access if it is down: it settles by itself. Cancel forces proof.",
		Category: job.ProviderProblem, Recommend: job.Readback,
	},
	CodeCancelling: {
		Summary:  "Cancelling: a no-op races the transaction for its nonce, and either can win.",
		Next:     "Wait for a final block. Bump it if the no-op is not being mined.",
		Category: job.MissingEvidence,
	},
	CodeNonceBlocked: {
		Summary:  "A lower nonce of the same wallet must be mined first.",
		Next:     "Free that one: the wallets screen shows why it is stuck, and what follows.",
		Category: job.NeedsDecision,
	},
	CodeNonceGap: {
		Summary:  "The chain waits for a lower nonce, for which nothing is signed.",
		Next:     "See what a fill releases on the wallets screen, then bump this job to fill.",
		Category: job.NeedsDecision, Recommend: job.Bump,
	},
	CodeNonceConflict: {
		Summary:  "A transaction from outside spent its nonce, and may have done its work.",
		Next:     "Inspect the spender. Cancel the job; to run it after all, use --supersede.",
		Category: job.NeedsDecision, Recommend: job.Cancel,
	},
	CodeRefused: {
		Summary:  "A node refuses its transaction, though another may have taken it.",
		Next:     "Read the node's reason. Cancel the job to free its nonce.",
		Category: job.NeedsDecision, Recommend: job.Cancel,
	},
	CodeInclusionTimeout: {
		Summary:  "Its transaction was accepted, and is still not mined.",
		Next:     "Bump its fees, or cancel it.",
		Category: job.ProviderProblem, Recommend: job.Bump,
	},
	CodeFinalityTimeout: {
		Summary:  "It is mined, but the chain's final block is over an hour behind.",
		Next:     "Check the node and the chain. It settles by itself once finality resumes.",
		Category: job.ProviderProblem,
	},
	CodeMismatch: {
		Summary:  "Its transaction is final, but the result is not what the job expects.",
		Next:     "Inspect the transaction, then clear the job. It is never run again.",
		Category: job.NeedsDecision, Recommend: job.ClearJob,
	},
	CodeReverted: {
		Summary:  "Its transaction reverted in a final block, and had no effect.",
		Next:     "Fix the cause, then requeue; for an update, first check it is still fresh.",
		Category: job.NeedsDecision, Recommend: job.Requeue,
	},
	CodeUnavailable: {
		Summary:  "No endpoint answers, so nothing was signed.",
		Next:     "Restore RPC access. The queue resumes by itself.",
		Category: job.ProviderProblem,
	},
	CodeWrongChain: {
		Summary:  "The endpoint serves another chain than the job is for. Nothing was signed.",
		Next:     "Correct rpc or chain_id. The queue resumes by itself.",
		Category: job.ProviderProblem,
	},
	CodeWalletUnavailable: {
		Summary:  "The engine has no key to sign with.",
		Next:     "Add one with `indoubt wallet add`, or restart it with the right passphrase.",
		Category: job.NeedsDecision,
	},
	CodeWalletPaused: {
		Summary:  "No wallet may send: they are paused, or a key was used from outside.",
		Next:     "Read why on the wallets screen; then `resume TARGET --wallet ADDRESS`.",
		Category: job.NeedsDecision,
	},
	CodeUnfunded: {
		Summary:  "The wallet cannot pay for it.",
		Next:     "Top up a wallet; the wallets screen shows what that releases.",
		Category: job.NeedsDecision,
	},
	CodeFeeCeiling: {
		Summary:  "The chain asks for more than the fee ceiling allows.",
		Next:     "Wait for fees to fall, or raise fee_ceiling. It resumes by itself.",
		Category: job.NeedsDecision,
	},
	CodeEstimateFailed: {
		Summary:  "The call fails when it is tried out, so nothing was signed.",
		Next:     "Fix what makes it revert. It retries by itself while its budget lasts.",
		Category: job.NeedsDecision,
	},
	CodeAlreadyOnChain: {
		Summary:  "The same call was sent with this key from outside, before the job was made.",
		Next:     "Cancel the job if that was its effect. Requeue it to send it as well.",
		Category: job.NeedsDecision,
	},
	CodeProvenUnsent: {
		Summary:  "Every nonce it could have had before the restore is spent, none by its call.",
		Next:     "Requeue it; for an update, first check that it is still fresh.",
		Category: job.NeedsDecision, Recommend: job.Requeue,
	},
	job.CodeStoreRestored: {
		Summary:  "The store is older than the chain, so this job may have been signed since.",
		Next:     "Bump it: no-ops then spend each nonce it could have, which settles it.",
		Category: job.MissingEvidence, Recommend: job.Bump,
	},
}
