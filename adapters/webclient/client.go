// Package webclient is the one way in which adapters speak HTTP: no redirects, no
// plain HTTP off loopback, bounded answers, and errors that say whether a request can have left.
package webclient

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// Defaults for Options.
const (
	DefaultTimeout = 30 * time.Second
	DefaultMaxBody = 4 << 20
)

// Options tunes a client.
type Options struct {
	AllowHTTP bool          // permit plain HTTP to a host that is not loopback
	Timeout   time.Duration // for a whole exchange
	MaxBody   int64         // for an answer
	Header    http.Header   // sent with every request
}

// Client talks to one base URL.
type Client struct {
	base    *url.URL
	options Options
}

var shared = &http.Client{
	Transport:     newTransport(),
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func newTransport() http.RoundTripper {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		ForceAttemptHTTP2:   true,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 128,
		// Shorter than servers' usual idle limits: a write on a connection that
		// the server has just closed would be in doubt for no good reason.
		IdleConnTimeout: 4 * time.Second,
	}
}

// New checks the URL, and registers whatever in it may be a key as a secret. It does no I/O.
func New(rawURL string, options Options) (*Client, error) {
	base, err := url.Parse(strings.TrimSpace(rawURL))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, problem.BadInput("the URL is not a valid http or https address").Then("write it like https://host/path")
	}
	text.SecretURL(base)
	if base.Scheme == "http" && !options.AllowHTTP && !IsLoopback(base.Hostname()) {
		return nil, problem.BadInput("plain HTTP to %s is refused", base.Host).Then("use https, or set allow_http = true")
	}
	if options.Timeout == 0 {
		options.Timeout = DefaultTimeout
	}
	if options.MaxBody == 0 {
		options.MaxBody = DefaultMaxBody
	}
	return &Client{base: base, options: options}, nil
}

// IsLoopback reports whether a host name or address is this machine's.
func IsLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// Origin is the scheme and host: the part of the URL that is safe to show.
func (c *Client) Origin() string { return c.base.Scheme + "://" + c.base.Host }

// address leaves the URL as it was given unless a path follows: some servers redirect to the form with a final slash.
func (c *Client) address(path string) string {
	if path == "" {
		return c.base.String()
	}
	return strings.TrimRight(c.base.String(), "/") + path
}

// Request is one exchange.
type Request struct {
	Method      string
	Path        string // already escaped, with any query; appended to the base URL
	ContentType string
	Body        []byte
}

// Response is an answer of any status but a redirect.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
}

// ErrNotSent is in the chain of an error only if no byte of the request can have left.
var ErrNotSent = errors.New("not sent")

// NotSent puts ErrNotSent in an error's chain, and not in its text, where it would misdescribe a read.
func NotSent(cause error) error { return notSent{cause} }

type notSent struct{ error }

func (e notSent) Unwrap() []error { return []error{ErrNotSent, e.error} }

// Get reads a path.
func (c *Client) Get(ctx context.Context, path string) (Response, error) {
	return c.Do(ctx, Request{Method: http.MethodGet, Path: path})
}

// Do makes the request once, and reads the whole answer.
func (c *Client) Do(ctx context.Context, r Request) (Response, error) {
	var body bytes.Buffer
	response, err := c.Stream(ctx, r, func(_ Response, stream io.Reader) error {
		if _, err := body.ReadFrom(io.LimitReader(stream, c.options.MaxBody+1)); err != nil {
			return c.unreachable("the answer from %s was cut short: %s", err).Then("check the link and any proxy on it")
		}
		if int64(body.Len()) > c.options.MaxBody {
			return problem.Unreachable("the answer from %s is larger than %s", c.Origin(), humanize.IBytes(uint64(c.options.MaxBody))).
				Then("check that the URL names the right service")
		}
		return nil
	})
	if err == nil {
		response.Body = body.Bytes()
	}
	return response, err
}

// Stream is Do for an answer too large to hold: read gets the body, with no limit on its size.
func (c *Client) Stream(ctx context.Context, r Request, read func(Response, io.Reader) error) (Response, error) {
	ctx, cancel := context.WithTimeout(ctx, c.options.Timeout)
	defer cancel()
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	request, err := http.NewRequestWithContext(ctx, r.Method, c.address(r.Path), bytes.NewReader(r.Body))
	if err != nil {
		return Response{}, fmt.Errorf("%w: %s", ErrNotSent, text.Error(err))
	}
	request.Header.Set("User-Agent", "indoubt")
	request.Header.Set("Accept", "application/json")
	if r.ContentType != "" {
		request.Header.Set("Content-Type", r.ContentType)
	}
	maps.Copy(request.Header, c.options.Header)
	answer, err := shared.Do(request)
	if err != nil && !connected.Load() {
		return Response{}, NotSent(c.unreachable("cannot reach %s: %s", err))
	} else if err != nil {
		return Response{}, c.unreachable("no answer from %s: %s", err)
	}
	defer answer.Body.Close()
	response := Response{Status: answer.StatusCode, Header: answer.Header}
	if answer.StatusCode/100 == 3 {
		return response, problem.Unreachable("%s answered with a redirect, which is never followed", c.Origin()).Then("configure the final URL")
	}
	return response, read(response, answer.Body)
}

// unreachable drops the cause's own type, which would carry the full URL along with it.
func (c *Client) unreachable(format string, cause error) *problem.Problem {
	if inner, ok := errors.AsType[*url.Error](cause); ok {
		cause = inner.Err
	}
	if inner, ok := errors.AsType[*net.OpError](cause); ok {
		cause = inner.Err
	}
	why := text.Error(cause)
	switch {
	case errors.Is(cause, context.DeadlineExceeded):
		why = "timed out"
	case errors.Is(cause, io.EOF), errors.Is(cause, io.ErrUnexpectedEOF):
		why = "the connection closed"
	}
	return problem.Unreachable(format, c.Origin(), why)
}

// MaxRetryAfter bounds the wait that an answer can impose, so that one wrong header cannot park a job for years.
const MaxRetryAfter = 10 * time.Minute

// RetryAfter returns the wait that the answer asks for, up to MaxRetryAfter, and whether it asks for one.
func (r Response) RetryAfter() (time.Duration, bool) {
	value := r.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, MaxRetryAfter), true
	}
	if at, err := http.ParseTime(value); err == nil {
		return min(max(time.Until(at), 0), MaxRetryAfter), true
	}
	return 0, false
}
