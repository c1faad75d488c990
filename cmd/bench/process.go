package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/indoubt/indoubt/adapters/sandbox/openssh"
	"github.com/indoubt/indoubt/adapters/sshd"
)

// installation is the program and a home for it.
type installation struct {
	program, dir string
	flags        []string // for every command
}

func install(b *bench, flags ...string) (h installation, err error) {
	if h.program, err = b.program(); err == nil {
		h.dir, err = b.dir()
	}
	h.flags = flags
	return h, err
}

func (h installation) command(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, h.program, slices.Concat(args, h.flags)...)
	command.Env = append(os.Environ(), "INDOUBT_HOME="+h.dir)
	return command
}

// configure installs the program with a configuration file.
func configure(b *bench, settings string) (installation, error) {
	h, err := install(b)
	if err != nil {
		return h, err
	}
	path := filepath.Join(h.dir, "bench.toml")
	h.flags = []string{"--config", path}
	return h, os.WriteFile(path, []byte(settings), 0o600)
}

func freeAddress() (string, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return free.Addr().String(), free.Close()
}

// serveSSH returns once the program listens on loopback, with a key that may log in.
func serveSSH(ctx context.Context, home installation, flags ...string) (server *exec.Cmd, address string, key *openssh.Key, err error) {
	if key, err = openssh.NewKey(home.dir); err != nil {
		return nil, "", nil, err
	}
	address, err = freeAddress()
	if err = errors.Join(err, os.WriteFile(filepath.Join(home.dir, sshd.KeysFile), []byte(`role="operator" `+key.Public), 0o600)); err != nil {
		return nil, "", nil, err
	}
	log := &watchedOutput{}
	listening := log.expect("ssh listening")
	server = home.command(ctx, append([]string{"serve", "--ssh", address}, flags...)...)
	server.Stderr = log
	if err := server.Start(); err != nil {
		return nil, "", nil, err
	}
	if err := listening(ctx); err != nil {
		stopProcess(server)
		return nil, "", nil, err
	}
	return server, address, key, nil
}

func stopProcess(process *exec.Cmd) {
	_ = process.Process.Signal(syscall.SIGTERM) // it may have ended by itself
	_ = process.Wait()
}

// peakKiB is the most that a live process has had resident, which only Linux tells. Its exit status would count our memory too.
func peakKiB(process *os.Process) (peak int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Pid))
	_, after, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(after, &peak)
	return peak
}

func megabytes(kibibytes int) string { return fmt.Sprintf("%.0f MB", float64(kibibytes)*1024/1e6) }

// measured is what a command printed, and what that took.
type measured struct {
	lines, peakKiB int
	took           time.Duration
	start          []byte // of its output
}

func (m *measured) Write(p []byte) (int, error) {
	const kept = 64 << 10
	m.lines += bytes.Count(p, []byte("\n"))
	m.start = append(m.start, p[:min(len(p), kept-len(m.start))]...)
	return len(p), nil
}

// measure runs a command, and looks at its memory every few milliseconds.
func measure(command *exec.Cmd) (run measured, err error) {
	var complaints bytes.Buffer
	command.Stdout, command.Stderr = &run, &complaints
	start := time.Now()
	if err := command.Start(); err != nil {
		return run, err
	}
	ended := make(chan error)
	go func() { ended <- command.Wait() }()
	for looks := time.Tick(4 * time.Millisecond); ; {
		select {
		case <-looks:
			run.peakKiB = max(run.peakKiB, peakKiB(command.Process))
		case err := <-ended:
			run.took, run.start = time.Since(start), append(run.start, complaints.Bytes()...)
			if err != nil {
				err = fmt.Errorf("%w: %.400s", err, &complaints)
			}
			return run, err
		}
	}
}

// expectOutput fails unless the command prints the text. It may exit with 1, as one does that has nothing to act on.
func expectOutput(command *exec.Cmd, text string) (peakKiB int, err error) {
	run, err := measure(command)
	switch status := command.ProcessState.ExitCode(); {
	case !bytes.Contains(run.start, []byte(text)):
		return 0, errors.Join(err, fmt.Errorf("expected %q, and read %.400q", text, run.start))
	case status == 1:
		err = nil
	}
	return run.peakKiB, err
}

// watchedOutput discards a process's output, and watches it for one text at a time.
type watchedOutput struct {
	tail    []byte
	awaited atomic.Pointer[awaitedText]
}

type awaitedText struct {
	text []byte
	seen chan struct{}
}

func (o *watchedOutput) Write(p []byte) (int, error) {
	o.tail = append(o.tail[max(len(o.tail)-64, 0):], p...)
	if want := o.awaited.Load(); want != nil && bytes.Contains(o.tail, want.text) && o.awaited.CompareAndSwap(want, nil) {
		close(want.seen)
	}
	return len(p), nil
}

// expect returns the function that waits for the text to be written from here on.
func (o *watchedOutput) expect(text string) func(context.Context) error {
	want := &awaitedText{[]byte(text), make(chan struct{})}
	o.awaited.Store(want)
	return func(ctx context.Context) error {
		select {
		case <-want.seen:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(20 * time.Second):
			return fmt.Errorf("%q never showed", text)
		}
	}
}
