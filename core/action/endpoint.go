package action

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/text"
)

// Endpoint is a URL that a job names, with the keys that its answers must verify against.
type Endpoint struct {
	URL  string     `json:"url"`
	Pins []job.Pins `json:"pins"`
	Jobs int        `json:"jobs"`
}

// MarshalJSON keeps a secret in the URL out of the audit trail, and out of a printed plan.
func (e Endpoint) MarshalJSON() ([]byte, error) {
	type plain Endpoint
	e.URL = text.RedactSecrets(e.URL)
	return json.Marshal(plain(e))
}

// endpoints loads a readback's jobs to see what they name. Since a load can cost a request
// to a struggling source, the first few jobs of each source decide whether the rest are read.
func (g *Gate) endpoints(ctx context.Context, plan *Plan) (all []Endpoint) {
	const sample = 3
	if plan.Action != job.Readback || g.Remote {
		return nil
	}
	for _, source := range g.Queues.All() {
		var ids []job.ID
		for _, item := range plan.Items {
			if item.Queue == source.Name && !item.Kept && item.Refusal == "" {
				ids = append(ids, item.ID)
			}
		}
		if len(ids) == 0 || !slices.ContainsFunc(source.Queue.Load(ctx, ids[:min(sample, len(ids))]), namesEndpoint) {
			continue
		}
		for some := range slices.Chunk(ids, 1000) {
			for _, loaded := range source.Queue.Load(ctx, some) {
				if g.reconciler().NeedsLeave(loaded.Value.Subject) {
					all = withEndpoint(all, loaded.Value.Subject)
				}
			}
		}
	}
	return all
}

func namesEndpoint(loaded port.Result[job.Job]) bool {
	return loaded.Value.Subject != nil && loaded.Value.Subject.Endpoint != ""
}

func withEndpoint(all []Endpoint, s *job.Subject) []Endpoint {
	i := slices.IndexFunc(all, func(e Endpoint) bool { return port.SameEndpoint(e.URL, s.Endpoint) })
	if i < 0 {
		i, all = len(all), append(all, Endpoint{URL: s.Endpoint})
	}
	endpoint := &all[i]
	endpoint.Jobs++
	for _, pins := range append([]job.Pins{s.Pins}, s.Repins...) {
		if !slices.ContainsFunc(endpoint.Pins, func(known job.Pins) bool { return maps.Equal(known, pins) }) {
			endpoint.Pins = append(endpoint.Pins, pins)
		}
	}
	return all
}
