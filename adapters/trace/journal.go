package trace

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"strings"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// journal is the file. Only SQLite may open it: closing any other descriptor would drop this process's locks on it.
type journal struct {
	path        string
	lockTimeout time.Duration
}

// access is how SQLite opens the file; it never creates one. A reader asks for write access too, where
// the file grants it, because only then can SQLite undo a commit that a killed process left half done.
type access string

const (
	readOnly  access = "mode=rw&_query_only=1"
	readWrite access = "mode=rw&_synchronous=FULL&_txlock=immediate"
)

// connection is one connection, pinned because SQLite's data version is counted per connection.
type connection struct {
	*sql.Conn
	pool *sql.DB
}

func (c connection) close() error { return errors.Join(c.Close(), c.pool.Close()) }

func (j journal) stat() (fs.FileInfo, error) {
	info, err := os.Stat(j.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, problem.Unreachable("the journal %s does not exist", j.path).Then("check the path; attaching never creates one")
	case err != nil:
		return nil, problem.Unreachable("cannot read the journal: %w", err).Then("check its path and permissions")
	case !info.Mode().IsRegular():
		return nil, problem.BadInput("%s is not a file", j.path).Then("give the journal's SQLite file")
	}
	return info, nil
}

// connect sets nothing that outlasts the connection, such as the journal mode.
func (j journal) connect(ctx context.Context, mode access) (connection, error) {
	if _, err := j.stat(); err != nil {
		return connection{}, err
	}
	settings := fmt.Sprintf("%s&_busy_timeout=%d", mode, j.lockTimeout.Milliseconds())
	pool, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: j.path, RawQuery: settings}).String())
	if err != nil {
		return connection{}, err
	}
	conn, err := pool.Conn(ctx)
	if err != nil {
		_ = pool.Close()
		return connection{}, err
	}
	return connection{conn, pool}, nil
}

// use runs work on a connection of its own, and explains any failure.
func (j journal) use(ctx context.Context, mode access, work func(connection) error) error {
	conn, err := j.connect(ctx, mode)
	if err != nil {
		return j.explain(err)
	}
	defer func() { _ = conn.close() }() // rolls back whatever is not committed
	return j.explain(work(conn))
}

// explain gives a SQLite error its cause and next step.
func (j journal) explain(err error) error {
	failure, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return err
	}
	switch code := failure.Code(); {
	case code == sqlite3.SQLITE_READONLY_ROLLBACK:
		return problem.Unreachable("the journal %s has a transaction left by a killed process", j.path).
			Then("open it once as a user with write access, which rolls that back")
	case code&0xff == sqlite3.SQLITE_BUSY:
		return problem.Unreachable("the journal %s stayed locked for %s", j.path, j.lockTimeout).Then("find the process that holds it, or try again")
	case code&0xff == sqlite3.SQLITE_READONLY:
		return problem.Refused("the journal %s is read-only for this user", j.path).Then("to promote rows, give write access to the file and its folder")
	case code&0xff == sqlite3.SQLITE_CANTOPEN:
		return problem.Unreachable("cannot open the journal %s", j.path).Then("check the permissions of the file and its folder")
	case code&0xff == sqlite3.SQLITE_NOTADB:
		return problem.BadInput("%s is not a SQLite database", j.path).Then("give the journal's SQLite file")
	case code&0xff == sqlite3.SQLITE_CORRUPT:
		return problem.BadInput("the journal %s is damaged", j.path).Then("check it with PRAGMA integrity_check, or restore it")
	case strings.Contains(failure.Error(), "no such table"), strings.Contains(failure.Error(), "no such column"):
		return problem.BadInput("%s is not a TRACE journal: it has no submissions table of the expected shape", j.path).Then("give the journal's SQLite file")
	}
	return problem.Unreachable("the journal %s failed: %s", j.path, text.Error(err)).Then("check its disk, then try again")
}
