package fault

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
)

// Message is a JSON-RPC call or reply.
type Message struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  json.RawMessage `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   json.RawMessage `json:"error,omitempty"`
}

// Failure is an error reply to the message.
func (m Message) Failure(code int, text string) Message {
	failure, _ := json.Marshal(map[string]any{"code": code, "message": text})
	return Message{Version: "2.0", ID: m.ID, Error: failure}
}

// batch is a body of one message or of an array of them.
type batch struct {
	messages []Message
	array    bool
}

func parseBatch(body []byte) (b batch, ok bool) {
	if b.array = bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")); b.array {
		ok = json.Unmarshal(body, &b.messages) == nil
		return b, ok
	}
	b.messages = make([]Message, 1)
	return b, json.Unmarshal(body, &b.messages[0]) == nil
}

func (b batch) isCalls() bool { return len(b.messages) > 0 && b.messages[0].Method != "" }

func (b batch) encode() (body []byte) {
	switch {
	case b.array:
		body, _ = json.Marshal(append([]Message{}, b.messages...))
	case len(b.messages) > 0:
		body, _ = json.Marshal(b.messages[0])
	}
	return body
}

// callFor finds the call that a reply answers.
func (b batch) callFor(reply Message) Message {
	for _, call := range b.messages {
		if bytes.Equal(call.ID, reply.ID) {
			return call
		}
	}
	return Message{}
}

// Calls returns the JSON-RPC calls in the request, batched or not.
func (r Request) Calls() []Message {
	if sent, ok := parseBatch(r.Body); ok && sent.isCalls() {
		return sent.messages
	}
	return nil
}

// RPC matches a request that calls one of the JSON-RPC methods, alone or in a batch.
func RPC(methods ...string) Match {
	return func(r Request) bool {
		return slices.ContainsFunc(r.Calls(), func(call Message) bool { return slices.Contains(methods, call.Method) })
	}
}

// MangleBatch lets the service act, and edits its list of replies.
func MangleBatch(edit func(replies []Message) []Message) Fault {
	return Rewrite(func(_ Request, answer *Response) { mangle(answer, edit) })
}

func mangle(answer *Response, edit func([]Message) []Message) {
	if replies, ok := parseBatch(answer.Body); ok {
		replies.messages = edit(replies.messages)
		answer.Body = replies.encode()
	}
}

// RewriteReplies lets the service act, and replaces each reply, given its call.
func RewriteReplies(edit func(call, reply Message) Message) Fault {
	return Rewrite(func(r Request, answer *Response) { rewriteReplies(batch{messages: r.Calls()}, answer, edit) })
}

func rewriteReplies(sent batch, answer *Response, edit func(call, reply Message) Message) {
	mangle(answer, func(replies []Message) []Message {
		for i, reply := range replies {
			replies[i] = edit(sent.callFor(reply), reply)
		}
		return replies
	})
}

// DropEntries leaves out every nth reply of a batch, starting with the first.
func DropEntries(n int) Fault {
	return MangleBatch(func(replies []Message) (kept []Message) {
		for i, reply := range replies {
			if i%n != 0 {
				kept = append(kept, reply)
			}
		}
		return kept
	})
}

// ShuffleEntries reorders the replies of a batch.
func ShuffleEntries(seed uint64) Fault {
	return MangleBatch(func(replies []Message) []Message {
		rand.New(rand.NewPCG(seed, 0)).Shuffle(len(replies), func(i, j int) { replies[i], replies[j] = replies[j], replies[i] })
		return replies
	})
}

// ThrottleEntries passes on the first n calls of a batch, and answers the rest with a rate-limit error.
func ThrottleEntries(n int) Fault {
	return func(r Request, next Next) Response {
		sent, ok := parseBatch(r.Body)
		if !ok || len(sent.messages) <= n {
			return next(r)
		}
		answer := Response{Status: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: []byte("[]")}
		if n > 0 {
			r.Body = batch{sent.messages[:n], true}.encode()
			answer = next(r)
		}
		if replies, ok := parseBatch(answer.Body); ok {
			for _, call := range sent.messages[n:] {
				replies.messages = append(replies.messages, call.Failure(-32005, "rate limit exceeded"))
			}
			answer.Body = batch{replies.messages, sent.array}.encode()
		}
		return answer
	}
}

func staleCalls(seen *sync.Map, sent batch, answer Response) Response {
	rewriteReplies(sent, &answer, func(call, reply Message) Message {
		first, _ := seen.LoadOrStore([...]string{call.Method, string(call.Params)}, reply)
		old := first.(Message)
		old.ID = reply.ID
		return old
	})
	return answer
}
