package rekor_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"testing"

	"github.com/indoubt/indoubt/adapters/rekor"
	"github.com/indoubt/indoubt/adapters/rekor/record"
	"github.com/indoubt/indoubt/adapters/rekor/trust"
	sandbox "github.com/indoubt/indoubt/adapters/sandbox/rekor"
	"github.com/indoubt/indoubt/core/job"
)

// logged returns a log's root, an envelope, and the log's answer for it.
func logged() (root trust.Root, envelope, answer []byte) {
	log, signer := sandbox.New(), sandbox.NewSigner()
	envelope = signer.Envelope([]byte("seed"))
	served := httptest.NewRecorder()
	log.ServeHTTP(served, httptest.NewRequest(http.MethodGet, "/api/v1/log/entries/"+must(log.Add(envelope, signer.PEM())).ID, nil))
	return must(trust.ParseRoot(log.TrustedRoot())), envelope, served.Body.Bytes()
}

func FuzzEntry(f *testing.F) {
	root, _, answer := logged()
	other := attached(sandbox.NewSigner().Envelope([]byte("seed")))
	f.Add(answer)
	f.Fuzz(func(t *testing.T, answer []byte) {
		evidence := []job.Evidence{{Basis: "rekor-v1-entry", Body: answer}, {Basis: "rekor-v2-entry", Body: answer}, {Basis: "rekor-not-found", Body: answer}}
		if v := rekor.Offline(root).Verify(other, evidence); !v.Is(job.Unproven) {
			t.Errorf("an envelope that was never logged is %s", v.Conclusion)
		}
	})
}

func FuzzBundle(f *testing.F) {
	root, envelope, _ := logged()
	f.Add(fmt.Appendf(nil, `{"mediaType":"application/vnd.dev.sigstore.bundle.v0.3+json","dsseEnvelope":%s,"verificationMaterial":{"publicKey":{},
		"tlogEntries":[{"logIndex":"0","logId":{"keyId":%s},"canonicalizedBody":"e30=","inclusionProof":{"hashes":[],"checkpoint":{"envelope":%q}}}]}}`,
		envelope, must(json.Marshal(root[0].ID)), "o\n1\nKKOhj2zWQGsIbp/9ofm4oT289EsPPzLLkDGhH9BTrPk=\n\n\u2014 o AAAAAAA=\n"))
	f.Fuzz(func(t *testing.T, bundle []byte) {
		if v, _ := rekor.VerifyBundle(bundle, root, nil); v.Is(job.Landed) {
			t.Error("a bundle that the log never signed is proven")
		}
	})
}

// Whatever is added to a signed note, or taken from it, it opens as what the log signed or not at all.
func FuzzNote(f *testing.F) {
	log := sandbox.New()
	served := httptest.NewRecorder()
	log.ServeHTTP(served, httptest.NewRequest(http.MethodGet, "/api/v1/log", nil))
	var info struct{ SignedTreeHead string }
	_ = json.Unmarshal(served.Body.Bytes(), &info) // if it fails, so does opening the note
	root, signed := must(trust.ParseRoot(log.TrustedRoot())), []byte(info.SignedTreeHead)
	want, _, err := root.Open(1, signed)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(uint(len(signed)), uint(0), []byte("\u2014 witness AAAAAAA=\n"))
	f.Fuzz(func(t *testing.T, at, cut uint, added []byte) { // an edit, since each fuzzing process has a key of its own
		at %= uint(len(signed)) + 1
		edited := slices.Concat(signed[:at], added, signed[at+cut%(uint(len(signed))-at+1):])
		for version := 1; version <= 2; version++ {
			if got, _, err := root.Open(version, edited); err == nil && !reflect.DeepEqual(got.Checkpoint, want.Checkpoint) {
				t.Errorf("%q opens as %+v", edited, got)
			}
		}
	})
}

// A proposal, if there is one, must bind to what it was made from.
func FuzzProposal(f *testing.F) {
	signer := sandbox.NewSigner()
	f.Add(signer.Envelope([]byte("seed")), signer.PEM())
	f.Fuzz(func(t *testing.T, file, key []byte) {
		envelope, err := record.ParseEnvelope(file)
		verifiers, keyErr := record.ParseVerifiers(key)
		for version := 1; version <= 2 && err == nil && keyErr == nil; version++ {
			if proposal, err := record.Propose(version, envelope, verifiers); err == nil {
				if err := must(record.ParseBody(proposal.Body)).Bind(&record.Claim{Envelope: envelope, Verifiers: verifiers, Strictness: record.SameText}); err != nil {
					t.Error(err)
				}
			}
		}
	})
}

func FuzzBodyAndRoot(f *testing.F) {
	log := sandbox.New()
	claim := &record.Claim{Envelope: must(record.ParseEnvelope(sandbox.NewSigner().Envelope([]byte("seed"))))}
	f.Add(log.TrustedRoot())
	f.Add([]byte(`{"kind":"intoto","apiVersion":"0.0.2","spec":{"content":{"payloadHash":{"algorithm":"sha256","value":"00"},"envelope":{"signatures":[{"sig":"QUFBQQ=="}]}}}}`))
	f.Fuzz(func(t *testing.T, document []byte) {
		if body, err := record.ParseBody(document); err == nil && body.Bind(claim) == nil {
			t.Error("a body that never saw the signature binds")
		}
		if root, err := trust.ParseRoot(document); err == nil {
			if _, _, err := root.Open(1, []byte(sandbox.Host+" - 1\n0\n\n\n\u2014 "+sandbox.Host+" AAAAAAA=\n")); err == nil {
				t.Error("an unsigned checkpoint opens")
			}
		}
	})
}
