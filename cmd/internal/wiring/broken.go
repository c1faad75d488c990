package wiring

import (
	"context"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/text"
)

// brokenQueue stands for a queue whose settings are unusable. Every read says why.
type brokenQueue struct{ err error }

func (b brokenQueue) Summary(context.Context) (job.Summary, error) { return job.Summary{}, b.err }

func (b brokenQueue) List(context.Context, query.Listing) ([]query.Row, error) { return nil, b.err }

func (b brokenQueue) Count(context.Context, query.Filter, time.Time) (int, error) { return 0, b.err }

func (b brokenQueue) Load(_ context.Context, ids []job.ID) []port.Result[job.Job] {
	return port.Fail[job.Job](len(ids), b.err)
}

func (brokenQueue) Offer(a job.Action, _ *job.Job) job.Offer {
	return job.Refuse(a, "The queue's settings are unusable.")
}

func (brokenQueue) Terms(job.Action) job.Terms { return job.Terms{} }

func (brokenQueue) Apply(_ context.Context, _ job.Op, changes []job.Change) []job.Outcome {
	return make([]job.Outcome, len(changes))
}

func (b brokenQueue) Examine(context.Context) []job.Check {
	return []job.Check{{Name: "settings", Status: job.Failed, Detail: text.Error(b.err), Fix: "Correct the queue's section, or its --attach."}}
}

func (brokenQueue) Close() error { return nil }
