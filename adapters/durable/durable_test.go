package durable_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/indoubt/indoubt/adapters/durable"
)

func TestAFailedWriteLeavesTheOldFileAndNoDraft(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new folder", "key")
	if err := durable.Write(path, []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	full := errors.New("no space left")
	err := durable.Fill(path, 0o644, func(draft *os.File) error {
		_, err := draft.WriteString("half")
		return errors.Join(err, full)
	})
	if !errors.Is(err, full) {
		t.Errorf("the failure became %v", err)
	}
	content, _ := os.ReadFile(path)
	files, _ := os.ReadDir(filepath.Dir(path))
	if info, err := os.Stat(path); err != nil || string(content) != "old" || len(files) != 1 || info.Mode().Perm() != 0o600 {
		t.Errorf("the folder has %v, and the file %q (%v, %v)", files, content, info, err)
	}
}
