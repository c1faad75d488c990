// Package hook declares what the console asks of the program around it: the
// things that touch this machine's files, which a remote operator is not given.
package hook

import (
	"context"
	"slices"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/query"
)

// Setup adds queues and targets to a running console.
type Setup interface {
	// Forms lists every kind of queue and target that can be added. It does no I/O.
	Forms() []Form
	// Discover returns a filled-in form for each queue that it finds nearby.
	Discover(ctx context.Context) []Form
	// Attach tests the form's queue or target. Unless that fails, it returns a
	// console that has it too, and whose system is being watched. The old console is not used again.
	Attach(ctx context.Context, form Form) (*console.Console, []job.Check, error)
	// Save adds what has been attached to the configuration file, and returns the file's path.
	Save(ctx context.Context) (path string, err error)
}

// Form describes a queue or a target to add.
type Form struct {
	Target bool   // otherwise it is a queue
	Kind   string // for a target, as in job.Subject
	Title  string // such as "TRACE journal"
	Name   string
	// For names the queue whose jobs need this target. Attach makes that queue use it.
	For    string
	Fields []Field
}

// Field is one setting of a form.
type Field struct {
	Key      string // as in the configuration file; one named like a pin, or "url", is filled in from a job
	Help     string
	Value    string
	Secret   bool // hidden as it is typed
	Optional bool
}

// Filters keeps the filters that were entered, from one session to the next.
type Filters interface {
	// Recall returns them, oldest first.
	Recall() []string
	// Keep adds one as the newest.
	Keep(filter string) error
}

// MaxFilters is how many filters are remembered.
const MaxFilters = 100

// WithFilter returns the history with the filter as its newest entry, and no repeat of it.
func WithFilter(history []string, filter string) []string {
	history = append(slices.DeleteFunc(slices.Clone(history), func(f string) bool { return f == filter }), filter)
	return history[max(len(history)-MaxFilters, 0):]
}

// Export writes jobs to a new file or folder, and returns its path.
type Export func(ctx context.Context, from *console.Console, what Selection) (path string, err error)

// Selection is what to export.
type Selection struct {
	Refs   []job.Ref // if there are none, Filter selects
	Filter query.Filter
	CSV    bool // otherwise an incident bundle
}
