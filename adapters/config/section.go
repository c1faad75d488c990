package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// Section is a place in the configuration, with the value written there. The zero Section is empty.
type Section struct {
	document *document
	keys     []string
	value    any
}

type document struct {
	path    string
	content []byte
	// variables holds what was read from the environment, so that no error repeats it.
	variables map[string]string
}

func parseDocument(path string, content []byte) (Section, error) {
	table := map[string]any{}
	if err := toml.Unmarshal(content, &table); err != nil {
		why := strings.TrimPrefix(err.Error(), "toml: ")
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, column := syntax.Position()
			path, why = fmt.Sprintf("%s, line %d", path, line), cmp.Or(text.Stray(content, line, column), why)
		}
		return Section{}, problem.BadInput("%s: not valid TOML: %s", path, why).
			Then(`write each setting as key = "text" or key = 123`)
	}
	return Section{document: &document{path, content, map[string]string{}}, value: table}, nil
}

func (s Section) folder() string { return filepath.Dir(s.document.path) }

func (s Section) at(key string) Section {
	table, _ := s.value.(map[string]any)
	return Section{s.document, append(slices.Clip(s.keys), key), table[key]}
}

// fault reports what is wrong with the section, naming its line.
func (s Section) fault(format string, args ...any) *problem.Problem {
	return problem.BadInput("%s %s", s.place(), fmt.Sprintf(format, args...))
}

// Blame reports an adapter's complaint about the section, with variables' names in place of their values.
func (s Section) Blame(err error) error {
	if s.document == nil || strings.HasPrefix(err.Error(), s.document.path+", line ") {
		return err
	}
	said := err.Error()
	for _, name := range slices.Sorted(maps.Keys(s.document.variables)) {
		if value := strings.TrimSpace(s.document.variables[name]); len(value) > 3 {
			said = strings.ReplaceAll(said, value, "${"+name+"}")
		}
	}
	return problem.BadInput("%s: %s", s.place(), said)
}

func (s Section) place() string {
	return fmt.Sprintf("%s, line %d: %s", s.document.path, s.line(), strings.Join(s.keys, "."))
}

// line is that of the first expression that comes nearest to the section's keys.
func (s Section) line() int {
	var parser unstable.Parser
	parser.Reset(s.document.content)
	var table []string
	var nearest, offset int
	for parser.NextExpression() {
		expression := parser.Expression()
		if expression.Kind != unstable.KeyValue {
			table = nil
		}
		keys := slices.Clip(table)
		for parts := expression.Key(); parts.Next(); {
			keys = append(keys, string(parts.Node().Data))
			if len(keys) > nearest && len(keys) <= len(s.keys) && slices.Equal(keys, s.keys[:len(keys)]) {
				nearest, offset = len(keys), int(parts.Node().Raw.Offset)
			}
		}
		if expression.Kind != unstable.KeyValue {
			table = keys
		}
	}
	return 1 + bytes.Count(s.document.content[:offset], []byte("\n"))
}

var variable = regexp.MustCompile(`\$?\$\{[^}]*\}?`)

// expand reads each ${NAME} from the environment. $${ stands for a literal ${.
func (s Section) expand(written string) (expanded string, err error) {
	expanded = variable.ReplaceAllStringFunc(written, func(reference string) string {
		if strings.HasPrefix(reference, "$$") {
			return reference[1:]
		}
		name, closed := strings.CutSuffix(reference[2:], "}")
		value, set := os.LookupEnv(name)
		switch {
		case !closed:
			err = s.fault("has a ${ with no }").Then("close it, or write $${ for the characters themselves")
		case !set:
			err = s.fault("needs the environment variable %s, which is not set", name).Then("export it, or write the value in")
		}
		s.document.variables[name] = value
		return value
	})
	return expanded, err
}
