// Package stella attaches the Rekor submission queue of a Stella Ops Attestor, beside
// its live worker. It runs no DDL, and holds no lock or transaction between statements.
package stella

import (
	"context"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// Kind names this queue in the configuration.
const Kind = "stella"

const (
	table = "attestor.rekor_submission_queue"

	defaultRetentionDays = 30
	maxRetentionDays     = 36500
	defaultOverdue       = 5 * time.Minute

	maxConnections = 4
	connectTimeout = 5 * time.Second
	// A call that needs only an index has quickTimeout; one that may scan the table, scanTimeout.
	quickTimeout = 15 * time.Second
	scanTimeout  = 2 * time.Minute
)

// Config is a queue's section of the configuration.
type Config struct {
	DSN string `toml:"dsn"`
	// Primary and Mirror name the targets behind a row's backend.
	Primary string `toml:"primary"`
	Mirror  string `toml:"mirror"`
	// Verifier is the key or certificate that Stella submits with. It lets a readback predict the entry.
	Verifier setting.Path `toml:"verifier"`
	// RetentionDays is Stella's own DeadLetterRetentionDays, where 0 keeps dead letters for good.
	RetentionDays *int `toml:"retention_days"`
	// Overdue is how long a row may be submitting before it counts as held.
	Overdue setting.Duration `toml:"overdue"`
}

// Queue is one attached table.
type Queue struct {
	name      string
	targets   map[string]string // by backend
	verifier  string
	retention time.Duration
	overdue   time.Duration

	pool   *pgxpool.Pool
	marks  markReader
	access atomic.Pointer[access] // as of the latest read

	overview overview

	// Counts run in the background, until Close.
	lifetime   context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
}

var _ interface {
	port.Queue
	port.Writer
	port.Examiner
} = (*Queue)(nil)

// Open checks the configuration. It connects only when the queue is first read.
func Open(name string, c Config, marks port.Marks) (*Queue, error) {
	days := defaultRetentionDays
	if c.RetentionDays != nil {
		days = *c.RetentionDays
	}
	if days < 0 || days > maxRetentionDays {
		return nil, problem.BadInput("retention_days must be from 0 to %d", maxRetentionDays).Then("use 0 if Stella keeps dead letters for good")
	}
	verifier, err := readVerifier(c.Verifier)
	if err != nil {
		return nil, err
	}
	pool, err := newPool(c.DSN)
	if err != nil {
		return nil, err
	}
	q := &Queue{
		name:      name,
		targets:   map[string]string{backendPrimary: c.Primary, backendMirror: c.Mirror},
		verifier:  verifier,
		retention: time.Duration(days) * 24 * time.Hour,
		overdue:   c.Overdue.Or(defaultOverdue),
		pool:      pool,
		marks:     markReader{queue: name, source: marks},
	}
	q.access.Store(&access{update: true, delete: true})
	q.lifetime, q.stop = context.WithCancel(context.Background())
	return q, nil
}

// Close ends background counts and drops the connections.
func (q *Queue) Close() error {
	q.stop()
	q.overview.Lock() // so that no Summary starts another count
	defer q.overview.Unlock()
	q.background.Wait()
	q.pool.Close()
	return nil
}

func readVerifier(path setting.Path) (string, error) {
	if path == "" {
		return "", nil
	}
	file, err := path.ReadText()
	if err != nil {
		return "", err
	}
	switch pem := string(file); {
	case strings.Contains(pem, "PRIVATE KEY-----"):
		return "", problem.BadInput("the verifier %s holds a private key", path).Then("give its public key or certificate")
	case !strings.Contains(pem, "-----BEGIN "):
		return "", problem.BadInput("the verifier %s is not a PEM file", path).Then("give the public key or certificate that Stella submits with")
	default:
		return pem, nil
	}
}

var dotNetDSN = regexp.MustCompile(`(?i)^(host|server|database|username|user id)=\S*;`)

func newPool(dsn string) (*pgxpool.Pool, error) {
	const example = "write it like postgres://user:password@host:5432/database"
	dsn = strings.TrimSpace(dsn)
	if dsn == "" {
		return nil, problem.BadInput("the dsn is missing").Then(example)
	}
	if dotNetDSN.MatchString(dsn) {
		return nil, problem.BadInput("the dsn is a .NET connection string").Then(example)
	}
	config, err := pgxpool.ParseConfig(dsn)
	if err != nil {
		// The parser's own message quotes the string, and can miss a password in a malformed one.
		return nil, problem.BadInput("the dsn is not a valid PostgreSQL connection string, or names a file that cannot be read").Then(example)
	}
	text.Secret(config.ConnConfig.Password)
	config.MaxConns = maxConnections
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = connectTimeout
	}
	if config.ConnConfig.RuntimeParams["application_name"] == "" {
		config.ConnConfig.RuntimeParams["application_name"] = "indoubt"
	}
	// Unnamed statements are planned with their arguments, so that long lists of
	// ids are hashed, and they leave nothing behind in a pooled session.
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	return pgxpool.NewWithConfig(context.Background(), config)
}
