package cli

import (
	"testing"

	"github.com/indoubt/indoubt/core/job"
)

func TestADoneWithoutProofReadsAsAClaim(t *testing.T) {
	for want, j := range map[string]job.Job{
		"done (claimed as verified)": {State: job.Done, SourceState: "verified"},
		"done (claimed)":             {State: job.Done, SourceState: "done"},
		"held (unknown)":             {State: job.Held, SourceState: "unknown"},
	} {
		if got := stateOf(&j); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
