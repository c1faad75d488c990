package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	sigbundle "github.com/sigstore/sigstore-go/pkg/bundle"
	sigroot "github.com/sigstore/sigstore-go/pkg/root"
	sigverify "github.com/sigstore/sigstore-go/pkg/verify"
	"golang.org/x/sync/errgroup"

	"github.com/indoubt/indoubt/adapters/rekor"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/core/job"
)

func init() { register("verify", verifySuite) }

const (
	verifyVectors = "../../../shared/vectors/rekor"
	verifyRounds  = 9
)

// verifySuite takes public bundles from bytes to a verdict. Each side reads the trusted root once.
// Ours keeps nothing from one entry to the next, so every call is a cold one.
func verifySuite(ctx context.Context, b *bench) error {
	calls := max(b.size(300), 30)
	for _, c := range []struct {
		name, bundle, root string
		scale              bool
	}{
		{"v1 dsse", "happy-path-intoto-in-dsse-v3", "production", true},
		{"v1 hashedrekord", "happy-path-v0.1", "production", false},
		{"v2 dsse", "rekor2-dsse-happy-path", "staging-b", true},
		{"v2 hashedrekord", "rekor2-happy-path", "staging-a", false},
	} {
		ours, theirs, err := verifyPair(c.bundle, c.root)
		if err != nil {
			return err
		}
		runs := []verifyRun{{ours, 1}, {theirs, 1}}
		if c.scale && runtime.NumCPU() > 1 {
			runs = append(runs, verifyRun{ours, runtime.NumCPU()})
		}
		each, err := verifyInTurns(ctx, calls, runs)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		b.add(row{
			Work: "verify a Rekor " + c.name + " entry, one core", Ours: millis(each[0]),
			Peer: "sigstore-go", Theirs: millis(each[1]), Ratio: each[1].Seconds() / each[0].Seconds(), Goal: "2x",
		})
		if len(each) > 2 {
			b.add(row{
				Work: fmt.Sprintf("verify Rekor %s entries, %d cores", c.name, runtime.NumCPU()), Ours: perSecond(1, each[2]),
				Peer: "ours, one core", Theirs: perSecond(1, each[0]), Ratio: each[0].Seconds() / each[2].Seconds(), Goal: "scales",
			})
		}
	}
	return nil
}

func verifyPair(bundle, root string) (ours, theirs func() error, err error) {
	file, err := os.ReadFile(filepath.Join(verifyVectors, "cases", bundle, "bundle.sigstore.json"))
	if err != nil {
		return nil, nil, fmt.Errorf("the public test data is absent: %w", err)
	}
	rootPath := filepath.Join(verifyVectors, "roots", root+".json")
	ourRoot, ourErr := rekor.LoadRoot(setting.Path(rootPath))
	theirRoot, theirErr := sigroot.NewTrustedRootFromPath(rootPath)
	ours = func() error {
		v, err := rekor.VerifyBundle(file, ourRoot, nil)
		if err == nil && !v.Is(job.Landed) {
			err = errors.New(v.Summary)
		}
		return err
	}
	theirs = func() error {
		var parsed sigbundle.Bundle
		if err := parsed.UnmarshalJSON(file); err != nil {
			return err
		}
		_, err := sigverify.VerifyTlogEntry(&parsed, theirRoot, 1, true)
		return err
	}
	return ours, theirs, errors.Join(ourErr, theirErr)
}

type verifyRun struct {
	verify func() error
	cores  int
}

// verifyInTurns returns each run's median time for one entry. Taking turns spreads any noise over them all.
func verifyInTurns(ctx context.Context, calls int, runs []verifyRun) ([]time.Duration, error) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	times := make([][]time.Duration, len(runs))
	for range verifyRounds {
		for i, run := range runs {
			runtime.GOMAXPROCS(run.cores) // the collector gets no core of its own
			start := time.Now()
			var workers errgroup.Group
			for range run.cores {
				workers.Go(func() (err error) {
					for n := 0; n < calls && err == nil; n++ {
						err = run.verify()
					}
					return err
				})
			}
			if err := errors.Join(workers.Wait(), ctx.Err()); err != nil {
				return nil, err
			}
			times[i] = append(times[i], time.Since(start)/time.Duration(calls*run.cores))
		}
	}
	each := make([]time.Duration, len(runs))
	for i := range times {
		slices.Sort(times[i])
		each[i] = times[i][verifyRounds/2]
	}
	return each, nil
}
