package jobs

import (
	"iter"
	"slices"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/queues"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/tui/ui"
)

// maxRange is the most jobs that one range may mark.
const maxRange = 10_000

// marks are the jobs that the operator has picked, as they were last seen; or else all that match.
type marks struct {
	jobs    []job.Job
	index   map[job.Ref]int
	last    job.Ref // where a range starts
	all     bool
	reading ui.Loader[span]
}

func (m *marks) any() bool { return m.all || len(m.jobs) > 0 }

func (m *marks) has(ref job.Ref) bool {
	_, marked := m.index[ref]
	return marked || m.all
}

func (m *marks) clear() {
	m.reading.Reset()
	*m = marks{reading: m.reading}
}

func (m *marks) toggleAll() {
	all := !m.all
	m.clear()
	m.all = all
}

func (m *marks) toggle(j *job.Job) {
	i, marked := m.index[j.Ref()]
	if !marked {
		m.last = j.Ref()
		m.add([]job.Job{*j})
		return
	}
	rest := slices.Delete(m.jobs, i, i+1)
	m.jobs, m.index = nil, nil
	m.add(rest)
}

func (m *marks) add(jobs []job.Job) {
	if m.index == nil {
		m.index = map[job.Ref]int{}
	}
	for _, j := range jobs {
		if !m.has(j.Ref()) {
			m.index[j.Ref()], m.jobs = len(m.jobs), append(m.jobs, j)
		}
	}
}

// freshen keeps marked jobs as the screen shows them.
func (m *marks) freshen(rows []queues.Row) {
	for n := range rows {
		if i, marked := m.index[rows[n].Ref()]; marked {
			m.jobs[i] = rows[n].Job
		}
	}
}

// span is a run of jobs, or why there is none.
type span struct {
	jobs []job.Job
	err  error
}

// between returns the jobs from whichever of two comes first to the other.
func between(listing iter.Seq2[*job.Job, error], a, b job.Ref) span {
	var jobs []job.Job
	for j, err := range listing {
		if err != nil {
			return span{err: err}
		}
		isEnd := j.Ref() == a || j.Ref() == b
		if isEnd || len(jobs) > 0 {
			jobs = append(jobs, *j)
		}
		if isEnd && (len(jobs) > 1 || a == b) {
			return span{jobs: jobs}
		}
		if len(jobs) == maxRange {
			return span{err: problem.BadInput("a range takes at most %s jobs", text.Number(maxRange)).Then("filter, and select every match with *")}
		}
	}
	return span{err: problem.Refused("an end of the range has left the list").Then("mark it again")}
}
