package queues

import (
	"context"
	"iter"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
)

// Cursor is a place in a listing of several queues. It goes forward only, under
// the order that it came from: to go back, keep the cursors of earlier rows.
type Cursor struct{ places []query.Cursor }

// Request asks for one page.
type Request struct {
	Filter query.Filter
	Order  query.Order
	After  *Cursor // nil is the start
	Limit  int
	Now    time.Time
}

// Row is a listed job with the cursor just past it.
type Row struct {
	job.Job
	Cursor *Cursor `json:"-"`
}

// Page holds the jobs of the queues that answered. One that is shorter than its limit is the last.
type Page struct {
	Rows     []Row
	Failures []Failure
}

// Err joins the failures.
func (p Page) Err() error { return join(p.Failures) }

// List merges a page from each queue that the filter admits.
func (s *Set) List(ctx context.Context, r Request) Page {
	places := make([]query.Cursor, len(s.sources))
	if r.After != nil {
		copy(places, r.After.places)
	}
	lists := make([][]query.Row, len(s.sources))
	page := Page{Failures: s.ask(r.Filter, func(i int, source *port.Attached) (err error) {
		lists[i], err = source.Queue.List(ctx, query.Listing{Filter: r.Filter, Order: r.Order, After: places[i], Limit: r.Limit, Now: r.Now})
		return err
	})}
	for len(page.Rows) < r.Limit {
		next := -1
		for i, list := range lists {
			if len(list) == 0 {
				continue
			}
			if next < 0 {
				next = i
			} else if order := r.Order.Compare(&list[0].Job, &lists[next][0].Job); order < 0 || order == 0 && r.Order.Reverse {
				next = i
			}
		}
		if next < 0 {
			break
		}
		row := &lists[next][0]
		places[next], lists[next] = row.Cursor, lists[next][1:]
		page.Rows = append(page.Rows, Row{Job: row.Job, Cursor: &Cursor{slices.Clone(places)}})
	}
	return page
}

// Count sums the matches in the queues that answered.
func (s *Set) Count(ctx context.Context, f query.Filter, now time.Time) (int, error) {
	counts := make([]int, len(s.sources))
	failures := s.ask(f, func(i int, source *port.Attached) (err error) {
		counts[i], err = source.Queue.Count(ctx, f, now)
		return err
	})
	total := 0
	for _, count := range counts {
		total += count
	}
	return total, join(failures)
}

// ask puts a question to every source that could hold a match, all at once.
func (s *Set) ask(f query.Filter, question func(i int, source *port.Attached) error) []Failure {
	errs := make([]error, len(s.sources))
	var asking sync.WaitGroup
	for i, source := range s.sources {
		if s.admits(f, i) {
			asking.Go(func() { errs[i] = question(i, source) })
		}
	}
	asking.Wait()
	var failures []Failure
	for i, err := range errs {
		if err != nil {
			failures = append(failures, Failure{s.sources[i].Name, err})
		}
	}
	return failures
}

func (s *Set) admits(f query.Filter, i int) bool {
	return f.Admits(query.Queue, s.sources[i].Name) && (i < s.listed || f.Admits(query.State, string(job.Abandoned)))
}

// Pages grow as a stream goes on: a source with no index for the order scans once for each.
const (
	firstPage   = 2500
	largestPage = 80_000
)

// Each yields every match in order, reading each queue once. A queue that
// fails yields one Failure, and the others carry on.
func (s *Set) Each(ctx context.Context, f query.Filter, order query.Order, now time.Time) iter.Seq2[*job.Job, error] {
	return s.First(ctx, math.MaxInt, f, order, now)
}

// First is Each for no more than so many matches, and asks no queue for more.
func (s *Set) First(ctx context.Context, most int, f query.Filter, order query.Order, now time.Time) iter.Seq2[*job.Job, error] {
	return func(yield func(*job.Job, error) bool) {
		var streams []*stream
		for i, source := range s.sources {
			if s.admits(f, i) {
				streams = append(streams, &stream{source: source, next: query.Listing{Filter: f, Order: order, Limit: firstPage, Now: now}})
			}
		}
		for wanted := most; wanted > 0; wanted-- {
			var first *stream
			for _, candidate := range streams {
				if err := candidate.fill(ctx, wanted); err != nil && !yield(nil, Failure{candidate.source.Name, err}) {
					return
				}
				if len(candidate.rows) > 0 && (first == nil || order.Compare(&candidate.rows[0].Job, &first.rows[0].Job) < 0) {
					first = candidate
				}
			}
			if first == nil || !yield(&first.rows[0].Job, nil) {
				return
			}
			first.rows = first.rows[1:]
		}
	}
}

// stream pages through one source.
type stream struct {
	source *port.Attached
	next   query.Listing
	rows   []query.Row
	ended  bool
}

func (s *stream) fill(ctx context.Context, wanted int) (err error) {
	if len(s.rows) > 0 || s.ended {
		return nil
	}
	if pager, ok := s.source.Queue.(port.Pager); ok && pager.Resumes(s.next) {
		s.next.Limit = firstPage
	}
	s.next.Limit = min(s.next.Limit, wanted)
	s.rows, err = s.source.Queue.List(ctx, s.next)
	if s.ended = err != nil || len(s.rows) < s.next.Limit; !s.ended {
		s.next.After, s.next.Limit = s.rows[len(s.rows)-1].Cursor, min(2*s.next.Limit, largestPage)
	}
	return err
}
