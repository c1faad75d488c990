// Package chain runs a real go-ethereum node in memory, on loopback HTTP, and makes its blocks on demand.
package chain

import (
	"context"
	"crypto/ecdsa"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/eth"
	"github.com/ethereum/go-ethereum/eth/catalyst"
	"github.com/ethereum/go-ethereum/eth/ethconfig"
	"github.com/ethereum/go-ethereum/eth/filters"
	"github.com/ethereum/go-ethereum/ethclient"
	"github.com/ethereum/go-ethereum/node"
	"github.com/ethereum/go-ethereum/p2p"
	"github.com/ethereum/go-ethereum/params"
	"github.com/ethereum/go-ethereum/rpc"
)

// ID is the chain id.
const ID = 1337

// Epoch is how often the "finalized" tag moves: it is the head, rounded down to a multiple. "safe" is the head.
const Epoch = 32

// Funded is the number of keys that start with 1,000 ether. Key(Funded) and above have none.
const Funded = 16

// Key returns the same private key for the same number.
func Key(n int) *ecdsa.PrivateKey {
	return crypto.ToECDSAUnsafe(crypto.Keccak256(fmt.Appendf(nil, "indoubt sandbox key %d", n)))
}

// Address is that of Key(n).
func Address(n int) common.Address { return crypto.PubkeyToAddress(Key(n).PublicKey) }

// Ether returns that many in wei.
func Ether(n int64) *big.Int { return new(big.Int).Mul(big.NewInt(n), big.NewInt(params.Ether)) }

// Options shapes a chain. The zero value works.
type Options struct {
	Alloc   types.GenesisAlloc // further contracts and balances
	BaseFee *big.Int           // of the first block; it falls by an eighth with each empty one. Default 1 gwei
	// IndexBlocks, if set, is how many recent blocks can be searched by transaction hash. Pruning lags a little.
	IndexBlocks uint64
}

// Chain is a running node. Its methods are safe for concurrent use.
type Chain struct {
	URL    string
	Client *ethclient.Client // in process, so that no fault comes between a test and the truth

	stack   *node.Node
	backend *eth.Ethereum
	mining  sync.Mutex
	beacon  *catalyst.SimulatedBeacon
	miners  sync.WaitGroup
	open    context.Context
	close   context.CancelFunc
}

// Start starts a chain with the counting contract in its genesis block, and no other block.
// It assembles the node as ethclient/simulated does, which hides the port and the pool.
func Start(o Options) (*Chain, error) {
	nodeConfig := node.DefaultConfig
	nodeConfig.DataDir, nodeConfig.P2P = "", p2p.Config{NoDiscovery: true, NoDial: true}
	nodeConfig.HTTPHost, nodeConfig.HTTPPort, nodeConfig.HTTPModules = "127.0.0.1", 0, []string{"eth", "net", "web3"}
	stack, err := node.New(&nodeConfig)
	if err != nil {
		return nil, err
	}
	c := &Chain{stack: stack}
	if err := c.start(o); err != nil {
		return nil, errors.Join(err, stack.Close())
	}
	c.URL, c.Client = stack.HTTPEndpoint(), ethclient.NewClient(stack.Attach())
	c.open, c.close = context.WithCancel(context.Background())
	return c, nil
}

func (c *Chain) start(o Options) (err error) {
	alloc := core.SystemContractAllocs()
	alloc[Counter] = types.Account{Code: CounterCode(), Balance: new(big.Int)}
	for n := range Funded {
		alloc[Address(n)] = types.Account{Balance: Ether(1000)}
	}
	maps.Copy(alloc, o.Alloc)

	config := ethconfig.Defaults
	config.Genesis = &core.Genesis{Config: params.AllDevChainProtocolChanges, GasLimit: config.Miner.GasCeil, Alloc: alloc, BaseFee: o.BaseFee}
	config.SyncMode, config.TxPool.NoLocals, config.LogNoHistory = ethconfig.FullSync, true, true
	config.TrieCleanCache, config.TrieDirtyCache, config.SnapshotCache = 8, 8, 8 // megabytes
	config.TransactionHistory, config.RPCTxFeeCap = o.IndexBlocks, 0
	if c.backend, err = eth.New(c.stack, &config); err != nil {
		return err
	}
	logs := filters.NewFilterAPI(filters.NewFilterSystem(c.backend.APIBackend, filters.Config{}))
	c.stack.RegisterAPIs([]rpc.API{{Namespace: "eth", Service: logs}})
	if err := c.stack.Start(); err != nil {
		return err
	}
	c.beacon, err = catalyst.NewSimulatedBeacon(0, common.Address{}, c.backend)
	return err
}

// Close stops mining and the node.
func (c *Chain) Close() error {
	c.close()
	c.miners.Wait()
	c.Client.Close()
	return errors.Join(c.beacon.Stop(), c.stack.Close())
}

// Commit mines one block from the pool, and returns its hash.
func (c *Chain) Commit() common.Hash {
	c.mining.Lock()
	defer c.mining.Unlock()
	hash := c.beacon.Commit()
	_ = c.backend.TxPool().Sync() // fails only once the node is closed
	// The index is first built in the background, and no event says when it is ready.
	for limit := time.Now().Add(5 * time.Second); !c.backend.BlockChain().TxIndexDone() && time.Now().Before(limit); {
		time.Sleep(time.Millisecond)
	}
	return hash
}

// Mine commits n blocks.
func (c *Chain) Mine(n int) {
	for range n {
		c.Commit()
	}
}

// Finalize mines until the "finalized" tag covers the next block.
func (c *Chain) Finalize() { c.Mine(Epoch - int(c.Head()%Epoch)) }

// AutoMine commits a block at that interval until stop is called or the chain is closed.
func (c *Chain) AutoMine(interval time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(c.open)
	stopped := make(chan struct{})
	c.miners.Go(func() {
		defer close(stopped)
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				c.Commit()
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		<-stopped
	}
}

// Head is the number of the latest block.
func (c *Chain) Head() uint64 { return c.backend.BlockChain().CurrentBlock().Number.Uint64() }

// OldestIndexed is the lowest block whose transactions can be found by hash. Asking for a
// receipt is no way to learn this, since the node then keeps that transaction in a cache.
func (c *Chain) OldestIndexed() uint64 {
	if tail := rawdb.ReadTxIndexTail(c.backend.ChainDb()); tail != nil {
		return *tail
	}
	return 0
}

// DropPool loses every transaction that is not mined.
func (c *Chain) DropPool() {
	_ = c.backend.TxPool().Sync()
	c.beacon.Rollback()
}

// Fork makes the block of that number the head, final or not, and loses the pool.
// The orphaned transactions return to the pool; DropPool loses those too.
func (c *Chain) Fork(number uint64) error {
	c.mining.Lock()
	defer c.mining.Unlock()
	c.DropPool()
	return c.beacon.Fork(c.backend.BlockChain().GetCanonicalHash(number))
}

// Tx is a call from one of the keys.
type Tx struct {
	From  int // the number of the Key
	To    common.Address
	Data  []byte
	Value *big.Int
	Nonce *uint64 // default: the next one, counting the pool
	Gas   uint64  // default 300,000, which covers a new account; it is not estimated, so that a call which reverts can be mined
	Tip   int64   // in gwei, default 1; the fee cap is 100 times as much
}

// Sign signs a transaction without sending it.
func (c *Chain) Sign(t Tx) (*types.Transaction, error) {
	if t.Nonce == nil {
		_ = c.backend.TxPool().Sync()
		t.Nonce = new(c.backend.TxPool().PoolNonce(Address(t.From)))
	}
	if t.Gas == 0 {
		t.Gas = 300_000
	}
	tip := max(t.Tip, 1) * params.GWei
	return types.SignNewTx(Key(t.From), types.LatestSignerForChainID(big.NewInt(ID)), &types.DynamicFeeTx{
		Nonce: *t.Nonce, To: &t.To, Data: t.Data, Value: t.Value, Gas: t.Gas,
		GasTipCap: big.NewInt(tip), GasFeeCap: big.NewInt(100 * tip),
	})
}

// Send signs a transaction and puts it in the pool.
func (c *Chain) Send(t Tx) (*types.Transaction, error) {
	tx, err := c.Sign(t)
	if err != nil {
		return nil, err
	}
	return tx, c.Client.SendTransaction(c.open, tx)
}
