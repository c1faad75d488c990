package dkg

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
)

// status is what the daemon says about itself.
type status struct {
	Name      string  `json:"name"`
	Version   string  `json:"version"`
	Commit    string  `json:"commit"`
	Uptime    float64 `json:"uptimeMs"`
	Explorer  string  `json:"blockExplorerUrl"`
	Publisher *struct {
		Available bool   `json:"available"`
		Reason    string `json:"reason"`
	} `json:"asyncPublisher"`
	Chain struct {
		ID string `json:"chainId"` // such as "base:8453"
	} `json:"chain"`
}

// info is the part of the daemon's configuration that it shows to an operator.
type info struct {
	Chain struct {
		Hub  string   `json:"hubAddress"`
		URL  string   `json:"rpcUrl"`
		URLs []string `json:"rpcUrls"`
	} `json:"chain"`
}

// node is what we know of one run of the daemon.
type node struct {
	status
	readAt time.Time
	info   *info // nil until it has been read
	// honoursJobID is set once the daemon has reported a blocker, which only versions that retry
	// by id do. Older ones retry every failed job, and no request tells them apart harmlessly.
	honoursJobID bool
	// ignoredJobID outranks that: a retry of one job was seen to reach others.
	ignoredJobID bool
	autoRetryOff bool
}

// readNode returns the node, asking again if what we know is older than maxAge.
func (q *Queue) readNode(ctx context.Context, maxAge time.Duration) (node, error) {
	if known := q.knownNode(); known.info != nil && time.Since(known.readAt) < maxAge {
		return known, nil
	}
	var s status
	// A daemon that declines to describe itself may still list its jobs.
	if err := q.client.get(ctx, statusPath, &s); err != nil {
		if r := refusalIn(err); r.status == 0 || r.status == http.StatusTooManyRequests {
			return node{}, err
		}
	}
	known := q.knownNode()
	restarted := s.Version != known.Version || s.Commit != known.Commit || s.Uptime < known.Uptime
	if restarted || known.info == nil {
		known.info = q.readInfo(ctx)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if restarted { // perhaps as another version
		q.node = node{}
		clear(q.notes)
	}
	q.node.status, q.node.info, q.node.readAt, q.rows = s, known.info, time.Now(), nil
	return q.node, nil
}

// readInfo returns nil if it should be tried again. The daemon's RPC URLs are never
// contacted: they are read only so that the keys in them are struck from its jobs' errors.
func (q *Queue) readInfo(ctx context.Context) *info {
	i := new(info)
	err := q.client.get(ctx, "/api/info", i)
	if status := refusalIn(err).status; err != nil && status != http.StatusNotFound && status != http.StatusForbidden {
		return nil
	}
	for _, address := range append(i.Chain.URLs, i.Chain.URL) {
		if parsed, err := url.Parse(address); err == nil {
			text.SecretURL(parsed)
		}
	}
	i.Chain.URL, i.Chain.URLs = "", nil
	return i
}

func (q *Queue) knownNode() node {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.node
}

func (n *node) retriesByID() bool { return n.honoursJobID && !n.ignoredJobID }

// downReason is empty unless the daemon says that its publisher is not running.
func (n *node) downReason() string {
	if n.Publisher == nil || n.Publisher.Available {
		return ""
	}
	return cmp.Or(word(n.Publisher.Reason), "no reason given")
}

var downRemedies = map[string]string{
	"publisher_starting":       "It is still starting; wait.",
	"publisher_disabled":       "Run `dkg publisher enable`, then restart the daemon.",
	"no_publisher_wallets":     "Run `dkg publisher wallet add`, then restart the daemon.",
	"publisher_startup_failed": "Find the cause in the daemon's log, then restart it.",
}

func (n *node) downRemedy() string {
	return cmp.Or(downRemedies[n.downReason()], "See the daemon's log.")
}

func (n *node) title() string {
	return cmp.Or(strings.TrimSpace(word(n.Name)+" "+word(n.Version)), "The daemon")
}

func (n *node) notice() job.Notice {
	switch reason := n.downReason(); {
	case reason != "":
		return job.Notice{Warning: true, Text: fmt.Sprintf("%s: publisher unavailable (%s). %s", n.title(), reason, n.downRemedy())}
	case n.Publisher == nil:
		return job.Notice{Text: n.title() + " does not say whether its publisher is running."}
	}
	return job.Notice{Text: n.title() + ": publisher available."}
}

// explorerLink is for the operator to open; we never contact it.
func (n *node) explorerLink(hash string) string {
	base, err := url.Parse(n.Explorer)
	if err != nil || base.Scheme != "https" && base.Scheme != "http" || base.Host == "" || !isHash(hash) {
		return ""
	}
	link := url.URL{Scheme: base.Scheme, Host: base.Host, Path: base.Path}
	return value(link.JoinPath("tx", hash).String())
}

// value prepares a name or an identifier from the daemon for display.
func value(s string) string { return text.Cut(text.Line(text.RedactSecrets(s)), 300) }

// word prepares a code from the daemon for display.
func word(s string) string { return text.Cut(text.Safe(s), 80) }
