package main

import (
	"context"
	"fmt"
	"math/big"
	"path/filepath"
	"time"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/ethclient"
	"github.com/ethereum/go-ethereum/params"
	"golang.org/x/sync/errgroup"

	"github.com/indoubt/indoubt/adapters/evm"
	"github.com/indoubt/indoubt/adapters/evm/proof"
	"github.com/indoubt/indoubt/adapters/sandbox/chain"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	"github.com/indoubt/indoubt/adapters/store"
	"github.com/indoubt/indoubt/core/engine"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
)

func init() { register("lane", laneSuite) }

const laneWallets = 8

// laneSuite gives both sides 8 wallets on one chain, and counts a job as finished once it is in a block.
func laneSuite(ctx context.Context, b *bench) error {
	node, err := chain.Start(chain.Options{})
	if err != nil {
		return err
	}
	defer node.Close()
	distant, err := fault.Forward(node.URL)
	if err != nil {
		return err
	}
	defer distant.Close()
	distant.Always(fault.Any, fault.Delay(chainLatency))
	node.Commit()
	defer node.AutoMine(time.Second)()

	ourJobs, rounds := b.size(2560), b.size(20)
	ours, err := lanePublish(ctx, b, distant.URL(), ourJobs)
	if err != nil {
		return err
	}
	for i := range ourJobs {
		if effects, err := node.Count(laneKey(i)); err != nil || effects != 1 {
			return fmt.Errorf("job %d had %d effects: %w", i, effects, err)
		}
	}
	theirs, err := median(1, func() error { return laneOneAtATime(ctx, distant.URL(), rounds) })
	if err != nil {
		return err
	}
	theirJobs := rounds * laneWallets
	b.add(row{
		Work: fmt.Sprintf("publish %d chain jobs: 8 wallets, 1 s blocks, 20 ms away", ourJobs), Ours: perSecond(ourJobs, ours),
		Peer: fmt.Sprintf("send and wait for the receipt, on %d jobs", theirJobs), Theirs: perSecond(theirJobs, theirs), Goal: "10x",
		Ratio: float64(ourJobs) / ours.Seconds() / (float64(theirJobs) / theirs.Seconds()),
	})
	return nil
}

func laneKey(i int) string { return fmt.Sprint("job-", i) }

func laneJob(i int) []byte {
	return fmt.Appendf(nil, `{"key":%q,"to":%q,"data":"%#x"}`, laneKey(i), chain.Counter, chain.CountData(laneKey(i)))
}

// lanePublish times the engine, with default settings and a store on disk, until it has drained.
func lanePublish(ctx context.Context, b *bench, url string, n int) (time.Duration, error) {
	dir, err := b.dir()
	if err != nil {
		return 0, err
	}
	db, err := store.Open(ctx, store.Options{Path: filepath.Join(dir, "store.db")})
	if err != nil {
		return 0, err
	}
	defer db.Close()
	const passphrase = "benchmark"
	target, err := evm.New("chain", evm.Config{RPC: []string{url}, ChainID: chain.ID, Finality: proof.Depth(1)}, evm.Options{
		Store: db, Keystores: dir, LightKeys: true, Passphrase: func() (string, error) { return passphrase, nil },
	})
	if err != nil {
		return 0, err
	}
	publisher, err := evm.Publisher(target)
	for key := 0; key < laneWallets && err == nil; key++ {
		_, err = publisher.Keys.Add(chain.Key(key), passphrase)
	}
	if err != nil {
		return 0, err
	}
	items := make([]native.Item, n)
	for i := range items {
		items[i].Payload = laneJob(i)
	}
	targets := port.Targets{All: []*port.Target{&target}}
	queue := native.New(db, targets, job.NativeQueue)
	queue.Enqueue(ctx, &target, items)

	took, err := median(1, func() error { return engine.New(engine.Options{Store: db, Targets: targets}).Drain(ctx) })
	if err != nil {
		return 0, err
	}
	if done, err := queue.Count(ctx, query.Filter{}.WithStates(job.Done), db.Now()); done != n {
		return 0, fmt.Errorf("%d of %d jobs are done: %w", done, n, err)
	}
	return took, nil
}

// laneOneAtATime has each wallet estimate, send, and poll for the receipt. It stores nothing.
func laneOneAtATime(ctx context.Context, url string, rounds int) error {
	client, err := ethclient.DialContext(ctx, url)
	if err != nil {
		return err
	}
	defer client.Close()
	group, ctx := errgroup.WithContext(ctx)
	for key := laneWallets; key < 2*laneWallets; key++ {
		group.Go(func() error {
			for nonce := range uint64(rounds) {
				data := chain.CountData(fmt.Sprint("peer-", key, "-", nonce))
				gas, err := client.EstimateGas(ctx, ethereum.CallMsg{From: chain.Address(key), To: &chain.Counter, Data: data})
				if err != nil {
					return err
				}
				tx := types.MustSignNewTx(chain.Key(key), types.LatestSignerForChainID(big.NewInt(chain.ID)), &types.DynamicFeeTx{
					Nonce: nonce, To: &chain.Counter, Data: data, Gas: gas, GasTipCap: big.NewInt(params.GWei), GasFeeCap: big.NewInt(10 * params.GWei),
				})
				if err := client.SendTransaction(ctx, tx); err != nil {
					return err
				}
				for _, err := client.TransactionReceipt(ctx, tx.Hash()); err != nil; _, err = client.TransactionReceipt(ctx, tx.Hash()) {
					if time.Sleep(50 * time.Millisecond); ctx.Err() != nil {
						return ctx.Err()
					}
				}
			}
			return nil
		})
	}
	return group.Wait()
}
