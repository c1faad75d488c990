// Package act guides an action from its preview, through confirmation, to its result.
// The rules are core's; this package makes sure that what is confirmed was seen, and meant.
package act

import (
	"context"
	"slices"
	"strings"

	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/hook"
	"github.com/indoubt/indoubt/tui/ui"
)

// Selection is what an action is about: Jobs, or else all that Filter matches.
type Selection struct {
	Label  string
	Jobs   []job.Job
	Filter query.Filter
	// Lone says that Filter was seen to match just one job.
	Lone bool
	// Spent, if it is set, is called once an action has been applied to the selection.
	Spent func()
}

// One selects a single job.
func One(j *job.Job) *Selection { return &Selection{Jobs: []job.Job{*j}} }

var meanings = map[job.Action]struct{ key, help string }{
	job.Readback: {"b", "ask for proof of what happened; it sends nothing"},
	job.Requeue:  {"r", "have it sent again"},
	job.Cancel:   {"c", "withdraw it before it has an effect"},
	job.ClearJob: {"x", "archive it and give up on it"},
	job.Purge:    {"D", "delete finished jobs"},
	job.Bump:     {"B", "sign the same transaction with higher fees"},
	job.Repin:    {"K", "authorise new verification keys"},
}

// Key returns the key that starts an action on jobs.
func Key(a job.Action) string { return meanings[a].key }

// Help says what an action on jobs is for.
func Help(a job.Action) string { return meanings[a].help }

// Bindings offers every action on a selection. If there is none, each is refused for the reason given.
func Bindings(s *ui.Session, on *Selection, whyNone string) []ui.Binding {
	var offers []job.Offer
	if on != nil && len(on.Jobs) == 1 {
		offers = s.Console.Offers(&on.Jobs[0])
	}
	var bindings []ui.Binding
	for i, a := range job.Actions {
		b := ui.Bind(Key(a), string(a), Help(a), func() { start(s, a, *on) }).Unless(on == nil, whyNone)
		if offers != nil {
			b = b.Refused(offers[i].Refusal)
		} else {
			// The least that the action can need; the plan refuses job by job.
			b = b.Refused(s.Console.Forbids(a.TierFor(job.Dead))).Quiet()
		}
		b.Hint = b.Hint || a == job.Readback || a == job.Requeue
		bindings = append(bindings, b)
	}
	for _, b := range []ui.Binding{
		ui.Bind("e", "export", "write an incident bundle: report, jobs, audit and evidence", func() { export(s, on, false) }),
		ui.Bind("E", "csv", "write the jobs as CSV", func() { export(s, on, true) }),
	} {
		bindings = append(bindings, b.Quiet().Unless(on == nil, whyNone).Unless(s.Export == nil, "A remote operator cannot write files on the server."))
	}
	return bindings
}

func start(s *ui.Session, a job.Action, on Selection) {
	on.Jobs = slices.Clone(on.Jobs) // a command will read them, while the list may still refresh its own
	switch {
	case a == job.Repin:
		s.Push(newPinForm(s, on))
	case a == job.ClearJob && len(on.Jobs) == 1 && on.Jobs[0].State == job.Held:
		s.Push(&inspection{s: s, ref: on.Jobs[0].Ref(), spent: on.Spent})
	case a == job.ClearJob && on.Lone: // a held job is cleared only by name
		from := s.Top()
		s.Read(on.sample, func(only *console.Detail, err error) {
			if only == nil {
				s.Report(err, "No job matches any more.")
			} else if s.Top() == from && s.Prompt == nil {
				start(s, a, *One(&only.Job))
			}
		})
	default:
		s.Push(newPreview(s, on, action.Request{Action: a}))
	}
}

// Switch offers to pause a target or a wallet, and to resume it. If scope is empty, both are refused for the reason given.
func Switch(s *ui.Session, scope action.Scope, paused bool, whyNone string) []ui.Binding {
	bind := func(key string, a job.Action, help string) ui.Binding {
		return ui.Bind(key, string(a), help, func() { s.Push(newPreview(s, Selection{}, action.Request{Action: a, Scope: scope})) }).
			Unless(scope == action.Scope{}, whyNone).Refused(s.Console.Forbids(job.Routine))
	}
	return []ui.Binding{
		bind("P", job.Pause, "stop it from starting new jobs").Unless(paused, "It is already paused."),
		bind("R", job.Resume, "let it send again").Unless(!paused, "It is not paused."),
	}
}

// Recall previews what is left of a run, to continue or to approve it.
func Recall(s *ui.Session, runID string) ui.Screen { return &preview{s: s, runID: runID} }

func export(s *ui.Session, on *Selection, csv bool) {
	what, write := hook.Selection{Filter: on.Filter, CSV: csv}, s.Export
	for i := range on.Jobs {
		what.Refs = append(what.Refs, on.Jobs[i].Ref())
	}
	s.Say(themes.Accent, "Exporting...")
	s.Write(func(ctx context.Context, c *console.Console) (string, error) { return write(ctx, c, what) },
		func(path string, err error) { s.Report(err, "Exported to "+path) })
}

// sample reads the first job of a selection in full. It is nil if there is none.
func (on Selection) sample(ctx context.Context, c *console.Console) (*console.Detail, error) {
	if len(on.Jobs) > 0 {
		return c.Detail(ctx, on.Jobs[0].Ref())
	}
	page, err := c.Page(ctx, on.Filter, query.Order{}, nil, 1)
	if err != nil || len(page.Rows) == 0 {
		return nil, page.Err()
	}
	return c.Detail(ctx, page.Rows[0].Ref())
}

// heading starts every dialog of an action, and carries the production banner.
func heading(s *ui.Session, title string, aside ui.Line, width int) []ui.Line {
	lines := []ui.Line{ui.Rule(ui.Strong(title), aside, width)}
	if info := s.Console.Info(); info.Production {
		banner := ui.Text(" " + text.Join(": ", "PRODUCTION", info.Name)).Fit(width - 2).As(themes.Banner)
		lines = slices.Insert(lines, 0, ui.Join(ui.Gap(1), banner))
	}
	return lines
}

func capital(a job.Action) string {
	if a == "" {
		return ""
	}
	return strings.ToUpper(string(a[:1])) + string(a[1:])
}
