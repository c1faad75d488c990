package port

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/indoubt/indoubt/core/job"
)

// Doc is a small versioned value beside the jobs: a wallet's lane, a tile, a pause, a heartbeat.
type Doc struct {
	Kind string
	Key  string
	// Version is the one that was read: zero if the doc must not exist yet, or AnyVersion.
	Version int64
	Body    []byte // nil deletes it
}

// AnyVersion writes a doc whatever is there.
const AnyVersion = -1

// Docs reads docs. They are written in a Batch.
type Docs interface {
	// Docs returns one for each key, in order. An absent one has no version and no body.
	Docs(ctx context.Context, kind string, keys ...string) ([]Doc, error)
	// ListDocs returns those whose key has the prefix, in order of key.
	ListDocs(ctx context.Context, kind, prefix string) ([]Doc, error)
}

// With returns the doc holding value as JSON. It panics if value cannot be encoded, which is a bug in its type.
func (d Doc) With(value any) Doc {
	body, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	d.Body = body
	return d
}

// Decode reads a doc's JSON. An absent doc gives the zero value.
func (d Doc) Decode[T any]() (T, error) {
	var value T
	if d.Body == nil {
		return value, nil
	}
	if err := json.Unmarshal(d.Body, &value); err != nil {
		return value, fmt.Errorf("stored %s %q: %w", d.Kind, d.Key, err)
	}
	return value, nil
}

// Read returns one doc and its value.
func Read[T any](ctx context.Context, docs Docs, kind, key string) (T, Doc, error) {
	found, err := docs.Docs(ctx, kind, key)
	if err != nil {
		var none T
		return none, Doc{}, err
	}
	value, err := found[0].Decode[T]()
	return value, found[0], err
}

// ReadAll returns the values of the docs whose key has the prefix.
func ReadAll[T any](ctx context.Context, docs Docs, kind, prefix string) ([]T, error) {
	found, err := docs.ListDocs(ctx, kind, prefix)
	if err != nil {
		return nil, err
	}
	values := make([]T, len(found))
	for i, doc := range found {
		if values[i], err = doc.Decode[T](); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// Kinds of doc that more than one package uses.
const (
	KindFinding = "finding"
	KindPause   = "pause"
	KindRun     = "run"
)

// FindingDoc returns the write that raises a finding.
func FindingDoc(f job.Finding) Doc {
	return Doc{Kind: KindFinding, Key: f.Key, Version: AnyVersion}.With(f)
}

// Pause stops new sends by a target, or by one of its wallets. Reconciling goes on.
type Pause struct {
	Target string    `json:"target"`
	Wallet string    `json:"wallet,omitempty"` // lower-case address
	By     string    `json:"by"`
	Reason string    `json:"reason,omitempty"`
	At     time.Time `json:"at"`
}

// Key is the pause's key among docs. Those of one target share the prefix Pause{Target: name}.Key().
func (p Pause) Key() string { return p.Target + "/" + p.Wallet }

// Doc returns the write that sets the pause.
func (p Pause) Doc() Doc { return Doc{Kind: KindPause, Key: p.Key(), Version: AnyVersion}.With(p) }
