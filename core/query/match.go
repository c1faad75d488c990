package query

import (
	"slices"
	"strings"
	"time"

	"github.com/indoubt/indoubt/core/job"
)

// Match reports whether the job meets every term.
func (f Filter) Match(j *job.Job, now time.Time) bool {
	for i := range f {
		if f[i].holds(j, now) == f[i].Not {
			return false
		}
	}
	return true
}

func (t *Term) holds(j *job.Job, now time.Time) bool {
	switch t.Field {
	case State:
		return t.test(string(j.State))
	case Source:
		return t.test(j.SourceState)
	case Queue:
		return t.test(j.Queue)
	case Target:
		return t.test(j.Target)
	case Tenant:
		return t.test(j.Tenant)
	case Blocker:
		return t.test(string(j.BlockerCode()))
	case Cause:
		return t.test(j.Cause())
	case Proof:
		if j.Verdict == nil {
			return t.test(noProof)
		}
		return t.test(string(j.Verdict.Conclusion))
	case ID:
		return t.test(string(j.ID))
	case Key:
		return t.test(j.Key)
	case Error:
		return t.test(j.Error)
	case Ref:
		return t.test(string(j.ID)) || t.test(j.Key) || t.testExtras(j, Extras...)
	case Text:
		return slices.ContainsFunc([]string{string(j.ID), j.Key, j.Label, j.Tenant, j.Target, j.Error, string(j.BlockerCode())}, t.test) ||
			t.testExtras(j, Extras...)
	case Attempts:
		return t.compare(int64(j.Attempts))
	case Age:
		return !j.Created.IsZero() && t.compare(int64(now.Sub(j.Created)))
	case Idle:
		return !j.Updated.IsZero() && t.compare(int64(now.Sub(j.Updated)))
	case Due:
		return !j.Due.IsZero() && t.compare(int64(j.Due.Sub(now)))
	}
	return t.testExtras(j, t.Field)
}

const noProof = "none"

func (t *Term) testExtras(j *job.Job, names ...Field) bool {
	return slices.ContainsFunc(j.Fields, func(f job.Field) bool {
		return slices.Contains(names, Field(f.Name)) && t.test(f.Value)
	})
}

func (t *Term) test(value string) bool {
	value = strings.ToLower(value)
	return slices.ContainsFunc(t.Values, func(want string) bool {
		switch {
		case t.Field == Error || t.Field == Text:
			return strings.Contains(value, want)
		case t.Field == ID || t.Field == Key || t.Field == Ref || t.Field.IsHash():
			return strings.HasPrefix(value, want)
		}
		return value == want
	})
}

func (t *Term) compare(n int64) bool {
	switch t.Op {
	case Less:
		return n < t.Number
	case AtMost:
		return n <= t.Number
	case More:
		return n > t.Number
	case AtLeast:
		return n >= t.Number
	case Is:
	}
	return n == t.Number
}
