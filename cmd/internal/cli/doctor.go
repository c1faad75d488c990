package cli

import (
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
)

// examineTimeout keeps a part that hangs from hiding the others.
const examineTimeout = 20 * time.Second

func (v *invocation) doctor() *cobra.Command {
	return v.onInstallation(&cobra.Command{
		Use:   "doctor",
		Short: "Check the store, every queue and every target, and say how to fix each",
		Long: `Check every part's settings, keys, grants, chain id and clock, without writing
to any queue or target. The exit status is 1 if a check fails.`,
		Example: "  indoubt doctor",
		Args:    cobra.NoArgs,
	}, func(ctx context.Context, c *console.Console, _ []string) error {
		ctx, cancel := context.WithTimeout(ctx, examineTimeout)
		defer cancel()
		parts := keep(append([]console.Examination{v.examineConfig()}, c.Examine(ctx)...), func(e console.Examination) bool {
			name, isQueue := strings.CutPrefix(e.Part, "queue ")
			return !isQueue || v.inScope(name)
		})
		var failed []string
		for i, part := range parts {
			if slices.ContainsFunc(part.Checks, isFailure) {
				failed = append(failed, part.Part)
			}
			if v.json {
				_ = v.out.object(part) // the error stays with the printer
				continue
			}
			if i > 0 {
				v.out.line("")
			}
			v.out.line("%s", part.Part)
			v.out.checks(part.Checks)
		}
		if len(failed) > 0 {
			return problem.Refused("checks failed for %s", strings.Join(failed, ", "))
		}
		return nil
	})
}

func isFailure(c job.Check) bool { return c.Status == job.Failed }

func (v *invocation) examineConfig() console.Examination {
	file := v.installation.Config
	found := job.Check{Name: "file", Status: job.Passed, Detail: file.Path()}
	if _, err := os.Stat(file.Path()); err != nil {
		found.Detail = "none, so the defaults apply; `indoubt init` writes " + file.Path()
	}
	return console.Examination{Part: "configuration", Checks: []job.Check{found, {Name: "home", Status: job.Passed, Detail: string(file.Home)}}}
}
