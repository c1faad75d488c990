package proof

import (
	"github.com/indoubt/indoubt/adapters/evm/rpc"
)

// batch collects calls, one for each key.
type batch[K comparable] struct {
	byKey map[K]*rpc.Call
	calls []*rpc.Call
}

func (b *batch[K]) want(key K, call func(K) *rpc.Call) {
	if b.byKey == nil {
		b.byKey = map[K]*rpc.Call{}
	}
	if b.byKey[key] == nil {
		b.byKey[key] = call(key)
		b.calls = append(b.calls, b.byKey[key])
	}
}

// decoded is the answer to a call, read once however many cases share it.
type decoded[T any] struct {
	value *T
	err   error
}

func answers[T any, K comparable](b *batch[K]) map[K]decoded[T] {
	all := make(map[K]decoded[T], len(b.byKey))
	for key, call := range b.byKey {
		value, err := call.Maybe[T]()
		all[key] = decoded[T]{value, err}
	}
	return all
}
