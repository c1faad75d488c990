package fault

import (
	"net/http"
	"strconv"
	"sync"
	"time"
)

// Next passes a request on towards the service.
type Next func(Request) Response

// Fault answers a request. The service acts only if the fault calls next.
// Any function of this shape is a fault, so it is also the hook for whatever is not built in.
type Fault func(r Request, next Next) Response

// Pass changes nothing. A rule with it counts requests.
func Pass() Fault { return func(r Request, next Next) Response { return next(r) } }

// DropBefore closes the connection; the service never sees the request.
func DropBefore() Fault { return func(Request, Next) Response { return Response{} } }

// DropAfter lets the service act, then closes the connection.
func DropAfter() Fault { return After(DropBefore()) }

// BlackHole never answers, and the service never sees the request.
func BlackHole() Fault {
	return func(r Request, _ Next) Response {
		<-r.Gone
		return Response{}
	}
}

// After lets the service act, discards its answer, and answers with fault instead:
// After(Status(500, "")) is a write that landed behind an error, After(BlackHole()) one behind a timeout.
func After(fault Fault) Fault {
	return func(r Request, next Next) Response {
		answer := next(r)
		return fault(r, func(Request) Response { return answer })
	}
}

// Delay waits before passing the request on, even to find that the client has left.
// After(Delay(d)) delays the answer instead.
func Delay(d time.Duration) Fault {
	return func(r Request, next Next) Response {
		time.Sleep(d)
		return next(r)
	}
}

// Hold keeps a request back until release is closed. After(Hold(release)) keeps back the answer.
func Hold(release <-chan struct{}) Fault {
	return func(r Request, next Next) Response {
		<-release
		return next(r)
	}
}

// Status answers in the service's place. Header holds names and values in turn.
func Status(status int, body string, header ...string) Fault {
	return func(Request, Next) Response {
		answer := Response{Status: status, Header: http.Header{}, Body: []byte(body)}
		for i := 0; i+1 < len(header); i += 2 {
			answer.Header.Add(header[i], header[i+1])
		}
		return answer
	}
}

// Throttle answers 429 with a Retry-After header.
func Throttle(wait time.Duration) Fault {
	return Status(http.StatusTooManyRequests, `{"detail":"too many requests"}`, "Retry-After", strconv.Itoa(int(wait.Seconds())))
}

// HTML answers as a gateway or a captive portal would.
func HTML(status int) Fault {
	return Status(status, "<!doctype html><html><body><h1>"+http.StatusText(status)+"</h1></body></html>", "Content-Type", "text/html")
}

// Rewrite lets the service act, and edits its answer.
func Rewrite(edit func(Request, *Response)) Fault {
	return func(r Request, next Next) Response {
		answer := next(r)
		edit(r, &answer)
		return answer
	}
}

// Truncate lets the service act, and closes the connection halfway through its answer.
func Truncate() Fault {
	return Rewrite(func(_ Request, answer *Response) {
		half := len(answer.Body) / 2
		answer.Body, answer.missing = answer.Body[:half], int64(max(len(answer.Body)-half, 1))
	})
}

// Oversize lets the service act, and pads its answer with spaces to size bytes.
func Oversize(size int64) Fault {
	return Rewrite(func(_ Request, answer *Response) { answer.padding = max(size-int64(len(answer.Body)), 0) })
}

// Stale is a cache that never expires: the first answer to each request is given
// ever after. JSON-RPC calls are compared without their ids.
func Stale() Fault {
	var seen sync.Map
	return func(r Request, next Next) Response {
		if sent, ok := parseBatch(r.Body); ok && sent.isCalls() {
			return staleCalls(&seen, sent, next(r))
		}
		key := [...]string{r.Method, r.Path, r.Query, string(r.Body)}
		answer, ok := seen.Load(key)
		if !ok {
			answer, _ = seen.LoadOrStore(key, next(r))
		}
		return answer.(Response)
	}
}
