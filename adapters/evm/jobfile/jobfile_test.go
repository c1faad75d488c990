package jobfile_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/indoubt/indoubt/adapters/evm/jobfile"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
)

const to = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed"

var (
	freezer = jobfile.Freezer{ChainID: 1}
	plain   = with(`"data":"0xabcd","value":"16"`)
)

func with(fields string) string { return fmt.Sprintf(`{"key":"k","to":%q,%s}`, to, fields) }

func contents(file string) ([]string, error) {
	payloads, err := freezer.Split([]byte(file))
	var all []string
	for _, payload := range payloads {
		subject, err := freezer.Freeze(job.Submission{Payload: payload})
		if err != nil {
			return nil, err
		}
		all = append(all, subject.Key+subject.Content)
	}
	return all, err
}

func TestEverySpellingOfAJobIsTheSameJob(t *testing.T) {
	want, err := contents(plain)
	if err != nil {
		t.Fatal(err)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain + "\r\n")
	for _, file := range []string{
		"\ufeff" + plain + "\r\n\r\n", utf16, "[\n" + plain + ",\n" + plain + "\n]\n", plain + "\n\n" + plain,
		strings.ReplaceAll(plain, ",", ",\n  "), strings.ToLower(plain), strings.Replace(plain, to, strings.ToUpper(to), 1),
		with(`"data":" ABCD ","value":16`), with(`"data":"0xabcd","value":"0x10","operation":"Update","gas":90000,"event":null`),
	} {
		got, err := contents(file)
		if err != nil || got[len(got)-1] != want[0] {
			t.Errorf("%q: %v", file, err)
		}
	}
	for _, fields := range []string{`"data":"0xabcd"`, `"value":"16"`, `"data":"0xabcd","value":"16","operation":"create"`, `"data":"0xabcd","value":"16","subject":"s"`} {
		if got, err := contents(with(fields)); err != nil || got[0] == want[0] {
			t.Errorf("%s is taken for the same job: %v", fields, err)
		}
	}
}

var bad = map[string]string{
	strings.Replace(plain, "5aAeb", "5aaeb", 1): "checksum",
	strings.Replace(plain, "5aAeb", "5aAe", 1):  "40 hex digits",
	`{"key":"k"}`:                         `"to" is missing`,
	`{"to":"` + to + `"}`:                 `"key" is missing`,
	`{"key":"a\u001b","to":"` + to + `"}`: "control character",
	`{"key":7}`:                           `"key" cannot be a JSON number`,
	with(`"data":"0xabc"`):                "odd number",
	with(`"data":"0xzz"`):                 "not hex",
	with(`"value":"-1"`):                  "negative",
	with(`"value":"0.5"`):                 "whole number",
	with(`"value":1e18`):                  "whole number",
	with(`"value":"` + strings.Repeat("9", 79) + `"`): "below 2^256",
	with(`"gas":5`):                     "at least 21000",
	with(`"gas":21000,"data":"0x0001"`): "at least 21050",
	with(`"operation":"delete"`):        `"create" or "update"`,
	with(`"exists":{"data":"0x01"}`):    "absence proves nothing",
	with(`"event":{"topics":["0x01"]}`): "64 hex digits",
	with(`"vaule":"1"`):                 `unknown field "vaule"`,
	plain + "\n\n{":                     "line 3",
	"[" + plain + ",\n7]":               "line 2: a job is a JSON object",
	"[" + plain:                         "line 1",
	plain + "]":                         "something follows",
	"\n":                                "no job",
}

func TestBadInputNamesItsCause(t *testing.T) {
	check := func(file, want string) {
		if _, err := contents(file); err == nil || problem.KindOf(err) != problem.KindBadInput || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %q", file, err, want)
		}
	}
	for file, want := range bad {
		check(file, want)
	}
	check(with(`"data":"`+strings.Repeat("00", jobfile.MaxData+1)+`"`), "limit of 127 KiB")
}

func FuzzSplit(f *testing.F) {
	f.Add(with(`"operation":"create","exists":{"data":"0x01","absent_reverts":["0x7e273289"]},"event":{"topics":[null],"words":{}}`))
	for file := range bad {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		payloads, _ := freezer.Split([]byte(file))
		for _, payload := range payloads {
			if j, err := jobfile.Parse(payload); err != nil || j.Key == "" || j.Value.Sign() < 0 {
				t.Errorf("%q was let through: %v", payload, err)
			}
		}
	})
}
