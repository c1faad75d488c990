// Package store is our own database, on SQLite or PostgreSQL. The two share every statement
// and rule; only the files named after them know a driver or a dialect.
package store

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

// Options says which store to open. Exactly one of Path, DSN and Memory is set.
type Options struct {
	Path   string // an SQLite file, which is made with its folder if it is missing
	DSN    string // a PostgreSQL URL, or keyword=value pairs
	Memory bool   // an SQLite store that ends with Close
	// ReadOnly refuses every write and creates nothing. A missing store reads as empty until it appears.
	ReadOnly bool
	// Clock replaces the system's clock, for SQLite only.
	Clock func() time.Time
}

// Store is a port.Store and a port.Examiner.
type Store struct {
	db       database
	readOnly bool
	// standIn is an empty store, read in place of a read-only one until that is known to exist.
	standIn database
	exists  atomic.Bool

	marks   markCache
	places  places
	waiters sync.Map // of chan struct{}
}

var (
	_ port.Store    = (*Store)(nil)
	_ port.Examiner = (*Store)(nil)
)

// Open connects to a store and, unless it is read-only, brings its format up to date.
func Open(ctx context.Context, o Options) (*Store, error) {
	db, err := connect(ctx, o)
	if err != nil {
		return nil, err
	}
	s := &Store{db: db, readOnly: o.ReadOnly}
	if err := s.prepare(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func connect(ctx context.Context, o Options) (database, error) {
	switch {
	case o.DSN != "" && o.Path == "" && !o.Memory && o.Clock == nil:
		return openPostgres(ctx, o)
	case o.DSN == "" && o.Memory == (o.Path == ""):
		return openSQLite(o)
	}
	return nil, problem.BadInput("a store is either an SQLite file or a PostgreSQL database, which keeps its own clock")
}

func (s *Store) prepare(ctx context.Context) (err error) {
	if !s.readOnly {
		s.exists.Store(true)
		return migrate(ctx, s.db)
	}
	if err := s.lookForStore(ctx); err != nil || s.exists.Load() {
		return err
	}
	if s.standIn, err = openSQLite(Options{Memory: true}); err != nil {
		return err
	}
	return migrate(ctx, s.standIn)
}

func (s *Store) lookForStore(ctx context.Context) error {
	if s.exists.Load() || s.db.absent() {
		return nil
	}
	format, err := storedFormat(ctx, s.db)
	switch {
	case err != nil || format == 0:
		return err
	case format < Format:
		return problem.Refused("the store %s has format %d, and this version reads format %d", s.db, format, Format).
			Then("run any command once without --read-only to upgrade it")
	}
	s.exists.Store(true)
	return nil
}

// Close ends the store's connections, once the calls in progress have returned.
func (s *Store) Close() error {
	if s.standIn != nil {
		return errors.Join(s.standIn.close(), s.db.close())
	}
	return s.db.close()
}

// String says where the store is. It holds no secret.
func (s *Store) String() string { return s.db.String() }

// Now implements port.Store.
func (s *Store) Now() time.Time { return timeAt(s.db.now().UnixMilli()) }

func (s *Store) read(ctx context.Context, m mode, work func(session) error) error {
	if err := s.lookForStore(ctx); err != nil {
		return err
	}
	if !s.exists.Load() {
		return s.standIn.run(ctx, m, work)
	}
	return s.db.run(ctx, m, work)
}

// Writable returns why every write would be refused, or nil: the store is read-only, moved, or of a newer format.
func (s *Store) Writable(ctx context.Context) error {
	return s.write(ctx, func(*writer) error { return nil })
}

var errReadOnly = problem.Refused("the store is open read-only").Then("run again without --read-only")

// maxRaces bounds the retries of a write. Each lost race is another writer's progress.
const maxRaces = 50

// write runs work in a transaction, and again from the start whenever that loses a race.
func (s *Store) write(ctx context.Context, work func(*writer) error) error {
	if s.readOnly {
		return errReadOnly
	}
	for races := range maxRaces {
		w := writer{places: &s.places, stamp: rand.Int64(), raced: races > 0}
		err := s.db.run(ctx, write, func(tx session) error {
			if err := checkWritable(tx, s.db); err != nil {
				return err
			}
			w.session, w.now = tx, s.Now()
			if err := work(&w); err != nil {
				return err
			}
			return w.finish()
		})
		if err == nil && w.becameDue {
			s.wakeAll()
		}
		if !errors.Is(err, errRaced) {
			return err
		}
	}
	return problem.Unreachable("a write to the store %s keeps colliding with others", s.db).Then("try again")
}

// writer is one try at a write transaction.
type writer struct {
	session
	places    *places
	stamp     int64
	now       time.Time
	raced     bool // an earlier try lost a race
	tallies   tallies
	becameDue bool
	scratch   []byte // see keep
}

func (w *writer) finish() error {
	if err := w.tallies.save(w); err != nil || !w.becameDue {
		return err
	}
	return w.notify()
}

// Wakeups implements port.Store.
func (s *Store) Wakeups(ctx context.Context) <-chan struct{} {
	waiter := make(chan struct{}, 1)
	s.waiters.Store(waiter, nil)
	context.AfterFunc(ctx, func() { s.waiters.Delete(waiter) })
	s.db.listen(ctx, func() { wake(waiter) })
	return waiter
}

func (s *Store) wakeAll() {
	for waiter := range s.waiters.Range {
		wake(waiter.(chan struct{}))
	}
}

func wake(waiter chan struct{}) {
	select {
	case waiter <- struct{}{}:
	default:
	}
}
