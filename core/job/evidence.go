package job

import (
	"crypto/sha256"
	"fmt"
	"time"
)

// Pins is a trust policy: the keys and names that evidence must verify against.
type Pins map[string]string

// Subject is all that a prover needs to know about a job. A queue builds it and
// a target's prover reads it, so neither needs the other's state.
type Subject struct {
	Kind   string `json:"kind"`             // the kind of target, which picks the prover
	Target string `json:"target,omitempty"` // a configured target's name, if the job has one
	// Endpoint is the URL that an attached job names, contacted only with leave. It is never written out, since its path may be a secret.
	Endpoint string `json:"-"`
	Key      string `json:"key,omitempty"` // the effect key
	// Content is a digest of the job's meaning, for targets whose key does not fix it.
	// The same key with other content is refused.
	Content string `json:"content,omitempty"`
	// Owns names something that only one unfinished job of the target may have.
	Owns    string            `json:"owns,omitempty"`
	Payload []byte            `json:"payload,omitempty"` // frozen: never altered
	Params  map[string]string `json:"params,omitempty"`  // frozen: given with the payload, such as a verifier
	Pins    Pins              `json:"pins,omitempty"`
	Repins  []Pins            `json:"repins,omitempty"` // authorised later, oldest first; core tries each as Pins
	// Claims are unverified hints about where to look, such as a stored UUID.
	Claims map[string]string `json:"claims,omitempty"`
	// Attempts are the sends that we made ourselves.
	Attempts []Attempt `json:"attempts,omitempty"`
}

// Submission is what a user hands in to be frozen.
type Submission struct {
	Payload []byte
	Params  map[string]string
}

// Origin says how evidence reached us.
type Origin string

// The origins of evidence.
const (
	FromSend   Origin = "send"   // the answer to our own write
	FromSource Origin = "source" // saved by the attached system
	FromTarget Origin = "target" // read back from the target
)

// BasisRecord marks a job's own archived record, which proves nothing.
const BasisRecord = "record"

// Evidence is something observed about a job, byte for byte. It is append-only.
// Bodies that cannot be proof, such as error pages, go through text.Safe first.
type Evidence struct {
	Queue    string    `json:"queue"` // core sets Queue, Job, Origin and, if it is zero, At
	Job      ID        `json:"job"`
	Origin   Origin    `json:"origin"`
	At       time.Time `json:"at"`
	Basis    string    `json:"basis"`              // what the body is, in the prover's words
	Endpoint string    `json:"endpoint,omitempty"` // scheme and host, or a file name
	Status   int       `json:"status,omitempty"`   // the HTTP status, if it had one
	Body     []byte    `json:"body"`
}

// Digest is equal for two observations of the same thing; a job keeps the first.
func (e *Evidence) Digest() [sha256.Size]byte {
	h := sha256.New()
	fmt.Fprintf(h, "%s\x00%s\x00%d\x00", e.Origin, e.Basis, e.Status)
	h.Write(e.Body)
	return [sha256.Size]byte(h.Sum(nil))
}
