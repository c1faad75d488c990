package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/indoubt/indoubt/adapters/sandbox/postgres"
	"github.com/indoubt/indoubt/adapters/store"
	"github.com/indoubt/indoubt/core/query"
)

func init() {
	register("river-postgres", riverOnPostgres)
	register("river-sqlite", riverOnSQLite)
}

const (
	// riverInFlight is the number of workers in River's own benchmark. Our two senders share as many jobs.
	riverInFlight = 2000
	// riverBatch is the size of an insert in River's own benchmark, and of one of our transactions.
	// River inserts one batch after another, as there; our Enqueue stores two at once by itself.
	riverBatch = 5000
	riverPage  = 50
	// riverRounds keeps a cold machine, which whoever goes first would pay for, out of the ratio.
	riverRounds = 3
)

// riverContender is a queue on an empty database. Each method fails unless the work was really done.
type riverContender interface {
	enqueue(ctx context.Context, payloads [][]byte) error
	// drain returns how long it took until every job's completion was committed.
	drain(ctx context.Context, jobs int) (time.Duration, error)
	// fill adds that many small waiting jobs, by any means.
	fill(ctx context.Context, jobs int) error
	// glance reads the depth by state, and the first page.
	glance(ctx context.Context, jobs int) error
	// exhaust stops every waiting job, as if its attempts had all failed.
	exhaust(ctx context.Context) error
	requeue(ctx context.Context, jobs int) error
	Close() error
}

// riverArena makes each contender a new database of one kind.
type riverArena struct {
	*bench
	name         string
	ours, theirs func() (riverContender, error)
}

// riverOnPostgres gives each side a cluster of its own with the server's defaults, so that neither meets the other's vacuum or checkpoint.
func riverOnPostgres(ctx context.Context, b *bench) error {
	onCluster := func(open func(dsn string) (riverContender, error)) func() (riverContender, error) {
		return func() (riverContender, error) {
			cluster, err := postgres.Start(postgres.Options{Durable: true})
			if err != nil {
				return nil, err
			}
			c, err := open(cluster.DSN)
			if err != nil {
				return nil, errors.Join(err, cluster.Close())
			}
			return riverHosted{c, cluster}, nil
		}
	}
	return riverArena{
		bench: b, name: "PostgreSQL",
		ours:   onCluster(func(dsn string) (riverContender, error) { return riverOpenOurs(ctx, store.Options{DSN: dsn}) }),
		theirs: onCluster(func(dsn string) (riverContender, error) { return riverOpenPostgres(ctx, dsn) }),
	}.run(ctx)
}

type riverHosted struct {
	riverContender
	cluster *postgres.Cluster
}

func (h riverHosted) Close() error { return errors.Join(h.riverContender.Close(), h.cluster.Close()) }

func riverOnSQLite(ctx context.Context, b *bench) error {
	inFile := func(open func(path string) (riverContender, error)) func() (riverContender, error) {
		return func() (riverContender, error) {
			dir, err := b.dir()
			if err != nil {
				return nil, err
			}
			return open(filepath.Join(dir, "queue.db"))
		}
	}
	return riverArena{
		bench: b, name: "SQLite",
		ours:   inFile(func(path string) (riverContender, error) { return riverOpenOurs(ctx, store.Options{Path: path}) }),
		theirs: inFile(func(path string) (riverContender, error) { return riverOpenSQLite(ctx, path) }),
	}.run(ctx)
}

func (a riverArena) run(ctx context.Context) error {
	for _, part := range []func(context.Context) error{a.throughput, a.twoCallers, a.requeue, a.depth} {
		if err := part(ctx); err != nil {
			return err
		}
	}
	return nil
}

// riverTimes is what one contender took, for each row of a part.
type riverTimes []time.Duration

// inTurn measures us, then River, for so many rounds, and returns each side's medians.
func (a riverArena) inTurn(rounds int, measure func(riverContender) (riverTimes, error)) (ours, theirs riverTimes, err error) {
	on := func(open func() (riverContender, error)) (riverTimes, error) {
		c, err := open()
		if err != nil {
			return nil, err
		}
		runtime.GC()
		times, err := measure(c)
		return times, errors.Join(err, c.Close())
	}
	var sides [2][]riverTimes
	for range rounds {
		for side, open := range []func() (riverContender, error){a.ours, a.theirs} {
			times, err := on(open)
			if err != nil {
				return nil, nil, err
			}
			sides[side] = append(sides[side], times)
		}
	}
	return riverMedians(sides[0]), riverMedians(sides[1]), nil
}

func riverMedians(rounds []riverTimes) (medians riverTimes) {
	for row := range rounds[0] {
		slices.SortFunc(rounds, func(a, b riverTimes) int { return cmp.Compare(a[row], b[row]) })
		medians = append(medians, rounds[len(rounds)/2][row])
	}
	return medians
}

func (a riverArena) compare(work string, jobs int, peer, goal string, ours, theirs time.Duration, show func(time.Duration) string) {
	a.add(row{
		Work: a.title(work, jobs), Ours: show(ours), Peer: peer, Theirs: show(theirs),
		Ratio: theirs.Seconds() / ours.Seconds(), Goal: goal,
	})
}

func (a riverArena) title(work string, jobs int) string {
	return fmt.Sprintf(work, humanize.Comma(int64(jobs))) + ", " + a.name
}

func (a riverArena) throughput(ctx context.Context) error {
	jobs := a.size(100_000)
	payloads := riverPayloads(0, jobs, 1024)
	ours, theirs, err := a.inTurn(riverRounds, func(c riverContender) (riverTimes, error) {
		enqueued, err := median(1, func() error { return c.enqueue(ctx, payloads) })
		if err != nil {
			return nil, err
		}
		drained, err := c.drain(ctx, jobs)
		return riverTimes{enqueued, drained}, err
	})
	if err != nil {
		return err
	}
	rate := func(d time.Duration) string { return perSecond(jobs, d) }
	a.compare("enqueue %s jobs of 1 KiB", jobs, "River InsertManyFast", "2x", ours[0], theirs[0], rate)
	a.compare("drain %s jobs of 1 KiB", jobs, "River", "2x", ours[1], theirs[1], rate)
	return nil
}

// twoCallers lets River use a second connection too.
func (a riverArena) twoCallers(ctx context.Context) error {
	jobs := a.size(100_000)
	payloads := riverPayloads(0, jobs, 1024)
	ours, theirs, err := a.inTurn(riverRounds, func(c riverContender) (riverTimes, error) {
		took, err := median(1, func() error {
			second := make(chan error)
			go func() { second <- c.enqueue(ctx, payloads[jobs/2:]) }()
			return errors.Join(c.enqueue(ctx, payloads[:jobs/2]), <-second)
		})
		return riverTimes{took}, err
	})
	if err == nil {
		rate := func(d time.Duration) string { return perSecond(jobs, d) }
		a.compare("enqueue %s jobs of 1 KiB from two callers", jobs, "River InsertManyFast", "", ours[0], theirs[0], rate)
	}
	return err
}

func (a riverArena) requeue(ctx context.Context) error {
	jobs := a.size(20_000)
	ours, theirs, err := a.inTurn(riverRounds, func(c riverContender) (riverTimes, error) {
		if err := errors.Join(c.enqueue(ctx, riverPayloads(0, jobs, 1024)), c.exhaust(ctx)); err != nil {
			return nil, err
		}
		took, err := median(1, func() error { return c.requeue(ctx, jobs) })
		return riverTimes{took}, err
	})
	if err == nil {
		a.compare("requeue %s jobs with plan and audit", jobs, "River JobRetry for each", "10x", ours[0], theirs[0], millis)
	}
	return err
}

func (a riverArena) depth(ctx context.Context) error {
	jobs := a.size(1_000_000)
	ours, theirs, err := a.inTurn(1, func(c riverContender) (riverTimes, error) {
		if err := c.fill(ctx, jobs); err != nil {
			return nil, err
		}
		took, err := median(9, func() error { return c.glance(ctx, jobs) })
		if hosted, ok := c.(riverHosted); ok {
			c = hosted.riverContender
		}
		if us, ok := c.(*riverOurs); ok && err == nil {
			err = a.searches(ctx, us, jobs)
		}
		return riverTimes{took}, err
	})
	if err == nil {
		a.compare("depth and first page at %s jobs", jobs, "River count by state and JobList", "20x", ours[0], theirs[0], millis)
	}
	return err
}

// searches times the listings that River has no counterpart to.
func (a riverArena) searches(ctx context.Context, us *riverOurs, jobs int) error {
	for _, search := range []struct {
		work   string
		filter query.Filter
		order  query.Order
	}{
		{"find an id prefix in %s jobs", query.Filter{}.With(query.ID, "abc"), query.Order{}},
		{"free text that none of %s jobs has", query.Filter{}.With(query.Text, "timeout"), query.Order{}},
		{"find a digest in %s jobs", query.Filter{}.With(query.Ref, "0123456789"), query.Order{By: query.ByID}},
		{"sort %s jobs by last change, newest first", nil, query.Order{By: query.ByUpdated, Reverse: true}},
	} {
		took, err := median(3, func() error {
			_, err := us.console.Page(ctx, search.filter, search.order, nil, riverPage)
			return err
		})
		if err != nil {
			return err
		}
		a.add(row{Work: a.title(search.work, jobs), Ours: millis(took)})
	}
	return nil
}
