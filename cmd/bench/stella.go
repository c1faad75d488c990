package main

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/sandbox/postgres"
	sandbox "github.com/indoubt/indoubt/adapters/sandbox/stella"
	"github.com/indoubt/indoubt/adapters/stella"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/query"
)

func init() { register("stella", stellaSuite) }

// stellaSuite measures a table in the middle of an outage, where each dead letter has an error of its own.
func stellaSuite(ctx context.Context, b *bench) error {
	cluster, err := postgres.Start(postgres.Options{})
	if err != nil {
		return err
	}
	defer cluster.Close()
	table, err := sandbox.Create(ctx, cluster.DSN)
	if err != nil {
		return err
	}
	defer table.Close()
	total := 0
	for _, part := range []struct {
		status string
		rows   int
	}{{"submitted", 969_990}, {"dead_letter", 20_000}, {"retrying", 2_000}, {"pending", 8_000}, {"submitting", 10}} {
		total += b.size(part.rows)
		if err := table.Fill(ctx, part.status, b.size(part.rows)); err != nil {
			return err
		}
	}
	if _, err := table.Pool.Exec(ctx, "VACUUM ANALYZE "+sandbox.Name); err != nil {
		return err
	}
	queue, err := stella.Open("attestor", stella.Config{DSN: cluster.DSN}, &adaptertest.Marks{})
	if err != nil {
		return err
	}
	defer queue.Close()

	theirs, err := median(5, func() error {
		_, err := table.Counts(ctx)
		return err
	})
	if err != nil {
		return err
	}
	refresh := func() error {
		summary, err := queue.Summary(ctx)
		if counted := summary.Count(job.States...); err == nil && counted != total {
			return fmt.Errorf("the summary counts %d rows of %d", counted, total)
		}
		return err
	}
	nothing := func() error { return nil }
	moveRows := func() error {
		_, err := table.Pool.Exec(ctx, "UPDATE "+sandbox.Name+` SET status = 'dead_letter'
			WHERE id = ANY(ARRAY(SELECT id FROM `+sandbox.Name+" WHERE status = 'pending' LIMIT 5))")
		return err
	}
	firstPage := func() error {
		_, err := queue.List(ctx, query.Listing{Filter: query.Filter{}.With(query.Blocker, string(stella.CodeDeadLetter)), Limit: 100})
		return err
	}
	for _, c := range []struct {
		name         string
		runs         int
		before, work func() error
		goal         string
	}{
		{"first summary, by cause", 1, nothing, refresh, ""},
		{"refresh, idle", 15, nothing, refresh, "10x"},
		{"refresh, rows moving", 15, moveRows, refresh, "10x"},
		{"first page of dead letters", 5, nothing, firstPage, ""},
	} {
		// The mean, unlike a median, includes the refreshes that compete with a background count.
		var spent time.Duration
		for range c.runs {
			time.Sleep(200 * time.Millisecond)
			if err := c.before(); err != nil {
				return err
			}
			took, err := median(1, c.work)
			if err != nil {
				return err
			}
			spent += took
		}
		ours := spent / time.Duration(c.runs)
		b.add(row{
			Work: fmt.Sprintf("Stella, %s rows: %s", humanize.Comma(int64(total)), c.name), Ours: millis(ours),
			Peer: "GROUP BY status", Theirs: millis(theirs), Ratio: theirs.Seconds() / ours.Seconds(), Goal: c.goal,
		})
	}
	return nil
}
