package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/indoubt/indoubt/core/job"
)

func init() { register("wide", wideSuite) }

// wideFew is the size of the small queues.
const wideFew = 100

// wideSuite times the released program from exec to exit, on a small and a large queue of each kind.
func wideSuite(ctx context.Context, b *bench) error {
	var errs []error
	for _, open := range []func(context.Context, *bench, int) (*wideQueue, error){wideNative, wideStella, wideTrace} {
		few, errFew := open(ctx, b, wideFew)
		many, errMany := open(ctx, b, b.large())
		if err := errors.Join(errFew, errMany); err != nil {
			return err
		}
		pair := widePair{b, [2]*wideQueue{few, many}}
		if errs = append(errs, pair.commands(ctx)); few.kind == job.NativeQueue {
			errs = append(errs, pair.overSSH(ctx), pair.overHTTP(ctx))
		}
	}
	return errors.Join(append(errs, wideTargets(ctx, b))...)
}

// wideQueue is a filled queue, with what to ask of it. A command that has no argument here does not apply.
type wideQueue struct {
	installation
	kind                    string
	jobs                    int
	id, key                 string // of one job
	tenant, text, requeuing string
}

func wideNative(ctx context.Context, b *bench, jobs int) (*wideQueue, error) {
	home, err := consoleFill(ctx, b, jobs)
	if err != nil {
		return nil, err
	}
	last := consoleJob(jobs-1, time.Now())
	return &wideQueue{
		installation: installation{program: home.program, dir: home.dir}, kind: job.NativeQueue, jobs: jobs,
		id: string(last.ID), key: last.Subject.Key, tenant: last.Tenant, text: last.Label, requeuing: "state:dead",
	}, nil
}

func wideStella(ctx context.Context, b *bench, jobs int) (*wideQueue, error) {
	table, err := stellaFill(ctx, b, jobs)
	if err != nil {
		return nil, err
	}
	q := &wideQueue{kind: "stella", jobs: table.rows, tenant: "tenant-1", requeuing: "state:held"}
	if q.installation, err = install(b, "--attach", "stella="+table.dsn); err != nil {
		return nil, err
	}
	// Each dead letter's error quotes the start of its bundle's hash.
	err = table.Pool.QueryRow(ctx, "SELECT id::text, bundle_sha256, 'request ' || left(bundle_sha256, 16) FROM "+stellaName+
		" WHERE status = 'dead_letter' AND last_error IS NOT NULL ORDER BY id LIMIT 1").Scan(&q.id, &q.key, &q.text)
	return q, err
}

func wideTrace(ctx context.Context, b *bench, jobs int) (*wideQueue, error) {
	journal, err := traceFill(b, jobs)
	if err != nil {
		return nil, err
	}
	q := &wideQueue{kind: "trace", jobs: jobs}
	if q.installation, err = install(b, "--attach", "trace="+journal.Path); err != nil {
		return nil, err
	}
	line, err := q.command(ctx, "jobs", "--json", "--limit", "1", "--sort", "-created").Output()
	if err != nil {
		return nil, err
	}
	var last struct{ ID, Key string }
	err = json.Unmarshal(line, &last)
	q.id, q.key, q.text = last.ID, last.Key, last.ID
	return q, err
}

// widePair is a small queue and a large one of the same kind.
type widePair struct {
	*bench
	queues [2]*wideQueue
}

// measure adds one row, with what each queue gave.
func (p widePair) measure(work string, on func(*wideQueue) (string, error)) error {
	var figures [2]string
	for i, q := range p.queues {
		var err error
		if figures[i], err = on(q); err != nil {
			return fmt.Errorf("%s on %d %s jobs: %w", work, q.jobs, q.kind, err)
		}
	}
	few, many := p.queues[0], p.queues[1]
	p.add(row{
		Work: fmt.Sprintf("%s, %d | %s jobs: %s", few.kind, few.jobs, humanize.Comma(int64(many.jobs)), work),
		Ours: figures[0] + " | " + figures[1],
	})
	return nil
}

// wideTime is the median of five runs, or the one run of work that takes over half a second.
func wideTime(work func() error) (string, error) {
	took, err := median(1, work)
	if err == nil && took < time.Second/2 {
		took, err = median(5, work)
	}
	return millis(took), err
}

// wideExpect runs a command, and fails unless it prints the text.
func wideExpect(command *exec.Cmd, text string) error {
	output, err := command.CombinedOutput()
	if err != nil || !strings.Contains(string(output), text) {
		return errors.Join(err, fmt.Errorf("expected %q, and read %.400q", text, output))
	}
	return nil
}

// wideCommand is a command line, and a text that its output must have.
type wideCommand struct {
	work, subject, prints string
	args                  []string
}

func (q *wideQueue) commands() []wideCommand {
	page := func(where string) []string { return []string{"jobs", "--limit", "50", "--where", where} }
	return []wideCommand{
		{"status", q.kind, q.kind, []string{"status"}},
		{"jobs --limit 50", q.kind, q.kind, []string{"jobs", "--limit", "50"}},
		{"50 jobs of a tenant", q.tenant, q.kind, page("tenant:" + q.tenant)},
		{"free text that one job has", q.text, q.id, page(q.text)},
		{"show by id", q.id, q.id, []string{"show", q.id}},
		{"show by key", q.key, q.id, []string{"show", q.key}},
		{"requeue --dry-run of the stuck jobs", q.requeuing, "equeue", []string{"requeue", "--dry-run", "--where", q.requeuing}},
	}
}

func (p widePair) commands(ctx context.Context) error {
	var errs []error
	for i, c := range p.queues[0].commands() {
		if c.subject == "" {
			continue
		}
		errs = append(errs, p.measure(c.work, func(q *wideQueue) (string, error) {
			c := q.commands()[i]
			return wideTime(func() error { return wideExpect(q.command(ctx, c.args...), c.prints) })
		}))
	}
	return errors.Join(append(errs, p.measure("jobs --json, all", func(q *wideQueue) (string, error) {
		run, err := measureListing(q.command(ctx, "jobs", "--json"))
		if err == nil && run.lines < q.jobs { // another suite may have added some
			err = fmt.Errorf("only %d were listed", run.lines)
		}
		if run.peakKiB == 0 {
			return millis(run.took), err
		}
		return fmt.Sprintf("%s, peak %.0f MB", millis(run.took), float64(run.peakKiB)*1024/1e6), err
	}))...)
}
