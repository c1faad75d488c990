package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/query"
)

var actionHelp = map[job.Action]struct{ short, long, example string }{
	job.Readback: {
		"Ask for proof of what happened, and settle the jobs that have it",
		`Look for proof in our archive, then in the source's saved evidence, then at the
target. Only proof settles a job. Nothing is sent. The exit status is 1 if any
job stays unresolved.`,
		`  indoubt readback --where state:held --yes
  indoubt readback 3f9c21ab --allow-endpoint https://witness.example --yes`,
	},
	job.Requeue: {
		"Send dead jobs again",
		`Make jobs due again, with a fresh budget of attempts. A held job can be requeued
only for Rekor: that is destructive, reads back first, and skips what has landed.`,
		`  indoubt requeue --where state:dead --yes
  indoubt requeue --where state:held --rate 200 --confirm 2004 --reason 'Rekor is back'`,
	},
	job.Cancel: {
		"Withdraw jobs before they have an effect",
		`Withdraw jobs that have not left. An EVM job in flight is replaced by a no-op at
the same nonce, and is cancelled once that is final.`,
		`  indoubt cancel 3f9c21ab --confirm 3f9c21ab --reason 'wrong release'`,
	},
	job.ClearJob: {
		"Archive a job and stop working on it",
		`Archive a job's record, then abandon it. That cancels nothing, proves nothing and
makes no resubmission safe. Held jobs go one at a time, by id, except Stella's.`,
		`  indoubt clear-job 3f9c21ab --confirm 3f9c21ab --reason 'superseded by 1.4.1'`,
	},
	job.Purge: {
		"Remove old finished jobs",
		`Remove finished jobs, and never a held one. Their evidence and effect keys stay.`,
		`  indoubt purge --older-than 30d --dry-run
  indoubt purge --older-than 30d --confirm 1200 --reason retention`,
	},
	job.Bump: {
		"Raise the fee of a transaction in flight",
		`Have the engine sign the same transaction at the same nonce with a higher fee.
At most one of the attempts can land, and all are watched.`,
		`  indoubt bump 3f9c21ab --confirm 3f9c21ab --reason 'fees have risen'`,
	},
	job.Repin: {
		"Authorise new verification keys for jobs",
		`Add a trust policy to jobs, as when a witness or a log has changed its key. Both
policies are kept, and nothing is sent. Read the jobs back afterwards.
A Rekor job takes no pins: it gets the keys of its target's trusted root.`,
		`  indoubt repin 3f9c21ab --witness-key HEX --confirm 3f9c21ab --reason 'key rotated'
  indoubt repin --where 'state:held target:sigstore' --dry-run`,
	},
}

var errIDsAndFilter = problem.BadInput("give ids or a filter, not both")

// selection is the flags that say which jobs an action takes.
type selection struct {
	where     []string
	limit     uint
	olderThan string
	pins      []string
	namedPins map[string]*string
}

func (v *invocation) actions() []*cobra.Command {
	var commands []*cobra.Command
	for _, a := range job.Actions {
		var s selection
		var answer consent
		help := actionHelp[a]
		command := v.onConsole(&cobra.Command{
			Use: string(a) + " ID... | --where FILTER", Short: help.short, Long: help.long, Example: help.example,
		}, func(ctx context.Context, c *console.Console, ids []string) error {
			request, err := v.request(ctx, c, a, s, ids)
			if err != nil {
				return err
			}
			plan, err := c.Plan(ctx, request)
			if err != nil {
				return err
			}
			return v.carryOut(ctx, c, plan, answer)
		})
		flags := command.Flags()
		flags.StringArrayVar(&s.where, "where", nil, whereUsage)
		flags.UintVar(&s.limit, "limit", 0, "act on at most `N` jobs, oldest first")
		answer.addFlags(flags)
		answer.addJobFlags(flags)
		switch a {
		case job.Purge:
			flags.StringVar(&s.olderThan, "older-than", "", "select finished jobs unchanged for this `DURATION`, such as 30d")
		case job.Repin:
			flags.StringArrayVar(&s.pins, "pin", nil, "a pin as `NAME=VALUE`; repeatable")
			s.namedPins = map[string]*string{
				"log_id":       flags.String("log-id", "", "the registry's log `ID`"),
				"registry_key": flags.String("registry-key", "", "the registry's public key, in `HEX`"),
				"witness_key":  flags.String("witness-key", "", "the witness's public key, in `HEX`"),
			}
		}
		commands = append(commands, command)
	}
	return commands
}

func (v *invocation) request(ctx context.Context, c *console.Console, a job.Action, s selection, ids []string) (r action.Request, err error) {
	r = action.Request{Action: a, Limit: int(min(s.limit, action.MaxPlan+1))}
	if r.Pins, err = s.readPins(); err != nil {
		return r, err
	}
	// An empty --where is more likely an unset shell variable than a wish to act on everything.
	switch filtered := len(s.where) > 0 || s.olderThan != ""; {
	case filtered && len(ids) > 0:
		return r, errIDsAndFilter
	case !filtered && len(ids) == 0, slices.ContainsFunc(s.where, func(part string) bool { return strings.TrimSpace(part) == "" }):
		return r, problem.BadInput("%s needs job ids, or --where with a filter", a).Then("for example --where state:held")
	}
	if r.Jobs, err = v.findAll(ctx, c, ids); err != nil {
		return r, err
	}
	if r.Filter, err = v.filter(c, s.where); err != nil || s.olderThan == "" {
		return r, err
	}
	var idle setting.Duration
	if err := idle.UnmarshalText([]byte(s.olderThan)); err != nil {
		return r, problem.BadInput("--older-than: %w", err)
	}
	if !slices.ContainsFunc(r.Filter, func(t query.Term) bool { return t.Field == query.State }) {
		r.Filter = r.Filter.WithStates(job.Done, job.Cancelled)
	}
	r.Filter = r.Filter.WithTime(query.Idle, query.AtLeast, time.Duration(idle))
	return r, nil
}

func (s selection) readPins() (job.Pins, error) {
	pins := job.Pins{}
	for name, value := range s.namedPins {
		if *value != "" {
			pins[name] = *value
		}
	}
	for _, pin := range s.pins {
		name, value, _ := strings.Cut(pin, "=")
		if name = strings.TrimSpace(name); name == "" || value == "" {
			return nil, problem.BadInput("--pin takes NAME=VALUE")
		}
		pins[name] = value
	}
	return pins, nil
}

func (v *invocation) pauses() []*cobra.Command {
	pause := func(a job.Action, short, long string) *cobra.Command {
		var scope action.Scope
		var answer consent
		command := v.onConsole(&cobra.Command{
			Use: string(a) + " TARGET", Short: short, Long: long, Args: cobra.MaximumNArgs(1),
			Example: "  indoubt " + string(a) + " sigstore --yes\n  indoubt " + string(a) + " base --wallet 0x5b38da6a --yes",
		}, func(ctx context.Context, c *console.Console, args []string) error {
			if (len(args) == 1) == (scope.Target != "") {
				return problem.BadInput("%s takes the name of one target", a).Then("`indoubt status` lists them")
			} else if len(args) == 1 {
				scope.Target = args[0]
			}
			plan, err := c.Plan(ctx, action.Request{Action: a, Scope: scope})
			if err != nil {
				return err
			}
			return v.carryOut(ctx, c, plan, answer)
		})
		command.Flags().StringVar(&scope.Target, "target", "", "the target's `NAME`, in place of the argument")
		command.Flags().StringVar(&scope.Wallet, "wallet", "", "only the wallet whose `ADDRESS` starts with this")
		answer.addFlags(command.Flags())
		return command
	}
	return []*cobra.Command{
		pause(job.Pause, "Stop a target or a wallet from starting new jobs", "Stop new sends on every worker. What is in flight goes on being reconciled."),
		pause(job.Resume, "Let a paused target or wallet send again", "Lift a pause, whether an operator or the engine set it."),
	}
}
