package cli

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/indoubt/indoubt/adapters/export"
	"github.com/indoubt/indoubt/adapters/locallog"
	"github.com/indoubt/indoubt/adapters/rekor"
	"github.com/indoubt/indoubt/adapters/witness"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// keyFlags says, by kind of target, what a reader must give to check its proofs.
var keyFlags = map[string]string{
	witness.Kind:  "give --log-id, --registry-key and --witness-key",
	rekor.Kind:    "give --trusted-root",
	locallog.Kind: "give --log-key",
}

// judges returns one for each kind of target that the reader gave keys for.
func (f trustFlags) judges() (map[string]export.Judge, error) {
	judges := map[string]export.Judge{}
	if f.policy != (witness.Policy{}) {
		if err := f.policy.Validate(); err != nil {
			return nil, problem.BadInput("%w", err).Then("%s", keyFlags[witness.Kind])
		}
		judges[witness.Kind] = func(s job.Subject, evidence []job.Evidence) job.Verdict {
			s.Pins = f.policy.Pins()
			return witness.Verifier{}.Verify(s, evidence)
		}
	}
	if f.trustedRoot != "" {
		root, err := rekor.LoadRoot(pathOf(f.trustedRoot))
		if err != nil {
			return nil, err
		}
		judges[rekor.Kind] = rekor.Offline(root).Verify
	}
	if f.logKey != "" {
		judges[locallog.Kind] = func(s job.Subject, evidence []job.Evidence) job.Verdict {
			verdict := job.Verdict{Summary: "There is no proof."}
			for _, e := range evidence {
				if !verdict.Is(job.Landed) && e.Basis != job.BasisRecord {
					verdict = locallog.VerifyProof(s.Payload, e.Body, f.logKey)
				}
			}
			return verdict
		}
	}
	return judges, nil
}

func (v *invocation) verifyIncident(path string, f trustFlags) error {
	judges, err := f.judges()
	if err != nil {
		return err
	}
	findings, err := export.Recheck(path, judges)
	if err != nil {
		return err
	}
	counts, unchecked := map[export.Standing]int{}, map[string]int{}
	for _, finding := range findings {
		if counts[finding.Standing]++; finding.Standing == export.Unchecked {
			unchecked[finding.Kind]++
		}
	}
	var errs []error
	if n := counts[export.Failed]; n > 0 {
		errs = append(errs, problem.Refused("not verified: the evidence does not prove %s said to have landed", text.Count(n, "job")))
	}
	for _, kind := range slices.Sorted(maps.Keys(unchecked)) {
		errs = append(errs, problem.Refused("not verified: %s said to have landed could not be checked", text.Count(unchecked[kind], text.Join(" ", kind, "job"))).
			Then("%s", cmp.Or(keyFlags[kind], "their evidence is not signed, so ask the target yourself")))
	}
	if v.json {
		return errors.Join(append(errs, v.out.object(map[string]any{"verified": errs == nil, "counts": counts, "jobs": findings}))...)
	}
	v.out.line("The files match their digests, which are not signed.")
	v.out.line("Of %s: %s verified, %s failed, %s unchecked, %s not said to have landed.", text.Count(len(findings), "job"),
		text.Number(counts[export.Verified]), text.Number(counts[export.Failed]), text.Number(counts[export.Unchecked]), text.Number(counts[export.Unclaimed]))
	failed, t := keep(findings, func(f export.Finding) bool { return f.Standing == export.Failed }), v.out.table("  ")
	for _, finding := range failed[:min(len(failed), shownJobs)] {
		t.row(string(finding.ID), finding.Queue, finding.Summary)
	}
	t.flush()
	return errors.Join(errs...)
}
