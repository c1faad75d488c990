package cli

import (
	"context"
	"errors"
	"math"

	"github.com/spf13/cobra"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

func (v *invocation) reverify() *cobra.Command {
	var offline, all bool
	command := v.onConsole(&cobra.Command{
		Use:   "reverify",
		Short: "Take a fresh look at jobs that are said to have landed",
		Long: `Run the periodic verification now: check a sample of the done jobs of Rekor and
local targets against their logs. Each failure becomes a finding, and makes the
exit status 1.`,
		Example: `  indoubt reverify
  indoubt reverify --all --offline`,
		Args: cobra.NoArgs,
	}, func(ctx context.Context, c *console.Console, _ []string) error {
		policy := c.Verification()
		policy.Scope = v.scope()
		if policy.Offline = policy.Offline || offline; all {
			policy.SampleRate, policy.MaxEntries, policy.Lookback = 1, math.MaxInt, 0
		}
		report, err := c.Reverify(ctx, policy)
		if report.Started.IsZero() {
			return err
		}
		report.Failures = append([]job.Finding{}, report.Failures...)
		errs := []error{err, v.done(report, "Of %s eligible: %s verified, %s failed, %s skipped.",
			text.Count(report.Eligible, "job"), text.Number(report.Verified), text.Number(len(report.Failures)), text.Number(report.Skipped))}
		for _, failure := range report.Failures[:min(len(report.Failures), shownJobs)] {
			errs = append(errs, problem.Refused("job %s in %s: %s", failure.Job.ID, failure.Job.Queue, failure.Summary))
		}
		if report.Unreachable > 0 {
			errs = append(errs, problem.Unreachable("the target did not answer for %s", text.Count(report.Unreachable, "job")).Then("try again, or give --offline"))
		}
		return errors.Join(errs...)
	})
	command.Flags().BoolVar(&offline, "offline", false, "use stored proofs only, and contact no target")
	command.Flags().BoolVar(&all, "all", false, "check every done job, not a sample")
	return command
}
