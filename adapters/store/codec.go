package store

import (
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"github.com/indoubt/indoubt/core/job"
)

// codec writes or reads a run of varints and length-prefixed strings. One function describes
// each layout in both directions, so the two cannot drift apart. A change to one needs a new Format.
// Writing never assigns through a pointer, since callers share their records.
type codec struct {
	reading bool
	out     []byte
	in      string // decoded strings are slices of it
	broken  bool
}

// encode appends value to buffer.
func encode[T any](buffer []byte, layout func(*codec, *T), value *T) []byte {
	c := codec{out: buffer}
	layout(&c, value)
	return c.out
}

// decode reports whether data was exactly one value.
func decode[T any](data string, layout func(*codec, *T), value *T) bool {
	c := codec{reading: true, in: data}
	layout(&c, value)
	return !c.broken && c.in == ""
}

// varint writes n and returns it, or returns the next one read.
func (c *codec) varint(n int64) int64 {
	if !c.reading {
		c.out = binary.AppendVarint(c.out, n)
		return n
	}
	n, width := binary.Varint([]byte(c.in[:min(len(c.in), binary.MaxVarintLen64)]))
	if width <= 0 {
		return c.fail()
	}
	c.in = c.in[width:]
	return n
}

// length is varint for a count of things that each take at least a byte.
func (c *codec) length(n int) int {
	count := c.varint(int64(n))
	if c.reading && (count < 0 || count > int64(len(c.in))) {
		return int(c.fail())
	}
	return int(count)
}

func (c *codec) fail() int64 {
	c.broken, c.in = true, ""
	return 0
}

func (c *codec) int(n *int) {
	if read := c.varint(int64(*n)); c.reading {
		*n = int(read)
	}
}

// time takes one byte for the zero time.
func (c *codec) time(t *time.Time) {
	if ms := c.varint(t.UnixMilli() - unknownTime); c.reading {
		*t = timeAt(ms + unknownTime)
	}
}

// unknownTime is how the zero time is stored. It sorts first.
var unknownTime = time.Time{}.UnixMilli()

func word[S ~string](c *codec, s *S) {
	n := c.length(len(*s))
	if c.reading {
		*s, c.in = S(c.in[:n]), c.in[n:]
	} else {
		c.out = append(c.out, *s...)
	}
}

func list[T any, L ~[]T](c *codec, items *L, layout func(*codec, *T)) {
	if n := c.length(len(*items)); c.reading && n > 0 {
		*items = make(L, n)
	}
	for i := range *items {
		layout(c, &(*items)[i])
	}
}

func optional[T any](c *codec, value **T, layout func(*codec, *T)) {
	var present int64
	if *value != nil {
		present = 1
	}
	if c.varint(present) == 0 {
		return
	}
	if c.reading {
		*value = new(T)
	}
	layout(c, *value)
}

func pairs[M ~map[string]string](c *codec, m *M) {
	n := c.length(len(*m))
	switch {
	case n == 0:
	case c.reading:
		*m = make(M, n)
		for range n {
			var key, value string
			word(c, &key)
			word(c, &value)
			(*m)[key] = value
		}
	default:
		for _, key := range slices.Sorted(maps.Keys(*m)) {
			value := (*m)[key]
			word(c, &key)
			word(c, &value)
		}
	}
}

// fixedLayout is what a listing needs of what is fixed at enqueue, beyond the queue and the id.
func fixedLayout(c *codec, r *job.Record) {
	word(c, &r.Tenant)
	word(c, &r.Label)
	c.time(&r.Created)
	word(c, &r.Parent)
	word(c, &r.Supersedes)
	word(c, &r.Subject.Kind)
	word(c, &r.Subject.Content)
	word(c, &r.Subject.Owns)
}

// bodyLayout is all that an update may change.
func bodyLayout(c *codec, r *job.Record) {
	word(c, &r.Subject.Target)
	word(c, &r.Subject.Endpoint)
	word(c, &r.Subject.Key)
	pairs(c, &r.Subject.Pins)
	list(c, &r.Subject.Repins, pairs)
	pairs(c, &r.Subject.Claims)
	list(c, &r.Subject.Attempts, attemptLayout)
	word(c, &r.State)
	c.int(&r.Tries)
	c.int(&r.MaxAttempts)
	c.time(&r.Updated)
	c.time(&r.Due)
	c.int(&r.Checks)
	word(c, &r.Error)
	optional(c, &r.Blocker, blockerLayout)
	optional(c, &r.Verdict, briefVerdictLayout)
	list(c, &r.Fields, fieldLayout)
	word(c, &r.Request)
}

func attemptLayout(c *codec, a *job.Attempt) {
	c.time(&a.At)
	word(c, &a.Fate)
	word(c, &a.Error)
	word(c, &a.By)
	pairs(c, &a.Claims)
}

func blockerLayout(c *codec, b *job.Blocker) {
	word(c, &b.Code)
	word(c, &b.Summary)
	word(c, &b.Next)
	word(c, &b.Category)
	word(c, &b.Recommend)
	word(c, &b.Cause)
	list(c, &b.Missing, word)
	word(c, &b.LastCheck.Outcome)
	c.time(&b.LastCheck.At)
	word(c, &b.LastCheck.Summary)
}

func briefVerdictLayout(c *codec, v *job.Verdict) {
	word(c, &v.Conclusion)
	word(c, &v.Outcome)
	word(c, &v.Summary)
	word(c, &v.Basis)
	c.time(&v.At)
	list(c, &v.Locators, fieldLayout)
}

func fieldLayout(c *codec, f *job.Field) {
	word(c, &f.Name)
	word(c, &f.Value)
}

// aboutLayout is a piece of evidence without its job and its body.
func aboutLayout(c *codec, e *job.Evidence) {
	word(c, &e.Origin)
	c.time(&e.At)
	word(c, &e.Basis)
	word(c, &e.Endpoint)
	c.int(&e.Status)
}

func groupLayout(c *codec, g *groupName) {
	word(c, &g.queue)
	word(c, &g.State)
	word(c, &g.Target)
	word(c, &g.Code)
	word(c, &g.Cause)
}
