package publisher

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/params"

	"github.com/indoubt/indoubt/adapters/evm/rpc"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/lane"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// Wallets needs no key. If the chain cannot be read, it returns what the store knows, and the error.
func (p *Publisher) Wallets(ctx context.Context) ([]job.Wallet, error) {
	lanes, targetPause, err := p.loadLanes(ctx)
	if err != nil || len(lanes) == 0 {
		return nil, err
	}
	now := p.Store.Now()
	queued, err := p.jobs().Count(ctx, p.inStates(waitingStates), now)
	if err != nil {
		return nil, err
	}
	chain, chainErr := p.readChain(ctx, lanes)
	stuck := queued // the queued jobs, unless some wallet can take them
	for i, w := range lanes {
		if chain != nil {
			w.account = chain.accounts[i]
			w.jam = w.Jam(lane.Conditions{Policy: p.Policy, Market: chain.market, Account: w.account, Now: now, Coin: p.Coin})
			if w.jam == nil && w.pause == nil && p.shortfall(w, chain) == nil {
				stuck = 0
			}
		}
	}
	wallets := make([]job.Wallet, len(lanes))
	for i, w := range lanes {
		wallets[i] = p.describe(w, chain, stuck)
		if targetPause != nil && wallets[i].Problem == "" {
			wallets[i].Problem = describePause("target paused", targetPause)
		}
	}
	return wallets, chainErr
}

// shortfall is what the wallet lacks for the job that is waiting or, with none, for a plain transfer.
func (p *Publisher) shortfall(w *walletLane, chain *chainState) *big.Int {
	fees, _ := p.Policy.Price(chain.market, lane.Original)
	wants := w.Wants
	if wants == nil {
		wants = fees.Cost(params.TxGas, new(big.Int))
	}
	if short := new(big.Int).Sub(wants, w.Spare(w.account)); short.Sign() > 0 {
		return short
	}
	return nil
}

func describePause(what string, pause *port.Pause) string {
	return strings.TrimSuffix(fmt.Sprintf("%s by %s: %s", what, pause.By, pause.Reason), ": ")
}

func (p *Publisher) describe(w *walletLane, chain *chainState, stuck int) job.Wallet {
	shown := job.Wallet{Owner: p.Target, Address: w.Wallet, Pausable: true, Paused: w.pause != nil}
	for _, s := range w.Slots {
		if s.Job != "" {
			shown.Waiting++
		}
	}
	balance, nonce, next := "?", "?", "-"
	if !w.isNew() {
		next = strconv.FormatUint(w.Next, 10)
	}
	if chain != nil {
		balance, nonce = lane.Coins(w.account.Balance)+" "+p.Coin, strconv.FormatUint(w.account.Nonce, 10)
		switch short := p.shortfall(w, chain); {
		case w.jam != nil:
			shown.Problem, shown.Releases = w.Describe(w.jam, w.account, stuck), w.Releases(w.account)
		case short != nil:
			shown.Problem = fmt.Sprintf("cannot pay; wallet short %s %s", lane.Coins(short), p.Coin)
		}
	}
	if w.pause != nil {
		shown.Problem = strings.TrimSuffix(describePause("paused", w.pause)+"; "+shown.Problem, "; ")
	}
	if shown.Problem != "" && stuck > 0 {
		shown.Releases = append(shown.Releases, text.Count(stuck, "queued job")+" can then be signed.")
	}
	if w.Ahead > w.Next {
		shown.Releases = append(shown.Releases, fmt.Sprintf(
			"A resume passes over nonces %d to %d if they are not found: a job that they made would be sent again.", w.Next, w.Ahead-1))
	}
	shown.Facts = shown.Facts.With("gas", balance).With("nonce", nonce).With("next", next).With("open", strconv.Itoa(len(w.Slots)))
	return shown
}

// CheckWallets checks the keystore and each wallet, without the passphrase.
func (p *Publisher) CheckWallets(ctx context.Context) []job.Check {
	wallets, err := p.Wallets(ctx)
	if err != nil {
		return []job.Check{job.FailedCheck("wallets", err)}
	}
	if len(wallets) == 0 {
		return []job.Check{{
			Name: "wallets", Status: job.Passed, Detail: "none, so this target only reads; to send, run: indoubt wallet add --target " + p.Target,
		}}
	}
	checks := make([]job.Check, len(wallets))
	for i, w := range wallets {
		checks[i] = job.Check{Name: "wallet " + w.Address, Status: job.Passed, Detail: w.Facts.Get("gas")}
		if p.IsDelegated(ctx, w.Address) {
			checks[i].Status, checks[i].Detail, checks[i].Fix = job.Warning, DelegatedRisk, DelegatedFix
		}
		if w.Problem != "" {
			checks[i].Status, checks[i].Detail = job.Warning, w.Problem
		}
	}
	return checks
}

// What to tell the operator of a delegated wallet.
const (
	DelegatedRisk = "it has delegated code (EIP-7702), so its nonce can move with no transaction of its own"
	DelegatedFix  = "use a key that is not delegated, or set slots = 1"
)

// IsDelegated reports whether the chain shows code at a wallet's address. It is false if the chain cannot be asked.
func (p *Publisher) IsDelegated(ctx context.Context, address string) bool {
	call := rpc.NewCall("eth_getCode", address, "latest")
	p.Pool.Do(ctx, call)
	code, _ := call.Value[hexutil.Bytes]()
	return len(code) > 0
}

// Remove takes the wallet whose address starts with prefix out of use, unless it has open slots.
// It returns the address, and where its encrypted key is kept.
func (p *Publisher) Remove(ctx context.Context, prefix string) (address, keptAt string, err error) {
	lanes, _, err := p.loadLanes(ctx)
	if err != nil {
		return "", "", err
	}
	start := "0x" + strings.TrimPrefix(strings.ToLower(strings.TrimSpace(prefix)), "0x")
	lanes = slices.DeleteFunc(lanes, func(w *walletLane) bool { return !strings.HasPrefix(lower(w.address), start) })
	if len(lanes) != 1 || start == "0x" {
		return "", "", problem.BadInput("%q does not name one wallet of %s", prefix, p.Target).Then("see: indoubt wallet list --target %s", p.Target)
	}
	w := lanes[0]
	if len(w.Slots) > 0 && !p.lentOut(w) {
		return "", "", problem.Refused("wallet %s has %s, from nonce %d", w.Wallet, text.Count(len(w.Slots), "open slot"), w.Slots[0].Nonce).
			Then("pause it, and wait for its jobs or cancel them")
	}
	forget := func() error {
		pause := port.Pause{Target: p.Target, Wallet: lower(w.address)}.Doc()
		pause.Body, w.doc.Body = nil, nil
		docs := []port.Doc{pause}
		if w.Target == p.Target {
			docs = append(docs, w.doc) // conditional, so that a slot opened meanwhile stops the removal
		}
		_, err := p.Store.Commit(ctx, port.Batch{Docs: docs})
		if errors.Is(err, port.ErrStale) {
			return problem.Refused("wallet %s is in use", w.Wallet).Then("pause it, and try again")
		}
		return err
	}
	if w.key == nil {
		return w.Wallet, "", forget()
	}
	keptAt, err = p.Keys.Retire(*w.key, forget)
	return w.Wallet, keptAt, err
}
