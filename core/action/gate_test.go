package action_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/sandbox/model"
	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
)

// incident returns a queue in which each job's fate is in its name.
func incident(t *testing.T, style model.Style, o console.Options, names ...string) (*adaptertest.Rig, *model.Log, []job.ID) {
	log := &model.Log{Name: "log", Style: style, OnSend: func(s job.Subject) model.Fault {
		fate, _, _ := strings.Cut(s.Key, " ")
		return map[string]model.Fault{"dead": model.Invalid, "landed": model.LostReply, "lost": model.LostRequest}[fate]
	}}
	target := log.Target()
	target.Batch, target.Breaker = 1000, port.Breaker{}
	r := adaptertest.NewRig(t, o, target)
	ids := r.Submit(names...)
	r.Work()
	log.OnSend = nil
	return r, log, ids
}

func numbered(fate string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint(fate, " ", i))
	}
	return names
}

func expect(t *testing.T, report *action.Report, want string) {
	t.Helper()
	if got := report.Summary(); got != want {
		t.Fatalf("got %q, want %q: %v", got, want, report.Notes())
	}
}

func trail(t *testing.T, r *adaptertest.Rig) string {
	t.Helper()
	entries, err := r.Audit(t.Context(), port.AuditQuery{Limit: 100})
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for _, e := range entries {
		lines = append(lines, fmt.Sprintf("%s %s: %s", e.Actor.Name, e.Phase, e.Summary))
	}
	return strings.Join(lines, "\n")
}

func TestAHeldWitnessJobIsNeverRequeued(t *testing.T) {
	r, log, ids := incident(t, model.Witness, console.Options{}, "dead", "landed", "lost")
	plan := r.Preview(job.Requeue, "")
	if plan.Tier != job.Routine || len(plan.Refusals()) != 1 || !strings.Contains(plan.Refusals()[0].Text, "twice") {
		t.Fatalf("plan: %+v", plan)
	}
	expect(t, r.Confirm(plan), "2 refused, 1 applied")
	if again := r.Submit("landed")[0]; again != ids[1] {
		t.Error("submitting it again made a second job")
	}
	r.Work()
	if log.Leaves("dead") != 1 || log.Leaves("landed") != 1 || log.Leaves("lost") != 0 {
		t.Error("a held job was sent again")
	}
	expect(t, r.Confirm(r.Preview(job.Readback, "state:held")), "1 applied, 1 unresolved")
}

func TestARequeueOfHeldLogJobsSkipsWhatLanded(t *testing.T) {
	r, log, ids := incident(t, model.Tiled, console.Options{}, "landed", "lost")
	plan := r.Preview(job.Requeue, "state:held")
	if plan.Tier != job.Destructive || plan.Phrase() != "2" || len(plan.Caveats()) != 1 {
		t.Fatalf("plan: %+v", plan)
	}
	report := r.Confirm(plan)
	expect(t, report, "1 applied, 1 skipped")
	r.Work()
	if report.Err() != nil || log.Leaves("landed") != 1 || log.Leaves("lost") != 1 || r.Job(ids[0]).State != job.Done {
		t.Errorf("leaves %d and %d: %v", log.Leaves("landed"), log.Leaves("lost"), report.Err())
	}
}

func TestAPlanTouchesOnlyWhatItShowed(t *testing.T) {
	r, log, ids := incident(t, model.Witness, console.Options{}, numbered("dead", 10)...)
	plan := r.Preview(job.Requeue, "state:dead")
	log.OnSend = model.Always(model.Invalid)
	late := r.Submit("added after the preview")[0]
	r.Work()
	r.Act(job.Cancel, ids[0])
	expect(t, r.Confirm(plan), "9 applied, 1 changed")
	expect(t, r.Confirm(plan), "10 changed") // as a second operator with the same plan finds
	if r.Job(late).State != job.Dead || r.Job(ids[0]).State != job.Cancelled {
		t.Error("a job outside the plan changed")
	}
}

func TestClearingTakesAnIDAPhraseAndAReason(t *testing.T) {
	r, _, ids := incident(t, model.Witness, console.Options{}, "lost")
	expect(t, r.Confirm(r.Preview(job.ClearJob, "state:held")), "1 refused")
	plan, _ := r.Plan(t.Context(), action.Request{Action: job.ClearJob, Jobs: []job.Job{r.Job(ids[0])}})
	for _, c := range []action.Confirmation{{}, {Phrase: "1", Reason: "x"}, {Phrase: plan.Phrase()[:7], Reason: "x"}, {Phrase: plan.Phrase(), Reason: " "}} {
		if _, err := r.Apply(t.Context(), plan, c, nil); err == nil || r.Job(ids[0]).State != job.Held {
			t.Fatalf("%+v confirmed it", c)
		}
	}
	expect(t, r.Confirm(plan), "1 applied")
	detail, _ := r.Detail(t.Context(), job.Ref{Queue: job.NativeQueue, ID: ids[0]})
	if archived, ok := native.Unarchive(detail.Evidence); !ok || archived.State != job.Held || detail.State != job.Abandoned {
		t.Errorf("archived as %q, and now %s", archived.State, detail.State)
	}
	expect(t, r.Act(job.Purge, ids[0]), "1 refused")
}

func TestOnlySupersedingFreesAKey(t *testing.T) {
	r, log, ids := incident(t, model.Witness, console.Options{}, "lost", "other")
	again := func(payload string, old job.ID) native.Receipt {
		receipts, err := r.Enqueue(t.Context(), "log", []native.Item{{Payload: []byte(payload), Supersedes: old}})
		if err != nil {
			t.Fatal(err)
		}
		return receipts[0]
	}
	if again("lost", ids[0]).Err == nil || again("lost", ids[1]).Err == nil {
		t.Fatal("a held job, or one with another key, was superseded")
	}
	r.Act(job.ClearJob, ids[0])
	r.Act(job.Purge, ids[1])
	if again("lost", "").Created || again("other", "").Created {
		t.Fatal("clearing or purging freed the key")
	}
	successor := again("lost", job.ID(ids[0].Short()))
	if repeat, plain := again("lost", ids[0]), again("lost", ""); !successor.Created || repeat.Created || repeat.ID != successor.ID || plain.ID != successor.ID {
		t.Fatalf("successor %+v, repeated %+v, plain %+v", successor, repeat, plain)
	}
	if r.Work(); log.Leaves("lost") != 1 {
		t.Errorf("%d leaves", log.Leaves("lost"))
	}
}

func TestRolesAndReadOnlyAreCheckedAtTheGate(t *testing.T) {
	r, _, ids := incident(t, model.Witness, console.Options{}, "dead")
	routine, destructive := r.Preview(job.Requeue, ""), r.Preview(job.Cancel, "")
	readOnly := r.System.Console(console.Session{Actor: job.Actor{Role: job.Admin}, ReadOnly: true})
	for c, plan := range map[*console.Console]*action.Plan{readOnly: routine, r.As("v", job.Viewer): routine, r.As("x", ""): routine, r.As("o", job.Operator): destructive} {
		if _, err := c.Apply(t.Context(), plan, action.Confirmation{Phrase: "1", Reason: "x"}, nil); err == nil {
			t.Errorf("%+v applied %s", c.Info(), plan.Action)
		}
	}
	_, enqueued := readOnly.Enqueue(t.Context(), "log", nil)
	if enqueued == nil || readOnly.Note(t.Context(), job.Ref{}, "x") == nil || r.Job(ids[0]).State != job.Dead || trail(t, r) != "" {
		t.Errorf("something was written: %s", trail(t, r))
	}
}

func TestAnInterruptedRunContinuesWithoutRepeating(t *testing.T) {
	r, _, _ := incident(t, model.Witness, console.Options{}, numbered("dead", 2500)...)
	ctx, hangUp := context.WithCancel(t.Context())
	report, err := r.Apply(ctx, r.Preview(job.Requeue, "state:dead"), action.Confirmation{}, func(action.Progress) { hangUp() })
	if expect(t, report, "1,000 applied, 1,500 not reached"); err != nil || report.Err() == nil {
		t.Fatal(err)
	}
	if runs := r.Status(t.Context()).Runs; len(runs) != 1 || runs[0].Status != job.Interrupted || runs[0].Done != 1000 {
		t.Fatalf("runs: %+v", runs)
	}
	rest, err := r.Recall(t.Context(), report.Run)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, r.Confirm(rest), "1,500 applied")
	want := `ada intent: applies to 2,500 of 2,500 selected
ada outcomes: 1,000 applied
ada end: stopped: 1,000 applied, 1,500 not reached
ada intent: applies to 1,500 of 1,500 selected
ada outcomes: 1,000 applied
ada outcomes: 500 applied
ada end: 1,500 applied`
	if got := trail(t, r); got != want || len(r.Status(t.Context()).Runs) != 0 {
		t.Errorf("the trail is:\n%s", got)
	}
}

func TestALimitCountsOnlyJobsThatApply(t *testing.T) {
	r, _, _ := incident(t, model.Witness, console.Options{}, "lost", "dead 1", "dead 2", "dead 3")
	plan, _ := r.Plan(t.Context(), action.Request{Action: job.Requeue, Limit: 2})
	expect(t, r.Confirm(plan), "2 applied, 1 refused")
}

func TestADestructivePlanWaitsForASecondAdmin(t *testing.T) {
	r, _, ids := incident(t, model.Witness, console.Options{TwoAdmins: true}, "dead 1", "dead 2")
	approve := func(c *console.Console, run string) (*action.Report, error) {
		plan, err := c.Recall(t.Context(), run)
		if err != nil {
			return nil, err
		}
		return c.Apply(t.Context(), plan, action.Confirmation{Phrase: plan.Phrase(), Reason: "agreed"}, nil)
	}
	lapsing, proposal := r.Confirm(r.Preview(job.Cancel, "")), r.Act(job.Cancel, ids[0])
	_, bySelf := approve(r.Console, proposal.Run)
	_, byOperator := approve(r.As("bo", job.Operator), proposal.Run)
	if !proposal.Proposed || bySelf == nil || byOperator == nil || r.Job(ids[0]).State != job.Dead {
		t.Fatalf("it did not wait: %v, %v", bySelf, byOperator)
	}
	if _, err := approve(r.As("cy", job.Admin), proposal.Run); err != nil || r.Job(ids[0]).State != job.Cancelled {
		t.Fatal(err)
	}
	if _, err := approve(r.As("cy", job.Admin), lapsing.Run); err == nil || !strings.Contains(err.Error(), "lapsed") || r.Job(ids[1]).State != job.Dead {
		t.Fatalf("a plan whose jobs had changed did not lapse: %v", err)
	}
}

// flaky fails the write of jobs, having made it or not.
type flaky struct {
	port.Store
	applied bool
}

func (f flaky) Commit(ctx context.Context, b port.Batch) ([]job.Ref, error) {
	if len(b.Updates) == 0 {
		return f.Store.Commit(ctx, b)
	}
	if f.applied {
		_, _ = f.Store.Commit(ctx, b)
	}
	return nil, errors.New("connection reset")
}

func TestALostAnswerIsSettledByReadingAgain(t *testing.T) {
	for applied, want := range map[bool]string{true: "1 applied", false: "1 unknown"} {
		for _, a := range []job.Action{job.Requeue, job.ClearJob} {
			r, _, _ := incident(t, model.Witness, console.Options{}, "dead")
			plan := r.Preview(a, "")
			r.Console = console.NewSystem(console.Options{Store: flaky{r.Store, applied}, Targets: r.Targets}).Console(console.Session{Actor: r.Info().Actor})
			expect(t, r.Confirm(plan), want)
		}
	}
}

// tampered changes the trail as it is read.
type tampered struct {
	port.AuditLog
	edit func([]job.AuditEntry) []job.AuditEntry
}

func (l tampered) Audit(ctx context.Context, q port.AuditQuery) ([]job.AuditEntry, error) {
	all, err := l.AuditLog.Audit(ctx, port.AuditQuery{Limit: 100})
	return slices.DeleteFunc(l.edit(all), func(e job.AuditEntry) bool { return e.Seq <= q.After }), err
}

func TestTamperingWithTheTrailShows(t *testing.T) {
	r, _, ids := incident(t, model.Witness, console.Options{}, "dead")
	r.Act(job.Requeue, ids[0])
	head, err := r.VerifyAudit(t.Context(), "")
	if err != nil || head.Entries != 3 {
		t.Fatal(head, err)
	}
	for name, edit := range map[string]func([]job.AuditEntry) []job.AuditEntry{
		"altered":   func(e []job.AuditEntry) []job.AuditEntry { e[1].Body = []byte("{}"); return e },
		"backdated": func(e []job.AuditEntry) []job.AuditEntry { e[0].At = e[0].At.Add(-time.Hour); return e },
		"removed":   func(e []job.AuditEntry) []job.AuditEntry { return slices.Delete(e, 1, 2) },
		"cut":       func(e []job.AuditEntry) []job.AuditEntry { return e[:2] },
	} {
		if _, err := action.VerifyTrail(t.Context(), tampered{r.Store, edit}, head.Hash); err == nil {
			t.Errorf("a trail that was %s verifies", name)
		}
	}
}

func TestTheEnginesOwnChecksDoNotVoidAReadback(t *testing.T) {
	r, log, ids := incident(t, model.Tiled, console.Options{}, "landed")
	log.OnRead = func() model.Fault {
		log.OnRead = func() model.Fault { return model.Unreachable }
		r.Wait(time.Minute)
		r.Work()
		return model.None
	}
	if expect(t, r.Act(job.Readback, ids[0]), "1 applied"); r.Job(ids[0]).State != job.Done {
		t.Error("the proof did not settle it")
	}
}

func TestAStaleResumeLeavesALaterPauseAlone(t *testing.T) {
	r, _, _ := incident(t, model.Witness, console.Options{})
	preview := func(a job.Action) *action.Plan {
		plan, err := r.Plan(t.Context(), action.Request{Action: a, Scope: action.Scope{Target: "log"}})
		if err != nil {
			t.Fatal(err)
		}
		return plan
	}
	r.Confirm(preview(job.Pause))
	stale := preview(job.Resume)
	r.Confirm(preview(job.Resume))
	r.Wait(time.Minute)
	r.Confirm(preview(job.Pause))
	if _, err := r.Apply(t.Context(), stale, action.Confirmation{}, nil); err == nil || len(r.Status(t.Context()).Pauses) != 1 {
		t.Errorf("a pause that the operator never saw was lifted: %v", err)
	}
}

func TestARefusedSupersedeIsOnTheJobsRecordAsFailed(t *testing.T) {
	r, _, ids := incident(t, model.Witness, console.Options{}, "lost")
	receipts, err := r.Enqueue(t.Context(), "log", []native.Item{{Payload: []byte("lost"), Supersedes: job.ID(ids[0].Short())}})
	if err != nil || receipts[0].Err == nil {
		t.Fatal(receipts, err)
	}
	entries, _ := r.Audit(t.Context(), port.AuditQuery{Job: job.Ref{Queue: job.NativeQueue, ID: ids[0]}, Limit: 10})
	if len(entries) != 2 || !strings.HasPrefix(entries[1].Summary, "failed: ") {
		t.Errorf("the job's entries: %+v", entries)
	}
}

func TestSupersedingWaitsForASecondAdmin(t *testing.T) {
	r, log, ids := incident(t, model.Witness, console.Options{TwoAdmins: true}, "lost", "landed", "fine")
	ada, cy := r.Console, r.As("cy", job.Admin)
	approve := func() *action.Report {
		t.Helper()
		plan, err := cy.Recall(t.Context(), "")
		if err != nil {
			t.Fatal(err)
		}
		if _, err := ada.Apply(t.Context(), plan, action.Confirmation{Phrase: plan.Phrase(), Reason: "mine"}, nil); err == nil {
			t.Fatal("the proposer approved it")
		}
		r.Console = cy
		defer func() { r.Console = ada }()
		return r.Confirm(plan)
	}
	supersede := func(payload string, old job.ID) native.Receipt {
		t.Helper()
		receipts, err := r.Enqueue(t.Context(), "log", []native.Item{{Payload: []byte(payload), Supersedes: old}})
		if err != nil {
			t.Fatal(err)
		}
		return receipts[0]
	}
	propose := func(payload string, old job.ID) {
		t.Helper()
		leaves, receipt := log.Leaves(payload), supersede(payload, old)
		if r.Work(); receipt.Err == nil || !strings.Contains(receipt.Err.Error(), "waits for approval") || log.Leaves(payload) != leaves {
			t.Fatalf("superseding %s did not wait: %+v", payload, receipt)
		}
	}
	if supersede("lost", ids[0]).Err == nil || len(r.Status(t.Context()).Runs) != 0 {
		t.Fatal("superseding a held job was proposed")
	}
	for i, a := range []job.Action{job.ClearJob, job.ClearJob, job.Purge} {
		r.Act(a, ids[i])
		approve()
	}

	propose("lost", job.ID(ids[0].Short()))
	expect(t, approve(), "1 applied")
	repeat := supersede("lost", ids[0])
	if r.Work(); repeat.Err != nil || repeat.Created || r.Job(repeat.ID).State != job.Done || log.Leaves("lost") != 1 {
		t.Errorf("after approval: %+v, with %d leaves", repeat, log.Leaves("lost"))
	}

	propose("landed", ids[1])
	r.Act(job.Readback, ids[1])
	expect(t, approve(), "1 changed")

	propose("fine", ids[2])
	expect(t, approve(), "1 applied")
}
