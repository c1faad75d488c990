package action_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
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

// theirs returns an attached queue of held jobs.
func theirs(t *testing.T, ids ...string) (*adaptertest.Rig, *model.Queue, *model.Log) {
	log, queue := &model.Log{Name: "log", Style: model.Tiled}, &model.Queue{Name: "theirs"}
	r := adaptertest.NewRig(t, console.Options{Attached: []port.Attached{queue.Attached()}}, log.Target())
	queue.Marks = r.Store
	for _, id := range ids {
		queue.Add(id, job.Held, log, r.Now())
	}
	return r, queue, log
}

func expectJobs(t *testing.T, r *adaptertest.Rig, want string) {
	t.Helper()
	var got []string
	for j, err := range r.Each(t.Context(), nil, query.Order{By: query.ByID}) {
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, string(j.ID)+" "+string(j.State))
	}
	if strings.Join(got, ", ") != want {
		t.Fatalf("the jobs are %q, want %q", got, want)
	}
}

func land(t *testing.T, log *model.Log, key string) { log.Send(t.Context(), []job.Subject{{Key: key}}) }

func TestACrashJustAfterTheSourceDeletesLosesNoJob(t *testing.T) {
	r, queue, log := theirs(t, "a")
	queue.OnApply = func(write func() []job.Outcome) []job.Outcome {
		write()
		runtime.Goexit()
		return nil
	}
	plan, died := r.Preview(job.ClearJob, ""), make(chan struct{})
	go func() {
		defer close(died)
		_, _ = r.Apply(t.Context(), plan, action.Confirmation{Phrase: "1", Reason: "x"}, nil)
	}()
	<-died
	expectJobs(t, r, "a abandoned") // with nobody continuing the run
	land(t, log, "a")
	if r.Work(); len(r.Status(t.Context()).Findings) != 1 {
		t.Error("its landing went unnoticed")
	}
}

func TestAClearWithNoAnswerShowsAsClearedOnlyOnceItIs(t *testing.T) {
	r, queue, _ := theirs(t, "a")
	var late func() []job.Outcome
	queue.OnApply = func(write func() []job.Outcome) []job.Outcome { late = write; return make([]job.Outcome, 1) }
	expect(t, r.Confirm(r.Preview(job.ClearJob, "")), "1 unknown")
	expectJobs(t, r, "a held")
	late()
	expectJobs(t, r, "a abandoned")
}

func TestAJobThatItsSourceRemovesAfterARefusedClearIsNotKept(t *testing.T) {
	r, queue, _ := theirs(t, "a")
	var remove func() []job.Outcome
	queue.OnApply = func(write func() []job.Outcome) []job.Outcome {
		remove = write
		return []job.Outcome{{Result: job.Refused}}
	}
	expect(t, r.Confirm(r.Preview(job.ClearJob, "")), "1 refused")
	remove()
	expectJobs(t, r, "")
}

func TestAClearedJobWithNothingToAskAboutStaysInDoubt(t *testing.T) {
	r, queue, _ := theirs(t)
	queue.Add("no hash", job.Held, nil, r.Now())
	expect(t, r.Confirm(r.Preview(job.ClearJob, "")), "1 applied")
	expect(t, r.Confirm(r.Preview(job.Purge, "")), "1 refused")
}

func TestAProofStandsInAConsoleThatCannotCheckIt(t *testing.T) {
	r, queue, log := theirs(t, "a")
	land(t, log, "a")
	expect(t, r.Confirm(r.Preview(job.Readback, "")), "1 applied")

	noTarget := console.NewSystem(console.Options{Store: r.Store, Attached: []port.Attached{queue.Attached()}})
	r.Console = noTarget.Console(console.Session{Actor: r.Info().Actor})
	expect(t, r.Confirm(r.Preview(job.Readback, "")), "1 unresolved")
	expect(t, r.Confirm(r.Preview(job.Requeue, "proof:landed")), "1 refused")
	expectJobs(t, r, "a held")
}

func TestARunWhoseSourceGoesDownCanBeContinued(t *testing.T) {
	r, queue, _ := theirs(t, "a", "b", "c", "d", "e", "f")
	queue.Batch = 2
	report, err := r.Apply(t.Context(), r.Preview(job.Requeue, ""), action.Confirmation{Phrase: "6", Reason: "x"}, func(action.Progress) { queue.SetDown(true) })
	if expect(t, report, "2 applied, 2 refused, 2 not reached"); err != nil || problem.KindOf(report.Err()) != problem.KindUnreachable {
		t.Fatal(err, report.Err())
	}
	queue.SetDown(false)
	rest, err := r.Recall(t.Context(), report.Run)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, r.Confirm(rest), "4 applied")
}

func TestARateBindsASourceThatTakesWholePlans(t *testing.T) {
	r, _, _ := theirs(t, numbered("held", 100)...)
	ctx, stop := context.WithCancel(t.Context())
	report, _ := r.Apply(ctx, r.Preview(job.Purge, ""), action.Confirmation{Phrase: "100", Reason: "x", Rate: 40}, func(action.Progress) { stop() })
	expect(t, report, "10 applied, 90 not reached")
}

// failing takes no marks.
type failing struct{ port.Store }

func (failing) Marks(context.Context, string) (map[job.ID]job.Mark, error) {
	return nil, errors.New("disk full")
}

func TestTheTrailSaysWhyARunFailed(t *testing.T) {
	r, queue, _ := theirs(t, "a")
	broken := console.NewSystem(console.Options{Store: failing{r.Store}, Attached: []port.Attached{queue.Attached()}})
	_, err := broken.Console(console.Session{Actor: r.Info().Actor}).Apply(t.Context(), r.Preview(job.Readback, ""), action.Confirmation{}, nil)
	if got := trail(t, r); err == nil || !strings.HasSuffix(got, "end: stopped: 1 not reached; disk full") {
		t.Errorf("%v; the trail is:\n%s", err, got)
	}
}

func TestARunThatWasCutOffAfterItsLastJobHasNothingToContinue(t *testing.T) {
	r, _, _ := theirs(t, "a")
	plan, died := r.Preview(job.Readback, ""), make(chan struct{})
	go func() {
		defer close(died)
		_, _ = r.Apply(t.Context(), plan, action.Confirmation{}, func(action.Progress) { runtime.Goexit() })
	}()
	<-died
	r.Wait(time.Hour)
	if _, err := r.Recall(t.Context(), r.Status(t.Context()).Runs[0].ID); err == nil || !strings.Contains(err.Error(), "withdraw") {
		t.Errorf("recalling it: %v", err)
	}
}
