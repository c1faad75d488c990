package store_test

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/indoubt/indoubt/adapters/store"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

const rivals = 4

// race runs work at once on stores that share nothing but the database.
func race(t *testing.T, open opener, work func(n int, s *store.Store) error) {
	t.Helper()
	stores := make([]*store.Store, rivals)
	for n := range stores {
		stores[n] = open()
	}
	var group errgroup.Group
	for n, s := range stores {
		group.Go(func() error { return work(n, s) })
	}
	ok(t, group.Wait())
}

func TestRivalsOpenANewStore(t *testing.T) {
	eachPlace(t, func(t *testing.T, o store.Options) {
		var group errgroup.Group
		for n := range 8 {
			group.Go(func() error {
				s, err := store.Open(t.Context(), o)
				if err != nil {
					return err
				}
				_, err = s.Enqueue(t.Context(), records(n, n+1))
				return errors.Join(err, s.Close())
			})
		}
		ok(t, group.Wait())
	})
}

func TestRivalsCreateEachJobOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		var created atomic.Int64
		race(t, open, func(n int, s *store.Store) error {
			owner := record(1000 + n)
			owner.Subject.Owns = "asset"
			for _, batch := range [][]job.Record{{owner}, records(0, 5), records(n*50, 400)} {
				admissions, err := s.Enqueue(t.Context(), batch)
				if err != nil {
					return err
				}
				created.Add(int64(len(slices.DeleteFunc(admissions, func(a port.Admission) bool { return !a.Created }))))
			}
			return nil
		})
		same(t, "created", created.Load(), 401)
		same(t, "counts", counts(t, open()), map[job.State]int{job.Queued: 401})
	})
}

func TestRivalsClaimEachJobOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		s := open()
		enqueue(t, s, records(0, 600)...)
		few := waiting
		few.Limit = 7
		claims := make([][]job.ID, rivals)
		race(t, open, func(n int, s *store.Store) error {
			for {
				claimed, err := s.Claim(t.Context(), few, writeAhead)
				if len(claimed) == 0 {
					return err
				}
				claims[n] = append(claims[n], idsOf(claimed)...)
				for i := range claimed {
					claimed[i].Conclude(&job.Verdict{Conclusion: job.Landed}, s.Now())
				}
				if stale, err := s.Commit(t.Context(), port.Batch{Updates: claimed}); err != nil || len(stale) > 0 {
					return errors.Join(err, fmt.Errorf("stale: %v", stale))
				}
			}
		})
		same(t, "claimed", slices.Sorted(slices.Values(slices.Concat(claims...))), slices.Sorted(slices.Values(idsOf(records(0, 600)))))
		groups := must(s.Jobs(job.NativeQueue).Summary(t.Context()))(t).Groups
		same(t, "groups", groups, []job.Group{{State: job.Done, Target: "main", Count: 600, Attempts: 600, Oldest: epoch}})
	})
}

func TestRivalsWriteEachVersionOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		const jobs = 300
		s := open()
		enqueue(t, s, records(0, jobs)...)
		var lost atomic.Int64
		race(t, open, func(n int, s *store.Store) error {
			b := port.Batch{Updates: records(0, jobs), Marks: []job.Mark{{Queue: "attestor", ID: "7"}}}
			for i := range b.Updates {
				b.Updates[i].State = job.Dead
			}
			if n%2 == 1 {
				slices.Reverse(b.Updates)
			}
			stale, err := s.Commit(t.Context(), b)
			lost.Add(int64(len(stale)))
			return err
		})
		same(t, "stale", lost.Load(), (rivals-1)*(jobs+1))
		same(t, "counts", counts(t, s), map[job.State]int{job.Dead: jobs})
	})
}

func TestRivalsLoseNoWriteToADoc(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		const each = 15
		race(t, open, func(_ int, s *store.Store) error {
			for done := 0; done < each; {
				nonce, doc, err := port.Read[int](t.Context(), s, "lane", "wallet")
				if err == nil {
					_, err = s.Commit(t.Context(), port.Batch{Docs: []port.Doc{doc.With(nonce + 1)}, Inserts: records(nonce, nonce+1)})
				}
				if err == nil {
					done++
				} else if !errors.Is(err, port.ErrStale) {
					return err
				}
			}
			return nil
		})
		same(t, "counts", counts(t, open()), map[job.State]int{job.Queued: rivals * each})
	})
}

func TestRivalsExtendOneAuditChain(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		const each = 15
		race(t, open, func(n int, s *store.Store) error {
			for i := range each {
				if _, err := s.AppendAudit(t.Context(), job.AuditEntry{At: time.Now(), Body: fmt.Append(nil, n, i)}); err != nil {
					return err
				}
			}
			return nil
		})
		entries := must(open().Audit(t.Context(), port.AuditQuery{}))(t)
		same(t, "entries", len(entries), rivals*each)
		var before job.AuditEntry
		for _, e := range entries {
			want := e
			want.Link(&before)
			same(t, "link", e, want)
			before = e
		}
	})
}

func TestOneOfRivalRootsSeesAllTheOthers(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		seen := make([]int, rivals)
		race(t, open, func(n int, s *store.Store) error {
			conflicts, err := s.Heads(t.Context(), []job.Head{{Tree: "log", Size: 1, Root: fmt.Sprint(n)}})
			seen[n] = len(conflicts)
			return err
		})
		same(t, "roots seen", slices.Sorted(slices.Values(seen)), []int{0, 2, 3, 4})
	})
}
