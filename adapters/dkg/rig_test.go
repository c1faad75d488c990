package dkg_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/tidwall/gjson"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/dkg"
	standin "github.com/indoubt/indoubt/adapters/sandbox/dkg"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rig is a queue attached to a stand-in daemon behind the fault proxy.
type rig struct {
	*dkg.Queue
	t      *testing.T
	daemon *standin.Daemon
	proxy  *fault.Proxy
	marks  *adaptertest.Marks
}

func attach(t *testing.T, daemon *standin.Daemon) *rig {
	r := &rig{t: t, daemon: daemon, proxy: must(fault.Serve(daemon)), marks: &adaptertest.Marks{}}
	t.Cleanup(r.proxy.Close)
	r.Queue = open(t, dkg.Config{URL: r.proxy.URL(), Token: standin.OperatorToken}, r.marks, nil)
	return r
}

func open(t *testing.T, c dkg.Config, marks port.Marks, target *port.Target) *dkg.Queue {
	t.Helper()
	q, err := dkg.Open("publisher", c, marks, target)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { q.Close() })
	return q
}

func withJobs(t *testing.T, s standin.Settings, jobs ...standin.Job) *rig {
	daemon := standin.New(s)
	for _, j := range jobs {
		daemon.Put(j.Record())
	}
	return attach(t, daemon)
}

func held(number int) standin.Job {
	return standin.Job{Number: number, Hash: common.Hash{byte(number), 1}, Nonce: uint64(number)}
}

func manyHeld(count int) (jobs []standin.Job) {
	for number := range count {
		jobs = append(jobs, held(number+1))
	}
	return jobs
}

func vector(t *testing.T, name string) gjson.Result {
	return gjson.ParseBytes(must(os.ReadFile(adaptertest.Vector(t, "dkg", name))))
}

func withVectors(t *testing.T, s standin.Settings) *rig {
	daemon := standin.New(s)
	for _, j := range vector(t, "jobs.json").Get("jobs").Array() {
		daemon.Put([]byte(j.Raw))
	}
	return attach(t, daemon)
}

// Jobs of the published vectors.
var (
	accepted, claimed, broadcast, finalized = vectorID(1), vectorID(2), vectorID(4), vectorID(6)
	heldCreate, heldUpdate, inRecovery      = vectorID(7), vectorID(8), vectorID(9)
	manualRetry, unscheduled, budgetSpent   = vectorID(17), vectorID(18), vectorID(19)
	backingOff, reverted                    = vectorID(20), vectorID(21)
)

func vectorID(number int) job.ID { return job.ID(fmt.Sprintf("00000000-0000-4000-8000-%012d", number)) }

func filter(words string) query.Filter { return must(query.Parse(words)) }

func (r *rig) list(words string) map[job.ID]job.Job {
	r.t.Helper()
	rows, err := r.List(r.t.Context(), query.Listing{Filter: filter(words), Limit: 1 << 20, Now: time.Now()})
	if err != nil {
		r.t.Fatal(err)
	}
	jobs := map[job.ID]job.Job{}
	for _, row := range rows {
		jobs[row.ID] = row.Job
	}
	return jobs
}

func (r *rig) load(id job.ID) job.Job {
	r.t.Helper()
	return adaptertest.Load(r.t, r, id)
}

func (r *rig) summary() job.Summary {
	r.t.Helper()
	s, err := r.Summary(r.t.Context())
	if err != nil {
		r.t.Fatal(err)
	}
	return s
}

func (r *rig) apply(action job.Action, ids ...job.ID) []job.Outcome {
	r.t.Helper()
	var changes []job.Change
	for _, id := range ids {
		changes = append(changes, job.Change{Job: r.load(id)})
	}
	return r.Apply(r.t.Context(), job.Op{Action: action}, changes)
}

func section(j job.Job, title string) job.Section {
	for _, s := range j.Sections {
		if strings.HasPrefix(s.Title, title) {
			return s
		}
	}
	return job.Section{}
}

func wantText(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Errorf("%q is not in: %v", part, got)
		}
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
