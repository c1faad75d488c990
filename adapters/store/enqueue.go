package store

import (
	"context"
	"maps"
	"slices"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

// Enqueue implements port.Records.
func (s *Store) Enqueue(ctx context.Context, records []job.Record) (admissions []port.Admission, err error) {
	if len(records) == 0 {
		return nil, nil
	}
	err = s.write(ctx, func(w *writer) error {
		admissions, err = w.admit(records)
		return err
	})
	if err != nil {
		return nil, err
	}
	return admissions, nil
}

// Holders implements port.Records.
func (s *Store) Holders(ctx context.Context, ids []job.ID) (map[job.ID]port.Holder, error) {
	holders := map[job.ID]port.Holder{}
	err := s.read(ctx, peek, func(tx session) error {
		return findHolders(tx, idTuples(job.NativeQueue, ids), func(i int, h port.Holder) { holders[ids[i]] = h })
	})
	return holders, err
}

func findHolders(tx session, refs []tuple, found func(int, port.Holder)) error {
	return tx.queryEach("SELECT coalesce(nullif(holder, ''), id), content FROM subjects WHERE id = $1 AND queue = $2", refs,
		func(i int, r row) { found(i, scanHolder(r)) })
}

func scanHolder(r row) port.Holder { return port.Holder{ID: job.ID(r.text(0)), Content: r.text(1)} }

// bulk is the size from which a batch is first tried with no look at which of its ids are taken.
// The unique index catches a wrong guess, and the next try looks.
const bulk = 100

func (w *writer) admit(records []job.Record) ([]port.Admission, error) {
	if len(records) > maxInserts {
		return nil, problem.BadInput("%d jobs at once is over the limit of %d", len(records), maxInserts).Then("enqueue them in parts")
	}
	owners, err := w.owners(records)
	if err != nil {
		return nil, err
	}
	taken := make(map[job.Ref]port.Holder, len(records))
	if w.raced || len(records) < bulk || len(owners) > 0 {
		refs := tuplesOf(records, func(r job.Record) tuple { return refTuple(r.Ref()) })
		if err := findHolders(w, refs, func(i int, h port.Holder) { taken[records[i].Ref()] = h }); err != nil {
			return nil, err
		}
	}
	admissions := make([]port.Admission, len(records))
	admitted := make([]*job.Record, 0, len(records))
	for i := range records {
		r := &records[i]
		if holder, ok := taken[r.Ref()]; ok {
			admissions[i].Holder = holder
			continue
		}
		owns := ownsKey(r)
		if owner, ok := owners[owns]; ok {
			admissions[i] = port.Admission{Holder: owner, Owned: true}
			continue
		}
		self := port.Holder{ID: r.ID, Content: r.Subject.Content}
		taken[r.Ref()] = self
		if owns != "" && !r.State.Finished() {
			owners[owns] = self
		}
		admissions[i] = port.Admission{Holder: self, Created: true}
		admitted = append(admitted, r)
	}
	return admissions, w.insertJobs(admitted)
}

// owners returns, by ownsKey, the unfinished jobs that own what one of the records would.
func (w *writer) owners(records []job.Record) (map[string]port.Holder, error) {
	var wanted []tuple
	for i := range records {
		if key := ownsKey(&records[i]); key != "" {
			wanted = append(wanted, tuple{key})
		}
	}
	owners := map[string]port.Holder{}
	if len(wanted) == 0 {
		return owners, nil
	}
	if err := w.lock(lockOwns); err != nil {
		return nil, err
	}
	return owners, w.queryEach("SELECT s.id, s.content, j.owns"+joined+"WHERE j.owns = $1 AND j.owns <> ''", wanted,
		func(_ int, r row) { owners[r.text(2)] = scanHolder(r) })
}

func (w *writer) insertJobs(records []*job.Record) error {
	if len(records) == 0 {
		return nil
	}
	first, err := w.nextSeq()
	if err != nil {
		return err
	}
	subjects, jobs := make([]tuple, len(records)), make([]tuple, len(records))
	for i, r := range records {
		seq := first + int64(i)
		subjects[i] = tuple{
			seq, r.Queue, string(r.ID), "", []byte(r.Subject.Content),
			w.keep(encode(w.scratch, fixedLayout, r)), w.keep(encode(w.scratch, pairs, &r.Subject.Params)), r.Subject.Payload,
		}
		values, at := w.jobRow(seq, 1, r)
		jobs[i] = append(values, r.Created.UnixMilli(), []byte(r.Tenant), tenantKey(r.Tenant))
		w.tallies.enter(at)
		w.becameDue = w.becameDue || !r.Due.IsZero()
	}
	if err := w.insert(subjectsTable, subjects); err != nil {
		return err
	}
	return w.insert(jobsTable, jobs)
}

// reserve takes further ids for jobs. It fails with port.ErrStale if another job has one, or the job never existed.
func (w *writer) reserve(wanted map[job.ID]job.ID) error {
	if len(wanted) == 0 {
		return nil
	}
	keys := slices.Sorted(maps.Keys(wanted))
	ids := slices.AppendSeq(slices.Clone(keys), maps.Values(wanted))
	holders := map[job.ID]port.Holder{}
	if err := findHolders(w, idTuples(job.NativeQueue, ids), func(i int, h port.Holder) { holders[ids[i]] = h }); err != nil {
		return err
	}
	seq, err := w.nextSeq()
	if err != nil {
		return err
	}
	var rows []tuple
	for i, key := range keys {
		owner, exists := holders[wanted[key]]
		holder, taken := holders[key]
		switch {
		case !exists, taken && holder.ID != owner.ID:
			return port.ErrStale
		case !taken:
			rows = append(rows, tuple{seq + int64(i), job.NativeQueue, string(key), string(owner.ID), []byte(owner.Content), none, none, none})
		}
	}
	return w.insert(subjectsTable, rows)
}

var none = []byte{}
