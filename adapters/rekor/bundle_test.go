package rekor_test

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/rekor"
	"github.com/indoubt/indoubt/adapters/rekor/trust"
	sandbox "github.com/indoubt/indoubt/adapters/sandbox/rekor"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
)

func publicBundle(t *testing.T, name, root string) ([]byte, trust.Root) {
	t.Helper()
	dir := adaptertest.Vector(t, "rekor")
	return must(os.ReadFile(filepath.Join(dir, "cases", name, "bundle.sigstore.json"))), must(rekor.LoadRoot(setting.Path(filepath.Join(dir, root))))
}

func TestPublicBundles(t *testing.T) {
	table := csv.NewReader(bytes.NewReader(must(os.ReadFile(adaptertest.Vector(t, "rekor", "cases.tsv")))))
	table.Comma = '\t'
	for _, row := range must(table.ReadAll())[1:] {
		t.Run(row[0], func(t *testing.T) {
			file, root := publicBundle(t, row[0], row[1])
			v := must(rekor.VerifyBundle(file, root, nil))
			if v.Is(job.Landed) != (row[2] == "accept") || failed(v) != row[3] {
				t.Errorf("got %s at %s, want %s at %s: %s", v.Conclusion, failed(v), row[2], row[3], v.Summary)
			}
			if row[2] == "reject" && !strings.Contains(v.Summary, row[3]) {
				t.Errorf("the summary does not name the check: %s", v.Summary)
			}
		})
	}
}

// edited returns a JSON document with the value at a dotted path changed; a nil result removes it.
func edited(document []byte, path string, change func(any) any) []byte {
	var top any
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	if err := decoder.Decode(&top); err != nil {
		panic(err)
	}
	steps, parent := strings.Split(path, "."), top
	for _, step := range steps[:len(steps)-1] {
		if parent = parent.(map[string]any)[step]; step == "tlogEntries" || step == "tlogs" {
			parent = parent.([]any)[0]
		}
	}
	object, last := parent.(map[string]any), steps[len(steps)-1]
	if object[last] = change(object[last]); object[last] == nil {
		delete(object, last)
	}
	return must(json.Marshal(top))
}

func to(value any) func(any) any { return func(any) any { return value } }

func replacing(old, replacement string) func(any) any {
	return func(value any) any { return strings.Replace(value.(string), old, replacement, 1) }
}

func TestAlteredBundles(t *testing.T) {
	const entry = "verificationMaterial.tlogEntries."
	v1, v1Root := publicBundle(t, "happy-path-intoto-in-dsse-v3", "roots/production.json")
	v2, v2Root := publicBundle(t, "rekor2-happy-path", "roots/staging-a.json")
	badLineAfterGood := func(value any) any {
		line := value.(string)[strings.Index(value.(string), "\n\n")+2:]
		return value.(string) + line[:len(line)-12] + "AAAAAAAAAA=\n"
	}
	for _, c := range []struct {
		name   string
		file   []byte
		path   string
		change func(any) any
		fails  string
	}{
		{"global index", v1, entry + "logIndex", to("155690851"), "set"},
		{"negative index", v1, entry + "logIndex", to("-1"), "set"},
		{"time", v1, entry + "integratedTime", to("1734374577"), "set"},
		{"time before the key", v1, entry + "integratedTime", to("1500000000"), "trust"},
		{"no SET", v1, entry + "inclusionPromise", to(nil), "set"},
		{"shard index", v1, entry + "inclusionProof.logIndex", to("33786587"), "proof"},
		{"no checkpoint", v1, entry + "inclusionProof.checkpoint", to(nil), "checkpoint"},
		{"signer renamed", v1, entry + "inclusionProof.checkpoint.envelope", replacing("\u2014 rekor", "\u2014 other"), "checkpoint"},
		{"payload type", v1, "dsseEnvelope.payloadType", to("text/plain"), "binding"},
		{"certificate", v1, "verificationMaterial.certificate.rawBytes", replacing("MIII", "MIIJ"), "binding"},
		{"stated kind", v1, entry + "kindVersion.kind", to("intoto"), "binding"},
		{"no entries", v1, "verificationMaterial.tlogEntries", to([]any{}), "proof"},
		{"index as a number", v1, entry + "logIndex", to(155690850), "-"},
		{"a stranger's entry first", v1, "verificationMaterial.tlogEntries", func(v any) any { return append([]any{map[string]any{}}, v.([]any)...) }, "-"},
		{"v2 index", v2, entry + "logIndex", to("734"), "proof"},
		{"v2 size", v2, entry + "inclusionProof.checkpoint.envelope", replacing("\n736\n", "\n737\n"), "checkpoint"},
		{"v2 bad line after a good one", v2, entry + "inclusionProof.checkpoint.envelope", badLineAfterGood, "checkpoint"},
		{"v2 digest", v2, "messageSignature.messageDigest.digest", replacing("oM", "oN"), "binding"},
		{"v2 hash algorithm", v2, "messageSignature.messageDigest.algorithm", to("SHA2_384"), "binding"},
		{"v2 root left to the checkpoint", v2, entry + "inclusionProof.rootHash", to(nil), "-"},
		{"v2 URL-safe base64", v2, "messageSignature.messageDigest.digest", replacing("/", "_"), "-"},
	} {
		v := must(rekor.VerifyBundle(edited(c.file, c.path, c.change), append(v1Root[:1:1], v2Root...), nil))
		if failed(v) != c.fails || v.Is(job.Landed) != (c.fails == "-") {
			t.Errorf("%s: %s at %s, want a failure at %s: %s", c.name, v.Conclusion, failed(v), c.fails, v.Summary)
		}
	}
}

func TestValidityWindowIsInclusive(t *testing.T) {
	file, _ := publicBundle(t, "happy-path-v0.1", "roots/production.json")
	document := must(os.ReadFile(adaptertest.Vector(t, "rekor", "roots", "production.json")))
	for end, fails := range map[string]string{"2023-07-12T15:56:36Z": "-", "2023-07-12T15:56:35Z": "trust"} {
		root := must(trust.ParseRoot(edited(document, "tlogs.publicKey.validFor.end", to(end))))
		if v := must(rekor.VerifyBundle(file, root, nil)); failed(v) != fails {
			t.Errorf("ending %s: failed at %s, want %s", end, failed(v), fails)
		}
	}
}

func TestBundleWithItsKey(t *testing.T) {
	file, root := publicBundle(t, "managed-key-happy-path", "roots/production.json")
	key := must(os.ReadFile(adaptertest.Vector(t, "rekor", "cases", "managed-key-happy-path", "key.pub")))
	wantVerdict(t, must(rekor.VerifyBundle(file, root, key)), job.Landed, job.OutcomeVerified)
	wantVerdict(t, must(rekor.VerifyBundle(file, root, sandbox.NewSigner().PEM())), job.Unproven, job.OutcomeMismatch)
}

func TestBundlesAsPeopleSaveThem(t *testing.T) {
	file, root := publicBundle(t, "rekor2-dsse-happy-path", "roots/staging-b.json")
	var indented bytes.Buffer
	_ = json.Indent(&indented, file, "", "  ")
	for name, variant := range map[string][]byte{
		"byte-order mark": append([]byte("\ufeff"), file...),
		"CRLF":            bytes.ReplaceAll(append([]byte("\n"), indented.Bytes()...), []byte("\n"), []byte("\r\n")),
		"UTF-16":          must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(file)),
		"escaped":         []byte(strings.NewReplacer("/", `\/`, "+", `\u002B`, "=", `\u003d`).Replace(string(file))),
	} {
		if v, err := rekor.VerifyBundle(variant, root, nil); err != nil || !v.Is(job.Landed) {
			t.Errorf("%s: %v %s", name, err, v.Summary)
		}
	}
	for cause, variant := range map[string][]byte{
		"malformed JSON": file[:len(file)/2],
		"JSON values":    []byte(`{"verificationMaterial":{"tlogEntries":[` + strings.Repeat("{},", 1<<20) + `{}]}}`),
		"no mediaType":   []byte(`{"payload":""}`),
		"version 0.1":    edited(file, "mediaType", replacing("0.3", "9.9")),
		"either":         edited(file, "dsseEnvelope", to(nil)),
		"neither":        edited(file, "verificationMaterial.certificate", to(nil)),
	} {
		_, err := rekor.VerifyBundle(variant, root, nil)
		if wantError(t, err, cause); problem.KindOf(err) != problem.KindBadInput {
			t.Errorf("%s is not bad input", cause)
		}
	}
}
