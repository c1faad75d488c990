package store_test

import (
	"errors"
	"testing"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

func TestEnqueueTakesEachIDOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		s := open()
		first, rival := record(1), record(1)
		rival.Subject.Content, rival.Subject.Payload = "other", []byte("other")
		holder := port.Holder{ID: first.ID, Content: "content1"}
		same(t, "in one batch", enqueue(t, s, first, rival), []port.Admission{{Holder: holder, Created: true}, {Holder: holder}})
		same(t, "later", enqueue(t, s, rival), []port.Admission{{Holder: holder}})

		for i, admission := range enqueue(t, s, records(0, 300)...) {
			same(t, "created in bulk", admission.Created, i != 1)
		}
		same(t, "the first", load(t, s, first.Ref()), first)
		same(t, "counts", counts(t, s), map[job.State]int{job.Queued: 300})

		rival.Queue, rival.State = "attestor", job.Abandoned
		same(t, "in another queue", enqueue(t, s, rival)[0].Created, true)
	})
}

func TestDeleteLeavesTheIDAndTheEvidence(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		s, r := open(), record(1)
		enqueue(t, s, r)
		proof := observed(r.ID, job.FromSend, "proof", epoch)
		commit(t, s, port.Batch{Deletes: []job.Record{r}, Evidence: []job.Evidence{proof}})

		if err := s.Jobs(job.NativeQueue).Load(t.Context(), []job.ID{r.ID})[0].Err; !errors.Is(err, port.ErrNotFound) {
			t.Errorf("loading a deleted job: %v", err)
		}
		holder := port.Holder{ID: r.ID, Content: "content1"}
		same(t, "enqueued again", enqueue(t, s, r), []port.Admission{{Holder: holder}})
		commit(t, s, port.Batch{Inserts: []job.Record{r}})
		same(t, "holders", must(s.Holders(t.Context(), []job.ID{"absent", r.ID}))(t), map[job.ID]port.Holder{r.ID: holder})
		same(t, "counts", counts(t, s), nil)
		same(t, "evidence", evidenceOf(t, s, r.ID), []job.Evidence{proof})
		same(t, "an update", must(s.Commit(t.Context(), port.Batch{Updates: []job.Record{r}}))(t), []job.Ref{r.Ref()})
	})
}

func TestOneUnfinishedJobOwnsAName(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		s, rs := open(), records(0, 3)
		for i := range rs {
			rs[i].Subject.Owns = "asset"
		}
		rs[2].Subject.Target = "other"
		refusal := port.Admission{ID: rs[0].ID, Content: "content0", Owned: true}
		admissions := enqueue(t, s, rs...)
		same(t, "in one batch", admissions[1], refusal)
		same(t, "on another target", admissions[2].Created, true)
		same(t, "later", enqueue(t, s, rs[1])[0], refusal)

		rs[0].State = job.Done
		commit(t, s, port.Batch{Updates: rs[:1]})
		same(t, "once the owner has finished", enqueue(t, s, rs[1])[0].Created, true)
	})
}

func TestClaimTakesWhatIsDueEarliestFirst(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		s, rs := open(), records(0, 8)
		rs[0].Due = time.Time{}
		rs[1].Due = s.Now().Add(time.Hour)
		rs[2].Subject.Target = "other"
		rs[3].State = job.Held
		rs[4].Queue, rs[4].State = "attestor", job.Abandoned
		rs[7].State, rs[7].Due = job.Retrying, epoch
		enqueue(t, s, rs...)
		same(t, "next due", must(s.NextDue(t.Context(), waiting))(t), epoch)

		two := waiting
		two.Limit = 2
		claimed := must(s.Claim(t.Context(), two, writeAhead))(t)
		same(t, "claimed", idsOf(claimed), []job.ID{rs[7].ID, rs[5].ID})
		same(t, "version", claimed[0].Version, 2)
		same(t, "payload", claimed[0].Subject.Payload, rs[7].Subject.Payload)
		same(t, "stored", load(t, open(), rs[7].Ref()), claimed[0])

		claim := func(due port.Due) []job.ID {
			due.Limit = 10
			return idsOf(must(s.Claim(t.Context(), due, func(r *job.Record, _ time.Time) { r.Due = time.Time{} }))(t))
		}
		same(t, "of any target", claim(port.Due{States: waiting.States}), []job.ID{rs[2].ID, rs[6].ID})
		same(t, "of any state", claim(port.Due{}), []job.ID{rs[3].ID})
		same(t, "kept", claim(port.Due{Kept: true, States: []job.State{job.Abandoned}}), []job.ID{rs[4].ID})
		same(t, "next due, in the future", must(s.NextDue(t.Context(), waiting))(t), rs[1].Due)
		same(t, "next due, with none", must(s.NextDue(t.Context(), port.Due{Kept: true}))(t), time.Time{})
	})
}

func TestCommitSkipsWhatIsStale(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		s, rs := open(), records(0, 4)
		enqueue(t, s, rs...)
		commit(t, s, port.Batch{Updates: rs[:2]})

		for i := range rs {
			rs[i].State = job.Done
		}
		again := rs[2]
		again.State = job.Dead
		late := observed(rs[0].ID, job.FromSend, "late", epoch)
		stale := must(s.Commit(t.Context(), port.Batch{
			Updates: []job.Record{rs[0], rs[2], again}, Deletes: []job.Record{rs[1], rs[3]}, Evidence: []job.Evidence{late},
		}))(t)
		same(t, "stale", stale, []job.Ref{rs[0].Ref(), rs[2].Ref(), rs[1].Ref()})
		same(t, "counts", counts(t, s), map[job.State]int{job.Queued: 2, job.Done: 1})
		same(t, "evidence", evidenceOf(t, s, rs[0].ID), []job.Evidence{late})
	})
}

func TestRecordInHandGoesStaleWhenAnotherProcessWrites(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		worker, operator := open(), open()
		enqueue(t, worker, records(0, 2)...)
		claimed := must(worker.Claim(t.Context(), waiting, writeAhead))(t)
		commit(t, operator, port.Batch{Updates: claimed})
		stale := must(worker.Commit(t.Context(), port.Batch{Updates: claimed[:1], Deletes: claimed[1:]}))(t)
		same(t, "stale", stale, []job.Ref{claimed[0].Ref(), claimed[1].Ref()})
		same(t, "counts", counts(t, worker), map[job.State]int{job.Sending: 2})
	})
}

func TestUpdateLeavesWhatIsFixed(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		s, r := open(), record(1)
		r.Subject.Params = map[string]string{"verifier": "key"}
		enqueue(t, s, r)
		changed := r
		changed.Subject.Payload, changed.Subject.Params, changed.Subject.Kind, changed.Created = nil, nil, "other", s.Now()
		changed.Subject.Target = "mirror"
		commit(t, s, port.Batch{Updates: []job.Record{changed}})
		r.Version, r.Subject.Target = 2, "mirror"
		same(t, "stored", load(t, s, r.Ref()), r)
	})
}

func TestAtomicBatchWritesOnlyEvidenceWhenStale(t *testing.T) {
	spoilers := map[string]func(*port.Batch){
		"doc":                  func(b *port.Batch) { b.Docs[0].Version = 7 },
		"update":               func(b *port.Batch) { b.Updates[0].Version = 7 },
		"delete":               func(b *port.Batch) { b.Deletes[0].Version = 7 },
		"mark":                 func(b *port.Batch) { b.Marks[0].Version = 7 },
		"id of another job":    func(b *port.Batch) { b.Reserve[record(1).ID] = record(0).ID },
		"id for an absent job": func(b *port.Batch) { b.Reserve["spare"] = "absent" },
	}
	onBoth(t, func(t *testing.T, open opener) {
		s := open()
		enqueue(t, s, records(0, 2)...)
		batch := func(evidence string) port.Batch {
			done := record(0)
			done.State = job.Done
			return port.Batch{
				Updates: []job.Record{done}, Deletes: records(1, 2), Inserts: records(2, 4),
				Marks: []job.Mark{{Queue: "attestor", ID: "7"}}, Docs: []port.Doc{{Kind: "lane", Key: "a", Body: []byte("1")}},
				Reserve: map[job.ID]job.ID{"alias": done.ID}, Evidence: []job.Evidence{observed(done.ID, job.FromTarget, evidence, epoch)},
			}
		}
		written := func() []int {
			return []int{
				counts(t, s)[job.Done], len(must(s.Holders(t.Context(), []job.ID{"alias", record(2).ID}))(t)),
				len(must(s.Marks(t.Context(), "attestor"))(t)), len(must(s.ListDocs(t.Context(), "lane", ""))(t)),
			}
		}
		for name, spoil := range spoilers {
			b := batch(name)
			spoil(&b)
			if _, err := s.Commit(t.Context(), b); !errors.Is(err, port.ErrStale) {
				t.Fatalf("with a stale %s: %v", name, err)
			}
			same(t, "written with a stale "+name, written(), []int{0, 0, 0, 0})
		}
		same(t, "evidence", len(evidenceOf(t, s, record(0).ID)), len(spoilers))
		commit(t, s, batch("sound"))
		same(t, "written", written(), []int{1, 2, 1, 1})
	})
}

func TestReservedIDLeadsToItsJob(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		s, r, later := open(), record(1), record(2)
		enqueue(t, s, r)
		for range 2 {
			commit(t, s, port.Batch{Reserve: map[job.ID]job.ID{later.ID: r.ID, r.ID: r.ID}})
		}
		same(t, "enqueued", enqueue(t, s, later), []port.Admission{{ID: r.ID, Content: "content1"}})
		same(t, "counts", counts(t, s), map[job.State]int{job.Queued: 1})
	})
}

func TestOnlyAMoveIsProgress(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		s := open()
		progress := func() time.Time { return must(s.Jobs(job.NativeQueue).Summary(t.Context()))(t).LastProgress }
		enqueue(t, s, record(1))
		must(s.Claim(t.Context(), waiting, func(r *job.Record, _ time.Time) { r.Due = epoch }))(t)
		same(t, "after a look", progress(), time.Time{})
		claimed := must(s.Claim(t.Context(), waiting, writeAhead))(t)
		same(t, "after a write-ahead", progress(), claimed[0].Updated)
	})
}

func TestWakeupFollowsAJobBecomingDue(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		s := open()
		wakeups := s.Wakeups(t.Context())
		enqueue(t, s, record(1))
		await(t, wakeups)
	})
}

func TestClosedStoreSaysSo(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		s := open()
		ok(t, s.Close())
		_, writeErr := s.Claim(t.Context(), waiting, writeAhead)
		_, readErr := s.NextDue(t.Context(), waiting)
		if !errors.Is(writeErr, port.ErrClosed) || !errors.Is(readErr, port.ErrClosed) {
			t.Errorf("a write gave %v, and a read %v", writeErr, readErr)
		}
	})
}

func await(t *testing.T, signal <-chan struct{}) {
	t.Helper()
	select {
	case <-signal:
	case <-time.After(30 * time.Second):
		t.Fatal("no wake-up came")
	}
}
