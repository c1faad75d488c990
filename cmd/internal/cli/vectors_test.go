package cli_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/cmd/internal/cli"
	"github.com/indoubt/indoubt/core/job"
)

// inProcess runs a command line, and returns its exit status and both outputs.
func inProcess(t *testing.T, args ...string) (status int, stdout, stderr string) {
	var out, errs strings.Builder
	status = cli.Run(t.Context(), args, cli.Streams{In: strings.NewReader(""), Out: &out, Err: &errs})
	return status, out.String(), errs.String()
}

func TestVerifyGivesEachPublicBundleItsVerdictAtTheNamedCheck(t *testing.T) {
	folder := adaptertest.Vector(t, "rekor")
	table, err := os.ReadFile(filepath.Join(folder, "cases.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range slices.Collect(strings.Lines(string(table)))[1:] {
		cells := strings.Fields(line)
		name, root, wantStatus, wantFailed := cells[0], cells[1], map[string]int{"accept": 0, "reject": 1}[cells[2]], cells[3]
		status, stdout, stderr := inProcess(t, "verify", filepath.Join(folder, "cases", name, "bundle.sigstore.json"), "--trusted-root", filepath.Join(folder, root), "--json")
		var verdict job.Verdict
		if err := json.Unmarshal([]byte(stdout), &verdict); err != nil {
			t.Fatalf("%s: %v: %s", name, err, stderr)
		}
		failed := "-"
		if i := slices.IndexFunc(verdict.Checks, func(c job.Check) bool { return c.Status == job.Failed }); i >= 0 {
			failed = verdict.Checks[i].Name
		}
		if status != wantStatus || failed != wantFailed {
			t.Errorf("%s: status %d at check %s, want %d at %s", name, status, failed, wantStatus, wantFailed)
		}
	}
}
