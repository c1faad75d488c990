package dkg

import (
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

var safeID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:-]{0,255}$`)

// retry acts on every failed job unless it is given an id and is new enough to notice.
func (d *Daemon) retry(body gjson.Result) (int, any) {
	id, generation := body.Get("jobId"), d.settings.Generation
	byID := id.Exists() && generation != Older && generation != Oldest
	if status := body.Get("status"); status.Exists() && status.String() != "failed" {
		return http.StatusBadRequest, failure("Only status=failed is supported")
	} else if byID && !safeID.MatchString(id.String()) {
		return http.StatusBadRequest, failure("Bad jobId")
	}
	var retried, blocked, skipped int
	for _, j := range d.jobs {
		switch {
		case !failed(j) || byID && j.Get("jobId").String() != id.String():
		case inRecovery(j) || d.held(j):
			blocked++
		case !j.Get("failure.retryable").Bool() || exhausted(j):
			skipped++
		default:
			retried++
			d.reaccept(j)
		}
	}
	if generation == Oldest {
		return http.StatusOK, object{"retried": retried}
	}
	return http.StatusOK, object{"retried": retried, "blockedPendingRecovery": blocked, "skipped": skipped}
}

func (d *Daemon) reaccept(j gjson.Result) {
	d.reruns[j.Get("jobId").String()]++
	r := j.Value().(object)
	for _, block := range []string{"claim", "validation", "broadcast", "inclusion", "failure"} {
		delete(r, block)
	}
	now := max(time.Now().UnixMilli(), j.Get("timestamps.updatedAt").Int()+1)
	r["status"] = "accepted"
	r["timestamps"] = object{"acceptedAt": j.Get("timestamps.acceptedAt").Int(), "updatedAt": now, "lastRetriedAt": now}
	r["retries"] = object{"retryCount": j.Get("retries.retryCount").Int() + 1, "maxRetries": j.Get("retries.maxRetries").Int()}
	d.put(gjson.ParseBytes(encode(r)))
}

func (d *Daemon) cancel(id string) (int, any) {
	i := d.find(id)
	switch {
	case id == "":
		return http.StatusBadRequest, failure("Missing jobId")
	case i < 0:
		return http.StatusInternalServerError, failure("LiftJob not found: %s", id)
	case d.jobs[i].Get("status").String() != "accepted":
		return http.StatusInternalServerError, failure("Only accepted LiftJobs can be cancelled. Current status: %s", d.jobs[i].Get("status"))
	}
	d.jobs = slices.Delete(d.jobs, i, i+1)
	return http.StatusOK, object{"cancelled": id}
}

func (d *Daemon) clear(status string) (int, any) {
	if status != "failed" && status != "finalized" {
		return http.StatusBadRequest, failure("status must be failed or finalized")
	}
	cleared := len(d.jobs)
	d.jobs = slices.DeleteFunc(d.jobs, func(j gjson.Result) bool { return j.Get("status").String() == status && !d.held(j) && !inRecovery(j) })
	if cleared -= len(d.jobs); status == "finalized" {
		cleared, d.settings.History = cleared+d.settings.History, 0
	}
	return http.StatusOK, object{"cleared": cleared, "status": status}
}

func (d *Daemon) clearJob(r request) (int, any) {
	id := r.body.Get("jobId").String()
	rejected := func(status int, reason string) (int, any) {
		return status, object{"outcome": "rejected", "reason": reason, "jobId": id}
	}
	i := d.find(id)
	switch {
	case id == "":
		return http.StatusBadRequest, object{"outcome": "rejected", "reason": "malformed", "error": "Missing jobId"}
	case !safeID.MatchString(id):
		return rejected(http.StatusBadRequest, "malformed")
	case i < 0:
		return http.StatusOK, object{"outcome": "already_absent", "jobId": id}
	}
	j, forced := d.jobs[i], r.operator && r.body.Get("allowPendingTransaction").Type == gjson.True
	switch status := j.Get("status").String(); {
	case status == "accepted" || status == "claimed":
		return rejected(http.StatusConflict, "nonterminal")
	case !slices.Contains([]string{"validated", "broadcast", "included", "finalized", "failed"}, status):
		return rejected(http.StatusConflict, "unknown")
	case forced:
	case d.settings.Generation == Later && d.held(j):
		return rejected(http.StatusConflict, "pending_transaction")
	case inRecovery(j) || status != "failed" && status != "finalized":
		return rejected(http.StatusConflict, "nonterminal")
	}
	d.jobs = slices.Delete(d.jobs, i, i+1)
	return http.StatusOK, object{"outcome": "cleared", "jobId": id}
}
