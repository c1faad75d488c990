package stella

import (
	"context"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

const (
	// A refresh waits for the count of a small table, and for that of a small part which has changed.
	smallTable, smallPart = 5000, 300
	// Between the counts of a larger part the database rests for a multiple of what
	// one costs: briefly if the part is known to have changed, and else for long.
	shortRest, longRest = 10, 100
	// minReuse is the life of a census whose stamp has not moved. It ends because a stamp can miss a change.
	minReuse = time.Minute
)

// part is a set of statuses with its latest census. The overview's lock guards it.
type part struct {
	latest   *census
	counting chan port.Result[*census] // nil unless a count has started and has not been collected
	started  time.Time
}

// survey is a part as one refresh finds it.
type survey struct {
	*part
	where   string
	indexed bool // if not, a census scans the whole table, and nothing shows whether it is out of date
	basis   basis
	small   bool // the whole table is
}

// awaited reports whether the refresh needs a new census, or can have one cheaply.
func (s survey) awaited() bool {
	if s.latest == nil || s.small {
		return true
	}
	return s.indexed && s.latest.basis != s.basis && (s.basis.stamp.rows <= smallPart || s.latest.rows == 0)
}

// due reports whether the database has rested long enough for another count.
func (s survey) due() bool {
	rest := longRest * s.latest.cost
	if s.latest.basis != s.basis {
		rest = shortRest * s.latest.cost
	} else if s.indexed {
		rest = max(rest, minReuse)
	}
	return time.Since(s.started) > rest
}

// startCount lets the count outlive the refresh, so that one which takes longer than a poll may is not begun over and over.
func (q *Queue) startCount(s survey) {
	if s.counting != nil {
		return
	}
	result := make(chan port.Result[*census], 1)
	s.counting, s.started = result, time.Now()
	q.background.Go(func() {
		fresh, err := q.takeCensus(q.lifetime, s.where, s.basis)
		result <- port.Result[*census]{Value: fresh, Err: err}
	})
}

// groups collects a count that has ended or is awaited. If one that is not
// awaited fails, the census before it stays, and shows its age.
func (s survey) groups(ctx context.Context) ([]job.Group, error) {
	if awaited := s.awaited(); awaited || len(s.counting) > 0 {
		select {
		case <-ctx.Done():
			return nil, problem.Unreachable("PostgreSQL is still counting the rows of %s", table)
		case counted := <-s.counting:
			if s.counting = nil; counted.Err == nil {
				s.latest = counted.Value
			} else if awaited {
				return nil, counted.Err
			}
		}
		if awaited && s.latest.basis == s.basis {
			return s.latest.groups, nil
		}
	}
	switch {
	case !s.indexed:
		return s.latest.aged(s.latest.rows), nil
	case s.latest.basis == s.basis:
		return s.latest.groups, nil
	}
	return s.latest.aged(s.basis.stamp.rows), nil
}
