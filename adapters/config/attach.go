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
	if name, indirect := strings.CutPrefix(location, "env:"); indirect {
		if location = strings.TrimSpace(os.Getenv(name)); location == "" {
			return Attachment{}, problem.BadInput("--attach %s needs the environment variable %s, which is not set", kind, name).Then("export it")
		}
	}
	if !IsDSN(location) {
		location = Resolve(location, "")
	}
	return Attachment{kind, location}, nil
}
