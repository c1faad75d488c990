package tui_test

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	sandbox "github.com/indoubt/indoubt/adapters/sandbox/witness"
	"github.com/indoubt/indoubt/adapters/witness"
	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/tui"
	"github.com/indoubt/indoubt/tui/tuitest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// world is a watched system whose one target is a signing witness.
type world struct {
	*adaptertest.Rig
	t       *testing.T
	witness *sandbox.Witness
	serial  int
}

func newWorld(t *testing.T, o console.Options) *world {
	t.Parallel()
	w := &world{t: t, witness: must(sandbox.Start(sandbox.Options{NoDedupe: true}))}
	t.Cleanup(w.witness.Close)
	policy := w.witness.Policy()
	target := must(witness.New("anchor", witness.Config{URL: w.witness.URL(), LogID: policy.LogID, RegistryKey: policy.RegistryKey, WitnessKey: policy.WitnessKey}))
	target.Breaker.Failures = 1000
	o.Poll = 100 * time.Millisecond
	w.Rig = adaptertest.NewRig(t, o, &target)
	ctx, stop := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() { w.System.Watch(ctx) })
	t.Cleanup(func() {
		stop()
		watching.Wait()
	})
	return w
}

// queue enqueues jobs labelled job-001 and so on, each newer than the last.
func (w *world) queue(n int, tenant string) (ids []job.ID) {
	for range n {
		w.serial++
		ids = append(ids, w.enqueue(native.Item{Label: fmt.Sprintf("job-%03d", w.serial), Tenant: tenant}))
	}
	return ids
}

func (w *world) enqueue(item native.Item) job.ID {
	w.Wait(time.Millisecond)
	item.Payload = w.witness.Registry.NextAt(w.Now())
	receipt := must(w.Enqueue(w.t.Context(), "anchor", []native.Item{item}))[0]
	return must(receipt.ID, receipt.Err)
}

// hold sends n jobs into a fault.
func (w *world) hold(n int, f fault.Fault) []job.ID {
	ids := w.queue(n, "")
	rule := w.witness.Always(fault.Method(http.MethodPost), f)
	defer rule.Clear()
	w.Work()
	w.expect(job.Held, ids...)
	return ids
}

func (w *world) expect(state job.State, ids ...job.ID) {
	w.t.Helper()
	for _, id := range ids {
		if j := w.Job(id); j.State != state {
			w.t.Fatalf("%s is %s, not %s", j.Label, j.State, state)
		}
	}
}

func (w *world) trail() []action.Entry {
	return must(action.Trail(w.t.Context(), w.Store, port.AuditQuery{Limit: 1000}))
}

func (w *world) expectNoWrites() {
	w.t.Helper()
	if trail := w.trail(); len(trail) > 0 {
		w.t.Fatalf("something was done: %+v", trail[0])
	}
}

// operator is someone at a console.
type operator struct {
	*tuitest.Terminal
	t      *testing.T
	hangUp func() error
}

func (w *world) open() *operator { return w.openAs(tui.Options{Console: w.Console}, 80, 24) }

func (w *world) openAs(o tui.Options, width, height int) *operator {
	op := &operator{Terminal: must(tuitest.Open(width, height)), t: w.t}
	op.hangUp = op.Run(context.Background(), o)
	w.t.Cleanup(func() {
		if err := op.hangUp(); err != nil {
			w.t.Error(err)
		}
		op.Close()
	})
	op.sees("live")
	return op
}

func (o *operator) sees(texts ...string) tuitest.Frame {
	o.t.Helper()
	frame, err := o.Await(texts...)
	if err != nil {
		o.t.Fatal(err)
	}
	return frame
}

func (o *operator) until(what string, wanted func(tuitest.Frame) bool) tuitest.Frame {
	o.t.Helper()
	frame, err := o.Until(what, wanted)
	if err != nil {
		o.t.Fatal(err)
	}
	return frame
}

// does presses keys, named with spaces between them, and waits for what should follow.
func (o *operator) does(keys string, texts ...string) tuitest.Frame {
	o.t.Helper()
	o.Press(strings.Fields(keys)...)
	return o.sees(texts...)
}

// enters types a line. If a busy machine delivers its end in one burst, the console asks for the enter again.
func (o *operator) enters(line string, texts ...string) tuitest.Frame {
	o.t.Helper()
	o.Type(line)
	return o.confirms("enter", texts...)
}

func (o *operator) confirms(key string, texts ...string) tuitest.Frame {
	o.t.Helper()
	frame, err := o.Confirm(key, texts...)
	if err != nil {
		o.t.Fatal(err)
	}
	return frame
}

var cursorRow = regexp.MustCompile(`(?m)^[ *]> .*$`)

// isOn waits for the cursor to be on a row that has the texts.
func (o *operator) isOn(texts ...string) tuitest.Frame {
	o.t.Helper()
	return o.until(fmt.Sprintf("the cursor to be on %q", texts), func(f tuitest.Frame) bool {
		return slices.ContainsFunc(cursorRow.FindAllString(f.Text, -1), func(row string) bool { return tuitest.Frame{Text: row}.Shows(texts...) })
	})
}
