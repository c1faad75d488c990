package witness_test

import (
	"bytes"
	"encoding/base64"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	sandbox "github.com/indoubt/indoubt/adapters/sandbox/witness"
	"github.com/indoubt/indoubt/adapters/witness"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
)

var capturePolicy = witness.Policy{
	LogID:       "trace-registry/v1",
	RegistryKey: "bc133259c094f63694b4ec48a295d7501a9a0cd536df5631fb4663c155f7bc90",
	WitnessKey:  "39bb654c9dc0afe1c0edef0deffaa69099b8518836c9ba26e0491535840f96b5",
}

func vector(t *testing.T, name string) []byte {
	t.Helper()
	file, err := os.ReadFile(adaptertest.Vector(t, "witness", name))
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func failedCheck(v job.Verdict) string {
	if i := slices.IndexFunc(v.Checks, func(c job.Check) bool { return c.Status == job.Failed }); i >= 0 {
		return v.Checks[i].Name
	}
	return ""
}

func TestTheRealCaptureVerifiesOnEveryBasis(t *testing.T) {
	post, upstream := vector(t, "witness-post.json"), gjson.ParseBytes(vector(t, "verification.json"))
	spelled := gjson.GetBytes(post, "receipt_b64").Str
	bare, _ := base64.StdEncoding.DecodeString(spelled)
	shouted := witness.Policy{LogID: capturePolicy.LogID, RegistryKey: strings.ToUpper(capturePolicy.RegistryKey), WitnessKey: " " + capturePolicy.WitnessKey + "\n"}
	for _, c := range []struct {
		basis string
		file  []byte
	}{
		{witness.BasisPost, post},
		{witness.BasisPost, slices.Concat([]byte("\ufeff"), post, []byte("\r\n"))},
		{witness.BasisLog, vector(t, "witness-readback.json")},
		{witness.BasisInclusion, vector(t, "witness-inclusion.json")},
		{witness.BasisReceipt, bare},
		{witness.BasisReceipt, []byte(spelled[:76] + "\r\n" + spelled[76:] + "\r\n")},
	} {
		v, err := witness.VerifyFiles(vector(t, "checkpoint-1.json"), c.file, shouted)
		if err != nil || !v.Is(job.Landed) || v.Basis != c.basis {
			t.Fatalf("%s: %+v, %v", c.basis, v, err)
		}
		var passed []string
		for _, check := range v.Checks {
			passed = append(passed, `"`+check.Name+`"`)
		}
		if got := "[" + strings.Join(passed, ",") + "]"; got != upstream.Get("checks.@keys").Raw || failedCheck(v) != "" {
			t.Errorf("%s: checks are %+v", c.basis, v.Checks)
		}
		for ours, theirs := range map[string]string{"signing digest": "checkpoint_signing_digest", "entry hash": "entry_hash", "root": "root"} {
			if v.Facts.Get(ours) != upstream.Get(theirs).Str {
				t.Errorf("%s: %s is %s", c.basis, ours, v.Facts.Get(ours))
			}
		}
		limits := strings.Join(v.Limits, " ")
		if v.Inclusion.Index != 936 || v.Inclusion.Size != 937 || !v.LoggedAt.IsZero() || !strings.Contains(limits, "signs no time") || !strings.Contains(limits, "The grade") {
			t.Errorf("%s: %+v", c.basis, v)
		}
	}
}

func TestEveryBitOfTheRealCaptureMatters(t *testing.T) {
	checkpoint, answer := vector(t, "checkpoint-1.json"), vector(t, "witness-post.json")
	spelled := gjson.GetBytes(answer, "receipt_b64").Str
	receipt, _ := base64.StdEncoding.DecodeString(spelled)
	for name, part := range map[string][]byte{"checkpoint": checkpoint, "receipt": receipt} {
		for bit := range 8 * len(part) {
			part[bit/8] ^= 1 << (bit % 8)
			altered := bytes.Replace(answer, []byte(spelled), base64.StdEncoding.AppendEncode(nil, receipt), 1)
			if v, _ := witness.VerifyFiles(checkpoint, altered, capturePolicy); v.Is(job.Landed) {
				t.Errorf("bit %d of the %s does not matter", bit, name)
			}
			part[bit/8] ^= 1 << (bit % 8)
		}
	}
}

func TestDeepNestingDoesNotExhaustTheStack(t *testing.T) {
	if _, err := witness.VerifyFiles([]byte(strings.Repeat("[", 16<<20)), nil, capturePolicy); err == nil {
		t.Error("it was taken for a checkpoint")
	}
}

func TestVerifyFilesTellsBadInputFromBadProof(t *testing.T) {
	answer := []byte(`{"receipt_b64":"AA=="}`)
	for name, err := range map[string]error{
		"checkpoint": second(witness.VerifyFiles([]byte("<html>"), answer, capturePolicy)),
		"receipt":    second(witness.VerifyFiles([]byte(sample), []byte(`{"detail":"not found"}`), capturePolicy)),
		"log_id":     second(witness.VerifyFiles([]byte(sample), answer, witness.Policy{})),
	} {
		if problem.KindOf(err) != problem.KindBadInput || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if v, err := witness.VerifyFiles([]byte(sample), answer, capturePolicy); err != nil || failedCheck(v) != witness.CheckIdentity {
		t.Errorf("%+v, %v", v, err)
	}
}

func second[T any](_ T, err error) error { return err }

func TestReceiptProfiles(t *testing.T) {
	stamped := time.Now().Add(-time.Hour).Truncate(time.Second)
	header := func(label int, value any) func(*sandbox.Receipt) {
		return func(r *sandbox.Receipt) { r.Protected[label] = value }
	}
	claim := func(key int, value any) func(*sandbox.Receipt) {
		return func(r *sandbox.Receipt) { r.Protected[15].(map[int]any)[key] = value }
	}
	window := int64(witness.ReceiptWindow.Seconds())
	const upstream, wide = witness.ProfileUpstream, witness.ProfileWide
	for name, c := range map[string]struct {
		profile sandbox.Profile
		edit    func(*sandbox.Receipt)
		issuer  string
		want    string // the profile that applies, or else the outcome
	}{
		"minimal":                  {profile: sandbox.Minimal, want: upstream},
		"timed":                    {want: upstream},
		"iat at the timestamp":     {edit: claim(6, stamped.Unix()), want: upstream},
		"iat at the window's end":  {edit: claim(6, stamped.Unix()+window), want: upstream},
		"iat too early":            {edit: claim(6, stamped.Unix()-1), want: job.OutcomeTimeSkew},
		"iat too late":             {edit: claim(6, stamped.Unix()+window+1), want: job.OutcomeTimeSkew},
		"iat as text":              {edit: claim(6, "now"), want: job.OutcomeMismatch},
		"claims without iat":       {edit: header(15, map[int]any{}), want: job.OutcomeMismatch},
		"an unknown claim":         {edit: claim(4, 1), want: job.OutcomeMismatch},
		"an unknown header":        {edit: header(-65538, "continuous"), want: job.OutcomeMismatch},
		"an empty grade":           {edit: header(-65537, ""), want: job.OutcomeMismatch},
		"another algorithm":        {edit: header(1, -7), want: job.OutcomeMismatch},
		"another kind of tree":     {edit: header(395, 2), want: job.OutcomeMismatch},
		"an unknown unsigned part": {edit: func(r *sandbox.Receipt) { r.Unprotected[398] = 1 }, want: job.OutcomeMismatch},
		"public-log coordinates":   {edit: func(r *sandbox.Receipt) { r.Unprotected[397] = map[string]any{"index": 7} }, want: wide},
		"wide":                     {profile: sandbox.Wide, want: wide},
		"the pinned issuer":        {profile: sandbox.Wide, issuer: sandbox.Issuer, want: wide},
		"the key id as issuer": {profile: sandbox.Wide, want: wide, edit: func(r *sandbox.Receipt) {
			claim(1, string(r.Protected[4].([]byte)))(r)
		}},
		"another kid":          {profile: sandbox.Wide, edit: header(4, []byte("0123456789abcdef")), want: job.OutcomeBadSignature},
		"kid as text":          {profile: sandbox.Wide, edit: header(4, "0123456789abcdef"), want: job.OutcomeMismatch},
		"another sub":          {profile: sandbox.Wide, edit: claim(2, strings.Repeat("0", 64)), want: job.OutcomeMismatch},
		"a pinned URL":         {profile: sandbox.Wide, edit: claim(1, "https://witness.example"), issuer: "https://witness.example", want: wide},
		"another key's issuer": {profile: sandbox.Wide, edit: claim(1, "0123456789abcdef"), want: job.OutcomeMismatch},
		"an unpinned issuer":   {profile: sandbox.Wide, issuer: "did:web:other.example", want: job.OutcomeMismatch},
	} {
		r := start(t, sandbox.Options{Profile: c.profile, Edit: c.edit}, func(config *witness.Config) { config.Issuer = c.issuer })
		subject := r.freeze(r.Registry.NextAt(stamped))
		for _, evidence := range [][]job.Evidence{r.send(subject).Evidence, r.fetch(subject)} {
			v := r.Prover.Verify(subject, evidence)
			if got := v.Facts.Get(witness.FactProfile); got != c.want && (v.Outcome != c.want || failedCheck(v) != witness.CheckProfile) {
				t.Errorf("%s, on %s: got %q, %s: %s", name, v.Basis, got, v.Outcome, v.Summary)
			}
		}
	}
}

func TestLimitsFollowWhatIsSigned(t *testing.T) {
	r := start(t, sandbox.Options{})
	subject := r.freeze(r.Registry.Next())
	posted := r.send(subject).Evidence
	regraded := []job.Evidence{{Basis: witness.BasisPost, Body: edited(t, string(posted[0].Body), "countersigned-observed", "mmr-verified")}}
	for name, c := range map[string]struct {
		evidence       []job.Evidence
		grade, attempt bool // whether each is among the limits
	}{"post": {posted, false, false}, "regraded": {regraded, true, false}, "inclusion": {r.fetch(subject), true, true}} {
		v := r.Prover.Verify(subject, c.evidence)
		limits := strings.Join(v.Limits, " ")
		if !v.Is(job.Landed) || v.LoggedAt.IsZero() || strings.Contains(limits, "no time") ||
			strings.Contains(limits, "The grade") != c.grade || strings.Contains(limits, "own attempt") != c.attempt {
			t.Errorf("%s: %+v", name, v)
		}
	}
}

func TestAPostAnswerMustNameItsScheme(t *testing.T) {
	r := start(t, sandbox.Options{})
	subject := r.freeze(r.Registry.Next())
	body := string(r.send(subject).Evidence[0].Body)
	for _, altered := range [][]byte{edited(t, body, "legacy", "sig_structure"), edited(t, body, "entry_hash_scheme", "other"), r.fetch(subject)[0].Body} {
		if v := r.Prover.Verify(subject, []job.Evidence{{Basis: witness.BasisPost, Body: altered}}); failedCheck(v) != witness.CheckBinding {
			t.Errorf("%s: %+v", altered, v)
		}
	}
}

func TestRepin(t *testing.T) {
	r := start(t, sandbox.Options{})
	subject, rotated := r.freeze(r.Registry.Next()), r.Rotate()
	pins, err := witness.Verifier{}.Repin(subject, job.Pins{witness.PinWitnessKey: strings.ToUpper(rotated)})
	if err != nil || pins[witness.PinWitnessKey] != rotated || pins[witness.PinLogID] != r.Registry.LogID || subject.Pins[witness.PinWitnessKey] == rotated {
		t.Fatalf("%v, %v", pins, err)
	}
	for want, given := range map[string]job.Pins{
		"no pin named":  {"url": "https://elsewhere.example"},
		"64 hex digits": {witness.PinWitnessKey: "abc"},
		"already has":   {witness.PinWitnessKey: subject.Pins[witness.PinWitnessKey]},
		"cannot verify": {witness.PinRegistryKey: rotated},
	} {
		if _, err := (witness.Verifier{}).Repin(subject, given); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v", given, err)
		}
	}
}

func FuzzVerifyAnswer(f *testing.F) {
	registry := sandbox.NewRegistry("log")
	checkpoint, policy := registry.Next(), witness.Policy{LogID: "log", RegistryKey: registry.Key(), WitnessKey: registry.Key()}
	c, _ := witness.ParseCheckpoint(checkpoint)
	f.Add([]byte(`{"receipt_b64":"0oRA","entry_hash":"` + witness.EntryHash(c.Digest).String() + `","capsule_id":"` + c.Digest.String() + `","audit_path":[]}`))
	f.Add([]byte("0oRA\r\n"))
	f.Fuzz(func(t *testing.T, answer []byte) {
		if v, _ := witness.VerifyFiles(checkpoint, answer, policy); v.Is(job.Landed) {
			t.Error("an answer that nobody signed verifies")
		}
	})
}
