package rekor

import (
	"bytes"
	"context"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/indoubt/indoubt/adapters/merklelog"
	"github.com/indoubt/indoubt/adapters/rekor/trust"
	"github.com/indoubt/indoubt/adapters/rekor/wire"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
)

// view is a v2 log at one checkpoint, as one batch reads it.
type view struct {
	*v2
	head  *merklelog.Checkpoint
	log   *trust.Log
	tree  *merklelog.Tree
	ahead map[uint64][]byte // level-0 tiles that walk has downloaded for the tree
}

func (l *v2) view(ctx context.Context, root trust.Root) (*view, error) {
	head, log, err := l.checkpoint(ctx, root)
	if err != nil {
		return nil, err
	}
	v := &view{v2: l, head: head, log: log}
	v.tree = merklelog.NewTree(head.Size, func(ctx context.Context, id merklelog.TileID, width int) ([]byte, error) {
		if content, ok := v.ahead[id.Index]; ok && id.Level == 0 {
			return content, nil
		}
		return l.hashes(ctx, id, width)
	})
	return v, nil
}

// page is a level-0 tile that is known to be under the checkpoint.
type page struct {
	tile   uint64
	leaves [][]byte
	bodies [][]byte // if they were asked for
}

func (p page) index(position int) uint64 { return p.tile*merklelog.TileWidth + uint64(position) }

// walk downloads tiles several at a time, and visits them in order until done says so.
// Each is authenticated first, so that a bad cache cannot hide an entry from a scan.
func (v *view) walk(ctx context.Context, tiles []uint64, withBodies bool, done func() bool, visit func(page) error) error {
	for chunk := range slices.Chunk(tiles, v.concurrency) {
		if done() {
			break
		}
		bundles, err := v.download(ctx, chunk, withBodies)
		if err != nil {
			return err
		}
		for i, tile := range chunk {
			p := page{tile: tile}
			if p.leaves, err = v.tree.Leaves(ctx, tile, v.head.Hash); err != nil {
				return v.unsound(err)
			}
			if withBodies {
				p.bodies = splitBodies(bundles[i], len(p.leaves))
				if !slices.EqualFunc(p.bodies, p.leaves, func(body, leaf []byte) bool { return bytes.Equal(merklelog.LeafHash(body), leaf) }) {
					return problem.Unreachable("the entries of tile %d at %s are not those of its checkpoint", tile, v.client.Origin())
				}
			}
			if err := visit(p); err != nil {
				return err
			}
			v.tree.Forget(tile)
		}
	}
	return nil
}

func (v *view) download(ctx context.Context, tiles []uint64, withBodies bool) (bundles [][]byte, err error) {
	hashes, bundles := make([][]byte, len(tiles)), make([][]byte, len(tiles))
	group, ctx := errgroup.WithContext(ctx)
	for i, tile := range tiles {
		group.Go(func() (err error) {
			id := merklelog.TileID{Index: tile}
			if hashes[i], err = v.hashes(ctx, id, id.Width(v.head.Size)); err == nil && withBodies {
				bundles[i], err = v.tile(ctx, entriesLevel, tile, id.Width(v.head.Size))
			}
			return err
		})
	}
	err = group.Wait()
	v.ahead = map[uint64][]byte{}
	for i, tile := range tiles {
		v.ahead[tile] = hashes[i]
	}
	return bundles, err
}

func (v *view) unsound(err error) error {
	if problem.KindOf(err) == problem.KindUnreachable {
		return err
	}
	return problem.Unreachable("%s: %w", v.client.Origin(), err)
}

// prove ends a search with the entry at an index, in the form that the log gives to a new one.
func (v *view) prove(ctx context.Context, s *search, index uint64, body []byte) error {
	path, err := v.tree.Inclusion(ctx, index)
	if err != nil {
		return v.unsound(err)
	}
	e := entry{
		Index: wire.Int(index), LogID: wire.KeyID{KeyID: v.log.ID}, Body: body,
		Proof: &inclusion{Index: wire.Int(index), Size: wire.Int(v.head.Size), Root: v.head.Hash},
	}
	e.Proof.setPath(path)
	e.Proof.Checkpoint.Note = string(v.head.Note)
	s.found, s.evidence = true, []job.Evidence{v.from(note(basisV2, http.StatusOK, e))}
	return nil
}
