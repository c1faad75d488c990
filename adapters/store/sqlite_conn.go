package store

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"regexp"
	"strings"
	"time"

	modernc "modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// applicationID marks a file as ours. The first migration sets it.
const applicationID = 0x696e6462

// maxStatements bounds a connection's prepared statements, since filters make new ones without end.
const maxStatements = 128

// sqliteConn is a session. It talks to the driver directly, since a statement runs once for every job.
type sqliteConn struct {
	db         *sqlite
	conn       driver.Conn
	statements map[string]sqliteStatement
	ctx        context.Context // that of the current call
	args       []driver.NamedValue
	inWAL      bool
}

type sqliteStatement interface {
	io.Closer
	driver.StmtExecContext
	driver.StmtQueryContext
}

func dialSQLite(db *sqlite, writing bool) (*sqliteConn, error) {
	conn, err := new(modernc.Driver).Open(db.location(writing))
	if err != nil {
		return nil, err
	}
	c := &sqliteConn{db: db, conn: conn, statements: map[string]sqliteStatement{}}
	if db.path != "" {
		// A read-only connection would have to create the side files if they were not kept.
		_, err = conn.(modernc.FileControl).FileControlPersistWAL("main", 1)
	}
	if err == nil && writing {
		err = c.script("PRAGMA busy_timeout = 0") // whenUnlocked does the waiting
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return c, nil
}

func (c *sqliteConn) close() error { return errors.Join(c.forgetStatements(), c.conn.Close()) }

func (c *sqliteConn) forgetStatements() (err error) {
	for _, statement := range c.statements {
		err = errors.Join(err, statement.Close())
	}
	clear(c.statements)
	return err
}

var rowLocks = regexp.MustCompile(` FOR UPDATE.*$`)

func (c *sqliteConn) prepare(sql string) (sqliteStatement, error) {
	if statement, ok := c.statements[sql]; ok {
		return statement, nil
	}
	if len(c.statements) == maxStatements {
		if err := c.forgetStatements(); err != nil {
			return nil, err
		}
	}
	statement, err := c.conn.Prepare(rowLocks.ReplaceAllString(sql, ""))
	if err != nil {
		return nil, err
	}
	c.statements[sql] = statement.(sqliteStatement)
	return c.statements[sql], nil
}

func (c *sqliteConn) bind(args tuple) []driver.NamedValue {
	c.args = c.args[:0]
	for i, arg := range args {
		if b, ok := arg.([]byte); ok && b == nil {
			arg = none // the driver would bind NULL
		}
		c.args = append(c.args, driver.NamedValue{Ordinal: i + 1, Value: arg})
	}
	return c.args
}

// complete runs work in the open transaction, and ends that.
func (c *sqliteConn) complete(work func(session) error) error {
	committed := false
	defer func() {
		if !committed {
			_ = c.exec("ROLLBACK") // fails if SQLite has rolled back by itself
		}
	}()
	if err := work(c); err != nil {
		return err
	}
	err := c.exec("COMMIT")
	committed = err == nil
	return err
}

// whenUnlocked runs a statement as soon as no other process writes.
// It polls more often than SQLite's own handler, which would miss the short gaps of a busy writer.
func (c *sqliteConn) whenUnlocked(sql string) error {
	for start := time.Now(); ; time.Sleep(lockPoll) {
		if err := c.exec(sql); codeOf(err) != sqlite3.SQLITE_BUSY || time.Since(start) > lockWait {
			return err
		}
		if err := c.ctx.Err(); err != nil {
			return err
		}
	}
}

// useWAL comes before the first write, when the file is known to be ours. A backup is not in that mode.
func (c *sqliteConn) useWAL() (err error) {
	if !c.inWAL {
		err = c.whenUnlocked("PRAGMA journal_mode = WAL")
		c.inWAL = err == nil
	}
	return err
}

func (c *sqliteConn) exec(sql string, args ...any) error { return change(c, sql, args) }

func (c *sqliteConn) script(sql string) error {
	_, err := c.conn.(driver.ExecerContext).ExecContext(context.Background(), sql, nil)
	return err
}

func (c *sqliteConn) query(sql string, args tuple, scan func(row)) error {
	return c.queryEach(sql, []tuple{args}, func(_ int, r row) { scan(r) })
}

func (c *sqliteConn) queryEach(sql string, args []tuple, scan func(int, row)) error {
	if len(args) == 0 {
		return nil
	}
	statement, err := c.prepare(sql)
	if err != nil {
		return err
	}
	// The driver starts a goroutine for each query that can be interrupted, so a long run stops only between two.
	const longRun = 32
	ctx := c.ctx
	if len(args) >= longRun {
		ctx = context.Background()
	}
	var values sqliteRow
	for i := range args {
		if err := c.ctx.Err(); err != nil {
			return err
		}
		rows, err := statement.QueryContext(ctx, c.bind(args[i]))
		if err != nil {
			return err
		}
		if values == nil {
			values = make(sqliteRow, len(rows.Columns()))
		}
		for err = rows.Next(values); err == nil; err = rows.Next(values) {
			scan(i, &values)
		}
		if closeErr := rows.Close(); errors.Is(err, io.EOF) {
			err = closeErr
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *sqliteConn) changeEach(sql string, args []tuple) ([]bool, error) {
	if len(args) == 0 {
		return nil, nil
	}
	statement, err := c.prepare(sql)
	if err != nil {
		return nil, err
	}
	changed := make([]bool, len(args))
	for i := range args {
		result, err := statement.ExecContext(context.Background(), c.bind(args[i]))
		if err != nil {
			return nil, err
		}
		count, err := result.RowsAffected()
		if err != nil {
			return nil, err
		}
		changed[i] = count > 0
	}
	return changed, nil
}

func (c *sqliteConn) insert(into table, rows []tuple) error {
	if len(rows) == 0 {
		return nil
	}
	return change(c, "INSERT INTO "+into.name+" ("+into.columns+") VALUES (?"+strings.Repeat(", ?", len(rows[0])-1)+")", rows...)
}

func (c *sqliteConn) lock(lockName) error { return nil }

func (c *sqliteConn) notify() error { return nil }

func (c *sqliteConn) nextSeq() (int64, error) {
	return number(c, "SELECT coalesce(max(seq), 0) + 1 FROM subjects")
}

func (c *sqliteConn) initialised() (bool, error) {
	id, err := number(c, "PRAGMA application_id")
	if err != nil || id == applicationID {
		return err == nil, err
	}
	tables, err := number(c, "SELECT count(*) FROM sqlite_schema")
	if id != 0 || tables > 0 {
		return false, foreign(c.db.path)
	}
	return false, err
}

// sqliteRow gives the zero value for a column that someone has filled with the wrong type.
type sqliteRow []driver.Value

func (r *sqliteRow) int(column int) int64 {
	n, _ := (*r)[column].(int64)
	return n
}

func (r *sqliteRow) text(column int) string {
	if b, ok := (*r)[column].([]byte); ok {
		return string(b)
	}
	s, _ := (*r)[column].(string)
	return s
}

func (r *sqliteRow) bytes(column int) []byte {
	if b, ok := (*r)[column].([]byte); ok && b != nil {
		return b
	}
	return []byte(r.text(column))
}

// codeOf returns SQLite's primary result code, or zero for any other error.
func codeOf(err error) int {
	if e, ok := errors.AsType[*modernc.Error](err); ok {
		return e.Code() & 0xff
	}
	return 0
}

// explain gives an error of SQLite's its cause and a next step.
func (db *sqlite) explain(err error) error {
	switch codeOf(err) {
	case 0:
		return err
	case sqlite3.SQLITE_CONSTRAINT:
		return errRaced
	case sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED:
		return problem.Unreachable("the store %s has been locked by another process for %s", db, lockWait).
			Then("end the sqlite3 shell or stopped process that holds it, and try again")
	case sqlite3.SQLITE_NOTADB:
		return foreign(db.path)
	case sqlite3.SQLITE_CORRUPT:
		return damaged(db, "SQLite finds the file malformed")
	case sqlite3.SQLITE_FULL:
		return problem.Unreachable("the disk that holds the store %s is full", db).Then("free some space, and try again")
	case sqlite3.SQLITE_IOERR:
		return problem.Unreachable("the store %s cannot be read or written: %s", db, text.Error(err)).
			Then("check that its disk is not full, over a quota or failing")
	case sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM:
		return problem.BadInput("the store %s cannot be opened for this: %s", db, text.Error(err)).
			Then("run as the user who owns the file and its folder")
	}
	return problem.Refused("the store %s failed: %s", db, text.Error(err))
}
