package tui

import (
	"io"
	"os"
	"sync/atomic"
	"time"
)

// burstGap is less than the time between any two keys that a person types.
const burstGap = 4 * time.Millisecond

// keyboard notes when input arrives, which is not when a busy program gets round to it, and when it ends.
type keyboard struct {
	from    io.Reader
	ended   func()
	arrived atomic.Pointer[time.Time]
	before  time.Time // when the previous key arrived
}

// terminal is a keyboard that Bubble Tea can still put into raw mode.
type terminal struct {
	*os.File
	keyboard *keyboard
}

func (t terminal) Read(p []byte) (int, error) { return t.keyboard.Read(p) }

func listen(from io.Reader, ended func()) (io.Reader, *keyboard) {
	k := &keyboard{from: from, ended: ended}
	if file, ok := from.(*os.File); ok {
		return terminal{file, k}, k
	}
	return k, k
}

func (k *keyboard) Read(p []byte) (int, error) {
	n, err := k.from.Read(p)
	k.arrived.Store(new(time.Now()))
	if err != nil {
		k.ended()
	}
	return n, err
}

// burst reports whether the key in hand came together with the one before it. Call it once for each key.
func (k *keyboard) burst() bool {
	before := k.before
	k.before = *k.arrived.Load()
	return k.before.Sub(before) < burstGap
}
