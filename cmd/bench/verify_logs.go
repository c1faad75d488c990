package main

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/indoubt/indoubt/adapters/locallog"
	"github.com/indoubt/indoubt/adapters/rekor"
	sandbox "github.com/indoubt/indoubt/adapters/sandbox/rekor"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/adapters/store"
	"github.com/indoubt/indoubt/core/engine"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/reconcile"
)

func init() {
	register("verify-readback", verifyReadbackSuite)
	register("verify-local", verifyLocalSuite)
}

// verifyReadbackSuite reads back envelopes that have no verifier and no UUID, of which a quarter landed.
// The log runs in this process, so its signing is in the time.
func verifyReadbackSuite(ctx context.Context, b *bench) error {
	dir, err := b.dir()
	if err != nil {
		return err
	}
	log, signer, root := sandbox.New(), sandbox.NewSigner(), filepath.Join(dir, "trusted_root.json")
	server := httptest.NewServer(log)
	defer server.Close()
	if err := os.WriteFile(root, log.TrustedRoot(), 0o600); err != nil {
		return err
	}
	target, err := rekor.New("log", rekor.Config{URL: server.URL, TrustedRoot: setting.Path(root)})
	if err != nil {
		return err
	}
	s, err := store.Open(ctx, store.Options{Memory: true})
	if err != nil {
		return err
	}
	defer s.Close()
	cases := make([]*reconcile.Case, b.size(20_000))
	for i := range cases {
		envelope := signer.Envelope(fmt.Appendf(nil, `{"build":%1000d}`, i))
		cases[i] = &reconcile.Case{Ref: job.Ref{Queue: "attached", ID: job.ID(fmt.Sprint(i))}, Subject: &job.Subject{Kind: rekor.Kind, Target: target.Name, Payload: envelope}}
		if i%4 == 0 {
			if _, err := log.Add(envelope, signer.PEM()); err != nil {
				return err
			}
		}
	}
	start := time.Now()
	for batch := range slices.Chunk(cases, 500) {
		if err := (reconcile.Reconciler{Store: s, Targets: port.Targets{All: []*port.Target{&target}}}).Read(ctx, batch, reconcile.Reach{}); err != nil {
			return err
		}
	}
	took := time.Since(start)
	for i, c := range cases {
		if want := map[bool]string{true: job.OutcomeVerified, false: job.OutcomeNotFound}[i%4 == 0]; c.Verdict.Outcome != want {
			return fmt.Errorf("job %d is not %s: %s", i, want, c.Verdict.Summary)
		}
	}
	b.add(row{Work: fmt.Sprintf("read back %s envelopes from Rekor v1 on loopback", humanize.Comma(int64(len(cases)))), Ours: perSecond(len(cases), took)})
	return nil
}

// verifyLocalSuite drains jobs into the local log, each with its verified proof, on a durable SQLite store.
func verifyLocalSuite(ctx context.Context, b *bench) error {
	dir, err := b.dir()
	if err != nil {
		return err
	}
	s, err := store.Open(ctx, store.Options{Path: filepath.Join(dir, "store.db")})
	if err != nil {
		return err
	}
	defer s.Close()
	target, err := locallog.New("local", locallog.Config{}, s, dir)
	if err != nil {
		return err
	}
	targets, items := port.Targets{All: []*port.Target{&target}}, make([]native.Item, b.size(20_000))
	for i := range items {
		items[i].Payload = fmt.Appendf(nil, "%200d", i)
	}
	native.New(s, targets, job.NativeQueue).Enqueue(ctx, &target, items)
	start := time.Now()
	if err := engine.New(engine.Options{Store: s, Targets: targets}).Drain(ctx); err != nil {
		return err
	}
	took := time.Since(start)
	done, err := s.Jobs(job.NativeQueue).Count(ctx, query.Filter{}.WithStates(job.Done), s.Now())
	if err != nil {
		return err
	}
	if done != len(items) {
		return fmt.Errorf("%d of %d jobs are done", done, len(items))
	}
	b.add(row{Work: fmt.Sprintf("drain %s jobs into the local log", humanize.Comma(int64(done))), Ours: perSecond(done, took)})
	return nil
}
