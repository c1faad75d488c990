package witness_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	sandbox "github.com/indoubt/indoubt/adapters/sandbox/witness"
	"github.com/indoubt/indoubt/adapters/witness"
)

const sample = `{"v":1,"kind":"mmr_checkpoint","log_id":"log","mmr_size":3,"prev_size":0,"prev_root":"","key_id":"k",` +
	`"root":"00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff","timestamp":"2026-09-01T21:39:37Z"}`

func edited(t *testing.T, source, old, replacement string) []byte {
	t.Helper()
	if !strings.Contains(source, old) {
		t.Fatalf("nothing to replace: %s", old)
	}
	return []byte(strings.Replace(source, old, replacement, 1))
}

func digestOf(t *testing.T, file []byte) string {
	t.Helper()
	c, err := witness.ParseCheckpoint(file)
	if err != nil {
		t.Fatal(err)
	}
	return c.Digest.String()
}

func TestMalformedCheckpointsNameTheCause(t *testing.T) {
	for _, c := range []struct{ old, replacement, want string }{
		{`"v":1`, `"v":2`, "supported"},
		{`"v":1`, `"v":1.0`, "v must be an integer"},
		{`"v":1`, `"V":1`, "v is missing"},
		{`"v":1`, `"v":1,"\u0076":1`, "repeated"},
		{`"v":1`, `"v":1,"x":[{"a":1,"a":2}]`, "repeated"},
		{`"v":1`, `"v":1,"x":NaN`, "not one JSON object"},
		{`"v":1`, `"v":1,"x":` + strings.Repeat("[", 40) + strings.Repeat("]", 40), "levels deep"},
		{`"v":1`, `"v":1,"x":"` + strings.Repeat("x", witness.MaxCheckpoint) + `"`, "at most 65536"},
		{`mmr_checkpoint`, `other`, "supported"},
		{`"log"`, `null`, "log_id must be a string"},
		{`"log"`, "\"\xff\"", "UTF-8"},
		{`"mmr_size":3`, `"mmr_size":"3"`, "mmr_size must be an integer"},
		{`"mmr_size":3`, `"mmr_size":0`, "less than mmr_size"},
		{`"prev_size":0`, `"prev_size":-1`, "at least 0"},
		{`"prev_size":0`, `"prev_size":1`, "prev_root must be"},
		{`"prev_root":""`, `"prev_root":"ab"`, "prev_root must be"},
		{`aabb`, `AABB`, "root must be 64 lower-case"},
		{`37Z`, `37`, "time zone"},
		{sample, sample + "\n" + sample, "not one JSON object"},
		{sample, "[]", "not a JSON object"},
		{sample, " \r\n", "empty"},
	} {
		if _, err := witness.ParseCheckpoint(edited(t, sample, c.old, c.replacement)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40s: got %v, want %q", c.replacement, err, c.want)
		}
	}
}

func TestFormattingLeavesTheDigestAlone(t *testing.T) {
	var indented bytes.Buffer
	_ = json.Indent(&indented, []byte(sample), "", "\t")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	for name, file := range map[string][]byte{
		"byte-order mark": []byte("\ufeff" + sample),
		"UTF-16":          []byte(utf16),
		"CRLF":            []byte("\r\n" + strings.ReplaceAll(indented.String(), "\n", "\r\n") + "\r\n\r\n"),
		"escapes":         edited(t, sample, `"log_id":"log"`, `"log\u005fid":"\u006Cog"`),
		"minus zero":      edited(t, sample, `"prev_size":0`, `"prev_size":-0`),
		"unsigned fields": edited(t, sample, `"v":1`, `"v":1,"consistency_proof":{"v":2}`),
	} {
		if digestOf(t, file) != digestOf(t, []byte(sample)) {
			t.Errorf("%s changed the digest", name)
		}
	}
}

func TestSigningBodyEscapesAsPythonDoes(t *testing.T) {
	const want = "a6aea03f130161becab39e0456832689d50cc742473f4c7d3245f40d07adcff1"
	checkpoint := string(vector(t, "checkpoint-1.json"))
	for _, spelling := range []string{`a<\u00e9>&/\u007f\ud83d\ude00`, "a<\u00e9>&\\/\x7f\U0001f600"} {
		if got := digestOf(t, edited(t, checkpoint, "trace-registry/v1", spelling)); got != want {
			t.Errorf("%s: got %s", spelling, got)
		}
	}
}

func TestLoneSurrogatesKeepTheirIdentity(t *testing.T) {
	with := func(logID string) string { return digestOf(t, edited(t, sample, `"log"`, logID)) }
	if with(`"\ud800"`) != with(`"\uD800"`) || with(`"\ud800"`) == with(`"\ufffd"`) {
		t.Error("a lone surrogate was replaced, or its spelling mattered")
	}
}

func TestDigestAgreesWithAnIndependentEncoder(t *testing.T) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		t.Fatal(err)
	}
	registry := sandbox.NewRegistry("log")
	rapid.Check(t, func(rt *rapid.T) {
		file := registry.NextWith(func(fields map[string]any) {
			fields["log_id"] = rapid.String().Draw(rt, "log id")
			fields["mmr_size"] = json.Number(rapid.StringMatching(`[1-9][0-9]{6,40}`).Draw(rt, "size"))
		})
		if c, err := witness.ParseCheckpoint(file); err != nil || c.Digest.String() != sandbox.Digest(file) {
			rt.Fatalf("%s: %v", file, err)
		}
	})
}

func TestTimestampSpellings(t *testing.T) {
	want := time.Date(2026, 9, 1, 21, 39, 37, 0, time.UTC)
	for _, spelling := range []string{"2026-09-01 21:39:37+00:00", "20260901T213937Z", "2026-09-01T23:39:37.25+0200", "2026-09-01T16:39:37-05"} {
		c, err := witness.ParseCheckpoint(edited(t, sample, "2026-09-01T21:39:37Z", spelling))
		if err != nil || c.Time.Unix() != want.Unix() {
			t.Errorf("%s: got %+v, %v", spelling, c, err)
		}
	}
}

func FuzzParseCheckpoint(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte(strings.Replace(sample, `"log"`, `"\ud800\n\/é","x":[{"y":-0}]`, 1)))
	f.Fuzz(func(t *testing.T, file []byte) {
		c, err := witness.ParseCheckpoint(file)
		var compact bytes.Buffer
		if err == nil && json.Compact(&compact, file) == nil && digestOf(t, compact.Bytes()) != c.Digest.String() {
			t.Error("spacing changed the digest")
		}
	})
}
