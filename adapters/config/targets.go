package config

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

const (
	maxBatch    = 10_000
	maxAttempts = 1_000_000
	maxTimeout  = time.Hour
)

// Kinded holds the one key that every queue and target has.
type Kinded struct{ Kind string }

// Sending holds the keys that a target of any kind may have.
type Sending struct {
	Retry     job.Retry
	Batch     int
	Timeout   time.Duration
	Breaker   port.Breaker
	Mirror    string
	PublishTo string
}

// Kind returns the section's kind, which must be among the choices.
func (s Section) Kind(choices []string) (string, error) {
	if s.value == nil {
		return "", problem.BadInput("there is no such section")
	}
	if s.at("kind").value == nil {
		return "", s.fault("has no kind").Then("add kind = one of %s", strings.Join(slices.Sorted(slices.Values(choices)), ", "))
	}
	kind, err := s.at("kind").text()
	if kind = strings.ToLower(strings.TrimSpace(kind)); err == nil && !slices.Contains(choices, kind) {
		err = s.at("kind").fault("is an unknown kind").Then("%s", Suggest(kind, choices))
	}
	return kind, err
}

var namePattern = regexp.MustCompile(`^[\pL\pN][\pL\pM\pN_.-]*$`)

// checkNames keeps names fit for filters, which ignore case, and for folders.
func (f *File) checkNames() error {
	for name, section := range f.Queues {
		if strings.EqualFold(name, job.NativeQueue) {
			return section.fault("is built in").Then("remove the section, or give the queue another name")
		}
	}
	for _, sections := range []map[string]Section{f.Queues, f.Targets} {
		taken := map[string]bool{}
		for _, name := range slices.Sorted(maps.Keys(sections)) {
			switch folded := strings.ToLower(name); {
			case !namePattern.MatchString(name) || len(name) > 64:
				return sections[name].fault("has an unfit name").Then("use up to 64 letters, digits, dots, dashes and underscores")
			case taken[folded]:
				return sections[name].fault("differs from another name only in case")
			default:
				taken[folded] = true
			}
		}
	}
	return nil
}

// Tune lays the [retry] table, then the target's own sending keys, over its kind's defaults.
func (f *File) Tune(t *port.Target) error {
	if err := f.Retry.decodeRetry(&t.Retry); err != nil {
		return err
	}
	s, configured := f.Targets[t.Name]
	if !configured {
		return nil
	}
	if err := s.at("retry").decodeRetry(&t.Retry); err != nil {
		return err
	}
	for _, key := range []string{"batch", "timeout", "breaker"} {
		if t.Driver != nil && s.at(key).value != nil {
			return s.at(key).fault("cannot be used with a target of kind %s", t.Kind).Then("remove it; slots and rpc_timeout bound its sends")
		}
	}
	c := Sending{Batch: t.Batch, Timeout: t.Timeout, Breaker: t.Breaker}
	if c.Breaker == (port.Breaker{}) && s.at("breaker").value != nil {
		c.Breaker = port.DefaultBreaker
	}
	if err := s.only(&c); err != nil {
		return err
	}
	switch b := c.Breaker; {
	case c.Batch != t.Batch && (c.Batch < 1 || c.Batch > maxBatch):
		return s.at("batch").fault("must be from 1 to %d", maxBatch)
	case c.Timeout != t.Timeout && (c.Timeout <= 0 || c.Timeout > maxTimeout):
		return s.at("timeout").fault("must be above zero and at most 1h")
	case b.Failures > 0 && (b.Window == 0 || b.Open == 0 || b.Trials == 0 || b.Successes == 0):
		return s.at("breaker").fault("needs window, open, trials and successes above zero").Then("set failures = 0 to turn it off")
	}
	t.Batch, t.Timeout, t.Breaker, t.Mirror, t.PublishTo = c.Batch, c.Timeout, c.Breaker, c.Mirror, c.PublishTo
	return nil
}

// only is Decode that passes over the keys of the target's own kind.
func (s Section) only(c *Sending) error {
	table := map[string]any{}
	for key := range Fields(reflect.TypeFor[Sending]()) {
		if value := s.at(key).value; value != nil {
			table[key] = value
		}
	}
	return Section{s.document, s.keys, table}.Decode(c)
}

func (s Section) decodeRetry(r *job.Retry) error {
	if s.value == nil {
		return nil
	}
	if err := s.Decode(r); err != nil {
		return err
	}
	switch {
	case s.at("max").value == nil:
		r.Max = max(r.Max, r.Initial)
	case s.at("initial").value == nil:
		r.Initial = min(r.Initial, r.Max)
	}
	switch {
	case r.MaxAttempts < 1 || r.MaxAttempts > maxAttempts:
		return s.at("max_attempts").fault("must be from 1 to %d", maxAttempts)
	case r.Initial <= 0 || r.Max < r.Initial:
		return s.at("initial").fault("must be above zero, and no more than max")
	case r.Multiplier < 1:
		return s.at("multiplier").fault("must be at least 1")
	case r.Jitter > 1:
		return s.at("jitter").fault("must be from 0 to 1")
	}
	return nil
}

// CheckRoutes refuses a mirror or publish_to that names no fit target, or that leads in a circle.
func (f *File) CheckRoutes(targets port.Targets) error {
	for _, t := range targets.All {
		s := f.Targets[t.Name]
		if err := s.CheckTarget("mirror", t.Mirror, t.Kind, targets); err != nil {
			return err
		}
		if err := s.CheckTarget("publish_to", t.PublishTo, "", targets); err != nil {
			return err
		}
		if t.Mirror != "" && t.Sender == nil {
			return s.at("mirror").fault("cannot be used with a target of kind %s", t.Kind)
		}
	}
	for _, t := range targets.All {
		if circle := circleFrom([]string{t.Name}, targets); circle != nil {
			return f.Targets[t.Name].fault("sends jobs in a circle: %s", strings.Join(circle, " > ")).Then("remove a mirror or a publish_to")
		}
	}
	return nil
}

func circleFrom(path []string, targets port.Targets) []string {
	last := targets.Named(path[len(path)-1])
	for _, next := range []string{last.Mirror, last.PublishTo} {
		if longer := append(slices.Clip(path), next); slices.Contains(path, next) {
			return longer
		} else if next != "" {
			if circle := circleFrom(longer, targets); circle != nil {
				return circle
			}
		}
	}
	return nil
}

// CheckTarget refuses a key whose value, unless it is empty, does not name a target of the kind. An empty kind is any.
func (s Section) CheckTarget(key, name, kind string, targets port.Targets) error {
	var fit []string
	for _, t := range targets.All {
		if kind == "" || t.Kind == kind {
			fit = append(fit, t.Name)
		}
	}
	if name == "" || slices.Contains(fit, name) {
		return nil
	}
	return s.at(key).fault("names no %s", strings.TrimSpace(kind+" target")).Then("%s", Suggest(name, fit))
}
