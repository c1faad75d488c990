package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/core/watch"
)

// shownCauses bounds the causes that status prints; --json has them all.
const shownCauses = 20

func (v *invocation) status() *cobra.Command {
	var check bool
	command := v.onConsole(&cobra.Command{
		Use:   "status",
		Short: "Show each queue's depth, what is stuck and why",
		Long: `Show each queue's depth, its stuck jobs by cause, the alerts that fire, and
each target's health. A queue that cannot be read is named beside the others,
and makes the exit status 3, or 2 if its settings are at fault.`,
		Example: `  indoubt status
  indoubt status --check --queue attestor`,
		Args: cobra.NoArgs,
	}, func(ctx context.Context, c *console.Console, _ []string) error {
		snapshot := v.narrow(c.Status(ctx))
		var errs []error
		if v.json {
			errs = append(errs, v.out.object(snapshot))
		} else {
			v.out.snapshot(c.Info(), snapshot)
		}
		for _, q := range snapshot.Queues {
			if q.Stale {
				errs = append(errs, &problem.Problem{
					Kind: cmp.Or(q.ErrorKind, problem.KindUnreachable), Cause: fmt.Errorf("queue %s: %s", q.Name, cmp.Or(q.Error, "it is not answering")),
				})
			}
		}
		if check && len(snapshot.Alerts) > 0 {
			errs = append(errs, problem.Refused("%s firing", text.Count(len(snapshot.Alerts), "alert")))
		}
		return errors.Join(errs...)
	})
	command.Flags().BoolVar(&check, "check", false, "exit 1 while an alert fires")
	return command
}

// narrow copies what --queue admits of a snapshot, with empty lists in place of null ones.
func (v *invocation) narrow(shared *watch.Snapshot) *watch.Snapshot {
	s := *shared
	s.Queues = keep(s.Queues, func(q watch.Queue) bool { return v.inScope(q.Name) })
	s.Causes = keep(s.Causes, func(c watch.Cause) bool { return v.inScope(c.Queue) })
	s.Alerts = keep(s.Alerts, func(a watch.Alert) bool { return v.inScope(a.Queue) })
	s.Findings = keep(s.Findings, v.findingInScope)
	s.Workers, s.Runs, s.Pauses = append([]port.Worker{}, s.Workers...), append([]job.Run{}, s.Runs...), append([]port.Pause{}, s.Pauses...)
	return &s
}

func keep[T any](values []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(append([]T{}, values...), func(value T) bool { return !wanted(value) })
}

func (p *printer) snapshot(info console.Info, s *watch.Snapshot) {
	if banner := banner(info); banner != "" {
		p.line("%s", banner)
		p.line("")
	}
	p.queues(s)
	p.causes(s)
	var lines []string
	for _, alert := range s.Alerts {
		lines = append(lines, fmt.Sprintf("%s: %s. %s", alert.Queue, alert.Summary, alert.Next))
	}
	p.list("Alerts", lines)
	p.heading("Targets")
	t := p.table("  ")
	for _, target := range s.Targets {
		t.row(target.Name, target.Kind, targetHealth(target))
	}
	t.flush()
	p.list("Notes", remarks(s))
}

func banner(info console.Info) string {
	if info.Production {
		return text.Join(" ", "PRODUCTION", info.Name)
	}
	return info.Name
}

func (p *printer) queues(s *watch.Snapshot) {
	t := p.table("", "QUEUE", "KIND", ">WAITING", ">SENDING", ">HELD", ">DEAD", ">DONE", "")
	for i := range s.Queues {
		q := &s.Queues[i]
		if q.ReadAt.IsZero() {
			t.row(q.Name, q.Kind, "?", "?", "?", "?", "?", "cannot be read")
			continue
		}
		var flow string
		switch {
		case q.Stale:
			flow = "stale " + age(q.ReadAt, s.At)
		case q.Flow.Drain > 0:
			flow = "drains in about " + watch.Span(q.Flow.Drain)
		}
		t.row(q.Name, q.Kind, tally(q, job.Queued, job.Retrying), tally(q, job.Sending, job.Confirming), tally(q, job.Held), tally(q, job.Dead), tally(q, job.Done), flow)
	}
	t.flush()
}

// tally marks a count that is an estimate, or older than the rest.
func tally(q *watch.Queue, states ...job.State) string {
	if slices.ContainsFunc(q.Groups, func(g job.Group) bool {
		return slices.Contains(states, g.State) && (g.Estimate || !g.CountedAt.IsZero())
	}) {
		return "~" + text.Number(q.Count(states...))
	}
	return text.Number(q.Count(states...))
}

func (p *printer) causes(s *watch.Snapshot) {
	if len(s.Causes) == 0 {
		return
	}
	p.heading("Needs attention")
	width := len(text.Number(slices.MaxFunc(s.Causes, func(a, b watch.Cause) int { return a.Count - b.Count }).Count))
	for _, cause := range s.Causes[:min(len(s.Causes), shownCauses)] {
		p.line("  %*s %s in %s, %s (oldest %s)", width, text.Number(cause.Count), cause.State,
			text.Join(" for ", cause.Queue, cause.Target), text.Join(": ", string(cause.Code), cause.Cause), age(cause.Oldest, s.At))
		if b := cause.Blocker; b != nil {
			for _, line := range keep([]string{b.Summary, b.Next}, func(line string) bool { return line != "" }) {
				p.line("  %*s %s", width, "", line)
			}
		}
	}
	if more := len(s.Causes) - shownCauses; more > 0 {
		p.line("  and %s more; --queue narrows the list, and --json has it all", text.Number(more))
	}
}

func targetHealth(t watch.Target) string {
	var reach, breaker, paused string
	switch {
	case t.ProbedAt.IsZero():
		reach = "not probed"
	case t.Reachable:
		reach = "ok " + max(t.Latency.Round(time.Millisecond), time.Millisecond).String()
	default:
		reach = "unreachable: " + t.Error
	}
	if t.Breaker != "" && t.Breaker != port.Closed {
		breaker = "breaker " + string(t.Breaker)
	}
	if t.Paused {
		paused = "paused"
	}
	if t.Error != "" {
		t.SendError = ""
	}
	return text.Join("; ", paused, breaker, reach, t.SendError)
}

func remarks(s *watch.Snapshot) []string {
	var lines, workers []string
	for _, worker := range s.Workers {
		workers = append(workers, worker.Name)
	}
	if len(workers) > 0 {
		lines = append(lines, text.Count(len(workers), "engine")+" running: "+strings.Join(workers, ", "))
	}
	for _, q := range s.Queues {
		for _, notice := range q.Notices {
			lines = append(lines, q.Name+": "+notice.Text)
		}
	}
	for _, pause := range s.Pauses {
		lines = append(lines, text.Join(": ", text.Join(" wallet ", pause.Target, pause.Wallet)+" is paused by "+pause.By, pause.Reason))
	}
	if n := len(s.Findings); n > 0 {
		lines = append(lines, text.Count(n, "finding")+"; see `indoubt findings`.")
	}
	if n := len(s.Runs); n > 0 {
		lines = append(lines, text.Count(n, "unfinished run")+"; see `indoubt runs`.")
	}
	return lines
}
