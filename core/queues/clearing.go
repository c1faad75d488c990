package queues

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
)

const (
	kindClearing = "clearing"
	// clearingWindow is how long a delete that got no answer is expected to arrive.
	clearingWindow = 15 * time.Minute
)

// Clearing is the write-ahead for a delete from an attached queue. A job
// cannot leave its source and enter our store in one commit, so this spans the two.
type Clearing struct {
	Queue string    `json:"queue"`
	IDs   []job.ID  `json:"ids"`
	At    time.Time `json:"at"`

	store port.Store
	key   string
}

// BeginClearing records that jobs, already archived, are about to be deleted from a queue.
func (s *Set) BeginClearing(ctx context.Context, queue string, ids []job.ID) (*Clearing, error) {
	c := &Clearing{Queue: queue, At: s.store.Now(), store: s.store, key: rand.Text()}
	return c, c.End(ctx, nil, ids)
}

// End keeps the jobs that were deleted, and leaves those that may have been to KeepCleared.
func (c *Clearing) End(ctx context.Context, deleted []*job.Job, unknown []job.ID) error {
	batch := port.Batch{Docs: []port.Doc{{Kind: kindClearing, Key: c.key, Version: port.AnyVersion}}}
	if c.IDs = unknown; len(unknown) > 0 {
		batch.Docs[0] = batch.Docs[0].With(c)
	}
	for _, j := range deleted {
		batch.Inserts = append(batch.Inserts, native.Keep(j, c.store.Now()))
	}
	_, err := c.store.Commit(ctx, batch)
	return err
}

// KeepCleared finishes clears that were cut off or got no answer: each job
// that has left its source is kept from its archive, and watched from then on.
func (s *Set) KeepCleared(ctx context.Context) error {
	if s.listed == len(s.sources) {
		return nil // nothing is attached
	}
	docs, err := s.store.ListDocs(ctx, kindClearing, "")
	for _, doc := range docs {
		c, failure := doc.Decode[Clearing]()
		if source := s.Source(c.Queue, false); failure == nil && source != nil {
			c.store, c.key = s.store, doc.Key
			failure = c.finish(ctx, source.Queue)
		}
		err = errors.Join(err, failure)
	}
	return err
}

func (c *Clearing) finish(ctx context.Context, source port.Reader) error {
	var left, remaining []job.ID
	expired := c.store.Now().Sub(c.At) > clearingWindow
	for i, loaded := range source.Load(ctx, c.IDs) {
		switch {
		case errors.Is(loaded.Err, port.ErrNotFound):
			left = append(left, c.IDs[i])
		case loaded.Err != nil:
			return loaded.Err
		case !expired:
			remaining = append(remaining, c.IDs[i])
		}
	}
	if len(remaining) == len(c.IDs) {
		return nil
	}
	archive, err := c.store.Evidence(ctx, c.Queue, left)
	if err != nil {
		return err
	}
	var deleted []*job.Job
	for _, id := range left {
		if j, ok := native.Unarchive(archive[id]); ok {
			deleted = append(deleted, &j)
		}
	}
	return c.End(ctx, deleted, remaining)
}
