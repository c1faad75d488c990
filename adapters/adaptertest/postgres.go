package adaptertest

import (
	"errors"
	"os"
	"sync"
	"testing"

	"github.com/indoubt/indoubt/adapters/sandbox/postgres"
)

// sharedCluster is removed when the test binary ends.
var sharedCluster = sync.OnceValues(func() (*postgres.Cluster, error) { return postgres.Start(postgres.Options{}) })

// Postgres returns the URL of an empty database, as a superuser. It is dropped when the test ends.
func Postgres(tb testing.TB) (dsn string) {
	tb.Helper()
	server := postgres.Server{DSN: os.Getenv(postgres.EnvServer)}
	if server.DSN == "" {
		server = needCluster(tb, sharedCluster).Server
	}
	dsn, drop, err := server.Database(tb.Context())
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := drop(); err != nil {
			tb.Error(err)
		}
	})
	return dsn
}

// Cluster returns a PostgreSQL of the test's own, which it may stop and restart.
func Cluster(tb testing.TB) *postgres.Cluster {
	tb.Helper()
	cluster := needCluster(tb, func() (*postgres.Cluster, error) { return postgres.Start(postgres.Options{}) })
	tb.Cleanup(func() {
		if err := cluster.Close(); err != nil {
			tb.Error(err)
		}
	})
	return cluster
}

func needCluster(tb testing.TB, start func() (*postgres.Cluster, error)) *postgres.Cluster {
	tb.Helper()
	cluster, err := start()
	if errors.Is(err, postgres.ErrNotInstalled) {
		Unavailable(tb, "%v", err)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return cluster
}
