package locallog

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/mod/sumdb/note"

	"github.com/indoubt/indoubt/adapters/merklelog"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

// The kinds of doc that make up a log. Every key starts with the log's origin.
const (
	kindHead = "local-head" // written by compare-and-swap, which gives each append one owner
	kindTile = "local-tile" // hashes, end to end; a tile only ever grows
	kindLeaf = "local-leaf" // a leaf's index, by its hash
)

type headDoc struct {
	Key        string `json:"key"` // the verifier key
	Checkpoint string `json:"checkpoint"`
}

// signedHead is a checkpoint, and the verifier key that it was checked with.
type signedHead struct {
	merklelog.Checkpoint
	key string
}

func openHead(key string, signed []byte) (*signedHead, error) {
	verifier, err := note.NewVerifier(key)
	if err != nil {
		return nil, errors.New("the log's key is not a verifier key")
	}
	opened, err := note.Open(signed, note.VerifierList(verifier))
	if err != nil {
		return nil, errors.New("the checkpoint has no good signature by the log's key")
	}
	h := &signedHead{merklelog.Checkpoint{KeyHint: verifier.KeyHash(), Note: signed}, key}
	if _, err := h.Unmarshal([]byte(opened.Text)); err != nil || h.Origin != verifier.Name() {
		return nil, errors.New("the signed note is not a checkpoint of this log")
	}
	return h, nil
}

func (t *target) open(key string, signed []byte) (*signedHead, error) {
	if last := t.opened.Load(); last != nil && last.key == key && bytes.Equal(last.Note, signed) {
		return last, nil
	}
	h, err := openHead(key, signed)
	if err == nil {
		t.opened.Store(h)
	}
	return h, err
}

// state is a log as the store had it at one moment.
type state struct {
	store  Store
	origin string
	doc    port.Doc
	head   *signedHead // nil before the first checkpoint
	tree   *merklelog.Tree
}

// errDamaged means that the store answered with something that the log cannot have written.
var errDamaged = errors.New("the local log in the store is damaged")

func damaged(why any) error {
	return problem.Refused("%w: %v", errDamaged, why).Then("restore the store from a backup, or set another origin to start a new log")
}

func (t *target) load(ctx context.Context, origin string) (*state, error) {
	stored, doc, err := port.Read[headDoc](ctx, t.store, kindHead, origin)
	if err != nil {
		return nil, err
	}
	s := &state{store: t.store, origin: origin, doc: port.Doc{Kind: kindHead, Key: origin, Version: doc.Version}}
	if doc.Body != nil {
		if s.head, err = t.open(stored.Key, []byte(stored.Checkpoint)); err != nil {
			return nil, damaged(err)
		}
	}
	s.tree = merklelog.NewTree(s.size(), s.readTile)
	root, err := s.tree.Root(ctx)
	if err == nil && s.head != nil && !bytes.Equal(root, s.head.Hash) {
		err = damaged("its tiles do not lead to its signed root")
	}
	return s, err
}

func (s *state) size() uint64 {
	if s.head == nil {
		return 0
	}
	return s.head.Size
}

func (s *state) tileKey(id merklelog.TileID) string {
	return fmt.Sprintf("%s %d/%d", s.origin, id.Level, id.Index)
}

func (s *state) readTile(ctx context.Context, id merklelog.TileID, width int) ([]byte, error) {
	docs, err := s.store.Docs(ctx, kindTile, s.tileKey(id))
	if err != nil {
		return nil, err
	}
	if len(docs[0].Body) < width*merklelog.HashSize {
		return nil, damaged(fmt.Sprintf("tile %d of level %d is missing or cut short", id.Index, id.Level))
	}
	return docs[0].Body, nil
}

func (s *state) leafKey(leaf []byte) string { return s.origin + " " + hex.EncodeToString(leaf) }

// indexes returns where the tree has each of the leaves that it has.
// A leaf that was appended since the head was read is left out.
func (s *state) indexes(ctx context.Context, leaves [][]byte) (map[string]uint64, error) {
	keys := make([]string, len(leaves))
	for i, leaf := range leaves {
		keys[i] = s.leafKey(leaf)
	}
	docs, err := s.store.Docs(ctx, kindLeaf, keys...)
	if err != nil {
		return nil, err
	}
	found := map[string]uint64{}
	for i, doc := range docs {
		if index, err := strconv.ParseUint(string(doc.Body), 10, 64); err == nil && index < s.size() {
			found[string(leaves[i])] = index
		}
	}
	return found, nil
}

// extends reports whether the log is that checkpoint's tree, with only appends since.
func (s *state) extends(ctx context.Context, earlier *merklelog.Checkpoint) (bool, error) {
	if s.head == nil || s.head.Size < earlier.Size {
		return false, nil
	}
	path, err := s.tree.Consistency(ctx, earlier.Size)
	return err == nil && s.head.Extends(earlier, path), err
}
