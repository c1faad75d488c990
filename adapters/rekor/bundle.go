package rekor

import (
	"bytes"
	"cmp"
	"errors"
	"regexp"

	"github.com/indoubt/indoubt/adapters/merklelog"
	"github.com/indoubt/indoubt/adapters/rekor/record"
	"github.com/indoubt/indoubt/adapters/rekor/trust"
	"github.com/indoubt/indoubt/adapters/rekor/wire"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// MaxBundle is the largest bundle, in bytes.
const MaxBundle = 32 << 20

const maxBundleEntries = 32

var bundleType = regexp.MustCompile(`^application/vnd\.dev\.sigstore\.bundle(\+json;version=0\.[123]|\.v0\.[123](\.\d+)?\+json)$`)

type bundle struct {
	MediaType string `json:"mediaType"`
	Material  struct {
		Certificate *wire.Raw `json:"certificate"`
		Chain       *struct {
			Certificates []wire.Raw `json:"certificates"`
		} `json:"x509CertificateChain"`
		PublicKey *struct{} `json:"publicKey"`
		Entries   []entry   `json:"tlogEntries"`
	} `json:"verificationMaterial"`
	Envelope *record.Envelope `json:"dsseEnvelope"`
	Message  *struct {
		Digest    record.Digest `json:"messageDigest"`
		Signature wire.Bytes    `json:"signature"`
	} `json:"messageSignature"`
}

// LoadRoot reads a Sigstore trusted root.
func LoadRoot(path setting.Path) (trust.Root, error) {
	document, err := path.ReadText()
	if err != nil {
		return nil, err
	}
	root, err := trust.ParseRoot(document)
	if err != nil {
		return nil, problem.BadInput("%s: %s", path, text.Error(err)).Then("give the log's trusted_root.json")
	}
	return root, nil
}

// VerifyBundle says, offline, whether a Sigstore bundle's signature is in a trusted log.
// keyPEM may be empty; it is the signer's key, for a bundle that only hints at one.
// An error means that the file is not a bundle.
func VerifyBundle(file []byte, root trust.Root, keyPEM []byte) (job.Verdict, error) {
	b, err := parseBundle(file)
	if err != nil {
		return job.Verdict{}, err
	}
	claim, err := b.claim(keyPEM)
	if err != nil {
		return job.Verdict{}, err
	}
	if len(b.Material.Entries) == 0 {
		return job.Verdict{
			Conclusion: job.Unproven, Outcome: job.OutcomeNotFound, Summary: "The bundle holds no log entry.",
			Checks: []job.Check{{Name: "proof", Status: job.Failed, Detail: "the bundle holds no log entry"}},
		}, nil
	}
	verdicts := make([]job.Verdict, len(b.Material.Entries))
	for i := range verdicts {
		x := examination{entry: &b.Material.Entries[i], root: root, claim: claim}
		verdicts[i] = x.run()
	}
	v := merklelog.Weigh(verdicts)
	if v.Is(job.Landed) {
		v.Limits = append(v.Limits, "That any file of yours has this digest: none was read.")
	}
	return v, nil
}

func parseBundle(file []byte) (*bundle, error) {
	if !bytes.HasPrefix(file, []byte("{")) {
		var err error
		if file, err = text.Decode(file); err != nil {
			return nil, problem.BadInput("not a Sigstore bundle: %s", text.Error(err))
		}
	}
	var b bundle
	switch err := wire.Unmarshal(file, &b); {
	case errors.Is(err, wire.ErrTooManyValues):
		return nil, problem.BadInput("not a Sigstore bundle: %w", err)
	case err != nil:
		return nil, problem.BadInput("not a Sigstore bundle: malformed JSON: %s", text.Error(err))
	case b.MediaType == "":
		return nil, problem.BadInput("not a Sigstore bundle: it has no mediaType").Then("give a .sigstore.json file")
	case !bundleType.MatchString(b.MediaType):
		return nil, problem.BadInput("the media type %q is not that of a Sigstore bundle of version 0.1 to 0.3", text.Cut(b.MediaType, 80))
	case len(b.Material.Entries) > maxBundleEntries:
		return nil, problem.BadInput("the bundle has more than the limit of %d log entries", maxBundleEntries)
	case (b.Envelope == nil) == (b.Message == nil):
		return nil, problem.BadInput("the bundle must hold either a dsseEnvelope or a messageSignature")
	}
	return &b, nil
}

func (b *bundle) claim(keyPEM []byte) (*record.Claim, error) {
	claim := &record.Claim{Envelope: b.Envelope, Strictness: record.SameVerifier}
	if b.Message != nil {
		claim.Digest, claim.Signature = b.Message.Digest, b.Message.Signature
	} else if err := b.Envelope.Validate(); err != nil {
		return nil, problem.BadInput("the bundle's envelope is incomplete: %w", err)
	}
	var leaf *wire.Raw
	if chain := b.Material.Chain; chain != nil && len(chain.Certificates) > 0 {
		leaf = &chain.Certificates[0]
	}
	var err error
	switch leaf = cmp.Or(b.Material.Certificate, leaf); {
	case leaf != nil && len(keyPEM) > 0:
		err = problem.BadInput("the bundle has its own certificate").Then("leave the key out")
	case leaf != nil:
		claim.Verifiers = []record.Verifier{{DER: leaf.RawBytes, Certificate: true}}
	case b.Material.PublicKey == nil:
		err = problem.BadInput("the bundle names neither a certificate nor a public key")
	case len(keyPEM) > 0:
		claim.Verifiers, err = parseVerifiers(keyPEM)
	}
	return claim, err
}
