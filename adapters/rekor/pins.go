package rekor

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/indoubt/indoubt/adapters/rekor/record"
	"github.com/indoubt/indoubt/adapters/rekor/trust"
	"github.com/indoubt/indoubt/adapters/rekor/wire"
	"github.com/indoubt/indoubt/adapters/setting"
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

// Repin makes a policy from "trusted_root" (a file) or "log_key" (PEM, or DER in base64), and "origin".
// With neither key, it is the one that a job enqueued at present would get.
func (t *target) Repin(_ job.Subject, given job.Pins) (job.Pins, error) {
	for name := range given {
		if name != "trusted_root" && name != "log_key" && name != "origin" {
			return nil, problem.BadInput("a Rekor job has no pin %q", name).Then("give trusted_root, log_key or origin")
		}
	}
	origin := strings.TrimSpace(given["origin"])
	logs, err := t.logs, error(nil)
	switch file, key := given["trusted_root"], given["log_key"]; {
	case file != "" && key != "":
		err = problem.BadInput("give trusted_root or log_key, not both")
	case file != "":
		if logs, err = LoadRoot(setting.Path(file)); err == nil {
			logs, _, err = chooseLogs(logs, t.names, t.version)
		}
	case key != "":
		logs, err = t.logWithKey(key, origin)
	}
	if err != nil {
		return nil, err
	}
	if origin != "" {
		logs = logs.Also(origin)
	}
	return pinsOf(logs.Also(t.names...))
}

func (t *target) logWithKey(key, origin string) (trust.Root, error) {
	der, err := wire.Base64([]byte(strings.TrimSpace(key)))
	if keys, pemErr := record.ParseVerifiers([]byte(key)); pemErr == nil {
		der, err = keys[0].DER, nil
	}
	log := trust.NewLog(trust.Identity{Key: der, Names: t.logs[0].Names, Start: time.Unix(0, 0).UTC()})
	if err != nil || log.Usable() != nil {
		return nil, problem.BadInput("log_key is not a public key").Then("give it as PEM, or as DER in base64")
	}
	if origin != "" {
		log.Names = []string{origin}
	}
	log.ID = log.KeyID(t.version, log.Names[0])
	return trust.Root{log}, nil
}
