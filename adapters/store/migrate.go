package store

import (
	"context"
	"embed"
	"fmt"
	"io/fs"

	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

// Format is the version of the tables and encodings that this program writes.
// Each dialect has that many migrations, and the nth makes format n.
const Format = 1

//go:embed migrations
var migrations embed.FS

// migrate applies the missing migrations, all or none. An up-to-date store is only read.
func migrate(ctx context.Context, db database) error {
	if format, err := storedFormat(ctx, db); err != nil || format == Format {
		return err
	}
	files, err := fs.Glob(migrations, "migrations/"+db.dialect()+"/*.sql")
	if err != nil {
		return err
	}
	return db.create(ctx, func(tx session) error {
		// Another process may have done it meanwhile.
		format, err := readFormat(tx, db)
		if err != nil || format == Format {
			return err
		}
		for _, file := range files[format:] {
			script, err := migrations.ReadFile(file)
			if err != nil {
				return err
			}
			if err := tx.script(string(script)); err != nil {
				return err
			}
		}
		return tx.script(fmt.Sprintf("UPDATE store SET format = %d", Format))
	})
}

// storedFormat is zero for a store that has no tables yet.
func storedFormat(ctx context.Context, db database) (format int64, err error) {
	err = db.run(ctx, snapshot, func(tx session) error {
		format, err = readFormat(tx, db)
		return err
	})
	return format, err
}

func readFormat(tx session, db database) (int64, error) {
	if ok, err := tx.initialised(); !ok {
		return 0, err
	}
	format, err := number(tx, "SELECT format FROM store")
	switch {
	case err != nil:
		return 0, err
	case format > Format:
		return 0, tooNew(db, format)
	case format < 1:
		return 0, damaged(db, "it does not say which format it has")
	}
	return format, nil
}

func damaged(db database, how string) error {
	return problem.BadInput("the store %s is damaged: %s", db, how).
		Then("keep a copy of it, restore a backup, and start with serve --restored")
}

func foreign(place string) error {
	return problem.BadInput("%s is not an indoubt store, and has been left as it is", place).
		Then("choose another place for the store; to look at another system's queue, use --attach")
}

func tooNew(db database, format int64) error {
	return problem.BadInput("the store %s has format %d, and this version of indoubt knows only up to %d", db, format, Format).
		Then("upgrade indoubt")
}

// checkWritable refuses a store that has been moved or upgraded since it was opened.
func checkWritable(tx session, db database) (refusal error) {
	err := tx.query("SELECT format, moved_to FROM store", nil, func(r row) {
		switch {
		case r.int(0) > Format:
			refusal = problem.BadInput("the store %s has been upgraded to format %d, and %w from this version", db, r.int(0), port.ErrStoreRetired).
				Then("upgrade indoubt")
		case r.text(1) != "":
			refusal = problem.Refused("the store %s has been moved to PostgreSQL, and %w", db, port.ErrStoreRetired).
				Then("set store in the configuration to the new address; if the move did not finish, run it again")
		}
	})
	if err != nil {
		return err
	}
	return refusal
}
