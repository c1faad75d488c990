package stella

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// access is what the database lets our role do to the table.
type access struct {
	role           string
	update, delete bool
	readOnly       bool // a standby, or a session that is read-only by default
	rowSecurity    bool
}

// learnAccess runs before each read, so that offers follow grants as they change.
func (q *Queue) learnAccess(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, quickTimeout)
	defer cancel()
	var a access
	err := q.pool.QueryRow(ctx, `
		SELECT current_user, has_any_column_privilege($1::text, 'UPDATE'), has_table_privilege($1::text, 'DELETE'),
		       current_setting('transaction_read_only')::boolean, row_security_active($1::text)`, table).
		Scan(&a.role, &a.update, &a.delete, &a.readOnly, &a.rowSecurity)
	if err != nil {
		return q.explain(err, "SELECT")
	}
	q.access.Store(&a)
	return nil
}

// The grants that writes need.
const (
	grantUpdate = "UPDATE"
	grantDelete = "DELETE"
)

// lacks says why a write that needs the grant cannot be made, or returns "".
func (a *access) lacks(grant string) string {
	switch {
	case grant == grantUpdate && !a.update, grant == grantDelete && !a.delete:
		return fmt.Sprintf("The database role is read-only: it lacks %s. Run: %s", grant, grantStatement(grant, a.role))
	case a.readOnly:
		return "The database session is read-only. Connect to the primary, with a role that may write."
	}
	return ""
}

func grantStatement(grant, role string) string {
	return fmt.Sprintf("GRANT %s ON %s TO %s", grant, table, pgx.Identifier{role}.Sanitize())
}

// explain turns a driver's error from a statement that needs the grant into a cause and a next step.
func (q *Queue) explain(err error, grant string) error {
	config := q.pool.Config().ConnConfig
	server := net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port)))
	refusal, answered := errors.AsType[*pgconn.PgError](err)
	switch {
	case errors.Is(err, context.Canceled):
		return context.Canceled
	case !answered:
		return problem.Unreachable("cannot reach PostgreSQL at %s: %s", server, networkCause(err)).Then("check the dsn, and that the server is up")
	}
	said := text.Safe(refusal.Message)
	switch code := refusal.Code; {
	case strings.HasPrefix(code, "28"):
		return problem.Unreachable("PostgreSQL at %s refused the login: %s", server, said).Then("check the user and password in the dsn")
	case code == "3D000":
		return problem.Unreachable("PostgreSQL at %s says: %s", server, said).Then("name the Attestor's database in the dsn")
	case code == "3F000", code == "42P01":
		return problem.BadInput("database %q has no table %s", config.Database, table).Then("name the Attestor's database in the dsn")
	case code == "42703", code == "42883", code == "42804":
		return problem.BadInput("%s is not laid out as Stella's queue: %s", table, said).Then("compare it with the columns in the manual")
	case code == "42501" && strings.Contains(said, "schema"):
		return problem.Refused("%s", said).Then("run: GRANT USAGE ON SCHEMA attestor TO %s", pgx.Identifier{config.User}.Sanitize())
	case code == "42501":
		return problem.Refused("%s", said).Then("run: %s", grantStatement(grant, config.User))
	}
	return problem.Unreachable("PostgreSQL at %s says: %s", server, said).Then("try again, and see the server's log")
}

func networkCause(err error) string {
	if pgconn.Timeout(err) || errors.Is(err, context.DeadlineExceeded) {
		return "timed out"
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	return text.Error(err)
}

const rowSecurityWarning = "Row security is on for this role, so some rows may be hidden."

// Examine checks that the table can be read, what may be written, and that readback has a target.
func (q *Queue) Examine(ctx context.Context) []job.Check {
	if err := q.probe(ctx); err != nil {
		return []job.Check{job.FailedCheck("read the table", err)}
	}
	a := q.access.Load()
	check := func(name, fix string) job.Check {
		if fix != "" {
			return job.Check{Name: name, Status: job.Warning, Fix: fix}
		}
		return job.Check{Name: name, Status: job.Passed}
	}
	checks := []job.Check{
		{Name: "read the table", Status: job.Passed, Detail: table + " as " + a.role},
		check("requeue and write back", a.lacks(grantUpdate)),
		check("purge and clear", a.lacks(grantDelete)),
	}
	if a.rowSecurity {
		checks = append(checks, check("see every row", rowSecurityWarning+" Use a role with BYPASSRLS."))
	}
	if q.targets[backendPrimary] == "" {
		checks = append(checks, check("read back", "Set primary to the name of a rekor target; until then no row can be checked."))
	}
	return checks
}

func (q *Queue) probe(ctx context.Context) error {
	if err := q.learnAccess(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, quickTimeout)
	defer cancel()
	if _, err := q.pool.Exec(ctx, "SELECT "+q.columns()+", dsse_payload FROM "+table+" LIMIT 0"); err != nil {
		return q.explain(err, "SELECT")
	}
	return nil
}
