// Package tui is the terminal console. It reads and acts only through core/console.
package tui

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/hook"
	"github.com/indoubt/indoubt/tui/ui"
)

// framesPerSecond keeps a key's wait for the next frame to about 8 ms. Nothing is drawn while nothing changes.
const framesPerSecond = 120

// Options describes one operator's session.
type Options struct {
	// Console belongs to a system that is being watched.
	Console *console.Console
	Theme   *themes.Theme // nil is the default theme
	ASCII   bool

	// Input, Output and Environ default to those of the process.
	Input   io.Reader
	Output  io.Writer
	Environ []string
	// Size and Resized are for an Output that is not a local terminal.
	Size    Size
	Resized <-chan Size

	Setup   hook.Setup   // may be nil
	Export  hook.Export  // may be nil
	Filters hook.Filters // may be nil
}

// Size is a window's size in cells.
type Size = struct{ Width, Height int }

// Run shows the console until the operator quits, the input ends or ctx ends.
// An action that is running is then stopped and waited for, so that its audit trail is true.
func Run(ctx context.Context, o Options) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	o.fillIn()
	session := ui.NewSession(ctx, o.Console)
	session.Setup, session.Export = o.Setup, o.Export
	if session.KeptFilters = o.Filters; o.Filters != nil {
		session.Filters = o.Filters.Recall()
	}
	input, keyboard := listen(o.Input, hangUp)
	profile := colorprofile.Env(o.Environ)
	painter := ui.Painter{Theme: o.Theme, ASCII: o.ASCII || !speaksUTF8(o.Environ)}
	if profile <= colorprofile.ASCII || variable(o.Environ, "NO_COLOR") != "" {
		painter.Theme = themes.BuiltIn(themes.Mono)
	}
	program := tea.NewProgram(newModel(ctx, session, painter, keyboard, o.Resized),
		tea.WithContext(ctx), tea.WithoutSignalHandler(), tea.WithInput(input), tea.WithOutput(o.Output), tea.WithEnvironment(o.Environ),
		tea.WithColorProfile(profile), tea.WithWindowSize(o.Size.Width, o.Size.Height), tea.WithFPS(framesPerSecond))
	_, err := program.Run()
	if ctx.Err() != nil && !errors.Is(err, tea.ErrProgramPanic) {
		err = nil // the operator has gone, and there is nobody to tell
	}
	hangUp()
	session.Wait()
	return err
}

func (o *Options) fillIn() {
	if o.Input == nil {
		o.Input = os.Stdin
	}
	if o.Output == nil {
		o.Output = os.Stdout
	}
	if o.Environ == nil {
		o.Environ = os.Environ()
	}
	if o.Theme == nil {
		o.Theme = themes.BuiltIn(themes.Default)
	}
}

// speaksUTF8 is false for the C locale and for one that names another character set.
// No locale at all says little, since SSH often passes none.
func speaksUTF8(environ []string) bool {
	for _, name := range []string{"LC_ALL", "LC_CTYPE", "LANG"} {
		if locale := strings.ToLower(variable(environ, name)); locale != "" {
			_, charset, named := strings.Cut(locale, ".")
			return strings.HasPrefix(charset, "utf") || !named && locale != "c" && locale != "posix"
		}
	}
	return true
}

func variable(environ []string, name string) (value string) {
	for _, entry := range environ {
		if rest, found := strings.CutPrefix(entry, name+"="); found {
			value = rest
		}
	}
	return value
}
