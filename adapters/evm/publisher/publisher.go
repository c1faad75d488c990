// Package publisher sends native EVM jobs through a pool of wallets. It does the
// I/O around the rules of package lane, in rounds:
//
//	load       the lanes, the pauses, and the jobs that are due
//	look       at the chain: final block, fees, each wallet's nonce and balance
//	reconcile  every open slot and job in doubt; sign bumps, cancels and gap fills
//	admit      waiting jobs: estimate, number and sign them
//	commit     lanes, jobs and evidence, together or not at all
//	send       what was committed, and note the answers
//
// Nothing is sent that is not committed, and nothing that a round learns is
// needed after a crash: the next round, in any process, starts from the store.
package publisher

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/google/uuid"

	"github.com/indoubt/indoubt/adapters/evm/proof"
	"github.com/indoubt/indoubt/adapters/evm/rpc"
	"github.com/indoubt/indoubt/adapters/evm/wallet"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/lane"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
)

// Setup is what a publisher works with.
type Setup struct {
	Target   string
	Store    port.Store
	Pool     *rpc.Pool
	Observer *proof.Observer
	Keys     wallet.Folder
	// Passphrase is called once, when a key is first unlocked.
	Passphrase func() (string, error)
	Policy     lane.Policy
	Coin       string
	// Retry is the backoff of a job whose preparation failed. Its budget is the job's own.
	Retry job.Retry
}

// Publisher is a port.Driver and a port.WalletLister.
type Publisher struct {
	Setup
	worker string
	keys   keyring

	passing sync.Mutex
	last    memory
}

// memory is what one pass tells the next. Losing it costs a round at most.
type memory struct {
	started    time.Time
	at         time.Time
	moved      time.Time // when a job last did
	progressed time.Time // when a job last moved, or a slot was last open
	head       uint64
	grew       time.Time // when head last changed
	open       int
	err        error
	settled    bool // the round changed nothing, so the next needs a reason
	stalled    bool
	hasSlots   bool
	hasRoom    bool
	waiting    bool // jobs were due that could not be taken
}

const (
	busyInterval   = time.Second      // between rounds while there is work, unless a block or a job arrives
	idleInterval   = 10 * time.Second // between looks for outside use of the keys
	searchPatience = 2 * time.Second
	// proofPatience is how long a slot still counts as able to move, if it is spent and cannot be proven, or the chain makes no block.
	proofPatience = time.Minute
	// pageSize bounds the jobs without a slot that one round reads back or relabels.
	pageSize = 500
)

var (
	waitingStates = []job.State{job.Queued, job.Retrying}
	doubtStates   = []job.State{job.Sending, job.Confirming, job.Held, job.Abandoned}
)

// New does no I/O.
func New(s Setup) *Publisher {
	return &Publisher{Setup: s, worker: uuid.NewString(), keys: keyring{passphrase: sync.OnceValues(s.Passphrase), unlocked: map[common.Address]unlocked{}}}
}

// Pass makes one round, if there is a reason for one. It takes its time from the store.
func (p *Publisher) Pass(ctx context.Context) (port.Activity, error) {
	p.passing.Lock()
	defer p.passing.Unlock()
	now := p.Store.Now()
	if p.last.started.IsZero() {
		p.last.started, p.last.moved, p.last.progressed = now, now, now
	}
	if due, err := p.roundIsDue(ctx, now); err != nil || !due {
		return port.Activity{Open: p.last.open}, errors.Join(err, p.last.err)
	}
	r := &round{Publisher: p, now: now}
	p.last.settled = false
	err := r.run(ctx)
	if errors.Is(err, port.ErrStale) {
		return port.Activity{Moved: r.moved, Open: max(p.last.open, 1)}, nil // an operator or another worker came between
	} else if err != nil {
		return port.Activity{Moved: r.moved, Open: max(p.last.open, 1)}, err
	}
	p.last.at, p.last.err, p.last.settled = now, r.trouble, r.moved == 0
	return port.Activity{Moved: r.moved, Open: p.last.open}, r.trouble
}

// roundIsDue keeps a quiet target cheap, since providers charge by the call.
func (p *Publisher) roundIsDue(ctx context.Context, now time.Time) (bool, error) {
	interval := idleInterval
	if p.last.hasSlots || p.last.waiting || p.last.err != nil {
		interval = busyInterval
	}
	if !p.last.settled || now.Sub(p.last.at) >= interval {
		return true, nil
	}
	if p.last.err != nil {
		return false, nil
	}
	states := doubtStates
	if p.last.hasRoom || !p.last.waiting {
		states = slices.Concat(waitingStates, states)
	}
	next, err := p.Store.NextDue(ctx, port.Due{Target: p.Target, States: states})
	if due := !next.IsZero() && !next.After(now); due || err != nil || !p.last.hasSlots {
		return due, err
	}
	height := rpc.NewCall("eth_blockNumber")
	p.Pool.Endpoints()[0].Do(ctx, height)
	head, err := height.Value[hexutil.Uint64]()
	return err != nil || uint64(head) != p.last.head, nil
}

func (p *Publisher) jobs() port.Reader { return p.Store.Jobs(job.NativeQueue) }

func (p *Publisher) inStates(states []job.State) query.Filter {
	return query.Filter{}.With(query.Target, p.Target).WithStates(states...)
}

// without narrows a filter to the jobs that have none of the blockers.
func without(f query.Filter, codes ...job.Code) query.Filter {
	f = with(f, codes...)
	f[len(f)-1].Not = true
	return f
}

func with(f query.Filter, codes ...job.Code) query.Filter {
	values := make([]string, len(codes))
	for i, code := range codes {
		values[i] = string(code)
	}
	return f.With(query.Blocker, values...)
}
