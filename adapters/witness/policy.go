package witness

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
)

// The names of a witness job's pins.
const (
	PinLogID       = "log_id"
	PinRegistryKey = "registry_key"
	PinWitnessKey  = "witness_key"
	PinIssuer      = "issuer" // optional: the iss that a receipt of the wide profile must sign
)

var pinNames = []string{PinLogID, PinRegistryKey, PinWitnessKey, PinIssuer}

// Policy is what a checkpoint and its receipt must verify against. Keys are raw Ed25519 keys in hex.
type Policy struct {
	LogID       string
	RegistryKey string
	WitnessKey  string
	Issuer      string
}

func policyOf(pins job.Pins) Policy {
	return Policy{LogID: pins[PinLogID], RegistryKey: pins[PinRegistryKey], WitnessKey: pins[PinWitnessKey], Issuer: pins[PinIssuer]}
}

// Pins returns the policy as a job keeps it, with its keys in their one spelling.
func (p Policy) Pins() job.Pins {
	pins := job.Pins{PinLogID: p.LogID, PinRegistryKey: tidyKey(p.RegistryKey), PinWitnessKey: tidyKey(p.WitnessKey)}
	if p.Issuer != "" {
		pins[PinIssuer] = p.Issuer
	}
	return pins
}

// Validate reports the first pin that is absent or malformed.
func (p Policy) Validate() error {
	_, err := p.trust()
	return err
}

func tidyKey(key string) string { return strings.ToLower(strings.TrimSpace(key)) }

// trust is a valid policy, decoded.
type trust struct {
	logID, issuer     string
	registry, witness ed25519.PublicKey
}

func (p Policy) trust() (t trust, err error) {
	if p.LogID == "" {
		return t, errors.New(PinLogID + " is missing")
	}
	t.logID, t.issuer = p.LogID, p.Issuer
	if t.registry, err = parseKey(PinRegistryKey, p.RegistryKey); err != nil {
		return t, err
	}
	t.witness, err = parseKey(PinWitnessKey, p.WitnessKey)
	return t, err
}

func parseKey(name, spelling string) (ed25519.PublicKey, error) {
	key, err := hex.DecodeString(tidyKey(spelling))
	if err != nil || len(key) != ed25519.PublicKeySize {
		return nil, fmt.Errorf("%s must be an Ed25519 public key as 64 hex digits", name)
	}
	return key, nil
}

// keyID is the witness's short name for its key.
func (t trust) keyID() string { return Hash(sha256.Sum256(t.witness)).String()[:16] }

// Repin lays the given pins over the job's latest policy. It refuses a policy
// under which the job's own checkpoint could never verify.
func (Verifier) Repin(s job.Subject, given job.Pins) (job.Pins, error) {
	policies := append([]job.Pins{s.Pins}, s.Repins...)
	merged := job.Pins{}
	maps.Copy(merged, policies[len(policies)-1])
	for name, value := range given {
		if !slices.Contains(pinNames, name) {
			return nil, problem.BadInput("a witness job has no pin named %q", name).Then("use one of %s", strings.Join(pinNames, ", "))
		}
		merged[name] = value
	}
	pins := policyOf(merged).Pins()
	if err := policyOf(pins).Validate(); err != nil {
		return nil, problem.BadInput("%w", err)
	}
	if slices.ContainsFunc(policies, func(known job.Pins) bool { return maps.Equal(known, pins) }) {
		return nil, problem.Refused("the job already has these pins").Then("give the new key as %s=HEX", PinWitnessKey)
	}
	if _, failed := examineCheckpoint(s.Payload, policyOf(pins)); failed != nil {
		return nil, problem.Refused("the checkpoint cannot verify under these pins: %w", failed.cause)
	}
	return pins, nil
}
