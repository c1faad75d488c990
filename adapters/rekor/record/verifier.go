package record

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/indoubt/indoubt/core/text"
)

// MaxVerifiers is the most keys and certificates that one PEM text may hold.
const MaxVerifiers = 32

const (
	keyBlock         = "PUBLIC KEY"
	certificateBlock = "CERTIFICATE"
)

// Verifier is a public key, or a certificate with any issuers.
type Verifier struct {
	DER         []byte
	Certificate bool
	issuers     [][]byte
}

// ParseVerifiers reads PEM as people save it. A certificate that
// issued the one before it joins that one's chain.
func ParseVerifiers(file []byte) ([]Verifier, error) {
	decoded, err := text.Decode(file)
	if err != nil {
		return nil, err
	}
	var rest []byte
	for line := range bytes.FieldsFuncSeq(decoded, func(r rune) bool { return r == '\r' || r == '\n' }) {
		if line = bytes.TrimSpace(line); len(line) > 0 {
			rest = append(append(rest, line...), '\n')
		}
	}
	switch blocks := bytes.Count(rest, []byte("-----BEGIN ")); {
	case blocks == 0:
		return nil, errors.New("it holds no PEM public key or certificate")
	case blocks > MaxVerifiers:
		return nil, fmt.Errorf("it holds more than the limit of %d keys and certificates", MaxVerifiers)
	}
	var list verifierList
	for bytes.Contains(rest, []byte("-----BEGIN ")) {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			return nil, errors.New("a PEM block in it is damaged or cut short")
		}
		if err := list.add(block); err != nil {
			return nil, err
		}
	}
	return list.verifiers, nil
}

type verifierList struct {
	verifiers []Verifier
	issuer    []byte // whose certificate would continue the last chain
}

func (l *verifierList) add(block *pem.Block) error {
	switch {
	case strings.Contains(block.Type, "PRIVATE"):
		return errors.New("it holds a private key, and only the public key belongs here")
	case block.Type == keyBlock:
		if _, err := x509.ParsePKIXPublicKey(block.Bytes); err != nil {
			return fmt.Errorf("its public key cannot be read: %w", err)
		}
		l.verifiers, l.issuer = append(l.verifiers, Verifier{DER: block.Bytes}), nil
		return nil
	case block.Type != certificateBlock:
		return fmt.Errorf("it holds a block of type %q, not %s or %s", text.Cut(block.Type, 40), keyBlock, certificateBlock)
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return fmt.Errorf("its certificate cannot be read: %w", err)
	}
	if l.issuer != nil && bytes.Equal(l.issuer, certificate.RawSubject) {
		last := &l.verifiers[len(l.verifiers)-1]
		last.issuers = append(last.issuers, block.Bytes)
	} else {
		l.verifiers = append(l.verifiers, Verifier{DER: block.Bytes, Certificate: true})
	}
	if l.issuer = certificate.RawIssuer; bytes.Equal(l.issuer, certificate.RawSubject) {
		l.issuer = nil
	}
	return nil
}

// loggedVerifier takes the key or leaf certificate from a v1 body. Most bindings need no more than its bytes.
func loggedVerifier(encoded []byte) Verifier {
	block, _ := pem.Decode(encoded)
	if block == nil {
		return Verifier{}
	}
	return Verifier{DER: block.Bytes, Certificate: block.Type == certificateBlock}
}

// PEM encodes the verifiers as Rekor v1 does.
func PEM(verifiers ...Verifier) []byte {
	var encoded []byte
	for _, v := range verifiers {
		kind := keyBlock
		if v.Certificate {
			kind = certificateBlock
		}
		for _, der := range append([][]byte{v.DER}, v.issuers...) {
			encoded = append(encoded, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})...)
		}
	}
	return encoded
}

// key is nil if the verifier cannot be read.
func (v Verifier) key() crypto.PublicKey {
	if !v.Certificate {
		if key, err := x509.ParsePKIXPublicKey(v.DER); err == nil {
			return key
		}
	} else if certificate, err := x509.ParseCertificate(v.DER); err == nil {
		return certificate.PublicKey
	}
	return nil
}

func (v Verifier) sameKey(other Verifier) bool {
	key, ok := v.key().(interface{ Equal(crypto.PublicKey) bool })
	return ok && key.Equal(other.key())
}

// Signs checks a log's signature. v1 hashes with SHA-256 whatever its key, and v2 with the key's own hash.
func Signs(key crypto.PublicKey, message, signature []byte) bool {
	_, own := algorithm(key)
	return signsMessage(key, own, message, signature) || own != crypto.SHA256 && signsMessage(key, crypto.SHA256, message, signature)
}

// signsMessage checks a DSSE signature. Ed25519 takes no hash.
func signsMessage(key crypto.PublicKey, hash crypto.Hash, message, signature []byte) bool {
	if key, ok := key.(ed25519.PublicKey); ok {
		return ed25519.Verify(key, message, signature)
	}
	return signsDigest(key, hash, digest(hash, message), signature)
}

func signsDigest(key crypto.PublicKey, hash crypto.Hash, sum, signature []byte) bool {
	switch key := key.(type) {
	case *ecdsa.PublicKey:
		return ecdsa.VerifyASN1(key, sum, signature)
	case *rsa.PublicKey:
		return rsa.VerifyPKCS1v15(key, hash, sum, signature) == nil
	case ed25519.PublicKey:
		return ed25519.VerifyWithOptions(key, sum, signature, &ed25519.Options{Hash: crypto.SHA512}) == nil
	}
	return false
}

// algorithm returns the name and hash under which Rekor v2 logs a key, or no name if it cannot.
func algorithm(key crypto.PublicKey) (keyDetails string, hash crypto.Hash) {
	switch key := key.(type) {
	case *ecdsa.PublicKey:
		switch key.Params().BitSize {
		case 256:
			return "PKIX_ECDSA_P256_SHA_256", crypto.SHA256
		case 384:
			return "PKIX_ECDSA_P384_SHA_384", crypto.SHA384
		case 521:
			return "PKIX_ECDSA_P521_SHA_512", crypto.SHA512
		}
	case *rsa.PublicKey:
		if bits := key.Size() * 8; bits == 2048 || bits == 3072 || bits == 4096 {
			return fmt.Sprintf("PKIX_RSA_PKCS1V15_%d_SHA256", bits), crypto.SHA256
		}
	case ed25519.PublicKey:
		return "PKIX_ED25519_PH", crypto.SHA512
	}
	return "", crypto.SHA256
}
