package trace_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	sandbox "github.com/indoubt/indoubt/adapters/sandbox/witness"
	"github.com/indoubt/indoubt/adapters/witness"
	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
)

func (r *rig) savedFiles(id string) (contents string) {
	for _, file := range must(os.ReadDir(filepath.Join(r.journal.EvidenceRoot, id))) {
		contents += file.Name() + string(must(os.ReadFile(filepath.Join(r.journal.EvidenceRoot, id, file.Name()))))
	}
	return contents
}

func TestSavedEvidenceComesFirstAndIsNeverWritten(t *testing.T) {
	refused := fault.Status(503, "")
	for basis, faults := range map[string][]fault.Fault{
		witness.BasisPost:      {fault.Pass(), refused, refused},
		witness.BasisLog:       {fault.DropAfter(), fault.Pass(), refused},
		witness.BasisInclusion: {fault.DropAfter(), refused, fault.Pass()},
	} {
		r := start(t, sandbox.Options{})
		id := r.submit(r.Registry.Next(), faults...)
		files, requests := r.savedFiles(id), r.Count("", "")
		r.expect(id, r.readback(id), job.Applied, "verified")
		if r.savedFiles(id) != files || r.Count("", "") != requests {
			t.Errorf("%s: the directory changed, or the witness was asked", basis)
		}
		r.check(os.RemoveAll(r.journal.EvidenceRoot))
		if proof := r.detail(id).Proof; !proof.Is(job.Landed) || proof.Basis != basis {
			t.Errorf("%s: the archive gives %+v", basis, proof)
		}
	}
}

func TestASpoiledEvidenceDirectoryFallsBackToTheWitness(t *testing.T) {
	r := start(t, sandbox.Options{})
	id := r.unknown(r.Registry.Next(), r.Policy().Text())
	in := func(name string) string { return filepath.Join(r.journal.EvidenceRoot, id, name) }
	outside := filepath.Join(t.TempDir(), "private")
	r.check(errors.Join(
		os.WriteFile(outside, []byte("not for the archive"), 0o600),
		os.Symlink(outside, in("witness-post.json")),
		syscall.Mkfifo(in("witness-readback.json"), 0o600),
		os.WriteFile(in("witness-inclusion.json"), []byte(`{"receipt_b64":"0oRH`), 0o600),
		os.WriteFile(in("verification.json"), []byte(`{"verified":true}`), 0o600),
		os.WriteFile(in("capture-manifest.json"), []byte(`{"events":[{"respo`), 0o600),
	))
	r.expect(id, r.readback(id), job.Unresolved, "unknown")
	r.Log(r.detail(id).Subject.Payload)
	r.expect(id, r.readback(id), job.Applied, "verified")
	for _, e := range r.detail(id).Evidence {
		if strings.Contains(string(e.Body), "not for the archive") {
			t.Error("a link out of the directory was followed")
		}
	}
}

func TestAnyChangeDuringVerificationPreventsPromotion(t *testing.T) {
	for _, change := range []string{"policy = policy || ' '", "checkpoint = checkpoint || ' '", "state = 'inflight'", "evidence = NULL", "error = 'another'"} {
		r := start(t, sandbox.Options{})
		id := r.lose(r.Registry.Next())
		var changed string
		r.Next(1, fault.Any, fault.Rewrite(func(fault.Request, *fault.Response) {
			r.exec("UPDATE submissions SET " + change)
			changed = r.dump()
		}))
		if got := r.readback(id); got.Result != job.Changed || r.dump() != changed {
			t.Errorf("%s: %+v", change, got)
		}
	}
}

func TestARepinDuringVerificationPreventsPromotion(t *testing.T) {
	r := start(t, sandbox.Options{})
	id := r.lose(r.Registry.Next())
	repin := r.plan(job.Repin, id, job.Pins{witness.PinWitnessKey: r.Registry.Key()})
	r.Next(1, fault.Any, fault.Rewrite(func(fault.Request, *fault.Response) { r.apply(repin) }))
	r.expect(id, r.readback(id), job.Changed, "unknown")
	r.expect(id, r.readback(id), job.Applied, "verified")
}

// provenChange is the change that the gate would hand to the writer.
func (r *rig) provenChange(id string) job.Change {
	j := adaptertest.Load(r.t, r.queue, job.ID(id))
	prover := must(witness.Dial(r.URL()))
	verdict := prover.Verify(*j.Subject, prover.Fetch(r.t.Context(), []port.Inquiry{{Subject: *j.Subject}})[0].Value)
	return job.Change{Job: j, Verdict: &verdict}
}

func TestTheWriterTakesOnlyFreshProofOfAnUnknownRow(t *testing.T) {
	r := start(t, sandbox.Options{})
	readback := job.Op{Action: job.Readback}
	id, absent, inflight := r.lose(r.Registry.Next()), r.unknown(r.Registry.Next(), r.Policy().Text()), r.lose(r.Registry.Next())
	r.exec(`UPDATE submissions SET state = 'inflight' WHERE id = ?`, inflight)
	conflicted := r.provenChange(id)
	conflicted.Verdict.Conclusion = job.Conflict
	before := r.dump()
	outcomes := r.queue.Apply(t.Context(), readback, []job.Change{r.provenChange(absent), r.provenChange(inflight), conflicted})
	for _, a := range job.Actions[1:] {
		outcomes = append(outcomes, r.queue.Apply(t.Context(), job.Op{Action: a}, []job.Change{r.provenChange(id)})...)
	}
	if slices.ContainsFunc(outcomes, func(o job.Outcome) bool { return o.Result != job.Refused }) || r.dump() != before {
		t.Errorf("%+v", outcomes)
	}
	adaptertest.StaleWrite(t, r.queue, r.queue, readback, r.provenChange(id), func() { r.check(r.journal.Complete(id, "a late worker's error")) })
	r.expect(id, r.queue.Apply(t.Context(), readback, []job.Change{r.provenChange(id)})[0], job.Applied, "verified")
}

func TestConcurrentReconcilersPromoteOnce(t *testing.T) {
	r := start(t, sandbox.Options{})
	id := r.lose(r.Registry.Next())
	const operators = 4
	var verifying, running sync.WaitGroup
	verifying.Add(operators)
	r.Always(fault.Any, fault.Rewrite(func(fault.Request, *fault.Response) { verifying.Done(); verifying.Wait() }))
	results := make([]job.Result, operators)
	for i := range results {
		operator := *r // each has a store of its own, so only the journal can tell them apart
		operator.console = r.consoleOver(adaptertest.Store(t), r.queue)
		running.Go(func() { results[i] = operator.readback(id).Result })
	}
	running.Wait()
	slices.Sort(results)
	if !slices.Equal(results, []job.Result{job.Applied, job.Changed, job.Changed, job.Changed}) || r.query(`SELECT count(*) FROM indoubt_readbacks`) != "[1]" {
		t.Errorf("%v", results)
	}
}

// fullDisk is a store that cannot archive.
type fullDisk struct{ port.Store }

func (s fullDisk) Commit(ctx context.Context, b port.Batch) ([]job.Ref, error) {
	if len(b.Evidence) > 0 {
		return nil, errors.New("the disk is full")
	}
	return s.Store.Commit(ctx, b)
}

func TestEveryInterruptionIsRecoverable(t *testing.T) {
	r := start(t, sandbox.Options{})
	id, whole := r.lose(r.Registry.Next()), r.console

	_, err := r.consoleOver(fullDisk{r.store}, r.queue).Apply(t.Context(), r.plan(job.Readback, id, nil), action.Confirmation{Allow: r.allow}, nil)
	if err == nil || must(r.journal.State(id)) != "unknown" {
		t.Fatal("the row was promoted before its evidence was archived")
	}

	r.console = r.consoleOver(r.store, writerFunc(func(context.Context, job.Op, []job.Change) []job.Outcome { return make([]job.Outcome, 1) }))
	r.expect(id, r.readback(id), job.Unknown, "unknown")
	r.Down() // from here on, the archive is enough

	r.console = whole
	r.exec(`CREATE TRIGGER crash BEFORE UPDATE ON submissions BEGIN SELECT raise(FAIL, 'mid-transaction'); END`)
	r.expect(id, r.readback(id), job.Refused, "unknown")
	if got := r.query(`SELECT name FROM sqlite_schema WHERE name LIKE 'indoubt%'`); got != "[]" {
		t.Errorf("half a promotion left %s", got)
	}
	r.exec(`DROP TRIGGER crash`)

	r.console = r.consoleOver(r.store, writerFunc(func(ctx context.Context, op job.Op, changes []job.Change) []job.Outcome {
		return make([]job.Outcome, len(r.queue.Apply(ctx, op, changes)))
	}))
	r.expect(id, r.readback(id), job.Applied, "verified")
}

func TestALockedJournalLosesNoProof(t *testing.T) {
	r := start(t, sandbox.Options{})
	id := r.lose(r.Registry.Next())
	r.console = r.consoleOver(r.store, impatient(t, r.journal.Path, r.store))
	writing := must(r.journal.DB.Begin())
	got := r.readback(id)
	r.check(writing.Rollback())
	r.expect(id, got, job.Refused, "unknown")
	if !got.Unreachable || !strings.Contains(got.Note, "locked") || r.detail(id).BlockerCode() != job.CodeProvenLanded {
		t.Errorf("%+v", got)
	}
}

func TestInflightIsCheckedAndNeverWritten(t *testing.T) {
	r := start(t, sandbox.Options{})
	checkpoint := r.Registry.Next()
	id := must(r.journal.Enqueue(checkpoint, r.Policy()))
	r.check(r.journal.Claim(id))
	r.Log(checkpoint)
	file := must(os.ReadFile(r.journal.Path))
	r.expect(id, r.readback(id), job.Applied, "inflight")
	if d := r.detail(id); d.State != job.Held || d.BlockerCode() != job.CodeProvenLanded || !slices.Equal(file, must(os.ReadFile(r.journal.Path))) {
		t.Errorf("%+v", d.Job)
	}

	// The worker's completion ignores the state, so it can undo a promotion, but not the proof.
	r.Down()
	for range 2 {
		r.check(r.journal.Complete(id, "capture exit 1"))
		if d := r.detail(id); d.BlockerCode() != job.CodeProvenLanded || !d.Proof.Is(job.Landed) {
			t.Errorf("%+v", d.Job)
		}
		r.expect(id, r.readback(id), job.Applied, "verified")
	}
}

func TestClearJobAbandonsOneRowInOurStoreAlone(t *testing.T) {
	r := start(t, sandbox.Options{})
	id := r.lose(r.Registry.Next())
	r.lose(r.Registry.Next())
	before := r.dump()
	if bulk := must(r.console.Plan(t.Context(), action.Request{Action: job.ClearJob, Filter: query.Filter{}.WithStates(job.Held)})); !bulk.Empty() {
		t.Errorf("held rows can be cleared in bulk: %+v", bulk.Items)
	}
	r.expect(id, r.apply(r.plan(job.ClearJob, id, nil))[0].Outcome, job.Applied, "unknown")
	r.expect(id, r.readback(id), job.Applied, "unknown")
	d := r.detail(id)
	archived := slices.ContainsFunc(d.Evidence, func(e job.Evidence) bool { return e.Basis == job.BasisRecord })
	if d.State != job.Abandoned || !d.Verdict.Is(job.Landed) || !archived || r.dump() != before {
		t.Errorf("%+v", d)
	}
}

func TestAPromotionLeavesTheJournalUsableByItsWorker(t *testing.T) {
	r := start(t, sandbox.Options{})
	const shape = `SELECT sql FROM sqlite_schema WHERE tbl_name = 'submissions' AND sql NOT NULL UNION ALL
		SELECT * FROM pragma_journal_mode UNION ALL SELECT * FROM pragma_user_version UNION ALL SELECT * FROM pragma_application_id`
	checkpoint, before := r.Registry.Next(), r.query(shape)
	id := r.lose(checkpoint)
	r.expect(id, r.readback(id), job.Applied, "verified")
	if again := must(r.journal.Enqueue(checkpoint, r.Policy())); again != id || r.journal.Claim(id) == nil || r.query(shape) != before {
		t.Errorf("the row can be submitted again, or the journal's shape changed: %s", r.query(shape))
	}
	if next := r.submit(r.Registry.Next()); must(r.journal.State(next)) != "verified" {
		t.Error("the worker fails on a new row")
	}
}
