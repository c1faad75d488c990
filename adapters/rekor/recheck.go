package rekor

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/indoubt/indoubt/adapters/merklelog"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

// maxLag is how long a replica or a cache may trail a checkpoint before a smaller tree counts as a rollback.
const maxLag = time.Hour

// Recheck fetches each entry afresh, and has the log prove that it extends every checkpoint on record.
func (t *target) Recheck(ctx context.Context, inquiries []port.Inquiry) []port.Result[port.Recheck] {
	fetched := t.Fetch(ctx, inquiries)
	heads, err := t.heads(ctx, t.rootsFor(inquiries))
	results := make([]port.Result[port.Recheck], len(inquiries))
	a := audit{target: t, heads: heads, paths: map[stretch]port.Result[[][]byte]{}}
	for i, inquiry := range inquiries {
		if results[i].Value.Evidence, results[i].Err = fetched[i].Value, fetched[i].Err; results[i].Err == nil {
			results[i].Value, results[i].Err = a.recheck(ctx, inquiry, fetched[i].Value, err)
		}
	}
	return results
}

// audit is one round of rechecks, which share the log's heads and the proofs between them.
type audit struct {
	*target
	heads []*merklelog.Checkpoint
	paths map[stretch]port.Result[[][]byte]
}

type stretch struct {
	tree     string
	from, to uint64
}

func (a *audit) recheck(ctx context.Context, inquiry port.Inquiry, fresh []job.Evidence, headsErr error) (port.Recheck, error) {
	r := port.Recheck{Evidence: fresh}
	var present, stored []sighting
	for _, pins := range append([]job.Pins{inquiry.Subject.Pins}, inquiry.Subject.Repins...) {
		s := inquiry.Subject
		s.Pins = pins
		_, known := a.weigh(s, inquiry.Known)
		if stored = append(stored, known...); !r.Verdict.Is(job.Landed) {
			r.Verdict, present = a.weigh(s, fresh)
		}
	}
	// An entry that fails its own checks is a finding, whatever else the log can show.
	if !r.Verdict.Is(job.Landed) && r.Verdict.Outcome != job.OutcomeNotFound {
		return r, nil
	}
	if headsErr != nil {
		return r, headsErr
	}
	current := slices.Clip(a.heads)
	for i := range present {
		present[i].at = time.Now()
		current = append(current, present[i].Checkpoint)
	}
	for _, head := range a.heads {
		r.Verdict.Heads = append(r.Verdict.Heads, head.Head())
	}
	var size uint64
	for _, earlier := range slices.Concat(stored, present) {
		later := largest(current, earlier.Tree())
		if later == nil && a.version == 2 {
			return r, problem.Refused("the entry is in %s, and the target is another shard", earlier.Tree()).Then("add a target for that shard")
		}
		why, err := a.compare(ctx, &r, earlier, later)
		if err != nil {
			return r, err
		}
		if why != "" {
			r.Verdict = merklelog.Inconsistent(r.Verdict, why)
			return r, nil
		}
		size = later.Size
	}
	if r.Verdict.Is(job.Landed) {
		r.Verdict = merklelog.Consistent(r.Verdict, size)
	}
	return r, nil
}

func largest(heads []*merklelog.Checkpoint, tree string) *merklelog.Checkpoint {
	var best *merklelog.Checkpoint
	for _, head := range heads {
		if head.Tree() == tree && (best == nil || head.Size > best.Size) {
			best = head
		}
	}
	return best
}

// compare says why the later head does not extend the earlier one, and then adds both to the evidence.
func (a *audit) compare(ctx context.Context, r *port.Recheck, earlier sighting, later *merklelog.Checkpoint) (why string, err error) {
	var path [][]byte
	switch {
	case later == nil:
		return "the log no longer has " + earlier.Tree(), nil
	case later.Size < earlier.Size && time.Since(earlier.at) < maxLag:
		return "", problem.Unreachable("the log shows %d entries, and has signed %d; it may be a lagging replica", later.Size, earlier.Size).Then("verify again later")
	case later.Size < earlier.Size:
		why = fmt.Sprintf("the log has shrunk from %d entries to %d", earlier.Size, later.Size)
	default:
		if path, err = a.path(ctx, earlier.Size, later); err != nil || later.Extends(earlier.Checkpoint, path) {
			return "", err
		}
		why = fmt.Sprintf("the tree of size %d does not extend the one signed at size %d", later.Size, earlier.Size)
	}
	offered := note(basisConsistency, http.StatusOK, consistency{string(earlier.Note), string(later.Note), path})
	offered.Endpoint = a.writer.Origin()
	r.Evidence = append(r.Evidence, offered)
	return why, nil
}

func (a *audit) path(ctx context.Context, from uint64, later *merklelog.Checkpoint) ([][]byte, error) {
	if from == later.Size || from == 0 {
		return nil, nil
	}
	key := stretch{later.Tree(), from, later.Size}
	known, ok := a.paths[key]
	if !ok {
		known.Value, known.Err = a.extension(ctx, from, later)
		a.paths[key] = known
	}
	return known.Value, known.Err
}
