package proof

import (
	"context"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/indoubt/indoubt/adapters/evm/rpc"
	"github.com/indoubt/indoubt/core/job"
)

// bindContracts asks each registry that a query names, once.
func (s *survey) bindContracts(ctx context.Context) {
	cases := s.those(func(c *inquiry) bool { return c.Contract != nil })
	key := func(c *inquiry) string { return string(c.Contract.To[:]) + string(c.Contract.Data) }
	var asked batch[string]
	for _, c := range cases {
		asked.want(key(c), func(string) *rpc.Call { return rpc.NewCall("eth_call", c.Contract, "latest") })
	}
	s.Endpoint.Do(ctx, asked.calls...)
	words := answers[hexutil.Bytes](&asked)
	for _, c := range cases {
		switch word := words[key(c)]; {
		case word.err != nil && !rpc.Rejection(word.err).Reverted():
			c.fail(word.err)
			c.stopped = true
		case word.value != nil && len(*word.value) == common.HashLength && common.BytesToAddress(*word.value) != common.Address{}:
			c.Observation.Contract = new(common.BytesToAddress(*word.value))
		}
		c.Query = c.bound(&c.Observation)
	}
}

// checkEffects asks whether each create that has not landed has its effect all the same. It asks
// at the head, whose state every node has, and where an effect that is not yet final shows too.
func (s *survey) checkEffects(ctx context.Context) {
	cases := s.those(func(c *inquiry) bool {
		if c.Operation != Create || c.Effect == nil || c.err != nil {
			return false
		}
		return Judge(c.Query, &c.Observation).Conclusion == job.Unproven || c.Observation.Spender.reverted()
	})
	pins := []any{map[string]any{"blockHash": s.Head.Hash, "requireCanonical": true}, s.Head.Number}
	for n, pin := range pins { // not every provider takes a block by its hash
		calls := make([]*rpc.Call, len(cases))
		for i, c := range cases {
			calls[i] = rpc.NewCall("eth_call", rpc.Message{To: c.Effect.To, Data: c.Effect.Data}, pin)
		}
		s.Endpoint.Do(ctx, calls...)
		var unsupported []*inquiry
		for i, c := range cases {
			result, err := calls[i].Value[hexutil.Bytes]()
			switch rejection := rpc.Rejection(err); {
			case err == nil, rejection.RevertData() != nil:
				c.Observation.Effect = &EffectAnswer{Result: result, Revert: rejection.RevertData()}
			case rejection != nil && rejection.Code == invalidParams && n == 0:
				unsupported = append(unsupported, c)
			case c.Observation.Spender.reverted() && !rejection.Reverted():
				c.fail(err) // it may have reverted because its effect exists
			}
		}
		cases = unsupported
	}
}

const invalidParams = -32602
