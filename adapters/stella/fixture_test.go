package stella_test

import (
	"context"
	"crypto/rand"
	"net/url"
	"strings"
	"testing"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	sandbox "github.com/indoubt/indoubt/adapters/sandbox/stella"
	"github.com/indoubt/indoubt/adapters/stella"
	"github.com/indoubt/indoubt/core/job"
)

const queueName = "attestor"

// fixture is a fresh table, attached as its owner.
type fixture struct {
	*stella.Queue
	t     *testing.T
	dsn   string
	table *sandbox.Table
	marks *adaptertest.Marks
}

func newFixture(t *testing.T) *fixture { return newFixtureAt(t, adaptertest.Postgres(t)) }

func newFixtureAt(t *testing.T, dsn string) *fixture {
	t.Helper()
	table, err := sandbox.Create(t.Context(), dsn)
	must(t, err)
	t.Cleanup(table.Close)
	f := &fixture{t: t, dsn: dsn, table: table, marks: &adaptertest.Marks{}}
	f.Queue = f.open(stella.Config{DSN: dsn, Primary: "sigstore"})
	return f
}

func (f *fixture) open(c stella.Config) *stella.Queue {
	f.t.Helper()
	q, err := stella.Open(queueName, c, f.marks)
	must(f.t, err)
	f.t.Cleanup(func() { q.Close() })
	return q
}

func (f *fixture) insert(rows ...sandbox.Row) (ids []job.ID) {
	f.t.Helper()
	inserted, err := f.table.Insert(f.t.Context(), rows...)
	must(f.t, err)
	for _, id := range inserted {
		ids = append(ids, job.ID(id))
	}
	return ids
}

// exec runs SQL in which QUEUE stands for the table.
func (f *fixture) exec(sql string, args ...any) {
	f.t.Helper()
	_, err := f.table.Pool.Exec(f.t.Context(), strings.ReplaceAll(sql, "QUEUE", sandbox.Name), args...)
	must(f.t, err)
}

// role makes a login with no grants, and returns its name and DSN.
func (f *fixture) role() (name, dsn string) {
	name = "role_" + strings.ToLower(rand.Text())
	f.exec("CREATE ROLE " + name + " LOGIN PASSWORD 'correct-horse'")
	f.t.Cleanup(func() {
		_, err := f.table.Pool.Exec(context.Background(), "DROP OWNED BY "+name+"; DROP ROLE "+name)
		must(f.t, err)
	})
	address, err := url.Parse(f.dsn)
	must(f.t, err)
	address.User = url.UserPassword(name, "correct-horse")
	return name, address.String()
}

func (f *fixture) load(id job.ID) job.Job {
	f.t.Helper()
	return adaptertest.Load(f.t, f, id)
}

func (f *fixture) summary() *job.Summary {
	f.t.Helper()
	summary, err := f.Summary(f.t.Context())
	must(f.t, err)
	return &summary
}

func (f *fixture) apply(a job.Action, changes ...job.Change) []job.Outcome {
	return f.Apply(f.t.Context(), job.Op{Action: a}, changes)
}

func landed(uuid, index string) *job.Verdict {
	return &job.Verdict{Conclusion: job.Landed, Outcome: job.OutcomeVerified, Locators: job.Fields{}.With("uuid", uuid).With("index", index)}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantText(tb testing.TB, got string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			tb.Errorf("%q does not say %q", got, part)
		}
	}
}
