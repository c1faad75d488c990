package store_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/indoubt/indoubt/adapters/store"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
)

func init() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

// Few values, which overlap, so that filters often match and often only nearly do.
var (
	words = rapid.SampledFrom([]string{"", "a", "ab", "AB", "b", "b a", "É", "é1", "%", "_", "0xAb1", "a\x00b", "\xff\x81", "none", "it's"})
	times = rapid.Custom(func(t *rapid.T) time.Time {
		if n := rapid.IntRange(-3, 4).Draw(t, "ms"); n < 4 {
			return epoch.Add(time.Duration(n) * time.Millisecond)
		}
		return time.Time{}
	})
	fieldLists = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) job.Field {
		name := rapid.SampledFrom(append([]query.Field{"unlisted"}, query.Extras...)).Draw(t, "name")
		return job.Field{Name: string(name), Value: words.Draw(t, "value")}
	}), 0, 4)
	someTargets = rapid.SampledFrom([]string{"a", "AB", "b"})
)

// vary draws all that an update may change, and that a filter or an order reads.
func vary(t *rapid.T, r *job.Record) {
	r.State = rapid.SampledFrom([]job.State{job.Queued, job.Queued, job.Held, job.Dead, job.Done}).Draw(t, "state")
	r.Subject.Target, r.Subject.Key = someTargets.Draw(t, "target"), words.Draw(t, "key")
	r.Tries, r.Updated, r.Due = rapid.IntRange(0, 3).Draw(t, "tries"), times.Draw(t, "updated"), times.Draw(t, "due")
	r.Error, r.Fields, r.Blocker, r.Verdict = words.Draw(t, "error"), fieldLists.Draw(t, "fields"), nil, nil
	if rapid.Bool().Draw(t, "blocked") {
		r.Blocker = &job.Blocker{Code: job.Code(someTargets.Draw(t, "code"))}
	}
	if rapid.Bool().Draw(t, "checked") {
		r.Verdict = &job.Verdict{Conclusion: job.Landed, Locators: fieldLists.Draw(t, "locators")}
	}
}

var varied = rapid.Custom(func(t *rapid.T) (r job.Record) {
	r.Tenant, r.Label, r.Parent, r.Created = words.Draw(t, "tenant"), words.Draw(t, "label"), job.ID(words.Draw(t, "parent")), times.Draw(t, "created")
	vary(t, &r)
	return r
})

var terms = rapid.Custom(func(t *rapid.T) query.Term {
	field := rapid.SampledFrom(append([]query.Field{query.Text, query.Text, query.ID}, query.Fields...)).Draw(t, "field")
	term := query.Term{Field: field, Op: query.Is, Not: rapid.Bool().Draw(t, "not")}
	if field.Numeric() {
		term.Op = rapid.SampledFrom([]query.Op{query.Is, query.Less, query.AtMost, query.More, query.AtLeast}).Draw(t, "op")
		if term.Number = rapid.Int64Range(-6, 6).Draw(t, "number"); field != query.Attempts {
			term.Number *= int64(time.Millisecond / 2)
		}
		return term
	}
	values := rapid.OneOf(words, rapid.SampledFrom([]string{"queued", "held", "landed", "native", "1", "c"}))
	for _, value := range rapid.SliceOfN(values, 1, 2).Draw(t, "values") {
		term.Values = append(term.Values, strings.ToLower(value))
	}
	return term
})

// populate fills two queues, changes some jobs and deletes others, and returns what each queue should hold in order of enqueue.
func populate(t *testing.T, s *store.Store) map[string]query.Snapshot {
	var rs []job.Record
	for n := range 150 {
		r := varied.Example(n)
		r.Queue, r.ID, r.Version = job.NativeQueue, record(n).ID, 1
		if n%5 == 0 {
			r.Queue, r.ID = "attestor", job.ID(fmt.Sprint("Ab", n))
		}
		rs = append(rs, r)
	}
	enqueue(t, s, rs...)
	for n := range rs[:60] {
		rapid.Custom(func(t *rapid.T) bool { vary(t, &rs[n]); return true }).Example(1000 + n)
	}
	commit(t, s, port.Batch{Updates: rs[10:60], Deletes: rs[:10]})
	model := map[string]query.Snapshot{}
	for _, r := range rs[10:] {
		model[r.Queue] = append(model[r.Queue], r.Row())
	}
	return model
}

func TestListAndCountAgreeWithMatchAndCompare(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		s := open()
		model := populate(t, s)
		rapid.Check(t, func(rt *rapid.T) {
			for range 4 {
				queue := rapid.SampledFrom([]string{job.NativeQueue, job.NativeQueue, "attestor"}).Draw(rt, "queue")
				checkListing(t, rt, s.Jobs(queue), model[queue], query.Listing{
					Filter: rapid.SliceOfN(terms, 0, 2).Draw(rt, "filter"),
					Order:  query.Order{By: rapid.SampledFrom(query.SortKeys).Draw(rt, "by"), Reverse: rapid.Bool().Draw(rt, "reverse")},
					Limit:  rapid.IntRange(17, 60).Draw(rt, "limit"), Now: epoch,
				})
			}
		})
	})
}

func checkListing(t *testing.T, rt *rapid.T, reader port.Reader, model query.Snapshot, l query.Listing) {
	want := slices.DeleteFunc(slices.Clone(model), func(j job.Job) bool { return !l.Filter.Match(&j, l.Now) })
	count, err := reader.Count(t.Context(), l.Filter, l.Now)
	same(rt, "error", err, nil)
	same(rt, "count", count, len(want))

	var rows []query.Row
	for page := l; ; page.After = rows[len(rows)-1].Cursor {
		more, err := reader.List(t.Context(), page)
		same(rt, "error", err, nil)
		if rows = append(rows, more...); len(more) < l.Limit || len(rows) > len(want) {
			break
		}
	}
	if !slices.IsSortedFunc(rows, func(a, b query.Row) int { return l.Order.Compare(&a.Job, &b.Job) }) {
		rt.Fatalf("out of order: %v", rowIDs(rows))
	}
	wantIDs := make([]job.ID, len(want))
	for i := range want {
		wantIDs[i] = want[i].ID
	}
	same(rt, "jobs", slices.Sorted(slices.Values(rowIDs(rows))), slices.Sorted(slices.Values(wantIDs)))
	if len(rows) == 0 {
		return
	}

	at := rapid.IntRange(0, len(rows)-1).Draw(rt, "turn at")
	same(rt, "row", rows[at].Job, want[slices.Index(wantIDs, rows[at].ID)])
	l.Order.Reverse, l.After = !l.Order.Reverse, rows[at].Cursor
	back, err := reader.List(t.Context(), l)
	same(rt, "error", err, nil)
	slices.Reverse(back)
	same(rt, "page before", rowIDs(back), rowIDs(rows[max(at-l.Limit, 0):at]))
}

func rowIDs(rows []query.Row) (ids []job.ID) {
	for i := range rows {
		ids = append(ids, rows[i].ID)
	}
	return ids
}

func TestIDPrefixThatManyJobsShare(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		s, rs := open(), records(0, 1200)
		for i := range rs[:1100] {
			rs[i].ID = "same" + rs[i].ID
		}
		enqueue(t, s, rs...)
		same(t, "count", must(s.Jobs(job.NativeQueue).Count(t.Context(), query.Filter{}.With(query.ID, "SAME"), epoch))(t), 1100)
	})
}

func TestSummaryAgreesWithTheJobs(t *testing.T) {
	type figures struct {
		Count, Attempts int
		Oldest          time.Time
		Blocker         *job.Blocker
	}
	byKey := func(groups []job.Group) map[job.GroupKey]figures {
		m := map[job.GroupKey]figures{}
		for _, g := range groups {
			m[g.GroupKey] = figures{g.Count, g.Attempts, g.Oldest, g.Blocker}
		}
		return m
	}
	onBoth(t, func(t *testing.T, open opener) {
		s := open()
		for queue, model := range populate(t, s) {
			same(t, queue, byKey(must(s.Jobs(queue).Summary(t.Context()))(t).Groups), byKey(model.Groups()))
		}
	})
}
