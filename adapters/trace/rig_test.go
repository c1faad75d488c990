package trace_test

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	sandbox "github.com/indoubt/indoubt/adapters/sandbox/witness"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/adapters/trace"
	"github.com/indoubt/indoubt/adapters/witness"
	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
)

const queueName = "registry"

// rig is a journal and its witness, attached to a console over a real store.
type rig struct {
	*sandbox.Witness
	t       *testing.T
	journal *sandbox.Journal
	store   port.Store
	queue   *trace.Queue
	console *console.Console
	allow   []string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func start(t *testing.T, options sandbox.Options) *rig {
	r := &rig{t: t, Witness: must(sandbox.Start(options)), store: adaptertest.Store(t)}
	t.Cleanup(r.Close)
	r.journal = must(sandbox.CreateJournal(filepath.Join(t.TempDir(), "journal é?#%20.db")))
	t.Cleanup(func() { r.journal.Close() })
	r.queue = attach(t, r.journal.Path, r.store)
	r.allow = []string{r.URL()}
	r.console = r.consoleOver(r.store, r.queue)
	return r
}

func attach(tb testing.TB, path string, marks port.Marks) *trace.Queue {
	q := must(trace.Open(queueName, trace.Config{Path: setting.Path(path)}, marks))
	tb.Cleanup(func() { q.Close() })
	return q
}

func impatient(t *testing.T, path string, marks port.Marks) *trace.Queue {
	q := must(trace.Open(queueName, trace.Config{Path: setting.Path(path), LockTimeout: setting.Duration(20 * time.Millisecond)}, marks))
	t.Cleanup(func() { q.Close() })
	return q
}

func (r *rig) consoleOver(store port.Store, writer port.Writer, targets ...*port.Target) *console.Console {
	return console.NewSystem(console.Options{
		Store:    store,
		Targets:  port.Targets{All: targets, Kinds: map[string]port.Kind{witness.Kind: {Verifier: witness.Verifier{}, Dial: witness.Dial}}},
		Attached: []port.Attached{{Name: queueName, Kind: trace.Kind, Queue: r.queue, Writer: writer}},
	}).Console(console.Session{Actor: job.Actor{Name: "on-call", Role: job.Admin}})
}

// writerFunc stands in for the journal's writer, to fail at a chosen moment.
type writerFunc func(context.Context, job.Op, []job.Change) []job.Outcome

func (f writerFunc) Apply(ctx context.Context, op job.Op, changes []job.Change) []job.Outcome {
	return f(ctx, op, changes)
}

func (r *rig) exec(statement string, args ...any) { must(r.journal.DB.Exec(statement, args...)) }

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// submit runs the journal's worker on a new row, with each fault meeting one of its requests in turn.
func (r *rig) submit(checkpoint []byte, faults ...fault.Fault) string {
	id := must(r.journal.Enqueue(checkpoint, r.Policy()))
	requests := []fault.Match{fault.Method("POST"), fault.Path("/checkpoints/"), fault.Path("/inclusion/")}
	for i, f := range faults {
		defer r.Next(1, requests[i], f).Clear()
	}
	r.check(r.journal.Submit(r.t.Context(), id))
	return id
}

// lose makes an unknown row that landed, and whose worker saved no answer.
func (r *rig) lose(checkpoint []byte) string {
	return r.submit(checkpoint, fault.DropAfter(), fault.Status(503, ""), fault.Status(503, ""))
}

// unknown makes an unknown row without a request to any witness.
func (r *rig) unknown(checkpoint []byte, policyText string) string {
	id := must(r.journal.EnqueueText(checkpoint, policyText))
	r.check(r.journal.Claim(id))
	r.check(r.journal.Complete(id, "TimeoutError: timed out"))
	return id
}

func (r *rig) plan(a job.Action, id string, pins job.Pins) *action.Plan {
	return must(r.console.Plan(r.t.Context(), action.Request{Action: a, Jobs: []job.Job{must(r.console.Find(r.t.Context(), nil, id))}, Pins: pins}))
}

func (r *rig) confirmation(plan *action.Plan) action.Confirmation {
	return action.Confirmation{Phrase: plan.Phrase(), Reason: "incident", Allow: r.allow}
}

// apply confirms a plan, and fails the test if the witness gets a POST meanwhile.
func (r *rig) apply(plan *action.Plan) []action.JobOutcome {
	r.t.Helper()
	posts := r.Posts()
	report, err := r.console.Apply(r.t.Context(), plan, r.confirmation(plan), nil)
	if err != nil || r.Posts() != posts {
		r.t.Errorf("%s made %d POSTs: %v", plan.Action, r.Posts()-posts, err)
	}
	return report.Outcomes
}

func (r *rig) readback(id string) job.Outcome {
	r.t.Helper()
	return r.apply(r.plan(job.Readback, id, nil))[0].Outcome
}

func (r *rig) planHeld() *action.Plan {
	return must(r.console.Plan(r.t.Context(), action.Request{Action: job.Readback, Filter: query.Filter{}.WithStates(job.Held)}))
}

func (r *rig) readbackHeld() []action.JobOutcome { return r.apply(r.planHeld()) }

func (r *rig) detail(id string) *console.Detail {
	return must(r.console.Detail(r.t.Context(), job.Ref{Queue: queueName, ID: job.ID(id)}))
}

// expect checks an action's result, and the row's state in the journal itself.
func (r *rig) expect(id string, got job.Outcome, result job.Result, state string) {
	r.t.Helper()
	if is := must(r.journal.State(id)); got.Result != result || is != state {
		r.t.Fatalf("got %s (%s) and a row that is %s; want %s and %s", got.Result.Word(), got.Note, is, result.Word(), state)
	}
}

// query returns the first column of each row, as text.
func (r *rig) query(statement string, args ...any) string {
	rows := must(r.journal.DB.Query(statement, args...))
	defer rows.Close()
	var values []string
	for rows.Next() {
		var value string
		r.check(rows.Scan(&value))
		values = append(values, value)
	}
	return fmt.Sprint(values)
}

func (r *rig) dump() string {
	return r.query(`SELECT concat_ws('|', id, hex(checkpoint), policy, state, evidence, error) FROM submissions`)
}
