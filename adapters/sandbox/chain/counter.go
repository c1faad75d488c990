package chain

import (
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/program"
	"github.com/ethereum/go-ethereum/crypto"
)

// Counter is the address of a contract that counts, for each key, the calls that
// took effect. It refuses no duplicate, so a job that is published twice counts twice.
var Counter = common.HexToAddress("0x00000000000000000000000000000000000c0de1")

// Counted is the first topic of the event that each count logs. The second is Topic(key); the data is the new count.
var Counted = crypto.Keccak256Hash([]byte("Counted(bytes32,uint256)"))

// The first byte of a call picks what it does; the key's topic follows.
const (
	doCount = iota + 1
	doRead
	doToggle
)

// Topic is the word by which the contract knows a key.
func Topic(key string) common.Hash { return crypto.Keccak256Hash([]byte(key)) }

// CountData is the call that counts one effect for the key.
func CountData(key string) []byte { return append([]byte{doCount}, Topic(key).Bytes()...) }

// ReadData is the call that returns the key's count as one word.
func ReadData(key string) []byte { return append([]byte{doRead}, Topic(key).Bytes()...) }

// ToggleData is the call that makes counting the key revert or, the next time, work again.
func ToggleData(key string) []byte { return append([]byte{doToggle}, Topic(key).Bytes()...) }

// CounterCode is the contract's runtime code. A count is stored at the key, and its lock at the key's complement.
func CounterCode() []byte {
	key := func(p *program.Program) *program.Program { return p.Push(1).Op(vm.CALLDATALOAD) }
	revert := program.New().Push0().Push0().Op(vm.REVERT).Bytes()

	read := key(program.New()).Op(vm.SLOAD).Push0().Op(vm.MSTORE).Return(0, 32).Bytes()
	toggle := key(program.New()).Op(vm.NOT, vm.DUP1, vm.SLOAD, vm.ISZERO, vm.SWAP1, vm.SSTORE, vm.STOP).Bytes()

	p := program.New()
	// when runs body, which must not fall through, if the top of the stack is not zero.
	when := func(body []byte) {
		const jumpSize = 5 // PUSH1 offset, PC, ADD, JUMPI
		p.Op(vm.ISZERO).Push(jumpSize-2+len(body)).Op(vm.PC, vm.ADD, vm.JUMPI).Append(body).Op(vm.JUMPDEST)
	}
	selected := func(do int) { p.Push0().Op(vm.CALLDATALOAD).Push0().Op(vm.BYTE).Push(do).Op(vm.EQ) }

	selected(doRead)
	when(read)
	selected(doToggle)
	when(toggle)
	key(p).Op(vm.NOT, vm.SLOAD)
	when(revert)
	key(p).Op(vm.SLOAD).Push(1).Op(vm.ADD, vm.DUP1).Push0().Op(vm.MSTORE)
	key(p).Op(vm.SSTORE)
	key(p).Push(Counted).Push(32).Push0().Op(vm.LOG2, vm.STOP)
	return p.Bytes()
}

// Count returns the number of effects that the key has had, at the head.
func (c *Chain) Count(key string) (int, error) {
	word, err := c.Client.StorageAt(c.open, Counter, Topic(key), nil)
	return int(common.BytesToHash(word).Big().Int64()), err
}
