package export

import (
	"archive/zip"
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/indoubt/indoubt/core/problem"
)

// archive is a bundle that is being written, for its owner's eyes only.
type archive struct {
	path string
	file *os.File    // nil for a folder
	zip  *zip.Writer // likewise
	sums bytes.Buffer
}

func newArchive(path string) (a *archive, err error) {
	a = &archive{path: path}
	if !strings.EqualFold(filepath.Ext(path), ".zip") {
		if entries, err := os.ReadDir(path); err == nil && len(entries) == 0 {
			return a, nil
		}
		return a, creationProblem(path, os.Mkdir(path, 0o700))
	}
	if a.file, err = Create(path); err == nil {
		a.zip = zip.NewWriter(a.file)
	}
	return a, err
}

// Create makes a new file that only its owner can read.
func Create(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	return file, creationProblem(path, err)
}

func creationProblem(path string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrExist):
		return problem.BadInput("%s is taken, and an export replaces nothing", path).Then("choose another name")
	}
	return problem.BadInput("cannot create %s: %w", path, errors.Unwrap(err)).Then("choose a folder that exists, and that you can write to")
}

func (a *archive) add(name string, content []byte) error {
	fmt.Fprintf(&a.sums, "%x  %s\n", sha256.Sum256(content), name)
	if a.zip == nil {
		path := filepath.Join(a.path, name)
		return cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600))
	}
	entry, err := a.zip.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Now()})
	if err == nil {
		_, err = entry.Write(content)
	}
	return err
}

// finish seals the archive with its list of digests or, after a failure, removes it.
func (a *archive) finish(err error) error {
	if err == nil {
		err = a.add(sumsFile, bytes.Clone(a.sums.Bytes()))
	}
	if a.zip != nil {
		err = cmp.Or(err, a.zip.Close(), a.file.Close())
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(a.path))
	}
	return nil
}
