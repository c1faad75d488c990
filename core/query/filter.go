// Package query is the filter language, and the order and paging of listings.
// Match is the reference that every translation to SQL is tested against.
package query

import (
	"slices"
	"strings"
	"time"

	"github.com/indoubt/indoubt/core/job"
)

// Field is what a term tests. Text is compared without regard to case.
type Field string

// Fields that must equal one of the term's values.
const (
	State   Field = "state"
	Source  Field = "source" // the source's own word for the state
	Queue   Field = "queue"
	Target  Field = "target"
	Tenant  Field = "tenant"
	Blocker Field = "blocker"
	Cause   Field = "cause"
	Proof   Field = "proof" // our verdict's conclusion, or "none"
)

// Fields that must start with one of the term's values.
const (
	ID  Field = "id"
	Key Field = "key"
	Ref Field = "ref" // the id, the key, or any of Extras
)

// Fields that must contain one of the term's values.
const (
	Error Field = "error"
	Text  Field = "" // free text: id, key, label, tenant, target, error, blocker code, or any of Extras
)

// Fields that are compared with the term's Number. An unknown time matches no comparison.
const (
	Attempts Field = "attempts"
	Age      Field = "age"  // since Created
	Idle     Field = "idle" // since Updated
	Due      Field = "due"  // until Due; negative once overdue
)

// Extras are the names in job.Fields that can be filtered by.
// Those for which IsHash holds match by prefix, the others in full.
var Extras = []Field{"backend", "bundle", "uuid", "index", "digest", "tx", "wallet", "nonce", "asset", "operation", "parent"}

// IsHash reports whether an extra field holds a hash or an address.
func (f Field) IsHash() bool {
	return slices.Contains([]Field{"bundle", "uuid", "digest", "tx", "wallet", "parent"}, f)
}

// Fields lists every name that a filter accepts.
var Fields = append([]Field{State, Blocker, Cause, Queue, Target, Tenant, Source, Proof, ID, Key, Ref, Error, Attempts, Age, Idle, Due}, Extras...)

// Numeric reports whether the field is compared with a number.
func (f Field) Numeric() bool { return f == Attempts || f.isTime() }

func (f Field) isTime() bool { return f == Age || f == Idle || f == Due }

// Op is how a term compares.
type Op string

// The comparisons. Text fields take only Is.
const (
	Is      Op = ":"
	Less    Op = "<"
	AtMost  Op = "<="
	More    Op = ">"
	AtLeast Op = ">="
)

// Term is one condition.
type Term struct {
	Field  Field
	Op     Op
	Not    bool
	Values []string // lower case; any may match. A numeric term keeps its spelling here
	Number int64    // a count, or a time.Duration
}

// Filter matches the jobs that meet all of its terms. The empty filter matches every job.
type Filter []Term

// With returns f narrowed to jobs whose field matches one of the values.
func (f Filter) With(field Field, values ...string) Filter {
	term := Term{Field: field, Op: Is}
	for _, value := range values {
		term.Values = append(term.Values, strings.ToLower(value))
	}
	return append(slices.Clip(f), term)
}

// Without returns f narrowed to jobs whose field matches none of the values.
func (f Filter) Without(field Field, values ...string) Filter {
	f = f.With(field, values...)
	f[len(f)-1].Not = true
	return f
}

// WithStates returns f narrowed to jobs in one of the states.
func (f Filter) WithStates(states ...job.State) Filter {
	values := make([]string, len(states))
	for i, state := range states {
		values[i] = string(state)
	}
	return f.With(State, values...)
}

// WithTime returns f narrowed by Age, Idle or Due.
func (f Filter) WithTime(field Field, op Op, d time.Duration) Filter {
	return append(slices.Clip(f), Term{Field: field, Op: op, Values: []string{d.String()}, Number: int64(d)})
}

// ForGroup returns the filter that matches exactly one group of a queue.
func ForGroup(queue string, key job.GroupKey) Filter {
	return Filter{}.With(Queue, queue).WithStates(key.State).
		With(Target, key.Target).With(Blocker, string(key.Code)).With(Cause, key.Cause)
}

// Admits reports whether a job with this value of a text field could match.
// It lets a caller skip a whole queue, state or group.
func (f Filter) Admits(field Field, value string) bool {
	for _, term := range f {
		if term.Field == field && term.test(value) == term.Not {
			return false
		}
	}
	return true
}

// AdmitsGroup reports whether any job of the group could match, and whether all of them do.
func (f Filter) AdmitsGroup(queue string, key job.GroupKey) (some, all bool) {
	some = f.Admits(Queue, queue) && f.Admits(State, string(key.State)) && f.Admits(Target, key.Target) &&
		f.Admits(Blocker, string(key.Code)) && f.Admits(Cause, key.Cause)
	return some, some && !slices.ContainsFunc(f, func(t Term) bool { return !t.Field.OfGroup() })
}

// OfGroup reports whether all jobs of a group have the same value of the field.
func (f Field) OfGroup() bool {
	return f == Queue || f == State || f == Target || f == Blocker || f == Cause
}
