package rekor

import (
	"context"
	"hash/maphash"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"github.com/indoubt/indoubt/adapters/merklelog"
	"github.com/indoubt/indoubt/adapters/rekor/record"
	"github.com/indoubt/indoubt/adapters/rekor/trust"
	"github.com/indoubt/indoubt/core/job"
)

// span is the leaves from one index up to another.
type span struct{ from, to uint64 }

// tilesOf returns the level-0 tiles that the spans touch, in order.
func tilesOf(spans ...span) []uint64 {
	tiles := map[uint64]bool{}
	for _, s := range spans {
		for tile := s.from / merklelog.TileWidth; s.from < s.to && tile*merklelog.TileWidth < s.to; tile++ {
			tiles[tile] = true
		}
	}
	return slices.Sorted(maps.Keys(tiles))
}

func (l *v2) locate(ctx context.Context, root trust.Root, searches []*search) {
	// Our own jobs have a certain leaf hash. Another sender's entry is known only by its signature.
	var ours, theirs []*search
	for _, s := range searches {
		if len(s.Subject.Pins) > 0 && s.predicted != nil {
			ours = append(ours, s)
		} else {
			theirs = append(theirs, s)
		}
	}
	err := l.unlessDown(ctx, func() error {
		v, err := l.view(ctx, root)
		if err != nil {
			return err
		}
		if err := v.findLeaves(ctx, ours); err != nil {
			return err
		}
		return v.findSignatures(ctx, theirs)
	})
	for _, s := range searches {
		if s.evidence == nil {
			s.err = err
		}
	}
}

func unfound(searches []*search) []*search {
	return slices.DeleteFunc(slices.Clone(searches), func(s *search) bool { return s.found })
}

// hinted returns the places that the search's stored indexes name.
func (v *view) hinted(s *search) []span {
	var spans []span
	for _, index := range s.indexes {
		if s.try("by stored index"); index < v.head.Size {
			spans = append(spans, span{index, index + 1})
		}
	}
	return spans
}

func (v *view) missed(s *search, covered span) {
	s.evidence = []job.Evidence{v.from(note(basisMiss, http.StatusNotFound, miss{Tried: s.tried, Tree: v.head.Tree(), From: covered.from, To: covered.to}))}
}

// findLeaves looks at stored indexes, then onward from where each job was sent,
// then back from there, where a copy would be that made the log drop ours as a duplicate.
func (v *view) findLeaves(ctx context.Context, searches []*search) error {
	for _, spansOf := range []func(*search) []span{
		v.hinted,
		func(s *search) []span { return v.plan(s).onward },
		func(s *search) []span { return v.plan(s).back },
	} {
		wanted := map[string][]*search{}
		var spans []span
		for _, s := range unfound(searches) {
			leaf := string(merklelog.LeafHash(s.predicted))
			wanted[leaf], spans = append(wanted[leaf], s), append(spans, spansOf(s)...)
		}
		err := v.walk(ctx, tilesOf(spans...), false, func() bool { return len(wanted) == 0 }, func(p page) error {
			for position, leaf := range p.leaves {
				for _, s := range wanted[string(leaf)] {
					if err := v.prove(ctx, s, p.index(position), s.predicted); err != nil {
						return err
					}
				}
				delete(wanted, string(leaf))
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	for _, s := range unfound(searches) {
		v.missed(s, v.plan(s).covered)
	}
	return nil
}

// scanPlan is what to scan for a job, and the unbroken stretch that will then have been covered.
type scanPlan struct {
	onward  []span
	back    []span
	covered span
}

// plan takes up a scan where an earlier one stopped. A later attempt may lie
// far beyond that, and so each one also gets a scan from where it was sent.
func (v *view) plan(s *search) scanPlan {
	var sent []uint64
	for _, attempt := range s.Subject.Attempts {
		if size, err := strconv.ParseUint(attempt.Claims[claimSize], 10, 63); err == nil && attempt.Claims[claimShard] == v.head.Tree() {
			sent = append(sent, size)
		}
	}
	first := slices.Min(append(sent, v.head.Size))
	p := scanPlan{covered: span{first - min(first, v.scanLimit), first}}
	p.back = []span{p.covered}
	for _, earlier := range notes[miss](s.Known, basisMiss) {
		if earlier.Tree == v.head.Tree() && earlier.From <= first && earlier.To >= p.covered.to && earlier.To <= v.head.Size {
			p.back, p.covered = nil, span{earlier.From, earlier.To}
		}
	}
	for _, from := range append(sent, p.covered.to) {
		p.onward = append(p.onward, span{max(from, p.covered.to), min(from+v.scanLimit, v.head.Size)})
	}
	p.covered.to = min(p.covered.to+v.scanLimit, v.head.Size)
	return p
}

// fingerprint stands for a signature. A match only says which body to read.
type fingerprint uint64

var fingerprintSeed = maphash.MakeSeed()

func fingerprintOf(signature []byte) fingerprint {
	return fingerprint(maphash.Bytes(fingerprintSeed, signature))
}

// findSignatures looks at stored indexes, then through the newest entries, newest first.
func (v *view) findSignatures(ctx context.Context, searches []*search) error {
	wanted := map[fingerprint][]*search{}
	var hints []span
	for _, s := range searches {
		for _, signature := range s.claim.Envelope.Signed() {
			wanted[fingerprintOf(signature)] = append(wanted[fingerprintOf(signature)], s)
		}
		hints = append(hints, v.hinted(s)...)
	}
	done := func() bool { return len(unfound(searches)) == 0 }
	visit := func(p page) error { return v.readBodies(ctx, p, wanted) }
	if err := v.walk(ctx, tilesOf(hints...), true, done, visit); err != nil || done() {
		return err
	}
	recent := span{v.head.Size - min(v.head.Size, v.scanLimit), v.head.Size}
	tiles := v.worthReading(tilesOf(recent), wanted)
	slices.Reverse(tiles)
	if err := v.walk(ctx, tiles, true, done, visit); err != nil {
		return err
	}
	for _, s := range unfound(searches) {
		v.missed(s, recent)
	}
	return nil
}

func (v *view) readBodies(ctx context.Context, p page, wanted map[fingerprint][]*search) error {
	var prints []fingerprint
	for position, canonical := range p.bodies {
		body, err := record.ParseBody(canonical)
		if err != nil {
			continue
		}
		for _, signer := range body.Signers {
			prints = append(prints, fingerprintOf(signer.Signature))
			for _, s := range wanted[fingerprintOf(signer.Signature)] {
				if s.found || body.Matches(s.claim) != nil {
					continue
				}
				if err := v.prove(ctx, s, p.index(position), canonical); err != nil {
					return err
				}
			}
		}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(p.bodies) == merklelog.TileWidth && v.indexed == v.head.Tree() {
		v.signatures[p.tile] = prints
	}
	return nil
}

// worthReading drops the tiles that are known to hold none of the signatures, and forgets those out of range.
func (v *view) worthReading(tiles []uint64, wanted map[fingerprint][]*search) []uint64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.indexed != v.head.Tree() {
		v.indexed, v.signatures = v.head.Tree(), map[uint64][]fingerprint{}
	}
	maps.DeleteFunc(v.signatures, func(tile uint64, _ []fingerprint) bool { return len(tiles) == 0 || tile < tiles[0] })
	return slices.DeleteFunc(tiles, func(tile uint64) bool {
		prints, known := v.signatures[tile]
		return known && !slices.ContainsFunc(prints, func(p fingerprint) bool { return wanted[p] != nil })
	})
}
