package dkg

import (
	"context"
	"fmt"
	"maps"

	"github.com/indoubt/indoubt/core/job"
)

// purge handles each status on its own, since the daemon's bulk clear takes nothing else.
func (q *Queue) purge(ctx context.Context, changes []job.Change, outcomes []job.Outcome) {
	defer q.recount.Store(true)
	places := map[string][]int{}
	for i := range changes {
		places[changes[i].Job.SourceState] = append(places[changes[i].Job.SourceState], i)
	}
	for status, indexes := range places {
		some, results := make([]job.Change, len(indexes)), make([]job.Outcome, len(indexes))
		for n, i := range indexes {
			some[n] = changes[i]
		}
		if q.bulkTakesExactly(ctx, status, some) {
			q.clearAll(ctx, status, some, results)
		} else {
			q.applyEach(ctx, job.Purge, some, results)
		}
		for n, i := range indexes {
			outcomes[i] = results[n]
		}
	}
}

// bulkTakesExactly reports whether clearing the status would remove the planned jobs, as planned, and no other.
func (q *Queue) bulkTakesExactly(ctx context.Context, status string, changes []job.Change) bool {
	if status != statusFinalized && status != statusFailed {
		return false
	}
	planned, swept := map[job.ID]job.Version{}, map[job.ID]job.Version{}
	for i := range changes {
		planned[changes[i].Job.ID] = changes[i].Job.Version
	}
	n, understood := q.knownNode(), true
	err := q.client.list(ctx, status, func(r *record, _ []byte) {
		// The oldest daemons know no hold, and would sweep a held job along.
		understood = understood && r.fault == "" && (r.state() != job.Held || n.retriesByID())
		if r.state() != job.Held {
			swept[job.ID(r.ID)] = versionOf(r.version())
		}
	})
	return err == nil && understood && maps.Equal(planned, swept)
}

// clearAll judges by listing again, since the reply names no job and newer daemons keep some.
func (q *Queue) clearAll(ctx context.Context, status string, changes []job.Change, outcomes []job.Outcome) {
	var reply struct {
		Cleared int `json:"cleared"`
	}
	lost := q.client.post(ctx, publisherPath+"clear", map[string]any{"status": status}, &reply)
	if hadNoEffect(lost) {
		for i := range outcomes {
			outcomes[i] = notDone(lost)
		}
		return
	}
	left := map[job.ID]bool{}
	if q.client.list(ctx, status, func(r *record, _ []byte) { left[job.ID(r.ID)] = true }) != nil {
		return
	}
	gone := job.Outcome{Result: job.Applied}
	if extra := reply.Cleared - len(changes); extra > 0 {
		gone.Note = fmt.Sprintf("The bulk clear also removed %d that had just ended.", extra)
	}
	for i := range changes {
		if !left[changes[i].Job.ID] {
			outcomes[i] = gone
		} else if lost == nil {
			outcomes[i] = job.Outcome{Result: job.Refused, Note: "The daemon's bulk clear kept it."}
		}
	}
}
