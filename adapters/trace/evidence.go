package trace

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/adapters/witness"
	"github.com/indoubt/indoubt/core/job"
)

// savedAnswers are the files of an evidence directory that can hold a receipt, in the order written.
var savedAnswers = []struct{ file, basis string }{
	{"witness-post.json", witness.BasisPost},
	{"witness-readback.json", witness.BasisLog},
	{"witness-inclusion.json", witness.BasisInclusion},
}

// manifest is the worker's unsigned account of its requests. It only dates and labels the answers.
type manifest struct {
	Events []struct {
		File   string    `json:"response_file"`
		Status int       `json:"status"`
		At     time.Time `json:"captured_at"`
	} `json:"events"`
}

// SavedEvidence returns the witness's answers from a loaded job's evidence directory, which it never
// writes to. A missing file is no error; one that cannot be read is, and does not hide the others.
func (q *Queue) SavedEvidence(_ context.Context, j *job.Job) ([]job.Evidence, error) {
	var r record
	if err := json.Unmarshal(j.Raw, &r); err != nil || r.Evidence == "" {
		return nil, err
	}
	if !filepath.IsAbs(r.Evidence) {
		r.Evidence = filepath.Join(filepath.Dir(q.journal.path), r.Evidence)
	}
	if info, err := os.Stat(r.Evidence); err != nil || !info.IsDir() {
		return nil, unlessAbsent(err)
	}
	directory, err := os.OpenRoot(r.Evidence) // a link that leads out of it is not followed
	if err != nil {
		return nil, err
	}
	defer directory.Close()

	var requests manifest
	if body, err := readSaved(directory, "capture-manifest.json"); err == nil {
		_ = json.Unmarshal(body, &requests) // a killed worker leaves none, or half of one
	}
	var evidence []job.Evidence
	var failures error
	for _, saved := range savedAnswers {
		body, err := readSaved(directory, saved.file)
		if err != nil {
			failures = errors.Join(failures, unlessAbsent(err))
			continue
		}
		e := witness.NewEvidence(saved.basis, saved.file, 0, body)
		for _, event := range requests.Events {
			if event.File == saved.file {
				e.Status, e.At = event.Status, event.At
			}
		}
		evidence = append(evidence, e)
	}
	return evidence, failures
}

func readSaved(directory *os.Root, name string) ([]byte, error) {
	info, err := directory.Stat(name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() { // opening a pipe would wait for ever
		return nil, fmt.Errorf("%s is not a file", name)
	}
	file, err := directory.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return setting.ReadAll(name, file, witness.MaxAnswer)
}

func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
