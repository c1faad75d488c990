package console

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/reconcile"
	"github.com/indoubt/indoubt/core/text"
)

// Detail is all that is known about one job. Reading it contacts no target, and writes nothing.
type Detail struct {
	// Job's timeline has the source's events, evidence and operators' actions together, in order.
	job.Job
	// Proof is the verdict on Evidence, worked out afresh, with its checks and limits.
	Proof job.Verdict `json:"proof"`
	// Evidence is our archive, then whatever the source has saved that is not in it.
	Evidence []job.Evidence `json:"evidence"`
	Notes    []Note         `json:"notes"`
	Offers   []job.Offer    `json:"offers"`
	// Gone means that the job is in no queue any more, and is shown as it was archived.
	Gone bool `json:"gone,omitempty"`
}

// Note is something that an operator wrote on a job.
type Note struct {
	At   time.Time `json:"at"`
	By   string    `json:"by"`
	Text string    `json:"text"`
}

// Detail reads one job.
func (c *Console) Detail(ctx context.Context, ref job.Ref) (*Detail, error) {
	d, err := share(ctx, &c.system.reads, ref, func(ctx context.Context) (Detail, error) { return c.readDetail(ctx, ref) })
	if err != nil {
		return nil, err
	}
	if !d.Gone {
		d.Offers = c.Offers(&d.Job)
	}
	return &d, nil
}

func (c *Console) readDetail(ctx context.Context, ref job.Ref) (d Detail, err error) {
	store := c.gate.Store
	archive, err := store.Evidence(ctx, ref.Queue, []job.ID{ref.ID})
	if err != nil {
		return d, err
	}
	source := c.system.queues.Source(ref.Queue, false)
	if d.Job, err = c.system.queues.Load(ctx, ref); source == nil || errors.Is(err, port.ErrNotFound) {
		if d.Job, d.Gone = native.Unarchive(archive[ref.ID]); d.Gone {
			err = nil
		}
	}
	if err != nil {
		return d, err
	}
	known := reconcile.Case{Ref: ref, Evidence: archive[ref.ID]}
	d.Timeline = slices.Clone(d.Timeline)
	for _, e := range known.Evidence {
		d.Timeline = append(d.Timeline, job.Event{At: e.At, Title: "archived " + e.Basis, Detail: "from the " + string(e.Origin)})
	}
	if keeper := keeperOf(source); keeper != nil {
		saved, _ := keeper.SavedEvidence(ctx, &d.Job) // the checklist shows what is missing
		known.Add(job.FromSource, time.Time{}, slices.DeleteFunc(saved, func(e job.Evidence) bool {
			return slices.ContainsFunc(known.Evidence, func(have job.Evidence) bool { return bytes.Equal(have.Body, e.Body) })
		}))
	}
	d.Evidence = known.Evidence
	d.Proof = reconcile.Reconciler{Store: store, Targets: c.gate.Targets}.Verify(d.Subject, d.Evidence)
	if d.Verdict.Is(job.Conflict) && !d.Proof.Is(job.Conflict) { // it is with another job's evidence
		d.Proof.Dispute(d.Verdict.Summary)
	}
	err = d.addAudit(ctx, store)
	slices.SortStableFunc(d.Timeline, func(a, b job.Event) int { return a.At.Compare(b.At) })
	return d, err
}

func keeperOf(source *port.Attached) (keeper port.EvidenceKeeper) {
	if source != nil {
		keeper, _ = source.Queue.(port.EvidenceKeeper)
	}
	return keeper
}

func (d *Detail) addAudit(ctx context.Context, log port.AuditLog) error {
	entries, err := action.Trail(ctx, log, port.AuditQuery{Job: d.Ref(), NewestFirst: true, Limit: 200})
	for _, entry := range slices.Backward(entries) {
		event := job.Event{At: entry.At, Title: string(entry.Action) + " by " + entry.Actor.Name, Detail: entry.Reason}
		if i := slices.IndexFunc(entry.Outcomes, func(o action.JobOutcome) bool { return o.Ref == d.Ref() }); i >= 0 {
			event.Title += ": " + entry.Outcomes[i].Result.Word()
			if event.Detail = entry.Outcomes[i].Note; entry.Reason != "" {
				event.Detail = text.Join(" ", event.Detail, "Reason: "+entry.Reason)
			}
		}
		if entry.Action == action.NoteAction {
			d.Notes = append(d.Notes, Note{At: entry.At, By: entry.Actor.Name, Text: entry.Reason})
		}
		d.Timeline = append(d.Timeline, event)
	}
	return err
}

// Examination is the health of one part of the installation.
type Examination struct {
	Part   string      `json:"part"` // "store", "queue NAME" or "target NAME"
	Checks []job.Check `json:"checks"`
}

// Examine checks the store, every queue and every target, all at once.
func (c *Console) Examine(ctx context.Context) []Examination {
	var all []Examination
	var examiners []port.Examiner
	add := func(part string, candidate any) {
		if examiner, ok := candidate.(port.Examiner); ok {
			all, examiners = append(all, Examination{Part: part}), append(examiners, examiner)
		}
	}
	add("store", c.gate.Store)
	for _, source := range c.system.queues.All() {
		add("queue "+source.Name, source.Queue)
	}
	for _, target := range c.gate.Targets.All {
		examiner, _ := target.Ability[port.Examiner]()
		add("target "+target.Name, examiner)
	}
	var examining sync.WaitGroup
	for i, examiner := range examiners {
		examining.Go(func() { all[i].Checks = examiner.Examine(ctx) })
	}
	examining.Wait()
	return all
}
