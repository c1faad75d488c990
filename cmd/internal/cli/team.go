package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// listing prints values as JSON or as a table, or says that there are none.
func listing[T any](v *invocation, values []T, none string, headings []string, row func(T) []string) error {
	if v.json {
		return objects(v.out, values)
	}
	if len(values) == 0 {
		v.say("%s", none)
		return nil
	}
	t := v.out.table("", headings...)
	for _, value := range values {
		t.row(row(value)...)
	}
	t.flush()
	return nil
}

// done reports a write that has no more to say for itself.
func (v *invocation) done(facts any, format string, args ...any) error {
	if v.json {
		return v.out.object(facts)
	}
	v.out.line(format, args...)
	return nil
}

func (v *invocation) runs() *cobra.Command {
	return v.onConsole(&cobra.Command{
		Use:     "runs",
		Short:   "List the actions that are running, interrupted or awaiting approval",
		Example: "  indoubt runs",
		Args:    cobra.NoArgs,
	}, func(ctx context.Context, c *console.Console, _ []string) error {
		team, err := c.Team(ctx)
		if err != nil {
			return err
		}
		return listing(v, team.Runs, "No run is unfinished.", []string{"RUN", "ACTION", "STATUS", ">DONE", "BY", ">AGE", "REASON"}, func(r job.Run) []string {
			return []string{r.ID, string(r.Action), string(r.Status), text.Number(r.Done) + "/" + text.Number(r.Total), r.Actor.Name, age(r.Started, c.Now()), r.Reason}
		})
	})
}

func (v *invocation) recalls() []*cobra.Command {
	recall := func(name, other, short, long string) *cobra.Command {
		var answer consent
		command := v.onConsole(&cobra.Command{
			Use: name + " RUN", Short: short, Long: long, Args: cobra.ExactArgs(1),
			Example: "  indoubt " + name + " k3v9x2m1qa --dry-run\n  indoubt " + name + " k3v9x2m1qa --confirm 12 --reason 'plan checked'",
		}, func(ctx context.Context, c *console.Console, args []string) error {
			plan, err := c.Recall(ctx, args[0])
			if err != nil {
				return err
			}
			if run := plan.Follows; (run.Status == job.AwaitingApproval) != (name == "approve") {
				return problem.Refused("run %s is %s", run.ID, run.Status).Then("use `indoubt %s %s`", other, run.ID)
			}
			return v.carryOut(ctx, c, plan, answer)
		})
		answer.addFlags(command.Flags())
		answer.addJobFlags(command.Flags())
		return command
	}
	var reason string
	withdraw := v.onConsole(&cobra.Command{
		Use:     "withdraw RUN",
		Short:   "Drop a run that is interrupted or awaits approval",
		Example: "  indoubt withdraw k3v9x2m1qa --reason 'no longer needed'",
		Args:    cobra.ExactArgs(1),
	}, func(ctx context.Context, c *console.Console, args []string) error {
		if err := c.Withdraw(ctx, args[0], reason); err != nil {
			return err
		}
		return v.done(map[string]string{"withdrawn": args[0]}, "Run %s is withdrawn. What it has done stays done.", args[0])
	})
	withdraw.Flags().StringVar(&reason, "reason", "", "`TEXT` for the audit trail")
	return []*cobra.Command{
		recall("continue", "approve", "Go on with an interrupted run", "Apply a run's plan to the jobs that it did not reach. No job is acted on twice."),
		recall("approve", "continue", "Approve another admin's destructive plan", "Apply a plan that waits for a second admin. It lapses if any of its jobs has changed."),
		withdraw,
	}
}

func (v *invocation) note() *cobra.Command {
	return v.onConsole(&cobra.Command{
		Use:     "note ID TEXT...",
		Short:   "Write a note on a job, for every operator to see",
		Example: "  indoubt note 3f9c21ab 'asked the witness operator'",
		Args:    cobra.MinimumNArgs(2),
	}, func(ctx context.Context, c *console.Console, args []string) error {
		j, err := c.Find(ctx, v.scope(), args[0])
		if err == nil {
			err = c.Note(ctx, j.Ref(), strings.Join(args[1:], " "))
		}
		if err != nil {
			return err
		}
		return v.done(j.Ref(), "Noted on job %s.", j.ID)
	})
}

func (v *invocation) findings() *cobra.Command {
	return v.onConsole(&cobra.Command{
		Use:     "findings",
		Short:   "List failed re-verifications, and cleared jobs that landed after all",
		Example: "  indoubt findings",
		Args:    cobra.NoArgs,
	}, func(ctx context.Context, c *console.Console, _ []string) error {
		team, err := c.Team(ctx)
		if err != nil {
			return err
		}
		return listing(v, keep(team.Findings, v.findingInScope), "There are no findings.", []string{"FINDING", ">AGE", "SUMMARY"}, func(f job.Finding) []string {
			return []string{f.Key, age(f.At, c.Now()), f.Summary}
		})
	})
}

func (v *invocation) findingInScope(f job.Finding) bool {
	return f.Job.Queue == "" || v.inScope(f.Job.Queue)
}

func (v *invocation) dismiss() *cobra.Command {
	var reason string
	command := v.onConsole(&cobra.Command{
		Use:     "dismiss FINDING...",
		Short:   "Take findings off the screen; the audit trail keeps them",
		Example: "  indoubt dismiss store_restored --reason 'all read back'",
		Args:    cobra.MinimumNArgs(1),
	}, func(ctx context.Context, c *console.Console, keys []string) error {
		var errs []error
		for _, key := range keys {
			err := c.Dismiss(ctx, key, reason)
			if err == nil {
				err = v.done(map[string]string{"dismissed": key}, "Dismissed %s.", key)
			}
			errs = append(errs, err)
		}
		return errors.Join(errs...)
	})
	command.Flags().StringVar(&reason, "reason", "", "`TEXT` for the audit trail")
	return command
}
