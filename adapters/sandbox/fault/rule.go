package fault

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
)

// Match selects requests.
type Match func(Request) bool

// Any matches every request.
func Any(Request) bool { return true }

// Method matches an HTTP method.
func Method(method string) Match { return func(r Request) bool { return r.Method == method } }

// Path matches paths that contain part.
func Path(part string) Match { return func(r Request) bool { return strings.Contains(r.Path, part) } }

// Body matches bodies that contain part.
func Body(part string) Match {
	return func(r Request) bool { return bytes.Contains(r.Body, []byte(part)) }
}

// All matches what every one of matches does. It stops at the first that does not.
func All(matches ...Match) Match {
	return func(r Request) bool {
		return !slices.ContainsFunc(matches, func(m Match) bool { return !m(r) })
	}
}

// Chance matches a share of requests, from 0 to 1, in a sequence fixed by seed.
func Chance(share float64, seed uint64) Match {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 0))
	return func(Request) bool {
		mu.Lock()
		defer mu.Unlock()
		return random.Float64() < share
	}
}

// Rule is a fault in force. Rules nest: the earliest sees a request first, and a
// later one sees it only if it is passed on.
type Rule struct {
	proxy *Proxy
	match Match
	fault Fault
	hit   chan struct{}

	// Guarded by proxy.mu.
	order int
	limit int // negative for none
	hits  int
}

// Always applies a fault to matching requests until the rule is cleared.
func (p *Proxy) Always(match Match, fault Fault) *Rule { return p.Next(-1, match, fault) }

// Next applies a fault to the next n matching requests.
func (p *Proxy) Next(n int, match Match, fault Fault) *Rule {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.made++
	rule := &Rule{proxy: p, match: match, fault: fault, limit: n, order: p.made, hit: make(chan struct{})}
	p.rules = append(slices.Clip(p.rules), rule)
	return rule
}

// Clear removes every rule.
func (p *Proxy) Clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = nil
}

// Clear removes the rule.
func (r *Rule) Clear() {
	r.proxy.mu.Lock()
	defer r.proxy.mu.Unlock()
	r.proxy.rules = slices.DeleteFunc(slices.Clone(r.proxy.rules), func(other *Rule) bool { return other == r })
}

// Hits counts the requests that the rule was applied to.
func (r *Rule) Hits() int {
	r.proxy.mu.Lock()
	defer r.proxy.mu.Unlock()
	return r.hits
}

// Hit is closed when the rule is first applied.
func (r *Rule) Hit() <-chan struct{} { return r.hit }

func (r *Rule) claim() bool {
	r.proxy.mu.Lock()
	defer r.proxy.mu.Unlock()
	if r.hits == r.limit {
		return false
	}
	if r.hits++; r.hits == 1 {
		close(r.hit)
	}
	return true
}

// through passes a request to the first rule made after the given one that wants it, or else to the service.
func (p *Proxy) through(after int, request Request, service Next) Response {
	p.mu.Lock()
	rules := p.rules // replaced, never edited
	p.mu.Unlock()
	for _, rule := range rules {
		if rule.order > after && rule.match(request) && rule.claim() {
			return rule.fault(request, func(r Request) Response { return p.through(rule.order, r, service) })
		}
	}
	return service(request)
}
