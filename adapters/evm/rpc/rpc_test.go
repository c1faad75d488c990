package rpc_test

import (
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
	return &canned{Response: webclient.Response{Status: http.StatusOK, Body: []byte(body)}}
}

func (c *canned) Origin() string { return "http://node" }

func (c *canned) Do(context.Context, webclient.Request) (webclient.Response, error) {
	c.asked++
	return c.Response, nil
}

func TestAReadPassesOverTheWrongChainAndRestsAThrottledEndpoint(t *testing.T) {
	now := time.Now()
	throttled := &canned{Response: webclient.Response{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"45"}}}}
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
		if value, err := rpc.Maybe[struct{}](call); (value == nil && err == nil) != null {
			t.Errorf("%s: %v, %v", body, value, err)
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
