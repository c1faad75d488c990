package store

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

// Commit implements port.Records.
func (s *Store) Commit(ctx context.Context, b port.Batch) (stale []job.Ref, err error) {
	if len(b.Updates)+len(b.Deletes)+len(b.Inserts)+len(b.Evidence)+len(b.Marks) == 0 && !b.Atomic() {
		return nil, nil
	}
	err = s.write(ctx, func(w *writer) error {
		stale, err = w.commit(&b)
		return err
	})
	switch {
	case errors.Is(err, port.ErrStale):
		if _, err := s.Commit(ctx, port.Batch{Evidence: b.Evidence}); err != nil {
			return nil, err
		}
		return stale, port.ErrStale
	case err != nil:
		return nil, err
	}
	return stale, nil
}

func (w *writer) commit(b *port.Batch) (stale []job.Ref, err error) {
	// Docs come first: they are what rival writers meet on, and the loser has then done least.
	if err := w.putDocs(b.Docs); err != nil {
		return nil, err
	}
	if stale, err = w.whereCurrent(b.Updates, w.update); err != nil {
		return nil, err
	}
	notDeleted, err := w.whereCurrent(b.Deletes, w.delete)
	if err != nil {
		return nil, err
	}
	notMarked, err := w.putMarks(b.Marks)
	if err != nil {
		return nil, err
	}
	if stale = slices.Concat(stale, notDeleted, notMarked); len(stale) > 0 && b.Atomic() {
		return stale, port.ErrStale
	}
	if _, err := w.admit(b.Inserts); err != nil {
		return nil, err
	}
	if err := w.reserve(b.Reserve); err != nil {
		return nil, err
	}
	return stale, w.keepEvidence(b.Evidence)
}

// move is a write to a job that was last seen at a place.
type move struct {
	from place
	to   *job.Record
}

// whereCurrent hands apply the records that are still at their version, and returns the others, in order.
// Nothing is locked in between, so apply checks each again as it writes.
func (w *writer) whereCurrent(records []job.Record, apply func([]move) ([]bool, error)) (stale []job.Ref, err error) {
	moves, unknown := w.places.recall(records)
	err = w.queryEach("SELECT "+placeColumns+byRef, tuplesOf(unknown, func(r *job.Record) tuple { return refTuple(r.Ref()) }), func(i int, r row) {
		if from := scanPlace(r); from.version == unknown[i].Version {
			moves = append(moves, move{from, unknown[i]})
		}
	})
	if err != nil {
		return nil, err
	}
	// One order for all writers avoids deadlocks. A second write to the same version is stale.
	slices.SortStableFunc(moves, func(a, b move) int { return cmp.Compare(a.from.seq, b.from.seq) })
	moves = slices.CompactFunc(moves, func(a, b move) bool { return a.from.seq == b.from.seq })
	written, err := apply(moves)
	if err != nil || len(moves) == len(records) && !slices.Contains(written, false) {
		return nil, err
	}
	applied := make(map[*job.Record]bool, len(moves))
	for i, m := range moves {
		applied[m.to] = written[i]
	}
	for i := range records {
		if !applied[&records[i]] {
			stale = append(stale, records[i].Ref())
		}
	}
	return stale, nil
}

// update leaves each move that it wrote starting from the job's new place.
func (w *writer) update(moves []move) ([]bool, error) {
	rows, arrivals := make([]tuple, len(moves)), make([]place, len(moves))
	for i, m := range moves {
		rows[i], arrivals[i] = w.jobRow(m.from.seq, m.from.version+1, m.to)
		rows[i] = append(rows[i], m.from.stamp)
	}
	written, err := w.changeEach(updateJob, rows)
	if err != nil {
		return nil, err
	}
	for i, m := range moves {
		if !written[i] {
			continue
		}
		w.tallies.leave(m.from)
		w.tallies.enter(arrivals[i])
		moves[i].from = arrivals[i]
		if m.to.State != m.from.state || int64(m.to.Tries) != m.from.tries {
			w.tallies.progress(m.to.Queue, w.now)
		}
		w.becameDue = w.becameDue || !m.to.Due.IsZero() && !m.to.Due.After(w.now)
	}
	return written, nil
}

func (w *writer) delete(moves []move) ([]bool, error) {
	deleted, err := w.changeEach("DELETE FROM jobs WHERE seq = $1 AND stamp = $2",
		tuplesOf(moves, func(m move) tuple { return tuple{m.from.seq, m.from.stamp} }))
	if err != nil {
		return nil, err
	}
	var emptied []tuple
	for i, m := range moves {
		if deleted[i] {
			w.tallies.leave(m.from)
			emptied = append(emptied, tuple{m.from.seq, none})
		}
	}
	return deleted, change(w, "UPDATE subjects SET fixed = $2, params = $2, payload = $2 WHERE seq = $1", emptied...)
}
