package native

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/text"
)

var never time.Time

// FindingNotPublished is the code for a landed job that the target named by publish_to cannot take.
const FindingNotPublished = "not-published"

// Settlement gathers changes to records, with all that follows from them, for one commit.
type Settlement struct {
	Store    port.Store
	Targets  port.Targets
	Batch    port.Batch
	findings []port.Doc
}

// Update adds a changed record.
func (s *Settlement) Update(r *job.Record) { s.Batch.Updates = append(s.Batch.Updates, *r) }

// Conclude applies a verdict to a record, which the caller then updates.
func (s *Settlement) Conclude(r *job.Record, v *job.Verdict) {
	now := s.Store.Now()
	news := v.Is(job.Landed) && !r.Verdict.Is(job.Landed)
	r.Conclude(v, now)
	switch {
	case news && r.State == job.Abandoned:
		s.Raise(job.LateLanding(r.Ref(), now))
	case news:
		s.publish(r, now)
	case v.Is(job.NoEffect) && r.Queue != job.NativeQueue:
		r.Due = never
	}
}

// publish makes the publication its own job, in the commit that makes the local entry done.
func (s *Settlement) publish(r *job.Record, now time.Time) {
	from := s.Targets.Named(r.Subject.Target)
	if from == nil || from.PublishTo == "" {
		return
	}
	next, err := Freeze(s.Targets.Named(from.PublishTo), job.Submission{Payload: r.Subject.Payload, Params: r.Subject.Params}, now)
	if err != nil {
		s.Raise(job.NewFinding(r.Ref(), FindingNotPublished, from.PublishTo+" cannot take it: "+text.Error(err), now))
		return
	}
	next.Tenant, next.Label, next.Parent = r.Tenant, r.Label, r.ID
	r.Fields = slices.Clip(r.Fields).With("published as", string(next.ID))
	s.Batch.Inserts = append(s.Batch.Inserts, next)
}

// Raise adds a finding.
func (s *Settlement) Raise(f job.Finding) { s.findings = append(s.findings, port.FindingDoc(f)) }

// Commit writes it all, and returns the records that had changed meanwhile. It can be repeated.
func (s *Settlement) Commit(ctx context.Context) ([]job.Ref, error) {
	// Findings go first, with their evidence: in one batch with the records, one stale record would
	// undo them all, and after the records, a crash would lose a finding that nothing raises again.
	if len(s.findings) > 0 {
		if _, err := s.Store.Commit(ctx, port.Batch{Evidence: s.Batch.Evidence, Docs: s.findings}); err != nil {
			return nil, err
		}
	}
	return s.Store.Commit(ctx, s.Batch)
}

// Archived is a job as it stood when it was cleared or swept.
type Archived struct {
	job.Job
	Source json.RawMessage `json:"source_record,omitempty"`
}

// Archive returns the evidence that preserves a loaded job.
func Archive(j *job.Job, now time.Time) (job.Evidence, error) {
	body, err := json.Marshal(Archived{Job: *j, Source: j.Raw})
	return job.Evidence{Queue: j.Queue, Job: j.ID, Origin: job.FromSource, At: now, Basis: job.BasisRecord, Body: body}, err
}

// Unarchive returns the latest archived state of a job, if its evidence holds one.
func Unarchive(evidence []job.Evidence) (job.Job, bool) {
	for _, e := range slices.Backward(evidence) {
		var archived Archived
		if e.Basis == job.BasisRecord && json.Unmarshal(e.Body, &archived) == nil {
			return archived.Job, true
		}
	}
	return job.Job{}, false
}

// Keep returns the record under which a job that was cleared out of an attached queue lives on.
func Keep(j *job.Job, now time.Time) job.Record {
	r := job.Record{
		Queue: j.Queue, ID: j.ID, Tenant: j.Tenant, Label: j.Label, Created: j.Created, Version: 1,
		State: job.Abandoned, Tries: j.Attempts, MaxAttempts: j.MaxAttempts, Updated: now,
		Error: j.Error, Verdict: j.Verdict, Fields: j.Fields,
	}
	if j.Subject != nil {
		r.Subject = *j.Subject
	}
	if j.State == job.Held && (j.Verdict == nil || !j.Verdict.Conclusion.Decisive()) {
		r.Due = now
	}
	if r.Subject.Target == "" {
		r.Subject.Target = j.Target
	}
	return r
}

// ExpireLeases holds every job whose worker did not come back, and returns them. That takes in jobs whose
// target has left the configuration. It sends nothing, so a console does it too when no engine is running.
func ExpireLeases(ctx context.Context, store port.Store, targets port.Targets) ([]job.Record, error) {
	due := port.Due{States: []job.State{job.Sending}, Limit: 10_000}
	if next, err := store.NextDue(ctx, due); err != nil || next.IsZero() || next.After(store.Now()) {
		return nil, err
	}
	summary, err := store.Jobs(job.NativeQueue).Summary(ctx)
	if err != nil {
		return nil, err
	}
	var held []job.Record
	for _, group := range summary.Groups {
		if target := targets.Named(group.Target); group.State != job.Sending || target != nil && target.Driver != nil {
			continue
		}
		due.Target = group.Target
		expired, err := store.Claim(ctx, due, func(r *job.Record, now time.Time) { r.Hold(job.CodeLeaseExpired, now) })
		if held = append(held, expired...); err != nil {
			return held, err
		}
	}
	return held, nil
}
