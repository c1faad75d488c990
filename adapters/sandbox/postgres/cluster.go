// Package postgres runs a throwaway PostgreSQL cluster on loopback, from the installed server programs.
package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// EnvServer names the variable that holds the URL of a server to use in place of a new cluster.
const EnvServer = "INDOUBT_TEST_POSTGRES"

// ErrNotInstalled means that there is no initdb to make a cluster with.
var ErrNotInstalled = errors.New("PostgreSQL's initdb is neither on PATH nor in /usr/lib/postgresql; install the server, or set " + EnvServer)

// Options says how a cluster runs.
type Options struct {
	// Durable keeps the server's own defaults. Otherwise nothing is synced to disk,
	// which survives a killed server but not a failed machine.
	Durable bool
	// Settings are further lines of postgresql.conf.
	Settings []string
}

// Server is a running PostgreSQL in which databases can be made.
type Server struct {
	// DSN is the URL of a database that always exists, as a superuser.
	DSN string
}

// Cluster is a server of our own. It is stopped and removed by Close, or when this process ends.
type Cluster struct {
	Server
	bin, dir string
	owner    *syscall.Credential
	reaper   *exec.Cmd
	lifeline io.Closer
}

// Start makes a cluster and returns once it accepts connections.
func Start(o Options) (*Cluster, error) {
	bin, err := programs()
	if err != nil {
		return nil, err
	}
	owner, err := unprivileged()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "indoubt-postgres-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{bin: bin, dir: dir, owner: owner}
	if err := c.startReaper(); err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	if err := c.create(o); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// startReaper leaves a shell reading a pipe from this process. The pipe closes however the process ends.
func (c *Cluster) startReaper() (err error) {
	if c.owner != nil {
		if err := os.Chown(c.dir, int(c.owner.Uid), int(c.owner.Gid)); err != nil {
			return err
		}
	}
	c.reaper = c.command("/bin/sh", "-c", `read -r _; "$0" stop -D "$1" -m immediate; rm -rf "$1"`, filepath.Join(c.bin, "pg_ctl"), c.dir)
	if c.lifeline, err = c.reaper.StdinPipe(); err != nil {
		return err
	}
	return c.reaper.Start()
}

func (c *Cluster) create(o Options) error {
	if err := c.run("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"); err != nil {
		return err
	}
	port, err := freePort()
	if err != nil {
		return err
	}
	c.DSN = fmt.Sprintf("postgres://postgres@127.0.0.1:%d/postgres?sslmode=disable", port)
	settings := []string{"listen_addresses = '127.0.0.1'", "unix_socket_directories = ''", "max_connections = 200", "port = " + strconv.Itoa(port)}
	if !o.Durable {
		settings = append(settings, "fsync = off", "full_page_writes = off")
	}
	settings = append(settings, o.Settings...)
	if err := os.WriteFile(filepath.Join(c.dir, "postgresql.auto.conf"), []byte(strings.Join(settings, "\n")+"\n"), 0o600); err != nil {
		return err
	}
	return c.Resume()
}

// Stop ends the server without a checkpoint, as a crash would. Its data stays.
func (c *Cluster) Stop() error { return c.run("pg_ctl", "stop", "--mode=immediate") }

// Resume starts a stopped server at the same address, and returns once it accepts connections.
func (c *Cluster) Resume() error {
	log := filepath.Join(c.dir, "server.log")
	if err := c.run("pg_ctl", "start", "--log="+log); err != nil {
		said, _ := os.ReadFile(log) // absent if the server never ran
		return fmt.Errorf("%w\n%s", err, said)
	}
	return nil
}

// Restart is Stop, then Resume.
func (c *Cluster) Restart() error {
	if err := c.Stop(); err != nil {
		return err
	}
	return c.Resume()
}

// Close stops the server and removes its files.
func (c *Cluster) Close() error { return errors.Join(c.lifeline.Close(), c.reaper.Wait()) }

func (c *Cluster) run(program string, args ...string) error {
	output, err := c.command(filepath.Join(c.bin, program), append(args, "--pgdata="+c.dir)...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, output)
	}
	return nil
}

func (c *Cluster) command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Dir = "/"
	// Its own session keeps a Ctrl-C or a hang-up from ending the reaper before it has cleaned up.
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: c.owner, Setsid: true}
	return cmd
}

// Database makes an empty database, and returns its URL and the function that drops it.
func (s Server) Database(ctx context.Context) (dsn string, drop func() error, err error) {
	location, err := url.Parse(s.DSN)
	if err != nil || location.Scheme == "" {
		return "", nil, errors.New("the server must be given as a postgres:// URL")
	}
	name := "indoubt_" + strings.ToLower(rand.Text())
	if err := s.Exec(ctx, "CREATE DATABASE "+name); err != nil {
		return "", nil, err
	}
	location.Path = "/" + name
	return location.String(), func() error {
		return s.Exec(context.WithoutCancel(ctx), "DROP DATABASE "+name+" WITH (FORCE)")
	}, nil
}

// Exec runs a statement in the database that DSN names.
func (s Server) Exec(ctx context.Context, statement string) error {
	conn, err := pgx.Connect(ctx, s.DSN)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}

// programs returns the folder that holds initdb and pg_ctl.
func programs() (string, error) {
	if path, err := exec.LookPath("initdb"); err == nil {
		path, err = filepath.EvalSymlinks(path)
		return filepath.Dir(path), err
	}
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is well formed
	if len(found) == 0 {
		return "", ErrNotInstalled
	}
	return filepath.Dir(found[len(found)-1]), nil
}

// unprivileged returns who the server runs as, since it refuses to be root. Nil means this user.
func unprivileged() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	var owner syscall.Credential
	_, err = fmt.Sscan(nobody.Uid+" "+nobody.Gid, &owner.Uid, &owner.Gid)
	return &owner, err
}

func freePort() (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil
}
