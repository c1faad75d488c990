package sim

import (
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/ethereum/go-ethereum/accounts/keystore"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"

	"github.com/indoubt/indoubt/adapters/evm"
	"github.com/indoubt/indoubt/adapters/evm/rpc"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/lane"
	"github.com/indoubt/indoubt/core/port"
)

const (
	chainID     = 1337
	chainTarget = "chain"
	passphrase  = "simulated"
)

var (
	contract = common.Address{19: 0xc0}
	signer   = types.LatestSignerForChainID(big.NewInt(chainID))
)

type chainWallet struct {
	keystore.Key
	file []byte
}

var chainWallets = sync.OnceValue(func() (wallets [2]chainWallet) {
	for i := range wallets {
		w := &wallets[i]
		w.PrivateKey = crypto.ToECDSAUnsafe(crypto.Keccak256([]byte{byte(i)}))
		w.Address = crypto.PubkeyToAddress(w.PrivateKey.PublicKey)
		w.file = must(keystore.EncryptKey(&w.Key, passphrase, 2, 1))
	}
	return wallets
})

// must is for the world's own set-up, whose failure says nothing about the product.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// chain is the real publisher and prover in front of a ledger, with one or two wallets and endpoints.
type chain struct {
	*ledger
	schedule  *schedule
	keystore  string
	wallets   int
	endpoints int
	flaws     map[string]flaw // by endpoint
}

func chainWorld(s *schedule) world {
	w := &chain{
		ledger: newLedger(s), schedule: s, keystore: must(os.MkdirTemp("", "indoubt-sim-")),
		wallets: 1 + s.dice.IntN(2), endpoints: 1 + s.dice.IntN(2), flaws: map[string]flaw{},
	}
	for i := range w.wallets {
		must(0, os.WriteFile(filepath.Join(w.keystore, fmt.Sprint(i)), chainWallets()[i].file, 0o600))
	}
	return w
}

func (w *chain) name() string { return chainTarget }

func (w *chain) Close() error { return os.RemoveAll(w.keystore) }

// payload makes the first key an update, and the others creates that can be shown absent.
func (w *chain) payload(key string) []byte {
	create := fmt.Sprintf(`,"operation":"create","exists":{"data":"%#x"}`, key)
	if key == "key-0" {
		create = ""
	}
	return fmt.Appendf(nil, `{"key":%q,"to":%q,"data":"%#x"%s}`, key, contract, key, create)
}

func (w *chain) targets(p *process) port.Targets {
	transports := make([]rpc.Transport, w.endpoints)
	for i := range transports {
		transports[i] = &endpoint{w, p, fmt.Sprint("http://node-", i)}
	}
	config := evm.Config{RPC: []string{"http://127.0.0.1"}, ChainID: chainID, Slots: 2, Keystore: setting.Path(w.keystore)}
	target := must(evm.New(chainTarget, config, evm.Options{
		Store: p, Transports: transports, Passphrase: func() (string, error) { return passphrase, nil },
	}))
	return port.Targets{All: []*port.Target{&target}}
}

// disturb is also called between any two requests, since a chain waits for nobody.
func (w *chain) disturb(bool) {
	switch s := w.schedule; {
	case s.happens(10, "reorg"):
		w.reorg()
	case s.happens(8, "pool dropped"):
		w.pool = nil
	case s.happens(5, "base fee spikes"):
		w.baseFee = min(w.baseFee*8, 1000*params.GWei)
	case s.happens(5, "old bytes resurface"):
		w.resurface()
	case s.happens(4, "key used from outside"):
		from := chainWallets()[s.dice.IntN(w.wallets)]
		tx := types.MustSignNewTx(from.PrivateKey, signer, &types.DynamicFeeTx{
			Nonce: w.blocks.nonce(from.Address), To: &common.Address{}, Gas: params.TxGas, GasFeeCap: big.NewInt(w.baseFee), GasTipCap: common.Big1,
		})
		w.pool = append([]signed{{tx, from.Address}}, w.pool...)
		w.mine()
	default:
		w.mine()
	}
}

func (w *chain) settle() {
	w.baseFee = params.GWei
	for range 1 + finalityDepth {
		w.mine()
	}
}

var needCancel = []job.Code{lane.CodeNonceConflict, job.CodeStoreRestored}

// attend resumes whatever the engine paused, and cancels what cannot settle by itself.
func (w *chain) attend() {
	s := w.schedule
	gate, _ := s.gate(job.Admin)
	var requests []action.Request
	for _, pause := range must(port.ReadAll[port.Pause](s.ctx, s.store, port.KindPause, "")) {
		requests = append(requests, action.Request{Action: job.Resume, Scope: action.Scope{Target: pause.Target, Wallet: pause.Wallet}})
	}
	for _, t := range s.jobs {
		if r := s.record(t); r != nil && r.InDoubt() && (r.State == job.Abandoned || slices.Contains(needCancel, r.GroupKey().Code)) {
			t.expect(job.Cancel, r.State)
			requests = append(requests, action.Request{Action: job.Cancel, Jobs: []job.Job{r.Row()}})
		}
	}
	for _, request := range requests {
		plan, err := gate.Plan(s.ctx, request)
		if err == nil {
			_, err = gate.Apply(s.ctx, plan, action.Confirmation{Phrase: plan.Phrase(), Reason: "simulated"}, nil)
		}
		if err != nil {
			s.violate(oneGate, "%s failed with no fault: %v", request.Action, err)
		}
	}
}
