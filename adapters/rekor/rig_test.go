package rekor_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/rekor"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	sandbox "github.com/indoubt/indoubt/adapters/sandbox/rekor"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func saved(tb testing.TB, content []byte) setting.Path {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		tb.Fatal(err)
	}
	return setting.Path(path)
}

// failed names the check that failed, or is "-".
func failed(v job.Verdict) string {
	for _, check := range v.Checks {
		if check.Status == job.Failed {
			return check.Name
		}
	}
	return "-"
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one with %q", err, part)
	}
}

func wantVerdict(t *testing.T, v job.Verdict, conclusion job.Conclusion, outcome string) {
	t.Helper()
	if v.Conclusion != conclusion || v.Outcome != outcome {
		t.Errorf("got %s (%s), want %s (%s): %s", v.Conclusion, v.Outcome, conclusion, outcome, v.Summary)
	}
}

var creates = fault.All(fault.Method("POST"), fault.Path("/log/entries"))

// rig is a target behind the fault proxy, used as the engine would use it.
type rig struct {
	port.Target
	t      *testing.T
	proxy  *fault.Proxy
	config rekor.Config
	signer *sandbox.Signer
	made   int
}

func newRig(t *testing.T, proxy *fault.Proxy, root []byte, c rekor.Config) *rig {
	t.Cleanup(proxy.Close)
	c.URL, c.TrustedRoot = proxy.URL(), saved(t, root)
	return &rig{Target: must(rekor.New("log", c)), t: t, proxy: proxy, config: c, signer: sandbox.NewSigner()}
}

func onV1(t *testing.T) (*rig, *sandbox.Log) {
	log := sandbox.New()
	return newRig(t, must(fault.Serve(log)), log.TrustedRoot(), rekor.Config{}), log
}

func (r *rig) envelope() []byte {
	r.made++
	return r.signer.Envelope(fmt.Appendf(nil, `{"build":%d}`, r.made))
}

func (r *rig) submission() job.Submission {
	return job.Submission{Payload: r.envelope(), Params: map[string]string{"verifier": string(r.signer.PEM())}}
}

// job returns a frozen job with its first attempt written ahead.
func (r *rig) job() job.Subject {
	s := must(r.Freezer.Freeze(r.submission()))
	s.Attempts = []job.Attempt{{Claims: r.prepare()}}
	return s
}

func (r *rig) prepare() map[string]string {
	return must(r.Sender.(port.Preparer).Prepare(r.t.Context()))
}

func (r *rig) send(s job.Subject) job.Reply { return r.Sender.Send(r.t.Context(), []job.Subject{s})[0] }

// landed sends a new job, and returns it with its proof.
func (r *rig) landed() port.Inquiry {
	s := r.job()
	evidence := r.send(s).Evidence
	for i := range evidence {
		evidence[i].At = time.Now()
	}
	wantVerdict(r.t, r.Prover.Verify(s, evidence), job.Landed, job.OutcomeVerified)
	return port.Inquiry{Subject: s, Known: evidence}
}

// readback returns the verdict on what is known and what the log says, and all that evidence.
func (r *rig) readback(s job.Subject, known ...job.Evidence) (job.Verdict, []job.Evidence) {
	r.t.Helper()
	fetched := r.Prover.Fetch(r.t.Context(), []port.Inquiry{{Subject: s, Known: known}})[0]
	if fetched.Err != nil {
		r.t.Fatal(fetched.Err)
	}
	known = append(known, fetched.Value...)
	return r.Prover.Verify(s, known), known
}

func (r *rig) recheck(inquiry port.Inquiry) port.Result[port.Recheck] {
	return r.Prover.(port.Rechecker).Recheck(r.t.Context(), []port.Inquiry{inquiry})[0]
}

// attached is a job as another system's queue presents it.
func attached(envelope []byte, claims ...string) job.Subject {
	s := job.Subject{Kind: rekor.Kind, Payload: envelope, Claims: map[string]string{}}
	for i := 0; i < len(claims); i += 2 {
		s.Claims[claims[i]] = claims[i+1]
	}
	return s
}
