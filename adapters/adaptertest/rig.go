package adaptertest

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/store"
	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/engine"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/text"
)

// Rig is a store, an engine and an admin's console, on a clock that the test moves.
type Rig struct {
	*console.Console
	System  *console.System
	Store   *store.Store
	Targets port.Targets
	Engine  *engine.Engine

	tb      testing.TB
	elapsed atomic.Int64
}

// NewRig wires the options' targets and queues to a new store in memory.
func NewRig(tb testing.TB, o console.Options, targets ...*port.Target) *Rig {
	tb.Helper()
	r, start := &Rig{tb: tb}, time.Now()
	r.Store = OpenStore(tb, store.Options{Memory: true, Clock: func() time.Time { return start.Add(time.Duration(r.elapsed.Load())) }})
	o.Store, o.Targets.All = r.Store, targets
	r.Targets, r.System = o.Targets, console.NewSystem(o)
	r.Console = r.As("ada", job.Admin)
	r.Engine = engine.New(engine.Options{Store: r.Store, Targets: r.Targets, Retention: engine.DefaultRetention})
	return r
}

// As returns another operator's console.
func (r *Rig) As(name string, role job.Role) *console.Console {
	return r.System.Console(console.Session{Actor: job.Actor{Name: name, Role: role}})
}

// Wait moves the clock.
func (r *Rig) Wait(d time.Duration) { r.elapsed.Add(int64(d)) }

// Submit enqueues payloads that the first target must accept.
func (r *Rig) Submit(payloads ...string) []job.ID {
	r.tb.Helper()
	items := make([]native.Item, len(payloads))
	for i, payload := range payloads {
		items[i].Payload = []byte(payload)
	}
	receipts, err := r.Enqueue(r.tb.Context(), r.Targets.All[0].Name, items)
	ids := make([]job.ID, len(receipts))
	for i, receipt := range receipts {
		ids[i], err = receipt.ID, errors.Join(err, receipt.Err)
	}
	if err != nil {
		r.tb.Fatal(err)
	}
	return ids
}

// Work runs the engine until a pass finds nothing to do. A target that is down is no failure of the test.
func (r *Rig) Work() {
	for handled := 1; handled > 0; {
		var err error
		if handled, err = r.Engine.Pass(r.tb.Context()); err != nil {
			r.tb.Log("engine:", text.Error(err))
		}
	}
}

// Job loads a native job.
func (r *Rig) Job(id job.ID) job.Job {
	r.tb.Helper()
	return Load(r.tb, r.Store.Jobs(job.NativeQueue), id)
}

// Preview plans an action on whatever the filter matches.
func (r *Rig) Preview(a job.Action, filter string) *action.Plan {
	r.tb.Helper()
	f, err := r.ParseFilter(filter)
	if err != nil {
		r.tb.Fatal(err)
	}
	plan, err := r.Plan(r.tb.Context(), action.Request{Action: a, Filter: f})
	if err != nil {
		r.tb.Fatal(err)
	}
	return plan
}

// Confirm applies a plan, and returns its report.
func (r *Rig) Confirm(plan *action.Plan) *action.Report {
	r.tb.Helper()
	report, err := r.Apply(r.tb.Context(), plan, action.Confirmation{Phrase: plan.Phrase(), Reason: "a test"}, nil)
	if err != nil {
		r.tb.Fatal(err)
	}
	return report
}

// Act plans and applies an action on one native job, named by id.
func (r *Rig) Act(a job.Action, id job.ID) *action.Report {
	r.tb.Helper()
	plan, err := r.Plan(r.tb.Context(), action.Request{Action: a, Jobs: []job.Job{r.Job(id)}})
	if err != nil {
		r.tb.Fatal(err)
	}
	return r.Confirm(plan)
}
