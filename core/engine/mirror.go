package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
)

// mirror returns the route that can take this one's jobs at the moment, or nil.
func (r *route) mirror() *route {
	i := slices.IndexFunc(r.engine.routes, func(other *route) bool { return other.Name == r.Mirror })
	if i < 0 || r.engine.routes[i].breaker.state(r.engine.Store.Now()) == port.Open {
		return nil
	}
	return r.engine.routes[i]
}

// failOver moves due jobs to the mirror. A job in doubt stays, as does one that the mirror cannot take or already has.
func (r *route) failOver(ctx context.Context, due port.Due) (int, error) {
	store, mirror := r.engine.Store, r.mirror()
	if mirror == nil {
		return 0, nil
	}
	records, err := store.Claim(ctx, due, func(record *job.Record, now time.Time) { record.Due = now.Add(r.Breaker.Open) })
	if err != nil {
		return 0, err
	}
	for _, record := range records {
		now := store.Now()
		there, err := native.Freeze(mirror.Target, job.Submission{Payload: record.Subject.Payload, Params: record.Subject.Params}, now)
		if record.InDoubt() || err != nil {
			continue
		}
		there.Subject.Attempts = record.Subject.Attempts
		record.Subject, record.Fields = there.Subject, slices.Clip(record.Fields).With("failed over from", r.Name)
		record.Requeue(now)
		// One by one, since a key that the mirror already has would fail a whole batch.
		_, err = store.Commit(ctx, port.Batch{Updates: []job.Record{record}, Reserve: map[job.ID]job.ID{there.ID: record.ID}})
		if err != nil && !errors.Is(err, port.ErrStale) {
			return 0, err
		}
	}
	return len(records), nil
}
