package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/indoubt/indoubt/adapters/sandbox/dkg"
)

func init() { register("dkg", dkgSuite) }

const dkgHeld = 40

// dkgStart runs a stand-in daemon that has no paging, and returns its home.
func dkgStart(b *bench, finalized int) (daemon *dkg.Daemon, home string, err error) {
	daemon = dkg.New(dkg.Settings{History: finalized})
	for number := range dkgHeld {
		daemon.Put(dkg.Job{Number: number, Hash: sha256.Sum256(fmt.Append(nil, number))}.Record())
	}
	if home, err = b.dir(); err != nil {
		return nil, "", err
	}
	handler, err := dkgRecorded(daemon, filepath.Join(home, "history.json"))
	if err != nil {
		return nil, "", err
	}
	server := httptest.NewServer(handler)
	b.atEnd(server.Close)
	_, port, err := net.SplitHostPort(server.Listener.Addr().String())
	return daemon, home, errors.Join(err, os.WriteFile(filepath.Join(home, "api.port"), []byte(port), 0o600),
		os.WriteFile(filepath.Join(home, "auth.token"), []byte(dkg.OperatorToken), 0o600))
}

// dkgRecorded serves the history from a file, since making it up takes the stand-in longer than reading it takes us.
func dkgRecorded(daemon http.Handler, path string) (http.Handler, error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	request := httptest.NewRequestWithContext(context.Background(), http.MethodGet, "/api/publisher/jobs?status=finalized", nil)
	request.Header.Set("Authorization", "Bearer "+dkg.OperatorToken)
	daemon.ServeHTTP(fileAnswer{httptest.NewRecorder(), file}, request)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("status") == "finalized" {
			http.ServeFile(w, r, path)
		} else {
			daemon.ServeHTTP(w, r)
		}
	}), file.Close()
}

// fileAnswer sends an answer's body to a file.
type fileAnswer struct {
	http.ResponseWriter
	file *os.File
}

func (a fileAnswer) Write(body []byte) (int, error) { return a.file.Write(body) }

// dkgSuite counts what an incident asks of a daemon with a long history.
func dkgSuite(ctx context.Context, b *bench) error {
	finalized := b.size(100_000)
	daemon, home, err := dkgStart(b, finalized)
	if err != nil {
		return err
	}
	program, err := install(b, "--attach", "dkg="+home)
	if err != nil {
		return err
	}
	before := daemon.Requests("")
	run, err := measure(program.command(ctx, "jobs", "--json", "--where", "state:held"))
	if err = errors.Join(err, expectCount("held jobs", run.lines, dkgHeld)); err != nil {
		return err
	}
	b.add(row{
		Work: fmt.Sprintf("DKG: explain %d held jobs beside %d finalized", dkgHeld, finalized),
		Ours: fmt.Sprintf("%s, %d requests, %d at once", millis(run.took), daemon.Requests("")-before, daemon.MostAtOnce()),
	})
	run, err = measure(program.command(ctx, "jobs", "--json"))
	if err = errors.Join(err, expectCount("jobs", run.lines, dkgHeld+finalized)); err != nil {
		return err
	}
	b.add(row{Work: fmt.Sprintf("DKG: list %d finalized jobs", finalized), Ours: cost{run.took, run.peakKiB}.String(), Goal: "under 100 MB"})
	return nil
}
