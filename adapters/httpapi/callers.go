package httpapi

import (
	"cmp"
	"crypto/sha256"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/indoubt/indoubt/adapters/webclient"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

const (
	minToken = 16
	// maxInFlight bounds one caller's requests under way, and with max_body the memory that they take.
	maxInFlight = 64
)

// caller is the holder of a token, with its own allowance.
type caller struct {
	name     string
	limiter  *rate.Limiter
	inFlight chan struct{}
}

// callers is everyone who is served: the holders of tokens or, if there are none, this machine.
type callers struct {
	// Tokens are looked up by hash, so that the time taken says nothing about them.
	byToken map[[sha256.Size]byte]*caller
	local   *caller
}

func newCallers(c Config) (callers, error) {
	named := func(name string) *caller {
		limiter := rate.NewLimiter(rate.Limit(cmp.Or(c.Rate, defaultRate)), cmp.Or(c.Burst, defaultBurst))
		return &caller{name, limiter, make(chan struct{}, maxInFlight)}
	}
	if len(c.Tokens) == 0 {
		return callers{local: named("local")}, nil
	}
	all := callers{byToken: map[[sha256.Size]byte]*caller{}}
	for name, token := range c.Tokens {
		token = strings.TrimSpace(token)
		text.Secret(token)
		hash := sha256.Sum256([]byte(token))
		if len(token) < minToken {
			return all, problem.BadInput("the HTTP token of %q is shorter than %d characters", name, minToken).Then("make one with: openssl rand -hex 32")
		}
		if other := all.byToken[hash]; other != nil {
			return all, problem.BadInput("%q and %q have the same HTTP token", name, other.name).Then("give each caller its own")
		}
		all.byToken[hash] = named(name)
	}
	return all, nil
}

func (c callers) identify(r *http.Request) (*caller, *refusal) {
	if c.local != nil {
		// A web page can reach loopback through its visitor's browser, directly or under a name of its own.
		if r.Header.Get("Origin") != "" || !webclient.IsLoopback((&url.URL{Host: r.Host}).Hostname()) {
			return nil, refuse(http.StatusForbidden, codeLoopbackOnly, "with no token configured, only programs that ask for a loopback address are served")
		}
		return c.local, nil
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if known := c.byToken[sha256.Sum256([]byte(strings.TrimSpace(token)))]; known != nil && strings.EqualFold(scheme, "Bearer") {
		return known, nil
	}
	return nil, refuse(http.StatusUnauthorized, codeUnauthorized, "the Authorization header lacks a known token")
}

// enter takes a request out of the caller's allowance. Unless it is refused, leave must follow.
func (c *caller) enter() *refusal {
	tooMany := func(why string, wait time.Duration) *refusal {
		return refuse(http.StatusTooManyRequests, codeRateLimited, why).retryAfter(wait)
	}
	if !c.limiter.Allow() {
		return tooMany("too many requests a second", time.Duration((1-c.limiter.Tokens())/float64(c.limiter.Limit())*float64(time.Second)))
	}
	select {
	case c.inFlight <- struct{}{}:
		return nil
	default:
		return tooMany("too many requests at once", time.Second)
	}
}

func (c *caller) leave() { <-c.inFlight }
