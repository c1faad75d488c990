package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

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
	folder, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return err
	}
	partial, err := os.CreateTemp(folder, filepath.Base(path)+".partial-*")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	defer partial.Close()
	if err := db.with(ctx, db.readers, func(c *sqliteConn) error { return c.exec("VACUUM INTO $1", partial.Name()) }); err != nil {
		return err
	}
	if err := partial.Sync(); err != nil {
		return err
	}
	if err := os.Rename(partial.Name(), path); err != nil {
		return err
	}
	dir, err := os.Open(folder)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
