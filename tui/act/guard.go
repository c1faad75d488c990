package act

import (
	"time"

	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/ui"
)

const (
	// quiet is how long the keyboard must be still before a question is shown.
	quiet = 250 * time.Millisecond
	// quietAfterStray outlasts the delay before a held key starts to repeat.
	quietAfterStray = 750 * time.Millisecond
	// settle is how long a lone key waits to be sure that it did not start a paste.
	settle = 40 * time.Millisecond
)

// guard keeps keys that were not meant for a question from answering it. It holds
// the question back until the keyboard is still, rather than ignoring an answer
// that comes soon after, so whoever waits to see it can answer at once.
type guard struct {
	s     *ui.Session
	open  bool
	stray bool // something was typed while it was shut
	// round tells the timer that counts from those that were overtaken.
	round    int
	settling bool
}

// shut hides the question until the keyboard has been still for a while.
func (g *guard) shut(stillFor time.Duration) {
	g.open, g.settling = false, false
	g.after(stillFor, func() { g.open = true })
}

// swallow takes a key or a paste that came too early.
func (g *guard) swallow() {
	g.stray = true
	g.shut(quietAfterStray)
}

func (g *guard) after(d time.Duration, then func()) {
	g.round++
	round := g.round
	g.s.After(d, func() {
		if round == g.round {
			then()
		}
	})
}

// alone calls answer if the latest key proves to have come by itself.
func (g *guard) alone(answer func()) {
	if g.s.Burst {
		g.tooFast()
		return
	}
	g.settling = true
	g.after(settle, func() {
		g.settling = false
		answer()
	})
}

// withdraw takes back an answer that has not settled.
func (g *guard) withdraw() {
	g.round++
	g.settling = false
}

func (g *guard) tooFast() {
	g.withdraw()
	g.s.Say(themes.Warning, "That came faster than typing, so it confirms nothing. Press the last key again, by itself.")
}
