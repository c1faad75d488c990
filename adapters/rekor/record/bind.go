package record

import (
	"bytes"
	"crypto"
	"errors"
	"slices"
)

// Strictness is how closely an entry must match a claim.
type Strictness int

// The levels of strictness.
const (
	// SameKey suits an envelope that someone else submitted, perhaps with a certificate for the key.
	SameKey Strictness = iota
	// SameVerifier also tells a certificate from its key, and from another for that key.
	SameVerifier
	// SameText also requires the envelope byte for byte, where the entry records that.
	SameText
)

// Claim is the signature that an entry is supposed to hold: an envelope, or else a digest and its signature.
type Claim struct {
	Envelope  *Envelope
	Digest    Digest
	Signature []byte
	// Verifiers may be empty. The entry's own key then has to verify the signature.
	Verifiers  []Verifier
	Strictness Strictness
}

// Bind says why the body is not an entry for the claim, if it is not.
func (b *Body) Bind(c *Claim) error {
	if err := b.Matches(c); err != nil {
		return err
	}
	// A payload hash leaves the payload's type open; only the signature or the text's hash fixes it.
	if len(c.Verifiers) > 0 && (b.hashesMessage() || b.sameText(c)) {
		return nil
	}
	for _, signer := range b.Signers {
		if !b.verifies(signer, c) {
			return errors.New("the signature does not verify with the entry's key")
		}
	}
	return nil
}

// Matches is Bind without any signature check: enough to tell whose entry this is.
func (b *Body) Matches(c *Claim) error {
	if err := b.matchDigest(c); err != nil {
		return err
	}
	switch {
	case !b.matchSignatures(c):
		return errors.New("the entry holds another signature")
	case len(c.Verifiers) > 0 && !slices.ContainsFunc(b.Signers, c.accepts):
		return errors.New("the entry names another key or certificate")
	case c.Strictness == SameText && !b.hashesMessage() && !b.sameText(c):
		return errors.New("the entry is for another spelling of this envelope")
	}
	return nil
}

func (b *Body) matchDigest(c *Claim) error {
	hash := b.digest.hash()
	switch {
	case c.Envelope == nil && !b.hashesMessage():
		return errors.New("the entry is for an envelope, not for a signed digest")
	case c.Envelope == nil:
		if c.Digest.hash() != hash || !bytes.Equal(c.Digest.Digest, b.digest.Digest) {
			return errors.New("the entry is for another digest")
		}
		return nil
	}
	hashed := c.Envelope.Payload
	if b.hashesMessage() {
		hashed = c.Envelope.pae()
	}
	if !bytes.Equal(digest(hash, hashed), b.digest.Digest) || b.payloadType != "" && b.payloadType != c.Envelope.PayloadType {
		return errors.New("the entry is for another payload")
	}
	return nil
}

// matchSignatures wants the same set on both sides, except that a hashedrekord has room for only one.
func (b *Body) matchSignatures(c *Claim) bool {
	if b.omitsSignature() {
		return b.sameText(c)
	}
	claimed := [][]byte{c.Signature}
	if c.Envelope != nil {
		claimed = c.Envelope.Signed()
	}
	logged := make([][]byte, len(b.Signers))
	for i, signer := range b.Signers {
		logged[i] = signer.Signature
	}
	return subset(logged, claimed) && (b.hashesMessage() || subset(claimed, logged))
}

func subset(part, whole [][]byte) bool {
	return !slices.ContainsFunc(part, func(item []byte) bool {
		return len(item) == 0 || !slices.ContainsFunc(whole, func(other []byte) bool { return bytes.Equal(item, other) })
	})
}

func (b *Body) sameText(c *Claim) bool {
	return c.Envelope != nil && c.Envelope.text != nil && bytes.Equal(b.envelopeHash, c.Envelope.TextHash())
}

func (c *Claim) accepts(logged Signer) bool {
	return slices.ContainsFunc(c.Verifiers, func(v Verifier) bool {
		return len(v.DER) > 0 && bytes.Equal(v.DER, logged.Verifier.DER) || c.Strictness == SameKey && v.sameKey(logged.Verifier)
	})
}

func (b *Body) verifies(signer Signer, c *Claim) bool {
	key := signer.Verifier.key()
	if b.hashesMessage() {
		return signsDigest(key, b.digest.hash(), b.digest.Digest, signer.Signature)
	}
	hash := crypto.SHA256
	if b.Version == 2 {
		_, hash = algorithm(key)
	}
	signatures := [][]byte{signer.Signature}
	if b.omitsSignature() {
		signatures = c.Envelope.Signed()
	}
	message := c.Envelope.pae()
	return slices.ContainsFunc(signatures, func(signature []byte) bool { return signsMessage(key, hash, message, signature) })
}
