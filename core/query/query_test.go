package query_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/query"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

var jobs = query.Snapshot{
	{
		Queue: "attestor", ID: "aa01", State: job.Held, SourceState: "dead_letter", Tenant: "Acme", Target: "primary", Attempts: 5,
		Created: now.Add(-3 * time.Hour), Error: "Timed out after 30s", Blocker: &job.Blocker{Code: "dead_letter"},
		Fields: job.Fields{{Name: "bundle", Value: "beef77"}, {Name: "index", Value: "120"}},
	},
	{
		Queue: "attestor", ID: "ab02", State: job.Retrying, Tenant: "other", Target: "mirror", Attempts: 1,
		Created: now.Add(-time.Minute), Due: now.Add(30 * time.Second), Fields: job.Fields{{Name: "index", Value: "12"}},
	},
	{Queue: "registry", ID: "bb03", State: job.Held, Key: "c0ffee", Label: "notes, v2", Blocker: &job.Blocker{Code: "outcome_unknown"}},
	{Queue: "native", ID: "cc04", State: job.Done, Created: now.Add(-9 * 24 * time.Hour), Verdict: &job.Verdict{Conclusion: job.Landed}},
}

func ids(rows []query.Row) string {
	var found []string
	for _, row := range rows {
		found = append(found, string(row.ID))
	}
	return strings.Join(found, " ")
}

func TestFiltersSelect(t *testing.T) {
	for input, want := range map[string]string{
		"":                                  "aa01 ab02 bb03 cc04",
		"  STATE:Held  ":                    "aa01 bb03",
		"state:held,done -queue:registry":   "aa01 cc04",
		"tenant:acme age>1h -target:mirror": "aa01",
		"source:dead_letter":                "aa01",
		"age>1w":                            "cc04",
		"age<1d2h":                          "aa01 ab02",
		"-age>1h":                           "ab02 bb03", // an unknown age is not over an hour
		"attempts>=1 attempts<5":            "ab02",
		"due<1m":                            "ab02",
		"id:a":                              "aa01 ab02",
		"bundle:BEEF":                       "aa01",
		"index:12":                          "ab02",
		"ref:c0f":                           "bb03",
		"proof:landed":                      "cc04",
		"timed 30S":                         "aa01",
		`"notes, v2"`:                       "bb03",
		`cause:"timed out after #"`:         "aa01",
		`blocker:""`:                        "ab02 cc04",
	} {
		filter, err := query.Parse(input)
		if err != nil {
			t.Errorf("%q: %v", input, err)
			continue
		}
		if got := ids(jobs.List(query.Listing{Filter: filter, Order: query.Order{By: query.ByID}, Limit: 9, Now: now})); got != want {
			t.Errorf("%q selects %q, want %q", input, got, want)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for input, want := range map[string]string{
		"stat:held":               `no field "stat"`,
		"state:dead_letter":       "goes after source:",
		"state: held":             "has no value",
		"state:held, dead":        "no space after",
		"age > 1h":                `">" follows no field`,
		"-state :held":            `":held" follows no field`,
		"error:“timed out”":       "curly quote",
		"age>soon":                "needs < or > and a duration",
		"age:1h":                  "needs < or >",
		"tenant>a":                "cannot be compared",
		"attempts>many":           "whole number",
		`error:"open`:             "unclosed quote",
		strings.Repeat("x", 5000): "longer than",
	} {
		if _, err := query.Parse(input); err == nil || !strings.Contains(err.Error(), want) || problem.KindOf(err) != problem.KindBadInput {
			t.Errorf("%.20q: got %v, want bad input with %q", input, err, want)
		}
	}
}

func TestAGroupsFilterSelectsExactlyItsJobs(t *testing.T) {
	for _, j := range jobs {
		filter, err := query.Parse(query.ForGroup(j.Queue, j.GroupKey()).String())
		if got := ids(jobs.List(query.Listing{Filter: filter, Limit: 9, Now: now})); err != nil || got != string(j.ID) {
			t.Errorf("%s: %q selects %q (%v)", j.ID, filter, got, err)
		}
	}
}

func TestPagesCoverEveryJobOnceInEitherDirection(t *testing.T) {
	for _, key := range query.SortKeys {
		var walks [2][]query.Row
		for i, reverse := range []bool{false, true} {
			listing := query.Listing{Order: query.Order{By: key, Reverse: reverse}, Limit: 1, Now: now}
			for page := jobs.List(listing); len(page) > 0; page = jobs.List(listing) {
				walks[i], listing.After = append(walks[i], page...), page[0].Cursor
			}
		}
		if slices.Reverse(walks[1]); len(walks[0]) != len(jobs) || ids(walks[0]) != ids(walks[1]) {
			t.Errorf("by %s: forward %q, backward %q", key, ids(walks[0]), ids(walks[1]))
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`state:held,dead -tenant:"a b" age>=1d3h attempts=2 free "x:y" - -"-" ">" "“"`)
	f.Fuzz(func(t *testing.T, input string) {
		filter, err := query.Parse(input)
		if err != nil || len(filter.String()) > query.MaxLength {
			return
		}
		again, err := query.Parse(filter.String())
		if diff := cmp.Diff(filter, again); err != nil || diff != "" {
			t.Fatalf("%q was written as %q: %v %s", input, filter, err, diff)
		}
	})
}

func TestASourcesOwnColumnNamesAreUnderstood(t *testing.T) {
	const want = "source:dead_letter state:held,dead due<1h -tenant:acme"
	if f, err := query.Parse("status:dead_letter status:held,dead next_retry<1h -tenant_id:acme"); err != nil || f.String() != want {
		t.Errorf("got %q, %v", f, err)
	}
}
