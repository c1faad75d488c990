package config

import (
	"os"
	"slices"
	"strings"

	"github.com/indoubt/indoubt/core/problem"
)

// Attachment is a queue that is named on the command line, with no section.
type Attachment struct {
	Kind     string
	Location string // a URL, a DSN or an absolute path
}

// ParseAttachment reads KIND=LOCATION, where the location may be env:NAME. No error quotes the location.
func ParseAttachment(argument string, kinds []string) (Attachment, error) {
	kind, location, _ := strings.Cut(argument, "=")
	kind, location = strings.ToLower(strings.TrimSpace(kind)), strings.TrimSpace(location)
	if location == "" || !namePattern.MatchString(kind) {
		return Attachment{}, problem.BadInput("--attach takes KIND=LOCATION").Then("write it like trace=journal.db, stella=env:DSN or dkg=~/.dkg")
	}
	if !slices.Contains(kinds, kind) {
		return Attachment{}, problem.BadInput("--attach: %q is not a kind of queue", kind).Then("%s", Suggest(kind, kinds))
	}
	location, err := Indirect(location)
	if !IsDSN(location) {
		location = Resolve(location, "")
	}
	return Attachment{kind, location}, err
}

// Indirect reads an argument of the form env:NAME from the environment, and returns any other as it is.
func Indirect(argument string) (string, error) {
	name, indirect := strings.CutPrefix(argument, "env:")
	if !indirect {
		return argument, nil
	}
	if value := strings.TrimSpace(os.Getenv(name)); value != "" {
		return value, nil
	}
	return "", problem.BadInput("the environment variable %s is not set", name).Then("export it")
}
