package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

const (
	// lockWait is how long a writer waits for another process.
	lockWait = 10 * time.Second
	lockPoll = time.Millisecond
	// SQLite keeps no queue of writers, so a process that has written without a break
	// for busyStretch stands back for long enough that a waiting one gets in.
	busyStretch = 250 * time.Millisecond
	standBack   = 3 * lockPoll

	maxReaders = 4
)

// sqlite is a file in WAL mode, with one connection that writes and a few that read; or one connection to memory.
type sqlite struct {
	path             string // empty for memory
	readOnly         bool
	clock            func() time.Time
	writers, readers connPool
	closing          sync.Once
	closeErr         error

	// These belong to whoever holds the writing connection.
	busySince, lastWrite time.Time
}

// connPool holds idle connections, and a nil for each that has yet to be opened. It is closed with the store.
type connPool chan *sqliteConn

func newConnPool(size int) connPool {
	pool := make(connPool, size)
	for range size {
		pool <- nil
	}
	return pool
}

func openSQLite(o Options) (database, error) {
	db := &sqlite{readOnly: o.ReadOnly, clock: o.Clock, writers: newConnPool(1)}
	if db.clock == nil {
		db.clock = time.Now
	}
	if o.Memory {
		db.readers = db.writers
		return db, nil
	}
	db.readers = newConnPool(maxReaders)
	var err error
	if db.path, err = filepath.Abs(o.Path); err != nil {
		return nil, err
	}
	if info, err := os.Stat(db.path); err == nil && !info.Mode().IsRegular() {
		return nil, problem.BadInput("the store %s is not a file", db).Then("name a file, such as indoubt.db in that folder")
	}
	if !o.ReadOnly && db.absent() {
		if err := createPrivate(db.path); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, problem.BadInput("the store cannot be made: %w", err).Then("set INDOUBT_HOME to a folder that you can write to")
		}
	}
	return db, nil
}

// createPrivate makes an empty file that only its owner can read. SQLite gives its side files the same mode.
func createPrivate(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

func (db *sqlite) String() string {
	if db.path == "" {
		return "in memory"
	}
	return db.path
}

func (db *sqlite) dialect() string { return "sqlite" }

func (db *sqlite) now() time.Time { return db.clock() }

func (db *sqlite) listen(context.Context, func()) {}

func (db *sqlite) absent() bool {
	_, err := os.Stat(db.path)
	return db.path != "" && err != nil && !errors.Is(err, fs.ErrPermission)
}

func (db *sqlite) location(writing bool) string {
	if db.path == "" {
		return ":memory:"
	}
	settings := url.Values{"mode": {"rw"}, "_pragma": {
		fmt.Sprintf("busy_timeout(%d)", lockWait.Milliseconds()), "synchronous(FULL)", "fullfsync(1)", "journal_size_limit(67108864)",
	}}
	if db.readOnly {
		settings.Set("mode", "ro")
	}
	if writing {
		settings["_pragma"] = append(settings["_pragma"], "page_size(8192)", "cache_size(-32768)", "wal_autocheckpoint(6144)")
	}
	return (&url.URL{Scheme: "file", Path: db.path, RawQuery: settings.Encode()}).String()
}

// with lends work a connection, outside any transaction.
func (db *sqlite) with(ctx context.Context, pool connPool, work func(*sqliteConn) error) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	var conn *sqliteConn
	select {
	case <-ctx.Done():
		return ctx.Err()
	case idle, open := <-pool:
		if !open {
			return port.ErrClosed
		}
		conn = idle
	}
	defer func() { pool <- conn }()
	if conn == nil {
		if conn, err = dialSQLite(db, pool == db.writers); err != nil {
			return db.explain(err)
		}
	}
	conn.ctx = ctx
	return db.explain(work(conn))
}

func (db *sqlite) run(ctx context.Context, m mode, work func(session) error) error {
	if m != write {
		return db.with(ctx, db.readers, func(c *sqliteConn) error {
			if err := c.exec("BEGIN"); err != nil {
				return err
			}
			return c.complete(work)
		})
	}
	return db.with(ctx, db.writers, func(c *sqliteConn) error {
		if db.path != "" {
			if err := c.useWAL(); err != nil {
				return err
			}
			db.takeTurns()
			defer func() { db.lastWrite = time.Now() }()
		}
		if err := c.whenUnlocked("BEGIN IMMEDIATE"); err != nil {
			return err
		}
		return c.complete(work)
	})
}

func (db *sqlite) takeTurns() {
	if idle := time.Since(db.lastWrite); idle < standBack {
		if time.Since(db.busySince) < busyStretch {
			return
		}
		time.Sleep(standBack - idle)
	}
	db.busySince = time.Now()
}

func (db *sqlite) create(ctx context.Context, work func(session) error) error {
	return db.run(ctx, write, work)
}

func (db *sqlite) close() error {
	db.closing.Do(func() {
		if db.path != "" {
			db.closeErr = db.readers.close()
		}
		db.closeErr = errors.Join(db.closeErr, db.writers.close())
	})
	return db.closeErr
}

func (pool connPool) close() (err error) {
	for range cap(pool) {
		if conn := <-pool; conn != nil {
			err = errors.Join(err, conn.close())
		}
	}
	close(pool)
	return err
}
