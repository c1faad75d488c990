package adaptertest

import (
	"context"
	"maps"
	"sync"

	"github.com/indoubt/indoubt/core/job"
)

// Marks is a port.Marks in memory, for one queue. The zero value has none.
type Marks struct {
	mu    sync.Mutex
	marks map[job.ID]job.Mark
}

// Marks returns the same map until the next Set.
func (m *Marks) Marks(context.Context, string) (map[job.ID]job.Mark, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.marks, nil
}

// Set adds or replaces a mark.
func (m *Marks) Set(mark job.Mark) {
	m.mu.Lock()
	defer m.mu.Unlock()
	next := map[job.ID]job.Mark{}
	maps.Copy(next, m.marks)
	next[mark.ID] = mark
	m.marks = next
}
