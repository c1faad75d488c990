package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/crypto"
	"github.com/spf13/cobra"

	"github.com/indoubt/indoubt/adapters/config"
	"github.com/indoubt/indoubt/adapters/evm"
	"github.com/indoubt/indoubt/adapters/evm/publisher"
	"github.com/indoubt/indoubt/adapters/evm/wallet"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/cmd/internal/wiring"
	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

func (v *invocation) wallet() *cobra.Command {
	var target, keystore string
	group := parent("wallet", "Add, list and remove the keys that an EVM target signs with")
	group.PersistentFlags().StringVar(&target, "target", "", "the EVM target's `NAME`, if there are several")
	sub := func(command *cobra.Command, body func(context.Context, *console.Console, *publisher.Publisher, []string) error) *cobra.Command {
		group.AddCommand(command)
		return v.onInstallation(command, func(ctx context.Context, c *console.Console, args []string) error {
			p, err := publisherOf(v.installation, target)
			if err != nil {
				return err
			}
			return body(ctx, c, p, args)
		})
	}
	sub(&cobra.Command{
		Use:   "add",
		Short: "Encrypt a key into the target's keystore",
		Long: `Add a key from a prompt, standard input or a keystore file; never from an
argument. The passphrase comes from INDOUBT_PASSPHRASE or a prompt, and all the
wallets of a target share it.`,
		Example: "  indoubt wallet add --target base\n  indoubt wallet add --target base --keystore UTC--2026-01-05--5b38da6a",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 { // cobra's own message would repeat the argument
				return errors.New("a key is never an argument: give it at the prompt, on standard input, or with --keystore FILE")
			}
			return nil
		},
	}, func(ctx context.Context, c *console.Console, p *publisher.Publisher, _ []string) error {
		return v.addWallet(ctx, c, p, keystore)
	}).Flags().StringVar(&keystore, "keystore", "", "take the key from this keystore `FILE`")
	sub(&cobra.Command{
		Use: "list", Short: "List the target's wallets", Example: "  indoubt wallet list --target base", Args: cobra.NoArgs,
	}, func(ctx context.Context, _ *console.Console, p *publisher.Publisher, _ []string) error {
		wallets, unread := p.Wallets(ctx)
		if len(wallets) == 0 && unread != nil {
			return unread
		} else if unread != nil {
			Report(v.Err, unread) // the list of keys is whole without the chain
		}
		return v.printWallets(wallets, "Target "+p.Target+" has no wallet. Add one with `indoubt wallet add`.")
	})
	sub(&cobra.Command{
		Use: "remove ADDRESS", Short: "Take a wallet with no open slot out of use", Args: cobra.ExactArgs(1),
		Long:    `Take a wallet out of use. Its encrypted key moves to the keystore's "removed" folder.`,
		Example: "  indoubt wallet remove 0x5b38da6a --target base",
	}, func(ctx context.Context, c *console.Console, p *publisher.Publisher, args []string) error {
		if len(strings.TrimSpace(args[0])) > addressLength {
			return problem.BadInput("that is too long for an address, and may be a private key").Then("`indoubt wallet list` shows the addresses")
		}
		var address, keptAt string
		deed := action.Deed{Name: "wallet remove", Tier: job.Destructive, Summary: action.Scope{Target: p.Target, Wallet: text.Line(args[0])}.String()}
		if err := c.Do(ctx, deed, func() (err error) { address, keptAt, err = p.Remove(ctx, args[0]); return err }); err != nil {
			return err
		}
		return v.done(map[string]string{"address": address, "kept_at": keptAt}, "Removed %s. Its encrypted key is kept at %s", address, keptAt)
	})
	return group
}

// addressLength keeps a private key that is given by mistake out of the audit trail.
const addressLength = 42

func publisherOf(in *wiring.Installation, name string) (*publisher.Publisher, error) {
	if target := in.Targets.Named(cmp.Or(name, in.SoleTarget(evm.Kind))); target != nil {
		return evm.Publisher(*target)
	}
	return nil, problem.BadInput("--target must name a target of kind %s", evm.Kind).Then("%s", config.Suggest(name, in.TargetsOf(evm.Kind)))
}

// delegationPatience is short, since adding a key does not need the chain, and doctor makes the same check.
const delegationPatience = 3 * time.Second

func (v *invocation) addWallet(ctx context.Context, c *console.Console, p *publisher.Publisher, keystore string) error {
	if err := v.mayWrite("wallet add"); err != nil {
		return err
	}
	var input []byte
	var err error
	if keystore == "" && IsTerminal(v.In) {
		var typed string
		typed, err = v.askSecret(ctx, "Private key, in hex: ")
		input = []byte(typed)
	} else {
		input, err = v.read(ctx, cmp.Or(keystore, "-"), setting.MaxText)
	}
	if err != nil {
		return err
	}
	key, err := wallet.ParseKey(input, func() (string, error) { return v.passphrase(ctx, "Passphrase of the keystore file: ") })
	if err != nil {
		return err
	}
	passphrase, err := v.newPassphrase(ctx, p)
	if err != nil {
		return err
	}
	address, added := crypto.PubkeyToAddress(key.PublicKey).Hex(), false
	deed := action.Deed{Name: "wallet add", Tier: job.Destructive, Summary: action.Scope{Target: p.Target, Wallet: address}.String()}
	if err := c.Do(ctx, deed, func() (err error) { added, err = p.Keys.Add(key, passphrase); return err }); err != nil {
		return err
	}
	asking, stop := context.WithTimeout(ctx, delegationPatience)
	defer stop()
	if p.IsDelegated(asking, address) {
		v.say("Warning about %s: %s; %s.", address, publisher.DelegatedRisk, publisher.DelegatedFix)
	}
	said := "%s is already a wallet of %s."
	if added {
		said = "Added %s to %s."
	}
	return v.done(map[string]any{"address": address, "target": p.Target, "added": added}, said, address, p.Target)
}

func (v *invocation) passphrase(ctx context.Context, question string) (string, error) {
	if passphrase := os.Getenv(wiring.EnvPassphrase); passphrase != "" {
		return passphrase, nil
	}
	if !IsTerminal(v.In) {
		return "", problem.BadInput("there is no terminal to ask for the passphrase").Then("set %s", wiring.EnvPassphrase)
	}
	return v.askSecret(ctx, question)
}

// newPassphrase asks twice for a target's first one, since there is no key yet to check it against.
func (v *invocation) newPassphrase(ctx context.Context, p *publisher.Publisher) (string, error) {
	existing, err := p.Keys.List()
	if err != nil {
		return "", err
	}
	passphrase, err := v.passphrase(ctx, "Passphrase for the wallets of "+p.Target+": ")
	if err != nil || len(existing) > 0 {
		return passphrase, err
	}
	again, err := v.passphrase(ctx, "The same again: ")
	if err == nil && again != passphrase {
		err = problem.BadInput("the two passphrases differ")
	}
	return passphrase, err
}

// unlockWallets tries each passphrase before the engine starts, while someone is still watching.
// With none to try, the engine still runs: it can check and re-send what is already signed.
func (v *invocation) unlockWallets(ctx context.Context, in *wiring.Installation) error {
	for _, name := range in.TargetsOf(evm.Kind) {
		p, err := publisherOf(in, name)
		if err != nil {
			return err
		}
		keys, _ := p.Keys.List() // the engine reports a keystore that cannot be read
		if len(keys) == 0 || in.ReadOnly {
			continue
		}
		if os.Getenv(wiring.EnvPassphrase) == "" && !IsTerminal(v.In) {
			v.log.Warn("nothing can be signed without the passphrase; set "+wiring.EnvPassphrase, "target", name)
			continue
		}
		if in.Passphrases[name], err = v.passphrase(ctx, "Passphrase for the wallets of "+name+": "); err != nil {
			return err
		}
		if err := p.CheckPassphrase(); err != nil {
			return fmt.Errorf("target %s: %w", name, err)
		}
	}
	return nil
}

func (v *invocation) wallets() *cobra.Command {
	return v.onConsole(&cobra.Command{
		Use:     "wallets",
		Short:   "Show every signer's balance, nonce and waiting jobs",
		Example: "  indoubt wallets",
		Args:    cobra.NoArgs,
	}, func(ctx context.Context, c *console.Console, _ []string) error {
		wallets, unread := c.Wallets(ctx)
		if len(wallets) == 0 && unread != nil {
			return unread
		}
		wallets = slices.DeleteFunc(slices.Clone(wallets), func(w job.Wallet) bool {
			if w.Pausable { // our own engine signs with it
				return !v.inScope(job.NativeQueue)
			}
			return !v.inScope(w.Owner)
		})
		return errors.Join(v.printWallets(wallets, "No queue or target has a wallet."), unread)
	})
}

func (v *invocation) printWallets(wallets []job.Wallet, none string) error {
	if v.json || len(wallets) == 0 {
		return listing(v, wallets, none, nil, nil)
	}
	for i, w := range wallets {
		if i > 0 {
			v.out.line("")
		}
		v.out.line("%s of %s", w.Address, w.Owner)
		facts := append(job.Fields{}, w.Facts...).With("waiting", text.Count(w.Waiting, "job")).With("problem", w.Problem)
		if w.Paused {
			facts = facts.With("paused", "yes")
		}
		v.out.fields(facts.With("releases", text.Join(" ", w.Releases...)))
	}
	return nil
}
