package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/indoubt/indoubt/adapters/durable"
	"github.com/indoubt/indoubt/core/problem"
)

// Backup writes a consistent copy of an SQLite store to a new file, while other processes go on using it.
// The file is whole and on disk before it has its name.
func (s *Store) Backup(ctx context.Context, path string) error {
	db, ok := s.db.(*sqlite)
	if !ok {
		return problem.BadInput("the store %s is in PostgreSQL", s).Then("back it up with pg_dump --schema=indoubt")
	}
	if db.absent() {
		return problem.BadInput("there is no store at %s", s).Then("check INDOUBT_HOME")
	}
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
		return problem.BadInput("%s is taken, and a backup replaces nothing", path).Then("choose another name")
	}
	if err := db.copyTo(ctx, path); err != nil {
		if _, explained := errors.AsType[*problem.Problem](err); explained {
			return err
		}
		return problem.BadInput("the backup cannot be written: %w", err).Then("choose a folder that exists, and that you can write to")
	}
	return nil
}

func (db *sqlite) copyTo(ctx context.Context, path string) error {
	path, err := filepath.Abs(path) // SQLite would read a name that starts with "file:" as a URI
	if err != nil {
		return err
	}
	return durable.Fill(path, 0o600, func(draft *os.File) error {
		return db.with(ctx, db.readers, func(c *sqliteConn) error { return c.exec("VACUUM INTO $1", draft.Name()) })
	})
}
