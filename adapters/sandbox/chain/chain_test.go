package chain_test

import (
	"testing"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/ethclient"

	"github.com/indoubt/indoubt/adapters/sandbox/chain"
)

func TestCounterCountsEveryEffectOnTheCanonicalChain(t *testing.T) {
	c, err := chain.Start(chain.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	mine := func(data []byte, want int) {
		t.Helper()
		if _, err := c.Send(chain.Tx{To: chain.Counter, Data: data}); err != nil {
			t.Fatal(err)
		}
		c.Commit()
		if got, err := c.Count("a"); err != nil || got != want {
			t.Fatalf("count = %d, %v; want %d", got, err, want)
		}
	}
	mine(chain.CountData("a"), 1)
	mine(chain.CountData("a"), 2)
	mine(chain.CountData("b"), 2)
	mine(chain.ToggleData("a"), 2)
	mine(chain.CountData("a"), 2)
	mine(chain.ToggleData("a"), 2)
	mine(chain.CountData("a"), 3)

	if err := c.Fork(1); err != nil {
		t.Fatal(err)
	}
	c.DropPool()
	c.Commit()
	mine(chain.CountData("a"), 2)

	overHTTP, err := ethclient.Dial(c.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer overHTTP.Close()
	word, err := overHTTP.CallContract(t.Context(), ethereum.CallMsg{To: &chain.Counter, Data: chain.ReadData("a")}, nil)
	if err != nil || len(word) != 32 || word[31] != 2 {
		t.Fatalf("read = %x, %v; want 2", word, err)
	}
}
