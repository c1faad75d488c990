// Package dkg is a stand-in for the async publisher of an OriginTrail DKG daemon, with contracts
// for the simulated chain. It answers as the real daemon's source reads, dangers included:
// it clears held and running jobs when asked, and as an older version retries every job.
package dkg

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/indoubt/indoubt/adapters/sandbox/chain"
)

// The tokens that the daemon knows.
const (
	OperatorToken = "stand-in-operator-token"
	AgentToken    = "stand-in-agent-token" // that of an agent which admitted none of the jobs
)

// Generation is a version of the daemon.
type Generation string

// The generations. The zero value reports blockers and their last checks.
const (
	Oldest   Generation = "oldest" // as Older, and knows no hold
	Older    Generation = "older"  // reports no blocker, and ignores the id in a retry
	Baseline Generation = ""
	Later    Generation = "later" // pages its lists, and wants the flag for every held job
)

// Settings can change while the daemon runs.
type Settings struct {
	Generation   Generation
	Down         string // the reason why the publisher is unavailable
	AutoRetryOff bool
	RPCURL       string
	Latency      time.Duration
	// History is a number of further finalized jobs, which are made up as they are listed.
	History int
}

// Daemon is an http.Handler. Its methods are safe for concurrent use.
type Daemon struct {
	started          time.Time
	inFlight, atOnce atomic.Int64

	mu       sync.Mutex
	settings Settings
	jobs     []gjson.Result // oldest first
	checks   map[string]object
	journal  []object
	requests map[string]int
	reruns   map[string]int
}

// New returns a daemon with no jobs.
func New(s Settings) *Daemon {
	return &Daemon{started: time.Now(), settings: s, checks: map[string]object{}, requests: map[string]int{}, reruns: map[string]int{}}
}

// Change alters the settings.
func (d *Daemon) Change(change func(*Settings)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change(&d.settings)
}

// Put adds records, sound or not, each in place of any with its id. It journals the steps that they show.
func (d *Daemon) Put(records ...[]byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, raw := range records {
		d.put(gjson.ParseBytes(raw))
	}
}

func (d *Daemon) put(j gjson.Result) {
	id, since := j.Get("jobId").String(), int64(0)
	if i := d.find(id); i >= 0 {
		since, d.jobs[i] = d.jobs[i].Get("timestamps.updatedAt").Int(), j
	} else {
		d.jobs = append(d.jobs, j)
	}
	name := j.Get("request.knowledgeAssetVmPublish.name")
	if !name.Exists() {
		return
	}
	for _, step := range [][2]string{
		{"acceptedAt", "admission"}, {"lastRetriedAt", "reaccept"}, {"claimedAt", "claimed"}, {"validatedAt", "validated"},
		{"broadcastAt", "broadcast"}, {"includedAt", "included"}, {"finalizedAt", "finalized"}, {"failedAt", "failed"},
	} {
		if at := j.Get("timestamps." + step[0]).Int(); at > since {
			entry := object{"at": at, "kind": step[1], "jobId": id, "lineageKey": Graph + "\x1f" + name.String() + "\x1f\x1f" + strings.ToLower(author.Hex())}
			if sent := j.Get("timestamps.broadcastAt"); sent.Exists() && at >= sent.Int() {
				entry["txHash"] = j.Get("broadcast.txHash").String()
			}
			if step[1] == "failed" {
				entry["failureCode"] = j.Get("failure.code").String()
			}
			d.journal = append(d.journal, entry)
		}
	}
}

func (d *Daemon) find(id string) int {
	return slices.IndexFunc(d.jobs, func(j gjson.Result) bool { return id != "" && j.Get("jobId").String() == id })
}

// Checked records what the latest re-check of a held job found.
func (d *Daemon) Checked(id, outcome string, at time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.checks[id] = object{"outcome": outcome, "at": at.UnixMilli()}
}

// Status returns a job's status, or "" if the daemon has no such job.
func (d *Daemon) Status(id string) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	if i := d.find(id); i >= 0 {
		return d.jobs[i].Get("status").String()
	}
	return ""
}

// Reruns counts, by job, how often a retry put it back in the queue.
func (d *Daemon) Reruns() map[string]int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.reruns)
}

// Requests counts those whose line holds the text. A line reads "POST /api/publisher/retry"
// or, for a list, "GET /api/publisher/jobs?status=failed".
func (d *Daemon) Requests(text string) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	total := 0
	for line, count := range d.requests {
		if strings.Contains(line+"\n", text) {
			total += count
		}
	}
	return total
}

// MostAtOnce is the largest number of requests that were ever in flight together.
func (d *Daemon) MostAtOnce() int { return int(d.atOnce.Load()) }

// request is what a route needs to know of one.
type request struct {
	*http.Request
	body     gjson.Result
	operator bool
}

func (d *Daemon) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	now := d.inFlight.Add(1)
	body, _ := io.ReadAll(io.LimitReader(r.Body, 256<<10))
	line := r.Method + " " + r.URL.Path
	d.mu.Lock()
	d.atOnce.Store(max(now, d.atOnce.Load()))
	if status := r.URL.Query().Get("status"); status != "" {
		d.requests[line+"?status="+status]++
	} else {
		d.requests[line]++
	}
	latency := d.settings.Latency
	d.mu.Unlock()
	time.Sleep(latency)

	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	status, answer := http.StatusUnauthorized, any(failure("Unauthorized"))
	if token == OperatorToken || token == AgentToken || r.URL.Path == "/api/status" {
		status, answer = d.route(line, request{r, gjson.ParseBytes(body), token == OperatorToken})
	}
	d.inFlight.Add(-1) // before the answer, which frees the client to ask again
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	if list, ok := answer.(listing); ok {
		list.write(w)
	} else {
		_ = json.NewEncoder(w).Encode(answer) // the client has left
	}
}

func failure(format string, args ...any) object { return object{"error": fmt.Sprintf(format, args...)} }

func (d *Daemon) route(line string, r request) (int, any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	name := strings.Replace(line, "/api/publisher/", "", 1)
	if !r.operator && slices.Contains([]string{"POST retry", "POST cancel", "POST clear"}, name) {
		return http.StatusForbidden, failure("This route needs a node operator's token")
	}
	switch name {
	case "GET /api/status":
		return http.StatusOK, d.status()
	case "GET /api/info":
		return http.StatusOK, object{"chain": object{"chainId": chainName, "hubAddress": Hub, "rpcUrl": d.settings.RPCURL}}
	case "GET jobs":
		return d.list(r)
	case "GET job":
		return d.detail(r.URL.Query().Get("id"))
	case "GET stats":
		return http.StatusOK, d.stats()
	case "GET journal":
		return http.StatusOK, d.journalOf(r.URL.Query().Get("jobId"))
	case "POST retry":
		return d.retry(r.body)
	case "POST cancel":
		return d.cancel(r.body.Get("jobId").String())
	case "POST clear":
		return d.clear(r.body.Get("status").String())
	case "POST clear-job":
		return d.clearJob(r)
	}
	return http.StatusNotFound, failure("Not found")
}

var chainName = fmt.Sprint("evm:", chain.ID)

func (d *Daemon) status() object {
	publisher := object{"available": true}
	if reason := d.settings.Down; reason != "" {
		starting := reason == "publisher_starting"
		publisher = object{"available": false, "reason": reason, "retryable": starting, "operatorActionRequired": !starting}
	}
	return object{
		"name": "Stand-in DKG daemon", "commit": string(d.settings.Generation), "uptimeMs": time.Since(d.started).Milliseconds(),
		"identityId": "0", "blockExplorerUrl": "https://explorer.example", "asyncPublisher": publisher,
		"chain": object{"chainId": chainName, "configured": true},
	}
}
