package store

import (
	"context"
	"fmt"
)

// LimitPages makes an SQLite store fail as on a full disk when it would grow past that many pages, or its present size.
func (s *Store) LimitPages(ctx context.Context, pages int) error {
	return s.write(ctx, func(w *writer) error { return w.script(fmt.Sprint("PRAGMA max_page_count = ", pages)) })
}
