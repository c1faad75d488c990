package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/indoubt/indoubt/adapters/store"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/tui/tuitest"
)

// consoleHome is a home whose store holds so many native jobs.
type consoleHome struct {
	installation
	jobs int
}

func (h *consoleHome) String() string { return humanize.Comma(int64(h.jobs)) + " jobs" }

// consoleFailures are the causes of the stuck jobs, which are 3% of all. Another 20% are waiting.
var consoleFailures = []struct {
	state job.State
	code  job.Code
	error string
}{
	{job.Held, job.CodeOutcomeUnknown, "request %d timed out"},
	{job.Held, job.CodeOutcomeUnknown, "connection %d was reset"},
	{job.Dead, job.CodeRetryBudgetSpent, "request %d was refused"},
}

func consoleFill(ctx context.Context, b *bench, jobs int) (*consoleHome, error) {
	return shared(b, jobs, func() (*consoleHome, error) {
		home, err := install(b)
		if err != nil {
			return nil, err
		}
		h := &consoleHome{home, jobs}
		return h, fillStore(ctx, h.store(), jobs)
	})
}

func fillStore(ctx context.Context, o store.Options, jobs int) error {
	s, err := store.Open(ctx, o)
	if err != nil {
		return err
	}
	const chunk = 50_000
	start := time.Now().Add(-48 * time.Hour)
	for from := 0; from < jobs && err == nil; from += chunk {
		var batch port.Batch
		for i := from; i < min(from+chunk, jobs); i++ {
			batch.Inserts = append(batch.Inserts, consoleJob(i, start.Add(time.Duration(i)*time.Millisecond)))
		}
		_, err = s.Commit(ctx, batch)
	}
	return errors.Join(err, s.Close())
}

func consoleJob(i int, at time.Time) job.Record {
	label := fmt.Sprintf("build-%d.json", i)
	r := job.NewRecord(job.Subject{Kind: "local", Target: "local", Key: fmt.Sprintf("%x", sha256.Sum256([]byte(label))), Payload: []byte(label)}, 5, at)
	r.Label, r.Tenant = label, []string{"acme", "globex", "initech"}[i%3]
	switch share := i * 37 % 100; {
	case share < len(consoleFailures):
		failure := consoleFailures[share]
		r.State, r.Blocker, r.Error, r.Tries, r.Due = failure.state, job.Blockers.New(failure.code), fmt.Sprintf(failure.error, i), 1+i%5, time.Time{}
		if r.State == job.Held {
			r.Subject.Attempts = []job.Attempt{{Error: r.Error}}
		}
	case share >= 23:
		r.State, r.Tries, r.Due = job.Done, 1, time.Time{}
		r.Verdict = &job.Verdict{Conclusion: job.Landed, Outcome: job.OutcomeVerified, At: at}
	}
	return r
}

func (h *consoleHome) store() store.Options {
	return store.Options{Path: filepath.Join(h.dir, "indoubt.db")}
}

func (h *consoleHome) start() (*consoleRun, error) { return h.startWith() }

func (h *consoleHome) startWith(args ...string) (*consoleRun, error) {
	command := exec.Command(h.program, args...)
	command.Env = []string{"INDOUBT_HOME=" + h.dir}
	return consoleStart(command, "outcome_unknown")
}

// hurry leaves a list open for so many refreshes, at the shortest interval allowed, and returns the peak memory.
func (h *consoleHome) hurry(refreshes int) (string, error) {
	const poll = 50 * time.Millisecond
	path := filepath.Join(h.dir, "hurried.toml")
	if err := os.WriteFile(path, fmt.Appendf(nil, "poll = %q\n", poll), 0o600); err != nil {
		return "", err
	}
	run, err := h.startWith("--config", path)
	if err != nil {
		return "", err
	}
	defer run.stop()
	run.Press("2")
	time.Sleep(time.Duration(refreshes) * poll)
	return run.peakMemory()
}

// consoleRun is a program on a terminal.
type consoleRun struct {
	*tuitest.Terminal
	command    *exec.Cmd
	firstFrame time.Duration
}

// consoleStart returns once the program shows a text.
func consoleStart(command *exec.Cmd, text string) (*consoleRun, error) {
	terminal, err := tuitest.Open(120, 40)
	if err != nil {
		return nil, err
	}
	terminal.Patience = 3 * time.Minute // a slow screen is a figure, not a failure
	started := time.Now()
	if err := terminal.Start(command); err != nil {
		return nil, errors.Join(err, terminal.Close())
	}
	run := &consoleRun{Terminal: terminal, command: command}
	frame, err := terminal.Await(text)
	if err != nil {
		run.stop()
		return nil, err
	}
	run.firstFrame = frame.At.Sub(started)
	return run, nil
}

func (r *consoleRun) stop() {
	_ = r.command.Process.Signal(syscall.SIGTERM) // it fails only if the program has ended
	_ = r.command.Wait()
	r.Close()
}

func (r *consoleRun) peakMemory() (string, error) {
	peak := peakKiB(r.command.Process)
	if peak == 0 {
		return "", errors.New("peak memory is read from /proc, which has none")
	}
	return megabytes(peak), nil
}

// processorTime sums the scheduler's count for each thread, which is exact where clock ticks are not.
func (r *consoleRun) processorTime() (total time.Duration, err error) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", r.command.Process.Pid))
	if len(threads) == 0 {
		return 0, errors.New("processor time is read from /proc, which has none")
	}
	for _, path := range threads {
		var ran time.Duration
		counts, unread := os.ReadFile(path)
		_, unparsed := fmt.Sscan(string(counts), &ran)
		total, err = total+ran, errors.Join(err, unread, unparsed)
	}
	return total, err
}
