package cli

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/indoubt/indoubt/adapters/config"
	"github.com/indoubt/indoubt/adapters/export"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/tui/hook"
)

func (v *invocation) export() *cobra.Command {
	var where []string
	var out string
	var what hook.Selection
	command := v.onInstallation(&cobra.Command{
		Use:   "export [ID... | --where FILTER]",
		Short: "Write an incident bundle, or CSV",
		Long: `Write a Markdown report, the jobs, their audit trail and their raw evidence into
a new folder or .zip file, and print its path. With no ids and no filter it
takes every job. "indoubt verify" re-checks a bundle offline.`,
		Example: `  indoubt export --where 'target:anchor age<1d' --out incident.zip
  indoubt export --where state:dead --csv --out dead.csv`,
	}, func(ctx context.Context, c *console.Console, ids []string) (err error) {
		if len(ids) > 0 && len(where) > 0 {
			return errIDsAndFilter
		}
		jobs, err := v.findAll(ctx, c, ids)
		if err != nil {
			return err
		}
		for i := range jobs {
			what.Refs = append(what.Refs, jobs[i].Ref())
		}
		if what.Filter, err = v.filter(c, where); err != nil {
			return err
		}
		what.CSV = what.CSV || strings.HasSuffix(strings.ToLower(out), ".csv")
		path, err := v.exportTo(ctx, c, what, string(pathOf(out)))
		if err != nil {
			return err
		}
		return v.done(map[string]string{"path": path}, "%s", path)
	})
	flags := command.Flags()
	flags.StringArrayVar(&where, "where", nil, whereUsage)
	flags.StringVarP(&out, "out", "o", "", "write to `PATH`; by default, a new name in the current folder")
	flags.BoolVar(&what.CSV, "csv", false, "write only the jobs, as CSV")
	return command
}

// exportHere is the console's hook.Export.
func (v *invocation) exportHere(ctx context.Context, c *console.Console, what hook.Selection) (string, error) {
	return v.exportTo(ctx, c, what, "")
}

func (v *invocation) exportTo(ctx context.Context, c *console.Console, what hook.Selection, path string) (string, error) {
	if err := v.mayWrite("export"); err != nil {
		return "", err
	}
	now := time.Now().UTC().Format("20060102-150405")
	if what.CSV {
		path = config.Resolve(cmp.Or(path, "jobs-"+now+".csv"), "")
		return path, writeCSV(ctx, c, what, path)
	}
	var refs []job.Ref
	err := eachSelected(ctx, c, what, func(j *job.Job) error {
		if refs = append(refs, j.Ref()); len(refs) > export.MaxJobs {
			return problem.BadInput("a bundle takes at most %s", text.Count(export.MaxJobs, "job")).Then("narrow the filter, or export CSV")
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	path = config.Resolve(cmp.Or(path, "incident-"+now), "")
	return path, export.WriteBundle(ctx, c, refs, path)
}

func writeCSV(ctx context.Context, c *console.Console, what hook.Selection, path string) error {
	file, err := export.Create(path)
	if err != nil {
		return err
	}
	sheet := export.NewCSV(file)
	if err := cmp.Or(eachSelected(ctx, c, what, sheet.Write), sheet.Flush(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// eachSelected fails if any queue does, since an export with a gap would pass for a whole one.
func eachSelected(ctx context.Context, c *console.Console, what hook.Selection, visit func(*job.Job) error) error {
	filters, named := []query.Filter{what.Filter}, map[job.Ref]bool{}
	if len(what.Refs) > 0 {
		ids := map[string][]string{}
		for _, ref := range what.Refs {
			ids[ref.Queue], named[ref] = append(ids[ref.Queue], string(ref.ID)), true
		}
		filters = nil
		for _, queue := range slices.Sorted(maps.Keys(ids)) {
			for some := range slices.Chunk(ids[queue], 100) {
				filters = append(filters, query.Filter{}.With(query.Queue, queue).With(query.ID, some...))
			}
		}
	}
	for _, filter := range filters {
		for j, err := range c.Each(ctx, filter, query.Order{}) {
			if err == nil && (len(named) == 0 || named[j.Ref()]) { // a filter matches ids by their start
				err = visit(j)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
