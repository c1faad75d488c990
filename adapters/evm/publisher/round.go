package publisher

import (
	"bytes"
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
)

// round is one trip from the store to the chain and back.
type round struct {
	*Publisher
	now    time.Time
	lanes  []*walletLane
	paused *port.Pause // the whole target's
	chain  *chainState // nil if no endpoint could be read
	// trouble is why the round could not do all of its work. It does not stop the rest.
	trouble error

	records map[job.ID]*tracked
	order   []*tracked
	due     []job.ID // in doubt, and due for a look: an operator asked, or a backoff ended
	strays  map[string]*strayList
	batch   port.Batch
	outbox  []*outgoing
	moved   int
}

// tracked is a job's record, beside what the store has.
type tracked struct {
	job.Record
	stored job.Record
	// guard makes the commit depend on the record even if it has not changed.
	guard bool
}

// changed ignores a check that found what the last one did, unless the last is getting old.
func (t *tracked) changed() bool {
	const refresh = 15 * time.Second
	a, b := t.Record, t.stored
	if a.Verdict != nil && b.Verdict != nil && a.Verdict.At.Sub(b.Verdict.At) < refresh {
		a.Verdict = new(*a.Verdict)
		if a.Verdict.At = b.Verdict.At; a.Blocker != nil && b.Blocker != nil {
			a.Blocker = new(*a.Blocker)
			a.Blocker.LastCheck.At = b.Blocker.LastCheck.At
		}
	}
	return t.guard || !reflect.DeepEqual(a, b)
}

func (r *round) run(ctx context.Context) (err error) {
	if r.lanes, r.paused, err = r.loadLanes(ctx); err != nil {
		return err
	}
	for _, w := range r.lanes {
		w.ours = w.Free(r.worker, r.now) && !r.lentOut(w)
	}
	if r.due, err = r.list(ctx, r.inStates(doubtStates).WithTime(query.Due, query.AtMost, 0)); err != nil {
		return err
	}
	if len(r.lanes) > 0 || len(r.due) > 0 {
		r.look(ctx)
	}
	for _, step := range []func(context.Context) error{r.reconcile, r.admit, r.commit, r.send, r.commit, r.label, r.takeStock} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// list returns a page of ids, the longest due first, so that every job gets its turn.
func (r *round) list(ctx context.Context, f query.Filter) ([]job.ID, error) {
	rows, err := r.jobs().List(ctx, query.Listing{Filter: f, Order: query.Order{By: query.ByDue}, Limit: pageSize, Now: r.Store.Now()})
	ids := make([]job.ID, len(rows))
	for i := range rows {
		ids[i] = rows[i].ID
	}
	return ids, err
}

// load reads the records that the round does not have yet. One that was purged stays absent.
func (r *round) load(ctx context.Context, ids []job.ID) error {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id job.ID) bool { return id == "" || r.records[id] != nil })
	if len(ids) == 0 {
		return nil
	}
	for _, loaded := range r.jobs().Load(ctx, ids) {
		switch {
		case errors.Is(loaded.Err, port.ErrNotFound):
		case loaded.Err != nil:
			return loaded.Err
		case loaded.Value.Record != nil && r.records[loaded.Value.ID] == nil:
			r.track(*loaded.Value.Record)
		}
	}
	return nil
}

func (r *round) track(record job.Record) *tracked {
	if r.records == nil {
		r.records = map[job.ID]*tracked{}
	}
	t := &tracked{Record: record, stored: record}
	r.records[record.ID], r.order = t, append(r.order, t)
	return t
}

// commit writes all that the round has changed. With a lane among it, that is atomic; and a
// nonce is never taken, nor bytes signed, without a change to a lane. An error ends the round.
func (r *round) commit(ctx context.Context) error {
	batch := r.batch
	var written []*port.Doc
	write := func(doc *port.Doc, value any) {
		if next := doc.With(value); !bytes.Equal(next.Body, doc.Body) {
			batch.Docs, written, doc.Body = append(batch.Docs, next), append(written, doc), next.Body
		}
	}
	for _, w := range r.lanes {
		if !w.ours || w.isNew() && w.Anchor.Hash == "" {
			continue
		}
		if r.keys.usable(w.key) { // a worker that cannot sign must not keep out one that can
			w.Renew(r.worker, r.Store.Now())
		}
		write(&w.doc, w.Lane)
	}
	for _, list := range r.strays {
		if list.changed {
			write(&list.doc, list.strays)
		}
	}
	changed := slices.DeleteFunc(slices.Clone(r.order), func(t *tracked) bool { return !t.changed() })
	for _, t := range changed {
		batch.Updates = append(batch.Updates, t.Record)
	}
	if len(batch.Docs)+len(batch.Updates)+len(batch.Evidence) == 0 {
		return nil
	}
	if stale, err := r.Store.Commit(ctx, batch); err != nil {
		return err
	} else if len(stale) > 0 {
		return port.ErrStale
	}
	for _, doc := range written {
		doc.Version++
	}
	for _, t := range changed {
		if t.State != t.stored.State || len(t.Subject.Attempts) != len(t.stored.Subject.Attempts) {
			r.moved++
		}
		t.Version++
		t.stored, t.guard = t.Record, false
	}
	r.batch = port.Batch{}
	return nil
}

// pause stops a wallet, or with nil the whole target. An operator's own pause keeps its reason.
func (r *round) pause(w *walletLane, reason string) {
	const by = "the engine"
	pause, current := &port.Pause{Target: r.Target, By: by, Reason: reason, At: r.now}, &r.paused
	if w != nil {
		pause.Wallet, current = lower(w.address), &w.pause
	}
	if *current == nil || (*current).By == by && !(*current).At.Equal(r.now) {
		r.batch.Docs, *current = append(r.batch.Docs, pause.Doc()), pause
	}
}
