package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

func init() {
	for name, open := range map[string]wideOpener{
		"sqlite": wideSQLite, "postgres": widePostgres, "stella": wideStella, "trace": wideTrace, "dkg": wideDKG,
	} {
		register("wide-"+name, func(ctx context.Context, b *bench) error { return wideSuite(ctx, b, name, open) })
	}
}

// wideOpener fills a queue with so many jobs.
type wideOpener func(ctx context.Context, b *bench, jobs int) (*wideQueue, error)

// wideSuite times the released program through each interface, on a small queue, a large one, and one a tenth of that.
func wideSuite(ctx context.Context, b *bench, name string, open wideOpener) error {
	var ladder [3]wideSheet
	for i, jobs := range [len(ladder)]int{100, b.large() / 10, b.large()} {
		q, err := open(ctx, b, jobs)
		if err != nil {
			return err
		}
		sheet := &ladder[i]
		sheet.wideQueue = q
		sheet.commands(ctx)
		sheet.screens("console", q.command(ctx))
		sheet.served(ctx)
	}
	var errs []error
	var sizes []string
	for _, sheet := range ladder {
		errs, sizes = append(errs, sheet.errs...), append(sizes, humanize.Comma(int64(sheet.jobs)))
	}
	for _, work := range ladder[0].order {
		few, tenth, many := ladder[0].costs[work], ladder[1].costs[work], ladder[2].costs[work]
		b.add(row{
			Work: fmt.Sprintf("%s, %s jobs: %s", name, strings.Join(sizes, " | "), work),
			Ours: fmt.Sprintf("%s | %s | %s; grew %s", few, tenth, many, many.growthFrom(tenth)), Goal: "grows at most 10x",
		})
	}
	return errors.Join(errs...)
}

// cost is what some work took. The peak is zero where no process is the work's own.
type cost struct {
	took    time.Duration
	peakKiB int
}

func (c cost) String() string {
	if c.peakKiB == 0 {
		return millis(c.took)
	}
	return millis(c.took) + ", " + megabytes(c.peakKiB)
}

func (c cost) growthFrom(smaller cost) string {
	growth := fmt.Sprintf("%.1fx", c.took.Seconds()/smaller.took.Seconds())
	if c.peakKiB == 0 || smaller.peakKiB == 0 {
		return growth
	}
	return fmt.Sprintf("%s, %.1fx", growth, float64(c.peakKiB)/float64(smaller.peakKiB))
}

// wideSheet is what one queue gave for each kind of work.
type wideSheet struct {
	*wideQueue
	order []string
	costs map[string]cost
	errs  []error
}

func (s *wideSheet) note(work string, c cost, err error) {
	if err != nil {
		s.errs = append(s.errs, fmt.Errorf("%s on %d jobs: %w", work, s.jobs, err))
		return
	}
	if s.costs == nil {
		s.costs = map[string]cost{}
	}
	s.order, s.costs[work] = append(s.order, work), c
}

// repeat notes the median of five runs after a first that warms the caches, or that first run if it takes over a second.
func (s *wideSheet) repeat(work string, run func() (peakKiB int, err error)) {
	var c cost
	once := func() error {
		peak, err := run()
		c.peakKiB = max(c.peakKiB, peak)
		return err
	}
	took, err := median(1, once)
	if err == nil && took < time.Second {
		took, err = median(5, once)
	}
	c.took = took
	s.note(work, c, err)
}
