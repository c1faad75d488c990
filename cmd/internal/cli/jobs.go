package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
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
)

const whereUsage = "select the jobs that match `FILTER`"

func (v *invocation) jobs() *cobra.Command {
	var (
		where    []string
		sort     string
		limit    uint
		csv, ids bool
	)
	command := v.onConsole(&cobra.Command{
		Use:   "jobs",
		Short: "List the jobs that match a filter",
		Long: `List every job that matches, oldest first. A filter is a list of terms, all of
which must hold: FIELD:VALUE[,VALUE], a comparison such as age>1h, or free text.
A leading "-" negates a term. The fields are:

` + wrapWords(query.Fields),
		Example: `  indoubt jobs --where 'state:held tenant:acme age>1h -target:mirror'
  indoubt jobs --sort -updated --limit 20
  indoubt jobs --where state:dead --json`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return errors.New("a filter goes after --where, in quotes if it has spaces")
			}
			return nil
		},
	}, func(ctx context.Context, c *console.Console, _ []string) error {
		filter, err := v.filter(c, where)
		order, orderErr := parseOrder(sort)
		if err = cmp.Or(err, orderErr); err != nil {
			return err
		}
		write, finish := v.jobWriter(csv, ids, c.Now())
		listed := 0
		var unread []error
		for j, err := range c.First(ctx, int(min(cmp.Or(limit, math.MaxInt), math.MaxInt)), filter, order) {
			if err != nil {
				unread = append(unread, err)
			} else if err := write(j); err != nil {
				return err
			} else if listed++; v.out.pipe.closed {
				break
			}
		}
		switch {
		case listed > 0, unread == nil && (v.json || csv || ids):
			unread = append(unread, finish())
		case unread == nil:
			v.say("No jobs match.")
		}
		return errors.Join(unread...)
	})
	flags := command.Flags()
	flags.StringArrayVar(&where, "where", nil, whereUsage)
	flags.StringVar(&sort, "sort", "created", "sort by `KEY`, or by -KEY for the reverse")
	flags.UintVar(&limit, "limit", 0, "list at most `N` jobs")
	flags.BoolVar(&csv, "csv", false, "print CSV, with formula-like text made inert")
	flags.BoolVar(&ids, "ids", false, "print only the ids, one a line")
	command.PreRunE = func(*cobra.Command, []string) error {
		if csv && ids || (csv || ids) && v.json {
			return problem.BadInput("give one of --json, --csv and --ids")
		}
		return nil
	}
	return command
}

func wrapWords(fields []query.Field) string {
	var lines []string
	for _, field := range fields {
		if len(lines) == 0 || len(lines[len(lines)-1])+len(field) > 76 {
			lines = append(lines, " ")
		}
		lines[len(lines)-1] += " " + string(field)
	}
	return strings.Join(lines, "\n")
}

func parseOrder(spelling string) (query.Order, error) {
	name, reverse := strings.CutPrefix(strings.ToLower(strings.TrimSpace(spelling)), "-")
	var names []string
	for _, key := range query.SortKeys {
		if names = append(names, key.String()); key.String() == name {
			return query.Order{By: key, Reverse: reverse}, nil
		}
	}
	return query.Order{}, problem.BadInput("jobs cannot be sorted by %q", name).Then("%s", config.Suggest(name, names))
}

func (v *invocation) jobWriter(csv, ids bool, now time.Time) (write func(*job.Job) error, finish func() error) {
	switch {
	case ids:
		return func(j *job.Job) error { v.out.line("%s", j.ID); return nil }, v.out.Flush
	case v.json:
		return func(j *job.Job) error { return v.out.object(j) }, v.out.Flush
	case csv:
		sheet := export.NewCSV(v.out)
		return sheet.Write, sheet.Flush
	}
	t := v.out.table("", "ID", "QUEUE", "STATE", "TARGET", ">TRIES", ">AGE", "LABEL", "WHY")
	write = func(j *job.Job) error {
		why := text.Join(": ", string(j.BlockerCode()), text.Cut(j.Error, 100))
		t.row(string(j.ID), j.Queue, stateOf(j), j.Target, tries(j), age(j.Created, now), text.Cut(j.Label, 40), why)
		return nil
	}
	return write, func() error { t.flush(); return v.out.Flush() }
}

// stateOf adds the source's own word, and marks a "done" that is only the source's claim.
func stateOf(j *job.Job) string {
	var remark string
	if j.SourceState != string(j.State) {
		remark = j.SourceState
	}
	if j.State == job.Done && !j.Verdict.Is(job.Landed) {
		remark = text.Join(" as ", "claimed", remark)
	}
	if remark != "" {
		return fmt.Sprintf("%s (%s)", j.State, remark)
	}
	return string(j.State)
}

func tries(j *job.Job) string {
	if j.MaxAttempts == 0 {
		return strconv.Itoa(j.Attempts)
	}
	return strconv.Itoa(j.Attempts) + "/" + strconv.Itoa(j.MaxAttempts)
}
