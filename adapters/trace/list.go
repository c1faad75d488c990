package trace

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/query"
)

// view is the whole queue at one moment.
type view struct {
	reading
	queue string
	marks map[job.ID]job.Mark
}

func (v view) job(e *entry) job.Job {
	j := e.job(v.queue)
	if mark, marked := v.marks[e.id]; marked {
		mark.Merge(&j)
	}
	return j
}

// Summary reads nothing from a journal that has not changed.
func (q *Queue) Summary(ctx context.Context) (job.Summary, error) {
	v, err := q.view(ctx, nil, wholeJournal())
	if err != nil {
		return job.Summary{}, err
	}
	summary := job.Summary{Groups: q.tallies.groups(v)}
	if !v.behindSince.IsZero() {
		for i := range summary.Groups {
			summary.Groups[i].CountedAt = v.behindSince
		}
		summary.Notices = []job.Notice{{Text: "The journal is large and has changed; its counts are catching up."}}
	}
	return summary, nil
}

// Count takes whole groups from the tallies, and looks at rows only for a finer filter.
func (q *Queue) Count(ctx context.Context, f query.Filter, now time.Time) (count int, err error) {
	v, err := q.view(ctx, f, wholeJournal())
	if err != nil {
		return 0, err
	}
	if slices.ContainsFunc(f, func(t query.Term) bool { return !t.Field.OfGroup() }) {
		for e := range v.candidates(f, nil, false) {
			if j := v.job(e); f.Match(&j, now) {
				count++
			}
		}
		return count, nil
	}
	for _, group := range q.tallies.groups(v) {
		if admitted, _ := f.AdmitsGroup(q.name, group.GroupKey); admitted {
			count += group.Count
		}
	}
	return count, nil
}

// place is a cursor: what a job is sorted by, and its rowid, which breaks ties in the order of enqueueing.
type place struct {
	id       job.ID
	state    job.State
	target   string
	attempts int
	rowid    int64
}

func (v view) place(e *entry) place {
	p := place{id: e.id, state: e.key.State, target: e.key.Target, attempts: e.attempts(), rowid: e.rowid}
	if _, marked := v.marks[e.id]; marked {
		p.state = v.job(e).State
	}
	return p
}

func comparePlaces(order query.Order) func(a, b place) int {
	var x, y job.Job
	return func(a, b place) int {
		x.ID, x.State, x.Target, x.Attempts = a.id, a.state, a.target, a.attempts
		y.ID, y.State, y.Target, y.Attempts = b.id, b.state, b.target, b.attempts
		if order.Reverse {
			a, b = b, a
		}
		return cmp.Or(order.Compare(&x, &y), cmp.Compare(a.rowid, b.rowid))
	}
}

// natural reports whether an order is that of the rowids: every job has the same times and tenant, none.
func natural(order query.Order) bool {
	return !slices.Contains([]query.SortKey{query.ByID, query.ByState, query.ByTarget, query.ByAttempts}, order.By)
}

// List returns one page. In the journal's own order, it reads no further than it must to fill that.
func (q *Queue) List(ctx context.Context, l query.Listing) ([]query.Row, error) {
	most, find := wholeJournal(), view.sortedPage
	var after *place
	if cursor, ok := l.After.(place); ok {
		after, most.again = &cursor, 2 // or a long listing of a busy journal would read it many times over
	}
	if natural(l.Order) {
		if find = view.naturalPage; !l.Order.Reverse {
			most.onward = 4
		}
	}
	for ; ; most.onward *= 4 {
		v, err := q.view(ctx, l.Filter, most)
		if err != nil {
			return nil, err
		}
		if page := find(v, l, after); v.whole || len(page) == l.Limit {
			rows := make([]query.Row, len(page))
			for i, e := range page {
				rows[i] = query.Row{Job: v.job(e), Cursor: v.place(e)}
			}
			return rows, nil
		}
	}
}

// Resumes implements port.Pager.
func (*Queue) Resumes(l query.Listing) bool { return natural(l.Order) }

func (v view) naturalPage(l query.Listing, after *place) (page []*entry) {
	for e := range v.candidates(l.Filter, after, l.Order.Reverse) {
		if j := v.job(e); l.Filter.Match(&j, l.Now) {
			if page = append(page, e); len(page) == l.Limit {
				break
			}
		}
	}
	return page
}

// sortedPage keeps only the best rows so far, so that its memory follows the page and not the journal.
func (v view) sortedPage(l query.Listing, after *place) (page []*entry) {
	compare := comparePlaces(l.Order)
	var worst *place
	trim := func() {
		slices.SortFunc(page, func(a, b *entry) int { return compare(v.place(a), v.place(b)) })
		if len(page) > l.Limit {
			page, worst = page[:l.Limit], new(v.place(page[l.Limit]))
		}
	}
	for e := range v.candidates(l.Filter, nil, l.Order.Reverse) {
		if p := v.place(e); after != nil && compare(p, *after) <= 0 || worst != nil && compare(p, *worst) > 0 {
			continue
		}
		if j := v.job(e); l.Filter.Match(&j, l.Now) {
			if page = append(page, e); len(page)/2 > l.Limit {
				trim()
			}
		}
	}
	trim()
	return page
}

// candidates yields, in order of rowid from just past after, the entries that their group does not rule out.
func (v view) candidates(f query.Filter, after *place, reverse bool) iter.Seq[*entry] {
	passed := func(rowid int64) bool {
		return after != nil && (rowid == after.rowid || rowid < after.rowid != reverse)
	}
	return func(yield func(*entry) bool) {
		for i := range v.blocks {
			b := v.blocks[nth(i, len(v.blocks), reverse)]
			if passed(b.first) && passed(b.last) {
				continue
			}
			admitted := map[*shape]bool{}
			for s := range b.counts {
				admitted[s], _ = f.AdmitsGroup(v.queue, s.key)
			}
			for k := range b.entries {
				e := &b.entries[nth(k, len(b.entries), reverse)]
				if _, marked := v.marks[e.id]; (marked || admitted[e.shape]) && !passed(e.rowid) && !yield(e) {
					return
				}
			}
		}
	}
}

func nth(i, length int, reverse bool) int {
	if reverse {
		return length - 1 - i
	}
	return i
}
