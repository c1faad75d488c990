package stella_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	sandbox "github.com/indoubt/indoubt/adapters/sandbox/stella"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

func TestEachActionOnEachStatus(t *testing.T) {
	f := newFixture(t)
	hourAgo := time.Now().Add(-time.Hour)
	rows := []sandbox.Row{
		{Status: "pending"}, {Status: "retrying"}, {Status: "submitting"}, {Status: "submitting", Updated: hourAgo},
		{Status: "submitted"}, {Status: "dead_letter"},
	}
	const same, gone = "", "gone"
	for action, want := range map[job.Action][]string{
		job.Readback: {"submitted", "submitted", same, "submitted", same, "submitted"},
		job.Requeue:  {same, "pending", same, "pending", same, "pending"},
		job.ClearJob: {same, same, same, same, same, gone},
		job.Purge:    {same, same, same, same, gone, same},
		job.Cancel:   {same, same, same, same, same, same},
	} {
		ids := f.insert(rows...)
		changes := make([]job.Change, len(ids))
		for i, id := range ids {
			if changes[i].Job = f.load(id); action == job.Readback {
				changes[i].Verdict = landed("ab", "7")
			}
		}
		for i, outcome := range f.apply(action, changes...) {
			after := f.Load(t.Context(), ids[i:i+1])[0]
			got := after.Value.SourceState
			if errors.Is(after.Err, port.ErrNotFound) {
				got = gone
			} else if after.Value.Version == changes[i].Job.Version {
				got = same
			}
			if got != want[i] || (outcome.Result == job.Applied) != (got != same) || outcome.Note == "" {
				t.Errorf("%s of row %d (%s) left it %q, want %q: %+v", action, i, rows[i].Status, got, want[i], outcome)
			}
		}
	}
}

func TestWrittenColumns(t *testing.T) {
	f := newFixture(t)
	dead := sandbox.Row{Status: "dead_letter", Attempts: 5, Error: "timed out", Due: time.Now().Add(time.Hour)}
	ids := f.insert(dead, dead)
	f.apply(job.Readback, job.Change{Job: f.load(ids[0]), Verdict: landed("abcd", "0")})
	if j := f.load(ids[0]); j.Fields.Get("uuid") != "abcd" || j.Fields.Get("index") != "0" || j.Error != "" {
		t.Errorf("after readback: %+v", j)
	}
	f.apply(job.Requeue, job.Change{Job: f.load(ids[1])})
	if j := f.load(ids[1]); j.Attempts != 0 || time.Since(j.Due).Abs() > time.Minute {
		t.Errorf("after requeue: %+v", j)
	}
}

func TestOnlyProofSettlesAndProofStopsARequeue(t *testing.T) {
	f := newFixture(t)
	id := f.insert(sandbox.Row{Status: "dead_letter"})[0]
	before := f.load(id)
	f.apply(job.Readback, job.Change{Job: before}, job.Change{Job: before, Verdict: &job.Verdict{Conclusion: job.Pending}})
	f.apply(job.Requeue, job.Change{Job: before, Verdict: landed("ab", "1")})
	f.marks.Set(job.Mark{ID: id, Verdict: landed("ab", "1")})
	f.apply(job.Requeue, job.Change{Job: f.load(id)})
	if after := f.load(id); after.Version != before.Version {
		t.Errorf("the row became %s", after.SourceState)
	}
}

func TestStaleWritesChangeNothing(t *testing.T) {
	f := newFixture(t)
	f.exec("ALTER TABLE QUEUE DISABLE TRIGGER ALL") // the version must not depend on updated_at
	for action, status := range map[job.Action]string{job.Readback: "dead_letter", job.Requeue: "dead_letter", job.ClearJob: "dead_letter", job.Purge: "submitted"} {
		change := job.Change{Job: f.load(f.insert(sandbox.Row{Status: status})[0])}
		if action == job.Readback {
			change.Verdict = landed("ab", "1")
		}
		adaptertest.StaleWrite(t, f, f, job.Op{Action: action}, change, func() {
			f.exec("UPDATE QUEUE SET dsse_payload = 'other' WHERE id = $1", change.Job.ID)
		})
	}
}

func TestLockedRowIsSkipped(t *testing.T) {
	f := newFixture(t)
	ids := f.insert(sandbox.Row{Status: "dead_letter"}, sandbox.Row{Status: "dead_letter"})
	worker, err := f.table.Pool.Begin(t.Context())
	must(t, err)
	defer worker.Rollback(t.Context()) //nolint:errcheck // it wrote nothing
	_, err = worker.Exec(t.Context(), "SELECT FROM "+sandbox.Name+" WHERE id = $1 FOR UPDATE", ids[0])
	must(t, err)
	got := f.apply(job.Requeue, job.Change{Job: f.load(ids[0])}, job.Change{Job: f.load(ids[1])})
	if got[0].Result != job.Changed || got[1].Result != job.Applied {
		t.Errorf("got %+v", got)
	}
}

func TestFailedWriteIsRefusedOnlyIfItCannotHaveHappened(t *testing.T) {
	for body, want := range map[string]job.Result{
		"RAISE 'not today'": job.Refused,
		"PERFORM pg_terminate_backend(pg_backend_pid()); PERFORM pg_sleep(5)": job.Unknown,
	} {
		f := newFixture(t)
		id := f.insert(sandbox.Row{Status: "dead_letter"})[0]
		f.exec("CREATE OR REPLACE FUNCTION attestor.sandbox_touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN " + body + "; END $$")
		if got := f.apply(job.Requeue, job.Change{Job: f.load(id)})[0]; got.Result != want || got.Note == "" {
			t.Errorf("%s gave %+v", body, got)
		}
	}
}

func TestAwkwardPayloads(t *testing.T) {
	f := newFixture(t)
	junk := []byte("\xff\x00 not an envelope")
	ids := f.insert(
		sandbox.Row{Status: "dead_letter", Payload: junk, Error: "GET https://rekor.example/?key=hunter2 failed"},
		sandbox.Row{Status: "dead_letter", Payload: make([]byte, 16<<20+1)},
	)
	j := f.load(ids[0])
	wantText(t, j.Sections[0].Warnings[0], "not a signed DSSE envelope")
	var record struct {
		Payload []byte `json:"dsse_payload"`
	}
	must(t, json.Unmarshal(j.Raw, &record))
	if !bytes.Equal(record.Payload, junk) || !bytes.Equal(j.Subject.Payload, junk) || bytes.Contains(j.Raw, []byte("hunter2")) {
		t.Errorf("the record alters the payload or keeps a secret: %s", j.Raw)
	}
	got := f.apply(job.ClearJob, job.Change{Job: j}, job.Change{Job: f.load(ids[1])})
	if got[0].Result != job.Applied || got[1].Result != job.Refused {
		t.Errorf("a row that cannot be archived must stay, and only that one: %+v", got)
	}
}
