package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/creack/pty"

	"github.com/indoubt/indoubt/adapters/sandbox/openssh"
	"github.com/indoubt/indoubt/adapters/sandbox/postgres"
	sandbox "github.com/indoubt/indoubt/adapters/sandbox/stella"
	"github.com/indoubt/indoubt/adapters/sshd"
)

func init() { register("viewers", viewersSuite) }

const (
	viewersCrowd  = 50
	viewersWindow = 10 * time.Second
)

// viewersSuite counts the statements that reach an attached database, where no engine's work
// dilutes them. Each viewer is an OpenSSH client at 120x40; all look at the overview, then all at the jobs.
func viewersSuite(ctx context.Context, b *bench) error {
	cluster, err := postgres.Start(postgres.Options{Settings: []string{"shared_preload_libraries = 'pg_stat_statements'"}})
	if err != nil {
		return err
	}
	defer cluster.Close()
	table, err := sandbox.Create(ctx, cluster.DSN)
	if err != nil {
		return err
	}
	defer table.Close()
	if err := table.Fill(ctx, "dead_letter", 2000); err != nil {
		return err
	}
	if _, err := table.Pool.Exec(ctx, "CREATE EXTENSION pg_stat_statements"); err != nil {
		return err
	}
	alone, err := viewersMeasure(ctx, b, cluster.DSN, table, 1)
	if err != nil {
		return err
	}
	crowd, err := viewersMeasure(ctx, b, cluster.DSN, table, viewersCrowd)
	if err != nil {
		return err
	}
	for i, screen := range []string{"the overview", "a list of jobs"} {
		b.add(row{
			Work: fmt.Sprintf("%d SSH viewers on %s: statements", viewersCrowd, screen),
			Ours: fmt.Sprintf("%.1f/s (%.2fx)", crowd.statements[i], crowd.statements[i]/alone.statements[i]),
			Peer: "one viewer", Theirs: fmt.Sprintf("%.1f/s", alone.statements[i]), Goal: "at most 1.2x",
		})
	}
	b.add(row{
		Work: fmt.Sprintf("%d SSH viewers: resident memory for each", viewersCrowd),
		Ours: fmt.Sprintf("%.2f MB", (crowd.resident-alone.resident)/1e6/(viewersCrowd-1)), Goal: "under 5 MB",
	})
	return nil
}

type viewersLoad struct {
	statements [2]float64 // a second, on each screen
	resident   float64    // bytes
}

func viewersMeasure(ctx context.Context, b *bench, dsn string, table *sandbox.Table, n int) (load viewersLoad, err error) {
	server, address, key, err := viewersServe(ctx, b, dsn)
	if err != nil {
		return load, err
	}
	defer viewersStop(server)
	viewers := make([]*viewer, n)
	for i := range viewers {
		if viewers[i], err = viewerJoin(ctx, key, address); err != nil {
			return load, err
		}
		defer viewersStop(viewers[i].client)
	}
	for screen := range load.statements {
		if screen > 0 {
			for _, v := range viewers {
				if err := v.press(ctx, "\r", "tenant-"); err != nil {
					return load, err
				}
			}
		}
		if _, err := table.Pool.Exec(ctx, "SELECT pg_stat_statements_reset()"); err != nil {
			return load, err
		}
		time.Sleep(viewersWindow)
		err := table.Pool.QueryRow(ctx, "SELECT sum(calls) / $1::float8 FROM pg_stat_statements WHERE query NOT LIKE '%pg_stat_statements%'", viewersWindow.Seconds()).
			Scan(&load.statements[screen])
		if err != nil {
			return load, err
		}
	}
	kibibytes, err := exec.CommandContext(ctx, "ps", "-o", "rss=", "-p", strconv.Itoa(server.Process.Pid)).Output()
	if err != nil {
		return load, err
	}
	load.resident, err = strconv.ParseFloat(strings.TrimSpace(string(kibibytes)), 64)
	load.resident *= 1024
	return load, err
}

func viewersServe(ctx context.Context, b *bench, dsn string) (server *exec.Cmd, address string, key *openssh.Key, err error) {
	program, err := b.program()
	if err != nil {
		return nil, "", nil, err
	}
	home, err := b.dir()
	if err != nil {
		return nil, "", nil, err
	}
	if key, err = openssh.NewKey(home); err != nil {
		return nil, "", nil, err
	}
	if err := os.WriteFile(filepath.Join(home, sshd.KeysFile), []byte(key.Public), 0o600); err != nil {
		return nil, "", nil, err
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, "", nil, err
	}
	address = free.Addr().String()
	free.Close()
	log := &viewerOutput{}
	listening := log.expect("ssh listening")
	server = exec.CommandContext(ctx, program, "serve", "--ssh", address, "--attach", "stella="+dsn)
	server.Env, server.Stderr = append(os.Environ(), "INDOUBT_HOME="+home), log
	if err := server.Start(); err != nil {
		return nil, "", nil, err
	}
	if err := listening(ctx); err != nil {
		viewersStop(server)
		return nil, "", nil, err
	}
	return server, address, key, nil
}

func viewersStop(process *exec.Cmd) {
	_ = process.Process.Signal(syscall.SIGTERM) // it may have ended by itself
	_ = process.Wait()
}

// viewer is one client on a terminal of its own.
type viewer struct {
	client   *exec.Cmd
	terminal *os.File
	output   viewerOutput
}

func viewerJoin(ctx context.Context, key *openssh.Key, address string) (v *viewer, err error) {
	v = &viewer{client: key.Command(ctx, address, []string{"-o", "SendEnv=LANG"})}
	v.client.Env = []string{"TERM=xterm-256color", "LANG=C.UTF-8"}
	shown := v.output.expect("dead_letter")
	if v.terminal, err = pty.StartWithSize(v.client, &pty.Winsize{Cols: 120, Rows: 40}); err != nil {
		return nil, err
	}
	go func() {
		defer v.terminal.Close()
		_, _ = io.Copy(&v.output, v.terminal) // it ends with the client
	}()
	if err := shown(ctx); err != nil {
		viewersStop(v.client)
		return nil, err
	}
	return v, nil
}

func (v *viewer) press(ctx context.Context, keys, thenShown string) error {
	shown := v.output.expect(thenShown)
	if _, err := v.terminal.WriteString(keys); err != nil {
		return err
	}
	return shown(ctx)
}

// viewerOutput discards a process's output, and watches it for one text at a time.
type viewerOutput struct {
	tail    []byte
	awaited atomic.Pointer[viewerText]
}

type viewerText struct {
	text []byte
	seen chan struct{}
}

func (o *viewerOutput) Write(p []byte) (int, error) {
	o.tail = append(o.tail[max(len(o.tail)-64, 0):], p...)
	if want := o.awaited.Load(); want != nil && bytes.Contains(o.tail, want.text) && o.awaited.CompareAndSwap(want, nil) {
		close(want.seen)
	}
	return len(p), nil
}

// expect returns the function that waits for the text to be written from here on.
func (o *viewerOutput) expect(text string) func(context.Context) error {
	want := &viewerText{[]byte(text), make(chan struct{})}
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
