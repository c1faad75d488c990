package stella_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	sandbox "github.com/indoubt/indoubt/adapters/sandbox/stella"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/query"
)

// fillVaried mixes every status and kind of mark with awkward text and times.
func (f *fixture) fillVaried(n int) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(values ...string) string { return values[random.IntN(len(values))] }
	ago := func() time.Time {
		return time.Now().Add(-time.Duration(random.IntN(4)) * 50 * time.Minute).Truncate(time.Second)
	}
	f.exec("ALTER TABLE QUEUE DROP CONSTRAINT rekor_submission_queue_status_check")
	rows := make([]sandbox.Row, n)
	for i := range rows {
		rows[i] = sandbox.Row{
			Tenant:  pick("acme", "ACME", "Zürich", "ÜBER", "a%_'\\b", "zeta"),
			Backend: pick("primary", "primary", "mirror", "Local"),
			Status:  pick("pending", "retrying", "submitting", "submitted", "dead_letter", "dead_letter", "Paused"),
			Payload: fmt.Append(nil, i), Attempts: random.IntN(6), Created: ago(), Updated: ago(), Due: ago().Add(time.Hour),
			Error: pick("", "", fmt.Sprintf("Timed out after %d ms", i), "POST https://bob:hunter2@rekor.example/key: 502", "red \x1b[31m\nalert", " "),
		}
		if random.IntN(3) == 0 {
			rows[i].UUID, rows[i].Index = fmt.Sprintf("AB%062x", i), new(int64(i%7))
		}
	}
	marks := []job.Mark{
		{Verdict: landed("ab", "1")},
		{Verdict: &job.Verdict{Conclusion: job.Unproven, Outcome: job.OutcomeNotFound}},
		{Verdict: &job.Verdict{Conclusion: job.Conflict, Outcome: job.OutcomeInconsistent}},
		{Verdict: &job.Verdict{Conclusion: job.NoEffect, Outcome: "refused"}},
		{Abandoned: true},
	}
	ids := f.insert(rows...)
	for _, id := range ids[:n/2] {
		mark := marks[random.IntN(len(marks))]
		mark.Queue, mark.ID = queueName, id
		f.marks.Set(mark)
	}
	f.exec("UPDATE QUEUE SET status = 'retrying', created_at = '-infinity', next_retry_at = 'infinity' WHERE id = $1", ids[n-1])
}

func TestConformance(t *testing.T) {
	f := newFixture(t)
	f.fillVaried(24)
	adaptertest.Queue(t, f)
}

func TestFiltersAgreeWithMatch(t *testing.T) {
	must(t, flag.Set("rapid.seed", "1"))
	must(t, flag.Set("rapid.checks", "300"))
	f := newFixture(t)
	f.fillVaried(150)
	now := time.Now().Truncate(time.Second)
	all, err := f.List(t.Context(), query.Listing{Limit: 1000, Now: now})
	must(t, err)

	rapid.Check(t, func(rt *rapid.T) {
		filter := query.Filter(rapid.SliceOfN(terms(all), 1, 3).Draw(rt, "filter"))
		order := query.Order{By: rapid.SampledFrom(query.SortKeys).Draw(rt, "by"), Reverse: rapid.Bool().Draw(rt, "reverse")}
		snapshot := make(query.Snapshot, len(all))
		for i := range all {
			snapshot[i] = all[i].Job
		}
		var want, got []job.ID
		for _, row := range snapshot.List(query.Listing{Filter: filter, Order: order, Limit: len(all), Now: now}) {
			want = append(want, row.ID)
		}
		for listing := (query.Listing{Filter: filter, Order: order, Limit: 40, Now: now}); ; {
			page, err := f.List(t.Context(), listing)
			if err != nil {
				rt.Fatalf("%v: %v", filter, err)
			}
			for _, row := range page {
				got, listing.After = append(got, row.ID), row.Cursor
			}
			if len(page) < listing.Limit {
				break
			}
		}
		count, err := f.Count(t.Context(), filter, now)
		if err != nil || count != len(want) || !slices.Equal(got, want) {
			rt.Fatalf("%v by %v: counted %d (%v), listed %v, want %v", filter, order, count, err, got, want)
		}
	})
}

// terms draws values from the rows themselves, so that most terms match some rows and not others.
func terms(rows []query.Row) *rapid.Generator[query.Term] {
	return rapid.Custom(func(t *rapid.T) query.Term {
		field := rapid.SampledFrom(append([]query.Field{query.Text, query.Text, query.Cause}, query.Fields...)).Draw(t, "field")
		term := query.Term{Field: field, Op: rapid.SampledFrom([]query.Op{query.Less, query.AtMost, query.More, query.AtLeast}).Draw(t, "op")}
		switch {
		case field == query.Attempts:
			term.Number = rapid.Int64Range(0, 6).Draw(t, "count")
		case field.Numeric():
			term.Number = rapid.Int64Range(-3, 4).Draw(t, "steps") * int64(40*time.Minute)
		default:
			term = query.Filter{}.With(field, rapid.SliceOfN(values(rows, field), 1, 2).Draw(t, "values")...)[0]
		}
		term.Not = rapid.Bool().Draw(t, "not")
		return term
	})
}

func values(rows []query.Row, field query.Field) *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		if choices := query.Choices(field); choices != nil {
			return rapid.SampledFrom(choices).Draw(t, "choice")
		}
		j := &rows[rapid.IntRange(0, len(rows)-1).Draw(t, "row")].Job
		own := map[query.Field]string{
			query.Source: j.SourceState, query.Queue: j.Queue, query.Target: j.Target, query.Tenant: j.Tenant, query.ID: string(j.ID),
			query.Blocker: string(j.BlockerCode()), query.Cause: j.Cause(), query.Error: j.Error,
		}
		value, ok := own[field]
		if !ok {
			value = j.Fields.Get(string(field))
		}
		if field == query.Text || field == query.Ref {
			value = rapid.SampledFrom([]string{string(j.ID), j.Tenant, j.Target, j.Error, string(j.BlockerCode()), j.Label, j.Fields.Get("uuid")}).Draw(t, "from")
		}
		start := string([]rune(value)[:min(len([]rune(value)), rapid.IntRange(1, 10).Draw(t, "length"))])
		return rapid.SampledFrom([]string{value, value, start, start, "", "hunter2", "\x00", "%"}).Draw(t, "value")
	})
}

func TestListReadsOnPastRowsThatOnlyGoCanReject(t *testing.T) {
	f := newFixture(t)
	must(t, f.table.Fill(t.Context(), "dead_letter", 400))
	want := f.insert(sandbox.Row{Status: "dead_letter", Error: "certificate has expired"})
	page, err := f.List(t.Context(), query.Listing{Filter: query.Filter{}.With(query.Error, "certificate"), Limit: 2})
	if err != nil || len(page) != 1 || page[0].ID != want[0] {
		t.Fatalf("got %d rows: %v", len(page), err)
	}
}
