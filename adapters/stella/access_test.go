package stella_test

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	sandbox "github.com/indoubt/indoubt/adapters/sandbox/stella"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/adapters/stella"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

func (f *fixture) summaryError() string {
	_, err := f.Summary(f.t.Context())
	return text.Error(err)
}

func TestGrants(t *testing.T) {
	f := newFixture(t)
	ids := f.insert(sandbox.Row{Status: "dead_letter"}, sandbox.Row{Status: "submitted"})
	role, dsn := f.role()
	f.Queue = f.open(stella.Config{DSN: dsn, Primary: "sigstore"})

	wantText(t, f.summaryError(), "GRANT USAGE ON SCHEMA attestor", role)
	f.exec("GRANT USAGE ON SCHEMA attestor TO " + role)
	wantText(t, f.summaryError(), "GRANT SELECT ON "+sandbox.Name, role)
	f.exec("GRANT SELECT ON QUEUE TO " + role)

	dead := f.load(ids[0])
	if offer := f.Offer(job.Readback, &dead); !offer.OursOnly || offer.Refusal != "" {
		t.Errorf("a read-only role should read back into our store alone: %+v", offer)
	}
	wantText(t, f.Offer(job.Requeue, &dead).Refusal, "GRANT UPDATE", role)
	wantText(t, f.Offer(job.ClearJob, &dead).Refusal, "GRANT DELETE", role)
	wantText(t, fmt.Sprint(f.Examine(t.Context())), "GRANT UPDATE", "GRANT DELETE")
	wantText(t, fmt.Sprint(f.summary().Notices), "read-only")

	f.exec("GRANT DELETE ON QUEUE TO " + role)
	if got := f.apply(job.Purge, job.Change{Job: f.load(ids[1])})[0]; got.Result != job.Applied {
		t.Errorf("DELETE alone should do for a purge: %+v", got)
	}

	f.exec("GRANT UPDATE ON QUEUE TO " + role)
	dead = f.load(ids[0])
	f.exec("REVOKE UPDATE ON QUEUE FROM " + role)
	got := f.apply(job.Requeue, job.Change{Job: dead})[0]
	if wantText(t, got.Note, "GRANT UPDATE"); got.Result != job.Refused {
		t.Errorf("a grant revoked after the preview gave %+v", got)
	}

	f.exec("ALTER TABLE QUEUE ENABLE ROW LEVEL SECURITY")
	wantText(t, warnings(f.summary()), "Row security")
}

func TestReadOnlySession(t *testing.T) {
	f := newFixture(t)
	id := f.insert(sandbox.Row{Status: "dead_letter"})[0]
	f.Queue = f.open(stella.Config{DSN: editDSN(t, f.dsn, func(u *url.URL) {
		u.RawQuery = strings.TrimPrefix(u.RawQuery+"&default_transaction_read_only=on", "&")
	})})
	j := f.load(id)
	wantText(t, f.Offer(job.Requeue, &j).Refusal, "session is read-only")
}

func editDSN(t *testing.T, dsn string, edit func(*url.URL)) string {
	address, err := url.Parse(dsn)
	must(t, err)
	edit(address)
	return address.String()
}

func TestWrongDatabase(t *testing.T) {
	f := newFixture(t)
	f.exec("ALTER TABLE QUEUE RENAME rekor_index TO rekor_log_index")
	wantText(t, fmt.Sprint(f.Examine(t.Context())), "not laid out", "rekor_index")
	for dsn, want := range map[string]string{
		adaptertest.Postgres(t): "has no table " + sandbox.Name,
		editDSN(t, f.dsn, func(u *url.URL) { u.Path = "/absent" }):                              `"absent" does not exist`,
		editDSN(t, f.dsn, func(u *url.URL) { u.User = url.UserPassword("nobody", "hunter22") }): "refused the login",
	} {
		f.Queue = f.open(stella.Config{DSN: dsn})
		wantText(t, f.summaryError(), want)
		if checks := f.Examine(t.Context()); checks[0].Status != job.Failed || checks[0].Fix == "" {
			t.Errorf("got %+v", checks)
		}
	}
}

func TestBadConfiguration(t *testing.T) {
	const dsn = "postgres://127.0.0.1/attestor"
	file := func(content string) setting.Path {
		path := filepath.Join(t.TempDir(), "clé.pem")
		must(t, os.WriteFile(path, []byte(content), 0o600))
		return setting.Path(path)
	}
	for want, config := range map[string]stella.Config{
		"dsn is missing": {},
		"not a valid":    {DSN: "postgres://bob:hunter22@127.0.0.1:port/attestor"},
		".NET":           {DSN: "Host=127.0.0.1;Username=bob;Password=hunter22"},
		"retention_days": {DSN: dsn, RetentionDays: new(-1)},
		"cannot read":    {DSN: dsn, Verifier: file("") + ".absent"},
		"not a PEM":      {DSN: dsn, Verifier: file("{}")},
		"private key":    {DSN: dsn, Verifier: file("-----BEGIN EC PRIVATE KEY-----\r\n")},
	} {
		_, err := stella.Open(queueName, config, &adaptertest.Marks{})
		if err == nil || problem.KindOf(err) != problem.KindBadInput || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter22") {
			t.Errorf("want %q and no password, got %v", want, err)
		}
	}
}

func TestLostConnectionRecovers(t *testing.T) {
	cluster := adaptertest.Cluster(t)
	f := newFixtureAt(t, cluster.DSN)
	dead := f.load(f.insert(sandbox.Row{Status: "dead_letter"})[0])
	f.exec("CHECKPOINT")
	must(t, cluster.Stop())
	if _, err := f.Summary(t.Context()); err == nil || problem.KindOf(err) != problem.KindUnreachable {
		t.Errorf("a stopped server gave %v", err)
	}
	if got := f.apply(job.Requeue, job.Change{Job: dead})[0]; got.Result == job.Applied || !got.Unreachable {
		t.Errorf("a write to a stopped server gave %+v", got)
	}
	must(t, cluster.Resume())
	eventually(t, func() bool { return f.summaryError() == "" })
	if held := f.summary().Count(job.Held); held != 1 {
		t.Errorf("%d held after the restart", held)
	}
}

func TestSandboxLeavesAnExistingTableAlone(t *testing.T) {
	f := newFixture(t)
	f.insert(sandbox.Row{})
	if _, err := sandbox.Create(t.Context(), f.dsn); !errors.Is(err, sandbox.ErrExists) || f.summary().Count(job.Queued) != 1 {
		t.Errorf("got %v", err)
	}
}
