package main

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/indoubt/indoubt/cmd/internal/torture/sim"
)

// A runner plays one kind of schedule.
type runner func(seed uint64, sabotage sim.Sabotage) (sim.Result, error)

func printTrace(run runner, seed uint64) error {
	result, err := run(seed, sim.Intact)
	fmt.Printf("seed %d, on %s\n%s\n", seed, result.World, strings.Join(result.Trace, "\n"))
	return err
}

// totals sums the results of many schedules.
type totals struct {
	mu                        sync.Mutex
	jobs, effects, duplicates int
	worlds, faults            map[string]int
	failures                  map[uint64]string
}

func play(run runner, first, count uint64, sabotage sim.Sabotage) (*totals, error) {
	t := &totals{worlds: map[string]int{}, faults: map[string]int{}, failures: map[uint64]string{}}
	var group errgroup.Group
	group.SetLimit(2 * runtime.GOMAXPROCS(0))
	for seed := first; seed < first+count; seed++ {
		group.Go(func() error {
			result, err := run(seed, sabotage)
			t.add(seed, result)
			return err
		})
	}
	return t, group.Wait()
}

func (t *totals) add(seed uint64, r sim.Result) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.jobs, t.effects, t.duplicates = t.jobs+r.Jobs, t.effects+r.Effects, t.duplicates+r.Duplicates
	t.worlds[r.World]++
	for fault, n := range r.Faults {
		t.faults[fault] += n
	}
	if len(r.Violations) > 0 {
		t.failures[seed] = r.Violations[0]
	}
}

func simulate(first, count uint64) error {
	if count == 0 {
		return nil
	}
	started := time.Now()
	t, err := play(sim.Run, first, count, sim.Intact)
	if err != nil {
		return err
	}
	fmt.Printf("%d schedules in %s: %d jobs, %d effects, %d duplicates, %d schedules with a violation\n",
		count, time.Since(started).Round(time.Second), t.jobs, t.effects, t.duplicates, len(t.failures))
	for _, counts := range []map[string]int{t.worlds, t.faults} {
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			fmt.Printf("  %8d  %s\n", counts[name], name)
		}
	}
	if err := t.explain("-replay"); err != nil {
		return err
	}
	return controls(first, count)
}

// simulateRestores plays schedules in which a backup is put back.
func simulateRestores(first, count uint64) error {
	if count == 0 {
		return nil
	}
	t, err := play(sim.RunRestored, first, count, sim.Intact)
	if err != nil {
		return err
	}
	fmt.Printf("%d schedules with a restore: %d jobs, %d effects, %d duplicates, %d schedules with a violation\n",
		count, t.jobs, t.effects, t.duplicates, len(t.failures))
	return t.explain("-replay-restore")
}

// explain prints the first failures, if there are any, and says how to replay one.
func (t *totals) explain(flag string) error {
	seeds := slices.Sorted(maps.Keys(t.failures))
	if len(seeds) == 0 {
		return nil
	}
	for _, seed := range seeds[:min(len(seeds), 20)] {
		fmt.Printf("seed %d: %s\n", seed, t.failures[seed])
	}
	return fmt.Errorf("replay a failure with %s -first %d", flag, seeds[0])
}

// controls shows that the checks can fail, and what the safeguards are worth.
func controls(first, count uint64) error {
	const sample = 1000
	for _, sabotage := range []sim.Sabotage{sim.NoWriteAhead, sim.NoVersionCheck, sim.NoHoldRule} {
		t, err := play(sim.Run, first, sample, sabotage)
		if err != nil {
			return err
		}
		fmt.Printf("without the %s: %d of %d schedules have a violation; %d duplicates\n", sabotage, len(t.failures), sample, t.duplicates)
		if len(t.failures) == 0 {
			return fmt.Errorf("the campaign did not notice that the %s was gone", sabotage)
		}
	}
	var jobs, duplicates, lost int
	for seed := first; seed < first+count; seed++ {
		j, d, l := sim.PlainRetry(seed)
		jobs, duplicates, lost = jobs+j, duplicates+d, lost+l
	}
	fmt.Printf("a plain retry loop, under the same send faults: %d jobs, %d duplicates, %d reported done with no effect\n", jobs, duplicates, lost)
	return nil
}
