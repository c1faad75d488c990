package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/indoubt/indoubt/adapters/sandbox/postgres"
	"github.com/indoubt/indoubt/adapters/store"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/tui/tuitest"
)

func init() { register("console", consoleSuite) }

const (
	consoleStarts = 9
	consoleKeys   = 500
	consoleIdle   = 15 * time.Second
	// consoleHour is the number of refreshes in an hour at the default interval.
	consoleHour = 3600
)

// consoleSuite drives the released program on a pseudo-terminal of 120x40.
func consoleSuite(ctx context.Context, b *bench) error {
	small, err := consoleFill(ctx, b, 1000)
	if err != nil {
		return err
	}
	large, err := consoleFill(ctx, b, b.large())
	if err != nil {
		return err
	}
	return errors.Join(consoleFirstFrames(b, small, large), consoleReads(ctx, b, small, large),
		consoleScroll(b, small), consoleScroll(b, large), consoleRest(b, large))
}

// consoleFirstFrames times from exec to a frame with the counts in it. The contenders take turns, so that all meet the same load.
func consoleFirstFrames(b *bench, small, large *consoleHome) error {
	contenders := []func() (*consoleRun, error){small.start, large.start}
	if _, err := exec.LookPath("pg_activity"); err == nil {
		cluster, err := postgres.Start(postgres.Options{})
		if err != nil {
			return err
		}
		defer cluster.Close()
		contenders = append(contenders, func() (*consoleRun, error) {
			return consoleStart(exec.Command("pg_activity", cluster.DSN), "RUNNING QUERIES")
		})
	}
	times := make([][]time.Duration, len(contenders))
	for range consoleStarts {
		for i, start := range contenders {
			run, err := start()
			if err != nil {
				return err
			}
			times[i] = append(times[i], run.firstFrame)
			run.stop()
		}
	}
	few, many := consoleQuantile(times[0], 0.5), consoleQuantile(times[1], 0.5)
	b.add(row{Work: "console: first frame, " + small.String(), Ours: millis(few)})
	b.add(row{Work: "console: first frame, " + large.String(), Ours: consoleGrowth(few, many), Goal: "at most 1.5x"})
	against := row{Work: "console: first frame beside a peer", Ours: millis(many), Peer: "pg_activity", Theirs: "not installed", Goal: "2x"}
	if len(times) > 2 {
		peer := consoleQuantile(times[2], 0.5)
		against.Theirs, against.Ratio = millis(peer), float64(peer)/float64(many)
	}
	b.add(against)
	return nil
}

func consoleGrowth(few, many time.Duration) string {
	return fmt.Sprintf("%s (%.2fx)", millis(many), float64(many)/float64(few))
}

func consoleQuantile(times []time.Duration, q float64) time.Duration {
	return slices.Sorted(slices.Values(times))[int(q*float64(len(times)))]
}

// consoleReads times what the screen asks of core, with nothing cached.
func consoleReads(ctx context.Context, b *bench, small, large *consoleHome) error {
	var consoles [2]*console.Console
	for i, home := range []*consoleHome{small, large} {
		s, err := store.Open(ctx, home.store())
		if err != nil {
			return err
		}
		defer s.Close()
		consoles[i] = console.NewSystem(console.Options{Store: s}).Console(console.Session{})
	}
	var refreshes [2][]time.Duration
	for range 301 {
		for i, c := range consoles {
			started := time.Now()
			if err := errors.Join(consoleGroup(ctx, c), consoleList(ctx, c, "", query.Order{})); err != nil {
				return err
			}
			refreshes[i] = append(refreshes[i], time.Since(started))
		}
	}
	few, many := consoleQuantile(refreshes[0], 0.5), consoleQuantile(refreshes[1], 0.5)
	b.add(row{Work: "console: refresh of the counts and a list, " + small.String(), Ours: millis(few)})
	b.add(row{Work: "console: refresh of the counts and a list, " + large.String(), Ours: consoleGrowth(few, many), Goal: "at most 1.5x"})

	list := func(where string, order query.Order) func() error {
		return func() error { return consoleList(ctx, consoles[1], where, order) }
	}
	for _, read := range []struct {
		name string
		work func() error
	}{
		{"group by cause", func() error { return consoleGroup(ctx, consoles[1]) }},
		{"list and count state:held", list("state:held", query.Order{})},
		{"list and count tenant:acme", list("tenant:acme", query.Order{})},
		{"list and count free text", list("build-999.", query.Order{})},
		{"sort by updated", list("", query.Order{By: query.ByUpdated, Reverse: true})},
		{"sort by attempts", list("", query.Order{By: query.ByAttempts, Reverse: true})},
	} {
		took, err := median(3, read.work)
		if err != nil {
			return err
		}
		b.add(row{Work: "console: " + read.name + ", " + large.String(), Ours: millis(took)})
	}
	return nil
}

func consoleGroup(ctx context.Context, c *console.Console) error {
	if causes := c.Status(ctx).Causes; len(causes) != len(consoleFailures) {
		return fmt.Errorf("there are %d causes, not %d", len(causes), len(consoleFailures))
	}
	return nil
}

// consoleList reads as many rows as the list holds, and counts the matches.
func consoleList(ctx context.Context, c *console.Console, where string, order query.Order) error {
	filter, badFilter := query.Parse(where)
	page, unlisted := c.Page(ctx, filter, order, nil, 150)
	_, uncounted := c.Count(ctx, filter)
	return errors.Join(badFilter, unlisted, page.Err(), uncounted)
}

// consoleScroll steps down the list of all jobs, each key coming after the frame for the one before.
func consoleScroll(b *bench, home *consoleHome) error {
	run, err := home.start()
	if err != nil {
		return err
	}
	defer run.stop()
	const toFoot = 40 // from here on, each step scrolls
	var waits []time.Duration
	var bytes int
	run.Press("2")
	before, err := run.Await(" 1 of ")
	for at := 2; at < toFoot+consoleKeys && err == nil; at++ {
		time.Sleep(time.Duration(at%7) * 1300 * time.Microsecond) // out of step with the frame clock
		place, pressed := fmt.Sprintf(" %d of ", at), time.Now()
		run.Send("j")
		frame, failure := run.Until(place, func(f tuitest.Frame) bool { return strings.Contains(f.Text, place) })
		if waits, err = append(waits, frame.At.Sub(pressed)), failure; at == toFoot {
			before = frame
		}
		bytes = frame.Written - before.Written
	}
	if err != nil {
		return err
	}
	memory, err := run.peakMemory()
	b.add(row{Work: "console: key to frame, " + home.String(), Ours: fmt.Sprintf("p50 %s, p99 %s", millis(consoleQuantile(waits, 0.5)), millis(consoleQuantile(waits, 0.99))), Goal: "p99 under 16 ms"})
	b.add(row{Work: "console: bytes for each row scrolled, " + home.String(), Ours: fmt.Sprint(bytes / (consoleKeys - 1)), Goal: "at most 600"})
	b.add(row{Work: "console: peak memory after scrolling, " + home.String(), Ours: memory})
	return err
}

// consoleRest leaves the console alone: first at its own pace, then hurried through an hour's refreshes.
func consoleRest(b *bench, home *consoleHome) error {
	run, err := home.start()
	if err != nil {
		return err
	}
	time.Sleep(time.Second)
	written := run.Frame().Written
	spent, err := run.processorTime()
	time.Sleep(consoleIdle)
	spentAfter, errAfter := run.processorTime()
	written = run.Frame().Written - written
	run.stop()
	if err = errors.Join(err, errAfter); err != nil {
		return err
	}
	b.add(row{Work: "console: idle output, " + home.String(), Ours: fmt.Sprintf("%.0f B/s", float64(written)/consoleIdle.Seconds()), Goal: "under 200 B/s"})
	b.add(row{Work: "console: idle processor, " + home.String(), Ours: fmt.Sprintf("%.2f%%", 100*float64(spentAfter-spent)/float64(consoleIdle)), Goal: "under 1%"})

	refreshes := b.size(consoleHour)
	memory, err := home.hurry(refreshes)
	b.add(row{Work: fmt.Sprintf("console: peak memory over %d refreshes, %s", refreshes, home), Ours: memory, Goal: "under 60 MB"})
	return err
}
