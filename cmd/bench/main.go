// Command bench measures indoubt beside its peers, in one run, and prints one table.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A suite is a set of rows that share their set-up. Each file registers its own.
type suite struct {
	name string
	run  func(ctx context.Context, b *bench) error
}

var suites []suite

func register(name string, run func(ctx context.Context, b *bench) error) {
	suites = append(suites, suite{name, run})
}

func main() { os.Exit(run()) }

func run() int {
	only := flag.String("run", "", "run only the suites that match this regular expression")
	scale := flag.Float64("scale", 1, "multiply the large sizes by this")
	flag.Parse()
	pattern, err := regexp.Compile(*only)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 2
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	b := &bench{scale: *scale, filled: map[string]any{}}
	defer b.close()
	status := 0
	slices.SortFunc(suites, func(a, b suite) int { return strings.Compare(a.name, b.name) })
	for _, s := range suites {
		if !pattern.MatchString(s.name) {
			continue
		}
		fmt.Fprintln(os.Stderr, "measuring", s.name)
		started := time.Now()
		if err := s.run(ctx, b); err != nil {
			fmt.Fprintf(os.Stderr, "%s failed: %v\n", s.name, err)
			status = 1
		}
		fmt.Fprintln(os.Stderr, s.name, "took", time.Since(started).Round(time.Second))
	}
	b.print(os.Stdout)
	return status
}
