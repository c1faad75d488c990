package dkg_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/core/types"
	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/sandbox/chain"
	"github.com/indoubt/indoubt/adapters/sandbox/dkg"
)

func vector(t *testing.T, name string) gjson.Result {
	content, err := os.ReadFile(adaptertest.Vector(t, "dkg", name))
	if err != nil {
		t.Fatal(err)
	}
	return gjson.ParseBytes(content)
}

func withVectorJobs(t *testing.T, s dkg.Settings) *dkg.Daemon {
	d := dkg.New(s)
	for _, j := range vector(t, "jobs.json").Get("jobs").Array() {
		d.Put([]byte(j.Raw))
	}
	return d
}

func ask(d *dkg.Daemon, token, method, path, body string) (int, gjson.Result) {
	request, answer := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer "+token)
	d.ServeHTTP(answer, request)
	return answer.Code, gjson.Parse(answer.Body.String())
}

func TestItAnswersThePublishedExchanges(t *testing.T) {
	for _, e := range vector(t, "exchanges.json").Get("exchanges").Array() {
		name, want := e.Get("case").String(), e.Get("body")
		t.Run(name, func(t *testing.T) {
			d := withVectorJobs(t, dkg.Settings{Generation: dkg.Generation(e.Get("generation").String()), Down: want.Get("asyncPublisher.reason").String()})
			token := map[string]string{"retry-agent-token": dkg.AgentToken, "no-token": "none"}[name]
			if token == "" {
				token = dkg.OperatorToken
			}
			status, got := ask(d, token, e.Get("method").String(), e.Get("path").String(), e.Get("request").Raw)
			if strings.HasPrefix(name, "status-excerpt") {
				got, want = got.Get("asyncPublisher"), want.Get("asyncPublisher")
			}
			gotBody, wantBody := got.Value().(map[string]any), want.Value().(map[string]any)
			if strings.HasPrefix(want.Get("error").String(), "Placeholder") {
				delete(gotBody, "error")
				delete(wantBody, "error")
			}
			if diff := cmp.Diff(wantBody, gotBody); diff != "" || status != int(e.Get("status").Int()) {
				t.Errorf("status %d; body (-want +got):\n%s", status, diff)
			}
		})
	}
}

func TestItDerivesThePublishedRetryStates(t *testing.T) {
	for column, settings := range map[string]dkg.Settings{"retryState": {}, "whenAutoRetryOff": {AutoRetryOff: true}, "whenRuntimeDown": {Down: "publisher_disabled"}} {
		d := withVectorJobs(t, settings)
		for _, c := range vector(t, "expected-retry-states.json").Get("cases").Array() {
			_, got := ask(d, dkg.OperatorToken, http.MethodGet, "/api/publisher/job?id="+c.Get("jobId").String(), "")
			if diff := cmp.Diff(c.Get("["+column+",retryState]|0").Value(), got.Get("retryState").Value()); diff != "" {
				t.Errorf("%s, %s (-want +got):\n%s", c.Get("case"), column, diff)
			}
		}
	}
	_, stats := ask(withVectorJobs(t, dkg.Settings{}), dkg.OperatorToken, http.MethodGet, "/api/publisher/stats", "")
	if diff := cmp.Diff(vector(t, "stats.json").Value(), stats.Value()); diff != "" {
		t.Errorf("stats (-want +got):\n%s", diff)
	}
}

func TestTheIncidentIsOnTheChain(t *testing.T) {
	c, err := chain.Start(chain.Options{Alloc: dkg.Genesis()})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	incident, err := dkg.Stage(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	if _, counts := ask(incident.Daemon, dkg.OperatorToken, http.MethodPost, "/api/publisher/retry", "{}"); counts.Get("blockedPendingRecovery").Int() != 40 {
		t.Errorf("the daemon does not hold 40 jobs: %s", counts)
	}
	for _, j := range incident.Jobs {
		if j.Fate == dkg.Unsigned {
			continue
		}
		want := map[dkg.Fate]int{dkg.Landed: 1, dkg.Shallow: 1}[j.Fate]
		receipt, _ := c.Client.TransactionReceipt(t.Context(), j.Hash)
		_, pooled, _ := c.Client.TransactionByHash(t.Context(), j.Hash)
		if reverted := receipt != nil && receipt.Status == types.ReceiptStatusFailed; reverted != (j.Fate == dkg.Reverted) || pooled != (j.Fate == dkg.Pooled) {
			t.Errorf("job %d, %s: reverted %v, pooled %v", j.Number, j.Fate, reverted, pooled)
		}
		if j.Update {
			want++
		}
		if got, err := dkg.Effects(t.Context(), c, j.Job); err != nil || got != want {
			t.Errorf("job %d, %s: %d effects, want %d: %v", j.Number, j.Fate, got, want, err)
		}
	}
}
