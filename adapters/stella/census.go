package stella

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/indoubt/indoubt/core/job"
)

// A census is one part of the table, counted by group. Taking it reads each of the part's rows.
type census struct {
	groups []job.Group
	rows   int
	// worked is the latest change among the rows that only Stella's worker writes.
	worked time.Time
	basis  basis
	at     time.Time
	cost   time.Duration
}

// basis is what could be seen cheaply when a census began. A change in it puts the census out of date.
type basis struct {
	stamp  stamp
	marks  *markSet
	writes int64 // our own
}

// takeCensus has SQL count the rows that are alike in every way that decides
// their group, and finds the group by building one job like them.
func (q *Queue) takeCensus(ctx context.Context, where string, b basis) (*census, error) {
	ctx, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	s := &statement{q: q}
	classSQL := "CASE WHEN status = 'submitted' THEN -1"
	for i, class := range b.marks.classes {
		if class.example.Regroups() {
			classSQL += fmt.Sprintf(" WHEN id = ANY(%s) THEN %d", s.arg(class.ids, "uuid[]"), i)
		}
	}
	sql := fmt.Sprintf(`
		SELECT status, %s, backend, %s ELSE -1 END, CASE WHEN status IN ('pending', 'submitted') THEN '' ELSE %s END,
		       count(*), sum(attempt_count), min(created_at), max(updated_at)
		FROM %s WHERE %s GROUP BY 1, 2, 3, 4, 5`, q.overdueSQL(), classSQL, errorSQL, table, where)

	var (
		c            = &census{basis: b, at: time.Now()}
		groups       tally
		r            row
		class, count int
		latest       pgtype.Timestamptz
	)
	fields := []any{&r.status, &r.overdue, &r.backend, &class, &r.lastError, &count, &r.attempts, &r.created, &latest}
	err := s.each(ctx, sql, fields, func() {
		j := q.job(&r)
		if class >= 0 {
			b.marks.classes[class].example.Merge(&j)
		}
		groups.add(job.Group{GroupKey: j.GroupKey(), Count: count, Attempts: j.Attempts, Oldest: j.Created, Blocker: j.Blocker, Example: j.Error})
		c.rows += count
		if r.status == statusRetrying || r.status == statusSubmitting || r.status == statusDeadLetter {
			c.worked = later(c.worked, moment(latest))
		}
	})
	c.groups = groups.list
	slices.SortFunc(c.groups, func(a, b job.Group) int { return cmp.Compare(b.Count, a.Count) })
	c.cost = time.Since(c.at)
	return c, err
}

// tally joins groups that have the same key.
type tally struct {
	list   []job.Group
	places map[job.GroupKey]int
}

func (t *tally) add(more job.Group) {
	at, seen := t.places[more.GroupKey]
	if !seen {
		if t.places == nil {
			t.places = map[job.GroupKey]int{}
		}
		t.places[more.GroupKey], t.list = len(t.list), append(t.list, more)
		return
	}
	group := &t.list[at]
	group.Count += more.Count
	group.Attempts += more.Attempts
	group.Oldest, group.CountedAt = job.Earliest(group.Oldest, more.Oldest), job.Earliest(group.CountedAt, more.CountedAt)
	group.Estimate = group.Estimate || more.Estimate
}

// aged returns the groups of a census that is out of date, made to add up to the present
// number of rows. Which groups gained or lost is a guess, so then all are estimates.
func (c *census) aged(rows int) []job.Group {
	groups, surplus := slices.Clone(c.groups), rows-c.rows
	for i := range groups {
		change := max(surplus, -groups[i].Count)
		groups[i].Count += change
		groups[i].CountedAt, groups[i].Estimate = c.at, rows != c.rows
		surplus -= change
	}
	return slices.DeleteFunc(groups, func(g job.Group) bool { return g.Count == 0 })
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
