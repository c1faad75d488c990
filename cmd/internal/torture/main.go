// Command torture runs the crash campaign: simulated schedules, and real processes killed under load.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"

	"github.com/indoubt/indoubt/cmd/internal/torture/sim"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "torture:", err)
		os.Exit(1)
	}
}

func run() error {
	schedules := flag.Uint64("schedules", 100_000, "simulated schedules to run; one more for each 25 restores a backup")
	kills := flag.Int("kills", 1000, "real processes to kill")
	first := flag.Uint64("first", 0, "the first seed")
	replay := flag.Bool("replay", false, "print the trace of the first seed's schedule, and stop")
	replayRestore := flag.Bool("replay-restore", false, "the same, for the seed's schedule with a restore")
	flag.Parse()
	switch {
	case *replay:
		return printTrace(sim.Run, *first)
	case *replayRestore:
		return printTrace(sim.RunRestored, *first)
	}
	if err := simulate(*first, *schedules); err != nil {
		return err
	}
	if err := simulateRestores(*first, *schedules/25); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	return killProcesses(ctx, *kills, *first)
}
