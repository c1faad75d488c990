// Package queues reads the native queue and the attached ones as one.
package queues

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/query"
)

// Set is every queue. It does not change once built.
type Set struct {
	// Native admits new jobs.
	Native *native.Queue
	// sources holds each queue, and after them, for each attached queue, the jobs kept from it.
	sources []*port.Attached
	listed  int
	store   port.Store
}

// New returns the attached queues together with the native one.
func New(store port.Store, targets port.Targets, attached []port.Attached) *Set {
	s := &Set{Native: native.New(store, targets, job.NativeQueue), listed: len(attached) + 1, store: store}
	s.sources = append(s.sources, &port.Attached{Name: job.NativeQueue, Kind: job.NativeQueue, Queue: s.Native, Writer: s.Native})
	for i := range attached {
		s.sources = append(s.sources, &attached[i])
	}
	for _, queue := range attached {
		kept := native.New(store, targets, queue.Name)
		s.sources = append(s.sources, &port.Attached{Name: queue.Name, Kind: job.NativeQueue, Queue: kept, Writer: kept})
	}
	return s
}

// All returns the queues, the native one first.
func (s *Set) All() []*port.Attached { return s.sources[:s.listed] }

// Source returns the queue of that name or, if kept is set, the jobs kept from it; or nil.
func (s *Set) Source(name string, kept bool) *port.Attached {
	sources := s.All()
	if kept {
		sources = s.sources[s.listed:]
	}
	if i := slices.IndexFunc(sources, func(q *port.Attached) bool { return q.Name == name }); i >= 0 {
		return sources[i]
	}
	return nil
}

// Owner returns where a job lives.
func (s *Set) Owner(j *job.Job) *port.Attached { return s.Source(j.Queue, j.Kept) }

// Check refuses a filter that names a queue which does not exist, and so would read as "no jobs".
func (s *Set) Check(f query.Filter) error {
	var names []string
	for _, queue := range s.All() {
		names = append(names, strings.ToLower(queue.Name))
	}
	for _, term := range f {
		for _, name := range term.Values {
			if term.Field == query.Queue && !slices.Contains(names, name) {
				return problem.BadInput("there is no queue named %q", name).Then("use one of %s", strings.Join(names, ", "))
			}
		}
	}
	return nil
}

// Load reads one job afresh, from its queue or else from those kept from it.
func (s *Set) Load(ctx context.Context, ref job.Ref) (job.Job, error) {
	source := s.Source(ref.Queue, false)
	if source == nil {
		return job.Job{}, problem.BadInput("there is no queue named %q", ref.Queue)
	}
	loaded := source.Queue.Load(ctx, []job.ID{ref.ID})[0]
	if kept := s.Source(ref.Queue, true); loaded.Err != nil && kept != nil {
		if copied := kept.Queue.Load(ctx, []job.ID{ref.ID})[0]; copied.Err == nil {
			return copied.Value, nil
		}
	}
	return loaded.Value, loaded.Err
}

// surePrefix is the length from which the start of an id is not taken to be in two queues by chance.
const surePrefix = 8

// Find returns the one job, among those that scope matches, whose id starts with the text.
// Failing that, it looks for a key, digest, UUID or transaction hash that does.
// unread names queues that scope leaves out only because they are known to be down.
func (s *Set) Find(ctx context.Context, scope query.Filter, prefix string, unread ...Failure) (job.Job, error) {
	if prefix = strings.TrimSpace(prefix); prefix == "" {
		return job.Job{}, problem.BadInput("a job id cannot be empty")
	}
	for _, search := range []func(context.Context, query.Filter, string) Page{s.withID, s.withRef} {
		page := search(ctx, scope, prefix)
		for _, failure := range page.Failures {
			unread, scope = append(slices.Clip(unread), failure), scope.Without(query.Queue, failure.Queue)
		}
		// A job that is both in its source and kept counts once, as the source's.
		rows := slices.CompactFunc(page.Rows, func(a, b Row) bool { return a.Ref() == b.Ref() })
		exact := slices.DeleteFunc(slices.Clone(rows), func(row Row) bool { return !strings.EqualFold(string(row.ID), prefix) })
		switch {
		case len(exact) == 1:
			return exact[0].Job, nil
		case len(rows) == 1 && len(unread) > 0 && len(prefix) < surePrefix:
			return job.Job{}, problem.Unreachable("%q matches %s in %s, but not every queue could be read: %w",
				prefix, rows[0].ID, rows[0].Queue, join(unread)).Then("give more of the id, or name the queue")
		case len(rows) == 1:
			return rows[0].Job, nil
		case len(rows) > 1:
			return job.Job{}, problem.BadInput("%q matches more than one job, such as %s in %s and %s in %s",
				prefix, rows[0].ID, rows[0].Queue, rows[1].ID, rows[1].Queue).Then("give more of the id, or name the queue")
		}
	}
	if len(unread) > 0 {
		return job.Job{}, problem.Unreachable("%q was not found, but not every queue could be read: %w", prefix, join(unread))
	}
	return job.Job{}, problem.Refused("%w: %q", port.ErrNotFound, prefix)
}

// firstFew lists enough matches to tell one from several, in order of id, and a job before its kept copy.
func (s *Set) firstFew(ctx context.Context, f query.Filter, by query.SortKey) Page {
	page := s.List(ctx, Request{Filter: f, Order: query.Order{By: by}, Limit: 4, Now: s.store.Now()})
	slices.SortStableFunc(page.Rows, func(a, b Row) int {
		source := func(row Row) int { return slices.Index(s.sources, s.Owner(&row.Job)) }
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(source(a), source(b)))
	})
	return page
}

func (s *Set) withID(ctx context.Context, scope query.Filter, prefix string) Page {
	return s.firstFew(ctx, scope.With(query.ID, prefix), query.ByID)
}

// withRef takes a whole effect key to name the native jobs that have it, which spares a search through all of them.
func (s *Set) withRef(ctx context.Context, scope query.Filter, prefix string) Page {
	const unindexed = query.ByUpdated // a search in an index's order would read a whole table at random
	f := scope.With(query.Ref, prefix)
	if ids, err := s.Native.WithKey(ctx, prefix); err == nil && len(ids) > 0 { // if the store fails, so does the search
		if ours := s.firstFew(ctx, f.With(query.Queue, job.NativeQueue).With(query.ID, ids...), query.ByID); len(ours.Rows) > 0 {
			page := s.firstFew(ctx, f.Without(query.Queue, job.NativeQueue), unindexed)
			page.Rows = append(ours.Rows, page.Rows...)
			return page
		}
	}
	return s.firstFew(ctx, f, unindexed)
}

// Failure is a queue that could not be read.
type Failure struct {
	Queue string
	Err   error
}

func (f Failure) Error() string { return "queue " + f.Queue + ": " + f.Err.Error() }

func (f Failure) Unwrap() error { return f.Err }

func join(failures []Failure) error {
	errs := make([]error, len(failures))
	for i, failure := range failures {
		errs[i] = failure
	}
	return errors.Join(errs...)
}
