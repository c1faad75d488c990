package kill_test

import (
	"strings"
	"testing"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/cmd/internal/torture/kill"
)

func TestKilledWorkersLoseAndDoubleNothing(t *testing.T) {
	program, err := kill.Build(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	run := func(t *testing.T, o kill.Options) {
		t.Parallel()
		o.Program, o.Kills, o.Period = program, 8, 8
		report, err := kill.Run(t.Context(), o)
		if err != nil {
			t.Fatal(err)
		}
		if len(report.Faults) > 0 {
			t.Error(strings.Join(report.Faults, "\n"))
		}
		for _, tally := range report.Tallies {
			if tally.Done == 0 {
				t.Errorf("no job of %s is done", tally.Target)
			}
		}
	}
	t.Run("one worker on SQLite", func(t *testing.T) { run(t, kill.Options{Workers: 1}) })
	t.Run("three on PostgreSQL, with a pause past the lease and a restart", func(t *testing.T) {
		run(t, kill.Options{Workers: 3, Cluster: adaptertest.Cluster(t)})
	})
}
