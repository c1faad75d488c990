package cli_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/indoubt/indoubt/adapters/adaptertest"
)

// homeWithJobs gives the test a home with n queued jobs, and returns their ids.
func homeWithJobs(t *testing.T, n int) []string {
	t.Setenv("INDOUBT_HOME", t.TempDir())
	args, folder := []string{"enqueue", "--target", "local"}, t.TempDir()
	for i := range n {
		args = append(args, filepath.Join(folder, fmt.Sprint(i)))
		if err := os.WriteFile(args[len(args)-1], fmt.Append(nil, i), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return strings.Fields(succeed(t, args...))
}

func succeed(t *testing.T, args ...string) string {
	t.Helper()
	status, stdout, stderr := inProcess(t, args...)
	if status != 0 {
		t.Fatalf("%v: status %d: %s", args, status, stderr)
	}
	return stdout
}

func countJobs(t *testing.T, filter string) int {
	return len(strings.Fields(succeed(t, "jobs", "--ids", "--where", filter)))
}

// typist is the real command on a terminal of its own.
type typist struct {
	*exec.Cmd
	t        *testing.T
	terminal *os.File
	screen   *adaptertest.Transcript
	drained  chan struct{}
}

func onTerminal(t *testing.T, args ...string) *typist {
	p := &typist{Cmd: exec.CommandContext(t.Context(), "indoubt", args...), t: t, screen: &adaptertest.Transcript{}, drained: make(chan struct{})}
	p.Env = append(os.Environ(), "TERM=xterm-256color", "GORACE=atexit_sleep_ms=0")
	var err error
	if p.terminal, err = pty.StartWithSize(p.Cmd, &pty.Winsize{Cols: 120, Rows: 40}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.terminal.Close() })
	go func() {
		defer close(p.drained)
		_, _ = io.Copy(p.screen, p.terminal) // it ends with the command
	}()
	return p
}

func (p *typist) answer(question, keys string) {
	p.t.Helper()
	p.screen.Await(p.t, question)
	fmt.Fprint(p.terminal, keys)
}

func (p *typist) wantExit(status int) {
	p.t.Helper()
	_ = p.Wait() // the status says it all
	if <-p.drained; p.ProcessState.ExitCode() != status {
		p.t.Fatalf("it ended with %s, not %d:\n%s", p.ProcessState, status, p.screen)
	}
}

func TestOnlyKeysTypedAtThePromptConfirm(t *testing.T) {
	id := homeWithJobs(t, 1)[0]
	phrase := id[:8]
	for name, keys := range map[string]struct{ ahead, atPrompt string }{
		"typed ahead": {phrase + "\r", "\r"},
		"pasted":      {"", "\x1b[200~" + phrase + "\x1b[201~\r"},
		"wrong":       {"", "y\r"},
		"interrupted": {"", phrase + "\x03"},
	} {
		p := onTerminal(t, "cancel", id)
		p.answer("Reason: ", "unwanted\r"+keys.ahead)
		p.answer("to cancel: ", keys.atPrompt)
		if p.wantExit(1); countJobs(t, "state:queued") != 1 {
			t.Fatalf("%s keys confirmed it", name)
		}
	}
	p := onTerminal(t, "cancel", id)
	p.answer("Reason: ", "unwanted\r")
	p.answer("to cancel: ", phrase+"\r")
	if p.wantExit(0); countJobs(t, "state:cancelled") != 1 || !strings.Contains(succeed(t, "audit"), "unwanted") {
		t.Errorf("the typed id did not cancel it with its reason:\n%s", p.screen)
	}
}

func TestARoutinePlanTakesAYesAtThePrompt(t *testing.T) {
	homeWithJobs(t, 1)
	for _, try := range []struct {
		keys   string
		status int
	}{{"\r", 1}, {"y\r", 0}} {
		p := onTerminal(t, "pause", "local")
		p.answer("Go ahead?", try.keys)
		p.wantExit(try.status)
	}
}

func TestASignalStopsABulkActionWhichThenContinues(t *testing.T) {
	// Under nohup a child would inherit the ignoring of a hangup, unless we catch it.
	_, stop := signal.NotifyContext(t.Context(), syscall.SIGHUP)
	defer stop()
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGHUP} {
		homeWithJobs(t, 100)
		p := onTerminal(t, "cancel", "--where", "state:queued", "--rate", "4", "--confirm", "100", "--reason", "unwanted")
		p.screen.Await(t, " left; Ctrl-C stops it")
		if err := p.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		p.wantExit(1)
		run := regexp.MustCompile(`indoubt continue (\w+)`).FindStringSubmatch(p.screen.String())
		left := countJobs(t, "state:queued")
		if run == nil || left == 0 || left == 100 || !strings.Contains(succeed(t, "runs"), run[1]+"  cancel  interrupted") {
			t.Fatalf("%s left %d jobs, and:\n%s", signal, left, p.screen)
		}
		said := succeed(t, "continue", run[1], "--confirm", fmt.Sprint(left), "--reason", "unwanted")
		if !strings.Contains(said, fmt.Sprintf("Result: %d applied", left)) || countJobs(t, "state:cancelled") != 100 {
			t.Errorf("after %s, the rest gave:\n%s", signal, said)
		}
	}
}

func TestServeSendsUntilItIsStopped(t *testing.T) {
	homeWithJobs(t, 3)
	p := onTerminal(t, "serve")
	for deadline := time.Now().Add(30 * time.Second); countJobs(t, "state:done") < 3; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the jobs were not sent:\n%s", p.screen)
		}
	}
	if err := p.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if p.wantExit(0); strings.Contains(succeed(t, "status"), "engine running") {
		t.Error("the engine did not withdraw its heartbeat")
	}
}

func TestAReaderThatLeavesIsNoFailure(t *testing.T) {
	homeWithJobs(t, 1)
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	reader.Close()
	defer writer.Close()
	for status, args := range [][]string{{"jobs", "--json"}, {"requeue", "--where", "state:queued", "--yes", "--json"}} {
		command := exec.CommandContext(t.Context(), "indoubt", args...)
		command.Stdout = writer
		if _ = command.Run(); command.ProcessState.ExitCode() != status {
			t.Errorf("%v ended with %s, not %d", args, command.ProcessState, status)
		}
	}
}

func TestWalletPromptsEchoNoSecret(t *testing.T) {
	home := t.TempDir()
	t.Setenv("INDOUBT_HOME", home)
	t.Setenv("INDOUBT_PASSPHRASE", "")
	if err := os.WriteFile(filepath.Join(home, "config.toml"), []byte("[targets.base]\nkind = 'evm'\nrpc = ['http://127.0.0.1:1']\nchain_id = 1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	key := strings.Repeat("17", 32)
	p := onTerminal(t, "wallet", "add")
	p.answer("Private key", key+"\r")
	p.answer("Passphrase for", "open-sesame\r")
	p.answer("The same again", "open-sesane\r")
	p.wantExit(2)
	if shown := p.screen.String(); strings.Contains(shown, key) || strings.Contains(shown, "open-ses") || !strings.Contains(shown, "differ") {
		t.Errorf("the terminal showed:\n%s", shown)
	}
}

func TestTheConsoleOpensAndQuits(t *testing.T) {
	homeWithJobs(t, 1)
	p := onTerminal(t, "--ascii")
	p.answer("native", "q")
	p.wantExit(0)
}

func TestFiltersAreRecalledInTheNextSession(t *testing.T) {
	homeWithJobs(t, 1)
	enter := func(filter string, args ...string) {
		p := onTerminal(t, args...)
		p.answer("native", "/")
		p.answer("For example", filter+"\r")
		p.answer("1 of 1", "q")
		p.wantExit(0)
	}
	enter("-tenant:kept")
	enter("-tenant:dropped", "--read-only")
	p := onTerminal(t)
	p.answer("native", "/")
	p.answer("For example", "\x1b[A")
	p.answer("-tenant:kept", "\x03")
	p.wantExit(0)
	if info, err := os.Stat(filepath.Join(os.Getenv("INDOUBT_HOME"), "filter_history")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the history file: %v, %v", info, err)
	}
}
