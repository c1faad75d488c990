package record

import (
	"crypto"
	"errors"
	"fmt"
	"strings"

	"github.com/indoubt/indoubt/adapters/rekor/wire"
	"github.com/indoubt/indoubt/core/text"
)

// Body is what a log entry says was signed, whatever its kind.
type Body struct {
	Kind, APIVersion string
	Version          int // of Rekor
	Signers          []Signer

	// digest is that of the signed message in a hashedrekord, and of the payload in the other kinds.
	digest       Digest
	envelopeHash []byte
	payloadType  string
}

// Signer is a logged signature and its verifier. Kind intoto 0.0.1 logs no signature.
type Signer struct {
	Signature []byte
	Verifier  Verifier
}

// Digest is a hash value, as v2 and bundles spell it.
type Digest struct {
	Algorithm string     `json:"algorithm"`
	Digest    wire.Bytes `json:"digest"`
}

// hash is zero for an unknown algorithm.
func (d Digest) hash() crypto.Hash {
	return hashes[strings.ToLower(d.Algorithm)]
}

var hashes = map[string]crypto.Hash{
	"sha256": crypto.SHA256, "sha2_256": crypto.SHA256,
	"sha384": crypto.SHA384, "sha2_384": crypto.SHA384,
	"sha512": crypto.SHA512, "sha2_512": crypto.SHA512,
}

type v1Hash struct {
	Algorithm string   `json:"algorithm"`
	Value     wire.Hex `json:"value"`
}

func (h v1Hash) digest() Digest { return Digest{h.Algorithm, wire.Bytes(h.Value)} }

type v2Signature struct {
	Content  wire.Bytes `json:"content"`
	Verifier struct {
		PublicKey   wire.Raw `json:"publicKey"`
		Certificate wire.Raw `json:"x509Certificate"`
	} `json:"verifier"`
}

func (s v2Signature) signer() Signer {
	if certificate := s.Verifier.Certificate.RawBytes; len(certificate) > 0 {
		return Signer{s.Content, Verifier{DER: certificate, Certificate: true}}
	}
	return Signer{s.Content, Verifier{DER: s.Verifier.PublicKey.RawBytes}}
}

// spec has the fields of every kind, which do not clash, so that a body is decoded once.
type spec struct {
	// dsse 0.0.1
	EnvelopeHash v1Hash `json:"envelopeHash"`
	PayloadHash  v1Hash `json:"payloadHash"`
	Signatures   []struct {
		Signature wire.Bytes `json:"signature"`
		Verifier  wire.Bytes `json:"verifier"`
	} `json:"signatures"`

	// hashedrekord 0.0.1
	Data struct {
		Hash v1Hash `json:"hash"`
	} `json:"data"`
	Signature struct {
		Content   wire.Bytes `json:"content"`
		PublicKey struct {
			Content wire.Bytes `json:"content"`
		} `json:"publicKey"`
	} `json:"signature"`

	// intoto 0.0.1 and 0.0.2
	PublicKey wire.Bytes `json:"publicKey"`
	Content   struct {
		Hash        v1Hash `json:"hash"`
		PayloadHash v1Hash `json:"payloadHash"`
		Envelope    struct {
			PayloadType string `json:"payloadType"`
			Signatures  []struct {
				Sig       wire.Bytes `json:"sig"`
				PublicKey wire.Bytes `json:"publicKey"`
			} `json:"signatures"`
		} `json:"envelope"`
	} `json:"content"`

	HashedRekordV002 struct {
		Data      Digest      `json:"data"`
		Signature v2Signature `json:"signature"`
	} `json:"hashedRekordV002"`
	DSSEV002 struct {
		PayloadHash Digest        `json:"payloadHash"`
		Signatures  []v2Signature `json:"signatures"`
	} `json:"dsseV002"`
}

// ParseBody reads the canonical body of an entry.
func ParseBody(canonical []byte) (*Body, error) {
	var parsed struct {
		Kind       string `json:"kind"`
		APIVersion string `json:"apiVersion"`
		Spec       spec   `json:"spec"`
	}
	if wire.Unmarshal(canonical, &parsed) != nil {
		return nil, errors.New("the entry's body cannot be read")
	}
	b, s := &Body{Kind: parsed.Kind, APIVersion: parsed.APIVersion, Version: 1}, &parsed.Spec
	switch b.Kind + " " + b.APIVersion {
	case "dsse 0.0.1":
		b.digest, b.envelopeHash = s.PayloadHash.digest(), s.EnvelopeHash.Value
		for _, logged := range s.Signatures {
			b.Signers = append(b.Signers, Signer{logged.Signature, loggedVerifier(logged.Verifier)})
		}
	case "hashedrekord 0.0.1":
		b.digest = s.Data.Hash.digest()
		b.Signers = []Signer{{s.Signature.Content, loggedVerifier(s.Signature.PublicKey.Content)}}
	case "intoto 0.0.1":
		b.digest, b.envelopeHash = s.Content.PayloadHash.digest(), s.Content.Hash.Value
		b.Signers = []Signer{{Verifier: loggedVerifier(s.PublicKey)}}
	case "intoto 0.0.2":
		// Its envelope hash is whatever the client said, and so is left out.
		b.digest, b.payloadType = s.Content.PayloadHash.digest(), s.Content.Envelope.PayloadType
		for _, logged := range s.Content.Envelope.Signatures {
			signature, err := wire.Base64(logged.Sig)
			if err != nil {
				return nil, fmt.Errorf("the entry's signature: %w", err)
			}
			b.Signers = append(b.Signers, Signer{signature, loggedVerifier(logged.PublicKey)})
		}
	case "hashedrekord 0.0.2":
		b.Version, b.digest = 2, s.HashedRekordV002.Data
		b.Signers = []Signer{s.HashedRekordV002.Signature.signer()}
	case "dsse 0.0.2":
		b.Version, b.digest = 2, s.DSSEV002.PayloadHash
		for _, logged := range s.DSSEV002.Signatures {
			b.Signers = append(b.Signers, logged.signer())
		}
	default:
		return nil, fmt.Errorf("the entry is of kind %q, which cannot be bound", text.Cut(b.Kind+" "+b.APIVersion, 40))
	}
	if b.digest.hash() == 0 || len(b.Signers) == 0 {
		return nil, errors.New("the entry's body has no digest or no signature")
	}
	return b, nil
}

// hashesMessage reports whether the digest is that of the signed message.
func (b *Body) hashesMessage() bool { return b.Kind == "hashedrekord" }

func (b *Body) omitsSignature() bool { return b.Kind == "intoto" && b.APIVersion == "0.0.1" }
