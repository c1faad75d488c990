package main

import (
	"bufio"
	"bytes"
	"context"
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

// serve returns once the program listens for a protocol, ssh or http, on loopback.
func serve(ctx context.Context, home installation, protocol string, flags ...string) (server *exec.Cmd, address string, err error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, "", err
	}
	address = free.Addr().String()
	free.Close()
	log := &watchedOutput{}
	listening := log.expect(protocol + " listening")
	server = home.command(ctx, append([]string{"serve", "--" + protocol, address}, flags...)...)
	server.Stderr = log
	if err := server.Start(); err != nil {
		return nil, "", err
	}
	if err := listening(ctx); err != nil {
		stopProcess(server)
		return nil, "", err
	}
	return server, address, nil
}

// serveSSH also returns a key that may log in.
func serveSSH(ctx context.Context, home installation, flags ...string) (server *exec.Cmd, address string, key *openssh.Key, err error) {
	if key, err = openssh.NewKey(home.dir); err != nil {
		return nil, "", nil, err
	}
	if err := os.WriteFile(filepath.Join(home.dir, sshd.KeysFile), []byte(key.Public), 0o600); err != nil {
		return nil, "", nil, err
	}
	server, address, err = serve(ctx, home, "ssh", flags...)
	return server, address, key, err
}

func stopProcess(process *exec.Cmd) {
	_ = process.Process.Signal(syscall.SIGTERM) // it may have ended by itself
	_ = process.Wait()
}

type listing struct {
	lines, peakKiB int
	took           time.Duration
}

const sampleEvery = 200

// measureListing reads the peak from the live process, since its exit status would count this one's memory too.
func measureListing(command *exec.Cmd) (run listing, err error) {
	output, err := command.StdoutPipe()
	if err != nil {
		return run, err
	}
	start := time.Now()
	if err := command.Start(); err != nil {
		return run, err
	}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if run.lines++; run.lines%sampleEvery != 0 {
			continue
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", command.Process.Pid))
		if _, peak, alive := strings.Cut(string(status), "VmHWM:"); alive {
			_, _ = fmt.Sscan(peak, &run.peakKiB)
		}
	}
	err = command.Wait()
	run.took = time.Since(start)
	return run, err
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
