// Package job is the vocabulary that every queue and target shares, and the
// rules by which a native job changes state. It does no I/O and reads no clock.
package job

import (
	"encoding/json"
	"time"

	"github.com/indoubt/indoubt/core/text"
)

// NativeQueue is the name of the queue that our own engine runs.
const NativeQueue = "native"

// ID names a job within its queue.
type ID string

// Short is the start of the id, which an operator reads and types.
func (id ID) Short() string {
	if runes := []rune(id); len(runes) > 8 {
		return string(runes[:8])
	}
	return string(id)
}

// Ref names a job across queues.
type Ref struct {
	Queue string `json:"queue"`
	ID    ID     `json:"id"`
}

// Version is opaque. It changes whenever something changes that an operator's decision could rest on.
type Version string

// Job is a job as an operator sees it, whichever queue holds it.
// A zero time is unknown. Error and Blocker text has been through text.Safe.
type Job struct {
	Queue       string    `json:"queue"`
	ID          ID        `json:"id"`
	Version     Version   `json:"version"`
	State       State     `json:"state"`
	SourceState string    `json:"source_state"`     // the source's own word
	Target      string    `json:"target,omitempty"` // a configured target's name, else the source's word for it
	Tenant      string    `json:"tenant,omitempty"`
	Key         string    `json:"key,omitempty"`   // the effect key, where it is known
	Label       string    `json:"label,omitempty"` // what a person would call it: a file, an asset
	Attempts    int       `json:"attempts"`
	MaxAttempts int       `json:"max_attempts,omitempty"`
	Created     time.Time `json:"created,omitzero"`
	Updated     time.Time `json:"updated,omitzero"`
	Due         time.Time `json:"due,omitzero"` // the next retry or check
	Error       string    `json:"error,omitempty"`
	Blocker     *Blocker  `json:"blocker"`
	Fields      Fields    `json:"fields,omitempty"`
	// InDoubt is set on a job in our store that has an attempt unaccounted for, whatever its state.
	InDoubt bool `json:"in_doubt,omitempty"`
	// Kept is set on a job that was cleared out of its attached queue, and lives on in our store.
	Kept bool `json:"kept,omitempty"`
	// Verdict is our own latest one, in brief. Without it, "done" is only the source's claim.
	Verdict *Verdict `json:"verdict,omitempty"`

	// Only Load fills the rest.

	Subject  *Subject        `json:"subject,omitempty"` // nil if nothing can be asked about the job
	Timeline []Event         `json:"timeline,omitempty"`
	Sections []Section       `json:"sections,omitempty"`
	Raw      json.RawMessage `json:"-"` // the source's whole record, free of secrets, for the archive
	Record   *Record         `json:"-"` // set for jobs that live in our store
}

// Ref returns the job's name across queues.
func (j *Job) Ref() Ref { return Ref{j.Queue, j.ID} }

// BlockerCode is empty for a job with no blocker.
func (j *Job) BlockerCode() Code {
	if j.Blocker == nil {
		return ""
	}
	return j.Blocker.Code
}

// Cause tells apart jobs that share a blocker code. It is empty without a blocker.
func (j *Job) Cause() string { return cause(j.Blocker, j.Error) }

func cause(b *Blocker, errorText string) string {
	switch {
	case b == nil:
		return ""
	case b.Cause != "":
		return b.Cause
	}
	return text.Fold(errorText)
}

// Field is a named value for display. Those named in query.Extras can also be filtered by.
type Field struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Fields keeps its order for display.
type Fields []Field

// Get returns the first value of that name, or "".
func (f Fields) Get(name string) string {
	for _, field := range f {
		if field.Name == name {
			return field.Value
		}
	}
	return ""
}

// With appends a field, unless its value is empty.
func (f Fields) With(name, value string) Fields {
	if value == "" {
		return f
	}
	return append(f, Field{name, value})
}

// Event is a line of a job's timeline.
type Event struct {
	At     time.Time `json:"at,omitzero"`
	Title  string    `json:"title"`
	Detail string    `json:"detail,omitempty"`
}

// Section is a titled part of a job's detail, such as its identities or a recovery guide.
type Section struct {
	Title    string   `json:"title"`
	Fields   Fields   `json:"fields,omitempty"`
	Steps    []Step   `json:"steps,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// Step is an instruction, with a shell command to copy if it has one.
type Step struct {
	Text    string `json:"text"`
	Command string `json:"command,omitempty"`
}
