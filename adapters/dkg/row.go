package dkg

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
)

// The fields of a row. Offers rest on them, since a listed job carries nothing else.
const (
	fieldAsset     = "asset"
	fieldOperation = "operation"
	fieldTx        = "tx"
	fieldWallet    = "wallet"
	fieldNonce     = "nonce"
	fieldFailure   = "failure"
	fieldRetry     = "retry"
	fieldEarlierTx = "earlier tx" // set while a job that is not held carries an unaccounted hash
)

func isHash(s string) bool { return len(s) == 2+2*common.HashLength && common.IsHexHash(s) }

// row is the job as a listing shows it, before our own marks.
func (q *Queue) row(r *record, n *node, note *note) job.Job {
	j := job.Job{
		Queue: q.name, ID: job.ID(r.ID), Version: versionOf(r.version()), State: r.state(), SourceState: word(r.Status),
		Target: q.target, Tenant: value(r.request().Graph), Label: value(r.asset()),
		Attempts: r.Retries.Count, MaxAttempts: r.Retries.Max, Created: r.Times.Accepted.time(), Updated: r.Times.Updated.time(),
		Blocker: r.blocker(n, note),
	}
	tx := r.transaction()
	j.Fields = make(job.Fields, 0, 6).With(fieldAsset, j.Label).With(fieldOperation, word(r.operation())).
		With(fieldTx, strings.ToLower(value(tx.Hash))).With(fieldWallet, value(tx.Signer)).With(fieldNonce, tx.nonce())
	switch {
	case r.fault != "":
		j.Error = "The record cannot be read: " + r.fault + "."
	case r.Status == statusFailed:
		j.Error = text.Safe(cmp.Or(r.Failure.Message, r.Failure.Code))
		j.Fields = j.Fields.With(fieldFailure, word(r.Failure.Code))
		if j.State != job.Held {
			j.Fields = j.Fields.With(fieldRetry, string(r.retry()))
		}
	case j.State != job.Done && r.inheritsDoubt():
		j.Fields = j.Fields.With(fieldEarlierTx, "unaccounted")
	}
	if j.State == job.Retrying {
		j.Due = r.Times.NextRetry.time()
	}
	return j
}

func (t transaction) nonce() string {
	if t.Nonce == nil {
		return ""
	}
	return strconv.FormatUint(*t.Nonce, 10)
}
