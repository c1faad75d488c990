package witness

import (
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
)

// Names among a proven verdict's facts.
const (
	FactProfile    = "profile"
	FactWitnessKey = "witness key"
)

// Verify holds the evidence against the subject's payload and pins, and nothing else.
func (Verifier) Verify(subject job.Subject, evidence []job.Evidence) job.Verdict {
	s, failed := examineCheckpoint(subject.Payload, policyOf(subject.Pins))
	if failed != nil {
		return s.unproven(reading{failed: failed})
	}
	var proofs []reading
	newest := reading{failed: lack(job.OutcomeNotChecked, errors.New("no answer from the witness is on record"))}
	for _, e := range evidence {
		if !slices.Contains(bases, e.Basis) {
			continue
		}
		switch r := s.examine(e); {
		case r.failed == nil:
			proofs = append(proofs, r)
		// A log answer describes the latest checkpoint, so being about another one is no news.
		case r.basis != BasisLog || r.failed.check != CheckBinding || newest.basis == "":
			newest = r
		}
	}
	if len(proofs) == 0 {
		return s.unproven(newest)
	}
	return s.proven(proofs)
}

func (s statement) unproven(r reading) job.Verdict {
	return job.Verdict{
		Conclusion: job.Unproven, Outcome: r.failed.outcome, Summary: sentence(r.failed.cause), Basis: r.basis,
		Facts: s.identities(), Checks: r.checks(),
	}
}

func (s statement) proven(proofs []reading) job.Verdict {
	r := proofs[0]
	v := job.Verdict{
		Conclusion: job.Landed, Outcome: job.OutcomeVerified, Basis: r.basis,
		Summary: fmt.Sprintf("The witness logged it as leaf %d of %d (%s receipt profile).", r.inclusion.Index, r.inclusion.Size, r.signed.profile()),
		Facts:   append(s.identities(), r.facts(s.trust)...), Checks: r.checks(), Limits: r.limits(s.trust), Inclusion: r.inclusion,
	}
	if r.signed.issuedAt != 0 {
		v.LoggedAt = time.Unix(r.signed.issuedAt, 0).UTC()
	}
	v.Checks = append(v.Checks, warnings(proofs)...)
	for _, proof := range proofs {
		head := job.Head{Tree: "witness/" + hex.EncodeToString(s.witness), Size: proof.inclusion.Size, Root: proof.inclusion.Root}
		if slices.ContainsFunc(v.Heads, func(other job.Head) bool { return other.Size == head.Size && other.Root != head.Root }) {
			v.Conclusion, v.Outcome = job.Conflict, job.OutcomeInconsistent
			v.Summary = fmt.Sprintf("Two receipts under the pinned key give different roots for tree size %d.", head.Size)
		}
		if !slices.Contains(v.Heads, head) {
			v.Heads = append(v.Heads, head)
		}
	}
	if v.Is(job.Landed) {
		v.Locators = job.Fields{}.With("digest", s.Digest.String()).With("index", strconv.FormatUint(r.inclusion.Index, 10))
	}
	return v
}

// warnings point at what deserves a look but takes nothing from the proof.
func warnings(proofs []reading) (found []job.Check) {
	if slices.ContainsFunc(proofs, func(r reading) bool { return r.inclusion.Index != proofs[0].inclusion.Index }) {
		found = append(found, job.Check{Name: "single_leaf", Status: job.Warning, Detail: "the receipts name more than one leaf for this checkpoint"})
	}
	if slices.ContainsFunc(proofs, func(r reading) bool { return len(r.fields["equivocations"].Array()) > 0 }) {
		found = append(found, job.Check{
			Name: "equivocations", Status: job.Warning, Detail: "the witness reports, unsigned, that this registry gave two roots for one size",
			Fix: "Take the saved log answer to the registry's operator.",
		})
	}
	return found
}

// Identities returns the two names that derive from a signing digest, in the words used everywhere.
func Identities(digest Hash) job.Fields {
	return job.Fields{}.With("signing digest", digest.String()).With("entry hash", EntryHash(digest).String())
}

func (s statement) identities() job.Fields {
	if s.Checkpoint == nil {
		return nil
	}
	return append(job.Fields{}.With("checkpoint", text.Line(s.LogID)+" #"+s.Size).With("bytes sha256", s.exact.String()), Identities(s.Digest)...)
}

func (r reading) checks() []job.Check {
	checks := slices.Clone(checklist)
	status := job.Passed
	for i := range checks {
		check, fix := &checks[i], checks[i].Fix
		check.Status, check.Fix = status, ""
		switch {
		case r.failed != nil && r.failed.check == check.Name:
			status = job.Missing
			check.Status, check.Detail = job.Missing, text.Safe(r.failed.cause.Error())
			if !r.failed.absent {
				check.Status, check.Fix = job.Failed, fix
			}
		case status == job.Missing:
			check.Detail = "not reached"
		case check.Name == CheckProfile:
			check.Detail = "the receipt has the " + r.signed.profile() + " profile"
		case r.basis == BasisReceipt && (check.Name == CheckBinding || check.Name == CheckCoordinates):
			check.Detail = "a bare receipt has no answer around it to compare"
		}
	}
	return checks
}

func (r reading) facts(t trust) job.Fields {
	return job.Fields{}.
		With(FactProfile, r.signed.profile()).
		With(FactWitnessKey, hex.EncodeToString(t.witness)).
		With("issuer", text.Line(r.signed.issuer)).
		With("root", r.inclusion.Root).
		With("signed grade", text.Line(r.signed.grade)).
		With("reported grade", text.Safe(r.fields.text("grade")))
}

func (r reading) limits(t trust) []string {
	var limits []string
	unless := func(established bool, limit string) {
		if !established {
			limits = append(limits, limit)
		}
	}
	unless(r.basis == BasisPost, "That this job's own attempt caused the entry: anyone can log a digest.")
	unless(r.signed.issuedAt != 0, "When the witness saw it: the receipt signs no time.")
	unless(r.signed.grade != "" && r.signed.grade == r.fields.text("grade"), "The grade: the answer reports none that the receipt also signs.")
	unless(r.signed.issuer == "" || t.issuer != "" || r.signed.issuer == t.keyID(), "That the issuer's name belongs to the key: no issuer is pinned.")
	return append(limits,
		"That it was submitted only once, or that the witness still serves it.",
		"The exact bytes: only the nine signed fields are witnessed.",
		"Registry continuity: that this checkpoint extends the one before.",
		"The leaf index and tree size: the witness signs only the root.",
	)
}

func sentence(cause error) string {
	s := text.Safe(cause.Error())
	if first, _, _ := strings.Cut(s, " "); first == "the" || first == "no" {
		s = strings.ToUpper(s[:1]) + s[1:]
	}
	return s + "."
}
