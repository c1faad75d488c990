package sim_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/indoubt/indoubt/cmd/internal/torture/sim"
)

func run(t *testing.T, seed uint64, sabotage sim.Sabotage) sim.Result {
	t.Helper()
	result, err := sim.Run(seed, sabotage)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestNoScheduleBreaksAnInvariant(t *testing.T) {
	t.Parallel()
	effects := 0
	for seed := range uint64(160) {
		result := run(t, seed, sim.Intact)
		if effects += result.Effects; len(result.Violations) > 0 {
			t.Fatalf("seed %d, on %s:\n%s", seed, result.World, strings.Join(result.Trace, "\n"))
		}
	}
	if effects < 100 {
		t.Errorf("only %d effects: the schedules hardly exercise the engine", effects)
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	t.Parallel()
	for seed := range uint64(16) {
		if first, again := run(t, seed, sim.Intact), run(t, seed, sim.Intact); !slices.Equal(first.Trace, again.Trace) {
			t.Fatalf("seed %d went two ways:\n%s\n\nand:\n%s", seed, strings.Join(first.Trace, "\n"), strings.Join(again.Trace, "\n"))
		}
	}
}

func TestRemovingASafeguardIsCaught(t *testing.T) {
	t.Parallel()
	for sabotage, want := range map[sim.Sabotage]string{
		sim.NoWriteAhead:   "no second effect",
		sim.NoVersionCheck: "every write is conditional",
		sim.NoHoldRule:     "no second effect",
	} {
		caught := false
		for seed := uint64(0); !caught && seed < 1000; seed++ {
			caught = slices.ContainsFunc(run(t, seed, sabotage).Violations, func(v string) bool { return strings.HasPrefix(v, want) })
		}
		if !caught {
			t.Errorf("without the %s, no schedule broke %q", sabotage, want)
		}
	}
}

func TestARestoredBackupDoublesNothing(t *testing.T) {
	t.Parallel()
	caught := false
	for seed := range uint64(24) {
		result, err := sim.RunRestored(seed, sim.Intact)
		if err != nil || len(result.Violations) > 0 {
			t.Fatalf("seed %d, on %s: %v\n%s", seed, result.World, err, strings.Join(result.Trace, "\n"))
		}
		if !caught {
			result, _ = sim.RunRestored(seed, sim.NoRestoreHold) // a failure reads as no duplicates
			caught = result.Duplicates > 0
		}
	}
	if !caught {
		t.Error("without the hold after a restore, nothing was doubled")
	}
}
