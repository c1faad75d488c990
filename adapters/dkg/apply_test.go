package dkg_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	standin "github.com/indoubt/indoubt/adapters/sandbox/dkg"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	"github.com/indoubt/indoubt/core/job"
)

var writes = fault.Method(http.MethodPost)

// justBefore runs change as a write arrives, after the last read that could have seen it.
func (r *rig) justBefore(change func()) {
	r.proxy.Next(1, writes, func(request fault.Request, next fault.Next) fault.Response {
		change()
		return next(request)
	})
}

func TestWhatTheDaemonWouldAllowIsStillRefused(t *testing.T) {
	r := withVectors(t, standin.Settings{})
	stale, reset := standin.Job{Number: 1, Failure: "publish_intent_stale"}, held(2)
	reset.Status, reset.Inherited = "accepted", true
	r.daemon.Put(stale.Record(), reset.Record())
	for _, c := range []struct {
		action job.Action
		id     job.ID
		remedy string
	}{
		{job.Requeue, heldCreate, "Read it back"}, {job.Requeue, inRecovery, "Read it back"}, {job.Requeue, job.ID(stale.ID()), "pull-from"},
		{job.Requeue, budgetSpent, "identical request"}, {job.Requeue, reverted, "never retries"}, {job.Requeue, finalized, "not failed"},
		{job.Cancel, claimed, "still accepted"}, {job.Cancel, heldCreate, "still accepted"}, {job.Cancel, job.ID(reset.ID()), "earlier transaction"},
		{job.ClearJob, broadcast, "never cleared"}, {job.ClearJob, vectorID(5), "never cleared"}, {job.ClearJob, accepted, "Cancel it"},
		{job.Purge, heldUpdate, "held"}, {job.Purge, broadcast, "not finished"}, {job.Bump, heldCreate, "no such control"},
	} {
		j := r.load(c.id)
		wantText(t, r.Offer(c.action, &j).Refusal, c.remedy)
		wantText(t, r.apply(c.action, c.id), "refused", c.remedy)
	}
	wantEqual(t, "writes", r.daemon.Requests("POST"), 0)
}

func TestRequeueNamesEachJob(t *testing.T) {
	r := withVectors(t, standin.Settings{})
	for _, id := range []job.ID{backingOff, manualRetry} { // the first has no blocker of its own to vouch for the daemon
		wantEqual(t, "outcome", r.apply(job.Requeue, id)[0], job.Outcome{Result: job.Applied})
		wantEqual(t, "state in the next listing", r.list("-state:done")[id].State, job.Queued)
	}
	wantEqual(t, "jobs run again", len(r.daemon.Reruns()), 2)
}

func TestADaemonThatMayRetryEverythingIsNeverAsked(t *testing.T) {
	for _, generation := range []standin.Generation{standin.Older, standin.Oldest} {
		r := withVectors(t, standin.Settings{})
		planned := r.load(manualRetry)
		wantEqual(t, "refusal before the downgrade", r.Offer(job.Requeue, &planned).Refusal, "")
		r.daemon.Change(func(s *standin.Settings) { s.Generation = generation })
		wantText(t, r.Apply(t.Context(), job.Op{Action: job.Requeue}, []job.Change{{Job: planned}}), "refused", "has not shown")
		wantEqual(t, "writes", r.daemon.Requests("POST"), 0)
	}
}

func TestADaemonThatIgnoresTheIDAfterAllIsAskedOnce(t *testing.T) {
	r := withVectors(t, standin.Settings{})
	r.proxy.Always(writes, fault.Status(http.StatusOK, vector(t, "exchanges.json").Get(`exchanges.#(case=="retry-id-ignored").body`).Raw))
	outcomes := r.apply(job.Requeue, manualRetry, unscheduled)
	wantText(t, outcomes[0], "ignored the id")
	wantEqual(t, "second", outcomes[1].Result, job.Refused)
	wantEqual(t, "writes", r.proxy.Count(http.MethodPost, ""), 1)
}

func TestEveryPublishedReplyIsUnderstood(t *testing.T) {
	want := map[string]job.Result{
		"retry-one": job.Applied, "retry-held-declined": job.Refused, "retry-budget-spent-declined": job.Refused, "retry-all": job.Unknown,
		"retry-id-ignored": job.Unknown, "cancel-accepted": job.Applied, "cancel-not-accepted": job.Changed, "cancel-unknown": job.Changed,
		"clear-job-held-without-flag": job.Applied, "clear-job-recovery-with-flag": job.Applied, "clear-job-absent": job.Applied,
	}
	routes := map[string]struct {
		action job.Action
		id     job.ID
	}{"retry": {job.Requeue, manualRetry}, "cancel": {job.Cancel, accepted}, "clear-job": {job.ClearJob, reverted}}
	for _, e := range vector(t, "exchanges.json").Get("exchanges").Array() {
		route, ok := routes[strings.TrimPrefix(e.Get("path").String(), "/api/publisher/")]
		if !ok {
			continue
		}
		result, listed := want[e.Get("case").String()]
		if !listed {
			result = job.Refused
		}
		r := withVectors(t, standin.Settings{})
		r.proxy.Next(1, writes, fault.Status(int(e.Get("status").Int()), e.Get("body").Raw))
		wantEqual(t, e.Get("case").String(), r.apply(route.action, route.id)[0].Result, result)
	}
}

func TestOnlyAHeldJobGetsTheFlag(t *testing.T) {
	r := withVectors(t, standin.Settings{Generation: standin.Later})
	flagged := r.proxy.Always(fault.Body(`"allowPendingTransaction":true`), fault.Pass())
	for _, id := range []job.ID{heldCreate, inRecovery, reverted, finalized} {
		j := r.load(id)
		offer := r.Offer(job.ClearJob, &j)
		wantEqual(t, "alone, and read back first", offer.Alone && offer.ReadFirst, j.State == job.Held)
		wantEqual(t, "outcome", r.apply(job.ClearJob, id)[0], job.Outcome{Result: job.Applied})
		wantEqual(t, "status", r.daemon.Status(string(id)), "")
	}
	wantEqual(t, "flags", flagged.Hits(), 2)
}

func TestAJobThatRecoveryRestartedIsNotCleared(t *testing.T) {
	j := held(1)
	r := withJobs(t, standin.Settings{}, j)
	j.Status = "broadcast"
	adaptertest.StaleWrite(t, r, r, job.Op{Action: job.ClearJob}, job.Change{Job: r.load(job.ID(j.ID()))}, func() { r.daemon.Put(j.Record()) })
	wantEqual(t, "writes", r.daemon.Requests("POST"), 0)
}

func TestTheRaceThatRemainsIsReported(t *testing.T) {
	r := withJobs(t, standin.Settings{}, held(1))
	again := held(1)
	again.Status, again.Accepted = "broadcast", r.load(job.ID(again.ID())).Updated.Add(1e9)
	r.justBefore(func() { r.daemon.Put(again.Record()) })
	wantText(t, r.apply(job.ClearJob, job.ID(again.ID())), "applied", "had just moved again")
}

func TestALostReplyIsSettledByReadingAgain(t *testing.T) {
	indeterminate := fault.Status(http.StatusServiceUnavailable, `{"error":"store timed out","outcome":"indeterminate"}`)
	for action, id := range map[job.Action]job.ID{job.Requeue: manualRetry, job.Cancel: accepted, job.ClearJob: heldCreate, job.Purge: finalized} {
		for name, c := range map[string]struct {
			fault fault.Fault
			want  job.Result
		}{
			"dropped after":  {fault.DropAfter(), job.Applied},
			"503 after":      {fault.After(indeterminate), job.Applied},
			"HTML after":     {fault.After(fault.HTML(http.StatusGatewayTimeout)), job.Applied},
			"empty after":    {fault.After(fault.Status(http.StatusOK, "{}")), job.Applied},
			"dropped before": {fault.DropBefore(), job.Unknown},
			"503 before":     {indeterminate, job.Unknown},
		} {
			r := withVectors(t, standin.Settings{})
			r.proxy.Always(writes, c.fault)
			wantEqual(t, string(action)+", "+name, r.apply(action, id)[0].Result, c.want)
			wantEqual(t, "writes", r.proxy.Count(http.MethodPost, ""), 1)
		}
	}
}

func TestPurgeIsBulkOnlyIfThatTakesExactlyThePlan(t *testing.T) {
	every := []job.ID{manualRetry, unscheduled, budgetSpent, backingOff, reverted}
	for name, c := range map[string]struct {
		generation   standin.Generation
		plan         []job.ID
		bulk, single int
	}{
		"every failed job that is not held": {standin.Baseline, every, 1, 0},
		"both statuses":                     {standin.Later, append([]job.ID{finalized}, every...), 2, 0},
		"some":                              {standin.Baseline, every[:3], 0, 3},
		"a daemon that would sweep holds":   {standin.Oldest, every, 0, 5},
	} {
		t.Run(name, func(t *testing.T) {
			r := withVectors(t, standin.Settings{Generation: c.generation})
			for _, outcome := range r.apply(job.Purge, c.plan...) {
				wantEqual(t, "outcome", outcome, job.Outcome{Result: job.Applied})
			}
			wantEqual(t, "bulk", r.daemon.Requests("clear\n"), c.bulk)
			wantEqual(t, "single", r.daemon.Requests("clear-job"), c.single)
			wantEqual(t, "jobs left", len(r.list("")), 21-len(c.plan))
			wantEqual(t, "held", len(r.list("state:held")), 10)
		})
	}
}

func TestAJobSweptAlongIsReported(t *testing.T) {
	r := withVectors(t, standin.Settings{})
	r.justBefore(func() { r.daemon.Put(standin.Job{Status: "finalized"}.Record()) })
	wantText(t, r.apply(job.Purge, finalized), "applied", "also removed 1")
}
