package console

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/queues"
	"github.com/indoubt/indoubt/core/watch"
)

// Console is one operator's way to read and act. It is safe for concurrent use.
// Only Info, Now, Snapshot, Offers and Focus never wait for I/O. What it returns
// may be shared and must not be modified, and its text is not yet safe for a terminal.
type Console struct {
	system *System
	gate   *action.Gate
}

// Info is what does not change during a session.
type Info struct {
	Name       string
	Production bool
	Actor      job.Actor
	ReadOnly   bool
	Poll       time.Duration
}

// Info describes the session.
func (c *Console) Info() Info {
	o := c.system.options
	return Info{Name: o.Name, Production: o.Production, Actor: c.gate.Actor, ReadOnly: c.gate.ReadOnly, Poll: c.system.watcher.Interval}
}

// Now is the store's clock, against which ages are taken.
func (c *Console) Now() time.Time { return c.gate.Store.Now() }

// Snapshot is the latest that System.Watch has read.
func (c *Console) Snapshot() *watch.Snapshot { return c.system.watcher.Snapshot() }

// Updates signals whenever there is a new snapshot, and closes when ctx ends.
func (c *Console) Updates(ctx context.Context) <-chan struct{} { return c.system.watcher.Updates(ctx) }

// Status returns a fresh snapshot, whether or not System.Watch is running.
func (c *Console) Status(ctx context.Context) *watch.Snapshot {
	if s := c.Snapshot(); c.system.reads.enabled.Load() && !slices.ContainsFunc(s.Queues, func(q watch.Queue) bool { return q.ReadAt.IsZero() && !q.Stale }) {
		return s
	}
	return c.system.watcher.Poll(ctx)
}

// Team reads workers, findings, runs and pauses, without asking any queue or target.
func (c *Console) Team(ctx context.Context) (watch.Team, error) {
	return c.system.watcher.ReadTeam(ctx)
}

// ParseFilter reads a filter, and checks the queues that it names.
func (c *Console) ParseFilter(input string) (query.Filter, error) {
	filter, err := query.Parse(input)
	if err != nil {
		return nil, err
	}
	return filter, c.system.queues.Check(filter)
}

// Page lists jobs across queues. A queue that is stale is reported among the failures, and not waited for.
func (c *Console) Page(ctx context.Context, f query.Filter, order query.Order, after *queues.Cursor, limit int) (queues.Page, error) {
	type key struct {
		filter string
		order  query.Order
		after  *queues.Cursor
		limit  int
	}
	live, stale := c.withoutStale(f)
	page, err := share(ctx, &c.system.reads, key{live.String(), order, after, limit}, func(ctx context.Context) (queues.Page, error) {
		page := c.system.queues.List(ctx, queues.Request{Filter: live, Order: order, After: after, Limit: limit, Now: c.Now()})
		return page, page.Err()
	})
	if len(page.Failures) > 0 {
		err = nil // the page has them
	}
	page.Failures = append(stale, page.Failures...)
	return page, err
}

// Count counts what Page would list.
func (c *Console) Count(ctx context.Context, f query.Filter) (int, error) {
	type key string
	live, _ := c.withoutStale(f)
	return share(ctx, &c.system.reads, key(live.String()), func(ctx context.Context) (int, error) {
		return c.system.queues.Count(ctx, live, c.Now())
	})
}

func (c *Console) withoutStale(f query.Filter) (query.Filter, []queues.Failure) {
	var stale []queues.Failure
	for _, q := range c.Snapshot().Queues {
		if q.Stale && c.system.reads.enabled.Load() && f.Admits(query.Queue, q.Name) {
			f = f.Without(query.Queue, q.Name)
			stale = append(stale, queues.Failure{Queue: q.Name, Err: problem.Unreachable("%s", cmp.Or(q.Error, "it is not answering"))})
		}
	}
	return f, stale
}

// Each yields every match. A queue that fails yields one queues.Failure, and the others carry on.
func (c *Console) Each(ctx context.Context, f query.Filter, order query.Order) iter.Seq2[*job.Job, error] {
	return c.First(ctx, math.MaxInt, f, order)
}

// First is Each for no more than so many matches.
func (c *Console) First(ctx context.Context, most int, f query.Filter, order query.Order) iter.Seq2[*job.Job, error] {
	c.catchUp(ctx)
	return c.system.queues.First(ctx, most, f, order, c.Now())
}

// Find returns the one job within scope that an id, key, digest, UUID or transaction hash, or the start of one, names.
func (c *Console) Find(ctx context.Context, scope query.Filter, name string) (job.Job, error) {
	c.catchUp(ctx)
	live, stale := c.withoutStale(scope)
	return c.system.queues.Find(ctx, live, name, stale...)
}

// catchUp gives a one-shot command the truth that System.Watch gives the screen.
// If the store or a queue fails, so will the read that follows.
func (c *Console) catchUp(ctx context.Context) {
	if !c.gate.ReadOnly && !c.system.reads.enabled.Load() {
		_, _ = native.ExpireLeases(ctx, c.gate.Store, c.gate.Targets)
		c.system.FinishClears(ctx)
	}
}

// Focus tells queues which jobs are on screen.
func (c *Console) Focus(refs []job.Ref) {
	for _, source := range c.system.queues.All() {
		if focuser, ok := source.Queue.(port.Focuser); ok {
			var ids []job.ID
			for _, ref := range refs {
				if ref.Queue == source.Name {
					ids = append(ids, ref.ID)
				}
			}
			focuser.Focus(ids)
		}
	}
}

// Offers says, for each of job.Actions, whether this operator can apply it to the job.
func (c *Console) Offers(j *job.Job) []job.Offer {
	offers := make([]job.Offer, len(job.Actions))
	for i, a := range job.Actions {
		offers[i] = c.gate.Offer(a, j)
	}
	return offers
}

// Audit reads a page of the trail.
func (c *Console) Audit(ctx context.Context, q port.AuditQuery) ([]action.Entry, error) {
	return share(ctx, &c.system.reads, q, func(ctx context.Context) ([]action.Entry, error) { return action.Trail(ctx, c.gate.Store, q) })
}

// VerifyAudit checks the whole hash chain and, unless it is empty, that the chain holds an earlier head.
func (c *Console) VerifyAudit(ctx context.Context, earlier string) (action.TrailHead, error) {
	return action.VerifyTrail(ctx, c.gate.Store, earlier)
}

// Wallets lists the signers of every queue and target. One that fails does not hide the others.
func (c *Console) Wallets(ctx context.Context) ([]job.Wallet, error) {
	type key struct{}
	return share(ctx, &c.system.reads, key{}, func(ctx context.Context) (all []job.Wallet, err error) {
		for _, source := range c.system.queues.All() {
			if lister, ok := source.Queue.(port.WalletLister); ok {
				wallets, failure := lister.Wallets(ctx)
				all, err = append(all, wallets...), errors.Join(err, failure)
			}
		}
		for _, target := range c.gate.Targets.All {
			wallets, failure := action.WalletsOf(ctx, target)
			all, err = append(all, wallets...), errors.Join(err, failure)
		}
		return all, err
	})
}

// States returns where native jobs stand; see native.Queue.States.
func (c *Console) States(ctx context.Context, ids []job.ID) (map[job.ID]job.State, error) {
	return c.system.queues.Native.States(ctx, ids)
}
