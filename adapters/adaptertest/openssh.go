package adaptertest

import (
	"bytes"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/sandbox/openssh"
)

// SSHKey returns a new key for the installed OpenSSH client.
func SSHKey(tb testing.TB) *openssh.Key {
	tb.Helper()
	if _, err := exec.LookPath("ssh"); err != nil {
		Unavailable(tb, "the OpenSSH client is not installed")
	}
	key, err := openssh.NewKey(tb.TempDir())
	if err != nil {
		tb.Fatal(err)
	}
	return key
}

// Transcript collects what a server or a process writes, for a test to wait on. It is safe for concurrent use.
type Transcript struct {
	mu      sync.Mutex
	written bytes.Buffer
}

func (t *Transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.written.Write(p)
}

func (t *Transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.written.String()
}

// Await returns once the text has been written, and fails the test if that takes half a minute.
func (t *Transcript) Await(tb testing.TB, text string) {
	tb.Helper()
	for deadline := time.Now().Add(30 * time.Second); !bytes.Contains([]byte(t.String()), []byte(text)); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("%q never came; got:\n%s", text, t)
		}
	}
}
