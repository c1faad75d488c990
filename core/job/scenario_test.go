package job_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/indoubt/indoubt/core/job"
)

var (
	start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	retry = job.Retry{MaxAttempts: 3, Initial: time.Second, Max: time.Minute, Multiplier: 2}
)

func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// An event can happen to a job in the states that it names.
type event struct {
	in    []job.State
	apply func(*job.Record)
}

func answer(reply job.Reply) event {
	return event{[]job.State{job.Sending}, func(r *job.Record) { r.Answer(reply, retry, start) }}
}

func verdict(c job.Conclusion) event {
	return event{job.States, func(r *job.Record) { r.Conclude(&job.Verdict{Conclusion: c, Outcome: string(c), At: start}, start) }}
}

var events = map[string]event{
	"write ahead":        {[]job.State{job.Queued, job.Retrying}, func(r *job.Record) { r.WriteAhead("w", nil, 40*time.Second, start) }},
	"no answer":          answer(job.Reply{}),
	"not sent":           answer(job.Reply{Fate: job.NotSent}),
	"acknowledged":       answer(job.Reply{Fate: job.Accepted}),
	"throttled for 90s":  answer(job.Reply{Fate: job.Rejected, RetryAfter: 90 * time.Second}),
	"refused for good":   answer(job.Reply{Fate: job.Rejected, Permanent: true}),
	"lease expires":      {[]job.State{job.Sending}, func(r *job.Record) { r.Hold(job.CodeLeaseExpired, start) }},
	"store is restored":  {[]job.State{job.Queued, job.Retrying, job.Dead}, func(r *job.Record) { r.Hold(job.CodeStoreRestored, start) }},
	"not found":          verdict(job.Unproven),
	"roots conflict":     verdict(job.Conflict),
	"proof":              verdict(job.Landed),
	"operator requeues":  {[]job.State{job.Held, job.Dead, job.Retrying}, func(r *job.Record) { r.Requeue(start) }},
	"operator cancels":   {[]job.State{job.Queued, job.Retrying, job.Dead}, func(r *job.Record) { r.Move(job.Cancelled, nil, time.Time{}, start) }},
	"operator clears it": {[]job.State{job.Held, job.Dead}, func(r *job.Record) { r.Abandon(start) }},
}

func describe(r *job.Record) string {
	words := []string{string(r.State), string(r.GroupKey().Code)}
	if r.State == job.Retrying {
		words = append(words, "for "+r.Due.Sub(start).String())
	}
	if r.InDoubt() {
		words = append(words, "(in doubt)")
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

// Each line of a scenario is "event -> how the job then stands". A blank line starts a new job.
func TestScenarios(t *testing.T) {
	files, _ := filepath.Glob("../../testdata/transitions/*.txt")
	if len(files) == 0 {
		t.Fatal("no scenarios")
	}
	for _, file := range files {
		script, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		r := job.NewRecord(job.Subject{}, retry.MaxAttempts, start)
		for n, line := range strings.Split(string(script), "\n") {
			name, want, isStep := strings.Cut(line, "->")
			if line == "" {
				r = job.NewRecord(job.Subject{}, retry.MaxAttempts, start)
			} else if isStep {
				events[strings.TrimSpace(name)].apply(&r)
				if got := describe(&r); got != strings.TrimSpace(want) {
					t.Errorf("%s:%d: the job is %q, want %q", filepath.Base(file), n+1, got, strings.TrimSpace(want))
				}
			}
		}
	}
}

func TestDoubtHoldsWhateverHappens(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := job.NewRecord(job.Subject{}, retry.MaxAttempts, start)
		mayHaveLanded, proven := false, false // the test's own account, kept apart from the record's
		for range 40 {
			var possible []string
			for _, name := range slices.Sorted(maps.Keys(events)) {
				if slices.Contains(events[name].in, r.State) && (name != "proof" || mayHaveLanded && r.State != job.Sending) {
					possible = append(possible, name)
				}
			}
			name, before := rapid.SampledFrom(possible).Draw(t, "event"), r
			history := fmt.Sprint(before.Subject.Attempts)
			events[name].apply(&r)
			mayHaveLanded = mayHaveLanded || slices.Contains([]string{"no answer", "acknowledged", "lease expires", "store is restored"}, name)
			proven = proven || name == "proof"
			switch {
			case mayHaveLanded && (r.State == job.Dead || r.State == job.Cancelled):
				t.Fatalf("a job that may have landed is %s", r.State)
			case r.State == job.Done && !proven:
				t.Fatal("done without proof")
			case before.State.Finished() && r.State != before.State:
				t.Fatalf("a %s job became %s", before.State, r.State)
			case r.State == job.Held && r.Blocker == nil:
				t.Fatal("held without a blocker")
			case fmt.Sprint(before.Subject.Attempts) != history:
				t.Fatal("a transition changed an earlier copy of the record")
			}
		}
	})
}

func TestBackoffDoublesToItsCeilingAndSpreadsJobs(t *testing.T) {
	for n, want := range []time.Duration{1, 2, 4, 8, 16, 32, 60, 60} {
		seen := map[time.Duration]bool{}
		for i := range 50 {
			delay := job.DefaultRetry.Delay(job.EffectID("t", fmt.Sprint(i)), n+1)
			if seen[delay] = true; delay > want*time.Second || delay < want*time.Second*8/10 {
				t.Fatalf("failure %d waits %s, want up to a fifth under %ds", n+1, delay, want)
			}
		}
		if len(seen) < 45 {
			t.Errorf("failure %d: 50 jobs share %d delays", n+1, len(seen))
		}
	}
}

func TestAMarkChangesOnlyOurViewOfAJob(t *testing.T) {
	theirs := &job.Blocker{Code: "dead_letter"}
	for name, c := range map[string]struct {
		mark  job.Mark
		state job.State
		want  string
	}{
		"proof":         {job.Mark{Verdict: &job.Verdict{Conclusion: job.Landed, Outcome: "verified", At: start}}, job.Held, "held proven_landed"},
		"no proof":      {job.Mark{Verdict: &job.Verdict{Conclusion: job.Unproven, Outcome: "not-found", At: start}}, job.Held, "held dead_letter"},
		"cleared":       {job.Mark{Abandoned: true}, job.Held, "abandoned "},
		"done since":    {job.Mark{Abandoned: true}, job.Done, "done dead_letter"},
		"retried since": {job.Mark{Verdict: &job.Verdict{Conclusion: job.NoEffect}}, job.Queued, "queued dead_letter"},
	} {
		j := job.Job{State: c.state, Version: "v", Blocker: theirs}
		c.mark.Merge(&j)
		if got := fmt.Sprint(j.State, " ", j.BlockerCode()); got != c.want || j.Version != "v" || theirs.LastCheck.Outcome != "" {
			t.Errorf("%s: got %q at version %s; the source's blocker is %+v", name, got, j.Version, theirs)
		}
	}
}
