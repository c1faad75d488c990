// Package fault is a loopback HTTP proxy that fails on demand, before or after
// the service behind it has acted.
//
//	proxy, _ := fault.Serve(handler)
//	defer proxy.Close()
//	proxy.Next(1, fault.Method("POST"), fault.DropAfter())
//	rule := proxy.Always(fault.RPC("eth_getTransactionReceipt"), fault.Status(503, "busy"))
//	rule.Clear()
package fault

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/indoubt/indoubt/adapters/webclient"
)

// Request is what a client sent.
type Request struct {
	Method string
	Path   string
	Query  string
	Header http.Header
	Body   []byte

	// Gone is closed when the client hangs up or the proxy goes down.
	Gone <-chan struct{}
}

// Response is what the client gets. The zero value closes the connection without a word.
type Response struct {
	Status int
	Header http.Header
	Body   []byte

	missing int64 // bytes that are announced and never sent
	padding int64 // spaces sent after the body
}

// Proxy serves a handler on loopback, subject to rules. It is safe for concurrent use.
type Proxy struct {
	service http.Handler
	address string

	power    sync.Mutex // orders Up and Down
	listener net.Listener
	server   *http.Server // nil while down

	mu     sync.Mutex
	rules  []*Rule
	made   int // rules ever made
	counts map[route]int
	open   map[*net.TCPConn]chan struct{} // each is closed with its connection
}

type route struct{ method, path string }

// Serve starts a proxy in front of a handler.
func Serve(service http.Handler) (*Proxy, error) { return ServeAt("127.0.0.1:0", service) }

// ServeAt is Serve on a chosen loopback address.
func ServeAt(address string, service http.Handler) (*Proxy, error) {
	if host, _, _ := net.SplitHostPort(address); !webclient.IsLoopback(host) {
		return nil, fmt.Errorf("fault: %q is not a loopback address", address)
	}
	p := &Proxy{service: service, address: address, counts: map[route]int{}, open: map[*net.TCPConn]chan struct{}{}}
	if err := p.listen(); err != nil {
		return nil, err
	}
	p.address = p.listener.Addr().String()
	return p, nil
}

// Forward starts a proxy in front of another server on loopback.
func Forward(upstream string) (*Proxy, error) {
	target, err := url.Parse(upstream)
	if err != nil || !webclient.IsLoopback(target.Hostname()) {
		return nil, fmt.Errorf("fault: %q is not a loopback URL", upstream)
	}
	return Serve(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: &http.Transport{MaxIdleConnsPerHost: 128, IdleConnTimeout: time.Second},
		ErrorLog:  log.New(io.Discard, "", 0),
	})
}

// URL is where the proxy listens. It stays the same across Down and Up.
func (p *Proxy) URL() string { return "http://" + p.address }

// Up accepts connections again, on the same port.
func (p *Proxy) Up() error {
	p.power.Lock()
	defer p.power.Unlock()
	if p.server != nil {
		return nil
	}
	return p.listen()
}

func (p *Proxy) listen() (err error) {
	if p.listener, err = net.Listen("tcp", p.address); err != nil {
		return err
	}
	p.server = &http.Server{Handler: http.HandlerFunc(p.serve), ConnState: p.track}
	go func(server *http.Server, listener net.Listener) { _ = server.Serve(listener) }(p.server, p.listener)
	return nil
}

// Down refuses connections and breaks the open ones.
func (p *Proxy) Down() {
	p.power.Lock()
	defer p.power.Unlock()
	if p.server == nil {
		return
	}
	_ = p.listener.Close()
	p.retire()
	_ = p.server.Close()
	p.server = nil
}

// Close stops the proxy.
func (p *Proxy) Close() { p.Down() }

// retire waits for clients to give up their kept-alive connections, so that
// the next request is refused outright and not written to a dying socket.
func (p *Proxy) retire() {
	p.mu.Lock()
	open := maps.Clone(p.open)
	p.mu.Unlock()
	for conn := range open {
		_ = conn.CloseWrite()
	}
	patience := time.After(250 * time.Millisecond)
	for _, retired := range open {
		select {
		case <-retired:
		case <-patience:
			return
		}
	}
}

func (p *Proxy) track(c net.Conn, state http.ConnState) {
	conn := c.(*net.TCPConn)
	p.mu.Lock()
	defer p.mu.Unlock()
	switch state {
	case http.StateNew:
		p.open[conn] = make(chan struct{})
	case http.StateClosed:
		close(p.open[conn])
		delete(p.open, conn)
	}
}

// Count returns how many requests arrived with a method and a path prefix. An empty string matches any.
func (p *Proxy) Count(method, pathPrefix string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	total := 0
	for r, n := range p.counts {
		if (method == "" || method == r.method) && strings.HasPrefix(r.path, pathPrefix) {
			total += n
		}
	}
	return total
}

func (p *Proxy) serve(w http.ResponseWriter, raw *http.Request) {
	body, err := io.ReadAll(raw.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	request := Request{Method: raw.Method, Path: raw.URL.Path, Query: raw.URL.RawQuery, Header: raw.Header, Body: body, Gone: raw.Context().Done()}
	p.mu.Lock()
	p.counts[route{request.Method, request.Path}]++
	p.mu.Unlock()
	p.through(0, request, func(r Request) Response { return p.ask(raw, r) }).write(w)
}

// ask runs the service to its end even if the client has left, as a real server would.
func (p *Proxy) ask(raw *http.Request, r Request) Response {
	inner := raw.Clone(context.WithoutCancel(raw.Context()))
	if r.Path != inner.URL.Path {
		inner.URL.Path, inner.URL.RawPath = r.Path, ""
	}
	inner.Method, inner.URL.RawQuery, inner.Header = r.Method, r.Query, r.Header.Clone()
	inner.Header.Del("Accept-Encoding") // faults read and edit the answer
	inner.Body, inner.ContentLength = io.NopCloser(bytes.NewReader(r.Body)), int64(len(r.Body))
	recorder := httptest.NewRecorder()
	p.service.ServeHTTP(recorder, inner)
	return Response{Status: recorder.Code, Header: recorder.Header(), Body: recorder.Body.Bytes()}
}

func (r Response) write(w http.ResponseWriter) {
	if r.Status == 0 {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), r.Header)
	w.Header().Del("Transfer-Encoding")
	w.Header().Set("Content-Length", strconv.FormatInt(int64(len(r.Body))+r.missing+r.padding, 10))
	w.WriteHeader(r.Status)
	_, _ = w.Write(r.Body)
	if r.padding > 0 {
		_, _ = io.CopyN(w, spaces{}, r.padding)
	}
	if r.missing > 0 {
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
}

type spaces struct{}

func (spaces) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = ' '
	}
	return len(p), nil
}
