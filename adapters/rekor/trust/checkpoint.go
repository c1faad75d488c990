package trust

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"

	"github.com/indoubt/indoubt/adapters/merklelog"
	"github.com/indoubt/indoubt/adapters/rekor/record"
	"github.com/indoubt/indoubt/core/text"
)

var errUnsigned = errors.New("the checkpoint has no signature from a trusted log")

// Open returns a checkpoint that one of the logs signed, and that log.
func (r Root) Open(version int, signed []byte) (*merklelog.Checkpoint, *Log, error) {
	failure := errUnsigned
	for _, log := range r {
		if log.Usable() != nil {
			continue
		}
		checkpoint, err := log.Open(version, signed)
		if err == nil {
			return checkpoint, log, nil
		}
		if !errors.Is(err, errUnsigned) {
			failure = err
		}
	}
	return nil, nil, failure
}

// Open returns the checkpoint if the log signed it under one of its names.
// Lines of other signers, such as witnesses, are skipped.
// A v1 server names itself after its machine by default, so there any name will do unless one is required.
func (l *Log) Open(version int, signed []byte) (*merklelog.Checkpoint, error) {
	keys := keyring{log: l, version: version}
	opened, err := note.Open(signed, &keys)
	if err != nil && keys.matches == 0 && keys.stranger != "" && version == 1 && !l.nameRequired {
		return Root{l}.Require(keys.stranger)[0].Open(version, signed)
	}
	if err == nil && keys.matches > 1 {
		err = keys.checkEachLine(opened.Text, signed)
	}
	if err != nil {
		return nil, keys.explain(err)
	}
	checkpoint := &merklelog.Checkpoint{KeyHint: opened.Sigs[0].Hash, Note: signed}
	if _, err := checkpoint.Unmarshal([]byte(opened.Text)); err != nil {
		return nil, errors.New("the checkpoint does not state an origin, a size and a root")
	}
	name := checkpoint.Origin
	if version == 1 {
		name, checkpoint.TreeID = splitOrigin(name)
	}
	if name != opened.Sigs[0].Name {
		return nil, fmt.Errorf("the checkpoint's origin %q is not that of its signer", text.Cut(checkpoint.Origin, 80))
	}
	return checkpoint, nil
}

// splitOrigin returns the host and tree ID in a v1 origin, or nothing if it is not one.
func splitOrigin(origin string) (host, treeID string) {
	host, treeID, _ = strings.Cut(origin, " - ")
	if _, err := strconv.ParseUint(treeID, 10, 64); err != nil {
		return "", ""
	}
	return host, treeID
}

// keyring offers one log's key to the note library.
type keyring struct {
	log      *Log
	version  int
	matches  int
	stranger string // a name that used the log's key and is not the log's
}

func (k *keyring) Verifier(name string, hint uint32) (note.Verifier, error) {
	prefix := binary.BigEndian.AppendUint32(nil, hint)
	if bytes.HasPrefix(k.log.ID, prefix) || bytes.HasPrefix(k.log.CheckpointID, prefix) || bytes.HasPrefix(k.log.keyID(k.version, name), prefix) {
		if slices.Contains(k.log.Names, name) {
			k.matches++
			return signer{k.log, name, hint}, nil
		}
		k.stranger = name
	}
	return nil, &note.UnknownVerifierError{Name: name, KeyHash: hint}
}

// checkEachLine finds a bad signature behind a good one of the same key, which the library would drop unseen.
func (k *keyring) checkEachLine(body string, signed []byte) error {
	for line := range bytes.Lines(signed[len(body)+1:]) {
		_, err := note.Open(append([]byte(body+"\n"), line...), k)
		if invalid, ok := errors.AsType[*note.InvalidSignatureError](err); ok {
			return invalid
		}
	}
	return nil
}

func (k *keyring) explain(err error) error {
	_, invalid := errors.AsType[*note.InvalidSignatureError](err)
	_, unknown := errors.AsType[*note.UnverifiedNoteError](err)
	switch {
	case invalid:
		return errors.New("the log's signature on the checkpoint does not verify")
	case unknown && k.stranger != "":
		return &NameError{Name: text.Cut(k.stranger, 80)}
	case unknown:
		return errUnsigned
	}
	return errors.New("the checkpoint is not a signed note")
}

// NameError means that a checkpoint claims a trusted key under a name that is not its log's.
type NameError struct{ Name string }

func (e *NameError) Error() string {
	return fmt.Sprintf("the checkpoint is signed as %q, which is not the trusted log's name", e.Name)
}

type signer struct {
	log  *Log
	name string
	hint uint32
}

func (s signer) Name() string    { return s.name }
func (s signer) KeyHash() uint32 { return s.hint }
func (s signer) Verify(message, signature []byte) bool {
	return record.Signs(s.log.key, message, signature)
}
