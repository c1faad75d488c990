// Package evm is the target for any EVM chain. It proves what became of a transaction,
// for attached and native jobs alike, and publishes native jobs through a pool of wallets.
package evm

import (
	"cmp"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/indoubt/indoubt/adapters/evm/jobfile"
	"github.com/indoubt/indoubt/adapters/evm/proof"
	"github.com/indoubt/indoubt/adapters/evm/publisher"
	"github.com/indoubt/indoubt/adapters/evm/rpc"
	"github.com/indoubt/indoubt/adapters/evm/wallet"
	"github.com/indoubt/indoubt/adapters/webclient"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/lane"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

// Kind is the target's kind in the configuration.
const Kind = proof.Kind

// Blockers explains the codes that the target raises.
var Blockers = lane.Blockers

// Options is what a target takes from its program. With the zero value it only proves.
type Options struct {
	Store port.Store
	// Keystores is the folder in which each target has a folder of keys, unless its settings name another.
	Keystores string
	// LightKeys is wallet.Folder.Light.
	LightKeys bool
	// Passphrase is called once, when a key is first unlocked.
	Passphrase func() (string, error)
	// Retry is the backoff after a failure while preparing. The zero value is job.DefaultRetry.
	Retry job.Retry
	// Transports, if set, are used in place of the configured URLs.
	Transports []rpc.Transport
}

// maxAnswer is above a batch of the largest blocks that any chain makes.
const maxAnswer = 128 << 20

// New does no I/O.
func New(name string, c Config, o Options) (port.Target, error) {
	if err := c.check(); err != nil {
		return port.Target{}, err
	}
	timeout := c.RPCTimeout.Or(10 * time.Second)
	transports, now := o.Transports, time.Now
	for i, address := range c.RPC {
		client, err := webclient.New(address, webclient.Options{AllowHTTP: c.AllowHTTP, Timeout: timeout, MaxBody: maxAnswer})
		if err != nil {
			return port.Target{}, fmt.Errorf("rpc entry %d: %w", i+1, err)
		}
		// A repeat would count as a second opinion.
		if o.Transports == nil && !slices.ContainsFunc(c.RPC[:i], func(other string) bool { return port.SameEndpoint(other, address) }) {
			transports = append(transports, client)
		}
	}
	if o.Store != nil {
		now = o.Store.Now
	}
	pool := rpc.NewPool(c.ChainID, now, transports...)
	p := &prover{pool: pool, observer: proof.NewObserver(pool, c.Finality), finality: c.Finality, explorer: c.explorer()}
	target := port.Target{
		Name: name, Kind: Kind, Endpoint: c.RPC[0], Prover: p, Freezer: jobfile.Freezer{ChainID: c.ChainID},
		Watched: true, Retry: cmp.Or(o.Retry, job.DefaultRetry),
	}
	if o.Store == nil {
		return target, nil
	}
	if o.Passphrase == nil {
		o.Passphrase = func() (string, error) { return "", problem.BadInput("this process was given no passphrase") }
	}
	p.publisher = publisher.New(publisher.Setup{
		Target: name, Store: o.Store, Pool: pool, Observer: p.observer, Passphrase: o.Passphrase,
		Keys:   wallet.Folder{Path: cmp.Or(string(c.Keystore), filepath.Join(o.Keystores, url.PathEscape(name))), Light: o.LightKeys},
		Policy: c.policy(), Coin: cmp.Or(strings.TrimSpace(c.Coin), "ETH"), Retry: target.Retry,
	})
	target.Driver = p.publisher
	return target, nil
}

// Reader returns the endpoints of an EVM target, or nil for any other.
func Reader(t port.Target) *rpc.Pool {
	if p, ok := t.Prover.(*prover); ok {
		return p.pool
	}
	return nil
}

// Publisher returns the part of a target that has its wallets.
func Publisher(t port.Target) (*publisher.Publisher, error) {
	p, ok := t.Driver.(*publisher.Publisher)
	if !ok {
		return nil, problem.BadInput("target %s has no wallets", t.Name).Then("name a target of kind %s", Kind)
	}
	return p, nil
}
