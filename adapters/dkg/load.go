package dkg

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/text"
)

const (
	// fewJobs are always asked for by id. More are read from the list of their
	// status, unless it is so long that they make up less than one part in listShare.
	fewJobs   = 4
	listShare = 100
	// journalsAtMost bounds the journals that one Load reads for held jobs with no hash.
	journalsAtMost = 25
)

// fresh is a job that was just read.
type fresh struct {
	*record
	archive json.RawMessage
}

// Load reads jobs afresh. A job comes with its journal if it is loaded alone, or has no other lead.
func (q *Queue) Load(ctx context.Context, ids []job.ID) []port.Result[job.Job] {
	marks, err := q.marks.Marks(ctx, q.name)
	if err == nil {
		_, err = q.readNode(ctx, q.pace.count)
	}
	if err != nil {
		return port.Fail[job.Job](len(ids), err)
	}
	results, journals := make([]port.Result[job.Job], len(ids)), 0
	mayRequeue := false
	for i, read := range q.readJobs(ctx, ids) {
		if results[i].Err = read.Err; read.Err != nil {
			continue
		}
		r := read.Value.record
		var history *journal
		if r.Request.Named != nil && (len(ids) == 1 || r.isHeld() && r.transaction().Hash == "" && journals < journalsAtMost) {
			history, journals = q.readJournal(ctx, r), journals+1
		}
		j := &results[i].Value
		*j = q.whole(r, history)
		j.Raw = read.Value.archive
		mergeMark(j, marks)
		mayRequeue = mayRequeue || j.State == job.Retrying
	}
	// A job that is backing off has no blocker, so only another can show that it may be requeued.
	if n := q.knownNode(); mayRequeue && !n.honoursJobID {
		_, _ = q.current(ctx) // without it, the offer is a refusal
	}
	return results
}

func (q *Queue) whole(r *record, history *journal) job.Job {
	q.mu.Lock()
	n, note := q.node, q.noteOn(r)
	q.mu.Unlock()
	j := q.row(r, &n, note)
	j.Subject = q.subject(r, &n, history)
	j.Sections = q.sections(r, &j, &n, history)
	j.Timeline = timeline(r, history)
	return j
}

// readJobs answers in the order asked. Once the daemon fails, it is asked no more.
func (q *Queue) readJobs(ctx context.Context, ids []job.ID) []port.Result[fresh] {
	listed, failure := q.readListed(ctx, ids)
	results := make([]port.Result[fresh], len(ids))
	for i, id := range ids {
		switch known, ok := listed[id]; {
		case ok:
			results[i].Value = known
		case !isJobID(string(id)):
			results[i].Err = port.ErrNotFound
		case failure != nil:
			results[i].Err = failure
		default:
			r, raw, err := q.readJob(ctx, string(id))
			if results[i].Err = err; err == nil {
				results[i].Value = fresh{r, archive(raw)}
			} else if !isOneJobs(err) {
				failure = err
			}
		}
	}
	return results
}

// readListed finds those of the jobs that are best read from a list, as a malformed one must be.
func (q *Queue) readListed(ctx context.Context, ids []job.ID) (map[job.ID]fresh, error) {
	q.mu.Lock()
	s := q.survey
	q.mu.Unlock()
	if len(ids) > fewJobs && s.records == nil {
		var err error
		if s, err = q.current(ctx); err != nil {
			return nil, err
		}
	}
	wanted, share, forced := map[job.ID]bool{}, map[string]int{}, map[string]bool{}
	for _, id := range ids {
		status := statusFinalized
		if r := s.records[string(id)]; r != nil {
			status = r.Status
			forced[status] = forced[status] || r.fault != ""
		}
		wanted[id] = true
		share[status]++
	}
	found := map[job.ID]fresh{}
	for status, count := range share {
		if !forced[status] && (count <= fewJobs || count*listShare < s.tally.counts[status]) {
			continue
		}
		err := q.client.list(ctx, status, func(r *record, raw []byte) {
			if wanted[job.ID(r.ID)] {
				found[job.ID(r.ID)] = fresh{r, archive(raw)}
			}
		})
		if err != nil {
			return found, err
		}
	}
	return found, nil
}

// keptJournal spares the daemon while one job stays on screen: a journal grows only when its job moves.
type keptJournal struct {
	id      string
	version uint64
	journal *journal
}

func (q *Queue) readJournal(ctx context.Context, r *record) *journal {
	if kept := q.journal.Load(); kept != nil && kept.id == r.ID && kept.version == r.version() {
		return kept.journal
	}
	j := q.client.journal(ctx, r.ID)
	if j.err == nil {
		q.journal.Store(&keptJournal{r.ID, r.version(), j})
	}
	return j
}

// contentKeys hold what is being published, whose URLs are part of its meaning.
var contentKeys = []string{"request", "validation"}

// archive returns the whole record, free of secrets.
func archive(raw json.RawMessage) json.RawMessage {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	var tree any
	if decoder.Decode(&tree) != nil {
		return nil
	}
	clean, _ := json.Marshal(scrub(tree, text.Redact)) // it came from JSON
	return clean
}

func scrub(tree any, redact func(string) string) any {
	switch tree := tree.(type) {
	case string:
		if isHash(tree) {
			return tree
		}
		return redact(tree)
	case []any:
		for i := range tree {
			tree[i] = scrub(tree[i], redact)
		}
	case map[string]any:
		delete(tree, "claimToken")
		for key, child := range tree {
			if slices.Contains(contentKeys, key) {
				tree[key] = scrub(child, text.RedactSecrets)
			} else {
				tree[key] = scrub(child, redact)
			}
		}
	}
	return tree
}
