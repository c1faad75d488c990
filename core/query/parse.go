package query

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
)

// MaxLength is the longest filter, in bytes.
const MaxLength = 4096

const curlyQuotes = "“”„‘’"

var (
	termHead = regexp.MustCompile(`^([A-Za-z_]+)(:|<=|>=|<|>|=)`)
	daysHead = regexp.MustCompile(`^(\d+(?:\.\d+)?)([dw])`)
)

// Parse reads a filter such as `state:held,dead tenant:acme age>1h -target:mirror "timed out"`.
func Parse(input string) (Filter, error) {
	if len(input) > MaxLength {
		return nil, problem.BadInput("the filter is longer than %d bytes", MaxLength)
	}
	var filter Filter
	for rest := strings.TrimSpace(input); rest != ""; rest = strings.TrimSpace(rest) {
		term := Term{Op: Is}
		if len(rest) > 1 && rest[0] == '-' && rest[1] != ' ' {
			term.Not, rest = true, rest[1:]
		}
		if head := termHead.FindStringSubmatch(rest); head != nil {
			term.Field, rest = Field(strings.ToLower(head[1])), rest[len(head[0]):]
			if head[2] != "=" {
				term.Op = Op(head[2])
			}
		}
		var err error
		if term.Values, rest, err = scanValues(rest, term.Field); err != nil {
			return nil, err
		}
		term.unalias()
		if err := term.check(); err != nil {
			return nil, err
		}
		filter = append(filter, term)
	}
	return filter, nil
}

// scanValues reads quoted or bare values up to the next space. After a field name, commas separate them.
func scanValues(rest string, field Field) (values []string, after string, err error) {
	for {
		var value string
		if strings.HasPrefix(rest, `"`) {
			quoted, err := strconv.QuotedPrefix(rest)
			if err != nil {
				return nil, "", problem.BadInput("the filter has an unclosed quote or a bad escape at %s", rest)
			}
			value, _ = strconv.Unquote(quoted) // QuotedPrefix has checked it
			rest = rest[len(quoted):]
		} else {
			end := strings.IndexFunc(rest+" ", func(r rune) bool { return unicode.IsSpace(r) || r == ',' && field != Text })
			if value, rest = rest[:end], rest[end:]; value == "" {
				return nil, "", problem.BadInput("%q has no value in the filter", field).Then("leave no space after its :, <, > or comma")
			}
			// Read as free text, these slips would match nothing or, negated, everything.
			switch {
			case field == Text && strings.IndexAny(value, ":<>=") == 0:
				return nil, "", problem.BadInput("%q follows no field in the filter", value).Then("leave no space, as in age>1h, or quote free text")
			case strings.IndexAny(value, curlyQuotes) == 0:
				return nil, "", problem.BadInput("the filter has a curly quote at %s", value).Then(`quote with "`)
			}
		}
		values = append(values, strings.ToLower(value))
		if field == Text || !strings.HasPrefix(rest, ",") {
			return values, rest, nil
		}
		rest = rest[1:]
	}
}

// aliases are the names that an attached system's own table gives to fields.
var aliases = map[Field]Field{"status": Source, "next_retry": Due, "next_retry_at": Due, "attempt_count": Attempts, "tenant_id": Tenant, "last_error": Error}

// unalias gives the term's field its own name. "status" with our own words for states means State.
func (t *Term) unalias() {
	if t.Field == "status" && !slices.ContainsFunc(t.Values, func(value string) bool { return !slices.Contains(job.States, job.State(value)) }) {
		t.Field = State
	}
	t.Field = cmp.Or(aliases[t.Field], t.Field)
}

func (t *Term) check() error {
	switch {
	case t.Field == Text:
		return nil
	case !slices.Contains(Fields, t.Field):
		return problem.BadInput("the filter has no field %q", t.Field).Then("use one of %s, or quote free text", join(Fields))
	case t.Field.Numeric():
		return t.readNumber()
	case t.Op != Is:
		return problem.BadInput("%s cannot be compared with %s", t.Field, t.Op).Then("write %s:VALUE", t.Field)
	}
	for _, value := range t.Values {
		if allowed := Choices(t.Field); allowed != nil && !slices.Contains(allowed, value) {
			return problem.BadInput("%q is not a %s", value, t.Field).Then("use one of %s; a source's own word goes after source:", join(allowed))
		}
	}
	return nil
}

// Choices lists the values of a field that has a closed set of them.
func Choices(f Field) []string {
	switch f {
	case State:
		return Filter{}.WithStates(job.States...)[0].Values
	case Proof:
		return []string{string(job.Landed), string(job.NoEffect), string(job.Pending), string(job.Unproven), string(job.Conflict), noProof}
	default:
		return nil
	}
}

func (t *Term) readNumber() error {
	spelling := strings.Join(t.Values, ",")
	if !t.Field.isTime() {
		n, err := strconv.ParseInt(spelling, 10, 32)
		if t.Number = n; err != nil {
			return problem.BadInput("%s needs a whole number, not %q", t.Field, spelling)
		}
		return nil
	}
	d, err := ParseDuration(spelling)
	if t.Number = int64(d); err != nil || t.Op == Is {
		return problem.BadInput("%s needs < or > and a duration", t.Field).Then("write it like %s>90m or %s<7d", t.Field, t.Field)
	}
	return nil
}

// ParseDuration is time.ParseDuration with leading days ("d") or weeks ("w").
func ParseDuration(s string) (time.Duration, error) {
	if head := daysHead.FindStringSubmatch(s); head != nil {
		count, _ := strconv.ParseFloat(head[1], 64) // the pattern admits only numbers
		hours := count * map[string]float64{"d": 24, "w": 7 * 24}[head[2]]
		s = strconv.FormatFloat(hours, 'f', -1, 64) + "h" + s[len(head[0]):]
	}
	return time.ParseDuration(s)
}

// String writes the filter so that Parse reads it back.
func (f Filter) String() string {
	words := make([]string, len(f))
	for i, term := range f {
		if term.Not {
			words[i] = "-"
		}
		if term.Field != Text {
			words[i] += string(term.Field) + string(term.Op)
		}
		values := slices.Clone(term.Values)
		for n, value := range values {
			if quoted := strconv.Quote(value); value == "" || quoted != `"`+value+`"` || value[0] == '-' || strings.ContainsAny(value, " ,:<>="+curlyQuotes) {
				values[n] = quoted
			}
		}
		words[i] += strings.Join(values, ",")
	}
	return strings.Join(words, " ")
}

func join[S ~string](names []S) string {
	words := make([]string, len(names))
	for i, name := range names {
		words[i] = string(name)
	}
	return strings.Join(words, ", ")
}
