package text_test

import (
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/indoubt/indoubt/core/text"
)

func TestLineShowsWhatATerminalWouldObey(t *testing.T) {
	for input, want := range map[string]string{
		"plain, and 日本語":        "plain, and 日本語",
		"a\x1b[2Jb":             `a\u001b[2Jb`,
		"one\r\ntwo\tthree":     "one  two three",
		"pay\u202elave":         `pay\u202elave`,
		"c1\u009b31m":           `c1\u009b31m`,
		"raw\x9b":               "raw\ufffd",
		"graph\x1fname\u2028\a": `graph\u001fname\u2028\u0007`,
	} {
		if got := text.Line(input); got != want {
			t.Errorf("Line(%q) = %q, want %q", input, got, want)
		}
	}
	if got := text.Block("a\r\nb\x00\n"); got != "a\nb\\u0000\n" {
		t.Errorf("Block = %q", got)
	}
}

func TestRedact(t *testing.T) {
	provider, _ := url.Parse("https://rpc.example/mainnet/v2/k3yk3yk3y?auth=querysecret")
	text.SecretURL(provider)
	for input, want := range map[string]string{
		`Post "https://user:pw@rpc.example:8545/v2/abc?k=1": EOF`: `Post "https://rpc.example:8545": EOF`,
		`{"url":"https:\/\/rpc.example\/v2\/abc"}`:                `{"url":"https:\/\/rpc.example"}`,
		"postgres://ops:p@ss@db/x failed":                         "postgres://db failed",
		"wss://[::1]:9/key closed":                                "wss://[::1]:9 closed",
		"Authorization: Bearer abc.def, denied":                   "Authorization: Bearer [redacted], denied",
		"host=db password='a b' user=x":                           "host=db password=[redacted] user=x",
		`{"apiKey": "abc"}`:                                       `{"apiKey": [redacted]}`,
		"mainnet key k3yk3yk3y or querysecret is over quota":      "mainnet key [redacted] or [redacted] is over quota",
		"the token was refused":                                   "the token was refused",
	} {
		if got := text.Redact(input); got != want {
			t.Errorf("Redact(%q) = %q, want %q", input, got, want)
		}
	}
}

func TestFoldMakesOneCauseOfLikeErrors(t *testing.T) {
	a := text.Fold("request 7f3a9c1e-22aa-4b0c-9d1e-aaaaaaaaaaaa to 10.0.0.7:443 timed out after 30.5s")
	b := text.Fold("request 00000000-0000-4000-8000-000000000001 to 192.168.1.20:8080 timed out after 9s")
	if a != b || a != "request # to # timed out after #" {
		t.Errorf("folded to %q and %q", a, b)
	}
	if text.Fold("connexion refusée") != "connexion refusée" {
		t.Error("words without digits must stay as they are")
	}
}

func TestFoldKeepsWhatTellsCausesApart(t *testing.T) {
	for input, want := range map[string]string{
		"http://127.0.0.1:3000 answered HTTP 503: retry in 30s":    "# answered HTTP 503: retry in #",
		"https://log2025-1.rekor.example:8443 answered HTTP 401":   "log2025-1.rekor.example:# answered HTTP 401",
		"Response status code does not indicate success: 429 (x).": "Response status code does not indicate success: 429 (x).",
		"request 7f3a failed with 504 Gateway Timeout":             "request # failed with 504 Gateway Timeout",
		`HTTP/1.1 502 {"code":502,"id":417}`:                       `HTTP/# 502 {"code":502,"id":#}`,
		"request 503 timed out after 500 ms, with 404 rows left":   "request # timed out after # ms, with # rows left",
		"pod rekor-7f9c refused 512 MiB":                           "pod # refused # MiB",
	} {
		if got := text.Fold(input); got != want {
			t.Errorf("Fold(%q) = %q, want %q", input, got, want)
		}
	}
}

func TestDecodeReadsWhatEditorsSave(t *testing.T) {
	for _, file := range []string{"a=é", "\xef\xbb\xbfa=é", "\xff\xfea\x00=\x00\xe9\x00", "\xfe\xff\x00a\x00=\x00\xe9"} {
		if got, err := text.Decode([]byte(file)); err != nil || string(got) != "a=é" {
			t.Errorf("Decode(%q) = %q, %v", file, got, err)
		}
	}
}

func FuzzSafe(f *testing.F) {
	f.Add("a\x1b]52;c;aGk=\a https://u:p@h/p?q \u2066\xff")
	f.Fuzz(func(t *testing.T, input string) {
		safe := text.Safe(input)
		if !utf8.ValidString(safe) || strings.ContainsFunc(safe, text.Unsafe) || utf8.RuneCountInString(safe) > text.MaxError {
			t.Fatalf("Safe(%q) = %q", input, safe)
		}
		if folded := text.Fold(safe); !utf8.ValidString(folded) || strings.ContainsFunc(folded, text.Unsafe) {
			t.Fatalf("Fold(%q) = %q", safe, folded)
		}
	})
}

func TestCuttingAURLLeavesNoPartOfASecret(t *testing.T) {
	text.Secret("hunter/2#two")
	if got := text.Safe("dial postgres://ops:hunter/2#two@db/jobs failed"); got != "dial postgres://db failed" {
		t.Errorf("got %q", got)
	}
}
