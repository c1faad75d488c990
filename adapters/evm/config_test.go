package evm_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"github.com/indoubt/indoubt/adapters/evm"
	"github.com/indoubt/indoubt/adapters/evm/proof"
	"github.com/indoubt/indoubt/adapters/sandbox/chain"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

const minimal = "rpc = ['http://127.0.0.1:1']\nchain_id = 1\n"

func TestSettings(t *testing.T) {
	for settings, want := range map[string]string{
		minimal:                                  "finalized",
		minimal + "finality = ' Safe'":           "safe",
		minimal + "finality = 12":                "depth 12",
		minimal + "finality = '12'":              "depth 12",
		minimal + "fee_ceiling = '0.5 Gwei'":     "finalized",
		minimal + "finality = 'latest'":          "not a finality rule",
		minimal + "finality = -1":                "not a finality rule",
		minimal + "fee_ceiling = 50":             "not a price",
		minimal + "fee_ceiling = '0.5 wei'":      "not a price",
		minimal + "slots = 65":                   "slots must be",
		minimal + "explorer = 'basescan'":        "explorer is not",
		"chain_id = 1":                           "rpc must list",
		"rpc = ['http://127.0.0.1:1']":           "chain_id is missing",
		"chain_id = 1\nrpc = ['ws://127.0.0.1']": "rpc entry 1",
	} {
		var config evm.Config
		err := toml.Unmarshal([]byte(settings), &config)
		if err == nil {
			_, err = evm.New("chain", config, evm.Options{})
		}
		got := config.Finality.String()
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q: got %q, want %q", settings, got, want)
		}
	}
}

func FuzzEvidence(f *testing.F) {
	f.Add(`{"hashes":["0x`+strings.Repeat("0", 64)+`"],"events":[{"words":{"1":"0x`+strings.Repeat("0", 64)+`"}}],"contract":{}}`,
		fmt.Sprintf(`{"chain_id":1,"head":{"number":9},"final":{"number":9},"spender":{"hash":"0x%064d","linked":true,"status":1,"logs":[{}]}}`, 0))
	f.Add("{}", `{"earlier":[null]}`)
	prover := must(evm.New("chain", evm.Config{RPC: []string{"http://127.0.0.1:1"}, ChainID: 1}, evm.Options{})).Prover
	f.Fuzz(func(t *testing.T, query, observation string) {
		subject := new(proof.Query).Subject("chain")
		subject.Payload = []byte(query)
		v := prover.Verify(subject, []job.Evidence{{Basis: proof.Basis, Body: []byte(observation)}})
		if v.Conclusion == "" || v.Is(job.Landed) && !strings.Contains(strings.ToLower(observation), "status") {
			t.Errorf("verdict: %+v", v)
		}
	})
}

func TestAnExaminationCoversEndpointsAndWallets(t *testing.T) {
	r := newRig(t, chain.Funded)
	expectText(t, fmt.Sprint(r.console.Examine(t.Context())), "chain 1337, head 1", "cannot pay")
	prober := r.target.Prover.(port.Prober)
	if err := prober.Probe(t.Context()); err != nil {
		t.Error(err)
	}
	answer(r.proxy, "eth_chainId", result(`"0x1"`))
	expectText(t, fmt.Sprint(prober.Probe(t.Context())), "it has id 1, not 1337")
}
