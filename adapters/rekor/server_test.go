package rekor_test

import (
	"crypto"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/rekor"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	"github.com/indoubt/indoubt/core/job"
)

const envV2Server = "INDOUBT_TEST_REKOR_V2"

// onRealV2 runs the rekor-tiles POSIX server, with no antispam, and returns a count of its leaves.
func onRealV2(t *testing.T, key crypto.Signer) (*rig, func() int) {
	binary := os.Getenv(envV2Server)
	if binary == "" {
		adaptertest.Unavailable(t, "set %s to the output of: go tool -C .ci/tools -n posix", envV2Server)
	}
	dir, ports := t.TempDir(), freePorts(3)
	keyFile := saved(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))}))
	server := exec.CommandContext(t.Context(), binary, "serve", "--hostname="+v2Origin, "--storage-dir="+dir, "--signer-filepath="+string(keyFile),
		"--checkpoint-interval=200ms", "--http-address=127.0.0.1", "--grpc-address=127.0.0.1",
		"--http-port="+ports[0], "--http-metrics-port="+ports[1], "--grpc-port="+ports[2])
	var output strings.Builder
	server.Stdout, server.Stderr = &output, &output
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	ended := make(chan struct{})
	go func() { _ = server.Wait(); close(ended) }()
	t.Cleanup(func() { <-ended })

	address, checkpoint := "http://127.0.0.1:"+ports[0], filepath.Join(dir, "checkpoint")
	for !healthy(address, checkpoint) {
		select {
		case <-ended:
			t.Fatalf("the server ended:\n%s", &output)
		case <-time.After(20 * time.Millisecond):
		}
	}
	front := http.NewServeMux()
	front.Handle("POST /", httputil.NewSingleHostReverseProxy(must(url.Parse(address))))
	front.Handle("GET /api/v2/", http.StripPrefix("/api/v2", http.FileServer(http.Dir(dir))))
	return newRig(t, must(fault.Serve(front)), v2Root(key.Public()), rekor.Config{Version: 2}), func() int {
		return must(strconv.Atoi(strings.Split(string(must(os.ReadFile(checkpoint))), "\n")[1]))
	}
}

func freePorts(n int) []string {
	ports := make([]string, n)
	for i := range ports {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		defer listener.Close()
		ports[i] = fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
	}
	return ports
}

func healthy(address, checkpoint string) bool {
	response, err := http.Get(address + "/healthz")
	if err != nil {
		return false
	}
	response.Body.Close()
	_, err = os.Stat(checkpoint)
	return response.StatusCode == http.StatusOK && err == nil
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
