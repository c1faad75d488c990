package main

import (
	"context"
	"fmt"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/ethclient"

	"github.com/indoubt/indoubt/adapters/evm"
	"github.com/indoubt/indoubt/adapters/evm/proof"
	"github.com/indoubt/indoubt/adapters/sandbox/chain"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

func init() { register("chain", chainSuite) }

const (
	chainDepth   = 3
	chainLatency = 20 * time.Millisecond
	chainSample  = 100 // jobs that the peer is timed on, where all of them would take minutes
)

// chainSuite re-checks held creates, of which nine in ten have landed and the rest were never sent.
func chainSuite(ctx context.Context, b *bench) error {
	node, err := chain.Start(chain.Options{})
	if err != nil {
		return err
	}
	defer node.Close()
	held, err := chainHold(node, b.size(10_000))
	if err != nil {
		return err
	}
	distant, err := fault.Forward(node.URL)
	if err != nil {
		return err
	}
	defer distant.Close()
	distant.Always(fault.Any, fault.Delay(chainLatency))

	for _, c := range []struct {
		where, url, goal string
		sample           int
	}{
		{"loopback", node.URL, "2x", len(held)},
		{"20 ms away", distant.URL(), "20x", min(chainSample, len(held))},
	} {
		ours, err := median(3, func() error { return chainRecheck(ctx, c.url, held) })
		if err != nil {
			return err
		}
		theirs, err := median(1, func() error { return chainLoop(ctx, c.url, held[:c.sample]) })
		if err != nil {
			return err
		}
		peer := "sequential ethclient loop"
		if c.sample < len(held) {
			peer += fmt.Sprintf(", on %d of them", c.sample)
		}
		b.add(row{
			Work: fmt.Sprintf("re-check %d held chain jobs, %s", len(held), c.where), Ours: perSecond(len(held), ours),
			Peer: peer, Theirs: perSecond(c.sample, theirs), Goal: c.goal,
			Ratio: theirs.Seconds() / float64(c.sample) / (ours.Seconds() / float64(len(held))),
		})
	}
	return nil
}

func chainLanded(i int) bool { return i%10 != 9 }

func chainHold(node *chain.Chain, n int) ([]*proof.Query, error) {
	const perBlock, idle = 100, chain.Funded // the idle key sends nothing
	held := make([]*proof.Query, n)
	for i := range held {
		key := fmt.Sprint("asset-", i)
		t, submit := chain.Tx{From: i % 8, To: chain.Counter, Data: chain.CountData(key)}, node.Send
		if !chainLanded(i) {
			t.From, t.Nonce, submit = idle, new(uint64(i)), node.Sign
		}
		tx, err := submit(t)
		if err != nil {
			return nil, err
		}
		held[i] = &proof.Query{
			ChainID: chain.ID, Operation: proof.Create, Signer: new(chain.Address(t.From)), Nonce: new(tx.Nonce()), Hashes: []common.Hash{tx.Hash()},
			Events: []proof.Event{{Emitter: chain.Counter, Topics: []*common.Hash{&chain.Counted, new(chain.Topic(key))}}},
			Effect: &proof.EffectCheck{To: chain.Counter, Data: chain.ReadData(key), AbsentIfZero: true},
		}
		if i%perBlock == perBlock-1 {
			node.Commit()
		}
	}
	node.Mine(chainDepth)
	return held, nil
}

// chainRecheck starts from a new prover, so that nothing is cached, and goes all the way to verdicts.
func chainRecheck(ctx context.Context, url string, held []*proof.Query) error {
	target, err := evm.New("chain", evm.Config{RPC: []string{url}, ChainID: chain.ID, Finality: proof.Depth(chainDepth)}, evm.Options{})
	if err != nil {
		return err
	}
	inquiries := make([]port.Inquiry, len(held))
	for i, q := range held {
		inquiries[i].Subject = q.Subject("chain")
	}
	for i, fetched := range target.Prover.Fetch(ctx, inquiries) {
		if v := target.Prover.Verify(inquiries[i].Subject, fetched.Value); v.Is(job.Landed) != chainLanded(i) || v.Unanswered() {
			return fmt.Errorf("job %d: %s: %s", i, v.Outcome, v.Summary)
		}
	}
	return nil
}

// chainLoop is the obvious program: for each job its receipt and that block's header or, with
// no receipt, the pool and the nonce. It reads the head once, follows no parent hashes and keeps no evidence.
func chainLoop(ctx context.Context, url string, held []*proof.Query) error {
	client, err := ethclient.DialContext(ctx, url)
	if err != nil {
		return err
	}
	defer client.Close()
	head, err := client.BlockNumber(ctx)
	if err != nil {
		return err
	}
	for i, q := range held {
		landed := false
		if receipt, err := client.TransactionReceipt(ctx, q.Hashes[0]); err == nil {
			header, err := client.HeaderByNumber(ctx, receipt.BlockNumber)
			if err != nil {
				return err
			}
			landed = header.Hash() == receipt.BlockHash && receipt.BlockNumber.Uint64()+chainDepth-1 <= head &&
				receipt.Status == types.ReceiptStatusSuccessful && receipt.Logs[0].Topics[1] == *q.Events[0].Topics[1]
		} else if _, _, err := client.TransactionByHash(ctx, q.Hashes[0]); err != nil {
			if _, err := client.NonceAt(ctx, *q.Signer, new(big.Int).SetUint64(head)); err != nil {
				return err
			}
		}
		if landed != chainLanded(i) {
			return fmt.Errorf("the loop misjudged job %d", i)
		}
	}
	return nil
}
