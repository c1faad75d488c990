package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// quiet is how long the keyboard must rest before a confirmation is asked for,
// so that keys typed ahead or held down do not answer it.
const quiet = 300 * time.Millisecond

// IsTerminal reports whether a stream is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// canPrompt reports whether someone can both see a preview and answer it.
func (v *invocation) canPrompt() bool {
	return IsTerminal(v.In) && IsTerminal(v.Out) && IsTerminal(v.Err)
}

// prompter reads the keyboard so that a wait for it can end early. It reads one byte at a time, and only
// when asked: a read left waiting after the last answer would stop a process that is sent to the background.
type prompter struct {
	io.Writer
	keyboard io.Reader
	stopped  <-chan struct{}
	pending  chan []byte // the read in progress, which gives nothing once the input has ended
	heard    strings.Builder
}

// next returns a key, or nothing if the input ends, the command is stopped or the timeout comes first.
func (p *prompter) next(timeout <-chan time.Time) []byte {
	if p.pending == nil {
		p.pending = make(chan []byte, 1)
		go func(result chan<- []byte) {
			key := make([]byte, 1)
			n, _ := io.ReadFull(p.keyboard, key) // any failure ends the input
			result <- key[:n]
		}(p.pending)
	}
	select {
	case key := <-p.pending:
		p.pending = nil
		return key
	case <-p.stopped:
	case <-timeout:
	}
	return nil
}

func (p *prompter) Read(buffer []byte) (int, error) {
	key := p.next(nil)
	if len(key) == 0 {
		return 0, io.EOF
	}
	p.heard.Write(key)
	return copy(buffer, key), nil
}

func (p *prompter) discardUntilQuiet() {
	for len(p.next(time.After(quiet))) > 0 {
		continue
	}
}

// prompt puts the terminal in raw mode for one question.
func (v *invocation) prompt(ctx context.Context, question string, read func(*term.Terminal) (string, error)) (string, error) {
	_ = v.out.Flush() // the error stays with the printer
	fd := int(v.In.(*os.File).Fd())
	saved, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer term.Restore(fd, saved) //nolint:errcheck // it fails only on a terminal that has gone
	if v.prompts == nil {
		v.prompts = &prompter{Writer: v.Err, keyboard: v.In, stopped: ctx.Done()}
	}
	defer v.prompts.heard.Reset()
	terminal := term.NewTerminal(v.prompts, text.Line(question))
	if width, height, err := term.GetSize(fd); err == nil && width > 0 {
		_ = terminal.SetSize(width, height) // it fails only on a terminal that has gone
	}
	answer, err := read(terminal)
	if errors.Is(err, io.EOF) {
		_, _ = io.WriteString(v.Err, "\r\n")
		err = problem.Refused("stopped at the prompt, so nothing was done")
	}
	return answer, err
}

func (v *invocation) ask(ctx context.Context, question string) (string, error) {
	answer, err := v.prompt(ctx, question, (*term.Terminal).ReadLine)
	return strings.TrimSpace(answer), err
}

func (v *invocation) askSecret(ctx context.Context, question string) (string, error) {
	return v.prompt(ctx, "", func(t *term.Terminal) (string, error) { return t.ReadPassword(text.Line(question)) })
}

// pasteStart is what a terminal in bracketed paste mode sends before pasted text.
const pasteStart = "\x1b[200~"

// askTyped is ask for a confirmation: it takes only keys that are typed after the question shows.
func (v *invocation) askTyped(ctx context.Context, question string) (string, error) {
	return v.prompt(ctx, question, func(t *term.Terminal) (string, error) {
		v.prompts.discardUntilQuiet()
		t.SetBracketedPasteMode(true)
		defer t.SetBracketedPasteMode(false)
		answer, err := t.ReadLine()
		if strings.Contains(v.prompts.heard.String(), pasteStart) {
			return "", problem.Refused("a confirmation must be typed, not pasted, so nothing was done")
		}
		return strings.TrimSpace(answer), err
	})
}

func (v *invocation) askYes(ctx context.Context, question string) (bool, error) {
	answer, err := v.askTyped(ctx, question+" [y/N] ")
	return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes"), err
}
