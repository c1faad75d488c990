package httpapi_test

import (
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/httpapi"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

const enqueue = "POST /v1/jobs?target=log"

func TestEnqueueAndLookUp(t *testing.T) {
	f := newFixture(t, httpapi.Config{})
	const payload, verifier = "\ufeffa=1 \r\n", "-----BEGIN PUBLIC KEY-----\n+/=\n"
	first := f.want(f.ask(enqueue+"&tenant=acme&verifier="+url.QueryEscape(verifier), payload), 202, "jobCreated", true)
	id := first.fields["jobId"].(string)
	if s := adaptertest.Load(t, f.store.Jobs(job.NativeQueue), job.ID(id)).Subject; string(s.Payload) != payload || s.Params["verifier"] != verifier {
		t.Errorf("the job was not frozen as given: %+v", s)
	}
	f.want(f.ask(enqueue, payload), 200, "jobId", id, "jobCreated", false, "state", "queued")
	f.want(f.ask(enqueue, "\ufeffa=2"), 409, "code", "JOB_CONFLICT", "existingJobId", id, "jobCreated", false)
	f.wantJobs(1)

	f.want(f.ask("GET "+first.header.Get("Location"), ""), 200, "id", id, "state", "queued", "tenant", "acme")
	f.want(f.ask("GET /v1/jobs/"+strings.ToUpper(id[:8])+"?queue=native", ""), 200, "id", id)
	f.want(f.ask("GET /v1/jobs/nothing", ""), 404, "code", "NOT_FOUND")
	f.want(f.ask("GET /v1/jobs/"+id+"?queue=other", ""), 400)
}

func TestConcurrentRepeatsMakeOneJob(t *testing.T) {
	f := newFixture(t, httpapi.Config{})
	var (
		callers sync.WaitGroup
		created atomic.Int32
	)
	for range 20 {
		callers.Go(func() {
			if f.ask(enqueue, "a=1").fields["jobCreated"] == true {
				created.Add(1)
			}
		})
	}
	callers.Wait()
	if f.wantJobs(1); created.Load() != 1 {
		t.Errorf("%d callers were told that they made the job", created.Load())
	}
}

func TestRepeatOfAJobThatIsNotMoving(t *testing.T) {
	f := newFixture(t, httpapi.Config{})
	stopped := func(payload string, move func(*job.Record)) string {
		id := f.ask(enqueue, payload).fields["jobId"].(string)
		record := adaptertest.Load(t, f.store.Jobs(job.NativeQueue), job.ID(id)).Record
		move(record)
		_, err := f.store.Commit(t.Context(), port.Batch{Updates: []job.Record{*record}})
		must(t, err)
		return id
	}
	held := stopped("a=1", func(r *job.Record) { r.Hold(job.CodeLeaseExpired, time.Now()) })
	answer := f.want(f.ask(enqueue, "a=1"), 503, "code", "JOB_PENDING_PROOF", "existingJobId", held, "jobCreated", false, "retryable", true)
	if !strings.Contains(answer.text, `"code":"lease_expired"`) {
		t.Errorf("no blocker in %s", answer.text)
	}
	abandoned := stopped("b=1", func(r *job.Record) { r.Abandon(time.Now()) })
	f.want(f.ask(enqueue, "b=1"), 409, "code", "JOB_STOPPED", "existingJobId", abandoned, "state", "abandoned")
}

func TestFailureAfterEnqueueBeganDoesNotDenyTheJob(t *testing.T) {
	f := newFixture(t, httpapi.Config{})
	f.store.failing.Store(true)
	f.want(f.ask(enqueue, "a=1"), 503, "code", "STORE_UNAVAILABLE", "retryable", true, "jobCreated", nil)
	f.store.failing.Store(false)
	f.want(f.ask(enqueue, "a=1"), 200, "jobCreated", false)
	f.wantJobs(1)
}

func TestBadRequestsMakeNoJob(t *testing.T) {
	f := newFixture(t, httpapi.Config{MaxBody: 100})
	for _, c := range []struct {
		line, body, said string
		status           int
		header           []string
	}{
		{"POST /v1/jobs", "a=1", "name a target", 400, nil},
		{"POST /v1/jobs?target=other", "a=1", "use one of log", 400, nil},
		{enqueue + "&supersede=ab", "a=1", "unknown or repeated", 400, nil},
		{enqueue + "&tenant=%zz", "a=1", "malformed", 400, nil},
		{enqueue + "&tenant=%1b", "a=1", "plain text", 400, nil},
		{enqueue, "", "empty", 400, nil},
		{enqueue, "junk", "it has no key", 400, nil},
		{enqueue, "a=" + strings.Repeat("1", 99), "limit of 100 bytes", 413, nil},
		{enqueue, "a=1", "neither compressed", 415, []string{"Content-Encoding", "gzip"}},
		{enqueue, "a=1", "nor in a form", 415, []string{"Content-Type", "multipart/form-data; boundary=x"}},
		{"POST /v1/jobs/abcd", "a=1", "use GET", 405, nil},
		{"POST /v1/jobs/abcd/requeue", "", "there are only", 404, nil},
	} {
		if answer := f.want(f.ask(c.line, c.body, c.header...), c.status, "jobCreated", false); !strings.Contains(answer.text, c.said) {
			t.Errorf("%s: %s does not say %q", c.line, answer.text, c.said)
		}
		f.log.Await(t, c.said)
	}
	f.wantJobs(0)
}

func TestTheGateCanRefuseAdmission(t *testing.T) {
	f := newFixtureAs(t, httpapi.Config{}, job.Viewer)
	f.want(f.ask(enqueue, "a=1"), 403, "code", "READ_ONLY", "jobCreated", false)
	f.wantJobs(0)
}
