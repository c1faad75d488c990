package witness

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"time"

	"github.com/indoubt/indoubt/adapters/webclient"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
)

// Examine checks that the witness answers lookups, and compares its clock and its published key with ours.
func (p *prover) Examine(ctx context.Context) []job.Check {
	if err := p.Probe(ctx); err != nil {
		return []job.Check{{Name: "lookup", Status: job.Failed, Detail: text.Error(err), Fix: "Check the target's url, and the network."}}
	}
	checks := []job.Check{{Name: "lookup", Status: job.Passed, Detail: p.client.Origin() + " answers"}}
	response, _ := p.client.Get(ctx, "/.well-known/did.json") // with no answer, each check says what it lacks
	return append(checks, examineKey(response, p.witnessKey), examineClock(response, time.Now()))
}

// examineKey only advises: a published key is never trusted.
func examineKey(response webclient.Response, pinned string) job.Check {
	check := job.Check{Name: "witness key", Status: job.Missing, Detail: "the witness publishes no key to compare with the pin"}
	document, _ := parseObject(response.Body)
	for _, method := range document["verificationMethod"].Array() {
		key, err := base64.RawURLEncoding.DecodeString(method.Get("publicKeyJwk.x").Str)
		if err != nil || len(key) == 0 {
			continue
		}
		if hex.EncodeToString(key) == pinned {
			return job.Check{Name: check.Name, Status: job.Passed, Detail: "the witness publishes the pinned key"}
		}
		check.Status, check.Detail = job.Warning, "the witness publishes another key than the pinned one"
		check.Fix = "Confirm the new key with its operator, set witness_key, and repin held jobs."
	}
	return check
}

func examineClock(response webclient.Response, now time.Time) job.Check {
	const tolerated = 3 * time.Second // the Date header has whole seconds, and takes time to arrive
	theirs, err := http.ParseTime(response.Header.Get("Date"))
	if err != nil {
		return job.Check{Name: "clock", Status: job.Missing, Detail: "the witness does not tell its time"}
	}
	if apart := now.Sub(theirs).Abs(); apart > tolerated {
		return job.Check{
			Name: "clock", Status: job.Warning, Detail: fmt.Sprintf("the witness's clock and ours are %s apart", apart.Round(time.Second)),
			Fix: "Correct the clock, or set clock_skew, so that fresh receipts pass the iat check.",
		}
	}
	return job.Check{Name: "clock", Status: job.Passed, Detail: "the witness's clock agrees with ours"}
}
