package native

import (
	"context"
	"errors"
	"slices"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

// loadBatch bounds how many payloads States holds at once.
const loadBatch = 250

// States returns where each of the jobs stands. One that is no longer stored is left out.
func (q *Queue) States(ctx context.Context, ids []job.ID) (map[job.ID]job.State, error) {
	states := make(map[job.ID]job.State, len(ids))
	for some := range slices.Chunk(ids, loadBatch) {
		for i, loaded := range q.Load(ctx, some) {
			if loaded.Err == nil {
				states[some[i]] = loaded.Value.State
			} else if !errors.Is(loaded.Err, port.ErrNotFound) {
				return nil, loaded.Err
			}
		}
	}
	return states, nil
}

// Stopped refuses an item that repeats a job which will not be sent, and is not known to be done.
// A job that is no longer stored has the zero state.
func Stopped(id job.ID, state job.State) error {
	const supersede = "an admin can use `indoubt enqueue --supersede %s`"
	switch short := id.Short(); state {
	case job.Dead:
		return problem.Refused("it is already job %s, which is dead", short).Then("`indoubt requeue %s` sends it again", short)
	case job.Cancelled:
		return problem.Refused("it is already job %s, which is cancelled", short).Then("to send it after all, "+supersede, short)
	case job.Abandoned:
		return problem.Refused("it is already job %s, which is abandoned and may have landed", short).Then("to risk a second effect, "+supersede, short)
	case "":
		return problem.Refused("it was job %s, which has been purged or swept and may have landed", short).Then("to risk a second effect, "+supersede, short)
	}
	return nil
}
