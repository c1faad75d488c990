package engine_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/sandbox/model"
	"github.com/indoubt/indoubt/adapters/store"
	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/engine"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

func rig(t *testing.T, style model.Style) (*adaptertest.Rig, *model.Log) {
	log := &model.Log{Name: "log", Style: style}
	return adaptertest.NewRig(t, console.Options{}, log.Target()), log
}

// run lets time pass in steps, with the engine working after each.
func run(r *adaptertest.Rig, total, step time.Duration) {
	for r.Work(); total > 0; total -= step {
		r.Wait(step)
		r.Work()
	}
}

func expect(t *testing.T, r *adaptertest.Rig, id job.ID, want string) {
	t.Helper()
	if j := r.Job(id); strings.TrimSpace(fmt.Sprint(j.State, " ", j.BlockerCode())) != want {
		t.Fatalf("the job is %s %s (%s), want %s", j.State, j.BlockerCode(), j.Error, want)
	}
}

func TestEachAnswerLeadsWhereItShould(t *testing.T) {
	for fault, want := range map[model.Fault]string{
		model.None: "done", model.LostReply: "held outcome_unknown", model.LostRequest: "held outcome_unknown",
		model.Lying: "held proof_rejected", model.Invalid: "dead not_auto_retryable", model.Unreachable: "dead retry_budget_spent",
	} {
		r, log := rig(t, model.Witness)
		sends := 0
		log.OnSend = func(job.Subject) model.Fault { sends++; return fault }
		id := r.Submit("a")[0]
		run(r, time.Minute, time.Second)
		run(r, 24*time.Hour, time.Hour)
		if expect(t, r, id, want); sends != map[bool]int{true: 5, false: 1}[fault == model.Unreachable] {
			t.Errorf("%s after %d sends", want, sends)
		}
	}
}

func TestOnlyTheSameShardIsSentToAgain(t *testing.T) {
	for name, c := range map[string]struct {
		style  model.Style
		rotate bool
		want   string
	}{
		"same shard":       {model.Sharded, false, "done"},
		"another shard":    {model.Sharded, true, "held outcome_unknown"},
		"no deduplication": {model.Tiled, false, "held outcome_unknown"},
	} {
		t.Run(name, func(t *testing.T) {
			r, log := rig(t, c.style)
			log.OnSend = model.Always(model.LostRequest)
			id := r.Submit("a")[0]
			r.Work()
			if log.OnSend = nil; c.rotate {
				log.Rotate()
			}
			run(r, time.Hour, time.Minute)
			expect(t, r, id, c.want)
		})
	}
}

func TestLostRepliesDoNotKeepTheBreakerOpen(t *testing.T) {
	r, log := rig(t, model.Tiled)
	log.OnSend = model.Always(model.LostReply)
	var payloads []string
	for i := range 50 {
		payloads = append(payloads, fmt.Sprint(i))
	}
	ids := r.Submit(payloads...)
	run(r, 10*time.Second, time.Second)
	for _, id := range ids {
		expect(t, r, id, "done")
	}
}

func TestADayOfflineKillsNothing(t *testing.T) {
	for _, style := range []model.Style{model.Witness, model.Sharded} {
		r, log := rig(t, style)
		log.OnSend, log.OnRead = model.Always(model.Unreachable), func() model.Fault { return model.Unreachable }
		ids := r.Submit("a", "b", "c", "d", "e", "f")
		run(r, 24*time.Hour, 10*time.Minute)
		log.OnSend, log.OnRead = nil, nil
		run(r, 5*time.Minute, time.Minute)
		for _, id := range ids {
			expect(t, r, id, "done")
		}
	}
}

func TestOnlyJobsWithNothingInDoubtFailOver(t *testing.T) {
	primary, mirror := &model.Log{Name: "primary", Style: model.Tiled}, &model.Log{Name: "mirror", Style: model.Tiled}
	target := primary.Target()
	target.Mirror = mirror.Name
	r := adaptertest.NewRig(t, console.Options{}, target, mirror.Target())
	primary.OnSend = model.Always(model.LostRequest)
	doubtful := r.Submit("in doubt")[0]
	r.Work()
	r.Act(job.Requeue, doubtful)
	primary.OnRead = func() model.Fault { return model.Unreachable }
	clean := r.Submit("clean")[0]
	run(r, time.Minute, time.Second)

	if expect(t, r, clean, "done"); mirror.Leaves("clean") != 1 || r.Job(clean).Target != "mirror" {
		t.Error("the clean job did not go to the mirror")
	}
	if expect(t, r, doubtful, "queued"); mirror.Leaves("in doubt") != 0 {
		t.Error("a job in doubt went to the mirror")
	}
	again, _ := r.Enqueue(t.Context(), "mirror", []native.Item{{Payload: []byte("clean")}})
	if again[0].Created || again[0].ID != clean {
		t.Errorf("the mirror took the same effect as a second job: %+v", again[0])
	}
}

func TestAPublicationIsItsOwnJob(t *testing.T) {
	local, remote := &model.Log{Name: "local", Style: model.Sharded}, &model.Log{Name: "remote", Style: model.Witness, OnSend: model.Always(model.LostReply)}
	target := local.Target()
	target.PublishTo = remote.Name
	r := adaptertest.NewRig(t, console.Options{}, target, remote.Target())
	id := r.Submit("a")[0]
	r.Work()
	expect(t, r, id, "done")
	publication := job.ID(r.Job(id).Fields.Get("published as"))
	if expect(t, r, publication, "held outcome_unknown"); r.Job(publication).Fields.Get("parent") != string(id) {
		t.Error("the publication does not name its local entry")
	}
}

func TestAWorkerPastItsLeaseChangesNothingButLeavesItsEvidence(t *testing.T) {
	r, log := rig(t, model.Witness)
	id := r.Submit("a")[0]
	log.OnSend = func(job.Subject) model.Fault {
		r.Wait(time.Hour)
		r.Work() // another worker, meanwhile
		return model.None
	}
	r.Work()
	expect(t, r, id, "held lease_expired")
	log.OnRead = func() model.Fault { return model.Unreachable }
	r.Act(job.Readback, id)
	expect(t, r, id, "done")
}

func TestAClearedJobThatLandsIsAFinding(t *testing.T) {
	r, log := rig(t, model.Tiled)
	log.OnSend = model.Always(model.Late)
	id := r.Submit("a")[0]
	r.Work()
	r.Act(job.ClearJob, id)
	run(r, time.Minute, time.Second)
	log.Deliver()
	run(r, time.Hour, time.Minute)
	findings := r.Status(t.Context()).Findings
	if expect(t, r, id, "abandoned"); len(findings) != 1 || findings[0].Code != job.FindingLateLanding || findings[0].Job.ID != id {
		t.Fatalf("findings: %+v", findings)
	}
	if err := r.Dismiss(t.Context(), findings[0].Key, ""); err != nil || len(r.Status(t.Context()).Findings) != 0 {
		t.Errorf("the finding was not dismissed: %v", err)
	}
}

func TestPauseStopsSending(t *testing.T) {
	r, _ := rig(t, model.Witness)
	id := r.Submit("a")[0]
	for _, step := range []struct {
		action job.Action
		want   string
	}{{job.Pause, "queued"}, {job.Resume, "done"}} {
		plan, err := r.Plan(t.Context(), action.Request{Action: step.action, Scope: action.Scope{Target: "log"}})
		if err != nil {
			t.Fatal(err)
		}
		r.Confirm(plan)
		r.Work()
		expect(t, r, id, step.want)
	}
}

func TestRetentionArchivesDeadJobsAndSparesHeldOnes(t *testing.T) {
	r, log := rig(t, model.Witness)
	log.OnSend = func(s job.Subject) model.Fault {
		return map[string]model.Fault{"dead": model.Invalid, "held": model.LostReply}[s.Key]
	}
	ids := r.Submit("dead", "held", "done")
	r.Work()
	for _, gone := range []bool{false, true} {
		r.Wait(16 * 24 * time.Hour)
		if _, err := r.Engine.Sweep(t.Context()); err != nil {
			t.Fatal(err)
		}
		detail, err := r.Detail(t.Context(), job.Ref{Queue: job.NativeQueue, ID: ids[0]})
		if err != nil || detail.Gone != gone || string(detail.Subject.Payload) != "dead" {
			t.Fatalf("gone should be %t: %+v, %v", gone, detail, err)
		}
	}
	expect(t, r, ids[1], "held outcome_unknown")
	expect(t, r, ids[2], "done")
}

func TestARestoredStoreSendsNothingThatMayHaveLanded(t *testing.T) {
	r, log := rig(t, model.Tiled)
	ids := r.Submit("sent since the backup", "never sent")
	log.Send(t.Context(), []job.Subject{{Key: "sent since the backup"}})
	if held, err := r.Engine.HoldUnfinished(t.Context()); held != 2 || err != nil {
		t.Fatal(held, err)
	}
	run(r, time.Hour, time.Minute)
	expect(t, r, ids[0], "done")
	if expect(t, r, ids[1], "held store_restored"); log.Leaves("sent since the backup") != 1 {
		t.Error("it was sent again")
	}
}

// live is an installation on the real clock.
func live(t *testing.T, target *port.Target, jobs int) (*store.Store, engine.Options) {
	db := adaptertest.OpenStore(t, store.Options{Path: filepath.Join(t.TempDir(), "store.db")})
	targets := port.Targets{All: []*port.Target{target}}
	items := make([]native.Item, jobs)
	for i := range items {
		items[i].Payload = fmt.Append(nil, i)
	}
	native.New(db, targets, job.NativeQueue).Enqueue(t.Context(), target, items)
	return db, engine.Options{Store: db, Targets: targets, Poll: 10 * time.Millisecond}
}

func count(t *testing.T, db *store.Store, state job.State) int {
	t.Helper()
	summary, err := db.Jobs(job.NativeQueue).Summary(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return summary.Count(state)
}

func TestEnginesShareAQueueAndDrainIt(t *testing.T) {
	log := &model.Log{Name: "log", Style: model.Witness}
	db, options := live(t, log.Target(), 500)
	var draining sync.WaitGroup
	errs := make([]error, 3)
	for i := range errs {
		draining.Go(func() { errs[i] = engine.New(options).Drain(t.Context()) })
	}
	draining.Wait()
	if err := errors.Join(errs...); err != nil || count(t, db, job.Done) != 500 {
		t.Fatalf("%d done: %v", count(t, db, job.Done), err)
	}
	for i := range 500 {
		if leaves := log.Leaves(fmt.Sprint(i)); leaves != 1 {
			t.Fatalf("job %d has %d leaves", i, leaves)
		}
	}
}

func TestADrainSaysWhenATargetIsDown(t *testing.T) {
	log := &model.Log{Name: "log", Style: model.Tiled, OnRead: func() model.Fault { return model.Unreachable }}
	target := log.Target()
	target.Retry.Initial = time.Millisecond
	db, options := live(t, target, 3)
	err := engine.New(options).Drain(t.Context())
	if problem.KindOf(err) != problem.KindUnreachable || strings.Contains(err.Error(), model.Secret) || count(t, db, job.Queued) != 3 {
		t.Fatalf("%d queued: %v", count(t, db, job.Queued), err)
	}
}

func TestStoppingWaitsForWhatIsInFlight(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	log := &model.Log{Name: "log", Style: model.Witness, OnSend: func(job.Subject) model.Fault { stop(); return model.None }}
	db, options := live(t, log.Target(), 100)
	if err := engine.New(options).Run(ctx); err != nil {
		t.Fatal(err)
	}
	workers, _ := db.ListDocs(t.Context(), port.KindWorker, "")
	if done, queued := count(t, db, job.Done), count(t, db, job.Queued); done == 0 || queued == 0 || done+queued != 100 || len(workers) != 0 {
		t.Fatalf("%d done, %d queued, %d heartbeats left", done, queued, len(workers))
	}
}
