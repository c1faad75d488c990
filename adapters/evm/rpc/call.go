// Package rpc speaks JSON-RPC to the endpoints of one chain, in batches. It keeps apart
// the three things that clients tend to confuse: an answer, a rejection, and no answer.
package rpc

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// Call is one request and, after it was made, its result or its error.
type Call struct {
	Method string
	Params []any
	Result json.RawMessage
	// Err is an *Error if the node said no. Anything else means that it said nothing.
	Err error
}

var errNotAsked = errors.New("not asked")

// NewCall returns a call that has not been made.
func NewCall(method string, params ...any) *Call {
	return &Call{Method: method, Params: append([]any{}, params...), Err: errNotAsked}
}

// Maybe decodes a call's result. It is nil, with no error, only if the node answered null.
func (c *Call) Maybe[T any]() (*T, error) {
	if c.Err != nil {
		return nil, c.Err
	}
	var value *T
	if err := json.Unmarshal(c.Result, &value); err != nil {
		return nil, problem.Unreachable("the answer to %s is malformed: %s", c.Method, text.Error(err))
	}
	return value, nil
}

// Value decodes the result of a call for which null is no answer.
func (c *Call) Value[T any]() (T, error) {
	value, err := c.Maybe[T]()
	if value != nil {
		return *value, nil
	}
	if err == nil {
		err = problem.Unreachable("the answer to %s is null", c.Method)
	}
	var none T
	return none, err
}

// Error is a node's rejection of one call. Message is for telling rejections apart; only Error may be shown.
type Error struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data"`
}

// Rejection returns the node's rejection in err, or nil.
func Rejection(err error) *Error {
	rejection, _ := errors.AsType[*Error](err)
	return rejection
}

// Says reports whether the message holds any of the lower-case phrases.
func (e *Error) Says(phrases ...string) bool {
	return e != nil && slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(strings.ToLower(e.Message), phrase) })
}

// Reverted reports whether a contract refused the call. The rest of the message is then
// the contract's own words, and says nothing of the node. Nethermind has said so only in the data.
func (e *Error) Reverted() bool {
	return e != nil && (e.Code == 3 || e.Says("revert") || bytes.Contains(bytes.ToLower(e.Data), []byte("revert")))
}

var hexData = regexp.MustCompile(`0x(?:[0-9a-fA-F]{2})+`)

// RevertData returns what a contract reverted with, or nil. Clients put it in
// the error's data as hex: bare, after a word, or inside an object.
func (e *Error) RevertData() []byte {
	if !e.Reverted() {
		return nil
	}
	data, _ := hexutil.Decode(string(hexData.Find(e.Data)))
	return data
}

// throttled goes by the words too, since -32005 is also Besu's and Nethermind's code for a gas or batch limit.
func (e *Error) throttled() bool {
	if e == nil || e.Reverted() {
		return false
	}
	return e.Code == 429 || e.Code == -32005 && !e.Says("gas", "batch", "nonce") || e.Says(
		"rate limit", "rate exceeded", "too many requests", "request limit", "requests limited",
		"concurrent requests", "credits limited", "quota", "capacity limit", "over capacity")
}

// outage reports whether a proxy or a node says that it could not get to the call at all.
func (e *Error) outage() bool {
	return !e.Reverted() && e.Says("backend offline", "backend is", "backend returned", "no server available", "too much load",
		"gateway timeout", "timeout expired", "timed out", "deadline exceeded", "sync is still in progress", "world state unavailable")
}

func (e *Error) batchTooLarge() bool {
	return e.Says("batch", "response too large") && !e.Reverted()
}
