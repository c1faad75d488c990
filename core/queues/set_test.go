package queues_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/sandbox/model"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/queues"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func two(t *testing.T) (set *queues.Set, east, west *model.Queue) {
	east, west = &model.Queue{Name: "east"}, &model.Queue{Name: "west"}
	return queues.New(adaptertest.Store(t), port.Targets{}, []port.Attached{east.Attached(), west.Attached()}), east, west
}

func TestPagesAndStreamsMergeQueuesInOrder(t *testing.T) {
	set, east, west := two(t)
	var want []job.ID
	for i := range 6000 { // more than a stream's first page, in each
		id := fmt.Sprint("job ", i)
		[]*model.Queue{east, west}[i/3%2].Add(id, job.Held, nil, start.Add(time.Duration(i)*time.Second))
		want = append(want, job.ID(id))
	}
	for _, order := range []query.Order{{}, {Reverse: true}} {
		var paged, streamed []job.ID
		for r := (queues.Request{Order: order, Limit: 700}); ; {
			page := set.List(t.Context(), r)
			for _, row := range page.Rows {
				paged, r.After = append(paged, row.ID), row.Cursor
			}
			if len(page.Rows) < r.Limit {
				break
			}
		}
		for j, err := range set.Each(t.Context(), nil, order, start) {
			if err != nil {
				t.Fatal(err)
			}
			streamed = append(streamed, j.ID)
		}
		if !slices.Equal(paged, want) || !slices.Equal(streamed, want) {
			t.Errorf("%+v: %d paged and %d streamed jobs are not the %d in order", order, len(paged), len(streamed), len(want))
		}
		for _, most := range []int{1, 50, 5200} {
			streamed = nil
			for j, err := range set.First(t.Context(), most, nil, order, start) {
				if err != nil {
					t.Fatal(err)
				}
				streamed = append(streamed, j.ID)
			}
			if !slices.Equal(streamed, want[:most]) {
				t.Errorf("%+v: %d streamed jobs are not the first %d", order, len(streamed), most)
			}
		}
		slices.Reverse(want)
	}
}

func TestAQueueThatIsDownIsNamedAndHidesNoOther(t *testing.T) {
	set, east, west := two(t)
	east.Add("a", job.Held, nil, start)
	west.SetDown(true)
	page := set.List(t.Context(), queues.Request{Limit: 10})
	count, uncounted := set.Count(t.Context(), nil, start)
	if len(page.Rows) != 1 || len(page.Failures) != 1 || page.Failures[0].Queue != "west" || count != 1 || uncounted == nil {
		t.Errorf("page %+v; count %d, %v", page, count, uncounted)
	}
	var streamed []string
	for j, err := range set.Each(t.Context(), nil, query.Order{}, start) {
		streamed = append(streamed, fmt.Sprint(j != nil, " ", err))
	}
	if want := []string{"false queue west: west is down", "true <nil>"}; !slices.Equal(streamed, want) {
		t.Errorf("streamed %q", streamed)
	}
	if _, err := set.Count(t.Context(), query.Filter{}.With(query.Queue, "east"), start); err != nil {
		t.Errorf("a queue that the filter excludes was asked: %v", err)
	}
}

func TestFindNeverGuesses(t *testing.T) {
	set, east, west := two(t)
	for _, id := range []string{"ab", "abc", "c0ffee0011", "twin"} {
		east.Add(id, job.Held, nil, start)
	}
	west.Add("twin", job.Held, nil, start)
	west.Add("c0de", job.Held, nil, start)
	for _, c := range []struct {
		name     string
		westDown bool
		want     job.ID
		kind     problem.Kind
	}{
		{name: " AB ", want: "ab"},
		{name: "c0f", want: "c0ffee0011"},
		{name: "c0", kind: problem.KindBadInput},
		{name: "twin", kind: problem.KindBadInput},
		{name: "", kind: problem.KindBadInput},
		{name: "zz", kind: problem.KindRefused},
		{name: "ab", westDown: true, want: "ab"},
		{name: "c0ffee00", westDown: true, want: "c0ffee0011"},
		{name: "c0", westDown: true, kind: problem.KindUnreachable}, // it may be meant for the queue that is down
		{name: "zz", westDown: true, kind: problem.KindUnreachable},
	} {
		west.SetDown(c.westDown)
		j, err := set.Find(t.Context(), nil, c.name)
		if j.ID != c.want || c.want == "" && problem.KindOf(err) != c.kind || errors.Is(err, port.ErrNotFound) != (c.kind == problem.KindRefused) {
			t.Errorf("%+v: found %q, %v", c, j.ID, err)
		}
	}
}

func TestAKeyFindsAJobInItsSourceBeforeAnOlderKeptCopy(t *testing.T) {
	db, east := adaptertest.Store(t), &model.Queue{Name: "east"}
	east.Add("id", job.Held, nil, start.Add(time.Hour))
	loaded := east.Load(t.Context(), []job.ID{"id"})[0].Value
	loaded.Subject = &job.Subject{Key: "key"}
	if _, err := db.Commit(t.Context(), port.Batch{Inserts: []job.Record{native.Keep(&loaded, start)}}); err != nil {
		t.Fatal(err)
	}
	source := east.Attached()
	source.Queue = keyed{east}
	if j, err := queues.New(db, port.Targets{}, []port.Attached{source}).Find(t.Context(), nil, "key"); err != nil || j.Kept {
		t.Errorf("found %+v, %v", j, err)
	}
}

// keyed gives every job the key "key".
type keyed struct{ *model.Queue }

func (q keyed) List(ctx context.Context, l query.Listing) ([]query.Row, error) {
	j := q.Load(ctx, []job.ID{"id"})[0].Value
	j.Key = "key"
	return query.Snapshot{j}.List(l), nil
}

func TestAFilterCannotNameAQueueThatDoesNotExist(t *testing.T) {
	set, _, _ := two(t)
	if set.Check(query.Filter{}.With(query.Queue, "East")) != nil || problem.KindOf(set.Check(query.Filter{}.With(query.Queue, "north"))) != problem.KindBadInput {
		t.Error("the check of queue names is wrong")
	}
}

// verbatim takes a payload for its own effect key.
type verbatim struct{}

func (verbatim) Freeze(s job.Submission) (job.Subject, error) {
	return job.Subject{Key: string(s.Payload), Payload: s.Payload}, nil
}

func TestFindTakesAWholeKeyBeforeTheStartOfAnother(t *testing.T) {
	first, second := &port.Target{Name: "first", Freezer: verbatim{}}, &port.Target{Name: "second", Freezer: verbatim{}}
	set := queues.New(adaptertest.Store(t), port.Targets{All: []*port.Target{first, second}}, nil)
	enqueue := func(target *port.Target, key string) job.ID {
		return set.Native.Enqueue(t.Context(), target, []native.Item{{Payload: []byte(key)}})[0].ID
	}
	short, long := enqueue(first, "order-1"), enqueue(second, "order-123")
	enqueue(first, "twin")
	enqueue(second, "twin")
	for name, want := range map[string]job.ID{"order-1": short, "order-12": long, "ORDER-123": long, "order": "", "twin": ""} {
		if j, err := set.Find(t.Context(), nil, name); j.ID != want || want == "" && problem.KindOf(err) != problem.KindBadInput {
			t.Errorf("%s: found %q, %v", name, j.ID, err)
		}
	}
}
