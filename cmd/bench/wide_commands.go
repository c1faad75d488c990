package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/indoubt/indoubt/core/job"
)

// wideCommand is a command line, and a text that its output must have.
type wideCommand struct {
	work, prints string
	args         []string
}

// reads are the commands that a remote viewer may run too.
func (q *wideQueue) reads() []wideCommand {
	page := func(args ...string) []string { return append([]string{"jobs", "--json", "--limit", "50"}, args...) }
	reads := []wideCommand{
		{"status", q.blocker, []string{"status"}},
		{"50 jobs", q.name, page()},
		{"50 held jobs", `"state":"held"`, page("--where", "state:held")},
		{"50 jobs by last change", q.name, page("--sort", "-updated")},
		{"free text that one job has", q.id, page("--where", fmt.Sprintf("%q", q.text))},
		{"show by id", q.id, []string{"show", q.id}},
		{"show by key or hash", q.id, []string{"show", q.key}},
	}
	if q.tenant != "" {
		reads = append(reads, wideCommand{"50 jobs of a tenant", q.tenant, page("--where", "tenant:"+q.tenant)})
	}
	return reads
}

// others read our own records or plan an action, or make the small writes that fill the audit trail.
func (q *wideQueue) others() []wideCommand {
	others := []wideCommand{
		{"note", "", []string{"note", q.id, "asked the operator"}},
		{"pause", "local", []string{"pause", "local", "--yes"}},
		{"audit", "note", []string{"audit", "--limit", "20"}},
		{"audit verify", "intact", []string{"audit", "verify"}},
		{"findings", "", []string{"findings"}},
		{"runs", "", []string{"runs"}},
		{"wallets", "", []string{"wallets"}},
		{"doctor", "store", []string{"doctor"}},
		{"purge --dry-run, older than a year", "", []string{"purge", "--dry-run", "--older-than", "365d"}},
	}
	for _, action := range []job.Action{job.Readback, job.Requeue, job.Cancel, job.ClearJob, job.Bump} {
		others = append(others, wideCommand{
			string(action) + " --dry-run of the stuck jobs", string(action), []string{string(action), "--dry-run", "--json", "--where", "state:held,dead"},
		})
	}
	return others
}

func (s *wideSheet) commands(ctx context.Context) {
	for _, c := range append(s.reads(), s.others()...) {
		s.repeat(c.work, func() (int, error) { return expectOutput(s.command(ctx, c.args...), c.prints) })
	}
	out := filepath.Join(s.dir, "out")
	written := func(work string, args ...string) {
		s.repeat(work, func() (int, error) {
			defer os.RemoveAll(out)
			return expectOutput(s.command(ctx, append(args, out)...), out)
		})
	}
	written("export of one job", "export", s.id, "--out")
	written("export --csv of the stuck jobs", "export", "--csv", "--where", "state:held,dead", "--out")
	if s.name == job.NativeQueue {
		if s.flags == nil { // on SQLite
			written("store backup", "store", "backup")
		}
		s.repeat("enqueue of one file", func() (int, error) {
			enqueue := s.command(ctx, "enqueue", "--json", "--target", "local", "-")
			enqueue.Stdin = strings.NewReader(rand.Text())
			return expectOutput(enqueue, `"created":true`)
		})
	}
	s.repeat("jobs --json, all", func() (int, error) {
		run, err := measure(s.command(ctx, "jobs", "--json"))
		if err == nil && run.lines < s.jobs { // enqueueing has added some
			err = fmt.Errorf("only %d were listed", run.lines)
		}
		return run.peakKiB, err
	})
}
