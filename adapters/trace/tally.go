package trace

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/indoubt/indoubt/core/job"
)

// tallies remembers each block's groups for as long as the block and the marks stay the same.
type tallies struct {
	mu      sync.Mutex
	marks   map[job.ID]job.Mark
	byBlock map[*block]groupSet
}

type groupSet map[job.GroupKey]job.Group

func (set groupSet) add(g job.Group) {
	if known, ok := set[g.GroupKey]; ok {
		known.Count, known.Attempts = known.Count+g.Count, known.Attempts+g.Attempts
		g = known
	}
	g.Passing = g.Code == CodeInflight
	set[g.GroupKey] = g
}

func (t *tallies) groups(v view) []job.Group {
	t.mu.Lock()
	defer t.mu.Unlock()
	// port.Marks returns the very same map while nothing has changed.
	if reflect.ValueOf(t.marks).UnsafePointer() != reflect.ValueOf(v.marks).UnsafePointer() {
		t.marks, t.byBlock = v.marks, nil
	}
	byBlock, total := make(map[*block]groupSet, len(v.blocks)), groupSet{}
	for _, b := range v.blocks {
		if byBlock[b] = t.byBlock[b]; byBlock[b] == nil {
			byBlock[b] = v.tally(b)
		}
		for _, group := range byBlock[b] {
			total.add(group)
		}
	}
	t.byBlock = byBlock
	return slices.SortedFunc(maps.Values(total), func(a, b job.Group) int {
		return cmp.Or(cmp.Compare(a.State, b.State), cmp.Compare(a.Target, b.Target), cmp.Compare(a.Code, b.Code), cmp.Compare(a.Cause, b.Cause))
	})
}

func (v view) tally(b *block) groupSet {
	set, unmarked := groupSet{}, maps.Clone(b.counts)
	for i := range b.entries {
		e := &b.entries[i]
		if _, marked := v.marks[e.id]; marked {
			j := v.job(e)
			set.add(job.Group{GroupKey: j.GroupKey(), Count: 1, Attempts: j.Attempts, Blocker: j.Blocker, Example: j.Error})
			unmarked[e.shape]--
		}
	}
	for s, n := range unmarked {
		if n > 0 {
			set.add(job.Group{GroupKey: s.key, Count: n, Attempts: n * s.attempts(), Blocker: s.blocker, Example: s.failure})
		}
	}
	return set
}
