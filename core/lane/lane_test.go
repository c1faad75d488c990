package lane_test

import (
	"flag"
	"math/big"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/lane"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func TestEveryReplacementIsTakenByAPoolAndLeavesRoomForACancel(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		amount := rapid.Map(rapid.Int64Range(0, 1e12), big.NewInt)
		market := func() lane.Market { return lane.Market{BaseFee: amount.Draw(t, "base"), Tip: amount.Draw(t, "tip")} }
		policy := lane.Policy{Ceiling: big.NewInt(rapid.Int64Range(1, 1e13).Draw(t, "ceiling"))}
		replaces := func(old, next lane.Fees) {
			for _, pair := range [][2]int64{{old.Cap.Int64(), next.Cap.Int64()}, {old.Tip.Int64(), next.Tip.Int64()}} {
				if pair[1] <= pair[0] || pair[1]*100 < pair[0]*110 {
					t.Fatalf("%v does not replace %v", next, old)
				}
			}
			if next.Tip.Cmp(next.Cap) > 0 || next.Cap.Cmp(policy.Ceiling) > 0 {
				t.Fatalf("%v is invalid, or above the ceiling", next)
			}
		}
		fees, _ := policy.Price(market(), lane.Original)
		for range rapid.IntRange(0, 40).Draw(t, "bumps") {
			if next, ok := policy.Reprice(fees, market(), lane.Bump); ok {
				replaces(fees, next)
				fees = next
			}
		}
		cancel, ok := policy.Reprice(fees, market(), lane.Cancel)
		if !ok {
			t.Fatalf("no room to cancel %v", fees)
		}
		replaces(fees, cancel)
	})
}

func TestEachClientsWordsAreClassified(t *testing.T) {
	rarer := map[lane.Answer][]string{
		lane.Rival:    {"replaced by transaction with higher tip", "An existing transaction had higher priority"},
		lane.Cheap:    {"transaction priority fee below minimum required priority fee 1000", "gas price too low"},
		lane.Unfunded: {"transaction would cause overdraft"},
		lane.Gap:      {"gapped-nonce tx from delegated accounts"},
		lane.Busy:     {"account limit exceeded", "delegation authority has pending transaction", "future transaction tries to replace pending"},
		lane.Refused: {
			"insufficient gas for floor data gas cost", "GasLimitExceeded", "transaction type not supported", "sender not an eoa",
			"Sender account not authorized to send transactions", "execution reverted: fee too low",
		},
	}
	for want, messages := range map[lane.Answer][]string{
		lane.Taken:      {"already known", "AlreadyKnown", "Known transaction", "ALREADY_EXISTS: existing txn with same hash", "transaction already imported"},
		lane.Spent:      {"nonce too low: next nonce 5, tx nonce 4", "OldNonce", "Nonce too low"},
		lane.Rival:      {"replacement transaction underpriced", "could not replace existing tx", "ReplacementNotAllowed"},
		lane.Cheap:      {"transaction underpriced", "FeeTooLowToCompete", "Gas price below current base fee", "max fee per gas less than block base fee"},
		lane.Unfunded:   {"Insufficient funds for gas * price + value", "InsufficientFunds", "Upfront cost exceeds account balance"},
		lane.Gap:        {"nonce too high", "NonceGap", "Transaction nonce is too distant from current sender nonce"},
		lane.Busy:       {"txpool is full", "pending sub-pool is full", "delegation nonce gap", "sequencer temporarily not available"},
		lane.Refused:    {"intrinsic gas too low", "exceeds block gas limit", "Wrong chainId", "tx fee (2.00 ether) exceeds the configured cap"},
		lane.Unanswered: {"unknown transaction type", "internal error", ""},
	} {
		for _, message := range slices.Concat(messages, rarer[want]) {
			if got := lane.Classify(message); got != want {
				t.Errorf("%q is %q, want %q", message, got, want)
			}
		}
	}
}

func TestCoinsNeverUnderstate(t *testing.T) {
	for wei, want := range map[int64]string{0: "0", 1: "0.000000000000000001", 3e16: "0.03", 3e16 + 1: "0.03001", 2e18: "2", 1234567e12: "1.2346"} {
		if got := lane.Coins(big.NewInt(wei)); got != want {
			t.Errorf("%d wei is %s, want %s", wei, got, want)
		}
	}
}

func signed(nonce uint64) *job.Record {
	r := job.NewRecord(job.Subject{Key: "a"}, 5, start)
	lane.WriteAhead(&r, "worker", lane.Claim{Hash: "0x01", Wallet: "0xaa", Nonce: nonce, Purpose: lane.Original}, "create", start)
	return &r
}

func TestOnlyProofOfNoEffectTakesAJobOutOfDoubt(t *testing.T) {
	for name, c := range map[string]struct {
		conclusion job.Conclusion
		closure    lane.Closure
		request    job.Action
		want       job.State
	}{
		"nothing found":                   {job.Unproven, lane.StillOpen, "", job.Held},
		"nothing found, and cancelled":    {job.Unproven, lane.StillOpen, job.Cancel, job.Held},
		"displaced":                       {job.Unproven, lane.ByStranger, "", job.Held},
		"displaced, and cancelled":        {job.Unproven, lane.ByStranger, job.Cancel, job.Cancelled},
		"displaced with no effect":        {job.NoEffect, lane.ByStranger, "", job.Retrying},
		"no effect, and cancelled":        {job.NoEffect, lane.ByStranger, job.Cancel, job.Cancelled},
		"reverted":                        {job.NoEffect, lane.ByRevert, "", job.Dead},
		"reverted on one endpoint's word": {job.Unproven, lane.ByRevert, "", job.Held},
		"succeeded oddly, and cancelled":  {job.Unproven, lane.ByCall, job.Cancel, job.Held},
	} {
		r := signed(7)
		r.Request = c.request
		lane.Settle(r, lane.Sight{Verdict: job.Verdict{Conclusion: c.conclusion}, Closure: c.closure}, job.DefaultRetry, start)
		if r.State != c.want || r.InDoubt() != (c.want == job.Held) {
			t.Errorf("%s: %s, in doubt: %t", name, r.State, r.InDoubt())
		}
	}
}

func TestASlotThatAJobHasLeftDoesNotBindIt(t *testing.T) {
	l := lane.Lane{Wallet: "0xaa"}
	old, r := l.Open(7, "", lane.Block{}), signed(7)
	if !l.Binds(old, r) {
		t.Error("its own slot does not bind it")
	}
	r.Account()
	lane.WriteAhead(r, "worker", lane.Claim{Hash: "0x02", Wallet: "0xaa", Nonce: 8, Purpose: lane.Original}, "create", start)
	if l.Binds(old, r) {
		t.Error("the old slot binds it")
	}
}

func TestBlockersFitTheFirstScreen(t *testing.T) {
	for code, b := range lane.Blockers {
		if len(b.Summary) > 76 || len(b.Next) > 76 || b.Next == "" || b.Category == "" {
			t.Errorf("%s: %+v", code, b)
		}
	}
}
