package dkg

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"sort"
	"strings"
	"time"
	"unique"

	"github.com/ethereum/go-ethereum/common"
	"golang.org/x/sync/semaphore"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/query"
)

const (
	// historyRest is how many times as long as it took to read the history it is kept at least.
	historyRest = 20
	// shortHistory is the most finalized jobs that are read for convenience.
	shortHistory = 1000
)

// history holds the finalized jobs. It is read only when a listing asks for them, and most
// daemons can only send it whole, so each job is packed into a tenth of its record's size.
type history struct {
	turn *semaphore.Weighted // guards the rest, for as long as a reading takes

	jobs   []*finalized
	sorted query.SortKey
	mark   historyMark
	err    error     // of the last reading
	keep   time.Time // until when it serves even if the daemon has moved on; zero if it is not read
}

// historyMark changes whenever the history may have.
type historyMark struct{ writes, departures, count int }

func (s *survey) historyMark() historyMark {
	return historyMark{s.writes, s.departures, s.tally.counts[statusFinalized]}
}

type finalized struct {
	id, asset        string
	shared           unique.Handle[shared]
	hash             common.Hash
	nonce            uint64
	version          uint64
	created, updated millis
	retries          int32
	hasNonce         bool
}

// shared is what many finalized jobs have in common.
type shared struct {
	graph, signer, operation, fault string
	maxRetries                      int
}

func pack(r *record) *finalized {
	tx := r.transaction()
	f := &finalized{
		id: r.ID, asset: r.asset(), version: r.version(), created: r.Times.Accepted, updated: r.Times.Updated, retries: int32(r.Retries.Count),
		shared: unique.Make(shared{r.request().Graph, tx.Signer, r.operation(), r.fault, r.Retries.Max}),
	}
	if isHash(tx.Hash) {
		f.hash = common.HexToHash(tx.Hash)
	}
	if tx.Nonce != nil {
		f.nonce, f.hasNonce = *tx.Nonce, true
	}
	return f
}

// unpack returns as much of the record as a row shows.
func (f *finalized) unpack() *record {
	s := f.shared.Value()
	r := &record{ID: f.id, Status: statusFinalized, fault: s.fault, Broadcast: transaction{Signer: s.signer, Operation: s.operation}}
	r.Request.Named = &request{Graph: s.graph, Name: f.asset}
	r.Times.Accepted, r.Times.Updated, r.Retries.Count, r.Retries.Max = f.created, f.updated, int(f.retries), s.maxRetries
	if f.hash != (common.Hash{}) {
		r.Broadcast.Hash = f.hash.Hex()
	}
	if f.hasNonce {
		r.Broadcast.Nonce = &f.nonce
	}
	return r
}

// sortable returns as much of the row as any order compares.
func (f *finalized) sortable(target string) job.Job {
	return job.Job{
		ID: job.ID(f.id), State: job.Done, Target: target, Tenant: value(f.shared.Value().graph),
		Attempts: int(f.retries), Created: f.created.time(), Updated: f.updated.time(),
	}
}

func compareRows(by query.SortKey, a, b *job.Job) int {
	return cmp.Or(query.Order{By: by}.Compare(a, b), cmp.Compare(a.ID, b.ID))
}

// wantsHistory reports whether a finalized job could match.
func (s *survey) wantsHistory(f query.Filter) bool {
	for _, term := range f {
		if !term.Not && (term.Field == query.Due || term.Field == query.ID && len(term.Values) == 1 && s.names(term.Values[0])) {
			return false
		}
	}
	return f.Admits(query.State, string(job.Done)) && f.Admits(query.Source, statusFinalized) &&
		(f.Admits(query.Blocker, "") && f.Admits(query.Cause, "") || f.Admits(query.Blocker, string(CodeUnreadable)) && f.Admits(query.Cause, malformed))
}

// names reports whether the start of an id is taken to mean a job that is not finalized.
// Looking one up must not cost a long history, on the chance that eight characters recur in it.
func (s *survey) names(prefix string) bool {
	if s.records[prefix] != nil {
		return true
	}
	if len(prefix) < 8 || s.tally.counts[statusFinalized] <= shortHistory {
		return false
	}
	for id := range s.records {
		if strings.HasPrefix(id, prefix) {
			return true
		}
	}
	return false
}

// withHistory calls use with the history, read again first if that is worth it.
// A listing that has begun keeps the history that it began with.
func (q *Queue) withHistory(ctx context.Context, s *survey, begun bool, use func(*history)) error {
	h, mark := &q.history, s.historyMark()
	err := h.turn.Acquire(ctx, 1)
	if err == nil && h.outdated(mark, begun) {
		// The reading takes over the turn and outlives an impatient caller, or the daemon would start again for each.
		q.rounds.Go(func() {
			defer h.turn.Release(1)
			q.readHistory(mark)
		})
		err = h.turn.Acquire(ctx, 1)
	}
	if err != nil {
		return problem.Unreachable("the daemon's history is still being read").Then("wait, or filter by state")
	}
	defer h.turn.Release(1)
	if h.err == nil {
		use(h)
	}
	return h.err
}

func (h *history) outdated(mark historyMark, begun bool) bool {
	expired := time.Now().After(h.keep)
	if h.keep.IsZero() || h.err != nil {
		return expired
	}
	return !begun && (mark.writes > h.mark.writes || mark != h.mark && expired)
}

func (q *Queue) readHistory(mark historyMark) {
	h, start := &q.history, time.Now()
	h.jobs, h.sorted, h.mark = nil, "unsorted", mark
	h.err = q.client.list(q.life, statusFinalized, func(r *record, _ []byte) {
		h.jobs = append(h.jobs, pack(r))
		q.mu.Lock()
		defer q.mu.Unlock()
		q.noteSigner(r)
	})
	if h.keep = time.Now().Add(historyRest * time.Since(start)); h.err != nil {
		h.jobs, h.keep = nil, time.Now().Add(max(q.pace.lists, time.Since(start)))
	}
}

// from returns the jobs past the listing's cursor, in its order.
func (h *history) from(l query.Listing, target string) iter.Seq2[int, *finalized] {
	if h.sorted != l.Order.By {
		slices.SortFunc(h.jobs, func(a, b *finalized) int {
			x, y := a.sortable(target), b.sortable(target)
			return compareRows(l.Order.By, &x, &y)
		})
		h.sorted = l.Order.By
	}
	jobs := h.jobs
	if after, ok := l.After.(*job.Job); ok {
		at := sort.Search(len(jobs), func(i int) bool {
			row := jobs[i].sortable(target)
			order := compareRows(l.Order.By, &row, after)
			return order > 0 || order == 0 && l.Order.Reverse
		})
		if l.Order.Reverse {
			jobs = jobs[:at]
		} else {
			jobs = jobs[at:]
		}
	}
	if l.Order.Reverse {
		return slices.Backward(jobs)
	}
	return slices.All(jobs)
}
