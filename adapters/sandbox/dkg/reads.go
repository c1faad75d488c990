package dkg

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/ethereum/go-ethereum/crypto"
	"github.com/tidwall/gjson"
)

// firstOfHistory is the number of the first job that Settings.History makes up.
const firstOfHistory = 1_000_000

// listing is a range of the stored jobs followed by the made-up ones, written without holding the lock.
type listing struct {
	stored      []gjson.Result
	from, to    int
	total       int
	withCursors bool
}

func (d *Daemon) list(r request) (int, any) {
	later, parameters := d.settings.Generation == Later, r.URL.Query()
	if later && !r.operator && !parameters.Has("contextGraphId") {
		return http.StatusBadRequest, failure("contextGraphId is required")
	}
	status := parameters.Get("status")
	l := listing{stored: slices.DeleteFunc(slices.Clone(d.jobs), func(j gjson.Result) bool { return status != "" && j.Get("status").String() != status })}
	if l.total = len(l.stored); status == "" || status == "finalized" {
		l.total += d.settings.History
	}
	l.to = l.total
	if size, err := strconv.Atoi(parameters.Get("pageSize")); later && err == nil {
		if size < 1 || size > 1000 {
			return http.StatusBadRequest, object{"error": "Bad pageSize", "code": "PUBLISHER_LIST_PAGE_SIZE_INVALID"}
		}
		l.from, _ = strconv.Atoi(strings.TrimPrefix(parameters.Get("cursor"), "after+"))
		l.to, l.withCursors = min(l.from+size, l.total), true
	}
	return http.StatusOK, l
}

func (l listing) write(w io.Writer) {
	out := bufio.NewWriterSize(w, 64<<10)
	defer out.Flush()
	fmt.Fprint(out, `{"jobs":[`)
	for i := l.from; i < l.to; i++ {
		if i > l.from {
			fmt.Fprint(out, ",")
		}
		if i < len(l.stored) {
			fmt.Fprint(out, l.stored[i].Raw)
			continue
		}
		j := Job{Number: firstOfHistory + i, Status: "finalized", Nonce: uint64(i), Hash: crypto.Keccak256Hash(fmt.Append(nil, i))}
		if _, err := out.Write(j.Record()); err != nil {
			return
		}
	}
	switch {
	case !l.withCursors:
		fmt.Fprint(out, `]}`)
	case l.to < l.total:
		fmt.Fprintf(out, `],"nextCursor":"after+%d","complete":false}`, l.to)
	default:
		fmt.Fprint(out, `],"nextCursor":null,"complete":true}`)
	}
}

func (d *Daemon) stats() map[string]int {
	counts := map[string]int{"accepted": 0, "claimed": 0, "validated": 0, "broadcast": 0, "included": 0, "finalized": d.settings.History, "failed": 0}
	for _, j := range d.jobs {
		counts[j.Get("status").String()]++
	}
	return counts
}

func (d *Daemon) journalOf(id string) object {
	entries, hashes := []object{}, []any{}
	for _, entry := range d.journal {
		if entry["jobId"] != id {
			continue
		}
		entry = maps.Clone(entry)
		entry["seq"] = len(entries)
		entries = append(entries, entry)
		if hash := entry["txHash"]; hash != nil && !slices.Contains(hashes, hash) {
			hashes = append(hashes, hash)
		}
	}
	return object{"entries": entries, "maxSeq": len(entries) - 1, "complete": true, "txHashes": hashes}
}

func (d *Daemon) detail(id string) (int, any) {
	i := d.find(id)
	switch {
	case id == "":
		return http.StatusBadRequest, failure("Missing job id")
	case i < 0:
		return http.StatusNotFound, failure("Publisher job not found: %s", id)
	}
	answer := object{"job": json.RawMessage(d.jobs[i].Raw)}
	if d.settings.Generation != Oldest {
		answer["retryState"] = d.retryState(d.jobs[i])
	}
	return http.StatusOK, answer
}

var automatic = []string{"workspace_unavailable", "authority_unavailable", "quorum_unmet", "fee_cap_below_base_fee"}

func failed(j gjson.Result) bool { return j.Get("status").String() == "failed" }

func inRecovery(j gjson.Result) bool {
	return failed(j) && j.Get("failure.resolution").String() == "retry_recovery"
}

func (d *Daemon) held(j gjson.Result) bool {
	code := j.Get("failure.code").String()
	released := j.Get("recovery.action").String() == "reset_to_accepted" && j.Get("recovery.txHashAccounted").Bool()
	return d.settings.Generation != Oldest && failed(j) && code != "tx_reverted" && code != "insufficient_funds" &&
		(j.Get("broadcast.txHash").Exists() || j.Get("failure.failedFromState").String() == "included" || j.Get("recovery.txHashChecked").Exists() && !released)
}

func exhausted(j gjson.Result) bool {
	return j.Get("retries.retryCount").Int() >= j.Get("retries.maxRetries").Int()
}

// missing returns what a held record lacks, and the blocker for the first of it.
func missing(j gjson.Result) (names []string, code string) {
	first := func(paths string) gjson.Result { return j.Get("[" + paths + "]|0") }
	operation := first("broadcast.operationKind,recovery.operationKind").String()
	for _, gap := range []struct {
		name, code string
		lacking    bool
	}{
		{"transaction_hash", "no_transaction_hash", !first("broadcast.txHash,recovery.txHashChecked").Exists()},
		{"signer_wallet", "no_signer_wallet", !first("broadcast.walletId,recovery.walletIdChecked").Exists()},
		{"claim_or_validation", "claim_or_validation_missing", !j.Get("claim").Exists() || !j.Get("validation").Exists()},
		{"publish_identity", "publish_identity_unpinned", first("request.knowledgeAssetVmPublish.seal.reservedKaId,request.lift.seal.reservedKaId").Float() <= 0},
		{"operation_marker", "operation_unmarked", operation == ""},
		{"nonce", "nonce_missing", operation == "create" && !first("broadcast.nonce,recovery.nonceChecked").Exists()},
		{"intended_root", "intended_root_missing", operation == "update" && !j.Get("request.knowledgeAssetVmPublish.sealMerkleRoot").Exists()},
	} {
		if gap.lacking {
			if names = append(names, gap.name); code == "" {
				code = gap.code
			}
		}
	}
	return names, code
}

func (d *Daemon) retryState(j gjson.Result) object {
	state, blocker := object{"autoRetryEligible": false}, object{}
	wait := func(reason, code string) {
		state["waitingReason"] = reason
		if code != "" && d.settings.Generation != Older {
			blocker["code"], blocker["summary"] = code, "Placeholder text for "+code+"."
			state["blocker"] = blocker
		}
	}
	switch gaps, code := missing(j); {
	case !failed(j):
	case inRecovery(j):
		wait("recovery", "")
	case d.held(j) && len(gaps) > 0:
		blocker["missing"] = gaps
		wait("pending_chain_proof", code)
	case d.held(j) && d.settings.Down != "":
		wait("pending_chain_proof", "recovery_not_configured")
	case d.held(j):
		if check := d.checks[j.Get("jobId").String()]; check != nil {
			blocker["lastCheck"] = check
		}
		wait("pending_chain_proof", "chain_recheck_pending")
	case !j.Get("failure.retryable").Bool():
	case exhausted(j):
		wait("exhausted", "retry_budget_spent")
	case !slices.Contains(automatic, j.Get("failure.code").String()) || j.Get("failure.resolution").String() != "reset_to_accepted":
		wait("operator", "not_auto_retryable")
	case d.settings.AutoRetryOff:
		wait("operator", "auto_retry_disabled")
	case !j.Get("timestamps.nextRetryAt").Exists():
		wait("operator", "retry_not_scheduled")
	case d.settings.Down != "":
		wait("operator", "")
	default:
		state["autoRetryEligible"] = true
		wait("backoff", "")
	}
	return state
}
