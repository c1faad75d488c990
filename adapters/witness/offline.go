package witness

import (
	"context"
	"encoding/base64"
	"errors"
	"strings"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// Verifier is a prover and repinner with no endpoint. The zero value is ready to use.
type Verifier struct{}

// Fetch has no witness to ask.
func (Verifier) Fetch(_ context.Context, inquiries []port.Inquiry) []port.Result[[]job.Evidence] {
	return port.Fail[[]job.Evidence](len(inquiries), problem.Refused("no witness may be contacted for this job").
		Then("add a target with its URL, or allow the URL with --allow-endpoint"))
}

// VerifyFiles verifies a checkpoint against a saved POST, log or inclusion answer, or a bare
// COSE receipt in binary or base64. An error means that an input is not what it should be;
// a verdict short of job.Landed means that the inputs were understood and do not verify.
func VerifyFiles(checkpoint, receiptFile []byte, policy Policy) (job.Verdict, error) {
	if err := policy.Validate(); err != nil {
		return job.Verdict{}, problem.BadInput("%w", err)
	}
	if _, err := parseObject(checkpoint); err != nil {
		return job.Verdict{}, problem.BadInput("the checkpoint file is unreadable: %w", err).Then("give the checkpoint's JSON as the registry wrote it")
	}
	evidence, err := recognise(receiptFile)
	if err != nil {
		return job.Verdict{}, problem.BadInput("the receipt file is unreadable: %w", err).Then("give the witness's JSON answer, or a COSE receipt")
	}
	return Verifier{}.Verify(job.Subject{Kind: Kind, Payload: checkpoint, Pins: policy.Pins()}, []job.Evidence{evidence}), nil
}

// recognise tells a receipt file's basis from its shape.
func recognise(file []byte) (job.Evidence, error) {
	if len(file) > MaxAnswer {
		return job.Evidence{}, errors.New("it is larger than 1 MiB")
	}
	spelling, _ := text.Decode(file)
	decoded, _ := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(string(spelling)), ""))
	for _, bare := range [][]byte{file, decoded} {
		if len(bare) > 0 && bare[0] == tagSign1 {
			return job.Evidence{Basis: BasisReceipt, Body: bare}, nil
		}
	}
	a, err := parseAnswer(BasisPost, file)
	if a.fields["capsule_id"].Exists() {
		a.basis = BasisInclusion
	} else if a.fields["log_id"].Exists() {
		a.basis = BasisLog
	}
	return job.Evidence{Basis: a.basis, Body: file}, err
}
