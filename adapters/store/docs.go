package store

import (
	"cmp"
	"context"
	"slices"

	"github.com/indoubt/indoubt/core/port"
)

var docsTable = table{"docs", "kind, key, version, body"}

// Docs implements port.Docs.
func (s *Store) Docs(ctx context.Context, kind string, keys ...string) ([]port.Doc, error) {
	docs := make([]port.Doc, len(keys))
	for i, key := range keys {
		docs[i] = port.Doc{Kind: kind, Key: key}
	}
	err := s.read(ctx, peek, func(tx session) error {
		return tx.queryEach("SELECT version, body FROM docs WHERE kind = $1 AND key = $2", tuplesOf(docs, docKey),
			func(i int, r row) { docs[i].Version, docs[i].Body = r.int(0), r.bytes(1) })
	})
	if err != nil {
		return nil, err
	}
	return docs, nil
}

// ListDocs implements port.Docs.
func (s *Store) ListDocs(ctx context.Context, kind, prefix string) (docs []port.Doc, err error) {
	where, args := "kind = $1 AND key >= $2", tuple{kind, []byte(prefix)}
	if end := afterPrefix(prefix); end != nil {
		where, args = where+" AND key < $3", append(args, end)
	}
	err = s.read(ctx, peek, func(tx session) error {
		return tx.query("SELECT key, version, body FROM docs WHERE "+where+" ORDER BY key", args, func(r row) {
			docs = append(docs, port.Doc{Kind: kind, Key: r.text(0), Version: r.int(1), Body: r.bytes(2)})
		})
	})
	if err != nil {
		return nil, err
	}
	return docs, nil
}

// afterPrefix returns the least key above all that have the prefix, or nil if there is none.
func afterPrefix(prefix string) []byte {
	for end := []byte(prefix); len(end) > 0; end = end[:len(end)-1] {
		if last := &end[len(end)-1]; *last != 0xff {
			*last++
			return end
		}
	}
	return nil
}

func docKey(d port.Doc) tuple { return tuple{d.Kind, []byte(d.Key)} }

func compareDocs(a, b port.Doc) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Key, b.Key))
}

// putDocs writes the docs as if one after another, or fails with port.ErrStale.
// A doc that is absent cannot be locked; its primary key then catches a rival.
func (w *writer) putDocs(docs []port.Doc) error {
	docs = slices.Clone(docs)
	slices.SortStableFunc(docs, compareDocs) // one order for all writers avoids deadlocks
	stored := make([]int64, len(docs))
	err := w.queryEach("SELECT version FROM docs WHERE kind = $1 AND key = $2 FOR UPDATE", tuplesOf(docs, docKey),
		func(i int, r row) { stored[i] = r.int(0) })
	if err != nil {
		return err
	}
	var (
		inserts, updates, deletes []tuple
		version                   int64
	)
	for i, doc := range docs {
		if i == 0 || compareDocs(docs[i-1], doc) != 0 {
			version = stored[i]
		}
		if doc.Version != version && doc.Version != port.AnyVersion {
			return port.ErrStale
		}
		if version++; doc.Body == nil {
			version = 0
		}
		switch {
		case i+1 < len(docs) && compareDocs(doc, docs[i+1]) == 0: // a later write replaces it
		case doc.Body != nil && stored[i] == 0:
			inserts = append(inserts, append(docKey(doc), version, doc.Body))
		case doc.Body != nil:
			updates = append(updates, append(docKey(doc), version, doc.Body))
		case stored[i] != 0:
			deletes = append(deletes, docKey(doc))
		}
	}
	if err := change(w, "UPDATE docs SET version = $3, body = $4 WHERE kind = $1 AND key = $2", updates...); err != nil {
		return err
	}
	if err := change(w, "DELETE FROM docs WHERE kind = $1 AND key = $2", deletes...); err != nil {
		return err
	}
	return w.insert(docsTable, inserts)
}
