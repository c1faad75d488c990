package rpc_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/indoubt/indoubt/adapters/evm/rpc"
	"github.com/indoubt/indoubt/adapters/webclient"
)

// canned gives one answer to everything.
type canned struct {
	webclient.Response
	asked int
}

func saying(body string) *canned {
	return &canned{Status: http.StatusOK, Body: []byte(body)}
}

func (c *canned) Origin() string { return "http://node" }

func (c *canned) Do(context.Context, webclient.Request) (webclient.Response, error) {
	c.asked++
	return c.Response, nil
}

func TestAReadPassesOverTheWrongChainAndRestsAThrottledEndpoint(t *testing.T) {
	now := time.Now()
	throttled := &canned{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"45"}}}
	wrong, right := saying(`[{"id":1,"result":"0x5"},{"id":2,"result":"0x9"}]`), saying(`[{"id":"2","result":"0x7"},{"id":1,"result":"0x1"}]`)
	pool := rpc.NewPool(1, func() time.Time { return now }, throttled, wrong, right)
	for _, c := range []struct {
		wait  time.Duration
		asked int
	}{{0, 1}, {40 * time.Second, 1}, {6 * time.Second, 2}} {
		now = now.Add(c.wait)
		if got := pool.Nonces(t.Context(), []common.Address{{}})[0]; got.Value != 7 || throttled.asked != c.asked {
			t.Errorf("after %s: %+v, and the throttled one was asked %d times", c.wait, got, throttled.asked)
		}
	}
	if got := rpc.NewPool(1, time.Now, wrong).Balances(t.Context(), []common.Address{{}})[0]; !errors.Is(got.Err, rpc.ErrWrongChain) {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyAnExplicitNullIsNull(t *testing.T) {
	for body, null := range map[string]bool{
		`{"id":1,"result":null}`: true, `{"id":1}`: false, `{"id":2,"result":null}`: false, `[]`: false, `null`: false, ``: false,
		`{"id":1,"result":null,"error":{"code":-32000}}`: false, `{"id":1,"result":"0x1"}`: false,
	} {
		call := rpc.NewCall("eth_getTransactionReceipt")
		rpc.NewPool(1, time.Now, saying(body)).Endpoints()[0].Do(t.Context(), call)
		if value, err := call.Maybe[struct{}](); (value == nil && err == nil) != null {
			t.Errorf("%s: %v, %v", body, value, err)
		}
	}
}

func TestACallThatIsAnsweredTwiceHasNoAnswer(t *testing.T) {
	const result, refusal = `{"id":1,"result":"0x1"}`, `{"id":1,"error":{"code":-32000,"message":"insufficient funds"}}`
	for _, twice := range []string{result + "," + refusal, refusal + "," + result} {
		first, second := rpc.NewCall("a"), rpc.NewCall("b")
		rpc.NewPool(1, time.Now, saying("["+twice+`,{"id":2,"result":"0x2"}]`)).Endpoints()[0].Do(t.Context(), first, second)
		if first.Result != nil || first.Err == nil || rpc.Rejection(first.Err) != nil || second.Err != nil {
			t.Errorf("%s: %+v, %+v", twice, first, second)
		}
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add(`[{"id":1,"result":"0x1"},{"id":2,"error":{"code":3,"message":"execution reverted","data":"0x01"}}]`)
	f.Add(`{"id":null,"error":{"code":-32600,"message":"batch too large"}}`)
	f.Fuzz(func(t *testing.T, body string) {
		calls := []*rpc.Call{rpc.NewCall("a"), rpc.NewCall("b"), rpc.NewCall("c")}
		rpc.NewPool(1, time.Now, saying(body)).Endpoints()[0].DoInOrder(t.Context(), calls...)
		for _, call := range calls {
			if rpc.Rejection(call.Err).RevertData(); (call.Result == nil) == (call.Err == nil) {
				t.Errorf("result %s, error %v", call.Result, call.Err)
			}
		}
	})
}

func TestARejectionKeepsItsSenseAndLosesWhatCouldBeAKey(t *testing.T) {
	for _, message := range []string{
		"insufficient funds for gas * price + value: address 0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed have 0 want 21000000000000",
		"nonce too low: next nonce 7, tx nonce 6", "FeeTooLowToCompete", "only replay-protected (EIP-155) transactions allowed over RPC",
		"the method eth_getBlockReceipts does not exist/is not available", "in-flight transaction limit reached", "error -32000",
	} {
		if got := (&rpc.Error{Message: message}).Error(); got != message {
			t.Errorf("%q reads %q", message, got)
		}
	}
	for _, key := range []string{"k3Yq81zzT0", "SECRETKEY", "sk_live_abc", "planted-secret", "anunusuallylongword", "9aa3d95b3bc440fa", "ab+Cd/ef"} {
		if got := (&rpc.Error{Message: "bad key (" + key + ")."}).Error(); got != "bad key ([hidden])." {
			t.Errorf("%s: %q", key, got)
		}
	}
	data := fmt.Sprintf(`"0x08c379a0%064x%064x%x"`, 32, 8, common.RightPadBytes([]byte("NOT_OPEN"), 32))
	reverted := &rpc.Error{Code: 3, Message: "execution reverted: NOT_OPEN, via k3Yq81zzT0", Data: []byte(data)}
	if got := reverted.Error(); got != "execution reverted: NOT_OPEN, via [hidden]" {
		t.Error(got)
	}
}

// limited refuses a batch of more than three calls in its own way, and answers any other.
type limited struct {
	status  int
	refusal string
}

func (limited) Origin() string { return "http://node" }

func (l limited) Do(_ context.Context, r webclient.Request) (webclient.Response, error) {
	if bytes.Count(r.Body, []byte(`"method"`)) > 3 {
		return webclient.Response{Status: l.status, Body: []byte(l.refusal)}, nil
	}
	return saying(`[{"id":1,"result":"0x1"},{"id":2,"result":"0x1"},{"id":3,"result":"0x1"}]`).Response, nil
}

func TestEachWayOfRefusingABatchShrinksIt(t *testing.T) {
	for name, node := range map[string]limited{
		"dRPC":       {500, `[{"id":1,"error":{"code":31,"message":"Batch of more than 3 requests are not allowed on free plan"}}]`},
		"Nethermind": {503, `{"id":null,"error":{"code":-32005,"message":"Batch size limit exceeded"}}`},
		"Besu":       {200, `{"id":null,"error":{"code":-32005,"message":"Number of requests exceeds max batch size"}}`},
		"Base":       {200, `{"id":null,"error":{"code":-32014,"message":"maximum 10 calls in 1 batch"}}`},
		"proxyd":     {413, `{"id":null,"error":{"code":-32014,"message":"too many RPC calls in batch request"}}`},
	} {
		for _, got := range rpc.NewPool(1, time.Now, node).Nonces(t.Context(), make([]common.Address, 20)) {
			if got.Err != nil {
				t.Fatalf("%s: %v", name, got.Err)
			}
		}
	}
}

func TestOnlyAnAnswerAboutTheCallIsARejection(t *testing.T) {
	for said, rejection := range map[string]bool{
		`"code":-32012,"message":"credits limited to 6000/sec"`:                      false,
		`"code":-32010,"message":"backend offline"`:                                  false,
		`"code":-32011,"message":"no backend is currently healthy to serve traffic"`: false,
		`"code":-32603,"message":"Timeout expired"`:                                  false,
		`"code":-32005,"message":"Transaction gas limit cap exceeded"`:               true,
		`"code":3,"message":"execution reverted: the auction timed out"`:             true,
		`"code":-32015,"message":"batch is over quota","data":"revert"`:              true,
	} {
		for _, shape := range []string{`{"id":1,"error":{%s}}`, `[{"id":1,"error":{%s}}]`} {
			t.Run(said, func(t *testing.T) {
				t.Parallel()
				call := rpc.NewCall("eth_estimateGas")
				rpc.NewPool(1, time.Now, saying(fmt.Sprintf(shape, said))).Endpoints()[0].Do(t.Context(), call)
				if call.Err == nil || (rpc.Rejection(call.Err) != nil) != rejection {
					t.Errorf("%T: %v", call.Err, call.Err)
				}
			})
		}
	}
}

func TestAMethodThatAProxyForbidsIsNoOutage(t *testing.T) {
	node := saying(`{"id":1,"error":{"code":-32601,"message":"rpc method is not whitelisted"}}`)
	node.Status = http.StatusForbidden
	endpoint, call := rpc.NewPool(1, time.Now, node).Endpoints()[0], rpc.NewCall("eth_getBlockReceipts")
	if endpoint.Do(t.Context(), call); rpc.Rejection(call.Err) == nil || !endpoint.Healthy() {
		t.Errorf("%v; healthy: %t", call.Err, endpoint.Healthy())
	}
}
