package dkg_test

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/dkg"
	standin "github.com/indoubt/indoubt/adapters/sandbox/dkg"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	"github.com/indoubt/indoubt/core/job"
)

func TestConformance(t *testing.T) {
	for _, generation := range []standin.Generation{standin.Oldest, standin.Baseline, standin.Later} {
		t.Run(string(generation), func(t *testing.T) {
			r := withVectors(t, standin.Settings{Generation: generation})
			r.marks.Set(job.Mark{ID: heldCreate, Verdict: &job.Verdict{Conclusion: job.Landed, Outcome: job.OutcomeVerified}})
			for number := range 12 {
				j := held(100 + number)
				j.Status, j.Retries = "finalized", number%3
				r.daemon.Put(j.Record())
			}
			adaptertest.Queue(t, r)
		})
	}
}

func TestEveryVectorGetsItsStateAndBlocker(t *testing.T) {
	states := map[string]job.State{
		"is-accepted": job.Queued, "is-claimed": job.Sending, "is-validated": job.Sending, "is-broadcast": job.Sending,
		"is-included": job.Confirming, "is-finalized": job.Done, "released-then-backoff": job.Retrying,
		"manual-retry": job.Dead, "unscheduled": job.Dead, "budget-spent": job.Dead, "reverted": job.Dead,
	}
	ours := map[string]job.Code{"held-in-recovery": dkg.CodeInRecovery, "released-then-backoff": job.CodeBackingOff, "reverted": dkg.CodeFailedForGood}
	for column, settings := range map[string]standin.Settings{
		"retryState":       {},
		"whenAutoRetryOff": {AutoRetryOff: true},
		"whenRuntimeDown":  {Down: "publisher_disabled"},
		"withNoDetails":    {Generation: standin.Oldest},
	} {
		t.Run(column, func(t *testing.T) {
			r := withVectors(t, settings)
			listed := r.list("")
			wantEqual(t, "jobs", len(listed), 21)
			for _, c := range vector(t, "expected-retry-states.json").Get("cases").Array() {
				name, id := c.Get("case").String(), job.ID(c.Get("jobId").String())
				want := c.Get("[" + column + ",retryState]|0.blocker")
				state, code := states[name], job.Code(want.Get("code").String())
				if c.Get("held").Bool() {
					state = job.Held
				}
				if settings.Down != "" && state.Waiting() {
					code = dkg.CodePublisherDown
				} else if code == "" {
					code = ours[name]
				}
				for _, j := range []job.Job{listed[id], r.load(id)} {
					wantEqual(t, name, j.State, state)
					wantEqual(t, name, j.BlockerCode(), code)
					if b := j.Blocker; b != nil {
						wantEqual(t, name, fmt.Sprint(b.Missing), fmt.Sprint(want.Get("missing").Array()))
						wantEqual(t, name+" in our own words", b.Next != "" && b.Category != "" && !strings.Contains(b.Summary, "Placeholder"), true)
					}
				}
			}
		})
	}
}

func TestVectorDetails(t *testing.T) {
	r := withVectors(t, standin.Settings{})
	r.proxy.Always(fault.Path("journal"), fault.Status(http.StatusOK, vector(t, "journal.json").Raw))
	for name, operation := range map[string]string{"job-held-create.json": "create", "job-held-update.json": "update"} {
		answer := vector(t, name)
		r.proxy.Next(1, func(r fault.Request) bool { return strings.HasSuffix(r.Path, "/job") }, fault.Status(http.StatusOK, answer.Raw))
		j := r.load(job.ID(answer.Get("job.jobId").String()))
		check, hash := answer.Get("retryState.blocker.lastCheck"), answer.Get("job.broadcast.txHash").String()
		wantEqual(t, "cause", j.Blocker.Cause, check.Get("outcome").String())
		wantEqual(t, "last check", j.Blocker.LastCheck.At.UnixMilli(), check.Get("at").Int())
		wantEqual(t, "operation", j.Fields.Get("operation"), operation)
		wantEqual(t, "nonce", j.Fields.Get("nonce"), answer.Get("job.broadcast.nonce").Raw)
		wantText(t, section(j, "Transaction"), "https://explorer.example/tx/"+hash, answer.Get("job.broadcast.walletId").String())
		wantText(t, section(j, "Chain"), "last re-check "+j.Blocker.Cause+" 2026-")
		wantText(t, section(j, "Asset"), answer.Get("job.request.*Publish.seal.reservedKaId").String())
	}
	var titles []string
	for _, event := range r.load(heldCreate).Timeline {
		titles = append(titles, strings.TrimPrefix(event.Title, "journal: "))
	}
	wantEqual(t, "timeline", strings.Join(titles, " "), "admission claimed validated broadcast failed")

	wantEqual(t, "signer beside the hash", r.load(vectorID(12)).Fields.Get("wallet"), "0x0f25f6254Ef63CAdc1bE0b9A035a9Ddfa06eCc7e")
	wantEqual(t, "legacy asset", r.load(vectorID(16)).Label, "demo/profile")
	done := r.load(finalized)
	wantText(t, section(done, "Chain"), "1006", "finality 2026-")
	wantText(t, section(done, "Local"), "finalized 2026-")
	s := r.summary()
	wantEqual(t, "held", s.Count(job.Held), 10)
	wantEqual(t, "done", s.Count(job.Done), int(vector(t, "stats.json").Get("finalized").Int()))
}

func TestEachLastCheckIsACauseWithItsOwnAdvice(t *testing.T) {
	outcomes := strings.Fields("pending-mempool pending-awaiting-confirmation rpc-unavailable absence-unproven inconclusive unrecognized recovered reverted not-found deadline error brand-new")
	jobs := manyHeld(len(outcomes) + 1)
	r, at := withJobs(t, standin.Settings{}, jobs...), time.UnixMilli(1_790_000_900_000)
	for i, outcome := range outcomes {
		r.daemon.Checked(jobs[i].ID(), outcome, at)
	}
	listed, summaries := r.list("state:held"), map[string]bool{}
	for i, outcome := range outcomes {
		b := listed[job.ID(jobs[i].ID())].Blocker
		summaries[b.Summary] = true
		if b.Cause != outcome || b.LastCheck.Outcome != outcome || !b.LastCheck.At.Equal(at) || b.LastCheck.Summary == "" || len(b.Summary) > 76 || len(b.Next) > 76 {
			t.Errorf("%s: %+v", outcome, b)
		}
	}
	wantEqual(t, "different summaries", len(summaries), len(outcomes))
	wantText(t, listed[job.ID(jobs[len(outcomes)].ID())].Blocker.LastCheck.Summary, "None yet")
	for code, b := range dkg.Blockers {
		wantEqual(t, string(code)+" fits the first screen", len(b.Summary) <= 76 && len(b.Next) <= 76, true)
	}
}

func TestWhatIsNewIsShownAndLeftAlone(t *testing.T) {
	odd := held(2)
	odd.Status = "parked"
	r := withJobs(t, standin.Settings{}, held(1), odd)
	r.proxy.Always(fault.Any, fault.Rewrite(func(_ fault.Request, answer *fault.Response) {
		answer.Body = []byte(strings.NewReplacer(`"code":"chain_recheck_pending"`, `"code":"moon_phase","missing":["tide"]`,
			"Placeholder text for chain_recheck_pending.", `Wait for the \u001b[31mmoon.`).Replace(string(answer.Body)))
	}))
	listed := r.list("state:held")
	b := listed[job.ID(held(1).ID())].Blocker
	wantEqual(t, "blocker", fmt.Sprint(b.Code, b.Missing, b.Summary), `moon_phase[tide]Wait for the \u001b[31mmoon.`)
	parked := listed[job.ID(odd.ID())]
	wantEqual(t, "status", parked.SourceState+" "+string(parked.BlockerCode()), "parked status_unknown")
	wantText(t, r.Offer(job.ClearJob, &parked).Refusal, "not understood")
}

func TestTheRuntimeIsANotice(t *testing.T) {
	r := withJobs(t, standin.Settings{Down: "no_publisher_wallets"}, standin.Job{Status: "accepted"})
	s := r.summary()
	wantText(t, s.Notices[0], "Stand-in", "no_publisher_wallets", "wallet add", "true")
	wantEqual(t, "cause", s.Groups[0].Cause, "no_publisher_wallets")
	r.daemon.Change(func(s *standin.Settings) { s.Down = "" })
	r.Age()
	s = r.summary()
	wantEqual(t, "recovered", s.Notices[0].Warning || s.Groups[0].Blocker != nil, false)
}

func TestMarksAreMergedBeforeFiltering(t *testing.T) {
	r := withJobs(t, standin.Settings{}, manyHeld(3)...)
	noEffect := func(tx string) *job.Verdict {
		return &job.Verdict{Conclusion: job.NoEffect, Outcome: "reverted", Locators: job.Fields{}.With("tx", tx)}
	}
	landed, dead, resent := job.ID(held(1).ID()), job.ID(held(2).ID()), job.ID(held(3).ID())
	r.marks.Set(job.Mark{ID: landed, Verdict: &job.Verdict{Conclusion: job.Landed}})
	r.marks.Set(job.Mark{ID: dead, Verdict: noEffect(held(2).Hash.Hex())})
	r.marks.Set(job.Mark{ID: resent, Verdict: noEffect(held(99).Hash.Hex())})
	wantEqual(t, "summary", r.list("blocker:proven_landed")[landed].Blocker.Summary, "Proven landed; the daemon still holds it.")
	wantEqual(t, "no effect", r.load(dead).Blocker.Code, job.CodeProvenNoEffect)
	wantEqual(t, "after another attempt", r.load(resent).Blocker.Code, dkg.CodeRecheckPending)
}

func TestStaleGuide(t *testing.T) {
	for message, want := range map[string]string{
		"The draft is numbered 3, but the next publishable version is 2 (the confirmed version is 1).": "3 2 1 swm",
		"sealed as version 2 but must be version 5; latest confirmed version 4":                        "2 5 4 vm",
		"sealed=7 required=9 confirmed=8":         "7 9 8 vm",
		"the confirmed version is 6":              "2 7 6 vm",
		"share snapshot 0x12 is missing; reshare": "2 not stated not stated swm",
	} {
		j := standin.Job{Update: true, Failure: "publish_intent_stale", Message: message}
		guide := section(withJobs(t, standin.Settings{}, j).load(job.ID(j.ID())), "Stale")
		var got []string
		for _, field := range guide.Fields {
			got = append(got, field.Value)
		}
		wantEqual(t, message, strings.Join(got, " "), want)
		wantText(t, guide.Steps, "clear-job "+j.ID(), "dkg ka pull-from survey-000 -c field-notes --layer "+got[3], "ka finalize", "ka share", "ka publish-async")
		wantText(t, guide.Warnings, "5 minutes", "swmAwaitCuratorAck", "private payload")
	}
}

func TestGuideCommandsSurviveAShell(t *testing.T) {
	for name, want := range map[string]string{
		`it's $(echo x) "é"; *`: `ka|share|it's $(echo x) "é"; *|-c|field-notes|`,
		"--json":                "ka|share|-c|field-notes|--|--json|",
	} {
		j := standin.Job{Name: name, Failure: "publish_intent_stale"}
		share := section(withJobs(t, standin.Settings{}, j).load(job.ID(j.ID())), "Stale").Steps[3].Command
		output, err := exec.Command("sh", "-c", `dkg() { printf '%s|' "$@"; }; `+share).Output()
		if err != nil || string(output) != want {
			t.Errorf("%s gave %s: %v", share, output, err)
		}
	}
}
