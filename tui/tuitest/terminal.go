// Package tuitest is a terminal emulator on a real pseudo-terminal, for tests, benchmarks and captures.
package tuitest

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"charm.land/cvt"
	uv "github.com/charmbracelet/ultraviolet"
	"github.com/creack/pty"

	"github.com/indoubt/indoubt/tui"
)

// keyGap is a quick typist's.
const keyGap = 12 * time.Millisecond

// Environ describes the terminal to a program.
var Environ = []string{"TERM=xterm-256color", "LANG=en_US.UTF-8"}

// Terminal shows what a program writes to TTY, and types into it.
type Terminal struct {
	TTY *os.File
	// Patience is how long anything is waited for. It starts at what a busy machine needs.
	Patience time.Duration

	master *os.File
	// resized stands in for the signal, which only a process that owns the terminal gets.
	resized chan tui.Size

	mu        sync.Mutex
	screen    *cvt.Emulator
	changed   chan struct{} // closed and replaced at each write
	output    []byte
	wroteAt   time.Time
	clipboard string
}

// Open returns a blank terminal.
func Open(width, height int) (*Terminal, error) {
	master, tty, err := pty.Open()
	if err != nil {
		return nil, err
	}
	t := &Terminal{TTY: tty, Patience: 30 * time.Second, master: master, screen: cvt.NewEmulator(width, height), changed: make(chan struct{})}
	t.screen.RegisterOscHandler(52, func(data []byte) bool {
		decoded, _ := base64.StdEncoding.DecodeString(string(data[strings.LastIndexByte(string(data), ';')+1:]))
		t.clipboard = string(decoded)
		return true
	})
	go t.display()
	go func() { _, _ = io.Copy(master, t.screen) }() // its answers to the program's queries
	return t, t.Resize(width, height)
}

func (t *Terminal) display() {
	buffer := make([]byte, 64<<10)
	for {
		n, err := t.master.Read(buffer)
		if err != nil {
			return
		}
		t.mu.Lock()
		t.wroteAt, t.output = time.Now(), append(t.output, buffer[:n]...)
		_, _ = t.screen.Write(buffer[:n]) // it fails only once it is closed
		close(t.changed)
		t.changed = make(chan struct{})
		t.mu.Unlock()
	}
}

// Start runs a command with the terminal as its own.
func (t *Terminal) Start(command *exec.Cmd) error {
	command.Stdin, command.Stdout, command.Stderr = t.TTY, t.TTY, t.TTY
	command.Env = append(command.Env, Environ...)
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	return command.Start()
}

// Run shows a console on the terminal. The function that it returns hangs up, and waits for the console to end.
func (t *Terminal) Run(ctx context.Context, o tui.Options) (hangUp func() error) {
	o.Input, o.Output, o.Environ = t.TTY, t.TTY, slices.Concat(Environ, o.Environ)
	t.resized = make(chan tui.Size)
	o.Resized = t.resized
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() { ended <- tui.Run(ctx, o) }()
	return sync.OnceValue(func() error {
		cancel()
		return <-ended
	})
}

// Close releases the terminal. Whatever runs on it should have ended.
func (t *Terminal) Close() error {
	return errors.Join(t.TTY.Close(), t.master.Close(), t.screen.InputPipe().(io.Closer).Close())
}

// Resize changes the window.
func (t *Terminal) Resize(width, height int) error {
	t.mu.Lock()
	t.screen.Resize(width, height)
	t.mu.Unlock()
	if t.resized != nil {
		t.resized <- tui.Size{Width: width, Height: height}
	}
	return pty.Setsize(t.master, &pty.Winsize{Cols: uint16(width), Rows: uint16(height)})
}

var sequences = map[string]string{
	"enter": "\r", "esc": "\x1b[27u", "tab": "\t", "space": " ", "backspace": "\x7f",
	"shift+tab": "\x1b[Z", "up": "\x1b[A", "down": "\x1b[B", "right": "\x1b[C", "left": "\x1b[D", "pgup": "\x1b[5~", "pgdown": "\x1b[6~",
}

// Send writes bytes all at once, as a paste or a script does.
func (t *Terminal) Send(input string) { _, _ = t.master.WriteString(input) } // a failure shows as a screen that never changes

// Press presses keys by name, such as "j", "enter" or "ctrl+l".
func (t *Terminal) Press(keys ...string) {
	for _, key := range keys {
		if letter, isControl := strings.CutPrefix(key, "ctrl+"); isControl {
			key = string(rune(letter[0] & 0x1f))
		} else if sequence := sequences[key]; sequence != "" {
			key = sequence
		}
		time.Sleep(keyGap)
		t.Send(key)
	}
}

// Type presses the key of each character.
func (t *Terminal) Type(words string) { t.Press(strings.Split(words, "")...) }

// Paste sends text as a terminal does when the program has asked to be told of pastes.
func (t *Terminal) Paste(words string) { t.Send("\x1b[200~" + words + "\x1b[201~") }

// Frame is the terminal at one moment.
type Frame struct {
	Text      string
	At        time.Time // of the latest write
	Written   int       // bytes, in all
	Clipboard string
}

// Frame returns what is on the screen.
func (t *Terminal) Frame() Frame {
	frame, _ := t.look()
	return frame
}

func (t *Terminal) look() (Frame, <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return Frame{t.screen.String(), t.wroteAt, len(t.output), t.clipboard}, t.changed
}

// Output is everything that the program has written.
func (t *Terminal) Output() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.output)
}

// Cells returns the screen's rows with their styles.
func (t *Terminal) Cells() [][]uv.Cell {
	t.mu.Lock()
	defer t.mu.Unlock()
	rows := make([][]uv.Cell, t.screen.Height())
	for y := range rows {
		for x := range t.screen.Width() {
			rows[y] = append(rows[y], *t.screen.CellAt(x, y))
		}
	}
	return rows
}

// Until returns the first frame that is as wanted.
func (t *Terminal) Until(what string, wanted func(Frame) bool) (Frame, error) {
	deadline := time.After(t.Patience)
	for {
		frame, changed := t.look()
		if wanted(frame) {
			return frame, nil
		}
		select {
		case <-changed:
		case <-deadline:
			return frame, fmt.Errorf("waited in vain for %s; the screen is:\n%s", what, frame.Text)
		}
	}
}

// Await returns the first frame that shows every one of the texts. Runs of spaces and line breaks count as one space.
func (t *Terminal) Await(texts ...string) (Frame, error) {
	return t.Until(fmt.Sprintf("%q", texts), func(f Frame) bool { return f.Shows(texts...) })
}

// Confirm presses a key and awaits the texts. On a busy machine typed keys can reach
// the console together; it then asks for the last one again, and is given it.
func (t *Terminal) Confirm(key string, texts ...string) (Frame, error) {
	const again = "came faster than typing"
	for {
		time.Sleep(4 * keyGap)
		asked := t.Frame().Shows(again)
		t.Press(key)
		frame, err := t.Until(fmt.Sprintf("%q", texts), func(f Frame) bool { return f.Shows(texts...) || !asked && f.Shows(again) })
		if err != nil || frame.Shows(texts...) {
			return frame, err
		}
	}
}

// Shows reports whether the frame has every one of the texts, however they are spaced or wrapped.
func (f Frame) Shows(texts ...string) bool {
	squeeze := func(s string) string { return strings.Join(strings.Fields(s), " ") }
	screen := squeeze(f.Text)
	for _, text := range texts {
		if !strings.Contains(screen, squeeze(text)) {
			return false
		}
	}
	return true
}
