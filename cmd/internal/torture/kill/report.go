package kill

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
)

// Report is what a campaign did, and what came of it.
type Report struct {
	Kills      int
	InMidWrite int // kills made as a target had a write request open
	Pauses     int
	Restarts   int
	FullDisks  int
	DiskErrors int // writes that workers logged as failing for want of space
	Tallies    []Tally
	// Faults names each job that was lost, doubled, falsely done, or left unsettled.
	Faults []string
}

// Tally counts one target's jobs.
type Tally struct {
	Target string
	Jobs   int
	Done   int
	// Held counts jobs that were written ahead and never arrived, where nothing can prove it.
	Held int
}

// finish lets one worker drain the queue and an operator read back, then judges each job.
func (c *campaign) finish(ctx context.Context) error {
	for n := range c.workers {
		c.kill(n)
	}
	c.enqueue(ctx) // it may meet a connection from before a restart
	if !c.enqueue(ctx) {
		return errors.New("the store does not take jobs after the campaign")
	}
	if err := c.command(ctx, "serve", "--drain").Run(); err != nil {
		return fmt.Errorf("serve --drain: %w\n%s", err, c.logTail())
	}
	readback := c.command(ctx, "readback", "--where", "state:held", "--yes")
	if err := readback.Run(); err != nil && readback.ProcessState.ExitCode() != int(problem.KindRefused) {
		return fmt.Errorf("readback: %w\n%s", err, c.logTail())
	}
	logged, err := os.ReadFile(c.log.Name())
	c.DiskErrors = bytes.Count(logged, []byte("full"))
	for _, t := range c.sandbox.targets {
		err = errors.Join(err, c.judge(ctx, t))
	}
	return err
}

func (c *campaign) logTail() []byte {
	logged, _ := os.ReadFile(c.log.Name()) // it only adds to an error
	return logged[max(len(logged)-2000, 0):]
}

func (c *campaign) judge(ctx context.Context, t *target) error {
	tally := Tally{Target: t.name}
	indexes := map[int]bool{}
	fault := func(s *submitted, format string, args ...any) {
		c.Faults = append(c.Faults, fmt.Sprintf("%s job %s ", t.name, s.id)+fmt.Sprintf(format, args...))
	}
	for _, s := range c.jobs {
		if s.target != t {
			continue
		}
		tally.Jobs++
		detail, err := c.console.Detail(ctx, job.Ref{Queue: job.NativeQueue, ID: s.id})
		if err != nil {
			fault(s, "is lost: %v", err)
			continue
		}
		effects := 0
		if s.effects != nil {
			if effects, err = s.effects(); err != nil {
				return err
			}
		} else if index, err := strconv.Atoi(detail.Proof.Locators.Get("index")); err == nil {
			effects, indexes[index] = 1, true
		}
		switch {
		case effects == 1 && detail.State == job.Done && detail.Proof.Is(job.Landed):
			tally.Done++
		case effects == 0 && detail.State == job.Held && !c.in.Targets.Named(t.name).Watched:
			tally.Held++
		default:
			fault(s, "is %s (%s %s) with %d effects", detail.State, detail.BlockerCode(), detail.Error, effects)
		}
	}
	if c.Tallies = append(c.Tallies, tally); t.size == nil {
		return nil
	}
	size, err := t.size()
	if size != len(indexes) || size != tally.Done {
		c.Faults = append(c.Faults, fmt.Sprintf("the %s log has %d leaves, and %d done jobs prove %d of them", t.name, size, tally.Done, len(indexes)))
	}
	return err
}
