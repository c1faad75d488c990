package stella_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	sandbox "github.com/indoubt/indoubt/adapters/sandbox/stella"
	"github.com/indoubt/indoubt/adapters/stella"
	"github.com/indoubt/indoubt/core/job"
)

func TestLargePartsAreCountedOffTheRefreshPath(t *testing.T) {
	f := newFixture(t)
	must(t, f.table.Fill(t.Context(), "dead_letter", 6000))
	must(t, f.table.Fill(t.Context(), "submitted", 100))
	aged := func(g job.Group) bool { return !g.CountedAt.IsZero() }

	first := f.summary()
	if first.Count(job.Held) != 6000 || first.Count(job.Done) != 100 || slices.ContainsFunc(first.Groups, aged) {
		t.Fatalf("the first summary is not exact and fresh: %+v", first.Groups)
	}
	if len(first.Groups) != 4 {
		t.Fatalf("6,000 errors of one kind on two backends made %d groups with the submitted rows, not 4", len(first.Groups))
	}
	for _, group := range f.summary().Groups {
		if aged(group) != (group.State == job.Done) || group.Estimate {
			t.Errorf("with nothing changed, only what has no index should show an age: %+v", group)
		}
	}

	f.insert(sandbox.Row{Status: "dead_letter", Error: "a new cause"}, sandbox.Row{Status: "submitting"})
	next := f.summary()
	if next.Count(job.Held) != 6001 || !next.Groups[0].Estimate {
		t.Errorf("the total should be exact at once, and its split an estimate: %+v", next.Groups)
	}
	f.insert(sandbox.Row{Status: "retrying"})
	if retrying := f.summary().Count(job.Retrying); retrying != 1 {
		t.Errorf("a small part of a large table should be exact at once, and counts %d", retrying)
	}
	eventually(t, func() bool {
		s := f.summary()
		return s.Count(job.Sending) == 1 && slices.ContainsFunc(s.Groups, func(g job.Group) bool { return g.Cause == "a new cause" && !g.Estimate })
	})
}

func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the condition never held")
		}
	}
}

func TestSmallTableIsAlwaysExact(t *testing.T) {
	f := newFixture(t)
	if groups := f.summary().Groups; len(groups) != 0 {
		t.Fatalf("an empty table has groups: %+v", groups)
	}
	hourAgo := time.Now().Add(-time.Hour)
	ids := f.insert(sandbox.Row{Status: "submitting"}, sandbox.Row{Status: "submitting", Updated: hourAgo}, sandbox.Row{Status: "dead_letter"})
	if s := f.summary(); s.Count(job.Sending) != 1 || s.Count(job.Held) != 2 {
		t.Fatalf("got %+v", s.Groups)
	}
	f.marks.Set(job.Mark{ID: ids[1], Verdict: landed("ab", "1")})
	f.marks.Set(job.Mark{ID: ids[2], Verdict: landed("cd", "2")})
	if !slices.ContainsFunc(f.summary().Groups, func(g job.Group) bool { return g.Code == job.CodeProvenLanded && g.Count == 2 }) {
		t.Errorf("proven rows of two statuses are not one group: %+v", f.summary().Groups)
	}
}

func warnings(s *job.Summary) (text string) {
	for _, notice := range s.Notices {
		if notice.Warning {
			text += notice.Text + "\n"
		}
	}
	return text
}

func TestWorkerProgress(t *testing.T) {
	f := newFixture(t)
	hourAgo := time.Now().Add(-time.Hour).Truncate(time.Second)
	ids := f.insert(sandbox.Row{Created: hourAgo}, sandbox.Row{Status: "dead_letter", Updated: hourAgo})
	wantText(t, warnings(f.summary()), "not making progress", "1 hour ago")

	proof := landed("ab", "1")
	proof.At = time.Now()
	f.marks.Set(job.Mark{ID: ids[1], Verdict: proof})
	f.apply(job.Readback, job.Change{Job: f.load(ids[1]), Verdict: proof})
	if s := f.summary(); s.Count(job.Done) != 1 || !s.LastProgress.Equal(hourAgo) {
		t.Errorf("our own write-back passed for the worker's progress: %+v", s)
	}

	f.insert(sandbox.Row{Status: "submitted"})
	if s := f.summary(); warnings(s) != "" || time.Since(s.LastProgress) > time.Minute {
		t.Errorf("a working worker shows as %+v", s)
	}
}

func TestRetention(t *testing.T) {
	f := newFixture(t)
	died := time.Now().UTC().Add(-29*24*time.Hour + time.Hour)
	ids := f.insert(sandbox.Row{Status: "dead_letter", Updated: died}, sandbox.Row{Status: "dead_letter"})
	wantText(t, warnings(f.summary()), "purges 1 of the dead letters", "1 day from now")
	wantText(t, f.load(ids[0]).Fields.Get("stella purges"), died.AddDate(0, 0, 30).Format(time.DateOnly))

	f.Queue = f.open(stella.Config{DSN: f.dsn, RetentionDays: new(0)})
	if said := warnings(f.summary()) + fmt.Sprint(f.load(ids[0]).Fields); strings.Contains(said, "purges") {
		t.Errorf("with no retention it still says: %s", said)
	}
}

func TestCountOutlivesAPollThatGivesUp(t *testing.T) {
	f := newFixture(t)
	f.insert(sandbox.Row{Status: "submitting"})
	// A row policy that is slow for this one row stands in for a huge table.
	role, dsn := f.role()
	f.exec("GRANT USAGE ON SCHEMA attestor TO " + role + "; GRANT SELECT ON QUEUE TO " + role + `;
		ALTER TABLE QUEUE ENABLE ROW LEVEL SECURITY;
		CREATE POLICY slow ON QUEUE USING (pg_sleep(0.5) IS NOT NULL)`)
	f.Queue = f.open(stella.Config{DSN: dsn})
	eventually(t, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 250*time.Millisecond)
		defer cancel()
		summary, err := f.Summary(ctx)
		return err == nil && summary.Count(job.Sending) == 1
	})
}
