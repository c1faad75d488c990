package locallog

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/lockedfile"
	"golang.org/x/mod/sumdb/note"

	"github.com/indoubt/indoubt/adapters/durable"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// files are the paths of what the log keeps outside the store.
type files struct{ key, checkpoint string }

// signingKey is a signer, and the verifier key that checks it.
type signingKey struct {
	note.Signer
	public string
}

// readKey returns nil if there is no key yet.
func (f files) readKey() (*signingKey, error) {
	content, err := setting.Path(f.key).ReadText()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	private := strings.TrimSpace(string(content))
	signer, err := note.NewSigner(private)
	if err != nil {
		return nil, problem.BadInput("%s is not a signing key of the local log", f.key).Then("restore it from a backup")
	}
	// NewSigner has checked the form, PRIVATE+KEY+name+hash+base64(algorithm, seed), but keeps the public half to itself.
	encoded := strings.SplitN(private, "+", 5)[4]
	text.Secret(encoded)
	seed, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return nil, err
	}
	public, err := note.NewEd25519VerifierKey(signer.Name(), ed25519.NewKeyFromSeed(seed[1:]).Public().(ed25519.PublicKey))
	return &signingKey{signer, public}, err
}

// makeKey creates the key, unless another process just has.
func (f files) makeKey(origin string) (*signingKey, error) {
	err := replace(f.key, func(present []byte) ([]byte, error) {
		if present != nil {
			return nil, nil
		}
		private, _, err := note.GenerateKey(rand.Reader, origin)
		return []byte(private + "\n"), err
	})
	if err != nil {
		return nil, problem.Refused("cannot create the local log's key: %w", err).Then("make that folder writable, or set key on the target")
	}
	return f.readKey()
}

// readCheckpoint returns nil if none was ever kept.
func (f files) readCheckpoint() ([]byte, error) { return readIfPresent(f.checkpoint) }

// keepCheckpoint never goes back, since processes that share a home finish in any order.
func (f files) keepCheckpoint(h *signedHead) error {
	err := replace(f.checkpoint, func(present []byte) ([]byte, error) {
		if kept, err := openHead(h.key, present); err == nil && kept.Size >= h.Size {
			return nil, nil
		}
		return h.Note, nil
	})
	if err != nil {
		return problem.Refused("cannot keep the local log's checkpoint: %w", err).Then("make that folder writable")
	}
	return nil
}

func readIfPresent(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return content, err
}

// replace writes what change returns, unless that is nil. The write is durable, whole, owner-only and under a lock.
func replace(path string, change func(present []byte) ([]byte, error)) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	unlock, err := lockedfile.MutexAt(path + ".lock").Lock()
	if err != nil {
		return err
	}
	defer unlock()
	present, err := readIfPresent(path)
	if err != nil {
		return err
	}
	content, err := change(present)
	if err != nil || content == nil {
		return err
	}
	return durable.Write(path, content, 0o600)
}
