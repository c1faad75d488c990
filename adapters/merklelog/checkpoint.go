package merklelog

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/transparency-dev/formats/log"
	"github.com/transparency-dev/merkle/proof"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
)

// Checkpoint is a tree head whose signature has been checked.
type Checkpoint struct {
	log.Checkpoint
	KeyHint uint32
	TreeID  string // of a log whose origin can change while its tree stays, as on Rekor v1
	Note    []byte // as it was signed
}

// Tree names the tree. It includes the key, since unrelated logs may share an origin.
func (c *Checkpoint) Tree() string {
	if c.TreeID != "" {
		return fmt.Sprintf("tree %s (key %08x)", c.TreeID, c.KeyHint)
	}
	return fmt.Sprintf("%s (key %08x)", text.Line(c.Origin), c.KeyHint)
}

// Head returns the checkpoint as core compares it with others.
func (c *Checkpoint) Head() job.Head {
	return job.Head{Tree: c.Tree(), Size: c.Size, Root: hex.EncodeToString(c.Hash)}
}

// Extends reports whether path proves that the tree is an earlier one with only appends since.
func (c *Checkpoint) Extends(earlier *Checkpoint, path [][]byte) bool {
	return proof.VerifyConsistency(hasher, earlier.Size, c.Size, path, earlier.Hash, c.Hash) == nil
}

// Proof places a leaf under a root.
type Proof struct {
	Index, Size uint64
	Leaf, Root  []byte
	Path        [][]byte
}

// Check is the step that follows the path from the leaf to the root.
func (p *Proof) Check() (string, error) {
	if proof.VerifyInclusion(hasher, p.Index, p.Size, p.Leaf, p.Path, p.Root) != nil {
		return "", errors.New("the inclusion path does not lead from the entry to the root")
	}
	return fmt.Sprintf("the path leads from leaf %d to the root", p.Index), nil
}

// CheckUnder is the step that compares the proof's tree with the one that the log signed.
func (p *Proof) CheckUnder(c *Checkpoint) (string, error) {
	if p.Size != c.Size || !bytes.Equal(p.Root, c.Hash) {
		return "", errors.New("the checkpoint states another root or size than the proof")
	}
	return fmt.Sprintf("the log signed that root, at size %d", c.Size), nil
}

// Display returns the proof as an operator sees it.
func (p *Proof) Display() *job.Inclusion {
	path := make([]string, len(p.Path))
	for i, hash := range p.Path {
		path[i] = hex.EncodeToString(hash)
	}
	return &job.Inclusion{Index: p.Index, Size: p.Size, Leaf: hex.EncodeToString(p.Leaf), Path: path, Root: hex.EncodeToString(p.Root)}
}
