// Package kill runs real `indoubt serve` processes against all four kinds of target,
// kills them in mid-write, and judges the outcome by what the targets count.
package kill

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/indoubt/indoubt/adapters/config"
	"github.com/indoubt/indoubt/adapters/sandbox/postgres"
	"github.com/indoubt/indoubt/cmd/internal/wiring"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/lane"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
)

// Options shapes a campaign.
type Options struct {
	Program string // the indoubt binary
	// Cluster holds the store, if it is set. It is restarted, and a worker is stopped past its lease, once in each period.
	Cluster *postgres.Cluster
	// FullDisk puts an SQLite store on a disk that fills up once in each period.
	FullDisk bool
	Workers  int
	Kills    int
	Period   int // in kills
	Seed     uint64
}

type campaign struct {
	Options
	Report
	dice    *rand.Rand
	home    string
	log     *os.File // the workers' own
	sandbox *sandbox
	in      *wiring.Installation
	console *console.Console
	disk    *smallDisk
	workers []*exec.Cmd
	jobs    []*submitted
}

// submitted is the campaign's own account of a job.
type submitted struct {
	target     *target
	submission job.Submission
	effects    func() (int, error)
	id         job.ID // empty until the store has acknowledged it
}

// Run runs a campaign. Whatever went wrong with a job is in the report, not the error.
func Run(ctx context.Context, o Options) (*Report, error) {
	c := &campaign{Options: o, dice: rand.New(rand.NewPCG(o.Seed, 0)), workers: make([]*exec.Cmd, o.Workers)}
	var err error
	if c.home, err = os.MkdirTemp("", "indoubt-kill-"); err != nil {
		return nil, err
	}
	defer c.close()
	if err := c.setUp(ctx); err != nil {
		return nil, err
	}
	for c.Report.Kills < o.Kills && ctx.Err() == nil {
		if err := c.round(ctx); err != nil {
			return nil, err
		}
	}
	return &c.Report, errors.Join(ctx.Err(), c.finish(ctx))
}

func (c *campaign) setUp(ctx context.Context) (err error) {
	if c.log, err = os.Create(filepath.Join(c.home, "workers.log")); err != nil {
		return err
	}
	data := filepath.Join(c.home, "data")
	if err := os.Mkdir(data, 0o700); err != nil {
		return err
	}
	store := filepath.Join(data, "store.db")
	if c.Cluster != nil {
		store, _, err = c.Cluster.Database(ctx)
	} else if c.FullDisk {
		c.disk, err = mountSmallDisk(data)
	}
	if err != nil {
		return err
	}
	if c.sandbox, err = startSandbox(c.home, c.Seed); err != nil {
		return err
	}
	settings := fmt.Sprintf("home = %q\nstore = %q\n[retry]\nmax_attempts = 20\ninitial = \"50ms\"\nmax = \"1s\"\n%s", c.home, store, c.sandbox.config)
	if err := os.WriteFile(c.configPath(), []byte(settings), 0o600); err != nil {
		return err
	}
	file, err := config.Load(c.configPath(), true)
	if err != nil {
		return err
	}
	if c.in, err = wiring.Open(ctx, file, wiring.Options{}); err != nil {
		return err
	}
	c.console = c.in.System.Console(console.Session{Actor: job.Actor{Name: "campaign", Role: job.Operator}})
	return nil
}

func (c *campaign) configPath() string { return filepath.Join(c.home, "config.toml") }

func (c *campaign) close() {
	for n := range c.workers {
		c.kill(n)
	}
	if c.in != nil {
		c.in.Close()
	}
	if c.sandbox != nil {
		c.sandbox.close()
	}
	if c.disk != nil {
		c.disk.unmount()
	}
	c.log.Close()
	os.RemoveAll(c.home)
}

func (c *campaign) command(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, c.Program, append([]string{"--config", c.configPath()}, args...)...)
	command.Env, command.Stderr = append(os.Environ(), wiring.EnvPassphrase+"="+passphrase), c.log
	return command
}

// round starts what is not running, adds load, and kills one worker as a write goes out.
func (c *campaign) round(ctx context.Context) error {
	for n, worker := range c.workers {
		if worker == nil {
			c.workers[n] = c.command(ctx, "serve")
			if err := c.workers[n].Start(); err != nil {
				return err
			}
		}
	}
	if c.Report.Kills%c.Period == c.Period/2 {
		if err := c.upheaval(ctx); err != nil {
			return err
		}
	}
	if c.loadUntilWriting(ctx) {
		c.InMidWrite++
	}
	c.kill(c.dice.IntN(len(c.workers)))
	c.Report.Kills++
	c.endLaneLeases(ctx)
	return nil
}

func (c *campaign) loadUntilWriting(ctx context.Context) bool {
	for _, t := range c.sandbox.targets {
		for range 3 {
			s := &submitted{target: t}
			s.submission, s.effects = t.next(len(c.jobs))
			c.jobs = append(c.jobs, s)
		}
	}
	c.enqueue(ctx)
	if t := c.sandbox.targets[c.dice.IntN(len(c.sandbox.targets))]; t.writes != nil {
		defer time.Sleep(time.Duration(c.dice.IntN(3000)) * time.Microsecond)
		return t.await(ctx, time.Second)
	}
	time.Sleep(time.Duration(c.dice.IntN(300)) * time.Millisecond)
	return false
}

// enqueue submits every job that has not been acknowledged, as a caller would. It reports whether all now are.
func (c *campaign) enqueue(ctx context.Context) (all bool) {
	all = true
	for _, t := range c.sandbox.targets {
		var pending []*submitted
		var items []native.Item
		for _, s := range c.jobs {
			if s.target == t && s.id == "" {
				pending, items = append(pending, s), append(items, native.Item{Submission: s.submission})
			}
		}
		receipts, err := c.console.Enqueue(ctx, t.name, items)
		all = all && err == nil
		for i, receipt := range receipts {
			pending[i].id, all = receipt.ID, all && receipt.Err == nil
		}
	}
	return all
}

func (c *campaign) kill(n int) {
	if worker := c.workers[n]; worker != nil && worker.Process != nil {
		_ = worker.Process.Kill() // it may have ended by itself, on finding the store down
		_ = worker.Wait()
	}
	c.workers[n] = nil
}

// endLaneLeases stands in for seconds of waiting, without which few of these short-lived
// workers would ever get a wallet. It also takes leases from live workers, which must be harmless.
func (c *campaign) endLaneLeases(ctx context.Context) {
	docs, _ := c.in.Store.ListDocs(ctx, "lane", "") // if this fails, the leases run out by themselves
	for _, doc := range docs {
		if l, err := doc.Decode[lane.Lane](); err == nil && l.Owner != "" {
			l.Until = time.Time{}
			_, _ = c.in.Store.Commit(ctx, port.Batch{Docs: []port.Doc{doc.With(l)}})
		}
	}
}

// upheaval is trouble beyond a killed worker, begun while writes are in flight.
func (c *campaign) upheaval(ctx context.Context) error {
	switch c.loadUntilWriting(ctx); {
	case c.Cluster != nil:
		sleeper := c.workers[c.dice.IntN(len(c.workers))].Process
		_ = sleeper.Signal(syscall.SIGSTOP)
		for woken := time.Now().Add(3 * time.Second); time.Now().Before(woken); { // a lease is two
			c.loadUntilWriting(ctx)
		}
		_ = sleeper.Signal(syscall.SIGCONT)
		c.loadUntilWriting(ctx)
		c.Pauses, c.Restarts = c.Pauses+1, c.Restarts+1
		return c.Cluster.Restart()
	case c.disk != nil:
		if err := c.disk.fill(); err != nil {
			return err
		}
		// SQLite first uses up the room that its files already have.
		const patience = 500
		for loads := 0; c.enqueue(ctx); loads++ {
			if loads == patience {
				return errors.New("the store still takes jobs on a full disk")
			}
			c.loadUntilWriting(ctx)
		}
		for range 3 {
			c.loadUntilWriting(ctx)
		}
		c.FullDisks++
		return c.disk.free()
	}
	return nil
}
