package merklelog_test

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/merkle/testonly"

	"github.com/indoubt/indoubt/adapters/merklelog"
)

// The sizes lie on both sides of each tile boundary, up to a third level.
func TestTilesAgreeWithATreeInMemory(t *testing.T) {
	reference, tiles := testonly.New(rfc6962.DefaultHasher), map[merklelog.TileID][]byte{}
	source := func(_ context.Context, id merklelog.TileID, _ int) ([]byte, error) { return tiles[id], nil }
	sizes := []uint64{1, 2, 255, 256, 257, 511, 1000, 65_535, 65_536, 65_537, 66_000}
	same := func(what string, got, want any, errs ...error) {
		t.Helper()
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" || errs[0] != nil {
			t.Fatalf("%s at size %d: %v\n%s", what, reference.Size(), errs, diff)
		}
	}
	for step, size := range sizes {
		grown := merklelog.NewTree(reference.Size(), source)
		var leaves [][]byte
		for i := reference.Size(); i < size; i++ {
			leaves = append(leaves, merklelog.LeafHash(fmt.Append(nil, i)))
		}
		reference.Append(leaves...)
		changed, err := grown.Append(t.Context(), leaves)
		if err != nil {
			t.Fatal(err)
		}
		maps.Copy(tiles, changed)
		for _, tree := range []*merklelog.Tree{grown, merklelog.NewTree(size, source)} {
			root, err := tree.Root(t.Context())
			same("root", root, reference.Hash(), err)
			for _, earlier := range sizes[:step+1] {
				got, err := tree.Inclusion(t.Context(), earlier-1)
				want, _ := reference.InclusionProof(earlier-1, size)
				same("inclusion", got, want, err)
				got, err = tree.Consistency(t.Context(), earlier)
				want, _ = reference.ConsistencyProof(earlier, size)
				same("consistency", got, want, err)
			}
		}
	}
}

// A server may send anything for a tile. Only the true hashes may come out as leaves under the signed root.
func FuzzTile(f *testing.F) {
	const size = 300
	tiles := map[merklelog.TileID][]byte{}
	honest := func(_ context.Context, id merklelog.TileID, _ int) ([]byte, error) { return tiles[id], nil }
	var leaves [][]byte
	for i := range size {
		leaves = append(leaves, merklelog.LeafHash(fmt.Append(nil, i)))
	}
	tiles, err := merklelog.NewTree(0, honest).Append(f.Context(), leaves)
	if err != nil {
		f.Fatal(err)
	}
	root, err := merklelog.NewTree(size, honest).Root(f.Context())
	if err != nil {
		f.Fatal(err)
	}
	last := merklelog.TileID{Index: 1}
	f.Add(tiles[last])
	f.Add(tiles[last][:33])
	f.Add(slices.Concat(tiles[last][32:], tiles[last][:32]))
	f.Fuzz(func(t *testing.T, served []byte) {
		got, err := merklelog.NewTree(size, func(ctx context.Context, id merklelog.TileID, width int) ([]byte, error) {
			if id == last {
				return served, nil
			}
			return honest(ctx, id, width)
		}).Leaves(t.Context(), last.Index, root)
		if (err == nil) != bytes.HasPrefix(served, tiles[last]) || err == nil && !cmp.Equal(got, leaves[merklelog.TileWidth:]) {
			t.Fatalf("%d leaves, %v", len(got), err)
		}
	})
}
