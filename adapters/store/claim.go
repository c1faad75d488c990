package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

// The second condition lets the planners see that the partial index applies.
const inLane = "WHERE j.lane = $1 AND j.lane <> 0"

// Claim implements port.Records.
func (s *Store) Claim(ctx context.Context, due port.Due, edit func(r *job.Record, now time.Time)) (claimed []job.Record, err error) {
	var moves []move
	err = s.write(ctx, func(w *writer) error {
		found, err := w.lockDue(due)
		if err != nil {
			return err
		}
		claimed = make([]job.Record, len(found))
		moves = make([]move, len(found))
		for i, f := range found {
			claimed[i] = f.record
			edit(&claimed[i], w.now)
			claimed[i].Version = f.version + 1
			moves[i] = move{f.place, &claimed[i]}
		}
		_, err = w.update(moves)
		w.becameDue = false // the caller has them in hand
		return err
	})
	if err != nil {
		return nil, err
	}
	s.places.remember(moves)
	return claimed, nil
}

type dueJob struct {
	place
	record job.Record
}

func (w *writer) lockDue(due port.Due) ([]*dueJob, error) {
	lanes, err := lanesOf(w, due)
	if err != nil {
		return nil, err
	}
	limit := max(due.Limit, 0)
	var (
		found      []*dueJob
		unreadable []tuple
	)
	err = w.queryEach("SELECT "+wholeColumns+joined+inLane+" AND j.due <= $2 ORDER BY j.due, j.seq LIMIT $3 FOR UPDATE OF j SKIP LOCKED",
		tuplesOf(lanes, func(lane int64) tuple { return tuple{lane, w.now.UnixMilli(), int64(limit)} }),
		func(_ int, r row) {
			if f := (&dueJob{place: scanPlace(r)}); scanWhole(r, &f.record) {
				found = append(found, f)
			} else {
				unreadable = append(unreadable, tuple{f.seq})
			}
		})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(found, func(a, b *dueJob) int { return cmp.Or(a.record.Due.Compare(b.record.Due), cmp.Compare(a.seq, b.seq)) })
	// A damaged record is never sent, and must not stand in the way of the others.
	return found[:min(len(found), limit)], change(w, "UPDATE jobs SET lane = 0 WHERE seq = $1", unreadable...)
}

// NextDue implements port.Records.
func (s *Store) NextDue(ctx context.Context, due port.Due) (next time.Time, err error) {
	err = s.read(ctx, peek, func(tx session) error {
		lanes, err := lanesOf(tx, due)
		if err != nil {
			return err
		}
		return tx.queryEach("SELECT j.due FROM jobs j "+inLane+" ORDER BY j.due LIMIT 1",
			tuplesOf(lanes, func(lane int64) tuple { return tuple{lane} }),
			func(_ int, r row) {
				if at := timeAt(r.int(0)); next.IsZero() || at.Before(next) {
					next = at
				}
			})
	})
	return next, err
}

// lanesOf returns the lanes that may hold such jobs. With no states given, any state will do.
func lanesOf(tx session, due port.Due) ([]int64, error) {
	var lanes []int64
	states := due.States
	if len(states) == 0 {
		states = job.States
	}
	if due.Target != "" {
		for _, state := range states {
			lanes = append(lanes, laneOf(due.Kept, state, due.Target))
		}
	} else {
		c, err := takeCensus(tx)
		if err != nil {
			return nil, err
		}
		for _, g := range c.groups {
			if slices.Contains(states, g.State) {
				lanes = append(lanes, laneOf(due.Kept, g.State, g.Target))
			}
		}
	}
	slices.Sort(lanes)
	return slices.Compact(lanes), nil
}
