package store

import (
	"context"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
)

// reader is the records of one queue.
type reader struct {
	store *Store
	queue string
}

// Jobs implements port.Store.
func (s *Store) Jobs(queue string) port.Reader { return reader{s, queue} }

func (q reader) Summary(ctx context.Context) (summary job.Summary, err error) {
	err = q.store.read(ctx, snapshot, func(tx session) error {
		c, err := takeCensus(tx)
		if err != nil {
			return err
		}
		summary.LastProgress = c.lastProgress[q.queue]
		var ids []tuple
		for _, g := range c.groups {
			if g.queue == q.queue {
				summary.Groups = append(summary.Groups, job.Group{GroupKey: g.GroupKey, Count: int(g.jobs), Attempts: int(g.tries)})
				ids = append(ids, tuple{g.id, unknownTime})
			}
		}
		// The oldest job speaks for its group; one of unknown age does only if there is no other.
		for _, age := range []string{"=", ">"} {
			err := tx.queryEach("SELECT created, body FROM jobs WHERE grp = $1 AND created "+age+" $2 ORDER BY created, seq LIMIT 1", ids,
				func(i int, r row) { describe(&summary.Groups[i], r) })
			if err != nil {
				return err
			}
		}
		moved, err := movedTo(tx)
		if moved != "" {
			summary.Notices = []job.Notice{{Text: "This store has been moved to PostgreSQL; what it shows is out of date.", Warning: true}}
		}
		return err
	})
	if err != nil {
		return job.Summary{}, err
	}
	return summary, nil
}

func describe(g *job.Group, oldest row) {
	var record job.Record
	if !decode(oldest.text(1), bodyLayout, &record) {
		markUnreadable(&record)
	}
	g.Oldest, g.Blocker, g.Example = timeAt(oldest.int(0)), record.Blocker, record.Error
}

func (q reader) Count(ctx context.Context, f query.Filter, now time.Time) (int, error) {
	var count int64
	err := q.store.read(ctx, snapshot, func(tx session) error {
		s, err := selectJobs(tx, q.queue, f, now)
		switch {
		case err != nil || s.jobs == 0:
		case len(s.conditions) == 0:
			count = s.jobs
		case s.wide || s.named:
			count, err = number(tx, "SELECT count(*) FROM jobs j"+s.where(s.inGroups()), s.args...)
		default:
			err = tx.queryEach("SELECT count(*) FROM jobs j"+s.where(s.groupByGroup()),
				tuplesOf(s.groups, func(g group) tuple { return s.argsFor(g) }),
				func(_ int, r row) { count += r.int(0) })
		}
		return err
	})
	return int(count), err
}

func (q reader) Load(ctx context.Context, ids []job.ID) []port.Result[job.Job] {
	results := port.Fail[job.Job](len(ids), port.ErrNotFound)
	var loaded []move
	err := q.store.read(ctx, snapshot, func(tx session) error {
		return tx.queryEach("SELECT "+wholeColumns+byRef, idTuples(q.queue, ids), func(i int, r row) {
			var record job.Record
			scanWhole(r, &record)
			loaded = append(loaded, move{scanPlace(r), &record})
			results[i] = port.Result[job.Job]{Value: record.Job()}
		})
	})
	if err != nil {
		return port.Fail[job.Job](len(ids), err)
	}
	q.store.places.remember(loaded)
	return results
}
