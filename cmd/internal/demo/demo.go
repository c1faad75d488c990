// Package demo plays an incident on the sandbox, with the real engine, and then keeps a little work flowing.
//
// The engine would settle held Rekor and EVM jobs by itself. So that they wait for an operator, it reaches
// those targets by routes of its own that stay partly broken; the configuration has the sound ones.
package demo

import (
	"bytes"
	"cmp"
	"context"
	_ "embed" // for the configuration
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/template"

	"github.com/indoubt/indoubt/adapters/config"
	"github.com/indoubt/indoubt/adapters/sandbox/chain"
	"github.com/indoubt/indoubt/adapters/sandbox/dkg"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	"github.com/indoubt/indoubt/adapters/sandbox/rekor"
	"github.com/indoubt/indoubt/adapters/sandbox/stella"
	"github.com/indoubt/indoubt/adapters/sandbox/witness"
	"github.com/indoubt/indoubt/cmd/internal/wiring"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/engine"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
)

// The targets, as config.toml.tmpl names them.
const (
	toWitness = "anchor"
	toRekor   = "sigstore"
	toChain   = "chain"
	toLocal   = "local"
)

const passphrase = "demo"

//go:embed config.toml.tmpl
var configTemplate string

// Demo is a running sandbox.
type Demo struct {
	// Config is the path of a configuration for it.
	Config string
	// The targets count the effects that they really took.
	Witness *witness.Witness
	Log     *rekor.Log
	Chain   *chain.Chain

	home    string
	signer  *rekor.Signer
	journal *witness.Journal
	table   *stella.Table // nil without PostgreSQL

	workerRekor, workerRPC, stellaRekor *fault.Proxy
	worker                              *wiring.Installation
	admission                           *console.Console
	serial                              int // numbers what is enqueued

	running sync.WaitGroup
	undo    []func() error
}

// Start returns once the incident has happened. With a DSN, it also creates a Stella table there.
func Start(ctx context.Context, postgres string) (*Demo, error) {
	d := &Demo{Log: rekor.New(), signer: rekor.NewSigner()}
	for _, step := range []func(context.Context) error{
		func(ctx context.Context) error { return d.build(ctx, postgres) },
		d.playWitness, d.playRekor, d.playChain, d.playJournal, d.playStella,
	} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(fmt.Errorf("the demo cannot start: %w", err), d.Close())
		}
	}
	flowing, stop := context.WithCancel(context.WithoutCancel(ctx))
	d.onClose(func() {
		stop()
		d.Witness.Down() // or its slow answers would be waited for
		d.running.Wait()
	})
	d.flow(flowing)
	d.awaitEngine(ctx)
	return d, nil
}

// Close stops everything, and removes every file and table that Start made.
func (d *Demo) Close() error {
	var errs []error
	for _, undo := range slices.Backward(d.undo) {
		errs = append(errs, undo())
	}
	return errors.Join(errs...)
}

func (d *Demo) onClose(undo func()) {
	d.undo = append(d.undo, func() error { undo(); return nil })
}

// settings fills config.toml.tmpl.
type settings struct {
	Witness                             witness.Policy
	Rekor, RPC, Daemon, Token, Postgres string
	Passphrase                          string
	ChainID                             int
}

func (s settings) render() []byte {
	var rendered bytes.Buffer
	if err := template.Must(template.New("config").Parse(configTemplate)).Execute(&rendered, s); err != nil {
		panic(err) // the template names only fields of settings
	}
	return rendered.Bytes()
}

func (d *Demo) build(ctx context.Context, postgres string) (err error) {
	if d.home, err = os.MkdirTemp("", "indoubt-demo-"); err != nil {
		return err
	}
	d.undo = append(d.undo, func() error { return os.RemoveAll(d.home) })
	s := settings{Token: dkg.OperatorToken, Passphrase: passphrase, ChainID: chain.ID}
	if postgres != "" {
		if err := d.createTable(ctx, postgres); err != nil {
			return err
		}
		s.Postgres = strconv.Quote(strings.ReplaceAll(postgres, "${", "$${"))
	}
	if err := d.startServices(ctx, &s); err != nil {
		return err
	}
	d.Config = filepath.Join(d.home, "config.toml")
	for name, content := range map[string][]byte{"config.toml": s.render(), "trusted_root.json": d.Log.TrustedRoot(), "signer.pem": d.signer.PEM()} {
		if err := os.WriteFile(filepath.Join(d.home, name), content, 0o600); err != nil {
			return err
		}
	}
	s.Rekor, s.RPC = d.workerRekor.URL(), d.workerRPC.URL()
	file, err := config.Parse(d.Config, s.render())
	if err != nil {
		return err
	}
	if d.worker, err = wiring.Open(ctx, file, wiring.Options{}); err != nil {
		return err
	}
	d.undo = append(d.undo, d.worker.Close)
	d.worker.Passphrases[toChain] = passphrase
	d.admission = d.worker.System.Console(console.Session{Actor: job.Actor{Name: "demo", Role: job.Operator}})
	return nil
}

func (d *Demo) startServices(ctx context.Context, s *settings) (err error) {
	if d.Witness, err = witness.Start(witness.Options{NoDedupe: true}); err != nil {
		return err
	}
	d.onClose(d.Witness.Close)
	if d.journal, err = witness.CreateJournal(filepath.Join(d.home, "journal.db")); err != nil {
		return err
	}
	d.undo = append(d.undo, d.journal.Close)
	if d.Chain, err = chain.Start(chain.Options{Alloc: dkg.Genesis()}); err != nil {
		return err
	}
	d.undo = append(d.undo, d.Chain.Close)
	incident, err := dkg.Stage(ctx, d.Chain)
	if err != nil {
		return err
	}
	route := func(proxy *fault.Proxy, failure error) *fault.Proxy {
		if err = errors.Join(err, failure); failure == nil {
			d.onClose(proxy.Close)
		}
		return proxy
	}
	daemon, log := route(fault.Serve(incident.Daemon)), route(fault.Serve(d.Log))
	d.workerRekor, d.stellaRekor, d.workerRPC = route(fault.Serve(d.Log)), route(fault.Serve(d.Log)), route(fault.Forward(d.Chain.URL))
	if err == nil {
		s.Witness, s.Rekor, s.RPC, s.Daemon = d.Witness.Policy(), log.URL(), d.Chain.URL, daemon.URL()
	}
	return err
}

// send enqueues n new jobs, and has an engine try each once. A fresh engine for each try keeps every breaker closed.
func (d *Demo) send(ctx context.Context, target string, n int) error {
	if err := d.enqueue(ctx, target, n); err != nil {
		return err
	}
	perPass := cmp.Or(d.worker.Targets.Named(target).Batch, n) // an EVM target has no batches
	for tried := 0; tried < n; tried += perPass {
		if err := d.pass(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (d *Demo) pass(ctx context.Context) error {
	_, err := d.worker.Engine(engine.Hooks{}).Pass(ctx)
	return err
}

func (d *Demo) enqueue(ctx context.Context, target string, n int) error {
	items := make([]native.Item, n)
	for i := range items {
		items[i] = d.invent(target)
	}
	receipts, err := d.admission.Enqueue(ctx, target, items)
	for _, receipt := range receipts {
		err = errors.Join(err, receipt.Err)
	}
	return err
}

var tenants = []string{"acme", "globex", "initech"}

// invent makes up a job that is fit for the target.
func (d *Demo) invent(target string) native.Item {
	d.serial++
	item := native.Item{Tenant: tenants[d.serial%len(tenants)]}
	switch target {
	case toWitness:
		item.Label, item.Payload = fmt.Sprintf("checkpoint-%d.json", d.serial), d.Witness.Registry.Next()
	case toRekor:
		item.Label = fmt.Sprintf("build-%d.dsse.json", d.serial)
		item.Payload = d.envelope(item.Label)
	case toChain:
		item.Label = fmt.Sprintf("record-%d", d.serial)
		item.Payload = fmt.Appendf(nil, `{"key":%q,"to":%q,"data":"0x%x","operation":"create"}`, item.Label, chain.Counter.Hex(), chain.CountData(item.Label))
	default:
		item.Label = fmt.Sprintf("release-%d.txt", d.serial)
		item.Payload = []byte(item.Label + "\n")
	}
	return item
}

func (d *Demo) envelope(name string) []byte {
	return d.signer.Envelope(fmt.Appendf(nil, `{"_type":"https://in-toto.io/Statement/v1","subject":[{"name":%q}]}`, name))
}
