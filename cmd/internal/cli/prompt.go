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

// prompter reads the keyboard in the background, so that a wait for it can end with a context.
type prompter struct {
	io.Writer
	keys    chan byte
	stopped <-chan struct{}
	heard   strings.Builder
}

func (p *prompter) Read(buffer []byte) (int, error) {
	select {
	case key, open := <-p.keys:
		if open {
			buffer[0] = key
			p.heard.WriteByte(key)
			return 1, nil
		}
	case <-p.stopped:
	}
	return 0, io.EOF
}

func (p *prompter) discardUntilQuiet() {
	for open := true; open; {
		select {
		case _, open = <-p.keys:
		case <-time.After(quiet):
			return
		}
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
		v.prompts = &prompter{Writer: v.Err, keys: make(chan byte), stopped: ctx.Done()}
		go func() {
			defer close(v.prompts.keys)
			for key := make([]byte, 1); ; v.prompts.keys <- key[0] {
				if _, err := io.ReadFull(v.In, key); err != nil {
					return
				}
			}
		}()
	}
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
		v.prompts.heard.Reset()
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
