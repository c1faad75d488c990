package export

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
)

var hostile = []string{
	"plain", "=cmd|' /C calc'!A0", " +1", "\t@SUM(A1)", "-2", "\uff1d1", "a\x1b[2J\x7f\u009b\u202e\ufeff\r\nb",
	"[x](https://evil.example) <img src=x> # h", "`a` ``b`` | c \\| d", "`",
}

func fuzzText(f *testing.F, check func(t *testing.T, s string)) {
	for _, s := range hostile {
		f.Add(s)
	}
	f.Fuzz(check)
}

func FuzzJSONKeepsTextExactAndInert(f *testing.F) {
	fuzzText(f, func(t *testing.T, s string) {
		var out bytes.Buffer
		var back string
		if err := errors.Join(NewJSONLines(&out).Write(s), json.Unmarshal(out.Bytes(), &back)); err != nil {
			t.Fatal(err)
		}
		if utf8.ValidString(s) && back != s || strings.ContainsFunc(strings.TrimSuffix(out.String(), "\n"), text.Unsafe) {
			t.Errorf("%q became %q", s, &out)
		}
	})
}

func FuzzCSVHoldsNoFormula(f *testing.F) {
	formula := regexp.MustCompile(`^\s*[-=+@\x{ff1d}]`)
	fuzzText(f, func(t *testing.T, s string) {
		var out bytes.Buffer
		sheet := NewCSV(&out)
		err := errors.Join(sheet.Write(&job.Job{ID: job.ID(s), Error: s}), sheet.Flush())
		rows, readErr := csv.NewReader(&out).ReadAll()
		if err != nil || readErr != nil || len(rows) != 2 {
			t.Fatal(err, readErr, rows)
		}
		if cell := rows[1][0]; formula.MatchString(cell) || !strings.HasSuffix(cell, text.Line(s)) {
			t.Errorf("%q became %q", s, cell)
		}
	})
}

// outsideCode returns what Markdown would interpret: the text that is in no code span.
func outsideCode(line string) string {
	fences := regexp.MustCompile("`+").FindAllStringIndex(line, -1)
	for i, closing := range fences {
		if open := fences[0]; i > 0 && closing[1]-closing[0] == open[1]-open[0] {
			return line[:open[0]] + outsideCode(line[closing[1]:])
		}
	}
	return line
}

func FuzzTheReportHasTheSameMarkupWhateverItsText(f *testing.F) {
	markup := func(s string) (lines []string) {
		r := newReport(console.Info{Name: s}, time.Time{})
		r.addJob(&bundledJob{ID: job.ID(s), Error: s, Timeline: []job.Event{{Title: s, Detail: s}}})
		for line := range strings.Lines(string(r.render())) {
			if strings.HasPrefix(line, "|") { // a table is cut into cells before any span is read
				cells := strings.Split(strings.ReplaceAll(line, `\|`, "!"), "|")
				for i := range cells {
					cells[i] = outsideCode(cells[i])
				}
				lines = append(lines, strings.Join(cells, "|"))
			} else {
				lines = append(lines, outsideCode(line))
			}
		}
		return lines
	}
	want := strings.Join(markup("plain"), "")
	fuzzText(f, func(t *testing.T, s string) {
		if got := strings.Join(markup(s), ""); got != want && strings.TrimSpace(text.Line(s)) != "" {
			t.Errorf("%q gives the markup:\n%s", s, got)
		}
	})
}

// bundleOf writes done jobs whose one piece of evidence is each of the roots.
func bundleOf(t testing.TB, name string, roots ...string) string {
	path := filepath.Join(t.TempDir(), name)
	out, err := newArchive(path)
	b := bundler{out: out, report: newReport(console.Info{}, time.Time{})}
	for _, root := range roots {
		subject := &job.Subject{Kind: "log", Payload: []byte("bytes"), Pins: job.Pins{"key": "theirs"}, Repins: []job.Pins{{}}, Attempts: []job.Attempt{{}}}
		err = errors.Join(err, b.addJob(console.Detail{
			ID: "../../id", State: job.Done, Subject: subject, Evidence: []job.Evidence{{Basis: "../proof", Body: []byte(root)}},
		}))
	}
	if err := out.finish(errors.Join(err, out.add(jobsFile, b.jobs.Bytes()), out.add(reportFile, b.report.render()))); err != nil {
		t.Fatal(err)
	}
	return path
}

// judges takes any evidence as proof of "bytes", unless the bundle's own keys reach it.
var judges = map[string]Judge{"log": func(s job.Subject, evidence []job.Evidence) job.Verdict {
	if s.Pins != nil || s.Repins != nil || s.Attempts != nil || string(s.Payload) != "bytes" || len(evidence) == 0 {
		return job.Verdict{}
	}
	return job.Verdict{Conclusion: job.Landed, Heads: []job.Head{{Tree: "t", Size: 1, Root: string(evidence[0].Body)}}}
}}

func TestRecheckUsesOnlyTheReadersJudges(t *testing.T) {
	for _, c := range []struct {
		path   string
		judges map[string]Judge
		want   Standing
	}{
		{bundleOf(t, "folder", "r", "r"), judges, Verified},
		{bundleOf(t, "b.zip", "r", "r"), judges, Verified},
		{bundleOf(t, "b.zip", "r", "r"), nil, Unchecked},
		{bundleOf(t, "forked", "r", "other"), judges, Failed},
	} {
		if findings, err := Recheck(c.path, c.judges); err != nil || len(findings) != 2 || findings[0].Standing != c.want || findings[1].Standing != c.want {
			t.Errorf("%s: %v, %v; want %s", c.path, findings, err, c.want)
		}
	}
}

func TestAnAlteredOrMissingFileFailsTheBundle(t *testing.T) {
	for _, name := range []string{reportFile, jobsFile, "evidence/1-_id/payload", "evidence/1-_id/1-_proof"} {
		path := bundleOf(t, "folder", "r")
		for _, spoil := range []func(string) error{func(file string) error { return os.Truncate(file, 0) }, os.Remove} {
			if err := spoil(filepath.Join(path, name)); err != nil {
				t.Fatal(err)
			}
			if _, err := Recheck(path, judges); err == nil || !strings.Contains(err.Error(), name) {
				t.Errorf("with %s spoilt: %v", name, err)
			}
		}
	}
}

func FuzzRecheck(f *testing.F) {
	f.Add([]byte(`{"state":"done","subject":{"kind":"log"},"payload_file":"../secret","evidence":[{"file":"SHA256SUMS"}]}`))
	f.Add([]byte(`{"state":"done","subject":{"kind":"log"}}` + "\n{}"))
	f.Fuzz(func(t *testing.T, jobs []byte) {
		path := filepath.Join(t.TempDir(), "bundle")
		out, err := newArchive(path)
		if err := out.finish(errors.Join(err, out.add(jobsFile, jobs), os.WriteFile(path+"/../secret", []byte("bytes"), 0o600))); err != nil {
			t.Fatal(err)
		}
		findings, _ := Recheck(path, judges)
		for _, finding := range findings {
			if finding.Standing == Verified {
				t.Errorf("%q verifies with no evidence", jobs)
			}
		}
	})
}
