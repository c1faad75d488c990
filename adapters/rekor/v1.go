package rekor

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/indoubt/indoubt/adapters/merklelog"
	"github.com/indoubt/indoubt/adapters/rekor/trust"
	"github.com/indoubt/indoubt/adapters/rekor/wire"
	"github.com/indoubt/indoubt/adapters/webclient"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
)

const (
	v1Log     = "/api/v1/log"
	v1Entries = v1Log + "/entries"
	v1Search  = "/api/v1/index/retrieve"

	// maxHits is the most entries that one hash search has fetched.
	maxHits = 100
	// After this many failures in a row, a batch asks whether the log is there at all.
	suspiciousStreak = 8
	pulseTimeout     = 2 * time.Second
)

// v1 speaks Rekor's REST API.
type v1 struct{ *reader }

func (*v1) creation() (path, basis string) { return v1Entries, basisV1 }

func (l *v1) heads(ctx context.Context, root trust.Root) ([]*merklelog.Checkpoint, error) {
	answer, err := l.need(ctx, v1Log, "the Rekor v1 API")
	if err != nil {
		return nil, err
	}
	var info struct {
		SignedTreeHead string
		InactiveShards []struct{ SignedTreeHead string }
	}
	if json.Unmarshal(answer, &info) != nil || info.SignedTreeHead == "" {
		return nil, l.garbled("a tree head")
	}
	active, _, err := l.open(root, 1, []byte(info.SignedTreeHead))
	if err != nil {
		return nil, err
	}
	heads := []*merklelog.Checkpoint{active}
	for _, shard := range info.InactiveShards {
		// A retired shard may have had a key that the root has dropped.
		if retired, _, err := root.Open(1, []byte(shard.SignedTreeHead)); err == nil {
			heads = append(heads, retired)
		}
	}
	return heads, nil
}

func (l *v1) extension(ctx context.Context, earlier uint64, later *merklelog.Checkpoint) ([][]byte, error) {
	answer, err := l.need(ctx, fmt.Sprintf("%s/proof?firstSize=%d&lastSize=%d&treeID=%s", v1Log, earlier, later.Size, later.TreeID), "consistency proofs")
	if err != nil {
		return nil, err
	}
	var proof struct{ Hashes []wire.Hex }
	if json.Unmarshal(answer, &proof) != nil {
		return nil, l.garbled("a consistency proof")
	}
	return wire.Plain(proof.Hashes), nil
}

func (l *v1) garbled(what string) error {
	return problem.Unreachable("the answer from %s is not %s", l.client.Origin(), what).Then("check that the url names a Rekor v1 log")
}

func (l *v1) locate(ctx context.Context, _ trust.Root, searches []*search) {
	asked := make([]bool, len(searches))
	down := l.unlessDown(ctx, func() error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(l.concurrency)
		var streak atomic.Int32
		for i, s := range searches {
			group.Go(func() error {
				if ctx.Err() != nil {
					return ctx.Err()
				}
				err := l.find(ctx, s)
				if err != nil && ctx.Err() != nil {
					return ctx.Err()
				}
				if asked[i], s.err = true, err; err == nil {
					streak.Store(0)
				} else if streak.Add(1)%suspiciousStreak == 0 && !l.answers(ctx) {
					return err
				}
				return nil
			})
		}
		return group.Wait()
	})
	for i, s := range searches {
		if !asked[i] {
			s.err = down
		}
	}
}

func (l *v1) answers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, pulseTimeout)
	defer cancel()
	response, err := l.client.Get(ctx, v1Log)
	return err == nil && response.Status == http.StatusOK
}

// route is a path at which an entry may be.
type route struct{ path, name string }

func (s *search) routes() []route {
	var routes []route
	if s.predicted != nil {
		routes = append(routes, route{v1Entries + "/" + uuidOf(s.predicted), "by predicted UUID"})
	}
	for _, uuid := range s.uuids {
		if s.predicted == nil || uuid != uuidOf(s.predicted) {
			routes = append(routes, route{v1Entries + "/" + uuid, "by stored UUID"})
		}
	}
	for _, index := range s.indexes {
		routes = append(routes, route{fmt.Sprintf("%s?logIndex=%d", v1Entries, index), "by stored index"})
	}
	return routes
}

// find tries each route, and then the search index. If a route leads to something
// else than the job's entry and nothing better turns up, that is the evidence.
func (l *v1) find(ctx context.Context, s *search) error {
	var stray []job.Evidence
	for _, r := range s.routes() {
		served, err := l.read(ctx, s, r.path)
		if err != nil || s.found {
			return err
		}
		stray = append(stray, served...)
		s.try(r.name)
	}
	// The UUID of our own job is certain, so no search can add to it.
	if len(s.Subject.Pins) == 0 {
		if err := l.searchByHash(ctx, s); err != nil || s.found {
			return err
		}
	}
	if s.evidence = stray; len(stray) == 0 {
		s.evidence = []job.Evidence{l.from(note(basisMiss, http.StatusNotFound, miss{Tried: s.tried, Unpredicted: s.predicted == nil}))}
	}
	return nil
}

// read returns the entry at a path, if there is one, and ends the search if it is the job's.
func (l *v1) read(ctx context.Context, s *search, path string) ([]job.Evidence, error) {
	response, err := l.get(ctx, path)
	switch {
	case err != nil:
		return nil, err
	case response.Status == http.StatusNotFound:
		return nil, nil
	case response.Status != http.StatusOK:
		return nil, unexpected(l.client, response)
	}
	e, err := parseV1Entry(response.Body)
	if err != nil {
		return nil, l.garbled("an entry")
	}
	served := []job.Evidence{l.from(job.Evidence{Basis: basisV1, Status: response.Status, Body: response.Body})}
	if matches(e.Body, s.claim) {
		s.found, s.evidence = true, served
	}
	return served, nil
}

// searchByHash asks for the payload's hash. One payload may have been signed
// many times, and then the envelope's hash, which only dsse entries have, goes first.
func (l *v1) searchByHash(ctx context.Context, s *search) error {
	hits, err := l.hits(ctx, s, s.claim.Envelope.PayloadHash())
	if err != nil {
		return err
	}
	if len(hits) > 2 {
		exact, err := l.hits(ctx, s, s.claim.Envelope.TextHash())
		if err != nil {
			return err
		}
		hits = slices.Concat(exact, hits)
	}
	if len(hits) > maxHits {
		hits = hits[:maxHits]
		s.try(fmt.Sprintf("of which only %d hits were read", maxHits))
	}
	for _, uuid := range hits {
		if _, err := l.read(ctx, s, v1Entries+"/"+uuid); err != nil || s.found {
			return err
		}
	}
	return nil
}

func (l *v1) hits(ctx context.Context, s *search, hash []byte) ([]string, error) {
	response, err := l.ask(ctx, webclient.Request{
		Method: http.MethodPost, Path: v1Search, ContentType: "application/json", Body: fmt.Appendf(nil, `{"hash":"sha256:%x"}`, hash),
	})
	var ids []string
	switch {
	case err != nil:
		return nil, err
	case slices.Contains([]int{http.StatusNotImplemented, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusGone}, response.Status):
		s.try("and this log offers no hash search")
		return nil, nil
	case response.Status != http.StatusOK:
		return nil, unexpected(l.client, response)
	case json.Unmarshal(response.Body, &ids) != nil:
		return nil, l.garbled("a list of entries")
	}
	s.try("by hash search")
	var listed search
	for _, id := range ids[:min(len(ids), maxHits+1)] {
		listed.hint(id, "")
	}
	return listed.uuids, nil
}
