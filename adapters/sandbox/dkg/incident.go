package dkg

import (
	"context"
	"fmt"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/indoubt/indoubt/adapters/sandbox/chain"
)

// Fate is what really became of a job's transaction.
type Fate string

// The fates.
const (
	Unsigned Fate = ""
	Landed   Fate = "landed"
	Shallow  Fate = "mined after the final block"
	Pooled   Fate = "in the pool behind a gap"
	Reverted Fate = "reverted"
	Replaced Fate = "its nonce went to another transaction"
	Lost     Fate = "never reached a node"
)

// Staged is a job of the incident.
type Staged struct {
	Job
	Fate  Fate
	Bytes *types.Transaction // anyone who sends a Lost one makes it land
}

// Incident is a daemon after an RPC outage: 40 jobs are held, one is stale, and a few are ordinary.
type Incident struct {
	Daemon *Daemon
	Jobs   []Staged
}

// scene is a number of jobs to which the same thing happened.
type scene struct {
	count   int
	fate    Fate
	job     Job
	checked string // the outcome of the daemon's latest re-check
}

const (
	outage   = "all 2 RPC endpoints failed: request timed out"
	timedOut = "tx_submit_timeout"
)

func without(members ...string) []string { return members }

// script is in order of nonce within each wallet.
var script = []scene{
	{count: 6, fate: Landed, job: Job{Wallet: WalletDirect, Status: "finalized"}},

	{count: 8, fate: Landed, job: Job{Wallet: WalletDirect, Message: outage}, checked: "rpc-unavailable"},
	{count: 6, fate: Landed, job: Job{Wallet: WalletConviction, Failure: timedOut}, checked: "rpc-unavailable"},
	{count: 3, fate: Landed, job: Job{Wallet: WalletConviction, Update: true, Message: outage}, checked: "rpc-unavailable"},
	{count: 2, fate: Reverted, job: Job{Wallet: WalletExpired, Message: outage}, checked: "rpc-unavailable"},
	{count: 1, fate: Reverted, job: Job{Wallet: WalletExpired, Update: true, Inherited: true}, checked: "reverted"},
	{count: 3, fate: Replaced, job: Job{Wallet: WalletShared, Failure: timedOut}, checked: "rpc-unavailable"},
	{count: 1, fate: Replaced, job: Job{Wallet: WalletShared, Update: true, Failure: timedOut}, checked: "absence-unproven"},
	{count: 2, fate: Lost, job: Job{Wallet: WalletJammed, Failure: timedOut}, checked: "absence-unproven"},
	{count: 5, fate: Pooled, job: Job{Wallet: WalletJammed, Failure: timedOut}, checked: "pending-mempool"},
	{count: 1, fate: Landed, job: Job{Wallet: WalletDirect, Failure: "recovery_lookup_timeout"}},

	{count: 1, fate: Landed, job: Job{Wallet: WalletDirect, Without: without("broadcast.nonce")}},
	{count: 1, fate: Landed, job: Job{Wallet: WalletDirect, Without: without("broadcast.operationKind")}},
	{count: 1, fate: Landed, job: Job{Wallet: WalletDirect, Inherited: true, Without: without("validation")}},
	{count: 1, fate: Landed, job: Job{Wallet: WalletDirect, Inherited: true, Without: without("recovery.walletIdChecked", "recovery.nonceChecked")}},
	{count: 1, fate: Landed, job: Job{Wallet: WalletDirect, Without: without("request.seal.reservedKaId")}},
	{count: 1, fate: Landed, job: Job{Wallet: WalletDirect, Update: true, Legacy: true}},
	{count: 1, fate: Unsigned, job: Job{Wallet: WalletDirect, Failure: "confirmation_mismatch"}},
	{count: 1, fate: Shallow, job: Job{Wallet: WalletConviction, Failure: timedOut}, checked: "rpc-unavailable"},

	{count: 1, job: Job{
		Wallet: WalletDirect, Name: "river-levels", Update: true, Failure: "publish_intent_stale",
		Message: "The draft is numbered 2, but the next publishable version is 4 (the confirmed version is 3).",
	}},
	{count: 1, job: Job{Wallet: WalletEmpty, Failure: "wallet_unavailable", Message: "the wallet could not be used"}},
	{count: 4, job: Job{Status: "accepted"}},
}

// Stage plays the incident with real transactions, on a chain that has Genesis and is not mining by itself.
func Stage(ctx context.Context, c *chain.Chain) (*Incident, error) {
	s := stage{ctx: ctx, chain: c, nonces: map[int]uint64{}}
	incident := &Incident{Daemon: New(Settings{})}
	for _, scene := range script {
		for range scene.count {
			j := scene.job
			j.Number = len(incident.Jobs) + 1
			j.Accepted = time.Now().Add(-time.Hour + time.Duration(j.Number)*time.Minute)
			staged := Staged{Job: j, Fate: scene.fate}
			if scene.fate != Unsigned {
				if staged.Bytes = s.play(j, scene.fate); s.err != nil {
					return nil, fmt.Errorf("staging job %d: %w", j.Number, s.err)
				}
				staged.Job = j.Signed(staged.Bytes)
			}
			incident.Jobs = append(incident.Jobs, staged)
			incident.Daemon.Put(staged.Record())
			if scene.checked != "" {
				incident.Daemon.Checked(j.ID(), scene.checked, time.Now().Add(-3*time.Minute))
			}
		}
	}
	return incident, nil
}

// stage keeps its first error, after which it sends nothing.
type stage struct {
	ctx    context.Context
	chain  *chain.Chain
	nonces map[int]uint64
	err    error
}

func (s *stage) play(j Job, fate Fate) *types.Transaction {
	if j.Update {
		first := j
		first.Update = false
		s.send(s.sign(first.Tx()))
	}
	call := j.Tx()
	if fate == Reverted {
		call.Gas = 25_000 // enough to be mined, and too little to store anything
	}
	tx := s.sign(call)
	switch fate {
	case Lost, Unsigned:
	case Replaced:
		s.nonces[j.Wallet]--
		s.send(s.sign(chain.Tx{From: j.Wallet, To: common.Address{1}, Value: common.Big1}))
	case Shallow:
		s.chain.Finalize()
		s.send(tx)
		s.chain.Commit()
	case Landed, Pooled, Reverted:
		s.send(tx)
	}
	return tx
}

func (s *stage) sign(call chain.Tx) (tx *types.Transaction) {
	call.Nonce = new(s.nonces[call.From])
	s.nonces[call.From]++
	if s.err == nil {
		tx, s.err = s.chain.Sign(call)
	}
	return tx
}

func (s *stage) send(tx *types.Transaction) {
	if s.err == nil {
		s.err = s.chain.Client.SendTransaction(s.ctx, tx)
	}
}
