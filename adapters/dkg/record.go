package dkg

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"math/big"
	"regexp"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
)

// The statuses of a job. The set is open.
const (
	statusAccepted  = "accepted"
	statusClaimed   = "claimed"
	statusValidated = "validated"
	statusBroadcast = "broadcast"
	statusIncluded  = "included"
	statusFinalized = "finalized"
	statusFailed    = "failed"
)

// The operations that a transaction can be marked with.
const (
	opCreate = "create"
	opUpdate = "update"
)

// record is what we read of a daemon's job.
type record struct {
	ID      string `json:"jobId"`
	Status  string `json:"status"`
	Request struct {
		Named  *request `json:"knowledgeAssetVmPublish"`
		Legacy *request `json:"lift"`
	} `json:"request"`
	Times struct {
		Accepted    millis `json:"acceptedAt"`
		Updated     millis `json:"updatedAt"`
		Claimed     millis `json:"claimedAt"`
		Validated   millis `json:"validatedAt"`
		Broadcast   millis `json:"broadcastAt"`
		RPCAccepted millis `json:"rpcAcceptedAt"`
		Receipt     millis `json:"receiptObservedAt"`
		Included    millis `json:"includedAt"`
		Finality    millis `json:"finalityObservedAt"`
		Finalized   millis `json:"finalizedAt"`
		Failed      millis `json:"failedAt"`
		NextRetry   millis `json:"nextRetryAt"`
		Retried     millis `json:"lastRetriedAt"`
		Recovered   millis `json:"lastRecoveredAt"`
	} `json:"timestamps"`
	Retries struct {
		Count int `json:"retryCount"`
		Max   int `json:"maxRetries"`
	} `json:"retries"`
	Claim *struct {
		Wallet string `json:"walletId"`
	} `json:"claim"`
	Validation *struct{}   `json:"validation"`
	Broadcast  transaction `json:"broadcast"`
	Inclusion  struct {
		Block uint64 `json:"blockNumber"`
	} `json:"inclusion"`
	Finalization struct {
		Mode string `json:"mode"`
		UAL  string `json:"ual"`
	} `json:"finalization"`
	Failure struct {
		Code       string `json:"code"`
		From       string `json:"failedFromState"`
		Retryable  bool   `json:"retryable"`
		Resolution string `json:"resolution"`
		Message    string `json:"message"`
	} `json:"failure"`
	Recovery struct {
		Action    string  `json:"action"`
		Hash      string  `json:"txHashChecked"`
		Accounted bool    `json:"txHashAccounted"`
		Signer    string  `json:"walletIdChecked"`
		Nonce     *uint64 `json:"nonceChecked"`
		Operation string  `json:"operationKind"`
	} `json:"recovery"`

	fault string // why the record cannot be trusted; the fields above then hold what could be read
}

// request covers both shapes: a named asset, and the legacy lift.
type request struct {
	Graph     string `json:"contextGraphId"`
	SubGraph  string `json:"subGraphName"`
	Name      string `json:"name"`
	Agent     string `json:"agentAddress"`
	UAL       string `json:"kaUal"`
	Version   string `json:"assertionVersion"`
	Root      string `json:"sealMerkleRoot"`
	Chain     string `json:"sealChainId"`
	Namespace string `json:"namespace"`
	Scope     string `json:"scope"`
	Seal      struct {
		AssetID string `json:"reservedKaId"`
	} `json:"seal"`
}

// transaction was signed and recorded, which does not show that it left the node.
type transaction struct {
	Hash      string  `json:"txHash"`
	Signer    string  `json:"walletId"`
	Nonce     *uint64 `json:"nonce"`
	Operation string  `json:"operationKind"`
}

// millis is a time on the daemon's clock. Zero is unknown.
type millis float64

func (m millis) time() time.Time {
	const year9999 = 253402300799999 // the last time that JSON can carry
	if m <= 0 || m > year9999 {
		return time.Time{}
	}
	return time.UnixMilli(int64(m)).UTC()
}

var idPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:-]*$`)

func isJobID(id string) bool { return len(id) <= 256 && idPattern.MatchString(id) }

// parseRecord never fails: a job that cannot be read gets a fault, and an id if it has none.
func parseRecord(raw []byte) *record {
	r := new(record)
	err := json.Unmarshal(raw, r)
	mistyped, _ := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case mistyped != nil && mistyped.Field != "":
		r.fault = text.Safe(fmt.Sprintf("its %s holds a JSON %s", mistyped.Field, mistyped.Value))
	case err != nil:
		r.fault = "it is not a JSON object"
	case !isJobID(r.ID):
		r.fault = "it has no valid jobId"
	case r.Status == "":
		r.fault = "it has no status"
	case r.Status == statusFailed && r.Failure.Code == "":
		r.fault = "it failed, and has no failure code"
	}
	if !isJobID(r.ID) {
		r.ID = fmt.Sprintf("unreadable-%.6x", sha256.Sum256(raw))
	}
	return r
}

func (r *record) request() *request { return cmp.Or(r.Request.Named, r.Request.Legacy, &request{}) }

// asset names what the job publishes. A legacy job has only a namespace and a scope.
func (r *record) asset() string {
	request := r.request()
	if request.Name == "" && request.Namespace != "" {
		return request.Namespace + "/" + request.Scope
	}
	return request.Name
}

// transaction returns the job's own, else the one that it kept through a reset. The two are
// never mixed, because a nonce proves something only of the hash that it was stored beside.
func (r *record) transaction() transaction {
	if r.Broadcast.Hash != "" {
		return r.Broadcast
	}
	return transaction{r.Recovery.Hash, r.Recovery.Signer, r.Recovery.Nonce, r.Recovery.Operation}
}

// operation is create, update or empty. The validation block says CREATE for updates too.
func (r *record) operation() string { return cmp.Or(r.Broadcast.Operation, r.Recovery.Operation) }

// pinnedID returns the asset id that was fixed before signing, or nil.
func (r *record) pinnedID() *big.Int {
	const maxDigits = 78
	spelling := r.request().Seal.AssetID
	if len(spelling) > maxDigits {
		return nil
	}
	if id, ok := new(big.Int).SetString(spelling, 10); ok && id.Sign() > 0 && id.BitLen() <= 256 {
		return id
	}
	return nil
}

// inheritsDoubt reports whether an earlier attempt's transaction is still unaccounted for.
func (r *record) inheritsDoubt() bool {
	return r.Recovery.Hash != "" && (r.Recovery.Action != resetToAccepted || !r.Recovery.Accounted)
}

// isHeld is the daemon's own rule: failed, with a transaction that nothing accounts for.
func (r *record) isHeld() bool {
	if r.Status != statusFailed || r.Failure.Code == "tx_reverted" || r.Failure.Code == "insufficient_funds" {
		return false
	}
	return r.Broadcast.Hash != "" || r.Failure.From == statusIncluded || r.inheritsDoubt()
}

// state rests on the record alone, so that a listed job and a loaded one agree.
func (r *record) state() job.State {
	switch {
	case r.Status == statusFinalized:
		return job.Done
	case r.fault != "":
		return job.Held
	}
	switch r.Status {
	case statusAccepted:
		return job.Queued
	case statusClaimed, statusValidated, statusBroadcast:
		return job.Sending
	case statusIncluded:
		return job.Confirming
	case statusFailed:
		if r.isHeld() || r.Failure.Resolution == retryRecovery {
			return job.Held
		} else if r.retry() == retryScheduled {
			return job.Retrying
		}
		return job.Dead
	}
	return job.Held // a status that we do not know may hide a transaction
}

// version leaves out the daemon's passing observations, which change no decision.
func (r *record) version() uint64 {
	h := fnv.New64a()
	fmt.Fprintln(h, r.Status, r.state(), r.Times.Updated, r.Retries.Count, r.transaction().Hash, r.Failure.Code, r.Failure.Resolution)
	return h.Sum64()
}

func versionOf(version uint64) job.Version { return job.Version(fmt.Sprintf("%016x", version)) }
