package rekor

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"

	"github.com/indoubt/indoubt/adapters/merklelog"
	"github.com/indoubt/indoubt/adapters/rekor/trust"
	"github.com/indoubt/indoubt/core/problem"
)

// entriesLevel stands in a tile's path for the bodies behind a level-0 tile.
const entriesLevel = "entries"

// v2 reads a log that is served as static tiles.
type v2 struct {
	*reader
	scanLimit uint64

	// A bulk readback comes in many batches, which would each download the same bodies.
	// signatures remembers, for the full tiles of one tree, a fingerprint of each signature in them.
	mu         sync.Mutex
	indexed    string
	signatures map[uint64][]fingerprint
}

func (*v2) creation() (path, basis string) { return "/api/v2/log/entries", basisV2 }

func (l *v2) checkpoint(ctx context.Context, root trust.Root) (*merklelog.Checkpoint, *trust.Log, error) {
	signed, err := l.need(ctx, "/checkpoint", "a Rekor v2 checkpoint")
	if err != nil {
		return nil, nil, err
	}
	return l.open(root, 2, signed)
}

func (l *v2) heads(ctx context.Context, root trust.Root) ([]*merklelog.Checkpoint, error) {
	checkpoint, _, err := l.checkpoint(ctx, root)
	return []*merklelog.Checkpoint{checkpoint}, err
}

func (l *v2) extension(ctx context.Context, earlier uint64, later *merklelog.Checkpoint) ([][]byte, error) {
	tree := merklelog.NewTree(later.Size, l.hashes)
	// Tiles that are merely stale or damaged must not pass for a fork.
	if root, err := tree.Root(ctx); err != nil {
		return nil, err
	} else if !bytes.Equal(root, later.Hash) {
		return nil, problem.Unreachable("the tiles at %s do not match its checkpoint", l.client.Origin())
	}
	return tree.Consistency(ctx, earlier)
}

func (l *v2) hashes(ctx context.Context, id merklelog.TileID, width int) ([]byte, error) {
	return l.tile(ctx, strconv.FormatUint(uint64(id.Level), 10), id.Index, width)
}

// tile falls back from a partial tile, which may vanish once the full one exists.
func (l *v2) tile(ctx context.Context, level string, index uint64, width int) ([]byte, error) {
	path := tilePath(level, index)
	if width < merklelog.TileWidth {
		response, err := l.get(ctx, fmt.Sprintf("%s.p/%d", path, width))
		if err != nil || response.Status == http.StatusOK {
			return response.Body, err
		}
		// An object store that forbids listing answers 403 for what is absent.
		if response.Status != http.StatusNotFound && response.Status != http.StatusForbidden {
			return nil, unexpected(l.client, response)
		}
	}
	return l.need(ctx, path, path[1:])
}

func tilePath(level string, index uint64) string {
	name := fmt.Sprintf("%03d", index%1000)
	for index /= 1000; index > 0; index /= 1000 {
		name = fmt.Sprintf("x%03d/%s", index%1000, name)
	}
	return "/tile/" + level + "/" + name
}

// splitBodies returns the first count bodies of an entry bundle, or fewer if it is cut short.
func splitBodies(bundle []byte, count int) [][]byte {
	// A file server may hand over the compressed file without saying so. No body starts as gzip does.
	if unzipped, err := gzip.NewReader(bytes.NewReader(bundle)); err == nil {
		if bundle, err = io.ReadAll(io.LimitReader(unzipped, maxAnswer)); err != nil {
			return nil
		}
	}
	var bodies [][]byte
	for len(bodies) < count && len(bundle) >= 2 {
		end := 2 + int(binary.BigEndian.Uint16(bundle))
		if end > len(bundle) {
			break
		}
		bodies, bundle = append(bodies, bundle[2:end]), bundle[end:]
	}
	return bodies
}
