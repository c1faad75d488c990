// Package trust holds the keys of Rekor logs, and checks what those keys sign.
package trust

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/indoubt/indoubt/adapters/rekor/wire"
)

// Root is a set of trusted logs.
type Root []*Log

// ParseRoot reads the logs of a Sigstore trusted root. A log whose key
// is unusable is kept, so that it fails only the entries that name it.
func ParseRoot(document []byte) (Root, error) {
	var parsed struct {
		Tlogs []struct {
			BaseURL         string
			LogID           wire.KeyID
			CheckpointKeyID wire.KeyID
			PublicKey       struct {
				wire.Raw
				ValidFor struct{ Start, End time.Time }
			}
		}
	}
	if err := json.Unmarshal(document, &parsed); err != nil {
		return nil, fmt.Errorf("it is not a Sigstore trusted root: %w", err)
	}
	if len(parsed.Tlogs) == 0 {
		return nil, errors.New("it lists no transparency log under \"tlogs\"")
	}
	root := make(Root, len(parsed.Tlogs))
	for i, listed := range parsed.Tlogs {
		root[i] = NewLog(Identity{
			ID: listed.LogID.KeyID, CheckpointID: listed.CheckpointKeyID.KeyID, Key: listed.PublicKey.RawBytes,
			Names: Names(listed.BaseURL), Start: listed.PublicKey.ValidFor.Start, End: listed.PublicKey.ValidFor.End,
		})
	}
	return root, nil
}

// Names returns what a log at that address may call itself, the fullest form first.
func Names(address string) []string {
	address = strings.TrimSpace(address)
	if !strings.Contains(address, "://") {
		address = "//" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return nil
	}
	return slices.Compact([]string{u.Host + strings.TrimRight(u.Path, "/"), u.Host, u.Hostname()})
}

// Also returns the root with further names for each log.
func (r Root) Also(names ...string) Root {
	renamed := make(Root, len(r))
	for i, log := range r {
		copied := *log
		for _, name := range names {
			if !slices.Contains(copied.Names, name) {
				copied.Names = append(slices.Clip(copied.Names), name)
			}
		}
		renamed[i] = &copied
	}
	return renamed
}

// Require is Also, and holds v1 checkpoints to each log's names too.
func (r Root) Require(names ...string) Root {
	renamed := r.Also(names...)
	for _, log := range renamed {
		log.nameRequired = true
	}
	return renamed
}

// Where returns the logs that keep accepts.
func (r Root) Where(keep func(*Log) bool) Root {
	return slices.DeleteFunc(slices.Clone(r), func(log *Log) bool { return !keep(log) })
}

// Find returns the log with that ID. A v1 entry gives the time that the key's
// window must cover; a v2 entry has none, and an ended window does not void it.
func (r Root) Find(id []byte, at *time.Time) (*Log, error) {
	err := fmt.Errorf("log %s is not among the trusted logs", shortID(id))
	for _, log := range r {
		if !bytes.Equal(log.ID, id) {
			continue
		}
		if err = log.Usable(); err != nil {
			continue
		}
		// Entries are stamped in whole seconds.
		if at == nil || !at.Before(log.Start.Truncate(time.Second)) && (log.End.IsZero() || !at.After(log.End)) {
			return log, nil
		}
		err = fmt.Errorf("the key of log %s was not valid at %s", shortID(id), at.UTC().Format(time.RFC3339))
	}
	return nil, err
}

func shortID(id []byte) string {
	if len(id) == 0 {
		return "(no ID)"
	}
	return fmt.Sprintf("%.8x", id)
}
