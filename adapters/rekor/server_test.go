package rekor_test

import (
	"crypto"
	"crypto/ed25519"
	"crypto/elliptic"
	"net/http"
	"os"
	"testing"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/rekor"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	"github.com/indoubt/indoubt/adapters/sandbox/rekorv2"
	"github.com/indoubt/indoubt/core/job"
)

const envV2Server = "INDOUBT_TEST_REKOR_V2"

// onRealV2 also returns a count of the server's leaves.
func onRealV2(t *testing.T, key crypto.Signer) (*rig, func() int) {
	program := os.Getenv(envV2Server)
	if program == "" {
		adaptertest.Unavailable(t, "set %s to the output of: go tool -C .ci/tools -n posix", envV2Server)
	}
	server := must(rekorv2.Start(t.Context(), program, t.TempDir(), key))
	t.Cleanup(server.Close)
	return newRig(t, must(fault.Serve(server)), rekorv2.TrustedRoot(key.Public()), rekor.Config{Version: 2}), server.Leaves
}

func TestRealV2(t *testing.T) {
	t.Parallel()
	r, leaves := onRealV2(t, withEd25519().key)
	r.conforms()
	submissions, p384, p521 := loggableByBoth(), withCurve(elliptic.P384(), crypto.SHA384), withCurve(elliptic.P521(), crypto.SHA512)
	prehashed := signing{withEd25519().key, &ed25519.Options{Hash: crypto.SHA512}}
	submissions["P-384"], submissions["P-521"] = signedWith(p384.pem(), p384), signedWith(p521.pem(), p521)
	submissions["Ed25519ph"] = signedWith(prehashed.pem(), prehashed)
	r.logsAll(submissions)

	sent := r.landed()
	before, again := leaves(), r.send(sent.Subject)
	if again.Evidence[0].Status != http.StatusConflict || leaves() != before {
		t.Errorf("a repeat gave %+v", again)
	}
	wantVerdict(t, r.Prover.Verify(sent.Subject, again.Evidence), job.Landed, job.OutcomeVerified)
	v, _ := r.readback(attached(sent.Subject.Payload))
	wantVerdict(t, v, job.Landed, job.OutcomeVerified)
	r.landed()
	wantVerdict(t, r.recheck(sent).Value.Verdict, job.Landed, job.OutcomeVerified)
}

func TestRealV2WithAnECDSAKey(t *testing.T) {
	for _, curve := range []elliptic.Curve{elliptic.P256(), elliptic.P384(), elliptic.P521()} {
		t.Run(curve.Params().Name, func(t *testing.T) {
			t.Parallel()
			r, _ := onRealV2(t, withCurve(curve, crypto.SHA256).key)
			r.landed()
		})
	}
}
