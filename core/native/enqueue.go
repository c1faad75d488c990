package native

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/text"
)

// MaxName is the longest tenant, in characters. A longer label is cut.
const MaxName = 200

// enqueueBatch bounds one transaction, so that a bulk enqueue does not keep the engine waiting.
const enqueueBatch = 5000

// Item is one thing to enqueue.
type Item struct {
	job.Submission
	Label  string
	Tenant string
	// Supersedes is the finished job whose effect key this one takes over.
	Supersedes job.ID
}

// Receipt is what became of an item.
type Receipt struct {
	// ID is the job that stands for the item or, with ErrConflict, the one in its way.
	ID      job.ID
	Created bool
	Err     error
	// Uncertain means that the store failed while writing, so the job may exist. Enqueueing it again is safe.
	Uncertain bool
}

// ErrConflict is in the chain of a refusal that is due to another job.
var ErrConflict = errors.New("conflict")

// Freeze returns the record for a submission to a target.
func Freeze(target *port.Target, s job.Submission, now time.Time) (job.Record, error) {
	subject, err := target.Freezer.Freeze(s)
	subject.Target, subject.Kind = target.Name, target.Kind
	return job.NewRecord(subject, target.Retry.MaxAttempts, now), err
}

// Target returns the named target, or an error that lists the choices.
func (q *Queue) Target(name string) (*port.Target, error) {
	var names []string
	for _, target := range q.targets.All {
		if target.Name == name {
			return target, nil
		}
		names = append(names, target.Name)
	}
	return nil, problem.BadInput("there is no target named %q", name).Then("use one of %s, or add it to the configuration", strings.Join(names, ", "))
}

// Enqueue admits each item that is fit for the target. An item that is
// already a job gets that job's id; one bad item does not stop the others.
func (q *Queue) Enqueue(ctx context.Context, target *port.Target, items []Item) []Receipt {
	receipts := make([]Receipt, len(items))
	// One batch is frozen while earlier ones are stored: two at once, if their order cannot matter.
	var earlier, last *intake
	for start := 0; start < len(items); start += enqueueBatch {
		end := min(start+enqueueBatch, len(items))
		next := q.freeze(ctx, target, items[start:end], receipts[start:end])
		earlier.wait()
		if last != nil && (target.Driver != nil || next.meets(last)) {
			last.wait()
		}
		next.storing.Go(func() { q.enqueue(ctx, next) })
		earlier, last = last, next
	}
	earlier.wait()
	last.wait()
	return receipts
}

// intake is the items of one batch that are fit to be stored.
type intake struct {
	records  []job.Record
	receipts []*Receipt
	storing  sync.WaitGroup
}

func (in *intake) wait() {
	if in != nil {
		in.storing.Wait()
	}
}

// meets reports whether a job of one batch could be refused because of a job of the other.
func (in *intake) meets(other *intake) bool {
	theirs := make(map[job.ID]bool, len(other.records))
	for i := range other.records {
		theirs[other.records[i].ID] = true
	}
	for i := range in.records {
		if r := &in.records[i]; theirs[r.ID] || r.Subject.Owns != "" {
			return true
		}
	}
	return false
}

func (q *Queue) freeze(ctx context.Context, target *port.Target, items []Item, receipts []Receipt) *intake {
	records := make([]job.Record, len(items))
	now, workers := q.store.Now(), min(runtime.GOMAXPROCS(0), len(items))
	var freezing sync.WaitGroup
	for first := range workers {
		freezing.Go(func() {
			for i := first; i < len(items); i += workers {
				records[i], receipts[i].Err = q.Admit(ctx, target, items[i], now)
			}
		})
	}
	freezing.Wait()

	in := &intake{records: records[:0]}
	for i := range records {
		if receipts[i].Err == nil {
			in.records, in.receipts = append(in.records, records[i]), append(in.receipts, &receipts[i])
		}
	}
	return in
}

func (q *Queue) enqueue(ctx context.Context, in *intake) {
	if len(in.records) == 0 {
		return
	}
	admissions, err := q.store.Enqueue(ctx, in.records)
	if err == nil {
		err = q.followSuccessors(ctx, admissions)
	}
	for i, to := range in.receipts {
		if err != nil {
			*to = Receipt{Err: err, Uncertain: true}
		} else {
			*to = receipt(&in.records[i], admissions[i])
		}
	}
}

// Admit returns the record that Enqueue would store for an item. It writes nothing.
func (q *Queue) Admit(ctx context.Context, target *port.Target, item Item, now time.Time) (job.Record, error) {
	if utf8.RuneCountInString(item.Tenant) > MaxName || text.Line(item.Tenant) != item.Tenant {
		return job.Record{}, problem.BadInput("a tenant is plain text of at most %d characters", MaxName)
	}
	r, err := Freeze(target, item.Submission, now)
	if err != nil {
		return r, err
	}
	if target.PublishTo != "" {
		if _, err := Freeze(q.targets.Named(target.PublishTo), item.Submission, now); err != nil {
			return r, fmt.Errorf("%s publishes to %s, which cannot take it: %w", target.Name, target.PublishTo, err)
		}
	}
	if r.Subject.Content != "" { // the caller chose the key, so it says more than a file's name
		item.Label = r.Subject.Key
	}
	r.Tenant, r.Label = item.Tenant, text.Cut(text.Line(item.Label), MaxName)
	if item.Supersedes != "" {
		err = q.supersede(ctx, &r, item.Supersedes)
	}
	return r, err
}

// supersede gives r the one id that can follow the old job's, so that repeating it makes no third job.
func (q *Queue) supersede(ctx context.Context, r *job.Record, old job.ID) error {
	for id := r.ID; ; id = id.SuccessorID() {
		holders, err := q.store.Holders(ctx, []job.ID{id})
		if err != nil {
			return err
		}
		holder, taken := holders[id]
		if !taken {
			return problem.Refused("job %s does not have this input's effect key on %s", old.Short(), r.Subject.Target).Then("enqueue it without --supersede")
		}
		if id = holder.ID; strings.HasPrefix(string(id), strings.ToLower(string(old))) {
			r.ID, r.Supersedes = id.SuccessorID(), id
			break
		}
	}
	rows, err := q.List(ctx, query.Listing{Filter: query.Filter{}.With(query.ID, string(r.Supersedes)), Limit: 1})
	if err == nil && len(rows) == 1 && !rows[0].State.Finished() {
		return problem.Refused("job %s is %s, and could still be sent", old.Short(), rows[0].State).Then("cancel or clear it first")
	}
	return err
}

// followSuccessors points each repeat at the job that has its effect key today.
func (q *Queue) followSuccessors(ctx context.Context, admissions []port.Admission) error {
	var repeats []*port.Admission
	for i := range admissions {
		if !admissions[i].Created && !admissions[i].Owned {
			repeats = append(repeats, &admissions[i])
		}
	}
	for len(repeats) > 0 {
		ids := make([]job.ID, len(repeats))
		for i, repeat := range repeats {
			ids[i] = repeat.ID.SuccessorID()
		}
		successors, err := q.store.Holders(ctx, ids)
		if err != nil {
			return err
		}
		repeats = slices.DeleteFunc(repeats, func(repeat *port.Admission) bool {
			next, superseded := successors[repeat.ID.SuccessorID()]
			if superseded {
				repeat.Holder = next
			}
			return !superseded
		})
	}
	return nil
}

func receipt(r *job.Record, a port.Admission) Receipt {
	result := Receipt{ID: a.ID, Created: a.Created}
	switch {
	case a.Created:
		result.ID = r.ID
	case a.Owned:
		result.Err = problem.Refused("%w: unfinished job %s owns subject %q", ErrConflict, a.ID, r.Subject.Owns).Then("wait for it, or cancel or clear it")
	case a.Content != r.Subject.Content:
		result.Err = problem.Refused("%w: job %s has key %q with other content", ErrConflict, a.ID, r.Subject.Key).Then("use a new key")
	}
	return result
}
