package rekor

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
)

// PayloadType is the type of the envelopes that a Signer makes.
const PayloadType = "application/vnd.in-toto+json"

// Signer holds an ECDSA P-256 key.
type Signer struct {
	key *ecdsa.PrivateKey
	der []byte
}

// NewSigner makes a key.
func NewSigner() *Signer {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	return &Signer{key: key, der: must(x509.MarshalPKIXPublicKey(key.Public()))}
}

// PEM returns the public key, which is the verifier of the signer's envelopes.
func (s *Signer) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: s.der})
}

// Envelope signs a payload as a DSSE envelope. Each call gives another signature.
func (s *Signer) Envelope(payload []byte) []byte {
	return must(json.Marshal(object{
		"payloadType": PayloadType,
		"payload":     payload,
		"signatures":  []object{{"keyid": "", "sig": s.sign(pae(PayloadType, payload))}},
	}))
}

func (s *Signer) sign(message []byte) []byte {
	digest := sha256.Sum256(message)
	return must(ecdsa.SignASN1(rand.Reader, s.key, digest[:]))
}

// Proposal returns the request that logs an envelope as a dsse entry.
func Proposal(envelope, verifier []byte) []byte {
	return must(json.Marshal(object{
		"apiVersion": "0.0.1",
		"kind":       "dsse",
		"spec":       object{"proposedContent": object{"envelope": string(envelope), "verifiers": [][]byte{verifier}}},
	}))
}

func pae(payloadType string, payload []byte) []byte {
	return fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(payloadType), payloadType, len(payload), payload)
}

// object is encoded with sorted keys and no spaces, which is canonical for the values used here.
type object = map[string]any

// must is for calls that fail only on a bug in this package.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
