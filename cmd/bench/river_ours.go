package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/indoubt/indoubt/adapters/store"
	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/engine"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
)

// riverPayloads returns distinct text that does not compress, the same in each run.
func riverPayloads(seed, count, size int) [][]byte {
	source := rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, seed)))
	payloads, raw := make([][]byte, count), make([]byte, size/4*3)
	for i := range payloads {
		_, _ = source.Read(raw) // it never fails
		payloads[i] = base64.StdEncoding.AppendEncode(nil, raw)
	}
	return payloads
}

// riverTarget takes every job at once, and answers with a receipt that names it.
type riverTarget struct{ effects atomic.Int64 }

func (*riverTarget) Freeze(s job.Submission) (job.Subject, error) {
	digest := sha256.Sum256(s.Payload)
	return job.Subject{Key: hex.EncodeToString(digest[:]), Payload: s.Payload}, nil
}

func (t *riverTarget) Send(_ context.Context, subjects []job.Subject) []job.Reply {
	t.effects.Add(int64(len(subjects)))
	replies := make([]job.Reply, len(subjects))
	for i := range subjects {
		replies[i] = job.Reply{Fate: job.Accepted, Evidence: []job.Evidence{{Basis: "receipt", Body: []byte(subjects[i].Key)}}}
	}
	return replies
}

func (*riverTarget) Fetch(_ context.Context, inquiries []port.Inquiry) []port.Result[[]job.Evidence] {
	return port.Fail[[]job.Evidence](len(inquiries), errors.New("it keeps no receipts"))
}

func (*riverTarget) Verify(s job.Subject, evidence []job.Evidence) job.Verdict {
	if len(evidence) == 0 || !bytes.Equal(evidence[0].Body, []byte(s.Key)) {
		return job.Verdict{Conclusion: job.Unproven, Outcome: job.OutcomeMismatch}
	}
	return job.Verdict{Conclusion: job.Landed, Outcome: job.OutcomeVerified, Basis: evidence[0].Basis}
}

// riverOurs is our store under the real console, gate and engine.
type riverOurs struct {
	*store.Store
	target  riverTarget
	targets port.Targets
	console *console.Console
}

const riverTargetName = "instant"

func riverOpenOurs(ctx context.Context, o store.Options) (riverContender, error) {
	s, err := store.Open(ctx, o)
	if err != nil {
		return nil, err
	}
	us := &riverOurs{Store: s}
	us.targets.All = []*port.Target{{
		Name: riverTargetName, Kind: riverTargetName, Prover: &us.target, Freezer: &us.target, Sender: &us.target,
		Retry: job.DefaultRetry, Breaker: port.DefaultBreaker, Batch: riverInFlight / 2, Timeout: time.Minute,
	}}
	us.console = console.NewSystem(console.Options{Store: s, Targets: us.targets}).Console(console.Session{Actor: job.Actor{Name: "bench", Role: job.Admin}})
	return us, nil
}

func (us *riverOurs) enqueue(ctx context.Context, payloads [][]byte) error {
	items := make([]native.Item, len(payloads))
	for i, payload := range payloads {
		items[i].Payload = payload
	}
	receipts, err := us.console.Enqueue(ctx, riverTargetName, items)
	for _, receipt := range receipts {
		if !receipt.Created {
			return fmt.Errorf("a job was not created: %w", receipt.Err)
		}
	}
	return err
}

func (us *riverOurs) drain(ctx context.Context, jobs int) (time.Duration, error) {
	ctx, stop := context.WithTimeout(ctx, 10*time.Minute)
	defer stop()
	var (
		done atomic.Int64
		took time.Duration
	)
	start := time.Now()
	err := engine.New(engine.Options{Store: us.Store, Targets: us.targets, Hooks: engine.Hooks{Moved: func(r *job.Record) {
		if r.State == job.Done && done.Add(1) == int64(jobs) {
			took = time.Since(start)
			stop()
		}
	}}}).Run(ctx)
	return took, errors.Join(err, expectCount("effects", int(us.target.effects.Load()), jobs), us.expect(context.WithoutCancel(ctx), job.Done, jobs))
}

func (us *riverOurs) expect(ctx context.Context, state job.State, jobs int) error {
	summary, err := us.Jobs(job.NativeQueue).Summary(ctx)
	return errors.Join(err, expectCount(string(state)+" jobs", summary.Count(state), jobs))
}

func (us *riverOurs) fill(ctx context.Context, jobs int) error {
	const atOnce = 100_000
	for made := 0; made < jobs; made += atOnce {
		if err := us.enqueue(ctx, riverPayloads(made, min(atOnce, jobs-made), 32)); err != nil {
			return err
		}
	}
	return nil
}

func (us *riverOurs) glance(ctx context.Context, jobs int) error {
	page, err := us.console.Page(ctx, nil, query.Order{}, nil, riverPage)
	return errors.Join(err, expectCount("rows", len(page.Rows), min(jobs, riverPage)), us.expect(ctx, job.Queued, jobs))
}

func (us *riverOurs) exhaust(ctx context.Context) error {
	for {
		stopped, err := us.Claim(ctx, port.Due{States: []job.State{job.Queued}, Limit: riverBatch}, func(r *job.Record, now time.Time) {
			r.WriteAhead("bench", nil, 0, now)
			r.Tries = r.MaxAttempts
			r.Answer(job.Reply{Fate: job.NotSent, Err: errors.New("connection refused")}, job.DefaultRetry, now)
		})
		if len(stopped) == 0 {
			return err
		}
	}
}

func (us *riverOurs) requeue(ctx context.Context, jobs int) error {
	plan, err := us.console.Plan(ctx, action.Request{Action: job.Requeue, Filter: query.Filter{}.WithStates(job.Dead)})
	if err != nil {
		return err
	}
	report, err := us.console.Apply(ctx, plan, action.Confirmation{}, nil)
	return errors.Join(err, expectCount("applied", report.Counts()[job.Applied], jobs), us.expect(ctx, job.Queued, jobs))
}
