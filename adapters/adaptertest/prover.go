package adaptertest

import (
	"context"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

// ProverCase is a prover in front of a target that has one of two subjects.
type ProverCase struct {
	Prover port.Prover
	Landed job.Subject // the target can prove this one
	Absent job.Subject // the target has never seen this one
	// Writes counts the write requests that the target has had.
	Writes func() int
}

// Prover checks that a prover only reads, and concludes only from proof of the subject in hand.
func Prover(t *testing.T, c ProverCase) {
	writes := c.Writes()
	fetched := c.Prover.Fetch(t.Context(), []port.Inquiry{{Subject: c.Absent}, {Subject: c.Landed}})
	if len(fetched) != 2 || fetched[0].Err != nil || fetched[1].Err != nil {
		t.Fatalf("fetch: %+v", fetched)
	}
	absence, proof := fetched[0].Value, fetched[1].Value
	foreign := []job.Evidence{{Basis: job.BasisRecord, Body: []byte(`{"verified":true}`)}, {Basis: "another prover's", Body: []byte{0xff}}}
	halved, emptied := slices.Clone(proof), slices.Clone(proof)
	for i, e := range proof {
		halved[i].Body, emptied[i].Body = e.Body[:len(e.Body)/2], nil
	}

	for name, evidence := range map[string][]job.Evidence{
		"proof": proof, "proof among foreign evidence": slices.Concat(foreign, proof, foreign), "proof twice": slices.Concat(proof, proof),
	} {
		verdict := c.Prover.Verify(c.Landed, evidence)
		if !verdict.Is(job.Landed) || verdict.Basis == "" || len(verdict.Checks) == 0 || len(verdict.Limits) == 0 {
			t.Errorf("%s: want landed, with a basis, checks and limits; got %+v", name, verdict)
		}
		if diff := cmp.Diff(verdict, c.Prover.Verify(c.Landed, evidence)); diff != "" {
			t.Errorf("%s: the same evidence gave two verdicts:\n%s", name, diff)
		}
	}
	for name, verdict := range map[string]job.Verdict{
		"no evidence":         c.Prover.Verify(c.Landed, nil),
		"foreign evidence":    c.Prover.Verify(c.Landed, foreign),
		"truncated proof":     c.Prover.Verify(c.Landed, halved),
		"empty bodies":        c.Prover.Verify(c.Landed, emptied),
		"not found":           c.Prover.Verify(c.Absent, absence),
		"another job's proof": c.Prover.Verify(c.Absent, proof),
		"an empty subject":    c.Prover.Verify(job.Subject{}, proof),
	} {
		if !verdict.Is(job.Unproven) || verdict.Outcome == "" || verdict.Summary == "" {
			t.Errorf("%s: want unproven, with an outcome and a summary; got %+v", name, verdict)
		}
	}

	ended, end := context.WithCancel(t.Context())
	end()
	if late := c.Prover.Fetch(ended, []port.Inquiry{{Subject: c.Absent}}); len(late) != 1 {
		t.Errorf("a cancelled fetch gave %d results for one inquiry", len(late))
	}
	if more := c.Writes() - writes; more != 0 {
		t.Errorf("fetching made %d writes", more)
	}
}
