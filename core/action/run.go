package action

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// run is one plan being applied.
type run struct {
	gate         *Gate
	plan         *Plan
	confirmation Confirmation
	report       *Report
	status       job.Run
	doc          port.Doc
}

func (r *run) entry(phase Phase, summary string) Entry {
	return Entry{Phase: phase, Run: r.status.ID, Action: r.plan.Action, Reason: r.confirmation.Reason, Summary: summary}
}

// begin records the intent. If the connection drops after it, the trail shows a run with no end.
func (r *run) begin(ctx context.Context) (err error) {
	g, total, now := r.gate, r.plan.applicable(), r.gate.Store.Now()
	r.status = job.Run{ID: strings.ToLower(rand.Text()[:10]), Action: r.plan.Action, Started: now}
	r.doc = port.Doc{Kind: port.KindRun, Key: r.status.ID}
	if r.plan.Follows != nil {
		if err := r.takeOver(ctx); err != nil {
			return err
		}
	}
	r.status.Actor, r.status.Reason, r.status.Status, r.status.Done, r.status.Total = g.Actor, r.confirmation.Reason, job.Running, 0, total
	entry := r.entry(PhaseIntent, fmt.Sprintf("applies to %s of %s selected", text.Number(total), text.Number(len(r.plan.Items))))
	entry.Plan = r.plan
	for _, url := range r.confirmation.Allow {
		entry.Allowed = append(entry.Allowed, text.Safe(url))
	}
	if g.needsApproval(r.plan) && !r.status.Approved {
		entry.Phase, r.status.Status, r.report.Proposed = PhaseProposed, job.AwaitingApproval, true
	}
	if r.status.PlanSeq, err = g.record(ctx, entry); err != nil {
		return err
	}
	r.report.Run, r.report.Untouched = r.status.ID, total
	return r.save(ctx)
}

// save publishes the run's status. It fails once someone else has taken the run over.
func (r *run) save(ctx context.Context) error {
	r.status.Seen = r.gate.Store.Now()
	doc := r.doc.With(r.status)
	_, err := r.gate.Store.Commit(ctx, port.Batch{Docs: []port.Doc{doc}})
	if errors.Is(err, port.ErrStale) {
		return problem.Refused("another operator has taken over or withdrawn run %s", r.status.ID)
	}
	if err != nil { // it may have been written all the same
		if stored, failure := r.gate.Store.Docs(ctx, doc.Kind, doc.Key); failure != nil || !bytes.Equal(stored[0].Body, doc.Body) {
			return err
		}
	}
	r.doc.Version++
	return nil
}

func (r *run) work(ctx context.Context, progress func(Progress)) error {
	started, counts := time.Now(), map[job.Result]int{}
	limiter, most := rate.NewLimiter(rate.Inf, 0), MaxPlan
	if perSecond := r.confirmation.Rate; perSecond > 0 {
		most = int(min(max(perSecond/4, 1), MaxPlan)) // a few batches a second, rather than one burst
		limiter = rate.NewLimiter(rate.Limit(perSecond), most)
	}
	down := map[*port.Attached]bool{}
	for _, b := range r.batches(most) {
		if down[b.source] {
			continue // its jobs are left for whoever continues the run
		}
		outcomes, err := r.attend(ctx, b, limiter)
		if err != nil && ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		// The writes have happened, so their record is owed even if the operator has gone.
		if err := r.account(context.WithoutCancel(ctx), outcomes); err != nil {
			return err
		}
		down[b.source] = !slices.ContainsFunc(outcomes, JobOutcome.reached)
		if progress != nil {
			for _, outcome := range outcomes {
				counts[outcome.Result]++
			}
			left := time.Duration(float64(time.Since(started)) / float64(r.status.Done) * float64(r.report.Untouched))
			progress(Progress{Done: r.status.Done, Total: r.status.Total, Counts: maps.Clone(counts), Left: left})
		}
	}
	return nil
}

// attend applies a batch in its turn. However long that takes, others see that the run is alive.
func (r *run) attend(ctx context.Context, b *batch, limiter *rate.Limiter) ([]JobOutcome, error) {
	var beating sync.WaitGroup
	done := make(chan struct{})
	defer func() { close(done); beating.Wait() }()
	beating.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(job.RunSilence / 4):
				_ = r.save(context.WithoutCancel(ctx)) // the save after the batch meets any fault that lasts
			}
		}
	})
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(limiter.ReserveN(time.Now(), len(b.items)).Delay()):
		return b.apply(ctx)
	}
}

// batches splits the applicable items by source, as each source wants them, and at most so many at once.
func (r *run) batches(most int) []*batch {
	var batches []*batch
	open, sizes := map[*port.Attached]*batch{}, map[*port.Attached]int{}
	for _, item := range r.plan.Applicable() {
		source := r.gate.Queues.Source(item.Queue, item.Kept)
		b := open[source]
		if b == nil || len(b.items) == sizes[source] {
			b = &batch{run: r, source: source}
			sizes[source] = min(cmp.Or(source.Queue.Terms(r.plan.Action).Batch, most), most)
			open[source], batches = b, append(batches, b)
		}
		b.items = append(b.items, item)
	}
	return batches
}

func (r *run) account(ctx context.Context, outcomes []JobOutcome) error {
	r.report.Outcomes = append(r.report.Outcomes, outcomes...)
	r.report.Untouched -= len(outcomes)
	r.status.Done += len(outcomes)
	entry := r.entry(PhaseOutcomes, (&Report{Outcomes: outcomes}).Summary())
	entry.Outcomes = outcomes
	if _, err := r.gate.record(ctx, entry); err != nil || r.report.Untouched == 0 {
		return err
	}
	return r.save(ctx)
}

// end records how the run ended, with the failure that stopped it if there was one.
func (r *run) end(ctx context.Context, failure error) error {
	summary := r.report.Summary()
	if r.report.Untouched > 0 {
		summary = "stopped: " + summary
	}
	if failure != nil {
		summary += "; " + text.Error(failure)
	}
	if _, err := r.gate.record(ctx, r.entry(PhaseEnd, summary)); err != nil {
		return err
	}
	if r.report.Untouched > 0 {
		r.status.Status = job.Interrupted
		return r.save(ctx)
	}
	if err := r.gate.remove(ctx, r.doc); !errors.Is(err, port.ErrStale) { // whoever has taken it over ends it
		return err
	}
	return nil
}
