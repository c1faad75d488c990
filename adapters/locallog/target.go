// Package locallog is an append-only Merkle log in our own store, with signed checkpoints.
//
// The store holds the tree. Two things stay outside it, so that it cannot vouch
// for itself: the signing key, and the last checkpoint that this machine saw signed.
package locallog

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/indoubt/indoubt/adapters/merklelog"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

// Kind is this target's name in the configuration.
const Kind = "local"

// MaxPayload is the largest file that can be enqueued, in bytes.
const MaxPayload = 16 << 20

const maxOrigin = 200

// Config is a local log's settings, all optional.
type Config struct {
	Origin string       `toml:"origin"` // the log's name; another one starts another log
	Key    setting.Path `toml:"key"`    // the signing key's file, which all workers of one store must share
}

// Store is what the log needs of port.Store.
type Store interface {
	port.Docs
	Commit(ctx context.Context, b port.Batch) ([]job.Ref, error)
}

type target struct {
	store  Store
	origin string
	files  files

	// appending spares this process's senders from losing the race for the head to each other.
	appending sync.Mutex
	// opened is the checkpoint last verified. All the proofs of a batch share one.
	opened atomic.Pointer[signedHead]
}

// New creates nothing: the key is made by the first send. home is the program's state folder.
func New(name string, c Config, store Store, home string) (port.Target, error) {
	origin := cmp.Or(strings.TrimSpace(c.Origin), "indoubt/"+url.PathEscape(strings.ReplaceAll(name, "+", " ")))
	if len(origin) > maxOrigin || strings.ContainsFunc(origin, func(r rune) bool { return r == '+' || r == ' ' || !unicode.IsPrint(r) }) {
		return port.Target{}, problem.BadInput("origin must have at most %d characters, and no space or plus sign", maxOrigin).
			Then("write it like log.example.org/releases")
	}
	sum := sha256.Sum256([]byte(origin))
	stem := filepath.Join(home, "local-log", fmt.Sprintf("%x", sum[:8]))
	t := &target{store: store, origin: origin, files: files{key: cmp.Or(string(c.Key), stem+".key"), checkpoint: stem + ".checkpoint"}}
	return port.Target{
		Name: name, Kind: Kind, Prover: t, Freezer: t, Sender: t,
		Watched: true, Sentinel: true, Retry: job.DefaultRetry, Batch: 256, Timeout: 30 * time.Second,
	}, nil
}

// Freeze keys a job by its leaf hash. The log's key may not exist yet, so each attempt records it instead of a pin.
func (t *target) Freeze(s job.Submission) (job.Subject, error) {
	if len(s.Payload) > MaxPayload {
		return job.Subject{}, problem.BadInput("the file is larger than the limit of %s", humanize.IBytes(MaxPayload))
	}
	return job.Subject{Kind: Kind, Key: hex.EncodeToString(merklelog.LeafHash(s.Payload)), Payload: s.Payload, Params: maps.Clone(s.Params)}, nil
}
