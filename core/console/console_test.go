package console_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/sandbox/model"
	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/query"
)

func TestADetailTellsTheJobsWholeStory(t *testing.T) {
	log := &model.Log{Name: "log", Style: model.Witness, OnSend: model.Always(model.LostReply)}
	r := adaptertest.NewRig(t, console.Options{}, log.Target())
	ref := job.Ref{Queue: job.NativeQueue, ID: r.Submit("a")[0]}
	r.Work()
	r.Wait(time.Minute)
	if err := r.As("bo", job.Operator).Note(t.Context(), ref, "asked\x1b[2J them"); err != nil {
		t.Fatal(err)
	}
	r.Wait(time.Minute)
	r.Act(job.Readback, ref.ID)
	d, err := r.As("vi", job.Viewer).Detail(t.Context(), ref)
	if err != nil {
		t.Fatal(err)
	}
	var titles []string
	for _, event := range d.Timeline {
		titles = append(titles, event.Title)
	}
	if got := strings.Join(titles, "; "); got != "enqueued; attempt 1: accounted for by proof; note by bo; done; archived model; readback by ada: applied" {
		t.Errorf("timeline: %s", got)
	}
	if !d.Proof.Is(job.Landed) || len(d.Notes) != 1 || strings.Contains(d.Notes[0].Text, "\x1b") {
		t.Errorf("proof %+v, notes %+v", d.Proof, d.Notes)
	}
	if slices.ContainsFunc(d.Offers, func(o job.Offer) bool { return o.Refusal == "" }) {
		t.Errorf("a viewer is offered %+v", d.Offers)
	}
}

func TestAClearedJobCanBeOpenedAfterItsQueueIsDetached(t *testing.T) {
	queue := &model.Queue{Name: "theirs"}
	r := adaptertest.NewRig(t, console.Options{Attached: []port.Attached{queue.Attached()}})
	queue.Add("a", job.Held, nil, r.Now())
	r.Confirm(r.Preview(job.ClearJob, ""))
	detached := console.NewSystem(console.Options{Store: r.Store}).Console(console.Session{})
	if d, err := detached.Detail(t.Context(), job.Ref{Queue: "theirs", ID: "a"}); err != nil || !d.Gone || len(d.Evidence) != 1 {
		t.Errorf("%+v, %v", d, err)
	}
	if _, err := detached.Detail(t.Context(), job.Ref{Queue: "theirs", ID: "b"}); problem.KindOf(err) != problem.KindBadInput {
		t.Errorf("a job with no archive: %v", err)
	}
}

// hanging is a queue whose listings can hang until they time out.
type hanging struct {
	*model.Queue
	hung atomic.Bool
}

func (q *hanging) List(ctx context.Context, l query.Listing) ([]query.Row, error) {
	if q.hung.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return q.Queue.List(ctx, l)
}

// watching starts the pollers over a queue with one job. It is for a synctest bubble.
func watching(t *testing.T) (*console.Console, *hanging) {
	queue := &hanging{Queue: &model.Queue{Name: "theirs"}}
	queue.Add("0123456789", job.Dead, nil, time.Now())
	attached := port.Attached{Name: queue.Name, Kind: "model", Queue: queue, Writer: queue}
	system, stopped := console.NewSystem(console.Options{Store: adaptertest.Store(t), Attached: []port.Attached{attached}}), make(chan struct{})
	go func() { system.Watch(t.Context()); close(stopped) }()
	t.Cleanup(func() { <-stopped })
	synctest.Wait()
	return system.Console(console.Session{Actor: job.Actor{Name: "ada", Role: job.Admin}}), queue
}

func TestAListingThatTimedOutIsSoonTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, queue := watching(t)
		for _, hung := range []bool{true, false} {
			queue.hung.Store(hung)
			if page, err := c.Page(t.Context(), nil, query.Order{}, nil, 10); err != nil || (len(page.Failures) == 1) != hung {
				t.Fatalf("hung is %t: %+v, %v", hung, page, err)
			}
			time.Sleep(2 * time.Second)
		}
	})
}

func TestFindDoesNotWaitForAStaleQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, queue := watching(t)
		queue.hung.Store(true)
		queue.SetDown(true)
		time.Sleep(2 * time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := c.Find(ctx, nil, "01234567"); problem.KindOf(err) != problem.KindUnreachable || ctx.Err() != nil {
			t.Errorf("%v; waited: %v", err, ctx.Err())
		}
	})
}

func TestARunInASlowBatchIsNotShownAsInterrupted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, queue := watching(t)
		var runs []job.Run
		queue.OnApply = func(write func() []job.Outcome) []job.Outcome {
			time.Sleep(3 * time.Minute)
			runs = c.Snapshot().Runs
			return write()
		}
		plan, _ := c.Plan(t.Context(), action.Request{Action: job.Requeue})
		if _, err := c.Apply(t.Context(), plan, action.Confirmation{}, nil); err != nil || len(runs) != 1 || runs[0].Status != job.Running {
			t.Errorf("runs %+v, %v", runs, err)
		}
		if page, _ := c.Page(t.Context(), nil, query.Order{}, nil, 10); page.Rows[0].State != job.Queued {
			t.Errorf("the write does not show: %+v", page.Rows)
		}
	})
}
