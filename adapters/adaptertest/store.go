package adaptertest

import (
	"testing"

	"github.com/indoubt/indoubt/adapters/store"
)

// Store returns an empty store in memory.
func Store(tb testing.TB) *store.Store {
	tb.Helper()
	return OpenStore(tb, store.Options{Memory: true})
}

// OpenStore opens a store that is closed when the test ends.
func OpenStore(tb testing.TB, o store.Options) *store.Store {
	tb.Helper()
	s, err := store.Open(tb.Context(), o)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := s.Close(); err != nil {
			tb.Error(err)
		}
	})
	return s
}
