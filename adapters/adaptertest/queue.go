package adaptertest

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/text"
)

// Queue checks the reading side of a queue. The queue must hold at least three
// jobs, the more varied the better, and must not change meanwhile.
func Queue(t *testing.T, q port.Queue) {
	s := queueSuite{Queue: q, now: time.Now()}
	s.all = s.list(t, query.Listing{Limit: 1 << 16})
	if len(s.all) < 3 {
		t.Fatalf("the suite needs three jobs, and the queue lists %d", len(s.all))
	}
	t.Run("summary", s.summary)
	t.Run("filters", s.filters)
	t.Run("paging", s.paging)
	t.Run("load", s.load)
	t.Run("offers", s.offers)
}

// StaleWrite checks that a change is left alone when meanwhile has altered its job in the source.
func StaleWrite(t *testing.T, q port.Queue, w port.Writer, op job.Op, change job.Change, meanwhile func()) {
	t.Helper()
	meanwhile()
	before := Load(t, q, change.Job.ID)
	if before.Version == change.Job.Version {
		t.Fatal("the job changed and its version did not")
	}
	outcomes := w.Apply(t.Context(), op, []job.Change{change})
	if len(outcomes) != 1 || outcomes[0].Result != job.Changed {
		t.Errorf("a stale %s gave %+v", op.Action, outcomes)
	}
	if after := Load(t, q, change.Job.ID); after.Version != before.Version || after.State != before.State {
		t.Errorf("a stale %s moved the job from %s to %s", op.Action, before.State, after.State)
	}
}

// Load returns a job that must exist.
func Load(tb testing.TB, r port.Reader, id job.ID) job.Job {
	tb.Helper()
	loaded := r.Load(tb.Context(), []job.ID{id})[0]
	if loaded.Err != nil {
		tb.Fatalf("load %s: %v", id, loaded.Err)
	}
	return loaded.Value
}

type queueSuite struct {
	port.Queue
	now time.Time
	all []query.Row
}

func (s queueSuite) list(t *testing.T, l query.Listing) []query.Row {
	t.Helper()
	l.Now = s.now
	rows, err := s.List(t.Context(), l)
	if err != nil || len(rows) > l.Limit {
		t.Fatalf("list gave %d rows for a limit of %d: %v", len(rows), l.Limit, err)
	}
	return rows
}

func rowIDs(rows []query.Row) (ids []job.ID) {
	for _, row := range rows {
		ids = append(ids, row.ID)
	}
	return ids
}

func (s queueSuite) summary(t *testing.T) {
	summary, err := s.Summary(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	listed, counted := map[job.GroupKey]int{}, map[job.GroupKey]int{}
	for _, row := range s.all {
		listed[row.GroupKey()]++
	}
	for _, group := range summary.Groups {
		if _, twice := counted[group.GroupKey]; twice || group.Code != "" && group.Blocker == nil {
			t.Errorf("group %v is repeated, or lacks its blocker", group.GroupKey)
		}
		counted[group.GroupKey] = group.Count
	}
	if diff := cmp.Diff(listed, counted); diff != "" {
		t.Errorf("groups (-listed +summary):\n%s", diff)
	}
}

// filtersFor returns filters that tell this job from others.
func filtersFor(j *job.Job) []query.Filter {
	var none query.Filter
	filters := []query.Filter{
		query.ForGroup(j.Queue, j.GroupKey()),
		none.WithStates(j.State, job.Done),
		none.With(query.Source, j.SourceState),
		none.With(query.Target, j.Target),
		none.With(query.Tenant, j.Tenant),
		none.With(query.Blocker, string(j.BlockerCode())),
		none.With(query.ID, j.ID.Short()),
		none.With(query.Ref, j.ID.Short()),
		none.With(query.Text, j.ID.Short()),
		{{Field: query.Attempts, Op: query.AtLeast, Values: []string{"n"}, Number: int64(j.Attempts)}},
	}
	if words := strings.Fields(j.Error); len(words) > 0 {
		filters = append(filters, none.With(query.Error, words[0]), none.With(query.Text, words[0]))
	}
	for _, field := range j.Fields {
		if slices.Contains(query.Extras, query.Field(field.Name)) {
			filters = append(filters, none.With(query.Field(field.Name), field.Value), none.With(query.Ref, field.Value))
		}
	}
	return filters
}

func (s queueSuite) filters(t *testing.T) {
	var none query.Filter
	filters := []query.Filter{
		none.With(query.Queue, "elsewhere"), none.With(query.Text, "%"), none.With(query.Text, "'_"),
		none.With(query.Proof, "none"), none.With(query.Proof, string(job.Landed)),
		none.WithTime(query.Age, query.More, time.Hour), none.WithTime(query.Due, query.Less, 0),
	}
	sampled := map[job.GroupKey]bool{}
	for _, row := range s.all {
		if !sampled[row.GroupKey()] {
			sampled[row.GroupKey()] = true
			filters = append(filters, filtersFor(&row.Job)...)
		}
	}
	for _, filter := range filters {
		opposite := slices.Clone(filter)
		opposite[len(opposite)-1].Not = true
		s.agreesWithMatch(t, filter)
		s.agreesWithMatch(t, opposite)
	}
	s.agreesWithMatch(t, none)
}

func (s queueSuite) agreesWithMatch(t *testing.T, f query.Filter) {
	want := rowIDs(slices.DeleteFunc(slices.Clone(s.all), func(row query.Row) bool { return !f.Match(&row.Job, s.now) }))
	if got := rowIDs(s.list(t, query.Listing{Filter: f, Limit: len(s.all)})); !slices.Equal(got, want) {
		t.Errorf("%v lists %v, and matches %v", f, got, want)
	}
	if count, err := s.Count(t.Context(), f, s.now); err != nil || count != len(want) {
		t.Errorf("%v counts %d, and matches %d: %v", f, count, len(want), err)
	}
}

func (s queueSuite) paging(t *testing.T) {
	for _, key := range query.SortKeys {
		forward, backward := query.Order{By: key}, query.Order{By: key, Reverse: true}
		rows := s.pages(t, forward, nil)
		sorted := slices.IsSortedFunc(rows, func(a, b query.Row) int { return forward.Compare(&a.Job, &b.Job) })
		if !sorted || !slices.Equal(slices.Sorted(slices.Values(rowIDs(rows))), slices.Sorted(slices.Values(rowIDs(s.all)))) {
			t.Fatalf("by %s: pages are out of order, or skip or repeat a job: %v", key, rowIDs(rows))
		}
		want := rowIDs(rows)
		slices.Reverse(want)
		if got := rowIDs(s.pages(t, backward, nil)); !slices.Equal(got, want) {
			t.Errorf("by %s, reversed: got %v, want %v", key, got, want)
		}
		middle := len(rows) / 2
		if got := rowIDs(s.pages(t, backward, rows[middle].Cursor)); !slices.Equal(got, want[len(want)-middle:]) {
			t.Errorf("by %s, back from the middle: got %v, want %v", key, got, want[len(want)-middle:])
		}
	}
}

func (s queueSuite) pages(t *testing.T, order query.Order, after query.Cursor) (rows []query.Row) {
	limit := max(len(s.all)/5, 2)
	for len(rows) <= len(s.all) {
		page := s.list(t, query.Listing{Order: order, After: after, Limit: limit})
		if rows = append(rows, page...); len(page) < limit {
			break
		}
		after = page[limit-1].Cursor
	}
	return rows
}

func (s queueSuite) load(t *testing.T) {
	ids := append([]job.ID{"00000000-0000-0000-0000-00000000dead"}, rowIDs(s.all)...)
	loaded := s.Load(t.Context(), ids)
	if len(loaded) != len(ids) || !errors.Is(loaded[0].Err, port.ErrNotFound) {
		t.Fatalf("%d results for %d ids, or an absent job is not reported as such", len(loaded), len(ids))
	}
	for i, row := range s.all {
		got := loaded[i+1]
		if got.Err != nil || got.Value.Ref() != row.Ref() || got.Value.Version != row.Version || got.Value.GroupKey() != row.GroupKey() {
			t.Errorf("listed %s %v at %q, loaded %s %v at %q: %v",
				row.ID, row.GroupKey(), row.Version, got.Value.ID, got.Value.GroupKey(), got.Value.Version, got.Err)
		}
		if row.Queue == "" || row.Version == "" || !slices.Contains(job.States, row.State) || strings.ContainsFunc(row.Error, text.Unsafe) {
			t.Errorf("%s lacks a queue, version or state, or its error is unsafe to show: %+v", row.ID, row.Job)
		}
		if row.State == job.Held && (row.Blocker == nil || row.Blocker.Summary == "") {
			t.Errorf("%s is held and does not say why", row.ID)
		}
	}
}

func (s queueSuite) offers(t *testing.T) {
	for _, row := range s.all {
		loaded := Load(t, s, row.ID)
		for _, action := range job.Actions {
			offer := s.Offer(action, &row.Job)
			if other := s.Offer(action, &loaded); offer != other || offer.Action != action {
				t.Errorf("%s: listed offers %+v, loaded offers %+v", row.ID, offer, other)
			}
			if terms := s.Terms(action); offer.Refusal == "" && (len(terms.Does) == 0 || len(terms.DoesNot) == 0) {
				t.Errorf("%s is offered without saying what it does and does not do", action)
			}
			if row.State == job.Held && offer.Refusal == "" && (action == job.Purge || action == job.Requeue && !offer.ReadFirst) {
				t.Errorf("%s is held, and %s is offered blindly", row.ID, action)
			}
		}
	}
}
