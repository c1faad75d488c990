package main

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/indoubt/indoubt/adapters/sandbox/chain"
	"github.com/indoubt/indoubt/adapters/sandbox/rekor"
	"github.com/indoubt/indoubt/adapters/sandbox/rekorv2"
	"github.com/indoubt/indoubt/adapters/sandbox/witness"
)

func init() { register("targets", targetsSuite) }

// targetRig is a target on loopback, with its default settings.
type targetRig struct {
	name, kind, settings string
	files                map[string][]byte // that the settings name
	wallets              int
	jobs                 int
	payload              func(i int) []byte
	// effects is the service's own count. The local log has none apart from the store.
	effects func() int
}

// targetsSuite times files into verified jobs. The services share our two cores, so their signing is in the time.
func targetsSuite(ctx context.Context, b *bench) error {
	var errs []error
	for _, start := range []func(context.Context, *bench) (targetRig, error){targetWitness, targetRekorV1, targetRekorV2, targetLocal, targetChain} {
		t, err := start(ctx, b)
		if err == nil {
			err = t.measure(ctx, b)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", t.name, err))
		}
	}
	return errors.Join(errs...)
}

func targetStatement(i int) []byte { return fmt.Appendf(nil, `{"build":%1000d}`, i) }

func targetLocal(_ context.Context, b *bench) (targetRig, error) {
	return targetRig{name: "the local log", kind: "local", jobs: b.size(10_000), payload: targetStatement}, nil
}

func targetWitness(_ context.Context, b *bench) (targetRig, error) {
	t := targetRig{name: "a witness", kind: "witness", jobs: b.size(2000)}
	w, err := witness.Start(witness.Options{NoDedupe: true})
	if err != nil {
		return t, err
	}
	b.atEnd(func() { w.Close() })
	t.payload, t.effects = func(int) []byte { return w.Registry.Next() }, w.Leaves
	t.settings = fmt.Sprintf("url = %q\nlog_id = %q\nregistry_key = %q\nwitness_key = %q\n", w.URL(), w.Registry.LogID, w.Registry.Key(), w.Key())
	return t, nil
}

func targetRekor(b *bench, name string, log http.Handler, root []byte, effects func() int) targetRig {
	server, signer := httptest.NewServer(log), rekor.NewSigner()
	b.atEnd(server.Close)
	return targetRig{
		name: name, kind: "rekor", jobs: b.size(2000), effects: effects, payload: func(i int) []byte { return signer.Envelope(targetStatement(i)) },
		settings: fmt.Sprintf("url = %q\ntrusted_root = 'root.json'\nverifier = 'signer.pem'\n", server.URL),
		files:    map[string][]byte{"root.json": root, "signer.pem": signer.PEM()},
	}
}

func targetRekorV1(_ context.Context, b *bench) (targetRig, error) {
	log := rekor.New()
	return targetRekor(b, "Rekor v1", log, log.TrustedRoot(), log.Size), nil
}

func targetRekorV2(ctx context.Context, b *bench) (targetRig, error) {
	t := targetRig{name: "the real Rekor v2 server"}
	program, err := exec.CommandContext(ctx, "go", "tool", "-C", "../../.ci/tools", "-n", "posix").Output()
	dir, dirErr := b.dir()
	public, private, keyErr := ed25519.GenerateKey(nil)
	if err = errors.Join(err, dirErr, keyErr); err != nil {
		return t, err
	}
	log, err := rekorv2.Start(ctx, strings.TrimSpace(string(program)), dir, private)
	if err != nil {
		return t, err
	}
	b.atEnd(log.Close)
	return targetRekor(b, t.name, log, rekorv2.TrustedRoot(public), log.Leaves), nil
}

// targetChain has blocks so quick that the time is ours and the node's. Unlocking the wallets is in it.
func targetChain(_ context.Context, b *bench) (targetRig, error) {
	t := targetRig{name: "go-ethereum, 4 wallets, 100 ms blocks", kind: "evm", wallets: 4, jobs: b.size(2000), payload: laneJob}
	node, err := chain.Start(chain.Options{})
	if err != nil {
		return t, err
	}
	node.Commit()
	stopMining := sync.OnceFunc(node.AutoMine(100 * time.Millisecond))
	b.atEnd(func() { stopMining(); node.Close() })
	t.settings = fmt.Sprintf("rpc = [%q]\nchain_id = %d\nfinality = 1\n", node.URL, chain.ID)
	t.effects = func() (total int) {
		stopMining()
		for i := range t.jobs {
			effects, _ := node.Count(laneKey(i)) // a failure shows in the total
			total += effects
		}
		return total
	}
	return t, nil
}

func (t targetRig) measure(ctx context.Context, b *bench) error {
	home, err := configure(b, fmt.Sprintf("[targets.%s]\nkind = %[1]q\n%s", t.kind, t.settings))
	if err != nil {
		return err
	}
	run := func(input string, args ...string) (measured, error) {
		command := home.command(ctx, args...)
		command.Dir, command.Stdin, command.Env = home.dir, strings.NewReader(input), append(command.Env, "INDOUBT_PASSPHRASE=benchmark")
		return measure(command)
	}
	files, enqueue := maps.Collect(maps.All(t.files)), []string{"enqueue", "--target", t.kind}
	for i := range t.jobs {
		files[strconv.Itoa(i)], enqueue = t.payload(i), append(enqueue, strconv.Itoa(i))
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(home.dir, name), content, 0o600); err != nil {
			return err
		}
	}
	for key := range t.wallets {
		if _, err := run(fmt.Sprintf("%x", crypto.FromECDSA(chain.Key(key))), "wallet", "add", "--target", t.kind); err != nil {
			return err
		}
	}
	enqueued, errEnqueue := run("", enqueue...)
	drained, errDrain := run("", "serve", "--drain")
	done, errDone := run("", "jobs", "--ids", "--where", "state:done proof:landed")
	if err = errors.Join(errEnqueue, errDrain, errDone, expectCount("verified jobs", done.lines, t.jobs)); t.effects != nil {
		err = errors.Join(err, expectCount("effects", t.effects(), t.jobs))
	}
	if err != nil {
		return err
	}
	jobs := humanize.Comma(int64(t.jobs))
	b.add(row{Work: fmt.Sprintf("enqueue and serve --drain: %s files to %s", jobs, t.name), Ours: perSecond(t.jobs, enqueued.took+drained.took)})
	if t.kind != "rekor" && t.kind != "local" { // the kinds that reverify covers
		return nil
	}
	reverify := home.command(ctx, "reverify", "--all")
	took, err := median(1, func() error {
		_, err := expectOutput(reverify, jobs+" verified, 0 failed")
		return err
	})
	if err == nil {
		b.add(row{Work: fmt.Sprintf("reverify --all: %s jobs on %s", jobs, t.name), Ours: perSecond(t.jobs, took)})
	}
	return err
}
