package stella

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/google/uuid"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/query"
)

// statement builds one SQL statement with its arguments.
type statement struct {
	q     *Queue
	marks *markSet
	args  []any
}

// arg returns a placeholder. PostgreSQL rejects a statement that leaves one unused.
func (s *statement) arg(value any, sqlType string) string {
	s.args = append(s.args, value)
	return "$" + strconv.Itoa(len(s.args)) + "::" + sqlType
}

// condition is a filter in SQL. Error text is matched after redaction, which SQL
// cannot do, so a term that reads it is NULL for the rows that only Go can judge.
type condition struct {
	exact, partial []string
}

// possible selects every match, and those rows that Go must judge.
func (c condition) possible() string { return c.where("IS NOT FALSE") }

// certain selects the rows that SQL alone shows to match.
func (c condition) certain() string { return c.where("IS TRUE") }

// undecided selects the rows that Go must judge.
func (c condition) undecided() string { return c.where("IS NULL") }

// where keeps the exact terms bare, where the planner can match them to the partial indexes.
func (c condition) where(test string) string {
	return allOf(c.exact) + " AND " + allOf(c.partial) + " " + test
}

func (s *statement) filter(f query.Filter, now time.Time) condition {
	var c condition
	for _, term := range f {
		sql := s.term(term, now)
		if term.Not {
			sql = "NOT " + sql
		}
		if term.Field == query.Error || term.Field == query.Text || term.Field == query.Cause {
			c.partial = append(c.partial, sql)
		} else {
			c.exact = append(c.exact, sql)
		}
	}
	return c
}

// The expressions behind a job's fields.
const (
	uuidSQL  = "coalesce(rekor_uuid, '')"
	indexSQL = "coalesce(rekor_index::text, '')"
	dueSQL   = "(CASE WHEN status IN ('pending', 'retrying') THEN next_retry_at ELSE '-infinity' END)"
	// ifErrorSQL is NULL for a row with error text, and otherwise the value that follows it.
	ifErrorSQL = "(CASE WHEN last_error <> '' THEN NULL ELSE %t END)"
)

var extrasSQL = map[query.Field]string{"backend": "backend", "bundle": "bundle_sha256", "uuid": uuidSQL, "index": indexSQL}

// term translates a term, leaving aside its Not.
func (s *statement) term(t query.Term, now time.Time) string {
	t.Not = false
	holds := func(j *job.Job) bool { return query.Filter{t}.Match(j, now) }
	switch t.Field {
	case query.State, query.Blocker, query.Proof:
		return s.rowsLike(holds)
	case query.Queue, query.Key:
		return strconv.FormatBool(holds(&job.Job{Queue: s.q.name}))
	case query.Source:
		return s.source(t)
	case query.Target:
		return s.text(t, s.target)
	case query.Tenant:
		return s.text(t, column("tenant_id"))
	case query.ID:
		return s.idPrefixes(t.Values)
	case query.Ref:
		return anyOf(append(s.extras(t), s.idPrefixes(t.Values)))
	case query.Cause:
		fromError := func(j *job.Job) bool { return j.Blocker != nil && j.Blocker.Cause == "" }
		return fmt.Sprintf("(CASE WHEN last_error <> '' AND %s THEN NULL ELSE %s END)", s.rowsLike(fromError), s.rowsLike(holds))
	case query.Error:
		return fmt.Sprintf(ifErrorSQL, holds(&job.Job{}))
	case query.Text:
		return anyOf(append(s.extras(t), s.text(t, column("id::text")), s.text(t, column("tenant_id")), s.text(t, s.target),
			s.rowsLike(holds), fmt.Sprintf(ifErrorSQL, false)))
	case query.Attempts:
		return fmt.Sprintf("(attempt_count %s %d)", operator(t.Op), t.Number)
	case query.Age:
		return s.since("created_at", t, now)
	case query.Idle:
		return s.since("updated_at", t, now)
	case query.Due:
		return fmt.Sprintf("(status IN ('pending', 'retrying') AND %s AND next_retry_at %s %s)",
			known("next_retry_at"), operator(t.Op), s.arg(now.Add(time.Duration(t.Number)), "timestamptz"))
	}
	return s.extra(t, t.Field)
}

func (s *statement) since(column string, t query.Term, now time.Time) string {
	return fmt.Sprintf("(%s AND %s %s %s)", known(column), s.arg(now.Add(-time.Duration(t.Number)), "timestamptz"), operator(t.Op), column)
}

func known(column string) string { return column + " > '0001-01-01 00:00:00+00'" }

func operator(op query.Op) string {
	if slices.Contains([]query.Op{query.Less, query.AtMost, query.More, query.AtLeast}, op) {
		return string(op)
	}
	return "="
}

// rowsLike selects the rows whose state, blocker and proof pass the test. Those follow from
// phase and mark alone, so it tries the test on each pair instead of restating the rules in SQL.
func (s *statement) rowsLike(test func(*job.Job) bool) string {
	var cases []string
	for _, p := range phases {
		unmarked := p.job()
		passes := test(&unmarked)
		var exceptions [][16]byte
		for _, class := range s.marks.classes {
			marked := unmarked
			if class.example.Merge(&marked); test(&marked) != passes {
				exceptions = append(exceptions, class.ids...)
			}
		}
		switch {
		case exceptions != nil && passes:
			cases = append(cases, s.phase(p)+" AND id <> ALL("+s.arg(exceptions, "uuid[]")+")")
		case exceptions != nil:
			cases = append(cases, s.phase(p)+" AND id = ANY("+s.arg(exceptions, "uuid[]")+")")
		case passes:
			cases = append(cases, s.phase(p))
		}
	}
	return anyOf(cases)
}

const unknownStatusSQL = "status NOT IN ('pending', 'retrying', 'submitting', 'submitted', 'dead_letter')"

func (s *statement) phase(p phase) string {
	switch {
	case p.status == "":
		return unknownStatusSQL
	case p.overdue:
		return s.q.overdueSQL()
	case p.status == statusSubmitting:
		return "status = 'submitting' AND NOT " + s.q.overdueSQL()
	}
	return "status = '" + p.status + "'"
}

// source names known statuses outright, so that their indexes serve.
func (s *statement) source(t query.Term) string {
	var cases []string
	for _, value := range t.Values {
		if value != "" && slices.Contains(phases, phase{status: value}) {
			cases = append(cases, "status = '"+value+"'")
		} else {
			cases = append(cases, s.text(query.Term{Field: t.Field, Values: []string{value}}, column("status")))
		}
	}
	return anyOf(cases)
}

func (s *statement) target() string {
	sql := "(CASE backend"
	for _, backend := range []string{backendPrimary, backendMirror} {
		sql += fmt.Sprintf(" WHEN '%s' THEN coalesce(nullif(%s, ''), backend)", backend, s.arg(s.q.targets[backend], "text"))
	}
	return sql + " ELSE backend END)"
}

func column(sql string) func() string { return func() string { return sql } }

func (s *statement) extras(t query.Term) []string {
	var cases []string
	for _, name := range query.Extras {
		cases = append(cases, s.extra(t, name))
	}
	return cases
}

// extra tests one of the job's Fields, which leave out empty values.
func (s *statement) extra(t query.Term, name query.Field) string {
	sql, ok := extrasSQL[name]
	if !ok {
		return "false"
	}
	return "(" + s.text(t, column(sql)) + " AND " + sql + " <> '')"
}

// text compares an expression with each of the term's values, in the way of the term's field.
func (s *statement) text(t query.Term, expression func() string) string {
	format := "%s = %s"
	if t.Field == query.Text {
		format = "strpos(%s, %s) > 0"
	} else if t.Field == query.Ref || t.Field.IsHash() {
		format = "starts_with(%s, %s)"
	}
	var cases []string
	for _, value := range t.Values {
		if !strings.ContainsRune(value, 0) { // which no PostgreSQL text holds
			cases = append(cases, fmt.Sprintf(format, s.lower(expression(), value), s.arg(value, "text")))
		}
	}
	return anyOf(cases)
}

// lower folds case as Go does, whatever the database's locale: ASCII, and the other letters of value.
func (s *statement) lower(sql, value string) string {
	sql = "lower(" + sql + ` COLLATE "C")`
	var from, to []rune
	for _, r := range value {
		for other := unicode.SimpleFold(r); r > unicode.MaxASCII && other != r; other = unicode.SimpleFold(other) {
			if unicode.ToLower(other) == r {
				from, to = append(from, other), append(to, r)
			}
		}
	}
	if from == nil {
		return sql
	}
	return fmt.Sprintf("translate(%s, %s, %s)", sql, s.arg(string(from), "text"), s.arg(string(to), "text"))
}

// idPrefixes turns each prefix into a range of the primary key.
func (s *statement) idPrefixes(prefixes []string) string {
	var cases []string
	for _, prefix := range prefixes {
		complete := func(bound uuid.UUID) (uuid.UUID, bool) {
			rest := bound.String()
			return parseID(job.ID(prefix + rest[min(len(prefix), len(rest)):]))
		}
		if low, ok := complete(uuid.Nil); ok {
			high, _ := complete(uuid.Max)
			cases = append(cases, fmt.Sprintf("id BETWEEN '%s' AND '%s'", low, high))
		}
	}
	return anyOf(cases)
}

func anyOf(cases []string) string {
	return "(" + strings.Join(append(slices.Clip(cases), "false"), " OR ") + ")"
}

func allOf(terms []string) string {
	return "(" + strings.Join(append(slices.Clip(terms), "true"), " AND ") + ")"
}
