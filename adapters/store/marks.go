package store

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"sync"

	"github.com/indoubt/indoubt/core/job"
)

var marksTable = table{"marks", "id, queue, version, revision, body"}

// markCache holds each queue's marks as of a revision. Marks are never deleted, so later revisions are all that it lacks.
type markCache struct {
	sync.Mutex
	byQueue map[string]markSet
}

type markSet struct {
	revision int64
	marks    map[job.ID]job.Mark
}

func (c *markCache) get(queue string) markSet {
	c.Lock()
	defer c.Unlock()
	if c.byQueue == nil {
		c.byQueue = map[string]markSet{}
	}
	if _, ok := c.byQueue[queue]; !ok {
		c.byQueue[queue] = markSet{marks: map[job.ID]job.Mark{}}
	}
	return c.byQueue[queue]
}

// advance keeps the set unless one as new is there already, and returns the one that it holds.
func (c *markCache) advance(queue string, set markSet) map[job.ID]job.Mark {
	c.Lock()
	defer c.Unlock()
	if set.revision > c.byQueue[queue].revision {
		c.byQueue[queue] = set
	}
	return c.byQueue[queue].marks
}

// Marks implements port.Marks.
func (s *Store) Marks(ctx context.Context, queue string) (map[job.ID]job.Mark, error) {
	set := s.marks.get(queue)
	var (
		changed []job.Mark
		damage  error
	)
	err := s.read(ctx, peek, func(tx session) error {
		// Other queues' revisions are read too, so as not to be passed over again at every poll.
		return tx.query("SELECT revision, queue, id, version, body FROM marks WHERE revision > $1", tuple{set.revision}, func(r row) {
			set.revision = max(set.revision, r.int(0))
			if r.text(1) != queue {
				return
			}
			mark := job.Mark{Version: r.int(3)}
			if err := json.Unmarshal(r.bytes(4), &mark); err != nil {
				damage = damaged(s.db, fmt.Sprintf("its mark on job %s cannot be read", job.ID(r.text(2)).Short()))
			}
			mark.ID = job.ID(r.text(2))
			changed = append(changed, mark)
		})
	})
	if err = cmp.Or(err, damage); err != nil {
		return nil, err
	}
	if len(changed) > 0 {
		set.marks = maps.Clone(set.marks)
		for _, mark := range changed {
			set.marks[mark.ID] = mark
		}
	}
	return s.marks.advance(queue, set), nil
}

func (w *writer) putMarks(marks []job.Mark) (stale []job.Ref, err error) {
	if len(marks) == 0 {
		return nil, nil
	}
	// With one writer at a time, revisions commit in order, and a reader misses none.
	if err := w.lock(lockMarks); err != nil {
		return nil, err
	}
	revision, err := number(w, "SELECT coalesce(max(revision), 0) + 1 FROM marks")
	if err != nil {
		return nil, err
	}
	refOf := func(m job.Mark) job.Ref { return job.Ref{Queue: m.Queue, ID: m.ID} }
	stored := map[job.Ref]int64{}
	err = w.queryEach("SELECT version FROM marks WHERE id = $1 AND queue = $2",
		tuplesOf(marks, func(m job.Mark) tuple { return refTuple(refOf(m)) }),
		func(i int, r row) { stored[refOf(marks[i])] = r.int(0) })
	if err != nil {
		return nil, err
	}
	var inserts, updates []tuple
	for _, mark := range marks {
		ref := refOf(mark)
		if stored[ref] != mark.Version {
			stale = append(stale, ref)
			continue
		}
		stored[ref] = -1 // a second write to it in this batch is stale
		body, err := json.Marshal(mark)
		if err != nil {
			return nil, err
		}
		if values := append(refTuple(ref), mark.Version+1, revision, body); mark.Version == 0 {
			inserts = append(inserts, values)
		} else {
			updates = append(updates, values)
		}
	}
	if err := change(w, "UPDATE marks SET version = $3, revision = $4, body = $5 WHERE id = $1 AND queue = $2", updates...); err != nil {
		return nil, err
	}
	return stale, w.insert(marksTable, inserts)
}
