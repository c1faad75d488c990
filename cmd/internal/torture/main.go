// Command torture runs the crash campaign: simulated schedules, and real processes killed under load.
package main

import (
	"flag"
	"fmt"
	"os"
)

func main() {
	schedules := flag.Uint64("schedules", 100_000, "simulated schedules to run")
	first := flag.Uint64("first", 0, "the first seed")
	replay := flag.Bool("replay", false, "print the trace of the first seed, and stop")
	flag.Parse()

	var err error
	if *replay {
		err = printTrace(*first)
	} else {
		err = simulate(*first, *schedules)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "torture:", err)
		os.Exit(1)
	}
}
