package stella

import (
	"context"
	"reflect"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

// markSet is our own knowledge of the rows, sorted so that SQL can use it.
type markSet struct {
	byID map[job.ID]job.Mark
	// classes holds the marks that have the same effect on state, blocker and proof.
	classes []markClass
}

type markClass struct {
	example job.Mark
	ids     [][16]byte
}

func (s *markSet) merge(j *job.Job) {
	if mark, ok := s.byID[j.ID]; ok {
		mark.Merge(j)
	}
}

// markReader sorts the marks again only when they have changed.
type markReader struct {
	queue  string
	source port.Marks
	latest atomic.Pointer[markSet]
}

func (m *markReader) read(ctx context.Context) (*markSet, error) {
	byID, err := m.source.Marks(ctx, m.queue)
	if err != nil {
		return nil, err
	}
	if set := m.latest.Load(); set != nil && sameMap(set.byID, byID) {
		return set, nil
	}
	set := classify(byID)
	m.latest.Store(set)
	return set, nil
}

func sameMap(a, b map[job.ID]job.Mark) bool {
	return len(a)+len(b) == 0 || reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer()
}

func classify(byID map[job.ID]job.Mark) *markSet {
	type effect struct {
		abandoned  bool
		conclusion job.Conclusion
		outcome    string
	}
	set, places := &markSet{byID: byID}, map[effect]int{}
	for id, mark := range byID {
		rowID, ok := parseID(id)
		if !ok {
			continue
		}
		key := effect{abandoned: mark.Abandoned}
		if mark.Verdict != nil {
			key.conclusion, key.outcome = mark.Verdict.Conclusion, mark.Verdict.Outcome
		}
		at, seen := places[key]
		if !seen {
			at, places[key] = len(set.classes), len(set.classes)
			set.classes = append(set.classes, markClass{example: mark})
		}
		set.classes[at].ids = append(set.classes[at].ids, rowID)
	}
	return set
}

// parseID accepts only the spelling that listings give, so that a row has one id.
func parseID(id job.ID) (uuid.UUID, bool) {
	parsed, err := uuid.Parse(string(id))
	return parsed, err == nil && parsed.String() == string(id)
}
