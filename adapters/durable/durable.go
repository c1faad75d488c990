// Package durable writes files that appear whole or not at all, and survive a power cut.
package durable

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Write replaces the file with content, making its folder if need be.
func Write(path string, content []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return Fill(path, mode, func(draft *os.File) error {
		_, err := draft.Write(content)
		return err
	})
}

// Fill replaces the file with a hidden draft beside it, once fill has written that.
func Fill(path string, mode fs.FileMode, fill func(draft *os.File) error) error {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer folder.Close()
	draft, err := renameio.NewPendingFile(path, renameio.WithTempDir(folder.Name()), renameio.WithStaticPermissions(mode))
	if err != nil {
		return err
	}
	if err = fill(draft.File); err == nil {
		err = draft.CloseAtomicallyReplace()
	}
	if err != nil {
		return errors.Join(err, draft.Cleanup())
	}
	return folder.Sync() // the new name is not on disk until its folder is
}
