package witness_test

import (
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	sandbox "github.com/indoubt/indoubt/adapters/sandbox/witness"
	"github.com/indoubt/indoubt/adapters/witness"
	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/engine"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
)

// installation is the target behind a real store, engine and console. Its witness does not dedupe.
type installation struct {
	*rig
	console *console.Console
	engine  *engine.Engine
}

func install(t *testing.T) *installation {
	r := start(t, sandbox.Options{NoDedupe: true})
	r.Retry.Initial, r.Retry.Max, r.Breaker = time.Millisecond, time.Millisecond, port.Breaker{}
	store, targets := adaptertest.Store(t), port.Targets{All: []*port.Target{&r.Target}}
	return &installation{
		rig:     r,
		console: console.NewSystem(console.Options{Store: store, Targets: targets}).Console(console.Session{Actor: job.Actor{Name: "on-call", Role: job.Admin}}),
		engine:  engine.New(engine.Options{Store: store, Targets: targets, Poll: time.Millisecond}),
	}
}

func (in *installation) enqueue(checkpoint []byte) job.ID {
	in.t.Helper()
	receipts, err := in.console.Enqueue(in.t.Context(), in.Name, []native.Item{{Payload: checkpoint}})
	if err != nil || receipts[0].Err != nil {
		in.t.Fatal(err, receipts)
	}
	return receipts[0].ID
}

func (in *installation) drain() {
	in.t.Helper()
	if err := in.engine.Drain(in.t.Context()); err != nil {
		in.t.Fatal(err)
	}
}

func (in *installation) job(id job.ID) job.Job {
	in.t.Helper()
	j, err := in.console.Find(in.t.Context(), nil, string(id))
	if err != nil {
		in.t.Fatal(err)
	}
	return j
}

func (in *installation) act(a job.Action, id job.ID, pins job.Pins) job.Result {
	in.t.Helper()
	plan, err := in.console.Plan(in.t.Context(), action.Request{Action: a, Jobs: []job.Job{in.job(id)}, Pins: pins})
	if err != nil {
		in.t.Fatal(err)
	}
	report, err := in.console.Apply(in.t.Context(), plan, action.Confirmation{Phrase: plan.Phrase(), Reason: "incident"}, nil)
	if err != nil {
		in.t.Fatal(err)
	}
	return report.Outcomes[0].Result
}

func TestNativeJobsMeetFaults(t *testing.T) {
	for name, c := range map[string]struct {
		fault          fault.Fault
		sent, readBack job.State
		posts, leaves  int
	}{
		"no fault":            {fault.Pass(), job.Done, job.Done, 1, 1},
		"a rate limit":        {fault.Status(429, ""), job.Done, job.Done, 2, 1},
		"a refusal":           {fault.Status(401, ""), job.Dead, job.Dead, 1, 0},
		"a lost request":      {fault.DropBefore(), job.Held, job.Held, 1, 0},
		"a lost answer":       {fault.DropAfter(), job.Held, job.Done, 1, 1},
		"a truncated answer":  {fault.Truncate(), job.Held, job.Done, 1, 1},
		"contention":          {fault.After(fault.Throttle(0)), job.Held, job.Done, 1, 1},
		"a gateway error":     {fault.After(fault.HTML(504)), job.Held, job.Done, 1, 1},
		"success with no use": {fault.Status(200, `{"verified":true}`), job.Held, job.Held, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in := install(t)
			in.Next(1, fault.Method("POST"), c.fault)
			checkpoint := in.Registry.Next()
			id := in.enqueue(checkpoint)
			in.drain()
			if j := in.job(id); j.State != c.sent || in.Count("GET", "") != 0 {
				t.Fatalf("%s, after %d lookups that no operator asked for", j.State, in.Count("GET", ""))
			}
			if c.sent == job.Held && in.act(job.Requeue, id, nil) != job.Refused {
				t.Error("a held checkpoint was requeued")
			}
			in.act(job.Readback, id, nil)
			if again := in.enqueue(append(checkpoint, '\n')); again != id {
				t.Error("another formatting made another job")
			}
			in.drain()
			if j := in.job(id); j.State != c.readBack || in.Posts() != c.posts || in.Leaves() != c.leaves {
				t.Errorf("%s, with %d POSTs and %d leaves", j.State, in.Posts(), in.Leaves())
			}
		})
	}
}

func TestAnOutageLeavesNothingInDoubt(t *testing.T) {
	in := install(t)
	id := in.enqueue(in.Registry.Next())
	in.Down()
	in.drain()
	if j := in.job(id); j.BlockerCode() != job.CodeRetryBudgetSpent || in.Up() != nil || in.act(job.Requeue, id, nil) != job.Applied {
		t.Fatalf("%+v", j)
	}
	if in.drain(); in.job(id).State != job.Done || in.Leaves() != 1 {
		t.Errorf("%s, with %d leaves", in.job(id).State, in.Leaves())
	}
}

func TestCheckpointsOutsideTheWindowNeverLeave(t *testing.T) {
	in := install(t)
	early, old := in.enqueue(in.Registry.NextAt(time.Now().Add(time.Hour))), in.enqueue(in.Registry.NextAt(time.Now().Add(-witness.ReceiptWindow)))
	if _, err := in.engine.Pass(t.Context()); err != nil || in.Posts() != 0 {
		t.Fatalf("%d POSTs: %v", in.Posts(), err)
	}
	for id, code := range map[job.ID]job.Code{early: witness.CodeTooEarly, old: witness.CodeTooOld} {
		if j := in.job(id); j.BlockerCode() != code || j.Attempts != 0 {
			t.Errorf("%+v", j)
		}
	}
}

func TestARotatedKeyHoldsTheJobUntilARepin(t *testing.T) {
	in := install(t)
	rotated, id := in.Rotate(), in.enqueue(in.Registry.Next())
	in.drain()
	if j := in.job(id); j.BlockerCode() != job.CodeProofRejected || in.act(job.Readback, id, nil) != job.Unresolved {
		t.Fatalf("%+v", j)
	}
	in.act(job.Repin, id, job.Pins{witness.PinWitnessKey: rotated})
	if in.act(job.Readback, id, nil) != job.Applied || in.job(id).State != job.Done || in.Posts() != 1 {
		t.Errorf("%+v", in.job(id))
	}
}
