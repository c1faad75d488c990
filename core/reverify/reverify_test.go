package reverify_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/sandbox/model"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/queues"
	"github.com/indoubt/indoubt/core/reverify"
)

// rechecker is a log that takes part in verification.
type rechecker struct {
	*model.Log
	loggedAt time.Time
}

func (l *rechecker) Recheck(ctx context.Context, inquiries []port.Inquiry) []port.Result[port.Recheck] {
	results := make([]port.Result[port.Recheck], len(inquiries))
	for i, answer := range l.Fetch(ctx, inquiries) {
		results[i].Value, results[i].Err = port.Recheck{Evidence: answer.Value, Verdict: l.Verify(inquiries[i].Subject, answer.Value)}, answer.Err
		results[i].Value.Verdict.LoggedAt = l.loggedAt
	}
	return results
}

// landed returns an installation with that many native jobs done.
func landed(t *testing.T, jobs int, attached ...port.Attached) (*adaptertest.Rig, *rechecker) {
	log := &rechecker{Log: &model.Log{Name: "log", Style: model.Tiled}}
	target := log.Target()
	target.Prover = log
	r := adaptertest.NewRig(t, console.Options{Attached: attached}, target)
	for i := range jobs {
		r.Submit(fmt.Sprint(i))
	}
	r.Work()
	return r, log
}

var (
	everything = reverify.Policy{MaxEntries: 1000, SampleRate: 1, MaxSkew: time.Minute}
	offline    = reverify.Policy{MaxEntries: 1000, SampleRate: 1, Offline: true}
)

func expect(t *testing.T, r *adaptertest.Rig, p reverify.Policy, want string) {
	t.Helper()
	report, err := r.Reverify(t.Context(), p)
	got := fmt.Sprintf("%d verified, %d skipped", report.Verified, report.Skipped)
	for _, finding := range report.Failures {
		got += ", " + finding.Code
	}
	if err != nil || got != want {
		t.Fatalf("got %q, want %q: %v", got, want, err)
	}
}

func TestTheSampleFollowsRateCapAndLookback(t *testing.T) {
	r, _ := landed(t, 100)
	policy := reverify.DefaultPolicy
	for rate, want := range map[float64]int{0.001: 1, 0.07: 7, 0.1: 10} {
		policy.SampleRate = rate
		expect(t, r, policy, fmt.Sprint(want, " verified, 0 skipped"))
	}
	policy.SampleRate, policy.MaxEntries = 1, 4
	expect(t, r, policy, "4 verified, 0 skipped")
	r.Wait(policy.Lookback + time.Hour)
	expect(t, r, policy, "0 verified, 0 skipped")
}

func TestOnlyAnAnswerThatFailsIsAFinding(t *testing.T) {
	r, log := landed(t, 1)
	log.OnRead = func() model.Fault { return model.Unreachable }
	expect(t, r, everything, "0 verified, 1 skipped")
	expect(t, r, offline, "1 verified, 0 skipped")

	log.OnRead = func() model.Fault { return model.Lying }
	for range 2 {
		expect(t, r, everything, "0 verified, 0 skipped, mismatch")
	}
	findings := r.Status(t.Context()).Findings
	if len(findings) != 1 {
		t.Fatalf("findings: %+v", findings)
	}
	if d, err := r.Detail(t.Context(), findings[0].Job); err != nil || d.State != job.Done || len(d.Evidence) != 2 {
		t.Errorf("the job should be done, with its proof and the failed answer: %+v, %v", d, err)
	}
}

func TestALogTimeOutsideTheJobsLifeIsAFinding(t *testing.T) {
	r, log := landed(t, 1)
	log.loggedAt = r.Now().Add(30 * time.Second)
	expect(t, r, everything, "1 verified, 0 skipped")
	log.loggedAt = r.Now().Add(-time.Hour)
	expect(t, r, everything, "0 verified, 0 skipped, time-skew")
}

func TestASourcesClaimIsCheckedAndItsFirstProofKept(t *testing.T) {
	queue := &model.Queue{Name: "theirs"}
	r, log := landed(t, 0, queue.Attached())
	queue.Add("a", job.Done, log.Log, r.Now())
	expect(t, r, offline, "0 verified, 1 skipped")
	expect(t, r, everything, "0 verified, 0 skipped, not-found")
	log.Send(t.Context(), []job.Subject{{Key: "a"}})
	expect(t, r, everything, "1 verified, 0 skipped")
	expect(t, r, offline, "1 verified, 0 skipped")
}

func TestOnlyAnOperatorsRunMarksAClaimAsProven(t *testing.T) {
	queue := &model.Queue{Name: "theirs"}
	r, log := landed(t, 0, queue.Attached())
	queue.Marks = r.Store
	queue.Add("true", job.Done, log.Log, r.Now())
	queue.Add("false", job.Done, log.Log, r.Now())
	log.Send(t.Context(), []job.Subject{{Key: "true"}})
	proven := func(id job.ID) bool { return adaptertest.Load(t, queue, id).Verdict.Is(job.Landed) }
	if report, err := r.System.Verifier().Run(t.Context(), everything); err != nil || report.Verified != 1 || proven("true") {
		t.Fatalf("a scheduled run: %+v, %v", report, err)
	}
	if expect(t, r, everything, "1 verified, 0 skipped, not-found"); !proven("true") || proven("false") {
		t.Errorf("the true claim is proven: %t; the false one: %t", proven("true"), proven("false"))
	}
}

// unloadable lists its jobs, and then goes down.
type unloadable struct{ *model.Queue }

func (unloadable) Load(_ context.Context, ids []job.ID) []port.Result[job.Job] {
	return port.Fail[job.Job](len(ids), problem.Unreachable("it is down"))
}

func TestAQueueThatCannotBeReadFailsTheRunAndHidesNoOther(t *testing.T) {
	queue := &model.Queue{Name: "theirs"}
	r, log := landed(t, 1, port.Attached{Name: queue.Name, Queue: unloadable{queue}})
	queue.Add("a", job.Done, log.Log, r.Now())
	for _, down := range []bool{false, true} {
		queue.SetDown(down)
		if report, err := r.Reverify(t.Context(), everything); report.Verified != 1 || problem.KindOf(err) != problem.KindUnreachable {
			t.Errorf("down is %t: %+v, %v", down, report, err)
		}
	}
}

func TestWorkersTakeTurnsAndCatchUpOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := adaptertest.Store(t)
		var runs atomic.Int32
		verifier := reverify.Verifier{Store: db, Queues: queues.New(db, port.Targets{}, nil), Observe: func(reverify.Report, error) { runs.Add(1) }}
		serve := func(d time.Duration, want int32) {
			t.Helper()
			ctx, cancel := context.WithTimeout(t.Context(), d)
			defer cancel()
			var workers sync.WaitGroup
			for range 3 {
				workers.Go(func() {
					_ = verifier.RunOnSchedule(ctx, reverify.Policy{Schedule: "@hourly"}, slog.New(slog.DiscardHandler))
				})
			}
			if workers.Wait(); runs.Swap(0) != want {
				t.Fatalf("want %d runs in %s", want, d)
			}
		}
		serve(150*time.Minute, 2)
		time.Sleep(24 * time.Hour)
		serve(time.Minute, 1)
	})
}

func TestABadScheduleIsRefused(t *testing.T) {
	for _, line := range []string{"daily", "0 3 * *", "61 3 * * *", "TZ=UTC", "CRON_TZ=UTC"} {
		if _, err := reverify.ParseSchedule(line); problem.KindOf(err) != problem.KindBadInput {
			t.Errorf("%q: %v", line, err)
		}
	}
}
