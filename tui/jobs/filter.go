package jobs

import (
	"context"
	"slices"
	"strings"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/core/watch"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/hook"
	"github.com/indoubt/indoubt/tui/ui"
)

// FilterBinding asks for a filter, and lists its jobs.
func FilterBinding(s *ui.Session) ui.Binding {
	return ui.Bind("/", "filter", "list the jobs that match a filter", func() {
		askFilter(s, nil, func(filter query.Filter) { s.Push(NewList(s, filter)) })
	})
}

// askFilter prompts for a filter, starting from the one in force.
func askFilter(s *ui.Session, current query.Filter, then func(query.Filter)) {
	value := current.String()
	if value != "" {
		value += " "
	}
	s.Ask(ui.Prompt{
		Title: "Filter", Help: `For example: state:held,dead age>1h -target:mirror "timed out"`,
		Value: value, History: s.Filters,
		Choices: func(typed string) []ui.Choice { return complete(s.Snapshot, typed) },
		Submit: func(typed string) error {
			filter, err := s.Console.ParseFilter(typed)
			if err != nil {
				return err
			}
			if entered := filter.String(); entered != "" {
				remember(s, entered)
			}
			then(filter)
			return nil
		},
	})
}

func remember(s *ui.Session, filter string) {
	s.Filters = hook.WithFilter(s.Filters, filter)
	if kept := s.KeptFilters; kept != nil {
		s.Write(func(context.Context, *console.Console) (struct{}, error) { return struct{}{}, kept.Keep(filter) }, func(_ struct{}, err error) {
			if err != nil {
				s.Say(themes.Warning, "The filter is not kept for the next session: "+text.Error(err))
			}
		})
	}
}

var fieldHelp = map[query.Field]string{
	query.State: "where the job stands", query.Blocker: "the code of what stops it", query.Cause: "its cause, as on the first screen",
	query.Source: "its source's own word for the state", query.Proof: "what our last check concluded",
	query.ID: "starts with", query.Key: "its effect key starts with", query.Ref: "any id, key or hash starts with", query.Error: "contains",
	query.Age: "since it was made: age>1h", query.Idle: "since it last changed: idle>10m", query.Due: "until its next try: due<5m", query.Attempts: "attempts>=3",
}

// complete suggests ends for the last word: the name of a field, or else one of its values.
func complete(snapshot *watch.Snapshot, typed string) (choices []ui.Choice) {
	word := strings.TrimPrefix(typed[strings.LastIndexByte(typed, ' ')+1:], "-")
	name, values, hasValue := strings.Cut(word, ":")
	if !hasValue {
		for _, field := range query.Fields {
			head := string(field) + string(query.Is)
			if field.Numeric() {
				head = string(field) + string(query.More)
			}
			if strings.HasPrefix(string(field), strings.ToLower(word)) {
				choices = append(choices, ui.Choice{Label: head, Note: fieldHelp[field], Text: strings.TrimSuffix(typed, word) + head})
			}
		}
		return choices
	}
	field, started := query.Field(strings.ToLower(name)), values[strings.LastIndexByte(values, ',')+1:]
	for _, value := range knownValues(snapshot, field) {
		if strings.HasPrefix(strings.ToLower(value), strings.ToLower(started)) {
			quoted := strings.TrimPrefix(query.Filter{}.With(field, value).String(), string(field)+string(query.Is))
			choices = append(choices, ui.Choice{Label: value, Text: strings.TrimSuffix(typed, started) + quoted + " "})
		}
	}
	return choices
}

func knownValues(snapshot *watch.Snapshot, field query.Field) []string {
	values := query.Choices(field)
	for _, q := range snapshot.Queues {
		for _, group := range append([]job.Group{{}}, q.Groups...) {
			known := map[query.Field]string{query.Queue: q.Name, query.Target: group.Target, query.Blocker: string(group.Code), query.Cause: group.Cause}
			if value := known[field]; value != "" && !slices.Contains(values, value) {
				values = append(values, value)
			}
		}
	}
	return values
}

// AskJump prompts for the name of a job, and opens it.
func AskJump(s *ui.Session) {
	s.Ask(ui.Prompt{Title: "Jump to a job", Help: "Its id, key, digest, UUID or transaction hash, or the start of one.", Submit: func(name string) error {
		Jump(s, name)
		return nil
	}})
}

// Jump opens the one job that the name fits, unless the operator has moved on by then.
func Jump(s *ui.Session, name string) {
	from := s.Top()
	s.Read(func(ctx context.Context, c *console.Console) (job.Job, error) { return c.Find(ctx, nil, name) }, func(found job.Job, err error) {
		switch {
		case s.Top() != from || s.Prompt != nil:
		case err != nil:
			s.Report(err, "")
		default:
			s.Visit(found.Ref())
		}
	})
}
