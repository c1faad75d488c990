package boards

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/ui"
)

const auditPage = 50

// audit pages back through the trail. Since entries never change, a refresh reads only those that are new.
type audit struct {
	s            *ui.Session
	list         ui.List[auditRow]
	newer, older ui.Loader[[]auditRow]
}

// auditRow is an entry without its plan and outcomes, which can run to megabytes.
type auditRow struct {
	action.Entry
	about string
}

// NewAudit shows the audit trail, newest first.
func NewAudit(s *ui.Session) ui.Screen {
	return &audit{s: s, list: ui.List[auditRow]{Same: func(a, b *auditRow) bool { return a.Seq == b.Seq }}}
}

func (*audit) Title() string { return "audit" }

func readAudit(q port.AuditQuery) ui.Work[[]auditRow] {
	return func(ctx context.Context, c *console.Console) ([]auditRow, error) {
		q.Limit = auditPage
		entries, err := c.Audit(ctx, q)
		rows := make([]auditRow, len(entries))
		for i, entry := range entries {
			rows[i] = auditRow{entry, subject(&entry)}
			rows[i].Plan, rows[i].Outcomes = nil, nil
		}
		return rows, err
	}
}

// subject names the one job that an entry is about, if there is only one.
func subject(e *action.Entry) string {
	switch {
	case len(e.Outcomes) == 1:
		return e.Outcomes[0].ID.Short()
	case e.Plan != nil && len(e.Plan.Items) == 1:
		return e.Plan.Items[0].ID.Short()
	}
	return e.Job.ID.Short()
}

func (a *audit) Refresh() {
	if len(a.list.Items()) == 0 {
		a.newer.Load(a.s, readAudit(port.AuditQuery{NewestFirst: true}), func() { a.list.Update(a.newer.Value) })
		return
	}
	a.newer.Load(a.s, readAudit(port.AuditQuery{After: a.list.Items()[0].Seq}), func() {
		slices.Reverse(a.newer.Value)
		a.list.Update(slices.Concat(a.newer.Value, a.list.Items()))
	})
}

func (a *audit) move(by int) {
	a.list.Move(by)
	if rows := a.list.Items(); len(rows) > 0 && a.list.Index() >= len(rows)-auditPage/2 && rows[len(rows)-1].Seq > 1 {
		a.older.Load(a.s, readAudit(port.AuditQuery{After: rows[len(rows)-1].Seq, NewestFirst: true}), func() {
			a.list.Update(slices.Concat(a.list.Items(), a.older.Value))
		})
	}
}

func (a *audit) Bindings() []ui.Binding {
	chosen := a.list.Selected()
	return append(ui.Movement(a.list.Height(), a.move),
		ui.Open("open", "show the entry with its plan and outcomes", func() { a.open(chosen.Seq) }).Unless(chosen == nil, "The trail is empty."),
		ui.Bind("v", "verify", "check the trail's hash chain", a.verify))
}

func (a *audit) verify() {
	a.s.Read(func(ctx context.Context, c *console.Console) (action.TrailHead, error) { return c.VerifyAudit(ctx, "") },
		func(head action.TrailHead, err error) {
			a.s.Report(err, fmt.Sprintf("The chain is intact up to entry %d. Its head is %s", head.Entries, head.Hash))
		})
}

func (a *audit) open(seq int64) {
	a.s.Read(func(ctx context.Context, c *console.Console) ([]action.Entry, error) {
		return c.Audit(ctx, port.AuditQuery{After: seq - 1, Limit: 1})
	}, func(entries []action.Entry, err error) {
		if len(entries) == 0 {
			a.s.Report(err, "")
		} else if a.s.Top() == ui.Screen(a) {
			a.s.Show("entry", func(d *ui.Doc) { writeEntry(d, &entries[0]) })
		}
	})
}

func (a *audit) View(width, height int) []ui.Line {
	b := board[auditRow]{
		head: ui.Headed(ui.Strong("Audit trail"), ui.Muted("newest first"), width),
		columns: []ui.Column{
			{Title: "#", Width: ui.Widest(a.list.Items(), 1, 10, func(r *auditRow) string { return strconv.FormatInt(r.Seq, 10) }), Right: true},
			{Title: "TIME", Width: 20, From: 110}, {Title: "AGE", Width: 3, Right: true},
			{Title: "WHO", Width: ui.Widest(a.list.Items(), 3, 14, func(r *auditRow) string { return r.Actor.Name })},
			{Title: "ACTION", Width: 9}, {Title: "PHASE", Width: 8}, {Title: "WHAT", Grow: true},
		},
		cells: func(r *auditRow) []ui.Line {
			return []ui.Line{
				ui.Muted(strconv.FormatInt(r.Seq, 10)), ui.Muted(ui.Clock(r.At)), ui.Text(ui.Age(a.s.Now(), r.At)), ui.Text(r.Actor.Name),
				ui.Strong(string(r.Action)), ui.Muted(string(r.Phase)), ui.Spaced(2, ui.Text(text.Join(": ", r.about, r.Summary)), ui.Muted(r.Reason)),
			}
		},
		explain: func(d *ui.Doc, r *auditRow) { d.Fields(entryFields(&r.Entry)) },
	}
	if a.newer.Explain(&b.head, a.s.Now()); a.newer.Loaded() {
		b.empty = "No operator has acted yet."
	}
	b.head.Fail(a.older.Err)
	return b.draw(&a.list, height)
}

func entryFields(e *action.Entry) job.Fields {
	return job.Fields{}.With("when", ui.Clock(e.At)).With("who", text.Join(", ", e.Actor.Name, string(e.Actor.Role), e.Actor.Fingerprint)).
		With("run", e.Run).With("reason", e.Reason).With("allowed", strings.Join(e.Allowed, ", "))
}

func writeEntry(d *ui.Doc, e *action.Entry) {
	const mostJobs = 2000
	d.Section(fmt.Sprintf("Entry %d: %s, %s", e.Seq, e.Action, e.Phase))
	d.Fields(entryFields(e).With("summary", e.Summary).With("job", text.Join(" in ", string(e.Job.ID), e.Job.Queue)).With("hash", e.Hash))
	named := func(ref job.Ref, word ui.Line) ui.Line {
		return ui.Join(ui.Text(ref.ID.Short()).Fit(10), ui.Muted(ref.Queue).Fit(11), word.Fit(12))
	}
	listed := len(e.Outcomes)
	if e.Plan != nil {
		d.Section("Plan")
		d.Fields(job.Fields{}.With("tier", string(e.Plan.Tier)).With("filter", e.Plan.Filter))
		for _, item := range e.Plan.Items[:min(len(e.Plan.Items), mostJobs)] {
			d.Hang(named(item.Ref, ui.State(item.State)), themes.Muted, cmp.Or(item.Refusal, item.Caveat, "applies"))
		}
		listed = len(e.Plan.Items)
	}
	for i, outcome := range e.Outcomes[:min(len(e.Outcomes), mostJobs)] {
		if i == 0 {
			d.Section("Outcomes")
		}
		d.Hang(named(outcome.Ref, ui.Outcome(&outcome.Outcome)), themes.Muted, cmp.Or(outcome.Note, "-"))
	}
	if listed > mostJobs {
		d.Say(themes.Muted, "and "+text.Number(listed-mostJobs)+" more: `indoubt audit --json` has them all")
	}
}
