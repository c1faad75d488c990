package kill

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/indoubt/indoubt/adapters/evm/wallet"
	"github.com/indoubt/indoubt/adapters/sandbox/chain"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	"github.com/indoubt/indoubt/adapters/sandbox/rekor"
	"github.com/indoubt/indoubt/adapters/sandbox/witness"
	"github.com/indoubt/indoubt/core/job"
)

const (
	wallets    = 3
	passphrase = "guards nothing"
)

// A target makes jobs, and counts the effects that each has really had.
type target struct {
	name string
	next func(n int) (submission job.Submission, effects func() (int, error))
	// writes signals as a write request arrives, and again as it is answered. It is nil if there are no requests.
	writes chan struct{}
	// size counts all of a log's leaves, where one job's cannot be counted.
	size func() (int, error)
}

// sandbox is all four kinds of target.
type sandbox struct {
	targets []*target
	config  string
	closers []func()
}

func startSandbox(home string, seed uint64) (_ *sandbox, err error) {
	s := &sandbox{}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	s.targets = []*target{{name: "local", next: func(n int) (job.Submission, func() (int, error)) {
		return job.Submission{Payload: fmt.Append(nil, "entry ", n)}, nil
	}, size: func() (int, error) { return signedSize(home) }}}
	s.config = "[targets.local]\nkind = \"local\"\ntimeout = \"1s\"\n"
	return s, errors.Join(s.addWitness(seed), s.addRekor(home, seed), s.addChain(home, seed))
}

// signedSize reads the local log's size from the last checkpoint that was signed, which is kept outside the store.
func signedSize(home string) (size int, err error) {
	paths, _ := filepath.Glob(filepath.Join(home, "local-log", "*.checkpoint")) // the pattern is well formed
	if len(paths) != 1 {
		return 0, fmt.Errorf("the local log has %d checkpoint files", len(paths))
	}
	note, err := os.ReadFile(paths[0])
	if err == nil {
		_, err = fmt.Sscanf(string(note), "%s\n%d\n", new(string), &size)
	}
	return size, err
}

func (s *sandbox) close() {
	for _, closer := range s.closers {
		closer()
	}
}

// add slows the target's writes, so that kills find them in flight, and drops a few answers.
func (s *sandbox) add(t *target, proxy *fault.Proxy, writes fault.Match, seed uint64, config string, args ...any) {
	t.writes = make(chan struct{})
	signal := func() {
		select {
		case t.writes <- struct{}{}:
		default:
		}
		time.Sleep(rand.N(4 * time.Millisecond))
	}
	proxy.Always(fault.All(writes, fault.Chance(0.03, seed)), fault.DropAfter())
	proxy.Always(writes, func(r fault.Request, next fault.Next) fault.Response {
		signal()
		defer signal()
		return next(r)
	})
	s.targets, s.closers = append(s.targets, t), append(s.closers, proxy.Close)
	s.config += fmt.Sprintf("[targets.%s]\nkind = %[1]q\n", t.name) + fmt.Sprintf(config, args...)
}

func (s *sandbox) addWitness(seed uint64) error {
	w, err := witness.Start(witness.Options{NoDedupe: true})
	if err != nil {
		return err
	}
	t := &target{name: "witness", next: func(int) (job.Submission, func() (int, error)) {
		checkpoint := w.Registry.Next()
		return job.Submission{Payload: checkpoint}, func() (int, error) { return w.LeavesOf(checkpoint), nil }
	}}
	s.add(t, w.Proxy, fault.Method("POST"), seed, "timeout = \"1s\"\nurl = %q\nlog_id = %q\nregistry_key = %q\nwitness_key = %q\n", w.URL(), w.Registry.LogID, w.Registry.Key(), w.Key())
	return nil
}

func (s *sandbox) addRekor(home string, seed uint64) error {
	log, signer, root := rekor.New(), rekor.NewSigner(), filepath.Join(home, "trusted_root.json")
	proxy, err := fault.Serve(log)
	if err != nil {
		return err
	}
	t := &target{name: "rekor", next: func(n int) (job.Submission, func() (int, error)) {
		envelope := signer.Envelope(fmt.Appendf(nil, `{"n":%d}`, n))
		submission := job.Submission{Payload: envelope, Params: map[string]string{"verifier": string(signer.PEM())}}
		return submission, func() (int, error) { return log.Leaves(envelope), nil }
	}}
	s.add(t, proxy, fault.Body("proposedContent"), seed, "timeout = \"1s\"\nurl = %q\ntrusted_root = %q\n", proxy.URL(), root)
	return os.WriteFile(root, log.TrustedRoot(), 0o600)
}

func (s *sandbox) addChain(home string, seed uint64) error {
	node, err := chain.Start(chain.Options{})
	if err != nil {
		return err
	}
	node.AutoMine(100 * time.Millisecond)
	s.closers = append(s.closers, func() { _ = node.Close() })
	proxy, err := fault.Forward(node.URL)
	if err != nil {
		return err
	}
	keys := wallet.Folder{Path: filepath.Join(home, "keys"), Light: true}
	for n := range wallets {
		if _, err := keys.Add(chain.Key(n), passphrase); err != nil {
			return err
		}
	}
	t := &target{name: "evm", next: func(n int) (job.Submission, func() (int, error)) {
		key := fmt.Sprint("job-", n)
		call := fmt.Appendf(nil, `{"key":%q,"to":%q,"data":%q,"operation":"create"}`, key, chain.Counter, hexutil.Encode(chain.CountData(key)))
		return job.Submission{Payload: call}, func() (int, error) { return node.Count(key) }
	}}
	s.add(t, proxy, fault.RPC("eth_sendRawTransaction"), seed,
		"rpc = [%q]\nchain_id = %d\nfinality = 2\nkeystore = %q\nresend_after = \"200ms\"\n", proxy.URL(), chain.ID, keys.Path)
	return nil
}

// await returns at the target's next write, or after a while if it has none.
func (t *target) await(ctx context.Context, limit time.Duration) (writing bool) {
	select {
	case <-t.writes:
		return true
	case <-time.After(limit):
	case <-ctx.Done():
	}
	return false
}
