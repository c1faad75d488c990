package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

const (
	connectTimeout = 5 * time.Second
	// clockLife is how long a reading of the server's clock is relied on.
	clockLife = 10 * time.Second
	// relisten is the wait before a lost LISTEN connection is made again.
	relisten   = time.Second
	dueChannel = "indoubt_due"
)

// sessionSettings hold for each of our connections.
const sessionSettings = `
SET search_path = indoubt;
SET default_transaction_isolation = 'read committed';
-- A worker that is stopped in a transaction loses its locks.
SET idle_in_transaction_session_timeout = '15s';
-- A write-ahead that is not durable is none.
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
-- A queue outruns its statistics, and every statement here is written for a known index.
SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off; SET jit = off;
`

// postgres is the schema "indoubt" of a database.
type postgres struct {
	pool     *pgxpool.Pool
	location string
	reading  atomic.Pointer[clockReading]

	life      context.Context // ends with the store
	end       context.CancelFunc
	listeners sync.WaitGroup
}

// clockReading is the server's time at a moment of our monotonic clock.
type clockReading struct{ server, local time.Time }

func openPostgres(ctx context.Context, o Options) (database, error) {
	config, err := pgxpool.ParseConfig(strings.TrimSpace(o.DSN))
	if err != nil {
		// The parser's own words may quote the password.
		return nil, problem.BadInput("the store's PostgreSQL address, or a file that it names, cannot be read").
			Then("write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded")
	}
	server := config.ConnConfig
	text.Secret(server.Password)
	if server.ConnectTimeout == 0 {
		server.ConnectTimeout = connectTimeout
	}
	if server.RuntimeParams["application_name"] == "" {
		server.RuntimeParams["application_name"] = "indoubt"
	}
	if !strings.Contains(o.DSN, "pool_max_conns") {
		config.MaxConns = 8
	}
	settings := sessionSettings
	if o.ReadOnly {
		settings += "SET default_transaction_read_only = on;"
	}
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error { return conn.PgConn().Exec(ctx, settings).Close() }
	db := &postgres{location: text.Line(server.Database + " on " + net.JoinHostPort(server.Host, strconv.Itoa(int(server.Port))))}
	db.life, db.end = context.WithCancel(context.WithoutCancel(ctx))
	if db.pool, err = pgxpool.NewWithConfig(db.life, config); err != nil {
		db.end()
		return nil, problem.BadInput("the store %s: %s", db, text.Error(err))
	}
	return db, nil
}

func (db *postgres) String() string { return db.location }

func (db *postgres) dialect() string { return "postgres" }

func (db *postgres) absent() bool { return false }

func (db *postgres) close() error {
	db.end()
	db.listeners.Wait()
	db.pool.Close()
	return nil
}

// now relies on Open having run something, and so read the clock.
func (db *postgres) now() time.Time {
	reading := db.reading.Load()
	return reading.server.Add(time.Since(reading.local))
}

func (db *postgres) followClock(tx session) error {
	last := db.reading.Load()
	if last != nil && time.Since(last.local) < clockLife {
		return nil
	}
	asked := time.Now()
	micros, err := number(tx, "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint")
	if err != nil {
		return err
	}
	answered := time.Now()
	trip := answered.Sub(asked)
	server := time.UnixMicro(micros).Add(trip / 2)
	if last != nil {
		// A difference that the round trip can explain is no reason to make the clock jump.
		if expected := last.server.Add(answered.Sub(last.local)); server.Sub(expected).Abs() <= trip/2 {
			server = expected
		}
	}
	db.reading.Store(&clockReading{server, answered})
	return nil
}

var begin = map[mode]string{snapshot: "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", write: "BEGIN"}

func (db *postgres) run(ctx context.Context, m mode, work func(session) error) error {
	err := db.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		tx := &postgresConn{db: db, ctx: ctx, conn: conn.Conn().PgConn()}
		if err := db.followClock(tx); err != nil {
			return err
		}
		if m == peek {
			return work(tx)
		}
		if err := tx.script(begin[m]); err != nil {
			return err
		}
		if err := work(tx); err != nil {
			_ = tx.script("ROLLBACK") // if it fails, the pool drops the connection, to the same end
			return err
		}
		return tx.script("COMMIT")
	})
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case db.life.Err() != nil:
		return port.ErrClosed
	}
	return db.explain(err)
}

func (db *postgres) create(ctx context.Context, work func(session) error) error {
	return db.run(ctx, write, func(tx session) error {
		if err := tx.lock(lockFormat); err != nil {
			return err
		}
		// IF NOT EXISTS would demand the right to create schemas even of someone who was given this one.
		schemas, err := number(tx, "SELECT count(*) FROM pg_namespace WHERE nspname = 'indoubt'")
		if err == nil && schemas == 0 {
			err = tx.script("CREATE SCHEMA indoubt")
		}
		if err != nil {
			return err
		}
		return work(tx)
	})
}

func (db *postgres) listen(ctx context.Context, hint func()) {
	ctx, cancel := context.WithCancel(ctx)
	detach := context.AfterFunc(db.life, cancel)
	db.listeners.Go(func() {
		defer detach()
		for ctx.Err() == nil {
			db.listenUntilLost(ctx, hint)
			select {
			case <-ctx.Done():
			case <-time.After(relisten):
			}
		}
	})
}

// listenUntilLost reports no error: callers poll too, and meet the same one there.
func (db *postgres) listenUntilLost(ctx context.Context, hint func()) {
	conn, err := pgx.ConnectConfig(ctx, db.pool.Config().ConnConfig)
	if err != nil {
		return
	}
	defer conn.Close(ctx)
	for _, err = conn.Exec(ctx, "LISTEN "+dueChannel); err == nil; _, err = conn.WaitForNotification(ctx) {
		hint() // the first time, for whatever was missed
	}
}

// explain gives an error of the driver's its cause and a next step.
func (db *postgres) explain(err error) error {
	if said, ok := errors.AsType[*pgconn.PgError](err); ok {
		return db.explainCode(said.Code, text.Safe(said.Message))
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return db.down(text.Error(failure.Err)) // around it, the driver repeats the address for each try
	}
	_, unconnected := errors.AsType[*pgconn.ConnectError](err)
	switch {
	case unconnected && errors.Is(err, context.DeadlineExceeded):
		return db.down("it did not answer in time")
	case unconnected:
		return db.down(text.Error(errors.Unwrap(err)))
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF), errors.Is(err, pgconn.ErrConnClosed):
		return db.down("the connection was lost")
	}
	return err
}

func (db *postgres) down(cause string) error {
	db.pool.Reset() // the other connections are most likely dead too
	return problem.Unreachable("the store %s cannot be reached: %s", db, cause).Then("check that PostgreSQL is running and that the address is right")
}

func (db *postgres) explainCode(code, message string) error {
	cause := fmt.Sprintf("the store %s: %s", db, message)
	switch class := code[:min(len(code), 2)]; {
	case code == "23505", class == "40":
		return errRaced
	case code == "53100":
		return problem.Unreachable("the disk that holds the store %s is full", db).Then("free some space, and try again")
	case class == "08", class == "53", class == "57", class == "58", code == "25P03":
		return db.down(message)
	case code == "25006":
		db.pool.Reset() // after a failover, the same name may lead to the new primary
		return problem.Unreachable("%s", cause).Then("connect to the primary server, or use --read-only")
	case class == "28":
		return problem.BadInput("%s", cause).Then("check the user and password in the store's address")
	case code == "3D000":
		return problem.BadInput("%s", cause).Then("create the database, or correct the store's address")
	case code == "42501":
		return problem.BadInput("%s", cause).Then("grant this user CREATE on the database to make the store, or rights on the tables of the schema indoubt to use it")
	case code == "42P01":
		return problem.BadInput("%s", cause).Then("grant this user USAGE on the schema indoubt; if that was dropped, start again")
	case class == "22", class == "54":
		return problem.BadInput("%s", cause)
	case class == "XX":
		return damaged(db, message)
	}
	return problem.Refused("%s", cause)
}
