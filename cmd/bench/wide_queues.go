package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/indoubt/indoubt/adapters/sandbox/postgres"
	"github.com/indoubt/indoubt/adapters/store"
	"github.com/indoubt/indoubt/core/job"
)

// wideQueue is a filled queue, with what to ask of it.
type wideQueue struct {
	installation
	name string
	jobs int
	// These are of one stuck job. Only it has the text. A TRACE row has no tenant.
	id, key, tenant, text string
	blocker               string
}

// describe fills in the newest held job, and takes its label for the text.
func (q *wideQueue) describe(ctx context.Context) error {
	line, err := q.command(ctx, "jobs", "--json", "--limit", "1", "--sort", "-created", "--where", "state:held").Output()
	var held job.Job
	if err = errors.Join(err, json.Unmarshal(line, &held)); err != nil {
		return fmt.Errorf("no held job was listed in %s: %w", q.name, err)
	}
	q.id, q.key, q.tenant, q.text, q.blocker = string(held.ID), held.Key, held.Tenant, held.Label, string(held.BlockerCode())
	for _, name := range []string{"bundle", "tx"} {
		if hash := held.Fields.Get(name); hash != "" {
			q.key, q.text = hash, hash[8:24]
		}
	}
	return nil
}

func wideSQLite(ctx context.Context, b *bench, jobs int) (*wideQueue, error) {
	home, err := consoleFill(ctx, b, jobs)
	if err != nil {
		return nil, err
	}
	q := &wideQueue{installation: home.installation, name: job.NativeQueue, jobs: jobs}
	return q, q.describe(ctx)
}

func widePostgres(ctx context.Context, b *bench, jobs int) (*wideQueue, error) {
	cluster, err := postgres.Start(postgres.Options{Durable: true})
	if err != nil {
		return nil, err
	}
	b.atEnd(func() { cluster.Close() })
	q := &wideQueue{name: job.NativeQueue, jobs: jobs}
	if q.installation, err = configure(b, fmt.Sprintf("store = %q\n", cluster.DSN)); err != nil {
		return nil, err
	}
	if err := fillStore(ctx, store.Options{DSN: cluster.DSN}, jobs); err != nil {
		return nil, err
	}
	// A store that grew over days has been vacuumed, and has its pages on disk.
	if err := errors.Join(cluster.Exec(ctx, "VACUUM ANALYZE"), cluster.Exec(ctx, "CHECKPOINT")); err != nil {
		return nil, err
	}
	return q, q.describe(ctx)
}

func wideAttached(ctx context.Context, b *bench, kind, location string, jobs int) (q *wideQueue, err error) {
	q = &wideQueue{name: kind, jobs: jobs}
	if q.installation, err = install(b, "--attach", kind+"="+location); err != nil {
		return nil, err
	}
	return q, q.describe(ctx)
}

func wideStella(ctx context.Context, b *bench, jobs int) (*wideQueue, error) {
	table, err := stellaFill(ctx, b, jobs)
	if err != nil {
		return nil, err
	}
	return wideAttached(ctx, b, "stella", table.dsn, jobs)
}

func wideTrace(ctx context.Context, b *bench, jobs int) (*wideQueue, error) {
	journal, err := traceFill(b, jobs)
	if err != nil {
		return nil, err
	}
	return wideAttached(ctx, b, "trace", journal.Path, jobs)
}

func wideDKG(ctx context.Context, b *bench, jobs int) (*wideQueue, error) {
	_, home, err := dkgStart(b, jobs-dkgHeld)
	if err != nil {
		return nil, err
	}
	return wideAttached(ctx, b, "dkg", home, jobs)
}
