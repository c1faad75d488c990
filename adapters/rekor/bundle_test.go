package rekor_test

import (
	"bytes"
	"encoding/csv"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/rekor"
	"github.com/indoubt/indoubt/adapters/rekor/trust"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/core/job"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func publicBundle(t *testing.T, name, root string) ([]byte, trust.Root) {
	t.Helper()
	dir := adaptertest.Vector(t, "rekor")
	return must(os.ReadFile(filepath.Join(dir, "cases", name, "bundle.sigstore.json"))), must(rekor.LoadRoot(setting.Path(filepath.Join(dir, root))))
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
