package dkg_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	standin "github.com/indoubt/indoubt/adapters/sandbox/dkg"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/query"
)

const details, history = "publisher/job\n", "status=finalized"

func ids(jobs []standin.Job) (ids []job.ID) {
	for _, j := range jobs {
		ids = append(ids, job.ID(j.ID()))
	}
	return ids
}

func TestManyReadersCostOneSurveyAndOneRequestAtATime(t *testing.T) {
	r := withJobs(t, standin.Settings{Latency: time.Millisecond, History: 5000}, manyHeld(10)...)
	var readers sync.WaitGroup
	for _, id := range ids(manyHeld(10)) {
		readers.Go(func() {
			for range 20 {
				r.summary()
				r.list("state:held")
				r.list("id:" + id.Short())
			}
			r.load(id)
		})
	}
	readers.Wait()
	wantEqual(t, "count", must(r.Count(t.Context(), nil, time.Now())), 5010)
	wantEqual(t, "at once", r.daemon.MostAtOnce(), 1)
	wantEqual(t, "lists of failed jobs", r.daemon.Requests("status=failed"), 1)
	wantEqual(t, "counts", r.daemon.Requests("stats"), 1)
	wantEqual(t, "lists of everything", r.daemon.Requests("jobs\n")+r.daemon.Requests(history), 0)
}

func TestHistoryIsReadOnceOnDemand(t *testing.T) {
	for generation, requests := range map[standin.Generation]int{standin.Baseline: 1, standin.Later: 3} {
		r := withJobs(t, standin.Settings{Generation: generation, History: 2100}, held(1))
		seen := map[job.ID]bool{}
		for l := (query.Listing{Limit: 500}); ; {
			rows := must(r.List(t.Context(), l))
			for _, row := range rows {
				seen[row.ID], l.After = true, row.Cursor
			}
			if len(rows) < l.Limit {
				break
			}
		}
		wantEqual(t, "jobs", len(seen), 2101)
		wantEqual(t, "found by nonce", len(r.list("nonce:2099")), 1)
		wantEqual(t, "requests", r.daemon.Requests(history), requests)
	}
}

func TestALookUpPagesAsAListingDoes(t *testing.T) {
	r := withJobs(t, standin.Settings{History: 300}, held(1))
	paged := func(f query.Filter, order query.Order) (ids []job.ID) {
		for l := (query.Listing{Filter: f, Order: order, Limit: 20}); ; {
			rows := must(r.List(t.Context(), l))
			for _, row := range rows {
				ids, l.After = append(ids, row.ID), row.Cursor
			}
			if len(rows) < l.Limit {
				return ids
			}
		}
	}
	for _, order := range []query.Order{{By: query.ByID}, {By: query.ByUpdated, Reverse: true}} {
		byHash := paged(query.Filter{}.With(query.Ref, "0x"), order) // while the history is in another order
		if all := paged(nil, order); len(all) != 301 || !slices.Equal(byHash, all) {
			t.Errorf("%+v: %d jobs by hash are not the %d in order", order, len(byHash), len(all))
		}
	}
}

func TestASlowOrFailingHistoryIsNotAskedForAgainAndAgain(t *testing.T) {
	isHistory := func(r fault.Request) bool { return strings.Contains(r.Query, history) }
	r, release := withJobs(t, standin.Settings{History: 5}), make(chan struct{})
	slow := r.proxy.Always(isHistory, fault.Hold(release))
	impatient, giveUp := context.WithCancel(t.Context())
	go func() { <-slow.Hit(); giveUp() }()
	_, err := r.List(impatient, query.Listing{Limit: 10})
	wantText(t, err, "still being read")
	close(release)
	wantEqual(t, "jobs", len(r.list("")), 5)
	wantEqual(t, "requests", slow.Hits(), 1)

	r = withJobs(t, standin.Settings{History: 5}, held(1))
	failing := r.proxy.Always(isHistory, fault.Truncate())
	for range 3 {
		_, err = r.List(t.Context(), query.Listing{Limit: 10})
		wantText(t, err, "cannot be read")
	}
	wantEqual(t, "requests", failing.Hits(), 1)
	wantEqual(t, "held", len(r.list("state:held")), 1)
}

func TestAJobThatFinishesMovesToTheHistory(t *testing.T) {
	j := held(1)
	r := withJobs(t, standin.Settings{}, j)
	wantEqual(t, "done at first", len(r.list("state:done")), 0)
	j.Status = "finalized"
	r.daemon.Put(j.Record())
	for deadline := time.Now().Add(10 * time.Second); len(r.list("state:done")) == 0; r.Age() {
		if time.Now().After(deadline) {
			t.Fatal("the history is never read again")
		}
	}
	wantEqual(t, "held", len(r.list("state:held")), 0)
}

func TestADistantDaemonGetsVisibleRowsFirstAndStaysUnderItsLimit(t *testing.T) {
	jobs := manyHeld(150)
	r := withJobs(t, standin.Settings{}, jobs...)
	for _, j := range jobs {
		r.daemon.Checked(j.ID(), "deadline", time.Now())
	}
	r.Distant()
	visible := ids(jobs[140:])
	r.Focus(visible)
	listed := r.list("state:held")
	for _, id := range visible {
		wantEqual(t, "cause on screen", listed[id].Blocker.Cause, "deadline")
	}
	wantText(t, listed[job.ID(jobs[100].ID())].Blocker, "chain_recheck_pending", "Not read")
	if sent := r.daemon.Requests(""); sent > 45 {
		t.Errorf("%d requests in one burst", sent)
	}
}

func TestLaterRoundsRereadWhatIsOnScreenAndLittleElse(t *testing.T) {
	jobs := manyHeld(30)
	r := withJobs(t, standin.Settings{}, jobs...)
	r.summary()
	wantEqual(t, "details at first", r.daemon.Requests(details), 30)
	r.daemon.Checked(jobs[29].ID(), "recovered", time.Now())
	r.Focus(ids(jobs[25:]))
	r.Age()
	wantEqual(t, "recovered", len(r.list("cause:recovered")), 1)
	wantEqual(t, "details", r.daemon.Requests(details), 30+5+2)
}

func TestLoadingManyJobsTakesOneList(t *testing.T) {
	jobs := manyHeld(50)
	r := withJobs(t, standin.Settings{}, jobs...)
	r.summary()
	before := r.daemon.Requests("")
	for _, loaded := range r.Load(t.Context(), ids(jobs)) {
		wantEqual(t, "whole", loaded.Err == nil && loaded.Value.Subject != nil && loaded.Value.Raw != nil, true)
	}
	wantEqual(t, "requests", r.daemon.Requests("")-before, 1)
}

func TestAShortRetryAfterIsSatOut(t *testing.T) {
	r := withJobs(t, standin.Settings{}, held(1))
	r.proxy.Next(1, fault.Path("jobs"), fault.Status(http.StatusServiceUnavailable, `{"error":"busy","code":"STORE_SCHEDULER_BUSY"}`, "Retry-After", "1"))
	start := time.Now()
	wantEqual(t, "held", len(r.list("state:held")), 1)
	wantEqual(t, "waited", time.Since(start) >= time.Second, true)
}

func TestALongRetryAfterSilencesEveryRequest(t *testing.T) {
	r := withJobs(t, standin.Settings{}, held(1))
	planned := r.load(job.ID(held(1).ID()))
	r.proxy.Next(1, fault.Any, fault.Status(http.StatusTooManyRequests, `{"error":"Too many requests"}`, "Retry-After", "60"))
	_, err := r.Summary(t.Context())
	wantText(t, err, "busy", "429")
	before := r.proxy.Count("", "")
	r.Age()
	_, err = r.Summary(t.Context())
	wantText(t, err, "left alone")
	wantText(t, r.Load(t.Context(), []job.ID{planned.ID})[0].Err, "left alone")
	wantText(t, r.Apply(t.Context(), job.Op{Action: job.ClearJob}, []job.Change{{Job: planned}}), "refused", "left alone")
	wantEqual(t, "requests", r.proxy.Count("", ""), before)
}

func TestAFailedCountHidesNoJob(t *testing.T) {
	r := withJobs(t, standin.Settings{History: 3}, held(1))
	r.proxy.Always(fault.Path("stats"), fault.Status(http.StatusInternalServerError, `{"error":"out of memory"}`))
	s := r.summary()
	wantEqual(t, "held", s.Count(job.Held), 1)
	wantText(t, s.Notices, "cannot be counted")
	wantEqual(t, "count", must(r.Count(t.Context(), nil, time.Now())), 4)
}

func TestAnOldCountIsMarked(t *testing.T) {
	r := withJobs(t, standin.Settings{History: 3}, held(1))
	r.summary()
	r.proxy.Always(fault.Path("stats"), fault.DropBefore())
	r.Age()
	for _, group := range r.summary().Groups {
		wantEqual(t, string(group.State)+" is marked", !group.CountedAt.IsZero(), group.State == job.Done)
	}
}
