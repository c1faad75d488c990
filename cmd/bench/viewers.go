package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/creack/pty"

	"github.com/indoubt/indoubt/adapters/sandbox/openssh"
	"github.com/indoubt/indoubt/adapters/sandbox/postgres"
	sandbox "github.com/indoubt/indoubt/adapters/sandbox/stella"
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
	home, err := install(b, "--attach", "stella="+dsn)
	if err != nil {
		return load, err
	}
	server, address, key, err := serveSSH(ctx, home)
	if err != nil {
		return load, err
	}
	defer stopProcess(server)
	viewers := make([]*viewer, n)
	for i := range viewers {
		if viewers[i], err = viewerJoin(ctx, key, address); err != nil {
			return load, err
		}
		defer stopProcess(viewers[i].client)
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

// viewer is one client on a terminal of its own.
type viewer struct {
	client   *exec.Cmd
	terminal *os.File
	output   watchedOutput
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
		stopProcess(v.client)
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
