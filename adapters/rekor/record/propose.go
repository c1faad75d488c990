package record

import (
	"bytes"
	"crypto"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"
)

// Proposal is a request to log an envelope, and the body that the log will store for it.
type Proposal struct{ Request, Body []byte }

// object is encoded with sorted keys and no spaces, which for these values is the RFC 8785 form.
type object = map[string]any

// Propose builds the proposal for a Rekor version, and refuses what that version would.
// The same arguments always give the same bytes.
func Propose(version int, e *Envelope, verifiers []Verifier) (Proposal, error) {
	build := e.proposeV1
	if version == 2 {
		build = e.proposeV2
	}
	request, body, err := build(verifiers)
	if err != nil {
		return Proposal{}, err
	}
	var p Proposal
	if p.Request, err = json.Marshal(request); err != nil {
		return Proposal{}, err
	}
	p.Body, err = json.Marshal(body)
	return p, err
}

func (e *Envelope) proposeV1(verifiers []Verifier) (request, body object, err error) {
	if err := e.checkSpelling(); err != nil {
		return nil, nil, err
	}
	// Rekor refuses a verifier that fits no signature, so only those in use are sent.
	var used [][]byte
	verifierOf := map[string][]byte{}
	message := e.pae()
	for i, signature := range e.Signatures {
		at := slices.IndexFunc(verifiers, func(v Verifier) bool { return signsMessage(v.key(), crypto.SHA256, message, signature.Sig.raw) })
		if at < 0 {
			return nil, nil, e.whyUnverified(1, i, verifiers)
		}
		if verifierOf[signature.Sig.text] != nil {
			continue // a plain repeat, which the log drops
		}
		encoded := PEM(verifiers[at])
		if slices.ContainsFunc(used, func(other []byte) bool { return bytes.Equal(other, encoded) }) {
			return nil, nil, errors.New("it has two signatures by one key, which Rekor v1 refuses; keep one")
		}
		verifierOf[signature.Sig.text], used = encoded, append(used, encoded)
	}
	var signatures []object
	for _, signature := range slices.Sorted(maps.Keys(verifierOf)) {
		signatures = append(signatures, object{"signature": signature, "verifier": verifierOf[signature]})
	}
	entry := func(spec object) object { return object{"apiVersion": "0.0.1", "kind": "dsse", "spec": spec} }
	hash := func(sum []byte) object { return object{"algorithm": "sha256", "value": hex.EncodeToString(sum)} }
	return entry(object{"proposedContent": object{"envelope": string(e.text), "verifiers": used}}),
		entry(object{"envelopeHash": hash(e.TextHash()), "payloadHash": hash(e.PayloadHash()), "signatures": signatures}), nil
}

// checkSpelling refuses text that we can read and Rekor v1 cannot, since v1 is sent the text itself.
func (e *Envelope) checkSpelling() error {
	var spelling struct{ Payload string }
	switch {
	case bytes.HasPrefix(e.text, []byte("\ufeff")):
		return errors.New("it starts with a byte-order mark, which Rekor v1 refuses; save it as UTF-8 without one")
	case !utf8.Valid(e.text):
		return errors.New("it is not UTF-8, which Rekor v1 requires; save it as UTF-8 with no byte-order mark")
	case json.Unmarshal(e.text, &spelling) != nil:
		return errors.New("it is not valid JSON")
	case !padded(spelling.Payload) || slices.ContainsFunc(e.Signatures, func(s Signature) bool { return !padded(s.Sig.text) }):
		return errors.New("its base64 has no padding, which Rekor v1 requires")
	}
	return nil
}

func padded(encoded string) bool {
	digits := 0
	for _, c := range []byte(encoded) {
		if c != '\r' && c != '\n' {
			digits++
		}
	}
	return digits%4 == 0
}

// proposeV2 logs the first signature that has a verifier: a v2 entry holds only one.
func (e *Envelope) proposeV2(verifiers []Verifier) (request, body object, err error) {
	message := e.pae()
	for _, signature := range e.Signed() {
		for _, v := range verifiers {
			key := v.key()
			keyDetails, hash := algorithm(key)
			sum := digest(hash, message)
			if keyDetails == "" || !signsDigest(key, hash, sum, signature) {
				continue
			}
			form := "publicKey"
			if v.Certificate {
				form = "x509Certificate"
			}
			signed := object{"content": signature, "verifier": object{"keyDetails": keyDetails, form: object{"rawBytes": v.DER}}}
			spec := object{"hashedRekordV002": object{"data": object{"algorithm": v2HashNames[hash], "digest": sum}, "signature": signed}}
			return object{"hashedRekordRequestV002": object{"digest": sum, "signature": signed}},
				object{"apiVersion": "0.0.2", "kind": "hashedrekord", "spec": spec}, nil
		}
	}
	return nil, nil, e.whyUnverified(2, 0, verifiers)
}

var v2HashNames = map[crypto.Hash]string{crypto.SHA256: "SHA2_256", crypto.SHA384: "SHA2_384", crypto.SHA512: "SHA2_512"}

// whyUnverified tells a wrong verifier from a good signature of a kind that the log does not take.
func (e *Envelope) whyUnverified(version, at int, verifiers []Verifier) error {
	message, signature := e.pae(), e.Signatures[at].Sig.raw
	for _, v := range verifiers {
		key := v.key()
		for _, hash := range []crypto.Hash{crypto.SHA256, crypto.SHA384, crypto.SHA512} {
			if key, ok := key.(*rsa.PublicKey); ok && rsa.VerifyPSS(key, hash, digest(hash, message), signature, nil) == nil {
				return fmt.Errorf("it is signed with RSA-PSS, which Rekor v%d cannot log; sign with ECDSA P-256", version)
			}
			if !signsMessage(key, hash, message, signature) {
				continue
			}
			if _, ok := key.(ed25519.PublicKey); ok {
				return errors.New("it is signed with Ed25519, which Rekor v2 cannot log; use a v1 log, or sign with ECDSA P-256")
			}
			return fmt.Errorf("it is signed with a key and hash (%s) that Rekor v%d cannot log; sign with ECDSA P-256 and SHA-256", hash, version)
		}
	}
	return fmt.Errorf("signature %d does not verify with the verifier; give the public key or certificate that signed it", at+1)
}
