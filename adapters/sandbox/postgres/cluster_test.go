package postgres_test

import (
	"errors"
	"os"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/sandbox/postgres"
)

func TestClusterKeepsItsDataUntilClosed(t *testing.T) {
	cluster, err := postgres.Start(postgres.Options{})
	if errors.Is(err, postgres.ErrNotInstalled) {
		adaptertest.Unavailable(t, "%v", err)
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(err)
	dsn, _, err := cluster.Database(t.Context())
	must(err)

	must(cluster.Stop())
	if _, err := pgx.Connect(t.Context(), dsn); err == nil {
		t.Fatal("a stopped server answered")
	}
	must(cluster.Resume())
	conn, err := pgx.Connect(t.Context(), dsn)
	must(err)
	defer conn.Close(t.Context())
	var dir string
	must(conn.QueryRow(t.Context(), "SHOW data_directory").Scan(&dir))

	must(cluster.Close())
	if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the data folder is left behind: %v", err)
	}
}
