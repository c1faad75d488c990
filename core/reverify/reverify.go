// Package reverify takes a fresh look at a sample of the jobs that are said to have landed.
package reverify

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/queues"
	"github.com/indoubt/indoubt/core/reconcile"
)

// Policy says what a run covers.
type Policy struct {
	Schedule   string        // cron, in UTC; empty turns scheduled runs off
	MaxEntries int           // per run
	SampleRate float64       // of the eligible jobs, rounded up
	Lookback   time.Duration // since the job landed; zero is no bound
	MaxSkew    time.Duration // between the job's own lifetime and the log's time for it
	Offline    bool          // use stored proofs only
	Scope      query.Filter  `toml:"-"` // narrows one run
	// Mark has the run record its proofs on attached jobs, which then no longer read as claims. Scheduled
	// runs do not: marks are held in memory and never deleted, so they must not grow by themselves.
	Mark bool `toml:"-"`
}

// DefaultPolicy checks a tenth of the last 90 days, up to 1,000 entries, daily at 03:00 UTC.
var DefaultPolicy = Policy{Schedule: "0 3 * * *", MaxEntries: 1000, SampleRate: 0.1, Lookback: 90 * 24 * time.Hour, MaxSkew: 5 * time.Minute}

// Report is what a run found.
type Report struct {
	Started  time.Time     `json:"started"`
	Duration time.Duration `json:"duration_ns"`
	Offline  bool          `json:"offline,omitempty"`
	Eligible int           `json:"eligible"`
	Verified int           `json:"verified"`
	Skipped  int           `json:"skipped"` // no stored proof while offline, or no answer from the target
	// Unreachable counts those that were skipped because the target did not answer.
	Unreachable int `json:"unreachable"`
	// RootChecks counts the entries whose log was checked for consistency with stored heads.
	RootChecks int `json:"root_checks"`
	// Failures are also raised as findings. Each code is a verdict's outcome.
	Failures []job.Finding `json:"failures"`
	// EntryTimes holds, for each entry, its share of its batch's time.
	EntryTimes []time.Duration `json:"-"`
}

// Verifier runs verifications.
type Verifier struct {
	Store   port.Store
	Targets port.Targets
	Queues  *queues.Set
	// Observe, if set, is told of every run, with its error if it failed.
	Observe func(Report, error)
}

// Run verifies one sample. A queue that cannot be read is an error, and the others are still covered.
func (v *Verifier) Run(ctx context.Context, p Policy) (Report, error) {
	started := time.Now()
	report := Report{Started: v.Store.Now(), Offline: p.Offline}
	sample, err := v.sample(ctx, p, &report)
	for group, ids := range sample {
		for some := range slices.Chunk(ids, 100) {
			if failure := v.verify(ctx, p, group, some, &report); failure != nil {
				err = errors.Join(err, queues.Failure{Queue: group.queue, Err: failure})
				break
			}
		}
	}
	report.Duration = time.Since(started)
	if v.Observe != nil {
		v.Observe(report, err)
	}
	return report, err
}

type group struct{ queue, target string }

// sample draws from the eligible jobs by reservoir, so that memory is bounded by the cap.
func (v *Verifier) sample(ctx context.Context, p Policy, report *Report) (map[group][]job.ID, error) {
	var names []string
	for _, target := range v.Targets.All {
		if _, ok := target.Prover.(port.Rechecker); ok {
			names = append(names, target.Name)
		}
	}
	if len(names) == 0 {
		return nil, nil
	}
	eligible := p.Scope.WithStates(job.Done).With(query.Target, names...)
	if p.Lookback > 0 {
		eligible = eligible.WithTime(query.Idle, query.Less, p.Lookback)
	}
	type pick struct {
		group
		id job.ID
	}
	var picks []pick
	var unread error
	for j, err := range v.Queues.Each(ctx, eligible, query.Order{}, report.Started) {
		if err != nil {
			unread = errors.Join(unread, err)
			continue
		}
		report.Eligible++
		if drawn := (pick{group{j.Queue, j.Target}, j.ID}); len(picks) < p.MaxEntries {
			picks = append(picks, drawn)
		} else if i := rand.IntN(report.Eligible); i < len(picks) {
			picks[i] = drawn
		}
	}
	rand.Shuffle(len(picks), func(a, b int) { picks[a], picks[b] = picks[b], picks[a] })
	sample := map[group][]job.ID{}
	const slack = 1e-9 // so that 7% of 100 is not rounded up from 7.000000000000001
	share := int(math.Ceil(float64(report.Eligible)*p.SampleRate - slack))
	for _, picked := range picks[:min(len(picks), max(share, 0))] {
		sample[picked.group] = append(sample[picked.group], picked.id)
	}
	return sample, unread
}

func (v *Verifier) verify(ctx context.Context, p Policy, g group, ids []job.ID, report *Report) error {
	started := time.Now()
	reconciler := reconcile.Reconciler{Store: v.Store, Targets: v.Targets}
	marks, err := v.Store.Marks(ctx, g.queue) // before the jobs, so that a repin in between makes our own mark stale
	if err != nil {
		return err
	}
	var unread error
	var jobs []job.Job
	var cases []*reconcile.Case
	for _, loaded := range v.Queues.Source(g.queue, false).Queue.Load(ctx, ids) {
		if loaded.Err != nil && !errors.Is(loaded.Err, port.ErrNotFound) {
			unread = loaded.Err
		}
		if loaded.Value.Subject == nil {
			report.Skipped++
			continue
		}
		jobs, cases = append(jobs, loaded.Value), append(cases, &reconcile.Case{Ref: loaded.Value.Ref(), Subject: loaded.Value.Subject})
	}
	if err := reconciler.Read(ctx, cases, reconcile.Reach{Offline: true}); err != nil {
		return err
	}
	// A stored proof that no longer verifies is a failure, whatever the target says today.
	var sound []*reconcile.Case
	proven := make([]bool, len(cases))
	for i, c := range cases {
		if proven[i] = c.Verdict.Is(job.Landed); proven[i] || !jobs[i].Verdict.Is(job.Landed) {
			sound = append(sound, c)
		}
	}
	if !p.Offline && len(sound) > 0 {
		v.recheck(ctx, v.Targets.Named(g.target), sound, report)
		if err := reconciler.CrossCheck(ctx, sound); err != nil {
			return err
		}
	}
	settlement := native.Settlement{Store: v.Store}
	for i, c := range cases {
		report.EntryTimes = append(report.EntryTimes, time.Since(started)/time.Duration(len(cases)))
		finding, failed := judge(p, &jobs[i], c, report)
		landed := c.Verdict.Is(job.Landed)
		if failed || landed && !proven[i] { // a first proof is what later runs check consistency against
			settlement.Batch.Evidence = append(settlement.Batch.Evidence, c.Unarchived()...)
		}
		switch {
		case failed:
			report.Failures = append(report.Failures, finding)
			settlement.Raise(finding)
		case p.Mark && landed && g.queue != job.NativeQueue && !jobs[i].Verdict.Is(job.Landed):
			mark := marks[c.Ref.ID]
			mark.Queue, mark.ID, mark.Verdict = g.queue, c.Ref.ID, c.Verdict.Brief()
			settlement.Batch.Marks = append(settlement.Batch.Marks, mark)
		}
	}
	_, err = settlement.Commit(ctx)
	return errors.Join(unread, err)
}

func (v *Verifier) recheck(ctx context.Context, target *port.Target, cases []*reconcile.Case, report *Report) {
	inquiries := make([]port.Inquiry, len(cases))
	for i, c := range cases {
		inquiries[i] = c.Inquiry()
	}
	for i, answer := range target.Prover.(port.Rechecker).Recheck(ctx, inquiries) {
		c := cases[i]
		if answer.Err != nil {
			c.Verdict = job.Verdict{Conclusion: job.Unproven, Outcome: job.OutcomeUnreachable}
			continue
		}
		if len(c.Verdict.Heads) > 0 {
			report.RootChecks++
		}
		c.Verdict = answer.Value.Verdict
		c.Verdict.At = v.Store.Now()
		c.Add(job.FromTarget, c.Verdict.At, answer.Value.Evidence)
	}
}

func judge(p Policy, j *job.Job, c *reconcile.Case, report *Report) (_ job.Finding, failed bool) {
	verdict := &c.Verdict
	switch skew := skew(j, verdict.LoggedAt); {
	case verdict.Is(job.Landed) && skew > p.MaxSkew:
		summary := fmt.Sprintf("The log's time for it is %s outside the job's own lifetime.", skew.Round(time.Second))
		return job.NewFinding(c.Ref, job.OutcomeTimeSkew, summary, report.Started), true
	case verdict.Is(job.Landed):
		report.Verified++
	case verdict.Unanswered():
		report.Skipped++
		report.Unreachable++
	case verdict.Is(job.Pending), p.Offline && !j.Verdict.Is(job.Landed) && !verdict.Is(job.Conflict):
		report.Skipped++
	default:
		return job.NewFinding(c.Ref, verdict.Outcome, "Re-verification failed: "+verdict.Summary, report.Started), true
	}
	return job.Finding{}, false
}

// skew is how far the log's time lies outside the job's lifetime. A job that
// waited out an outage is logged long after it was made, which is no fault.
func skew(j *job.Job, logged time.Time) time.Duration {
	if logged.IsZero() || j.Created.IsZero() || j.Updated.IsZero() {
		return 0
	}
	return max(j.Created.Sub(logged), logged.Sub(j.Updated), 0)
}
