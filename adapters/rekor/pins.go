package rekor

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/indoubt/indoubt/adapters/rekor/trust"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// A policy has one pin for each log that may prove the job, holding its identity as JSON.
const logPin = "log."

func pinsOf(root trust.Root) (job.Pins, error) {
	pins := job.Pins{}
	for i, log := range root {
		identity, err := json.Marshal(log.Identity)
		if err != nil {
			return nil, problem.BadInput("the trusted root's %s: %s", text.Line(log.String()), text.Error(err))
		}
		pins[fmt.Sprint(logPin, i+1)] = string(identity)
	}
	return pins, nil
}

// pinned leaves out a pin that cannot be read, so that it trusts nothing.
func pinned(pins job.Pins) trust.Root {
	var root trust.Root
	for _, name := range slices.Sorted(maps.Keys(pins)) {
		var identity trust.Identity
		if strings.HasPrefix(name, logPin) && json.Unmarshal([]byte(pins[name]), &identity) == nil {
			root = append(root, trust.NewLog(identity))
		}
	}
	return root
}

// Repin returns the policy that a job enqueued at present would get. Keys come from the configuration alone.
func (t *target) Repin(_ job.Subject, given job.Pins) (job.Pins, error) {
	if len(given) > 0 {
		return nil, problem.BadInput("a Rekor job takes no pins").Then("update the target's trusted_root, and repin without any")
	}
	return maps.Clone(t.pins), nil
}
