package evm_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/ethclient"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/sandbox/chain"
)

// startAnvil runs a node that shares no code with go-ethereum, set up like the sandbox chain.
func startAnvil(t *testing.T) node {
	program := os.Getenv("INDOUBT_TEST_ANVIL")
	if program == "" {
		adaptertest.Unavailable(t, "INDOUBT_TEST_ANVIL does not name an anvil binary")
	}
	anvil := exec.CommandContext(t.Context(), program, "--host=127.0.0.1", "--port=0", "--no-mining", fmt.Sprint("--chain-id=", chain.ID))
	output := must(anvil.StdoutPipe())
	if err := anvil.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = anvil.Wait() }) // the test's context has killed it by then
	var n node
	for lines := bufio.NewScanner(output); n.url == "" && lines.Scan(); {
		if address, listening := strings.CutPrefix(lines.Text(), "Listening on "); listening {
			n.url = "http://" + address
		}
	}
	go func() { _, _ = io.Copy(io.Discard, output) }()

	n.client = must(ethclient.Dial(n.url))
	t.Cleanup(n.client.Close)
	control := func(method string, params ...any) {
		if err := n.client.Client().Call(nil, method, params...); err != nil {
			t.Fatalf("%s: %v", method, err)
		}
	}
	n.mine = func(blocks int) { control("anvil_mine", blocks) }
	n.dropPool = func() { control("anvil_dropAllTransactions") }
	control("anvil_setCode", chain.Counter, hexutil.Bytes(chain.CounterCode()))
	for key := range 2 {
		control("anvil_setBalance", chain.Address(key), (*hexutil.Big)(chain.Ether(10)))
	}
	n.mine(1)
	return n
}

func TestBasicsOnAnvil(t *testing.T) {
	for name, scenario := range basics {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(newRigOn(t, startAnvil(t), 0, 1))
		})
	}
}
