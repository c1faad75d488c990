package boards

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/act"
	"github.com/indoubt/indoubt/tui/jobs"
	"github.com/indoubt/indoubt/tui/ui"
)

// walletInterval spares the chain and the daemon, which each read asks for balances.
const walletInterval = 5 * time.Second

type wallets struct {
	s      *ui.Session
	read   ui.Loader[walletReading]
	pauses []port.Pause // as they were at the last read
	list   ui.List[job.Wallet]
}

// walletReading holds the wallets that could be read, and why others could not.
type walletReading struct {
	wallets []job.Wallet
	err     error
}

// NewWallets shows every signer, and what keeps it from sending.
func NewWallets(s *ui.Session) ui.Screen {
	return &wallets{s: s, list: ui.List[job.Wallet]{Same: func(a, b *job.Wallet) bool { return a.Owner == b.Owner && a.Address == b.Address }}}
}

func (*wallets) Title() string { return "wallets" }

func (w *wallets) Refresh() {
	pauses := w.s.Snapshot.Pauses
	if w.s.Now().Sub(w.read.At) < walletInterval && slices.Equal(pauses, w.pauses) {
		return
	}
	w.read.Load(w.s, func(ctx context.Context, c *console.Console) (r walletReading, _ error) {
		r.wallets, r.err = c.Wallets(ctx)
		return r, nil
	}, func() {
		w.pauses = pauses
		w.list.Update(w.read.Value.wallets)
	})
}

func (w *wallets) Bindings() []ui.Binding {
	chosen := cmp.Or(w.list.Selected(), &job.Wallet{})
	var scope action.Scope
	if chosen.Pausable {
		scope = action.Scope{Target: chosen.Owner, Wallet: chosen.Address}
	}
	open := ui.Open("jobs", "list the wallet's jobs", func() { w.s.Push(jobs.NewList(w.s, query.Filter{}.With("wallet", chosen.Address))) })
	return slices.Concat(w.list.Bindings(), []ui.Binding{open.Unless(chosen.Address == "", "There is no wallet here.")},
		act.Switch(w.s, scope, chosen.Paused, "Only a wallet that our own engine signs with can be paused."))
}

func (w *wallets) View(width, height int) []ui.Line {
	b := board[job.Wallet]{
		head: ui.Headed(ui.Strong("Wallets"), nil, width),
		columns: []ui.Column{
			{Title: "OWNER", Width: ui.Widest(w.list.Items(), 5, 16, func(w *job.Wallet) string { return w.Owner })},
			{Title: "ADDRESS", Width: min(max(width-68, 12), 42)}, {Title: "WAITING", Width: 7, Right: true}, {Title: "STATUS", Grow: true},
		},
		cells: func(wallet *job.Wallet) []ui.Line {
			return []ui.Line{ui.Strong(wallet.Owner), ui.Text(wallet.Address), ui.Text(text.Number(wallet.Waiting)), walletStatus(wallet)}
		},
		explain: w.explain,
	}
	if w.read.Loaded() && w.read.Value.err == nil {
		b.empty = "No queue or target has a signer. `indoubt wallet add` gives an EVM target one."
	}
	w.read.Explain(&b.head, w.s.Now())
	b.head.Fail(w.read.Value.err)
	return b.draw(&w.list, height)
}

func walletStatus(wallet *job.Wallet) ui.Line {
	var paused ui.Line
	if wallet.Paused {
		paused = ui.In(themes.Warning, "PAUSED")
	}
	if wallet.Problem != "" {
		return ui.Spaced(1, paused, ui.In(themes.Danger, "! "+wallet.Problem))
	}
	var facts []string
	for _, fact := range wallet.Facts {
		facts = append(facts, fact.Name+" "+fact.Value)
	}
	return ui.Spaced(1, paused, ui.Muted(strings.Join(facts, ", ")))
}

func (w *wallets) explain(d *ui.Doc, wallet *job.Wallet) {
	d.Section(wallet.Address)
	d.Labelled("Problem", 9, themes.Danger, wallet.Problem)
	for _, release := range wallet.Releases {
		d.Labelled("Way out", 9, themes.Text, release)
	}
	writePauses(d, w.s, func(p port.Pause) bool {
		return p.Target == wallet.Owner && strings.EqualFold(p.Wallet, wallet.Address)
	})
	d.Fields(wallet.Facts)
}
