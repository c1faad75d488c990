package evm

import (
	"cmp"
	"fmt"
	"math/big"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/params"

	"github.com/indoubt/indoubt/adapters/evm/proof"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/core/lane"
	"github.com/indoubt/indoubt/core/problem"
)

// Config is an evm target's table in the configuration file.
type Config struct {
	RPC        []string         `toml:"rpc"`
	AllowHTTP  bool             `toml:"allow_http"`
	RPCTimeout setting.Duration `toml:"rpc_timeout"`
	ChainID    uint64           `toml:"chain_id"`
	Finality   proof.Finality   `toml:"finality"`
	Explorer   string           `toml:"explorer"`

	// The rest is for sending.

	Keystore    setting.Path     `toml:"keystore"`
	Coin        string           `toml:"coin"`
	Slots       int              `toml:"slots"`
	FeeCeiling  Price            `toml:"fee_ceiling"`
	ResendAfter setting.Duration `toml:"resend_after"`
	BumpAfter   setting.Duration `toml:"bump_after"`
	HoldAfter   setting.Duration `toml:"hold_after"`
}

const (
	maxEndpoints = 16
	// defaultSlots is what go-ethereum guarantees each account in its pool, and maxSlots what it queues.
	defaultSlots = 16
	maxSlots     = 64
)

func (c *Config) check() error {
	explorer, err := url.Parse(c.explorer())
	switch {
	case len(c.RPC) == 0 || len(c.RPC) > maxEndpoints:
		return problem.BadInput("rpc must list 1 to %d endpoints", maxEndpoints).Then(`write it like rpc = ["https://host/path"]`)
	case c.ChainID == 0:
		return problem.BadInput("chain_id is missing").Then("set it, so that an endpoint on another chain is refused")
	case c.Slots < 0 || c.Slots > maxSlots:
		return problem.BadInput("slots must be from 1 to %d", maxSlots)
	case c.Explorer != "" && (err != nil || explorer.Host == "" || explorer.User != nil || explorer.RawQuery != ""):
		return problem.BadInput("explorer is not a plain web address").Then("write it like https://basescan.org")
	}
	return nil
}

func (c *Config) explorer() string { return strings.TrimRight(strings.TrimSpace(c.Explorer), "/") }

func (c *Config) policy() lane.Policy {
	return lane.Policy{
		Slots:       cmp.Or(c.Slots, defaultSlots),
		Ceiling:     cmp.Or(c.FeeCeiling.wei, big.NewInt(200*params.GWei)),
		ResendAfter: c.ResendAfter.Or(5 * time.Second),
		BumpAfter:   c.BumpAfter.Or(time.Minute),
		HoldAfter:   c.HoldAfter.Or(3 * time.Minute),
	}
}

// Price is an offer for a unit of gas. It is written with its unit, since the two differ by nine zeros.
type Price struct{ wei *big.Int }

// Gwei returns a price.
func Gwei(n int64) Price { return Price{new(big.Int).Mul(big.NewInt(n), big.NewInt(params.GWei))} }

var priceSpelling = regexp.MustCompile(`^(?i)\s*(\d{1,24}(?:\.\d{1,9})?)\s*(g?)wei\s*$`)

// UnmarshalText reads "50 gwei", "0.5 gwei" or "1000 wei".
func (p *Price) UnmarshalText(spelling []byte) error {
	amount := new(big.Rat)
	if parts := priceSpelling.FindSubmatch(spelling); parts != nil {
		if amount.SetString(string(parts[1])); len(parts[2]) > 0 {
			amount.Mul(amount, big.NewRat(params.GWei, 1))
		}
	}
	if amount.Sign() == 0 || !amount.IsInt() {
		return fmt.Errorf(`%q is not a price such as "50 gwei"`, spelling)
	}
	p.wei = amount.Num()
	return nil
}
