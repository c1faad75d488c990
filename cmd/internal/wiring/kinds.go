package wiring

import (
	"cmp"
	"io"
	"maps"
	"path/filepath"
	"slices"

	"github.com/indoubt/indoubt/adapters/config"
	"github.com/indoubt/indoubt/adapters/dkg"
	"github.com/indoubt/indoubt/adapters/evm"
	"github.com/indoubt/indoubt/adapters/locallog"
	"github.com/indoubt/indoubt/adapters/rekor"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/adapters/stella"
	"github.com/indoubt/indoubt/adapters/trace"
	"github.com/indoubt/indoubt/adapters/witness"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

var targetKinds = map[string]targetKind{
	witness.Kind:  standalone(witness.New),
	rekor.Kind:    standalone(rekor.New),
	locallog.Kind: kindOf(newLocal),
	evm.Kind:      kindOf(newEVM),
}

var queueKinds = map[string]queueKind{
	trace.Kind:  queueOf(locateTrace, openTrace),
	stella.Kind: queueOf(locateStella, openStella),
	dkg.Kind:    queueOf(locateDKG, openDKG),
}

// selfPinned serves jobs that carry their own keys, and name no configured target.
var selfPinned = map[string]port.Kind{
	witness.Kind: {Verifier: witness.Verifier{}, Dial: witness.Dial},
}

func namesOf[T any](byName map[string]T) []string { return slices.Sorted(maps.Keys(byName)) }

func newLocal(in *Installation, name string, c locallog.Config) (port.Target, error) {
	return locallog.New(name, c, in.Store, string(in.Config.Home))
}

func newEVM(in *Installation, name string, c evm.Config) (port.Target, error) {
	tuned := port.Target{Name: name, Retry: job.DefaultRetry} // its driver takes the backoff as it is built
	if err := in.Config.Tune(&tuned); err != nil {
		return tuned, err
	}
	return evm.New(name, c, evm.Options{
		Store: in.Store, Keystores: filepath.Join(string(in.Config.Home), "keystore"), Retry: tuned.Retry,
		Passphrase: func() (string, error) { return in.passphrase(name) },
	})
}

func locateTrace(_ *Installation, location string) trace.Config {
	return trace.Config{Path: setting.Path(location)}
}

func openTrace(in *Installation, name string, c trace.Config) (queue, error) {
	return trace.Open(name, c, in.Store)
}

func locateStella(in *Installation, location string) stella.Config {
	return stella.Config{DSN: location, Primary: in.SoleTarget(rekor.Kind)}
}

func openStella(in *Installation, name string, c stella.Config) (queue, error) {
	section := in.Config.Queues[name]
	if err := cmp.Or(section.CheckTarget("primary", c.Primary, rekor.Kind, in.Targets), section.CheckTarget("mirror", c.Mirror, rekor.Kind, in.Targets)); err != nil {
		return nil, err
	}
	return stella.Open(name, c, in.Store)
}

func locateDKG(_ *Installation, location string) dkg.Config { return dkg.ConfigFor(location) }

func openDKG(in *Installation, name string, c dkg.Config) (queue, error) {
	if err := in.Config.Queues[name].CheckTarget("target", c.Target, evm.Kind, in.Targets); err != nil {
		return nil, err
	}
	return dkg.Open(name, c, in.Store, in.Targets.Named(cmp.Or(c.Target, in.SoleTarget(evm.Kind))))
}

type queue interface {
	port.Queue
	port.Writer
	io.Closer
}

// A kind pairs an adapter's constructor with the type of its settings.
type kind[T any] struct {
	settings func() any // a pointer to empty settings
	build    func(in *Installation, name string, settings any) (T, error)
}

type targetKind = kind[port.Target]

type queueKind struct {
	kind[queue]
	locate func(in *Installation, location string) any // the settings for --attach
}

func kindOf[C, T any](build func(*Installation, string, C) (T, error)) kind[T] {
	return kind[T]{
		settings: func() any { return new(C) },
		build:    func(in *Installation, name string, settings any) (T, error) { return build(in, name, *settings.(*C)) },
	}
}

func standalone[C any](build func(string, C) (port.Target, error)) targetKind {
	return kindOf(func(_ *Installation, name string, c C) (port.Target, error) { return build(name, c) })
}

func queueOf[C any](locate func(*Installation, string) C, open func(*Installation, string, C) (queue, error)) queueKind {
	return queueKind{kindOf(open), func(in *Installation, location string) any { return new(locate(in, location)) }}
}

// part is a queue or target whose settings have been read.
type part struct {
	name, kind string
	settings   any
}

func readParts(sections map[string]config.Section, kinds []string, settings func(kind string) any, common ...any) ([]part, error) {
	var parts []part
	for _, name := range namesOf(sections) {
		kind, err := sections[name].Kind(kinds)
		if err != nil {
			return nil, err
		}
		p := part{name, kind, settings(kind)}
		if err := sections[name].Decode(append([]any{p.settings, &config.Kinded{}}, common...)...); err != nil {
			return nil, err
		}
		parts = append(parts, p)
	}
	return parts, nil
}
