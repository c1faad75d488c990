package query

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/indoubt/indoubt/core/job"
)

// SortKey is a column that a listing can be sorted by.
type SortKey string

// The sort keys. The zero value lists the oldest job first.
const (
	ByCreated  SortKey = ""
	ByUpdated  SortKey = "updated"
	ByDue      SortKey = "due"
	ByAttempts SortKey = "attempts"
	ByState    SortKey = "state"
	ByTarget   SortKey = "target"
	ByTenant   SortKey = "tenant"
	ByID       SortKey = "id"
)

// SortKeys lists them all.
var SortKeys = []SortKey{ByCreated, ByUpdated, ByDue, ByAttempts, ByState, ByTarget, ByTenant, ByID}

// String names the key for people.
func (k SortKey) String() string { return cmp.Or(string(k), "created") }

// Order sorts a whole result. Text sorts by its bytes, states as in job.States,
// and an unknown time first. Each queue breaks ties in a stable way of its own.
type Order struct {
	By      SortKey
	Reverse bool
}

// Compare returns zero for a tie.
func (o Order) Compare(a, b *job.Job) int {
	if o.Reverse {
		a, b = b, a
	}
	switch o.By {
	case ByUpdated:
		return a.Updated.Compare(b.Updated)
	case ByDue:
		return a.Due.Compare(b.Due)
	case ByAttempts:
		return cmp.Compare(a.Attempts, b.Attempts)
	case ByState:
		return cmp.Compare(slices.Index(job.States, a.State), slices.Index(job.States, b.State))
	case ByTarget:
		return strings.Compare(a.Target, b.Target)
	case ByTenant:
		return strings.Compare(a.Tenant, b.Tenant)
	case ByID:
		return cmp.Compare(a.ID, b.ID)
	case ByCreated:
	}
	return a.Created.Compare(b.Created)
}

// Cursor is a place in one queue's listing, meaningful only to that queue and
// only under the same sort key, in either direction. Nil is the start.
type Cursor any

// Listing asks for one page. Reverse with a cursor gives the page before it, nearest first.
type Listing struct {
	Filter Filter
	Order  Order
	After  Cursor
	Limit  int // positive; a shorter page is the last
	Now    time.Time
}

// Row is a listed job with the cursor just past it.
type Row struct {
	job.Job
	Cursor Cursor `json:"-"`
}

// Snapshot answers listings for a queue that is held in memory.
type Snapshot []job.Job

// List returns one page. Ties fall to the id.
func (s Snapshot) List(l Listing) []Row {
	compare := func(a, b *job.Job) int {
		return cmp.Or(l.Order.Compare(a, b), Order{ByID, l.Order.Reverse}.Compare(a, b))
	}
	after, _ := l.After.(*job.Job)
	var matches []*job.Job
	for i := range s {
		if (after == nil || compare(&s[i], after) > 0) && l.Filter.Match(&s[i], l.Now) {
			matches = append(matches, &s[i])
		}
	}
	slices.SortFunc(matches, compare)
	rows := make([]Row, min(len(matches), l.Limit))
	for i := range rows {
		place := *matches[i] // a copy, so that a cursor does not keep the snapshot alive
		rows[i] = Row{Job: place, Cursor: &place}
	}
	return rows
}

// Count returns the number of matching jobs.
func (s Snapshot) Count(f Filter, now time.Time) int {
	count := 0
	for i := range s {
		if f.Match(&s[i], now) {
			count++
		}
	}
	return count
}

// Groups counts the jobs by state, target, blocker code and cause.
func (s Snapshot) Groups() []job.Group {
	var groups []job.Group
	index := map[job.GroupKey]int{}
	for i := range s {
		j := &s[i]
		key := j.GroupKey()
		at, seen := index[key]
		if !seen {
			at, index[key] = len(groups), len(groups)
			groups = append(groups, job.Group{GroupKey: key, Blocker: j.Blocker, Example: j.Error})
		}
		group := &groups[at]
		group.Count++
		group.Attempts += j.Attempts
		if !j.Created.IsZero() && (group.Oldest.IsZero() || j.Created.Before(group.Oldest)) {
			group.Oldest = j.Created
		}
	}
	return groups
}
