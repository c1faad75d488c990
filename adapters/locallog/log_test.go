package locallog_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/locallog"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/adapters/store"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// worker uses a log as the engine does.
type worker struct {
	port.Target
	t *testing.T
}

func newWorker(t *testing.T, s locallog.Store, home string, c locallog.Config) worker {
	return worker{must(locallog.New("local", c, s, home)), t}
}

func (w worker) prepare() (map[string]string, error) {
	return w.Sender.(port.Preparer).Prepare(w.t.Context())
}

func (w worker) jobs(files ...string) []job.Subject {
	attempts := []job.Attempt{{Claims: must(w.prepare())}}
	subjects := make([]job.Subject, len(files))
	for i, file := range files {
		subjects[i] = must(w.Freezer.Freeze(job.Submission{Payload: []byte(file)}))
		subjects[i].Attempts = attempts
	}
	return subjects
}

// log sends the files as one batch, and returns them with their proofs and indexes.
func (w worker) log(files ...string) (sent []port.Inquiry, indexes []string) {
	subjects := w.jobs(files...)
	for i, reply := range w.Sender.Send(w.t.Context(), subjects) {
		v := w.Prover.Verify(subjects[i], reply.Evidence)
		if !v.Is(job.Landed) || v.Locators.Get("uuid") != subjects[i].Key {
			w.t.Errorf("%q: %v %s", files[i], reply.Err, v.Summary)
		}
		sent, indexes = append(sent, port.Inquiry{Subject: subjects[i], Known: reply.Evidence}), append(indexes, v.Locators.Get("index"))
	}
	return sent, indexes
}

func (w worker) examined() string { return fmt.Sprint(w.Prover.(port.Examiner).Examine(w.t.Context())) }

func (w worker) recheck(inquiry port.Inquiry) string {
	result := w.Prover.(port.Rechecker).Recheck(w.t.Context(), []port.Inquiry{inquiry})[0]
	if result.Err != nil {
		w.t.Fatal(result.Err)
	}
	return result.Value.Verdict.Outcome
}

func numbered(prefix string, n int) []string {
	files := make([]string, n)
	for i := range files {
		files[i] = fmt.Sprint(prefix, i)
	}
	return files
}

func keyFile(home string) string {
	return must(filepath.Glob(filepath.Join(home, "local-log", "*.key")))[0]
}

func TestConforms(t *testing.T) {
	s := adaptertest.Store(t)
	w := newWorker(t, s, t.TempDir(), locallog.Config{})
	sent, _ := w.log("one", "two")
	adaptertest.Prover(t, adaptertest.ProverCase{
		Prover: w.Prover, Landed: sent[0].Subject, Absent: w.jobs("three")[0],
		Writes: func() int { return int(must(s.ListDocs(t.Context(), "local-head", ""))[0].Version) },
	})
}

func TestOnlySendingCreatesFiles(t *testing.T) {
	home := t.TempDir()
	w := newWorker(t, adaptertest.Store(t), home, locallog.Config{})
	w.Prover.Fetch(t.Context(), []port.Inquiry{{Subject: must(w.Freezer.Freeze(job.Submission{}))}})
	if err := w.Prover.(port.Prober).Probe(t.Context()); err != nil || !strings.Contains(w.examined(), "empty") || len(must(os.ReadDir(home))) > 0 {
		t.Fatalf("%v %s %v", err, w.examined(), must(os.ReadDir(home)))
	}
	w.log("")
	if mode := must(os.Stat(keyFile(home))).Mode(); mode != 0o600 {
		t.Errorf("the key has mode %s", mode)
	}
}

func TestEqualFilesShareALeaf(t *testing.T) {
	w := newWorker(t, adaptertest.Store(t), t.TempDir(), locallog.Config{})
	_, first := w.log("a", "b", "a")
	_, second := w.log("c", "b")
	if got := fmt.Sprint(first, second); got != "[0 1 0] [2 1]" {
		t.Errorf("indexes: %s", got)
	}
}

func TestProofVerifiesOfflineWithTheShownKey(t *testing.T) {
	w := newWorker(t, adaptertest.Store(t), t.TempDir(), locallog.Config{Origin: "log.example/releases"})
	sent, _ := w.log(numbered("file", 300)...)
	key, proof := sent[7].Subject.Attempts[0].Claims["log_key"], string(sent[7].Known[0].Body)
	if !strings.Contains(w.examined(), key) {
		t.Errorf("the key is not shown: %s", w.examined())
	}
	stranger := must(newWorker(t, adaptertest.Store(t), t.TempDir(), locallog.Config{Origin: "log.example/releases"}).prepare())["log_key"]
	for _, c := range []struct{ file, proof, key, outcome string }{
		{"file7", proof, key, job.OutcomeVerified},
		{"file7", "\ufeff" + strings.ReplaceAll(proof+"\n", "\n", "\r\n"), key + "\n", job.OutcomeVerified},
		{"file8", proof, key, job.OutcomeBadInclusion},
		{"file7", strings.Replace(proof, "index 7", "index 6", 1), key, job.OutcomeBadInclusion},
		{"file7", strings.Replace(proof, "\n300\n", "\n301\n", 1), key, job.OutcomeBadSignature},
		{"file7", proof, stranger, job.OutcomeBadSignature},
	} {
		if v := locallog.VerifyProof([]byte(c.file), []byte(c.proof), c.key); v.Outcome != c.outcome {
			t.Errorf("got %s, want %s: %s", v.Outcome, c.outcome, v.Summary)
		}
	}
}

func TestWorkersTakeTurns(t *testing.T) {
	for name, options := range map[string]func() store.Options{
		"sqlite":   func() store.Options { return store.Options{Path: filepath.Join(t.TempDir(), "store.db")} },
		"postgres": func() store.Options { return store.Options{DSN: adaptertest.Postgres(t)} },
	} {
		t.Run(name, func(t *testing.T) {
			options, shared := options(), locallog.Config{Key: setting.Path(filepath.Join(t.TempDir(), "shared.key"))}
			var workers sync.WaitGroup
			sent := make([][]port.Inquiry, 4)
			for i := range sent {
				w := newWorker(t, adaptertest.OpenStore(t, options), t.TempDir(), shared)
				workers.Go(func() {
					for round := range 10 {
						sent[i], _ = w.log(append(numbered(fmt.Sprint(i, "/", round, "/"), 20), fmt.Sprint("everyone's ", round))...)
					}
				})
			}
			workers.Wait()
			console := newWorker(t, adaptertest.OpenStore(t, options), t.TempDir(), locallog.Config{})
			if !strings.Contains(console.examined(), "size 810;") {
				t.Error(console.examined())
			}
			for _, batch := range sent {
				if got := console.recheck(batch[0]); got != job.OutcomeVerified {
					t.Error(got)
				}
			}
		})
	}
}

func TestAWorkerNeedsTheLogsKey(t *testing.T) {
	s, first, second := adaptertest.Store(t), t.TempDir(), t.TempDir()
	newWorker(t, s, first, locallog.Config{}).log("a")
	w := newWorker(t, s, second, locallog.Config{})
	if _, err := w.prepare(); err == nil || !strings.Contains(err.Error(), "copy it to "+second) || w.Prover.(port.Prober).Probe(t.Context()) != nil {
		t.Fatalf("with no key: %v", err)
	}
	newWorker(t, adaptertest.Store(t), second, locallog.Config{}).log("elsewhere")
	if _, err := w.prepare(); err == nil || !strings.Contains(err.Error(), "another key") {
		t.Fatalf("with another key: %v", err)
	}
	newWorker(t, s, t.TempDir(), locallog.Config{Key: setting.Path(keyFile(first))}).log("b")
}

// backedUp returns a store whose log has one entry, signed from that home, and a backup of it.
func backedUp(t *testing.T, home string) (live, restored *store.Store) {
	backup := filepath.Join(t.TempDir(), "backup.db")
	live = adaptertest.OpenStore(t, store.Options{Path: filepath.Join(t.TempDir(), "store.db")})
	newWorker(t, live, home, locallog.Config{}).log("a")
	if err := live.Backup(t.Context(), backup); err != nil {
		t.Fatal(err)
	}
	return live, adaptertest.OpenStore(t, store.Options{Path: backup})
}

func TestRefusesToSignOverARestoredStore(t *testing.T) {
	home := t.TempDir()
	live, restored := backedUp(t, home)
	w := newWorker(t, live, home, locallog.Config{})
	lost, _ := w.log("b")
	next := w.jobs("c")

	w = newWorker(t, restored, home, locallog.Config{})
	refuses := func(state string) {
		t.Helper()
		_, err := w.prepare()
		if reply := w.Sender.Send(t.Context(), next)[0]; !errors.Is(err, port.ErrStoreBehind) || !strings.Contains(err.Error(), state) || reply.Evidence != nil {
			t.Errorf("%v, %+v", err, reply)
		}
		if got := w.recheck(lost[0]); got != job.OutcomeInconsistent {
			t.Errorf("the lost entry is %s", got)
		}
	}
	refuses("its size is 1, and size 2 was signed")
	// A machine that never saw the later checkpoint cannot know, and forks the log.
	newWorker(t, restored, t.TempDir(), locallog.Config{Key: setting.Path(keyFile(home))}).log("x", "y")
	refuses("forked")
	newWorker(t, restored, home, locallog.Config{Origin: "second"}).log("c")
}

func TestAReadbackKeepsTheCheckpointThatAKilledWorkerDidNot(t *testing.T) {
	home := t.TempDir()
	live, restored := backedUp(t, home)
	w := newWorker(t, live, home, locallog.Config{})
	// Its commit reaches the store, and its checkpoint never reaches this home.
	sent, _ := newWorker(t, live, t.TempDir(), locallog.Config{Key: setting.Path(keyFile(home))}).log("b")
	read := w.Prover.Fetch(t.Context(), sent)[0]
	if v := w.Prover.Verify(sent[0].Subject, read.Value); !v.Is(job.Landed) {
		t.Fatal(read.Err, v.Summary)
	}
	if _, err := newWorker(t, restored, home, locallog.Config{}).prepare(); !errors.Is(err, port.ErrStoreBehind) {
		t.Errorf("it would fork the tree that it handed out a proof of: %v", err)
	}
}

func TestDamagedTilesAreAFinding(t *testing.T) {
	for tile, signs := range map[string]bool{"0/0": true, "0/1": false, "1/0": false} {
		s := adaptertest.Store(t)
		w := newWorker(t, s, t.TempDir(), locallog.Config{})
		sent, _ := w.log(numbered("file", 300)...)
		docs := must(s.Docs(t.Context(), "local-tile", "indoubt/local "+tile))
		docs[0].Body[0]++
		must(s.Commit(t.Context(), port.Batch{Docs: docs}))
		if _, err := w.prepare(); (err == nil) != signs || w.recheck(sent[1]) == job.OutcomeVerified {
			t.Errorf("tile %s: %v, %s", tile, err, w.recheck(sent[1]))
		}
	}
}

func TestRefusesBadInput(t *testing.T) {
	if _, err := locallog.New("local", locallog.Config{Origin: "my log"}, nil, ""); err == nil {
		t.Error("an origin with a space cannot sign a note")
	}
	w := newWorker(t, nil, "", locallog.Config{})
	if _, err := w.Freezer.Freeze(job.Submission{Payload: make([]byte, locallog.MaxPayload+1)}); err == nil || !strings.Contains(err.Error(), "16 MiB") {
		t.Error(err)
	}
}

func FuzzVerifyProof(f *testing.F) {
	target := must(locallog.New("local", locallog.Config{}, adaptertest.Store(f), f.TempDir()))
	key := must(target.Sender.(port.Preparer).Prepare(f.Context()))["log_key"]
	f.Add(target.Sender.Send(f.Context(), []job.Subject{{Payload: []byte("a")}, {Payload: []byte("b")}})[0].Evidence[0].Body)
	f.Fuzz(func(t *testing.T, proof []byte) {
		if v := locallog.VerifyProof([]byte("never logged"), proof, key); v.Is(job.Landed) {
			t.Error("a file that was never logged is proven")
		}
	})
}
