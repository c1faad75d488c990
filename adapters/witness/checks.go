package witness

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"

	"github.com/indoubt/indoubt/core/job"
)

// The checks, in the order in which they run. The first failure ends an examination.
const (
	CheckStructure   = "checkpoint_structure"
	CheckIdentity    = "registry_identity"
	CheckSignature   = "checkpoint_signature"
	CheckBinding     = "checkpoint_receipt_binding"
	CheckProfile     = "receipt_profile"
	CheckInclusion   = "receipt_signature_and_inclusion"
	CheckCoordinates = "response_coordinates"
)

// checklist says what each check establishes, and what to do when it fails.
var checklist = []job.Check{
	{Name: CheckStructure, Detail: "the checkpoint is well formed", Fix: "Have the registry issue the checkpoint again."},
	{Name: CheckIdentity, Detail: "its log and registry key are the pinned ones", Fix: "Check the pinned log_id and keys; repin if they are wrong."},
	{Name: CheckSignature, Detail: "the registry signed it", Fix: "The checkpoint was altered; get the original from the registry."},
	{Name: CheckBinding, Detail: "the answer is about this checkpoint", Fix: "Check that the URL names the right witness, then read it back."},
	{Name: CheckProfile, Detail: "the receipt has a supported profile", Fix: "Take the evidence to the witness's operator."},
	{Name: CheckInclusion, Detail: "the pinned witness key signed a root that holds it", Fix: "If the witness has a new key, confirm it with its operator, then repin."},
	{Name: CheckCoordinates, Detail: "the answer agrees with the receipt's proof", Fix: "Read it back again; if it persists, tell the witness's operator."},
}

// failure is where an examination stopped.
type failure struct {
	check   string
	outcome string
	cause   error
	absent  bool // there was nothing to run the check on
}

func fail(check, outcome string, cause error) *failure {
	return &failure{check: check, outcome: outcome, cause: cause}
}

func lack(outcome string, cause error) *failure {
	return &failure{check: CheckBinding, outcome: outcome, cause: cause, absent: true}
}

// statement is a checkpoint with the policy that it is held to.
type statement struct {
	*Checkpoint // nil if it is malformed
	trust
	exact Hash // of the frozen bytes, which no receipt covers
}

// examineCheckpoint runs the three checks that need no receipt.
func examineCheckpoint(file []byte, policy Policy) (s statement, _ *failure) {
	s.exact = sha256.Sum256(file)
	var err error
	if s.Checkpoint, err = ParseCheckpoint(file); err != nil {
		return s, fail(CheckStructure, job.OutcomeMismatch, fmt.Errorf("the checkpoint is malformed: %w", err))
	}
	if policy == (Policy{}) {
		return s, fail(CheckIdentity, job.OutcomeMismatch, errors.New("no keys are trusted for it; repin it with the log id and both keys"))
	}
	if s.trust, err = policy.trust(); err != nil {
		return s, fail(CheckIdentity, job.OutcomeMismatch, fmt.Errorf("the pinned %w", err))
	}
	if s.LogID != s.logID {
		return s, fail(CheckIdentity, job.OutcomeMismatch, fmt.Errorf("the checkpoint's log_id is %q, not the pinned %q", s.LogID, s.logID))
	}
	if s.KeyID != hex.EncodeToString(s.registry) {
		return s, fail(CheckIdentity, job.OutcomeMismatch, errors.New("the checkpoint's key_id is not the pinned registry_key in lower-case hex"))
	}
	signature, err := lowerHex("the checkpoint's signature", s.signature, ed25519.SignatureSize)
	if err != nil {
		return s, fail(CheckSignature, job.OutcomeBadSignature, err)
	}
	// The registry signs the digest's hex spelling, not its bytes.
	if !ed25519.Verify(s.registry, []byte(s.Digest.String()), signature) {
		return s, fail(CheckSignature, job.OutcomeBadSignature, errors.New("the checkpoint's signature does not verify under the pinned registry_key"))
	}
	return s, nil
}

// reading is what one piece of evidence shows.
type reading struct {
	answer
	signed    *receipt
	inclusion *job.Inclusion
	failed    *failure // nil if it is proof
}

// examine runs the other four checks. An HTTP status is not authenticated, so it only explains a missing receipt.
func (s statement) examine(e job.Evidence) (r reading) {
	var err error
	if r.answer, err = parseAnswer(e.Basis, e.Body); err != nil {
		r.failed = noReceipt(e, err)
		return r
	}
	r.failed = s.prove(&r)
	return r
}

func (s statement) prove(r *reading) *failure {
	entry := EntryHash(s.Digest)
	if err := r.checkBinding(s.Digest); err != nil {
		return fail(CheckBinding, job.OutcomeMismatch, err)
	}
	signed, err := r.receipt()
	if err == nil {
		err = errors.Join(signed.checkNames(s.trust, entry), signed.checkTime(s.Time))
	}
	if err != nil {
		return fail(CheckProfile, outcomeOf(err), err)
	}
	r.signed = signed
	root, err := signed.authenticate(entry, s.witness)
	if err != nil {
		return fail(CheckInclusion, outcomeOf(err), err)
	}
	inclusion := inclusionOf(signed, entry, root)
	if err := r.checkCoordinates(inclusion); err != nil {
		return fail(CheckCoordinates, job.OutcomeMismatch, err)
	}
	r.inclusion = inclusion
	return nil
}

func outcomeOf(err error) string {
	switch {
	case errors.Is(err, errOtherKey):
		return job.OutcomeBadSignature
	case errors.Is(err, errBadPath):
		return job.OutcomeBadInclusion
	case errors.Is(err, errTime):
		return job.OutcomeTimeSkew
	}
	return job.OutcomeMismatch
}

// OutcomeRefused is the outcome when the newest evidence is a refused submission.
const OutcomeRefused = "refused"

func noReceipt(e job.Evidence, unreadable error) *failure {
	switch {
	case e.Status == http.StatusNotFound && e.Basis != BasisPost:
		return lack(job.OutcomeNotFound, errors.New("the witness shows no receipt, which does not prove that it never took the checkpoint"))
	case e.Basis == BasisPost && isRefusal(e.Status):
		return lack(OutcomeRefused, errors.New(describeStatus(e.Status, e.Body)))
	case e.Status >= http.StatusMultipleChoices:
		return lack(job.OutcomeUnreachable, fmt.Errorf("%s; read it back once the witness is well", describeStatus(e.Status, e.Body)))
	}
	return fail(CheckBinding, job.OutcomeMismatch, fmt.Errorf("the witness's answer is unusable: %w; check that the URL names the witness", unreadable))
}
