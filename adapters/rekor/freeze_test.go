package rekor_test

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/rekor"
	sandbox "github.com/indoubt/indoubt/adapters/sandbox/rekor"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
)

type signing struct {
	key     crypto.Signer
	options crypto.SignerOpts
}

var rsaKey = sync.OnceValue(func() *rsa.PrivateKey { return must(rsa.GenerateKey(rand.Reader, 2048)) })

func withCurve(curve elliptic.Curve, hash crypto.Hash) signing {
	return signing{must(ecdsa.GenerateKey(curve, rand.Reader)), hash}
}

func withEd25519() signing {
	_, key, _ := ed25519.GenerateKey(rand.Reader)
	return signing{key, crypto.Hash(0)}
}

func (s signing) pem() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(s.key.Public()))}))
}

// chain returns a certificate for the key, and that of its issuer.
func (s signing) chain() (leaf, issuer string) {
	authority := withEd25519().key
	top := &x509.Certificate{Subject: pkix.Name{CommonName: "authority"}, IsCA: true, BasicConstraintsValid: true}
	issue := func(template *x509.Certificate, key crypto.PublicKey) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, top, key, authority))}))
	}
	return issue(&x509.Certificate{Subject: pkix.Name{CommonName: "builder"}}, s.key.Public()), issue(top, authority.Public())
}

func signedWith(verifier string, signers ...signing) job.Submission {
	payload := []byte(rand.Text())
	var signatures []map[string][]byte
	for _, s := range signers {
		message := fmt.Appendf(nil, "DSSEv1 4 type %d %s", len(payload), payload)
		signatures = append(signatures, map[string][]byte{"sig": must(crypto.SignMessage(s.key, rand.Reader, message, s.options))})
	}
	envelope := must(json.Marshal(map[string]any{"payloadType": "type", "payload": payload, "signatures": signatures}))
	return job.Submission{Payload: envelope, Params: map[string]string{"verifier": verifier}}
}

// logsAll sends each submission, and wants the log's own leaf to be the predicted one.
func (r *rig) logsAll(submissions map[string]job.Submission) {
	var names []string
	var subjects []job.Subject
	for name, submission := range submissions {
		s, err := r.Freezer.Freeze(submission)
		if err != nil || !bytes.Equal(s.Payload, submission.Payload) {
			r.t.Fatalf("%s: %v", name, err)
		}
		names, subjects = append(names, name), append(subjects, s)
	}
	for i, reply := range r.Sender.Send(r.t.Context(), subjects) {
		if v := r.Prover.Verify(subjects[i], reply.Evidence); v.Locators.Get("uuid") != subjects[i].Key {
			r.t.Errorf("%s: %v %s", names[i], reply.Err, v.Summary)
		}
	}
}

func loggableByBoth() map[string]job.Submission {
	p256, other, pkcs := withCurve(elliptic.P256(), crypto.SHA256), withCurve(elliptic.P256(), crypto.SHA256), signing{rsaKey(), crypto.SHA256}
	leaf, issuer := p256.chain()
	spaced := signedWith(p256.pem(), p256)
	spaced.Payload = append(bytes.ReplaceAll(spaced.Payload, []byte(","), []byte(",\r\n ")), "\r\n"...)
	return map[string]job.Submission{
		"P-256":               signedWith(p256.pem(), p256),
		"RSA":                 signedWith(pkcs.pem(), pkcs),
		"certificate":         signedWith(leaf, p256),
		"chain":               signedWith(leaf+issuer, p256),
		"two signers":         signedWith(other.pem()+p256.pem(), p256, other),
		"a key that is spare": signedWith(other.pem()+p256.pem(), p256),
		"PEM from an editor":  signedWith("\ufeffour key\n\n"+strings.ReplaceAll("  "+p256.pem(), "\n", " \r\n\r\n  "), p256),
		"PEM with CR alone":   signedWith(strings.ReplaceAll(p256.pem(), "\n", "\r"), p256),
		"CRLF envelope":       spaced,
	}
}

func TestV1PredictsTheLeaf(t *testing.T) {
	r, _ := onV1(t)
	submissions, edwards := loggableByBoth(), withEd25519()
	submissions["Ed25519"] = signedWith(edwards.pem(), edwards)
	r.logsAll(submissions)
}

func TestFreezeRefuses(t *testing.T) {
	p256, p384, edwards := withCurve(elliptic.P256(), crypto.SHA256), withCurve(elliptic.P384(), crypto.SHA384), withEd25519()
	pss := signing{rsaKey(), &rsa.PSSOptions{Hash: crypto.SHA256}}
	good := signedWith(p256.pem(), p256)
	file := func(content []byte) job.Submission { return job.Submission{Payload: content, Params: good.Params} }
	private := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(p256.key))}))
	root := saved(t, sandbox.New().TrustedRoot())
	for _, c := range []struct {
		version    int
		submission job.Submission
		cause      string
	}{
		{1, file(nil), "not a DSSE envelope"},
		{1, file([]byte("hello")), "not a DSSE envelope"},
		{1, file([]byte(`{"a":1}`)), "no payloadType"},
		{1, file([]byte(`{"payloadType":"t","payload":"","signatures":[]}`)), "no signatures"},
		{1, file(good.Payload[:40]), "not valid JSON"},
		{1, file(slices.Concat(good.Payload, []byte("\n"), good.Payload)), "not valid JSON"},
		{1, file(append([]byte("\ufeff"), good.Payload...)), "byte-order mark"},
		{1, file(bytes.ReplaceAll(good.Payload, []byte("="), nil)), "padding"},
		{1, file(make([]byte, rekor.MaxPayload+1)), "limit of 4.0 MiB"},
		{1, signedWith("", p256), "--verifier"},
		{1, signedWith("ssh-ed25519 AAAA", p256), "no PEM"},
		{1, signedWith(p256.pem()[:90], p256), "cut short"},
		{1, signedWith(private, p256), "private key"},
		{1, signedWith(edwards.pem(), p256), "does not verify"},
		{1, signedWith(p256.pem(), p256, edwards), "signature 2 does not verify"},
		{1, signedWith(p256.pem(), p256, p256), "two signatures by one key"},
		{1, signedWith(p384.pem(), p384), "SHA-384"},
		{2, signedWith(p384.pem(), p256), "does not verify"},
		{2, signedWith(edwards.pem(), edwards), "Ed25519"},
		{2, signedWith(pss.pem(), pss), "RSA-PSS"},
	} {
		target := must(rekor.New("log", rekor.Config{URL: "https://log.invalid", TrustedRoot: root, Version: c.version}))
		_, err := target.Freezer.Freeze(c.submission)
		if wantError(t, err, c.cause); problem.KindOf(err) != problem.KindBadInput {
			t.Errorf("%s is not bad input", c.cause)
		}
	}
}

func TestVersionFollowsTheTrustedRoot(t *testing.T) {
	root, edwards := setting.Path(adaptertest.Vector(t, "rekor", "roots", "staging-b.json")), withEd25519()
	for url, version := range map[string]int{"https://rekor.sigstage.dev/": 1, "https://log2025-alpha3.rekor.sigstage.dev": 2, "https://proxy.invalid": 1} {
		s, err := must(rekor.New("log", rekor.Config{URL: url, TrustedRoot: root})).Freezer.Freeze(signedWith(edwards.pem(), edwards))
		if (err == nil) != (version == 1) || err == nil && len(s.Pins) != 1 {
			t.Errorf("%s should be v%d with one key: %v %v", url, version, s.Pins, err)
		}
	}
}

func TestBadSettings(t *testing.T) {
	const url = "https://log.invalid"
	document := sandbox.New().TrustedRoot()
	root := saved(t, append([]byte("\ufeff"), document...))
	for cause, c := range map[string]rekor.Config{
		"url is missing":          {TrustedRoot: root},
		"trusted_root is missing": {URL: url},
		"plain HTTP":              {URL: "http://log.invalid", TrustedRoot: root},
		"cannot read":             {URL: url, TrustedRoot: root + "-absent"},
		"not a Sigstore":          {URL: url, TrustedRoot: saved(t, []byte("PEM"))},
		"no transparency log":     {URL: url, TrustedRoot: saved(t, []byte("{}"))},
		"validFor.start":          {URL: url, TrustedRoot: saved(t, edited(document, "tlogs.publicKey.validFor", to(nil)))},
		"version":                 {URL: url, TrustedRoot: root, Version: 3},
		"read_url":                {URL: url, TrustedRoot: root, Version: 1, ReadURL: url},
		"verifier is unusable":    {URL: url, TrustedRoot: root, Verifier: root},
	} {
		_, err := rekor.New("log", c)
		wantError(t, err, cause)
	}
}
