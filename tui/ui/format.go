package ui

import (
	"cmp"
	"fmt"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/core/watch"
	"github.com/indoubt/indoubt/themes"
)

// Signed writes a change, with its sign.
func Signed(n int) string {
	if n > 0 {
		return "+" + text.Number(n)
	}
	return text.Number(n)
}

// Age is the time since t in its largest unit, or "?" if t is unknown.
func Age(now, t time.Time) string {
	if t.IsZero() {
		return "?"
	}
	return watch.Span(now.Sub(t))
}

// Clock writes a time in UTC.
func Clock(t time.Time) string {
	if t.IsZero() {
		return "time unknown"
	}
	return t.UTC().Format("2006-01-02 15:04:05Z")
}

// When writes a time with its distance from now, or "" if it is unknown.
func When(now, t time.Time) string {
	switch {
	case t.IsZero():
		return ""
	case t.Sub(now) > time.Second:
		return fmt.Sprintf("%s (in %s)", Clock(t), watch.Span(t.Sub(now)))
	}
	return fmt.Sprintf("%s (%s ago)", Clock(t), Age(now, t))
}

var stateRoles = map[job.State]themes.Role{
	job.Held: themes.Held, job.Dead: themes.Danger, job.Retrying: themes.Warning, job.Done: themes.Good,
	job.Sending: themes.Accent, job.Confirming: themes.Accent, job.Cancelled: themes.Muted, job.Abandoned: themes.Stale,
}

// State is a state's name in its style.
func State(s job.State) Line { return In(stateRoles[s], string(s)) }

var resultRoles = map[job.Result]themes.Role{
	job.Applied: themes.Good, job.Skipped: themes.Good, job.Unresolved: themes.Held,
	job.Changed: themes.Warning, job.Refused: themes.Warning, job.Unknown: themes.Danger,
}

// Outcome names what became of a job: for a readback, what it proved.
func Outcome(o *job.Outcome) Line {
	switch o.Proof {
	case job.Landed:
		return In(themes.Good, "landed")
	case job.NoEffect:
		return In(themes.Accent, "no effect")
	default:
		return In(resultRoles[o.Result], o.Result.Word())
	}
}

// RunRole is the style of a run, which needs an operator unless it is running.
func RunRole(run *job.Run) themes.Role {
	if run.Status == job.Running {
		return themes.Accent
	}
	return themes.Warning
}

// Trouble says why a stale queue cannot be read.
func Trouble(q *watch.Queue) string { return cmp.Or(q.Error, "it is not answering") }

var categories = map[job.Category]string{
	job.ProviderProblem: "provider problem",
	job.MissingEvidence: "missing evidence",
	job.OperationLimit:  "limit of the operation",
	job.NeedsDecision:   "needs a decision",
}

// Category says which kind of help a blocker needs.
func Category(c job.Category) string { return categories[c] }

// Health says how a target is doing, and whether all is well with it.
func Health(t *watch.Target, now time.Time) (health Line, fine bool) {
	var troubles []Line
	switch {
	case t.ProbedAt.IsZero():
		health = Muted("not probed")
	case t.Reachable:
		health = Join(In(themes.Good, "ok "), Muted(fmt.Sprintf("%dms", max(t.Latency.Milliseconds(), 1))))
	default:
		troubles = append(troubles, In(themes.Danger, "unreachable "+Age(now, t.DownSince)))
	}
	if t.Breaker != "" && t.Breaker != port.Closed {
		troubles = append(troubles, In(themes.Warning, "breaker "+string(t.Breaker)))
	}
	if t.SendError != "" {
		troubles = append(troubles, In(themes.Warning, "cannot send"))
	}
	if t.Paused {
		troubles = append(troubles, In(themes.Warning, "PAUSED"))
	}
	return Spaced(1, health, Spaced(1, troubles...)), len(troubles) == 0
}

// Hint is a key with what it does.
func Hint(key, label string) Line { return Join(In(themes.Accent, key), Text(" "+label)) }
