package locallog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/transparency-dev/formats/log"
	"golang.org/x/mod/sumdb/note"

	"github.com/indoubt/indoubt/adapters/merklelog"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

// claimKey is the verifier key in an attempt's claims. It is written ahead, and is the job's trust policy.
const claimKey = "log_key"

var errNoKey = errors.New("this machine lacks the key that signs the local log")

// audited returns the log, and this machine's key if it has one. An error means that it is unsafe to sign.
func (t *target) audited(ctx context.Context) (*state, *signingKey, error) {
	// The file is written after the store, so it has to be read before it.
	signed, err := t.files.readCheckpoint()
	if err != nil {
		return nil, nil, err
	}
	s, err := t.load(ctx, t.origin)
	if err != nil {
		return nil, nil, err
	}
	key, err := t.files.readKey()
	switch {
	case err != nil:
		return nil, nil, err
	case key == nil && s.head == nil && signed == nil:
		return s, nil, nil
	case key == nil:
		return s, nil, problem.Refused("%w", errNoKey).
			Then("copy it to %s from the worker that made it, or set key on the target", t.files.key)
	case key.Name() != t.origin:
		return s, nil, problem.Refused("%s is the key of %s, not of %s", t.files.key, key.Name(), t.origin).Then("give each origin its own key")
	case s.head != nil && s.head.key != key.public:
		return s, nil, problem.Refused("the store's local log is signed with another key than %s", t.files.key).
			Then("copy the key from the worker that made the log, or set another origin to start a new one")
	case signed == nil:
		return s, key, nil
	}
	return s, key, t.checkAgainst(ctx, s, key, signed)
}

func (t *target) checkAgainst(ctx context.Context, s *state, key *signingKey, signed []byte) error {
	kept, err := t.open(key.public, signed)
	if err != nil {
		return problem.Refused("%s: %w", t.files.checkpoint, err).Then("restore it, or remove it if the store is known to be current")
	}
	if ok, err := s.extends(ctx, &kept.Checkpoint); ok || err != nil {
		return err
	}
	state := fmt.Sprintf("its size is %d, and size %d was signed", s.size(), kept.Size)
	if s.size() >= kept.Size {
		state = fmt.Sprintf("it has forked from the tree that was signed at size %d", kept.Size)
	}
	return problem.Refused("%w the local log's last checkpoint, so nothing is signed: %s", port.ErrStoreBehind, state).
		Then("restore a newer backup, or set another origin on the target to start a new log")
}

// Prepare refuses if the store is behind the last signed checkpoint. On first use it starts the log,
// so that among workers with different keys only one ever records its key in an attempt.
func (t *target) Prepare(ctx context.Context) (map[string]string, error) {
	s, _, err := t.append(ctx, nil)
	if err != nil {
		return nil, err
	}
	return map[string]string{claimKey: s.head.key}, nil
}

// CannotDuplicate always holds, since a log keeps one leaf for equal files. Another
// origin is another log: moving to it is how an operator leaves a damaged one behind.
func (t *target) CannotDuplicate(job.Subject, map[string]string) bool { return true }

// Send appends the whole batch in one transaction, under one checkpoint.
func (t *target) Send(ctx context.Context, subjects []job.Subject) []job.Reply {
	leaves := leavesOf(subjects)
	replies := make([]job.Reply, len(subjects))
	s, indexes, err := t.append(ctx, leaves)
	for i, leaf := range leaves {
		if replies[i].Err = err; err != nil {
			continue
		}
		proof, err := s.prove(ctx, indexes[string(leaf)])
		if replies[i] = (job.Reply{Fate: job.Accepted, Err: err}); err == nil {
			replies[i].Evidence = []job.Evidence{proof}
		}
	}
	return replies
}

func leavesOf(subjects []job.Subject) [][]byte {
	leaves := make([][]byte, len(subjects))
	for i, s := range subjects {
		leaves[i] = merklelog.LeafHash(s.Payload)
	}
	return leaves
}

// append adds the leaves that the log lacks, and returns where it has them all. A checkpoint is
// released only once both the store and the file have it; one that loses the race is never seen.
func (t *target) append(ctx context.Context, leaves [][]byte) (*state, map[string]uint64, error) {
	t.appending.Lock()
	defer t.appending.Unlock()
	for {
		s, key, err := t.audited(ctx)
		if err == nil && key == nil {
			key, err = t.files.makeKey(t.origin)
		}
		if err != nil {
			return nil, nil, err
		}
		indexes, err := s.append(ctx, key, leaves)
		if errors.Is(err, port.ErrStale) {
			continue // another process appended first
		} else if err != nil {
			return nil, nil, err
		}
		return s, indexes, t.files.keepCheckpoint(s.head)
	}
}

func (s *state) append(ctx context.Context, key *signingKey, leaves [][]byte) (map[string]uint64, error) {
	indexes, err := s.indexes(ctx, leaves)
	if err != nil {
		return nil, err
	}
	var added [][]byte
	var docs []port.Doc
	for _, leaf := range leaves {
		if _, known := indexes[string(leaf)]; known {
			continue
		}
		index := s.size() + uint64(len(added))
		indexes[string(leaf)], added = index, append(added, leaf)
		docs = append(docs, port.Doc{Kind: kindLeaf, Key: s.leafKey(leaf), Version: port.AnyVersion, Body: strconv.AppendUint(nil, index, 10)})
	}
	if len(added) == 0 && s.head != nil {
		return indexes, nil
	}
	tiles, err := s.tree.Append(ctx, added)
	if err != nil {
		return nil, err
	}
	for id, content := range tiles {
		docs = append(docs, port.Doc{Kind: kindTile, Key: s.tileKey(id), Version: port.AnyVersion, Body: content})
	}
	if s.head, err = s.sign(ctx, key, s.size()+uint64(len(added))); err != nil {
		return nil, err
	}
	head := s.doc.With(headDoc{Key: key.public, Checkpoint: string(s.head.Note)})
	_, err = s.store.Commit(ctx, port.Batch{Docs: slices.Insert(docs, 0, head)})
	return indexes, err
}

func (s *state) sign(ctx context.Context, key *signingKey, size uint64) (*signedHead, error) {
	root, err := s.tree.Root(ctx)
	if err != nil {
		return nil, err
	}
	checkpoint := log.Checkpoint{Origin: s.origin, Size: size, Hash: root}
	signed, err := note.Sign(&note.Note{Text: string(checkpoint.Marshal())}, key)
	return &signedHead{merklelog.Checkpoint{Checkpoint: checkpoint, KeyHint: key.KeyHash(), Note: signed}, key.public}, err
}
