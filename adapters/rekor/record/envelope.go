// Package record knows what Rekor stores for a signature: it predicts
// the body of a new entry, and binds the body of a logged one to a job.
package record

import (
	"bytes"
	"crypto"
	_ "crypto/sha256" // for crypto.Hash.New
	_ "crypto/sha512" // likewise
	"errors"
	"fmt"

	"github.com/indoubt/indoubt/adapters/rekor/wire"
	"github.com/indoubt/indoubt/core/text"
)

// MaxSignatures is the most signatures that an envelope may have.
const MaxSignatures = 32

// Envelope is a DSSE envelope.
type Envelope struct {
	PayloadType string      `json:"payloadType"`
	Payload     wire.Bytes  `json:"payload"`
	Signatures  []Signature `json:"signatures"`

	text []byte // as it was given; nil if it came inside a bundle
}

// Signature is one of an envelope's signatures.
type Signature struct {
	Sig spelled `json:"sig"`
}

// spelled is base64 that keeps its spelling, which Rekor v1 copies into the entry.
type spelled struct {
	text string
	raw  []byte
}

func (s *spelled) UnmarshalText(text []byte) (err error) {
	s.text = string(text)
	s.raw, err = wire.Base64(text)
	return err
}

// ParseEnvelope reads an envelope, and keeps its text.
func ParseEnvelope(file []byte) (*Envelope, error) {
	envelope := &Envelope{text: file}
	decoded, err := text.Decode(file)
	if err != nil || !bytes.HasPrefix(bytes.TrimSpace(decoded), []byte("{")) {
		return nil, errors.New("it is not a JSON object")
	}
	if err := wire.Unmarshal(decoded, envelope); errors.Is(err, wire.ErrTooManyValues) {
		return nil, err
	} else if err != nil {
		return nil, errors.New("it is not valid JSON with a base64 payload and signatures")
	}
	return envelope, envelope.Validate()
}

// Validate checks that the envelope has all its parts.
func (e *Envelope) Validate() error {
	switch {
	case e.PayloadType == "":
		return errors.New("it has no payloadType")
	case len(e.Signatures) == 0:
		return errors.New("it has no signatures")
	case len(e.Signatures) > MaxSignatures:
		return fmt.Errorf("it has more than the limit of %d signatures", MaxSignatures)
	}
	for i, signature := range e.Signatures {
		if len(signature.Sig.raw) == 0 {
			return fmt.Errorf("signature %d is empty", i+1)
		}
	}
	return nil
}

// Signed returns the signatures' bytes.
func (e *Envelope) Signed() [][]byte {
	signatures := make([][]byte, len(e.Signatures))
	for i, signature := range e.Signatures {
		signatures[i] = signature.Sig.raw
	}
	return signatures
}

// PayloadHash returns the SHA-256 of the decoded payload.
func (e *Envelope) PayloadHash() []byte { return digest(crypto.SHA256, e.Payload) }

// TextHash returns the SHA-256 of the envelope as it was given.
func (e *Envelope) TextHash() []byte { return digest(crypto.SHA256, e.text) }

// pae is the message that the signatures cover.
func (e *Envelope) pae() []byte {
	return append(fmt.Appendf(nil, "DSSEv1 %d %s %d ", len(e.PayloadType), e.PayloadType, len(e.Payload)), e.Payload...)
}

func digest(hash crypto.Hash, message []byte) []byte {
	h := hash.New()
	h.Write(message)
	return h.Sum(nil)
}
