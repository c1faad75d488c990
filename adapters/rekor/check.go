package rekor

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/indoubt/indoubt/adapters/merklelog"
	"github.com/indoubt/indoubt/adapters/rekor/record"
	"github.com/indoubt/indoubt/adapters/rekor/trust"
	"github.com/indoubt/indoubt/adapters/rekor/wire"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
)

// Outcomes of this prover, beside those in package job.
const (
	OutcomeUntrustedLog = "untrusted-log"
	OutcomePromised     = "promised"  // a signed timestamp, and no proof
	OutcomeDuplicate    = "duplicate" // the log says that it has the entry, and does not show it
	OutcomeNoEnvelope   = "not-an-envelope"
)

// examination takes one entry through the five checks. Each step leaves what the next ones need.
type examination struct {
	entry *entry
	root  trust.Root
	claim *record.Claim

	body       *record.Body
	bodyErr    error
	version    int
	log        *trust.Log
	proof      *merklelog.Proof
	checkpoint *merklelog.Checkpoint
}

func (x *examination) run() job.Verdict {
	// The body is the one part that the proof covers, so it says which rules apply.
	switch x.body, x.bodyErr = record.ParseBody(x.entry.Body); {
	case x.bodyErr == nil:
		x.version = x.body.Version
	case len(x.entry.Promise.SET) > 0:
		x.version = 1
	default:
		x.version = 2
	}
	steps := []merklelog.Step{{Name: "trust", Outcome: OutcomeUntrustedLog, Run: x.checkTrust}}
	if x.version == 1 {
		steps = append(steps, merklelog.Step{Name: "set", Outcome: job.OutcomeBadSignature, Run: x.checkSET})
	}
	v := merklelog.Check(append(steps,
		merklelog.Step{Name: "proof", Outcome: job.OutcomeBadInclusion, Run: x.checkProof},
		merklelog.Step{Name: "checkpoint", Outcome: job.OutcomeBadSignature, Run: x.checkCheckpoint},
		merklelog.Step{Name: "binding", Outcome: job.OutcomeMismatch, Run: x.checkBinding},
	)...)
	if x.checkpoint != nil {
		v.Heads = []job.Head{x.checkpoint.Head()}
	}
	if v.Is(job.Landed) {
		x.describe(&v)
	} else if x.promised(&v) {
		v.Conclusion, v.Outcome = job.Pending, OutcomePromised
	}
	return v
}

// promised reports whether all that a v1 entry lacks is its proof.
func (x *examination) promised(v *job.Verdict) bool {
	if x.version != 1 || x.entry.Proof != nil || v.Outcome != job.OutcomeBadInclusion {
		return false
	}
	_, err := x.checkBinding()
	return err == nil
}

func (x *examination) loggedAt() time.Time { return time.Unix(int64(x.entry.Time), 0).UTC() }

func (x *examination) checkTrust() (string, error) {
	var at *time.Time
	if x.version == 1 {
		at = new(x.loggedAt())
	}
	var err error
	if x.log, err = x.root.Find(x.entry.LogID.KeyID, at); err != nil {
		return "", err
	}
	return text.Line(x.log.String()) + " is trusted", nil
}

func (x *examination) checkSET() (string, error) {
	e := x.entry
	if len(e.Promise.SET) == 0 {
		return "", errors.New("the entry has no signed entry timestamp")
	}
	if !x.log.Promised(e.Body, int64(e.Time), int64(e.Index), e.Promise.SET) {
		return "", errors.New("the signed entry timestamp does not verify")
	}
	return fmt.Sprintf("the log signed index %d at %s", e.Index, x.loggedAt().Format(time.RFC3339)), nil
}

func (x *examination) checkProof() (string, error) {
	given := x.entry.Proof
	if given == nil {
		return "", errors.New("the entry has no inclusion proof")
	}
	x.proof = &merklelog.Proof{
		Index: uint64(given.Index), Size: uint64(given.Size), Root: given.Root,
		Leaf: merklelog.LeafHash(x.entry.Body), Path: wire.Plain(given.Path),
	}
	if x.version == 2 {
		x.proof.Index = uint64(x.entry.Index)
		// v2 may leave the size and root to its checkpoint, which the next step authenticates.
		var stated merklelog.Checkpoint
		if _, err := stated.Unmarshal([]byte(given.Checkpoint.Note)); err == nil && (given.Size == 0 || len(given.Root) == 0) {
			x.proof.Size, x.proof.Root = stated.Size, stated.Hash
		}
	}
	return x.proof.Check()
}

func (x *examination) checkCheckpoint() (string, error) {
	signed := []byte(x.entry.Proof.Checkpoint.Note)
	if len(signed) == 0 {
		return "", errors.New("the proof has no checkpoint")
	}
	var err error
	x.checkpoint, err = x.log.Open(x.version, signed)
	if err != nil {
		return "", err
	}
	return x.proof.CheckUnder(x.checkpoint)
}

func (x *examination) checkBinding() (string, error) {
	if x.bodyErr != nil {
		return "", x.bodyErr
	}
	if stated := x.entry.KindVersion; stated.Kind != "" && (stated.Kind != x.body.Kind || stated.Version != x.body.APIVersion) {
		return "", errors.New("the entry's body is not of its stated kind")
	}
	if err := x.body.Bind(x.claim); err != nil {
		return "", err
	}
	if len(x.claim.Verifiers) == 0 {
		return "the entry holds this digest and signature, which verifies with the entry's key", nil
	}
	return "the entry holds this digest, signature and verifier", nil
}

func (x *examination) describe(v *job.Verdict) {
	origin := text.Line(x.checkpoint.Origin)
	v.Summary = fmt.Sprintf("Proven in %s at index %d.", origin, x.entry.Index)
	v.Locators = job.Fields{
		{Name: "uuid", Value: hex.EncodeToString(x.proof.Leaf)},
		{Name: "index", Value: strconv.FormatInt(int64(x.entry.Index), 10)},
	}
	v.Facts = job.Fields{
		{Name: "log", Value: origin},
		{Name: "entry", Value: fmt.Sprintf("%s %s, Rekor v%d", x.body.Kind, x.body.APIVersion, x.version)},
	}
	v.Inclusion = x.proof.Display()
	v.Limits = []string{"That the log shows everyone this tree: witness signatures are not checked."}
	if len(x.claim.Verifiers) == 0 {
		v.Limits = append(v.Limits, "Who signed: with no verifier given, the key is the entry's own.")
	} else {
		v.Limits = append(v.Limits, "Whose key it is: certificate chains and identities are not checked.")
	}
	if x.version == 1 {
		v.LoggedAt = x.loggedAt()
		v.Limits = append(v.Limits, "That the time is right: it is the log's own word.")
	} else {
		v.Limits = append(v.Limits, "When it was logged, or that it was logged only once.")
	}
}
