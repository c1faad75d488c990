package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/riverqueue/river/rivertype"
)

type riverArgs struct {
	Payload string `json:"payload"`
}

func (riverArgs) Kind() string { return riverTargetName }

// riverPeer is River, with the settings of its own benchmark.
type riverPeer[Tx any] struct {
	client   *river.Client[Tx]
	executor riverdriver.Executor
	close    func() error
}

func riverOpenPostgres(ctx context.Context, dsn string) (riverContender, error) {
	pool, err := pgxpool.New(ctx, dsn+"&pool_max_conns=50")
	if err != nil {
		return nil, err
	}
	return riverOpen(ctx, riverpgxv5.New(pool), func() error { pool.Close(); return nil })
}

// riverOpenSQLite has our durability, and the one connection that River's driver asks for.
func riverOpenSQLite(ctx context.Context, path string) (riverContender, error) {
	db, err := sql.Open("sqlite", path+"?_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)&_txlock=immediate")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	return riverOpen(ctx, riversqlite.New(db), db.Close)
}

func riverOpen[Tx any](ctx context.Context, driver riverdriver.Driver[Tx], closePool func() error) (riverContender, error) {
	quiet := slog.New(slog.DiscardHandler)
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: quiet})
	if err == nil {
		_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	}
	if err != nil {
		return nil, errors.Join(err, closePool())
	}
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(context.Context, *river.Job[riverArgs]) error { return nil }))
	client, err := river.NewClient(driver, &river.Config{
		FetchCooldown: 2 * time.Millisecond, FetchPollInterval: 20 * time.Millisecond, Logger: quiet, Workers: workers,
		Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: riverInFlight}},
	})
	if err != nil {
		return nil, errors.Join(err, closePool())
	}
	return &riverPeer[Tx]{client, driver.GetExecutor(), closePool}, nil
}

func (p *riverPeer[Tx]) Close() error { return p.close() }

func (p *riverPeer[Tx]) enqueue(ctx context.Context, payloads [][]byte) error {
	for batch := range slices.Chunk(payloads, riverBatch) {
		params := make([]river.InsertManyParams, len(batch))
		for i, payload := range batch {
			params[i].Args = riverArgs{string(payload)}
		}
		inserted, err := p.client.InsertManyFast(ctx, params)
		if err = errors.Join(err, expectCount("inserted", inserted, len(batch))); err != nil {
			return err
		}
	}
	return nil
}

func (p *riverPeer[Tx]) drain(ctx context.Context, jobs int) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	completed, unsubscribe := p.client.SubscribeConfig(&river.SubscribeConfig{ChanSize: jobs, Kinds: []river.EventKind{river.EventKindJobCompleted}})
	defer unsubscribe()
	if err := p.client.Start(ctx); err != nil {
		return 0, err
	}
	start := time.Now()
	for range jobs {
		select {
		case <-completed:
		case <-ctx.Done():
		}
	}
	took := time.Since(start)
	return took, errors.Join(p.client.Stop(ctx), p.expect(ctx, rivertype.JobStateCompleted, jobs))
}

func (p *riverPeer[Tx]) expect(ctx context.Context, state rivertype.JobState, jobs int) error {
	counts, err := p.executor.JobCountByAllStates(ctx, &riverdriver.JobCountByAllStatesParams{})
	return errors.Join(err, expectCount(string(state)+" jobs", counts[state], jobs))
}

func (p *riverPeer[Tx]) fill(ctx context.Context, jobs int) error {
	if err := p.enqueue(ctx, riverPayloads(0, 1, 32)); err != nil {
		return err
	}
	const columns = "args, kind, max_attempts, queue, state, scheduled_at"
	return errors.Join(p.executor.Exec(ctx, fmt.Sprintf(`WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < %d)
		INSERT INTO river_job (%s) SELECT %[2]s FROM (SELECT * FROM river_job LIMIT 1) original, copies WHERE n > 1`, jobs, columns)),
		p.executor.Exec(ctx, "ANALYZE river_job"))
}

func (p *riverPeer[Tx]) glance(ctx context.Context, jobs int) error {
	page, err := p.client.JobList(ctx, river.NewJobListParams().First(riverPage))
	if err != nil {
		return err
	}
	return errors.Join(expectCount("rows", len(page.Jobs), min(jobs, riverPage)), p.expect(ctx, rivertype.JobStateAvailable, jobs))
}

func (p *riverPeer[Tx]) exhaust(ctx context.Context) error {
	return p.executor.Exec(ctx, "UPDATE river_job SET state = 'discarded', attempt = max_attempts, finalized_at = created_at")
}

// requeue knows the ids beforehand, which in a new table count from one.
func (p *riverPeer[Tx]) requeue(ctx context.Context, jobs int) error {
	for id := range int64(jobs) {
		if _, err := p.client.JobRetry(ctx, id+1); err != nil {
			return err
		}
	}
	return p.expect(ctx, rivertype.JobStateAvailable, jobs)
}
