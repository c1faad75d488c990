package export

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
)

// describedJobs is how many jobs the report describes one by one. Its tables count them all.
const describedJobs = 200

// report is a bundle's Markdown. Every value goes through literal, so no outside text becomes markup.
type report struct {
	info     console.Info
	at       time.Time
	head     action.TrailHead
	vanished []job.Ref

	total         int
	groups        map[group]int
	jobs, actions bytes.Buffer
}

type group struct {
	queue string
	job.GroupKey
	proof job.Conclusion
}

func newReport(info console.Info, now time.Time) *report {
	return &report{info: info, at: now, groups: map[group]int{}}
}

// literal makes text a code span, the one place where Markdown obeys nothing: no link, image, HTML or mention.
func literal(s string) string {
	if s = text.Line(s); strings.TrimSpace(s) == "" {
		return ""
	}
	fence := "`"
	for strings.Contains(s, fence) {
		fence += "`"
	}
	if fence != "`" {
		s = " " + s + " "
	}
	return fence + s + fence
}

// row escapes the bars that would end a cell even within a code span. Renderers
// disagree about a backslash before one, so such a pair is kept apart.
func row(w *bytes.Buffer, cells ...string) {
	for _, cell := range cells {
		fmt.Fprintf(w, "| %s ", strings.NewReplacer(`\|`, `\ \|`, "|", `\|`).Replace(literal(cell)))
	}
	w.WriteString("|\n")
}

func tableHead(w *bytes.Buffer, headings ...string) {
	fmt.Fprintf(w, "\n| %s |\n|%s\n", strings.Join(headings, " | "), strings.Repeat("---|", len(headings)))
}

func item(w *bytes.Buffer, name, value string) {
	if value = literal(value); value != "" {
		fmt.Fprintf(w, "- %s: %s\n", name, value)
	}
}

func (r *report) addJob(j *bundledJob) {
	r.groups[group{j.Queue, j.GroupKey(), j.Proof.Conclusion}]++
	if r.total++; r.total > describedJobs {
		return
	}
	w := &r.jobs
	fmt.Fprintf(w, "\n### %s in %s\n\n", literal(string(j.ID)), literal(j.Queue))
	item(w, "State", string(j.State))
	item(w, "The source's word", j.SourceState)
	item(w, "Label", j.Label)
	item(w, "Target", j.Target)
	item(w, "Tenant", j.Tenant)
	item(w, "Error", j.Error)
	if b := j.Blocker; b != nil {
		item(w, "Blocker", string(b.Code)+": "+b.Summary)
		item(w, "Next step", b.Next)
	}
	item(w, "Proof", string(j.Proof.Conclusion)+": "+j.Proof.Summary)
	for _, limit := range j.Proof.Limits {
		item(w, "It does not establish", limit)
	}
	for _, note := range j.Notes {
		item(w, "Note", note.By+": "+note.Text)
	}
	for _, e := range j.Evidence {
		item(w, "Evidence", e.File)
	}
	if len(j.Proof.Checks) > 0 {
		tableHead(w, "Check", "Result", "Detail")
	}
	for _, check := range j.Proof.Checks {
		row(w, check.Name, string(check.Status), check.Detail)
	}
	if len(j.Timeline) > 0 {
		tableHead(w, "Time", "Event", "Detail")
	}
	for _, event := range j.Timeline {
		row(w, stamp(event.At), event.Title, event.Detail)
	}
}

func (r *report) addEntry(e *action.Entry) {
	if e.Phase == action.PhaseOutcomes {
		return // the run's end sums them up
	}
	if r.actions.Len() == 0 {
		tableHead(&r.actions, "Time", "Operator", "Action", "Phase", "Summary", "Reason")
	}
	row(&r.actions, stamp(e.At), e.Actor.Name, string(e.Action), string(e.Phase), e.Summary, e.Reason)
}

func (r *report) render() []byte {
	w := new(bytes.Buffer)
	w.WriteString("# Incident report\n\n")
	item(w, "Installation", r.info.Name)
	item(w, "Exported", stamp(r.at))
	item(w, "By", r.info.Actor.Name)
	item(w, "Jobs", strconv.Itoa(r.total))
	item(w, "Head of the audit trail", r.head.Hash)
	for _, ref := range r.vanished {
		item(w, "Left its queue during the export", string(ref.ID))
	}
	w.WriteString("\nThis report is the exporter's word. Check its proofs against keys of your own with `indoubt verify`.\n\n## Summary\n")
	tableHead(w, "Jobs", "Queue", "State", "Target", "Blocker", "Cause", "Proof")
	for _, g := range slices.SortedFunc(maps.Keys(r.groups), func(a, b group) int {
		return cmp.Or(r.groups[b]-r.groups[a], strings.Compare(fmt.Sprint(a), fmt.Sprint(b)))
	}) {
		row(w, strconv.Itoa(r.groups[g]), g.queue, string(g.State), g.Target, string(g.Code), g.Cause, string(g.proof))
	}
	fmt.Fprintf(w, "\n## What operators did\n%s\n## Jobs\n%s", cmp.Or(r.actions.String(), "\nNothing.\n"), &r.jobs)
	if r.total > describedJobs {
		fmt.Fprintf(w, "\nThe other %s jobs are in `%s`.\n", text.Number(r.total-describedJobs), jobsFile)
	}
	return w.Bytes()
}
