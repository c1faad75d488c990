// Package merklelog builds and checks RFC 6962 proofs for logs that are kept as C2SP tiles.
package merklelog

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/transparency-dev/merkle/compact"
	"github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"
)

const (
	// HashSize is the length of every hash, in bytes.
	HashSize   = sha256.Size
	tileHeight = 8
	// TileWidth is the number of hashes in a full tile.
	TileWidth = 1 << tileHeight
)

var (
	hasher = rfc6962.DefaultHasher
	ranges = compact.RangeFactory{Hash: hasher.HashChildren}
)

// LeafHash returns the hash by which a tree holds content.
func LeafHash(content []byte) []byte { return hasher.HashLeaf(content) }

// TileID names a tile. Level 0 holds leaf hashes.
type TileID struct {
	Level uint
	Index uint64
}

// Width is the number of hashes that the tile has in a tree of that size.
func (id TileID) Width(size uint64) int {
	hashes := size >> (tileHeight * id.Level)
	return int(min(hashes-min(hashes, id.Index*TileWidth), TileWidth))
}

// Source returns at least the first width hashes of a tile, end to end.
type Source func(ctx context.Context, id TileID, width int) ([]byte, error)

// Tree is a log at one size. It reads each tile once, and trusts none: what it
// returns is to be checked against a signed root. It is not safe for concurrent use.
type Tree struct {
	size   uint64
	source Source
	// tiles holds, for each tile read, its hashes and then each row of their parents.
	tiles map[TileID][][][]byte
}

// NewTree returns the tree of the first size leaves.
func NewTree(size uint64, source Source) *Tree {
	return &Tree{size: size, source: source, tiles: map[TileID][][][]byte{}}
}

// Root computes the root hash.
func (t *Tree) Root(ctx context.Context) ([]byte, error) {
	if t.size == 0 {
		return hasher.EmptyRoot(), nil
	}
	edge, err := t.edge(ctx)
	if err != nil {
		return nil, err
	}
	return edge.GetRootHash(nil)
}

// Inclusion returns the path from a leaf to the root.
func (t *Tree) Inclusion(ctx context.Context, index uint64) ([][]byte, error) {
	nodes, err := proof.Inclusion(index, t.size)
	if err != nil {
		return nil, err
	}
	return t.path(ctx, nodes)
}

// Consistency returns the proof that the tree extends itself at an earlier size.
func (t *Tree) Consistency(ctx context.Context, earlier uint64) ([][]byte, error) {
	nodes, err := proof.Consistency(earlier, t.size)
	if err != nil {
		return nil, err
	}
	return t.path(ctx, nodes)
}

// Leaves returns the hashes of a level-0 tile, once they are shown to be under root.
func (t *Tree) Leaves(ctx context.Context, tile uint64, root []byte) ([][]byte, error) {
	// The path from any one leaf depends on every other leaf of its tile.
	path, err := t.Inclusion(ctx, tile*TileWidth)
	if err != nil {
		return nil, err
	}
	rows, err := t.tile(ctx, TileID{Index: tile})
	if err != nil {
		return nil, err
	}
	if proof.VerifyInclusion(hasher, tile*TileWidth, t.size, rows[0][0], path, root) != nil {
		return nil, fmt.Errorf("tile %d does not lead to the signed root", tile)
	}
	return rows[0], nil
}

// Append grows the tree, and returns the new content of each tile that changed.
func (t *Tree) Append(ctx context.Context, leaves [][]byte) (map[TileID][]byte, error) {
	edge, err := t.edge(ctx) // this reads every partial tile
	if err != nil {
		return nil, err
	}
	changed := map[TileID][]byte{}
	visit := func(node compact.NodeID, hash []byte) {
		if node.Level%tileHeight != 0 {
			return
		}
		id := TileID{node.Level / tileHeight, node.Index / TileWidth}
		if rows := t.tiles[id]; rows != nil && changed[id] == nil {
			changed[id] = slices.Concat(rows[0]...)
		}
		changed[id] = append(changed[id], hash...)
	}
	for _, leaf := range leaves {
		if err := edge.Append(leaf, visit); err != nil {
			return nil, err
		}
	}
	t.size += uint64(len(leaves))
	for id, content := range changed {
		t.tiles[id] = expand(content)
	}
	return changed, nil
}

func (t *Tree) edge(ctx context.Context) (*compact.Range, error) {
	hashes, err := t.hashes(ctx, compact.RangeNodes(0, t.size, nil))
	if err != nil {
		return nil, err
	}
	return ranges.NewRange(0, t.size, hashes)
}

func (t *Tree) path(ctx context.Context, nodes proof.Nodes) ([][]byte, error) {
	hashes, err := t.hashes(ctx, nodes.IDs)
	if err != nil {
		return nil, err
	}
	return nodes.Rehash(hashes, hasher.HashChildren)
}

func (t *Tree) hashes(ctx context.Context, nodes []compact.NodeID) ([][]byte, error) {
	hashes := make([][]byte, len(nodes))
	for i, node := range nodes {
		row := node.Level % tileHeight
		perTile := uint64(TileWidth) >> row
		rows, err := t.tile(ctx, TileID{node.Level / tileHeight, node.Index / perTile})
		if err != nil {
			return nil, err
		}
		hashes[i] = rows[row][node.Index%perTile]
	}
	return hashes, nil
}

func (t *Tree) tile(ctx context.Context, id TileID) ([][][]byte, error) {
	if rows, ok := t.tiles[id]; ok {
		return rows, nil
	}
	width := id.Width(t.size)
	content, err := t.source(ctx, id, width)
	if err != nil {
		return nil, err
	}
	if len(content) < width*HashSize {
		return nil, fmt.Errorf("tile %d of level %d has %d hashes, and should have %d", id.Index, id.Level, len(content)/HashSize, width)
	}
	t.tiles[id] = expand(content[:width*HashSize])
	return t.tiles[id], nil
}

func expand(content []byte) [][][]byte {
	rows := [][][]byte{slices.Collect(slices.Chunk(content, HashSize))}
	for len(rows) < tileHeight {
		below := rows[len(rows)-1]
		row := make([][]byte, len(below)/2)
		for i := range row {
			row[i] = hasher.HashChildren(below[2*i], below[2*i+1])
		}
		rows = append(rows, row)
	}
	return rows
}

// Forget frees a level-0 tile, so that a long scan holds only the levels above.
// The last tile is on every path, and stays.
func (t *Tree) Forget(tile uint64) {
	if (tile+1)*TileWidth < t.size {
		delete(t.tiles, TileID{Index: tile})
	}
}
