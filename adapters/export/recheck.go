package export

import (
	"archive/zip"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
)

// Limits on what is read from a bundle, in bytes, however well it is compressed.
const (
	maxJobsFile = 1 << 30
	maxPerJob   = 256 << 20
)

// Judge verifies one kind of target's evidence against keys that the reader supplied.
// Its subject has the job's bytes, and none of the keys that the bundle names.
type Judge func(s job.Subject, evidence []job.Evidence) job.Verdict

// Standing is how a bundle's account of one job holds up.
type Standing string

// The standings.
const (
	Verified  Standing = "verified"
	Failed    Standing = "failed"    // it is said to have landed, and the evidence does not prove that
	Unchecked Standing = "unchecked" // it is said to have landed, and there is no judge for its kind
	Unclaimed Standing = "unclaimed" // it is not said to have landed
)

// Finding is the re-check of one job.
type Finding struct {
	job.Ref
	Kind     string   `json:"kind,omitempty"`
	Standing Standing `json:"standing"`
	Summary  string   `json:"summary,omitempty"`
	Payload  string   `json:"payload_sha256,omitempty"` // what a proof is about

	heads []job.Head
}

// IsBundle reports whether the path is a folder or a zip file.
func IsBundle(path string) bool {
	bundle, closer, err := openBundle(path)
	if err == nil {
		closer.Close()
	}
	return bundle != nil || strings.HasSuffix(strings.ToLower(path), ".zip")
}

func openBundle(path string) (fs.FS, io.Closer, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, nil, errors.Unwrap(err)
	case info.IsDir():
		root, err := os.OpenRoot(path)
		if err != nil {
			return nil, nil, err
		}
		return root.FS(), root, nil
	case !info.Mode().IsRegular(): // opening a pipe would use it up
		return nil, nil, zip.ErrFormat
	}
	archive, err := zip.OpenReader(path)
	if err != nil {
		return nil, nil, err
	}
	return archive, archive, nil
}

// Recheck verifies, offline, that a bundle's files match their digests, and each job's proof by the judge of its kind.
func Recheck(path string, judges map[string]Judge) ([]Finding, error) {
	files, closer, err := openBundle(path)
	if err != nil {
		return nil, problem.BadInput("cannot read %s: %w", path, err)
	}
	defer closer.Close()
	r := reader{files: files, unread: map[string]string{}}
	sums, err := r.raw(sumsFile, maxJobsFile)
	if err != nil {
		return nil, problem.BadInput("%s is not an incident bundle: %s", path, err).Then("give what `indoubt export` wrote")
	}
	for line := range strings.Lines(string(sums)) {
		if digest, name, ok := strings.Cut(strings.TrimSpace(line), "  "); ok {
			r.unread[name] = digest
		}
	}
	findings, err := r.judgeAll(judges)
	for name := range r.unread {
		if err == nil {
			_, err = r.read(name, maxJobsFile)
		}
	}
	if err != nil {
		return nil, problem.Refused("not verified: the bundle was altered or damaged: %s", err)
	}
	disputeForks(findings)
	return findings, nil
}

type reader struct {
	files  fs.FS
	unread map[string]string // digests by name
}

func (r *reader) raw(name string, limit int64) ([]byte, error) {
	if info, err := fs.Stat(r.files, name); err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("it has no file %s", name)
	} else if info.Size() > limit {
		return nil, fmt.Errorf("%s is past the limit on size", name)
	}
	file, err := r.files.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return setting.ReadAll(name, file, limit)
}

// read gives each listed file out once, so that a small bundle cannot ask for endless work.
func (r *reader) read(name string, limit int64) ([]byte, error) {
	content, err := r.raw(name, limit)
	if err == nil && !strings.EqualFold(r.unread[name], fmt.Sprintf("%x", sha256.Sum256(content))) {
		err = fmt.Errorf("%s does not match %s", name, sumsFile)
	}
	delete(r.unread, name)
	return content, err
}

func (r *reader) judgeAll(judges map[string]Judge) ([]Finding, error) {
	lines, err := r.read(jobsFile, maxJobsFile)
	if err != nil {
		return nil, err
	}
	findings := []Finding{}
	for line := range bytes.Lines(lines) {
		var j bundledJob
		if err := json.Unmarshal(line, &j); err != nil || len(findings) == MaxJobs {
			return nil, fmt.Errorf("line %d of %s is not a job, or is past the limit", len(findings)+1, jobsFile)
		}
		finding, err := r.judge(&j, judges)
		if err != nil {
			return nil, err
		}
		findings = append(findings, finding)
	}
	return findings, nil
}

func (r *reader) judge(j *bundledJob, judges map[string]Judge) (f Finding, err error) {
	named := cmp.Or(j.Subject, &job.Subject{})
	subject := job.Subject{Kind: named.Kind, Key: named.Key, Params: named.Params, Claims: named.Claims}
	f = Finding{Ref: j.Ref(), Kind: subject.Kind, Standing: Unclaimed}
	if j.PayloadFile != "" {
		if subject.Payload, err = r.read(j.PayloadFile, maxPerJob); err != nil {
			return f, err
		}
		f.Payload = fmt.Sprintf("%x", sha256.Sum256(subject.Payload))
	}
	evidence, room := make([]job.Evidence, len(j.Evidence)), int64(maxPerJob)
	for i, e := range j.Evidence {
		evidence[i] = e.Evidence
		if evidence[i].Body, err = r.read(e.File, room); err != nil {
			return f, err
		}
		room -= int64(len(evidence[i].Body))
	}
	claimed := j.State == job.Done || j.Proof.Is(job.Landed) || j.Verdict.Is(job.Landed)
	judge := judges[subject.Kind]
	if judge == nil {
		if claimed {
			f.Standing = Unchecked
		}
		return f, nil
	}
	verdict := judge(subject, evidence)
	switch f.Summary, f.heads = verdict.Summary, verdict.Heads; {
	case verdict.Is(job.Landed):
		f.Standing = Verified
	case claimed:
		f.Standing = Failed
	}
	return f, nil
}

// disputeForks fails every proof that rests on a tree for which the bundle holds two signed roots.
func disputeForks(findings []Finding) {
	roots, forked := map[job.Head]string{}, map[job.Head]bool{}
	for _, f := range findings {
		for _, head := range f.heads {
			at := job.Head{Tree: head.Tree, Size: head.Size}
			roots[at] = cmp.Or(roots[at], head.Root)
			forked[at] = forked[at] || roots[at] != head.Root
		}
	}
	for i, f := range findings {
		for _, head := range f.heads {
			if forked[job.Head{Tree: head.Tree, Size: head.Size}] {
				findings[i].Standing, findings[i].Summary = Failed, fmt.Sprintf("The bundle holds two signed roots for tree size %d.", head.Size)
			}
		}
	}
}
