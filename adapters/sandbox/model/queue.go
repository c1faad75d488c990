package model

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/query"
)

// Queue is someone else's queue, in memory. It offers every action on every job. It is safe for concurrent use.
type Queue struct {
	Name  string
	Marks port.Marks // may be nil
	Batch int
	// OnApply, if set, stands between the gate and the write, which it may make or not.
	OnApply func(write func() []job.Outcome) []job.Outcome

	mu   sync.Mutex
	jobs []job.Job
	down bool
}

// Attached returns the queue as a console takes it.
func (q *Queue) Attached() port.Attached {
	return port.Attached{Name: q.Name, Kind: "model", Queue: q, Writer: q}
}

// Add puts in a job for the log, whose id is also its key. With no log, nothing can be asked about it.
func (q *Queue) Add(id string, state job.State, log *Log, at time.Time) {
	j := job.Job{Queue: q.Name, ID: job.ID(id), Version: "0", State: state, SourceState: string(state), Key: id, Created: at, Updated: at}
	if log != nil {
		j.Target, j.Subject = log.Name, &job.Subject{Kind: string(log.Style), Target: log.Name, Key: id, Pins: job.Pins{"log": log.Name}}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.jobs = append(q.jobs, j)
}

// SetDown makes every read fail, or work again.
func (q *Queue) SetDown(down bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.down = down
}

func (q *Queue) read(ctx context.Context) (query.Snapshot, error) {
	q.mu.Lock()
	jobs, down := slices.Clone(q.jobs), q.down
	q.mu.Unlock()
	if down {
		return nil, problem.Unreachable("%s is down", q.Name)
	}
	if q.Marks == nil {
		return jobs, nil
	}
	marks, err := q.Marks.Marks(ctx, q.Name)
	for i := range jobs {
		if mark, ok := marks[jobs[i].ID]; ok {
			mark.Merge(&jobs[i])
		}
	}
	return jobs, err
}

// Summary implements port.Reader.
func (q *Queue) Summary(ctx context.Context) (job.Summary, error) {
	jobs, err := q.read(ctx)
	return job.Summary{Groups: jobs.Groups()}, err
}

// List implements port.Reader.
func (q *Queue) List(ctx context.Context, l query.Listing) ([]query.Row, error) {
	jobs, err := q.read(ctx)
	return jobs.List(l), err
}

// Count implements port.Reader.
func (q *Queue) Count(ctx context.Context, f query.Filter, now time.Time) (int, error) {
	jobs, err := q.read(ctx)
	return jobs.Count(f, now), err
}

// Load implements port.Reader.
func (q *Queue) Load(ctx context.Context, ids []job.ID) []port.Result[job.Job] {
	jobs, err := q.read(ctx)
	if err != nil {
		return port.Fail[job.Job](len(ids), err)
	}
	results := port.Fail[job.Job](len(ids), port.ErrNotFound)
	for _, j := range jobs {
		if i := slices.Index(ids, j.ID); i >= 0 {
			results[i] = port.Result[job.Job]{Value: j}
		}
	}
	return results
}

// Offer keeps a readback's verdict out of the queue, and has a requeue read back first.
func (q *Queue) Offer(a job.Action, _ *job.Job) job.Offer {
	return job.Offer{Action: a, OursOnly: a == job.Readback, ReadFirst: a == job.Requeue}
}

// Terms implements port.Queue.
func (q *Queue) Terms(job.Action) job.Terms { return job.Terms{Batch: q.Batch} }

// Apply makes a requeued job wait, and deletes a job for any other action.
func (q *Queue) Apply(_ context.Context, op job.Op, changes []job.Change) []job.Outcome {
	write := func() []job.Outcome {
		q.mu.Lock()
		defer q.mu.Unlock()
		outcomes := make([]job.Outcome, len(changes))
		for n, change := range changes {
			outcomes[n].Result = job.Applied
			switch i := slices.IndexFunc(q.jobs, func(j job.Job) bool { return j.ID == change.Job.ID && j.Version == change.Job.Version }); {
			case i < 0:
				outcomes[n].Result = job.Changed
			case op.Action == job.Requeue:
				q.jobs[i].State, q.jobs[i].Version = job.Queued, q.jobs[i].Version+"+"
			default:
				q.jobs = slices.Delete(q.jobs, i, i+1)
			}
		}
		return outcomes
	}
	if q.OnApply != nil {
		return q.OnApply(write)
	}
	return write()
}
