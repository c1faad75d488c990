package main

import (
	"context"
	"errors"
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

// stellaTable is a table in the middle of an outage, where each dead letter has an error of its own.
type stellaTable struct {
	*sandbox.Table
	dsn  string
	rows int
}

const stellaName = sandbox.Name

func stellaFill(ctx context.Context, b *bench, rows int) (*stellaTable, error) {
	return shared(b, rows, func() (*stellaTable, error) {
		cluster, err := postgres.Start(postgres.Options{})
		if err != nil {
			return nil, err
		}
		b.atEnd(func() { cluster.Close() })
		table, err := sandbox.Create(ctx, cluster.DSN)
		if err != nil {
			return nil, err
		}
		b.atEnd(table.Close)
		dead, retrying, pending, submitting := rows/50, max(rows/500, 1), max(rows/125, 1), max(rows/100_000, 1)
		err = errors.Join(table.Fill(ctx, "submitted", rows-dead-retrying-pending-submitting), table.Fill(ctx, "dead_letter", dead),
			table.Fill(ctx, "retrying", retrying), table.Fill(ctx, "pending", pending), table.Fill(ctx, "submitting", submitting))
		if err == nil {
			_, err = table.Pool.Exec(ctx, "VACUUM ANALYZE "+stellaName)
		}
		return &stellaTable{table, cluster.DSN, rows}, err
	})
}

func stellaSuite(ctx context.Context, b *bench) error {
	total := b.large()
	table, err := stellaFill(ctx, b, total)
	if err != nil {
		return err
	}
	queue, err := stella.Open("attestor", stella.Config{DSN: table.dsn}, &adaptertest.Marks{})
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
		_, err := table.Pool.Exec(ctx, "UPDATE "+stellaName+` SET status = 'dead_letter'
			WHERE id = ANY(ARRAY(SELECT id FROM `+stellaName+" WHERE status = 'pending' LIMIT 5))")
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
