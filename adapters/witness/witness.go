// Package witness submits TRACE checkpoints to a witness, and verifies its COSE
// receipts against pinned keys. A held checkpoint is only ever read back: the
// witness promises no idempotence, so nothing here can send one again.
package witness

import (
	"context"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/adapters/webclient"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

// Kind names this kind of target.
const Kind = "witness"

const (
	sendBatch     = 8
	readsAtOnce   = 16
	inclusionPath = "/v1/inclusion/"
)

// Config is a witness target's settings.
type Config struct {
	URL         string `toml:"url"`
	AllowHTTP   bool   `toml:"allow_http"`
	LogID       string `toml:"log_id"`
	RegistryKey string `toml:"registry_key"`
	WitnessKey  string `toml:"witness_key"`
	Issuer      string `toml:"issuer"`
	// ClockSkew is how far the witness's clock may differ from ours. It narrows the receipt window at both ends.
	ClockSkew setting.Duration `toml:"clock_skew"`
}

// New checks the settings and returns the target. It does no I/O.
func New(name string, c Config) (port.Target, error) {
	policy := Policy{LogID: strings.TrimSpace(c.LogID), RegistryKey: c.RegistryKey, WitnessKey: c.WitnessKey, Issuer: strings.TrimSpace(c.Issuer)}
	if err := policy.Validate(); err != nil {
		return port.Target{}, problem.BadInput("%w", err)
	}
	prover, err := dial(c.URL, c.AllowHTTP)
	if err != nil {
		return port.Target{}, err
	}
	// The engine bounds each send by the target's timeout, which a setting may raise.
	client, err := webclient.New(c.URL, webclient.Options{AllowHTTP: c.AllowHTTP, MaxBody: MaxAnswer, Timeout: time.Hour})
	if err != nil {
		return port.Target{}, err
	}
	prover.witnessKey = tidyKey(c.WitnessKey)
	submitter := &submitter{client: client, policy: policy, skew: time.Duration(c.ClockSkew)}
	return port.Target{
		Name: name, Kind: Kind, Endpoint: strings.TrimSpace(c.URL), Prover: prover, Freezer: submitter, Sender: submitter,
		Retry: job.DefaultRetry, Batch: sendBatch, Timeout: webclient.DefaultTimeout, Breaker: breaker(),
	}, nil
}

// Dial returns a prover for an endpoint that an operator has allowed. It does no I/O, and cannot send.
func Dial(endpoint string) (port.Prover, error) {
	prover, err := dial(endpoint, false)
	if err != nil {
		return nil, err
	}
	return prover, nil
}

// prover reads from one witness.
type prover struct {
	Verifier
	client     *webclient.Client
	witnessKey string // the configured pin; only Examine looks at it
}

func dial(endpoint string, allowHTTP bool) (*prover, error) {
	client, err := webclient.New(endpoint, webclient.Options{AllowHTTP: allowHTTP, MaxBody: MaxAnswer})
	return &prover{client: client}, err
}

// Fetch looks each checkpoint up by the signing digest of its frozen bytes.
func (p *prover) Fetch(ctx context.Context, inquiries []port.Inquiry) []port.Result[[]job.Evidence] {
	results := make([]port.Result[[]job.Evidence], len(inquiries))
	var group errgroup.Group
	group.SetLimit(readsAtOnce)
	for i, inquiry := range inquiries {
		checkpoint, err := ParseCheckpoint(inquiry.Subject.Payload)
		if err != nil {
			continue // there is nothing to look up, and Verify says why
		}
		group.Go(func() error {
			results[i].Value, results[i].Err = p.lookUp(ctx, checkpoint.Digest)
			return nil
		})
	}
	_ = group.Wait()
	return results
}

func (p *prover) lookUp(ctx context.Context, digest Hash) ([]job.Evidence, error) {
	response, err := p.client.Get(ctx, inclusionPath+digest.String())
	if err != nil {
		return nil, err
	}
	evidence := []job.Evidence{NewEvidence(BasisInclusion, p.client.Origin(), response.Status, response.Body)}
	if response.Status != http.StatusOK && response.Status != http.StatusNotFound {
		return evidence, problem.Unreachable("%s", describeStatus(response.Status, response.Body)).Then("check the witness at %s, then try again", p.client.Origin())
	}
	return evidence, nil
}

// Probe looks up a digest that no checkpoint has.
func (p *prover) Probe(ctx context.Context) error {
	_, err := p.lookUp(ctx, Hash{})
	return err
}

// breaker is slow to open. Lost answers are this target's ordinary trouble, and since
// nothing reads its jobs back unasked, no proof of a landing would close it again.
func breaker() port.Breaker {
	rule := port.DefaultBreaker
	rule.Failures = 50
	return rule
}
