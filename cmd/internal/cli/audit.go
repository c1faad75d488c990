package cli

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/text"
)

const auditPage = 200

func (v *invocation) audit() *cobra.Command {
	var limit uint
	command := v.onConsole(&cobra.Command{
		Use:   "audit [ID]",
		Short: "Show who did what, and why",
		Long: `Show the audit trail, oldest entry first: all of it, or the entries about one
job. With --json each entry has its plan, and each job's outcome.`,
		Example: `  indoubt audit --limit 20
  indoubt audit 3f9c21ab --json`,
		Args: cobra.MaximumNArgs(1),
	}, func(ctx context.Context, c *console.Console, args []string) error {
		q := port.AuditQuery{Limit: auditPage, NewestFirst: limit > 0}
		if len(args) == 1 {
			d, err := v.detail(ctx, c, args[0])
			if err != nil {
				return err
			}
			q.Job = d.Ref()
		}
		t := v.out.table("", ">SEQ", "TIME", "WHO", "ACTION", "PHASE", "RUN", "WHAT")
		if !v.json {
			defer t.flush()
		}
		var latest []action.Entry
		for {
			page, err := c.Audit(ctx, q)
			if err != nil {
				return err
			}
			if len(page) > 0 {
				q.After = page[len(page)-1].Seq
			}
			if wanted := keep(page, v.concerns); limit > 0 {
				latest = append(latest, wanted...)
			} else if err := v.entries(t, wanted); err != nil {
				return err
			}
			if len(page) < auditPage || limit > 0 && uint(len(latest)) >= limit {
				latest = latest[:min(uint(len(latest)), limit)]
				slices.Reverse(latest)
				return v.entries(t, latest)
			}
		}
	})
	command.Flags().UintVar(&limit, "limit", 0, "show only the latest `N` entries")
	command.AddCommand(v.auditVerify())
	return command
}

// concerns leaves out an entry that is only about jobs outside --queue.
func (v *invocation) concerns(e action.Entry) bool {
	var queues []string
	if e.Job != (job.Ref{}) {
		queues = append(queues, e.Job.Queue)
	}
	for _, outcome := range e.Outcomes {
		queues = append(queues, outcome.Queue)
	}
	if e.Plan != nil {
		for _, item := range e.Plan.Items {
			queues = append(queues, item.Queue)
		}
	}
	return len(queues) == 0 || slices.ContainsFunc(slices.Compact(queues), v.inScope)
}

func (v *invocation) entries(t *table, entries []action.Entry) error {
	if v.json {
		return objects(v.out, entries)
	}
	for _, e := range entries {
		subject, reason := string(e.Job.ID), e.Reason
		switch {
		case len(e.Outcomes) == 1:
			subject = string(e.Outcomes[0].ID)
		case e.Plan != nil:
			subject = e.Plan.Filter
		}
		if e.Phase == action.PhaseOutcomes || e.Phase == action.PhaseEnd {
			reason = "" // the intent gives it
		}
		who := text.Join(" ", e.Actor.Name, e.Actor.Fingerprint)
		t.row(strconv.FormatInt(e.Seq, 10), stamp(e.At), who, string(e.Action), string(e.Phase), e.Run, text.Join(": ", subject, text.Join("; ", e.Summary, reason)))
	}
	return nil
}

func (v *invocation) auditVerify() *cobra.Command {
	var head string
	command := v.onConsole(&cobra.Command{
		Use:   "verify",
		Short: "Check the audit trail's hash chain",
		Long: `Recompute the whole hash chain, and print its head. Keep the head elsewhere:
given back with --head, it shows whether the trail has since been cut or rewritten.`,
		Example: `  indoubt audit verify`,
		Args:    cobra.NoArgs,
	}, func(ctx context.Context, c *console.Console, _ []string) error {
		end, err := c.VerifyAudit(ctx, strings.ToLower(strings.TrimSpace(head)))
		switch {
		case err != nil:
			return err
		case v.json:
			return v.out.object(end)
		case end.Entries == 0:
			v.out.line("The audit trail is empty.")
		default:
			v.out.line("The audit trail is intact. Its head is entry %d, %s", end.Entries, end.Hash)
		}
		return nil
	})
	command.Flags().StringVar(&head, "head", "", "the trail must contain this `HASH`, from an earlier check")
	return command
}
