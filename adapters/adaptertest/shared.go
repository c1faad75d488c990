// Package adaptertest holds the conformance suites that adapters pass, and what their tests share.
package adaptertest

import (
	"os"
	"path/filepath"
	"testing"
)

// Unavailable skips a test that lacks something from outside the project. In CI it fails.
func Unavailable(tb testing.TB, format string, args ...any) {
	tb.Helper()
	if os.Getenv("CI") != "" {
		tb.Fatalf(format, args...)
	}
	tb.Skipf("SKIPPED: "+format, args...)
}

// Vector returns the path of public test data, which is kept in shared/vectors beside the checkout.
func Vector(tb testing.TB, elements ...string) string {
	tb.Helper()
	path := filepath.Join(append([]string{Root(tb), "..", "shared", "vectors"}, elements...)...)
	if _, err := os.Stat(path); err != nil {
		Unavailable(tb, "public test data is absent: %v", err)
	}
	return path
}

// Root returns the top of the checkout.
func Root(tb testing.TB) string {
	tb.Helper()
	dir, err := os.Getwd()
	if err != nil {
		tb.Fatal(err)
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "core", "port")); err == nil {
			return dir
		}
	}
	tb.Fatal("the test is not running inside the checkout")
	return ""
}
