package dkg

import "github.com/indoubt/indoubt/core/job"

// The daemon's blocker codes. It shares retry_budget_spent and not_auto_retryable with core.
const (
	CodeRecheckPending      job.Code = "chain_recheck_pending"
	CodeRecoveryUnavailable job.Code = "recovery_not_configured"
	CodeNoHash              job.Code = "no_transaction_hash"
	CodeNoSigner            job.Code = "no_signer_wallet"
	CodeNoValidation        job.Code = "claim_or_validation_missing"
	CodeUnpinned            job.Code = "publish_identity_unpinned"
	CodeUnmarked            job.Code = "operation_unmarked"
	CodeNoNonce             job.Code = "nonce_missing"
	CodeNoRoot              job.Code = "intended_root_missing"
	CodeAutoRetryOff        job.Code = "auto_retry_disabled"
	CodeNotScheduled        job.Code = "retry_not_scheduled"
)

// Our own codes, for jobs that stand still although the daemon gives them no blocker.
const (
	CodeInRecovery    job.Code = "in_recovery"
	CodeStale         job.Code = "publish_intent_stale"
	CodeFailedForGood job.Code = "terminal_failure"
	CodePublisherDown job.Code = "publisher_unavailable"
	CodeUnreadable    job.Code = "record_unreadable"
	CodeUnknownStatus job.Code = "status_unknown"
)

// Blockers explains each code of a DKG queue.
var Blockers = job.Catalogue{
	CodeRecheckPending: {
		Summary:  "A transaction may have been sent; the daemon keeps asking the chain.",
		Next:     "Read it back to see whether it landed. There is nothing to supply.",
		Category: job.ProviderProblem, Recommend: job.Readback,
	},
	CodeRecoveryUnavailable: {
		Summary:  "The record is complete, but this node cannot check it on the chain.",
		Next:     "Restore its chain access or its publisher. Read it back meanwhile.",
		Category: job.ProviderProblem, Recommend: job.Readback,
	},
	CodeNoHash: {
		Summary:  "The record has no transaction hash, so the chain cannot be asked.",
		Next:     "Look for a hash in the job's journal, and check it on an explorer.",
		Category: job.MissingEvidence,
	},
	CodeNoSigner: {
		Summary:  "The record does not name the signer, so the daemon never checks it.",
		Next:     "Read it back by its hash, or check the hash on an explorer.",
		Category: job.MissingEvidence, Recommend: job.Readback,
	},
	CodeNoValidation: {
		Summary:  "Without its claim or validation, the daemon cannot finish this job.",
		Next:     "Read it back. Whatever that proves, only clear-job removes the record.",
		Category: job.MissingEvidence, Recommend: job.Readback,
	},
	CodeUnpinned: {
		Summary:  "No asset id was pinned, so no publish can be tied to this job.",
		Next:     "Read it back to see the transaction's fate, then judge it yourself.",
		Category: job.MissingEvidence, Recommend: job.Readback,
	},
	CodeUnmarked: {
		Summary:  "The record does not say whether it was a create or an update.",
		Next:     "Read it back: a landing can be proven, but a safe re-run cannot.",
		Category: job.OperationLimit, Recommend: job.Readback,
	},
	CodeNoNonce: {
		Summary:  "A create with no nonce can be proven landed, but never proven unsent.",
		Next:     "Read it back. If it never landed, it stays held until it is cleared.",
		Category: job.OperationLimit, Recommend: job.Readback,
	},
	CodeNoRoot: {
		Summary:  "An update with no intended root: the daemon cannot recognise its effect.",
		Next:     "Read it back, and compare the asset's root yourself. Never replay it.",
		Category: job.OperationLimit, Recommend: job.Readback,
	},
	job.CodeNotAutoRetryable: {
		Summary:  "No transaction is in doubt, but the daemon does not retry this by itself.",
		Next:     "Fix the cause, then requeue.",
		Category: job.NeedsDecision, Recommend: job.Requeue,
	},
	CodeAutoRetryOff: {
		Summary:  "Automatic retry is switched off on this node.",
		Next:     "Requeue. Switching autoRetryEnabled on frees only scheduled retries.",
		Category: job.NeedsDecision, Recommend: job.Requeue,
	},
	CodeNotScheduled: {
		Summary:  "No retry was scheduled when it failed, so none will come.",
		Next:     "Requeue it.",
		Category: job.NeedsDecision, Recommend: job.Requeue,
	},
	job.CodeRetryBudgetSpent: {
		Summary:  "Its retries are used up, and no transaction is in doubt.",
		Next:     "Fix the cause, then re-submit the identical request to renew them.",
		Category: job.NeedsDecision,
	},
	job.CodeBackingOff: {
		Summary:  "The last attempt failed with nothing in doubt; a retry is scheduled.",
		Next:     "Wait, or requeue to try at once.",
		Category: job.ProviderProblem,
	},
	CodeInRecovery: {
		Summary:  "The daemon lost track of a live transaction, and is still looking.",
		Next:     "Read it back, and check the daemon's RPC access.",
		Category: job.ProviderProblem, Recommend: job.Readback,
	},
	CodeStale: {
		Summary:  "The sealed draft is out of date, and can never be published.",
		Next:     "Open the job and follow its guide: clear it, re-seal, publish again.",
		Category: job.NeedsDecision, Recommend: job.ClearJob,
	},
	CodeFailedForGood: {
		Summary:  "It failed for good, and no transaction is in doubt.",
		Next:     "Fix the cause, clear the job, then submit the asset again.",
		Category: job.NeedsDecision, Recommend: job.ClearJob,
	},
	CodePublisherDown: {
		Summary:  "The daemon's publisher is not running, so nothing picks the job up.",
		Next:     "Start the publisher.",
		Category: job.ProviderProblem,
	},
	CodeUnreadable: {
		Summary:  "The daemon's record of this job is malformed.",
		Next:     "Treat it as in doubt, and inspect it with `dkg publisher job`.",
		Category: job.MissingEvidence,
	},
	CodeUnknownStatus: {
		Summary:  "The daemon gives this job a status that indoubt does not know.",
		Next:     "Treat it as in doubt, and inspect it with `dkg publisher job`.",
		Category: job.NeedsDecision,
	},
}

// gap is a fact that a held record can lack.
type gap struct {
	name    string
	code    job.Code
	meaning string
	lacks   func(r *record) bool
}

// gaps are in the daemon's order: the first one names the blocker.
var gaps = []gap{
	{"transaction_hash", CodeNoHash, "there is nothing to look up", func(r *record) bool { return r.transaction().Hash == "" }},
	{"signer_wallet", CodeNoSigner, "no nonce can be checked", func(r *record) bool { return r.Broadcast.Signer == "" && r.Recovery.Signer == "" }},
	{"claim_or_validation", CodeNoValidation, "the daemon cannot finalize it", func(r *record) bool { return r.Claim == nil || r.Validation == nil }},
	{"publish_identity", CodeUnpinned, "no event can be matched to it", func(r *record) bool { return r.pinnedID() == nil }},
	{"operation_marker", CodeUnmarked, "the stricter rules of an update apply", func(r *record) bool { return r.operation() == "" }},
	{"nonce", CodeNoNonce, "it can never be proven unsent", func(r *record) bool {
		return r.operation() == opCreate && r.Broadcast.Nonce == nil && r.Recovery.Nonce == nil
	}},
	{"intended_root", CodeNoRoot, "its effect cannot be recognised", func(r *record) bool { return r.operation() == opUpdate && r.request().Root == "" }},
}

// checkOutcomes explains what the daemon's own latest re-check found.
var checkOutcomes = map[string]job.Blocker{
	"pending-mempool": {
		Summary:  "The transaction is waiting in the pool.",
		Next:     "Wait. If it lingers, check its wallet's gas and lower nonces.",
		Category: job.ProviderProblem,
	},
	"pending-awaiting-confirmation": {
		Summary:  "The transaction is mined, and not yet deep enough.",
		Next:     "Wait for more blocks; the daemon then finishes the job.",
		Category: job.ProviderProblem,
	},
	"rpc-unavailable": {
		Summary:  "The daemon cannot ask the chain: RPC failed, or its own limiter is full.",
		Next:     "Restore its RPC access; nothing to supply. Read it back meanwhile.",
		Category: job.ProviderProblem,
	},
	"absence-unproven": {
		Summary:  "The chain shows no such transaction, which does not prove it unsent.",
		Next:     "Read it back. Only a create whose nonce is spent can be released.",
		Category: job.OperationLimit,
	},
	"inconclusive": {
		Summary:  "The daemon's check established nothing, for no stated reason.",
		Next:     "Read it back, and do not assume that its provider is well.",
		Category: job.ProviderProblem,
	},
	"unrecognized": {
		Summary:  "The transaction is mined, but the daemon sees no publish in it.",
		Next:     "Read it back, and inspect its events on an explorer.",
		Category: job.MissingEvidence,
	},
	"recovered": {
		Summary:  "The daemon saw it confirmed, and has not applied that yet.",
		Next:     "Do not submit it again. If it stays, see the daemon's log.",
		Category: job.NeedsDecision,
	},
	"reverted": {
		Summary:  "An earlier attempt at this update reverted; updates are never replayed.",
		Next:     "Read it back, clear it, then publish afresh from the current version.",
		Category: job.OperationLimit,
	},
	"not-found": {
		Summary:  "The update was not found, and absence never releases an update.",
		Next:     "Read it back. Without proof, keep the hold.",
		Category: job.OperationLimit,
	},
	"deadline": {
		Summary:  "The daemon's pass ran out of time before the chain answered.",
		Next:     "Read it back, and check how fast its RPC endpoints answer.",
		Category: job.ProviderProblem,
	},
	"error": {
		Summary:  "The daemon's check ended in an error.",
		Next:     "See the daemon's log, and read it back meanwhile.",
		Category: job.ProviderProblem,
	},
}
