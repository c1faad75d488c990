package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/indoubt/indoubt/core/job"
)

var (
	evidenceTable = table{"evidence", "job, queue, id, digest, about, body"}
	headsTable    = table{"heads", "tree, size, root"}
)

// ofJob takes a jobTuple.
const ofJob = "WHERE job = $1 AND queue = $2 AND id = $3"

func jobTuple(ref job.Ref) tuple { return tuple{refHash(ref), ref.Queue, string(ref.ID)} }

// keepEvidence leaves out what a job is known to have. That only saves space, since Evidence drops
// repeats too; so the answer to a send, of which there is one for each attempt, is not looked up.
func (w *writer) keepEvidence(evidence []job.Evidence) error {
	type observation struct {
		job.Ref
		digest [sha256.Size]byte
	}
	observations := make([]observation, len(evidence))
	var doubtful []*observation
	for i := range evidence {
		e := &evidence[i]
		observations[i] = observation{job.Ref{Queue: e.Queue, ID: e.Job}, e.Digest()}
		if e.Origin != job.FromSend {
			doubtful = append(doubtful, &observations[i])
		}
	}
	known := map[observation]bool{}
	err := w.queryEach("SELECT seq FROM evidence "+ofJob+" AND digest = $4 LIMIT 1",
		tuplesOf(doubtful, func(o *observation) tuple { return append(jobTuple(o.Ref), o.digest[:]) }),
		func(i int, _ row) { known[*doubtful[i]] = true })
	if err != nil {
		return err
	}
	rows := make([]tuple, 0, len(evidence))
	for i := range evidence {
		if e, o := &evidence[i], &observations[i]; !known[*o] {
			rows = append(rows, tuple{refHash(o.Ref), e.Queue, string(e.Job), o.digest[:], w.keep(encode(w.scratch, aboutLayout, e)), e.Body})
		}
	}
	return w.insert(evidenceTable, rows)
}

// Evidence implements port.Store.
func (s *Store) Evidence(ctx context.Context, queue string, ids []job.ID) (map[job.ID][]job.Evidence, error) {
	type observation struct {
		id     job.ID
		digest string
	}
	found := map[job.ID][]job.Evidence{}
	seen := map[observation]bool{}
	var damage error
	err := s.read(ctx, peek, func(tx session) error {
		return tx.queryEach("SELECT digest, about, body FROM evidence "+ofJob+" ORDER BY seq",
			tuplesOf(ids, func(id job.ID) tuple { return jobTuple(job.Ref{Queue: queue, ID: id}) }),
			func(i int, r row) {
				o := observation{ids[i], r.text(0)}
				if seen[o] {
					return
				}
				seen[o] = true
				e := job.Evidence{Queue: queue, Job: o.id, Body: r.bytes(2)}
				if !decode(r.text(1), aboutLayout, &e) {
					damage = damaged(s.db, fmt.Sprintf("evidence of job %s cannot be read", o.id.Short()))
				}
				found[o.id] = append(found[o.id], e)
			})
	})
	if err = cmp.Or(err, damage); err != nil {
		return nil, err
	}
	for _, evidence := range found {
		slices.SortStableFunc(evidence, func(a, b job.Evidence) int { return a.At.Compare(b.At) })
	}
	return found, nil
}

// Heads implements port.Store. A read-only store compares the heads without remembering them.
func (s *Store) Heads(ctx context.Context, heads []job.Head) ([]job.Head, error) {
	if len(heads) == 0 {
		return nil, nil
	}
	heads = slices.Compact(slices.SortedFunc(slices.Values(heads), compareHeads))
	var recorded map[job.Head]bool
	look := func(tx session) (err error) {
		recorded, err = recordedHeads(tx, heads)
		return err
	}
	if err := s.read(ctx, peek, look); err != nil {
		return nil, err
	}
	unknown := func() []job.Head {
		return slices.DeleteFunc(slices.Clone(heads), func(h job.Head) bool { return recorded[h] })
	}
	if !s.readOnly && len(unknown()) > 0 {
		// Under the lock, the second of two writers with rival roots sees the first.
		err := s.write(ctx, func(w *writer) error {
			if err := w.lock(lockHeads); err != nil {
				return err
			}
			if err := look(w); err != nil {
				return err
			}
			return w.insert(headsTable, tuplesOf(unknown(), func(h job.Head) tuple { return tuple{h.Tree, int64(h.Size), h.Root} }))
		})
		if err != nil {
			return nil, err
		}
	}
	return conflicts(slices.AppendSeq(unknown(), maps.Keys(recorded))), nil
}

func recordedHeads(tx session, like []job.Head) (map[job.Head]bool, error) {
	recorded := map[job.Head]bool{}
	return recorded, tx.queryEach("SELECT root FROM heads WHERE tree = $1 AND size = $2",
		tuplesOf(like, func(h job.Head) tuple { return tuple{h.Tree, int64(h.Size)} }),
		func(i int, r row) { recorded[job.Head{Tree: like[i].Tree, Size: like[i].Size, Root: r.text(0)}] = true })
}

// conflicts returns those of the distinct heads that share a tree and a size with another.
func conflicts(heads []job.Head) []job.Head {
	roots := map[job.Head]int{}
	for _, h := range heads {
		roots[job.Head{Tree: h.Tree, Size: h.Size}]++
	}
	heads = slices.DeleteFunc(heads, func(h job.Head) bool { return roots[job.Head{Tree: h.Tree, Size: h.Size}] == 1 })
	return slices.SortedFunc(slices.Values(heads), compareHeads)
}

func compareHeads(a, b job.Head) int {
	return cmp.Or(cmp.Compare(a.Tree, b.Tree), cmp.Compare(a.Size, b.Size), cmp.Compare(a.Root, b.Root))
}
