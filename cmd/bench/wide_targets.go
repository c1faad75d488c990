package main

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/indoubt/indoubt/adapters/sandbox/rekor"
	"github.com/indoubt/indoubt/adapters/sandbox/witness"
)

// wideTarget is a target on its sandbox, with its default settings.
type wideTarget struct {
	kind, settings string
	files          map[string][]byte // that the settings name
	jobs           int
	payload        func(i int) []byte
	// effects is the sandbox's own count. The local log has none apart from the store.
	effects func() int
}

// wideTargets times files into verified jobs. The sandboxes run in this process, so their signing is in the time.
func wideTargets(ctx context.Context, b *bench) error {
	w, err := witness.Start(witness.Options{NoDedupe: true})
	if err != nil {
		return err
	}
	defer w.Close()
	log, signer := rekor.New(), rekor.NewSigner()
	server := httptest.NewServer(log)
	defer server.Close()
	statement := func(i int) []byte { return fmt.Appendf(nil, `{"build":%1000d}`, i) }

	var errs []error
	for _, t := range []wideTarget{{
		kind: "witness", jobs: b.size(2000), payload: func(int) []byte { return w.Registry.Next() }, effects: w.Leaves,
		settings: fmt.Sprintf("url = %q\nlog_id = %q\nregistry_key = %q\nwitness_key = %q\n", w.URL(), w.Registry.LogID, w.Registry.Key(), w.Key()),
	}, {
		kind: "rekor", jobs: b.size(2000), payload: func(i int) []byte { return signer.Envelope(statement(i)) }, effects: log.Size,
		settings: fmt.Sprintf("url = %q\ntrusted_root = 'root.json'\nverifier = 'signer.pem'\n", server.URL),
		files:    map[string][]byte{"root.json": log.TrustedRoot(), "signer.pem": signer.PEM()},
	}, {
		kind: "local", jobs: b.size(10_000), payload: statement,
	}} {
		if err := t.measure(ctx, b); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", t.kind, err))
		}
	}
	return errors.Join(errs...)
}

func (t wideTarget) measure(ctx context.Context, b *bench) error {
	home, err := install(b)
	if err != nil {
		return err
	}
	write := func(name string, content []byte) {
		err = errors.Join(err, os.WriteFile(filepath.Join(home.dir, name), content, 0o600))
	}
	home.flags = []string{"--config", filepath.Join(home.dir, "bench.toml")}
	write("bench.toml", fmt.Appendf(nil, "[targets.%s]\nkind = %[1]q\n%s", t.kind, t.settings))
	for name, content := range t.files {
		write(name, content)
	}
	enqueue := home.command(ctx, "enqueue", "--target", t.kind)
	for i := range t.jobs {
		write(strconv.Itoa(i), t.payload(i))
		enqueue.Args = append(enqueue.Args, strconv.Itoa(i))
	}
	if enqueue.Dir = home.dir; err != nil {
		return err
	}
	took, err := median(1, func() error {
		return errors.Join(wideExpect(enqueue, ""), wideExpect(home.command(ctx, "serve", "--drain"), ""))
	})
	if err != nil {
		return err
	}
	done, err := measureListing(home.command(ctx, "jobs", "--ids", "--where", "state:done proof:landed"))
	if err = errors.Join(err, expectCount("verified jobs", done.lines, t.jobs)); t.effects != nil {
		err = errors.Join(err, expectCount("effects", t.effects(), t.jobs))
	}
	if err == nil {
		b.add(row{Work: fmt.Sprintf("enqueue and serve --drain: %s files to %s", humanize.Comma(int64(t.jobs)), t.kind), Ours: perSecond(t.jobs, took)})
	}
	return err
}
