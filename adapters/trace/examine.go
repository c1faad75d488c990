package trace

import (
	"context"
	"fmt"
	"path/filepath"
	"syscall"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
)

// Examine checks that the journal can be read, that rows could be promoted, and that its rows make sense.
func (q *Queue) Examine(ctx context.Context) []job.Check {
	summary, err := q.Summary(ctx)
	if err != nil {
		return []job.Check{{Name: "journal", Status: job.Failed, Detail: text.Error(err), Fix: "Check the queue's path."}}
	}
	rows := job.Check{Name: "rows", Status: job.Passed, Detail: "every open row is readable"}
	unreadable := 0
	for _, group := range summary.Groups {
		if _, ours := Blockers[group.Code]; ours && group.Code != CodeInflight {
			unreadable += group.Count
			rows.Status, rows.Detail = job.Warning, fmt.Sprintf("%d unreadable or edited", unreadable)
			rows.Fix = "List them with: indoubt jobs --where blocker:" + string(group.Code)
		}
	}
	read := job.Check{Name: "journal", Status: job.Passed, Detail: fmt.Sprintf("%d rows in %s", summary.Count(job.States...), text.Line(q.journal.path))}
	return []job.Check{read, q.examineAccess(), rows}
}

// examineAccess asks the system, since trying a write would lock the workers out.
func (q *Queue) examineAccess() job.Check {
	const writable = 2
	// SQLite keeps its rollback file beside the database.
	for _, path := range []string{q.journal.path, filepath.Dir(q.journal.path)} {
		if err := syscall.Access(path, writable); err != nil {
			return job.Check{
				Name: "write access", Status: job.Warning, Detail: text.Line(path) + " is not writable: readback can prove rows, but not promote them",
				Fix: "Give this user write access to the journal and its folder.",
			}
		}
	}
	return job.Check{Name: "write access", Status: job.Passed, Detail: "readback can promote rows"}
}
