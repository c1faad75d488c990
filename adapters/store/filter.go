package store

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/query"
)

// selection is a filter in terms of the tables: the groups that it admits, and conditions on their jobs j.
type selection struct {
	groups []group
	jobs   int64 // in those groups
	// wide means that the groups hold so much of the table that reading it all is quicker than their index.
	wide bool
	// named means that a condition lists the few jobs that can match.
	named bool
	// ofTenant means that a condition names one tenant, whose jobs have an index by group of their own.
	ofTenant   bool
	conditions []string
	args       tuple
}

func selectJobs(tx session, queue string, f query.Filter, now time.Time) (*selection, error) {
	c, err := takeCensus(tx)
	if err != nil {
		return nil, err
	}
	f = slices.Clone(f)
	s := &selection{}
	for i := range f {
		if f[i].Field == query.Source {
			f[i].Field = query.State // we are the source
		}
		if f[i].Field.OfGroup() {
			continue
		}
		condition, err := s.lookUp(tx, &f[i], queue)
		if err != nil {
			return nil, err
		}
		if condition == "" {
			condition = s.condition(&f[i], now)
		}
		if f[i].Not {
			condition = "NOT " + condition
		}
		s.conditions = append(s.conditions, condition)
	}
	for _, g := range c.groups {
		if some, _ := f.AdmitsGroup(queue, g.GroupKey); some && g.queue == queue {
			s.groups = append(s.groups, g)
			s.jobs += g.jobs
		}
	}
	s.wide = s.jobs > c.jobs/3 && !s.ofTenant
	return s, nil
}

// bind returns the parameter that stands for value.
func (s *selection) bind(value any) string {
	s.args = append(s.args, value)
	return "$" + strconv.Itoa(len(s.args))
}

// lookUp returns a condition that an index answers. It is empty if there is none for the term.
func (s *selection) lookUp(tx session, t *query.Term, queue string) (condition string, err error) {
	switch {
	case t.Not:
	case t.Field == query.Tenant && len(t.Values) == 1 && t.Values[0] != "" && utf8.ValidString(t.Values[0]):
		s.ofTenant = true
		return "j.tenant_key = " + s.bind(tenantKey(t.Values[0])) + " AND j.tenant_key <> 0", nil
	case t.Field == query.ID && queue == job.NativeQueue: // only native ids are known to be in lower case, since they are derived
		return s.withPrefixes(tx, t.Values)
	}
	return "", nil
}

// withPrefixes lists the jobs whose ids start so, unless they are so many that a search soon fills a page.
func (s *selection) withPrefixes(tx session, prefixes []string) (condition string, err error) {
	const few = 1000
	seqs := []int64{0} // no job's, so that the list is never empty
	for _, prefix := range prefixes {
		if !plain(prefix) {
			return "", nil
		}
		err = tx.query("SELECT seq FROM subjects WHERE id >= $1 AND id < $2 ORDER BY id LIMIT $3",
			tuple{prefix, string(afterPrefix(prefix)), int64(few)}, func(r row) { seqs = append(seqs, r.int(0)) })
		if err != nil || len(seqs) > few {
			return "", err
		}
	}
	s.named = true
	return "j.seq IN " + listOf(seqs), nil
}

func listOf(numbers []int64) string {
	items := make([]string, len(numbers))
	for i, n := range numbers {
		items[i] = strconv.FormatInt(n, 10)
	}
	return "(" + strings.Join(items, ", ") + ")"
}

// plain reports whether s has a first character, and only printable ASCII.
func plain(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' })
}

func (s *selection) condition(t *query.Term, now time.Time) string {
	switch span := time.Duration(t.Number); t.Field {
	case query.Attempts:
		return fmt.Sprintf("(j.tries %s %s)", operators[t.Op], s.bind(t.Number))
	case query.Age:
		return s.compareTime("j.created", mirrored[t.Op], now.Add(-span))
	case query.Idle:
		return s.compareTime("j.updated", mirrored[t.Op], now.Add(-span))
	case query.Due:
		return s.compareTime("j.due", t.Op, now.Add(span))
	}
	alternatives := []string{"FALSE"}
	for _, value := range t.Values {
		if utf8.ValidString(value) {
			alternatives = append(alternatives, s.textTest(t.Field, value))
		}
	}
	return "(" + strings.Join(alternatives, " OR ") + ")"
}

var (
	operators = map[query.Op]string{query.Is: "=", query.Less: "<", query.AtMost: "<=", query.More: ">", query.AtLeast: ">="}
	mirrored  = map[query.Op]query.Op{
		query.Is: query.Is, query.Less: query.More, query.AtMost: query.AtLeast, query.More: query.Less, query.AtLeast: query.AtMost,
	}
)

// compareTime compares a column of whole milliseconds with a time that may fall between two.
func (s *selection) compareTime(column string, op query.Op, t time.Time) string {
	if !t.Equal(t.Truncate(time.Millisecond)) {
		switch op {
		case query.Is:
			return "FALSE"
		case query.Less, query.AtMost:
			op = query.AtMost
		case query.More, query.AtLeast:
			op = query.More
		}
	}
	return fmt.Sprintf("(%s %s %s AND %[1]s <> %[4]d)", column, operators[op], s.bind(t.UnixMilli()), unknownTime)
}

func (s *selection) textTest(field query.Field, value string) string {
	switch {
	case field == query.Proof && !plain(value):
		return "FALSE"
	case field == query.Proof:
		return "j.proof = " + s.bind(value)
	case field == query.Text:
		return s.has([]byte(value))
	case field == query.Error:
		return fmt.Sprintf("instr(substr(j.search, instr(j.search, %s)), %s) > 0", s.bind(appendTagged(nil, field, "")), s.bind([]byte(value)))
	case field == query.Ref:
		var prefixes []string
		for _, field := range append([]query.Field{query.ID, query.Key}, query.Extras...) {
			prefixes = append(prefixes, s.has(appendTagged(nil, field, value)))
		}
		// The first test spares nearly every job the others.
		return s.has([]byte(value)) + " AND (" + strings.Join(prefixes, " OR ") + ")"
	case field == query.ID || field == query.Key || field.IsHash():
		return s.has(appendTagged(nil, field, value))
	}
	return s.has(append(appendTagged(nil, field, value), tagStart))
}

func (s *selection) has(needle []byte) string { return "instr(j.search, " + s.bind(needle) + ") > 0" }

// inGroups is the condition for all of the groups at once. The addition keeps planners off the group index.
func (s *selection) inGroups() string {
	ids := make([]int64, len(s.groups))
	for i, g := range s.groups {
		ids[i] = g.id
	}
	return "j.grp + 0 IN " + listOf(ids)
}

// where joins the conditions to those given.
func (s *selection) where(more ...string) string {
	return " WHERE " + strings.Join(slices.Concat(more, s.conditions), " AND ")
}

// groupByGroup is the condition for one group, whose id is the next parameter.
func (s *selection) groupByGroup() string {
	if s.named {
		return "j.grp + 0 = $" + strconv.Itoa(len(s.args)+1)
	}
	return "j.grp = $" + strconv.Itoa(len(s.args)+1)
}

// argsFor returns the arguments for groupByGroup.
func (s *selection) argsFor(g group, more ...any) tuple {
	return slices.Concat(s.args, tuple{g.id}, more)
}
