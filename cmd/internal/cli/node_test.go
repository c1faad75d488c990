package cli_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/indoubt/indoubt/adapters/sandbox/fault"
)

// delegating-node sets $NODE to an endpoint of chain 1337 on which every account has delegated its code.
func startDelegatingNode(w *world, _ []string) {
	results := map[string]string{"eth_chainId": `"0x539"`, "eth_getCode": `"0xef0100` + strings.Repeat("11", 20) + `"`}
	node := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		var calls []fault.Message
		_ = json.NewDecoder(request.Body).Decode(&calls) // a call outside a batch goes unanswered
		for i, call := range calls {
			calls[i] = fault.Message{ID: call.ID, Result: json.RawMessage(results[call.Method])}
		}
		_ = json.NewEncoder(reply).Encode(calls)
	}))
	w.Defer(node.Close)
	w.Setenv("NODE", node.URL)
}
