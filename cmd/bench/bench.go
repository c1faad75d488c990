package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"text/tabwriter"
	"time"
)

// bench collects rows, and owns what suites share.
type bench struct {
	scale  float64
	rows   []row
	root   string
	binary string
	// filled holds what shared has made, and closers what ends with the run.
	filled  map[string]any
	closers []func()
}

// row is one line of the table. Ratio is how many times better ours is; zero if there is no peer.
type row struct {
	Work, Ours, Peer, Theirs string
	Ratio                    float64
	Goal                     string
}

func (b *bench) add(r row) {
	fmt.Fprintf(os.Stderr, "  %s: %s\n", r.Work, r.Ours)
	b.rows = append(b.rows, r)
}

// size scales a large size, for a quick run.
func (b *bench) size(n int) int { return max(int(float64(n)*b.scale), 1) }

// dir returns a new folder that is removed when the run ends.
func (b *bench) dir() (string, error) {
	if b.root == "" {
		root, err := os.MkdirTemp("", "indoubt-bench-")
		if err != nil {
			return "", err
		}
		b.root = root
	}
	return os.MkdirTemp(b.root, "")
}

// program builds the indoubt command once, as it is released, and returns its path.
func (b *bench) program() (string, error) {
	if b.binary != "" {
		return b.binary, nil
	}
	dir, err := b.dir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "indoubt")
	build := exec.Command("go", "build", "-C", "../..", "-o", path, "./cmd/indoubt")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w: %s", err, output)
	}
	b.binary = path
	return path, nil
}

// large is the size of a large queue.
func (b *bench) large() int { return max(b.size(1_000_000), 2000) }

// shared fills a queue of each kind and size once, for all the suites that read it.
func shared[T any](b *bench, jobs int, fill func() (*T, error)) (*T, error) {
	key := fmt.Sprintf("%T %d", (*T)(nil), jobs)
	if made, ok := b.filled[key]; ok {
		return made.(*T), nil
	}
	made, err := fill()
	if err == nil {
		b.filled[key] = made
	}
	return made, err
}

func (b *bench) atEnd(closer func()) { b.closers = append(b.closers, closer) }

func (b *bench) close() {
	for _, closer := range slices.Backward(b.closers) {
		closer()
	}
	os.RemoveAll(b.root)
}

func (b *bench) print(out io.Writer) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WORK\tOURS\tPEER\tTHEIRS\tRATIO\tGOAL")
	for _, r := range b.rows {
		ratio := ""
		if r.Ratio != 0 {
			ratio = fmt.Sprintf("%.2fx", r.Ratio)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", r.Work, r.Ours, r.Peer, r.Theirs, ratio, r.Goal)
	}
	table.Flush()
}

// median runs work that many times, and returns its middle duration.
func median(runs int, work func() error) (time.Duration, error) {
	times := make([]time.Duration, runs)
	for i := range times {
		start := time.Now()
		if err := work(); err != nil {
			return 0, err
		}
		times[i] = time.Since(start)
	}
	slices.Sort(times)
	return times[runs/2], nil
}

func millis(d time.Duration) string { return fmt.Sprintf("%.2f ms", d.Seconds()*1000) }

func perSecond(n int, d time.Duration) string { return fmt.Sprintf("%.0f/s", float64(n)/d.Seconds()) }

func expectCount(what string, got, want int) error {
	if got != want {
		return fmt.Errorf("%s: %d, where there should be %d", what, got, want)
	}
	return nil
}
