package rekor

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// canonical is what the log keeps of a proposed entry.
type canonical struct {
	body     []byte
	envelope string   // its hash
	keys     []string // what the search index finds it by
}

// canonicalize checks a proposed dsse entry as the real server does.
func canonicalize(proposal []byte) (canonical, error) {
	var proposed struct {
		Kind, APIVersion string
		Spec             struct {
			ProposedContent struct {
				Envelope  string
				Verifiers [][]byte
			}
		}
	}
	if err := json.Unmarshal(proposal, &proposed); err != nil {
		return canonical{}, err
	}
	if proposed.Kind != "dsse" || proposed.APIVersion != "0.0.1" {
		return canonical{}, errors.New("only dsse 0.0.1 entries are accepted")
	}
	content := proposed.Spec.ProposedContent
	var envelope struct {
		PayloadType string
		Payload     []byte
		Signatures  []struct{ Sig string }
	}
	if err := json.Unmarshal([]byte(content.Envelope), &envelope); err != nil {
		return canonical{}, err
	}
	verifierOf := map[string][]byte{}
	for _, signature := range envelope.Signatures {
		verifierOf[signature.Sig] = nil
	}
	if err := assign(verifierOf, content.Verifiers, pae(envelope.PayloadType, envelope.Payload)); err != nil {
		return canonical{}, err
	}
	var signatures []object
	for _, signature := range slices.Sorted(maps.Keys(verifierOf)) {
		signatures = append(signatures, object{"signature": signature, "verifier": verifierOf[signature]})
	}
	envelopeHash, payloadHash := hexHash([]byte(content.Envelope)), hexHash(envelope.Payload)
	body := must(json.Marshal(object{"apiVersion": "0.0.1", "kind": "dsse", "spec": object{
		"envelopeHash": object{"algorithm": "sha256", "value": envelopeHash},
		"payloadHash":  object{"algorithm": "sha256", "value": payloadHash},
		"signatures":   signatures,
	}}))
	return canonical{body: body, envelope: envelopeHash, keys: []string{"sha256:" + envelopeHash, "sha256:" + payloadHash}}, nil
}

// assign finds each signature's verifier. As on the real server, a verifier serves one
// signature, and one that fits none is an error unless every signature already has its own.
func assign(verifierOf map[string][]byte, verifiers [][]byte, message []byte) error {
	if len(verifierOf) == 0 {
		return errors.New("the envelope has no signature")
	}
	open := len(verifierOf)
	for _, verifier := range verifiers {
		key, encoded, err := parseVerifier(verifier)
		if err != nil {
			return err
		}
		before := open
		for signature, found := range verifierOf {
			raw, err := base64.StdEncoding.DecodeString(signature)
			if found == nil && err == nil && verifies(key, message, raw) {
				verifierOf[signature] = encoded
				open--
				break
			}
		}
		if open == 0 {
			return nil
		}
		if open == before {
			break
		}
	}
	return errors.New("could not verify envelope")
}

func parseVerifier(verifier []byte) (key crypto.PublicKey, encoded []byte, err error) {
	first, rest := pem.Decode(verifier)
	if first == nil {
		return nil, nil, errors.New("the verifier is not PEM")
	}
	for block := first; block != nil; block, rest = pem.Decode(rest) {
		encoded = append(encoded, pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes})...)
	}
	if first.Type == "PUBLIC KEY" {
		key, err = x509.ParsePKIXPublicKey(first.Bytes)
		return key, encoded, err
	}
	certificate, err := x509.ParseCertificate(first.Bytes)
	if err != nil {
		return nil, nil, fmt.Errorf("the verifier: %w", err)
	}
	return certificate.PublicKey, encoded, nil
}

func verifies(key crypto.PublicKey, message, signature []byte) bool {
	digest := sha256.Sum256(message)
	switch key := key.(type) {
	case *ecdsa.PublicKey:
		return ecdsa.VerifyASN1(key, digest[:], signature)
	case *rsa.PublicKey:
		return rsa.VerifyPKCS1v15(key, crypto.SHA256, digest[:], signature) == nil
	case ed25519.PublicKey:
		return ed25519.Verify(key, message, signature)
	}
	return false
}

func hexHash(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}
