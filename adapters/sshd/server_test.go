package sshd_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/sandbox/openssh"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/adapters/sshd"
)

// fixture is a server whose handlers report what they were given, and one key.
type fixture struct {
	t       *testing.T
	home    string
	address string
	key     *openssh.Key
	log     *adaptertest.Transcript // the server's, and what the handlers saw
	stop    func()
}

func newFixture(t *testing.T, c sshd.Config) *fixture {
	t.Parallel()
	f := &fixture{t: t, home: t.TempDir(), key: adaptertest.SSHKey(t), log: &adaptertest.Transcript{}}
	server, err := sshd.Listen("127.0.0.1:0", f.home, c, sshd.Handlers{Screen: f.screen, Command: f.command}, slog.New(slog.NewTextHandler(f.log, nil)))
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err := server.Serve(ctx); err != nil {
			t.Error(err)
		}
	}()
	f.address, f.stop = server.Addr().String(), func() { cancel(); <-stopped }
	t.Cleanup(f.stop)
	return f
}

func (f *fixture) command(_ context.Context, s sshd.Session, args []string) int {
	switch args[0] {
	case "read":
		fmt.Fprintln(s.Out, "reading")
		_, _ = io.Copy(io.Discard, s.In) // until the session ends
	case "work":
		time.Sleep(600 * time.Millisecond)
	}
	fmt.Fprintf(s.Out, "%s %s %s %q\n", s.Actor.Name, s.Actor.Role, s.Actor.Fingerprint, args)
	return 3
}

// screen redraws all the time, and logs what is typed.
func (f *fixture) screen(ctx context.Context, s sshd.Session, t sshd.Terminal) error {
	defer fmt.Fprintln(f.log, "screen closed")
	go io.Copy(f.log, s.In) //nolint:errcheck // it ends with the session
	for size := t.Size; ; {
		fmt.Fprintf(s.Out, "screen %dx%d %v\n", size.Width, size.Height, t.Environ)
		select {
		case <-ctx.Done():
			return nil
		case size = <-t.Resized:
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// authorize lists the key with that role, or nobody if there is none.
func (f *fixture) authorize(role string) {
	line := ""
	if role != "" {
		line = fmt.Sprintf("role=%q %s ann\n", role, f.key.Public)
	}
	must(f.t, os.WriteFile(filepath.Join(f.home, sshd.KeysFile), []byte(line), 0o600))
}

func (f *fixture) ssh(flags string, command ...string) *exec.Cmd {
	return f.key.Command(f.t.Context(), f.address, strings.Fields(flags), command...)
}

func (f *fixture) want(cmd *exec.Cmd, status int, said string) {
	f.t.Helper()
	output, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status || !strings.Contains(string(output), said) {
		f.t.Errorf("want status %d and %q, got %d and %q", status, said, cmd.ProcessState.ExitCode(), output)
	}
}

// start leaves the client running, with its input open.
func (f *fixture) start(cmd *exec.Cmd) (io.Writer, *adaptertest.Transcript) {
	output := &adaptertest.Transcript{}
	cmd.Stdout, cmd.Stderr = output, output
	input, err := cmd.StdinPipe()
	must(f.t, err)
	must(f.t, cmd.Start())
	f.t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has ended it
	return input, output
}

func TestOnlyListedKeysLogIn(t *testing.T) {
	f := newFixture(t, sshd.Config{})
	f.want(f.ssh("", "status"), 255, "Permission denied (publickey)")
	f.log.Await(t, `why="unknown key" key=`+f.key.Fingerprint)
	f.authorize("operator")
	f.want(f.ssh("", "jobs", `--where 'state:held "timed out"'`, "$HOME;id"), 3,
		`ann operator `+f.key.Fingerprint+` ["jobs" "--where" "state:held \"timed out\"" "$HOME;id"]`)
	f.want(adaptertest.SSHKey(t).Command(t.Context(), f.address, nil, "status"), 255, "Permission denied")
}

func TestNothingElseIsOffered(t *testing.T) {
	f := newFixture(t, sshd.Config{})
	f.authorize("admin")
	f.want(f.ssh("-T"), 2, "there is no shell")
	f.want(f.ssh("", "jobs 'unclosed"), 2, "unclosed quote")
	f.want(f.ssh("", strings.Repeat("x", 70_000)), 2, "longer than")
	f.want(f.ssh("-s", "sftp"), 255, "subsystem request failed")
	f.want(f.ssh("-W "+f.address), 255, "stdio forwarding failed")
	f.want(f.ssh("-o ExitOnForwardFailure=yes -N -R 127.0.0.1:0:"+f.address), 255, "forwarding failed")
	f.log.Await(t, "file transfer is not offered")
	f.log.Await(t, "forwarding is not offered")
}

func TestScreenFollowsTheTerminal(t *testing.T) {
	f := newFixture(t, sshd.Config{})
	f.authorize("viewer")
	cmd := f.ssh("-o SendEnv=NO_COLOR -o SendEnv=INDOUBT_HOME")
	cmd.Env = []string{"TERM=xterm-256color", "NO_COLOR=1", "INDOUBT_HOME=elsewhere"}
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Cols: 100, Rows: 30})
	must(t, err)
	defer terminal.Close()
	output := &adaptertest.Transcript{}
	go io.Copy(output, terminal) //nolint:errcheck // it ends with the client
	output.Await(t, "screen 100x30 [NO_COLOR=1 TERM=xterm-256color]")
	must(t, pty.Setsize(terminal, &pty.Winsize{Cols: 60000, Rows: 60000}))
	output.Await(t, "screen 500x200")
	must(t, cmd.Process.Kill())
	_ = cmd.Wait() // it was killed
	f.log.Await(t, "screen closed")
}

func TestLosingKeyOrRoleEndsTheSession(t *testing.T) {
	for role, said := range map[string]string{"": "not in authorized_keys", "operator": "role was lowered"} {
		t.Run("to "+role, func(t *testing.T) {
			f := newFixture(t, sshd.Config{})
			f.authorize("admin")
			keys, output := f.start(f.ssh("-tt"))
			fmt.Fprint(keys, "typed before")
			f.log.Await(t, "typed before")
			f.authorize(role)
			fmt.Fprint(keys, "typed after")
			output.Await(t, said)
			if strings.Contains(f.log.String(), "typed after") {
				t.Error("keys reached the screen after the change")
			}
		})
	}
}

func TestSharedConnectionGetsTheCurrentRole(t *testing.T) {
	f := newFixture(t, sshd.Config{})
	f.authorize("viewer")
	dir, err := os.MkdirTemp("", "mux") // a socket's path must be short
	must(t, err)
	defer os.RemoveAll(dir)
	socket := "-S " + filepath.Join(dir, "s")
	_, output := f.start(f.ssh("-M "+socket, "read"))
	output.Await(t, "reading")
	f.authorize("admin")
	f.want(f.ssh(socket, "status"), 3, "ann admin")
	f.authorize("")
	if said, err := f.ssh(socket, "status").CombinedOutput(); err == nil || strings.Contains(string(said), "ann") {
		t.Errorf("a removed key ran a command: %s", said)
	}
}

func TestIdle(t *testing.T) {
	f := newFixture(t, sshd.Config{Idle: setting.Duration(400 * time.Millisecond)})
	f.authorize("viewer")
	_, output := f.start(f.ssh("-tt"))
	output.Await(t, "idle for 400ms")
	f.want(f.ssh("", "work"), 3, "ann viewer")
	f.want(f.ssh("-N"), 255, "")
}

func TestConnectionLimit(t *testing.T) {
	f := newFixture(t, sshd.Config{MaxConnections: 2})
	f.authorize("viewer")
	first := f.ssh("-tt")
	for _, cmd := range []*exec.Cmd{first, f.ssh("-tt")} {
		_, output := f.start(cmd)
		output.Await(t, "screen")
	}
	f.want(f.ssh("", "status"), 255, "")
	f.log.Await(t, "too many connections")
	must(t, first.Process.Kill())
	f.log.Await(t, "session ended")
	f.want(f.ssh("", "status"), 3, "ann viewer")
}

func TestOneHostFillsOnlyHalfOfThePlacesWithoutLoggingIn(t *testing.T) {
	f := newFixture(t, sshd.Config{MaxConnections: 4})
	for n := range 3 {
		conn, err := net.Dial("tcp", f.address)
		must(t, err)
		defer conn.Close()
		if _, err := conn.Read(make([]byte, 1)); (err == nil) != (n < 2) {
			t.Fatalf("connection %d: %v", n+1, err)
		}
	}
}

func TestJunkIsRefusedAndLogged(t *testing.T) {
	f := newFixture(t, sshd.Config{})
	conn, err := net.Dial("tcp", f.address)
	must(t, err)
	defer conn.Close()
	fmt.Fprint(conn, strings.Repeat("not ssh ", 100))
	f.log.Await(t, "login failed")
}

func TestStoppingTellsSessionsWhy(t *testing.T) {
	f := newFixture(t, sshd.Config{})
	f.authorize("viewer")
	_, output := f.start(f.ssh("-tt"))
	output.Await(t, "screen")
	f.stop()
	output.Await(t, "the server is stopping")
}

func TestHostKeyIsPrivateAndKept(t *testing.T) {
	f := newFixture(t, sshd.Config{})
	path := filepath.Join(f.home, sshd.HostKeyFile)
	listenAgain := func() error {
		_, err := sshd.Listen(f.address, f.home, sshd.Config{}, sshd.Handlers{}, slog.New(slog.DiscardHandler))
		return err
	}
	before, err := os.ReadFile(path)
	must(t, err)
	if err := listenAgain(); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("a taken address gave %v", err)
	}
	if after, _ := os.ReadFile(path); string(after) != string(before) {
		t.Error("the host key was replaced")
	}
	must(t, os.Chmod(path, 0o644))
	if err := listenAgain(); err == nil || !strings.Contains(err.Error(), "chmod 600") {
		t.Errorf("a readable host key gave %v", err)
	}
}
