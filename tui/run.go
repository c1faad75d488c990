// Package tui is the terminal console. It reads and acts only through core/console.
package tui

import (
	"context"
	"io"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/hook"
)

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

	Setup  hook.Setup  // may be nil
	Export hook.Export // may be nil
}

// Size is a window's size in cells.
type Size = struct{ Width, Height int }

// Run shows the console until the operator quits, the input ends or ctx ends.
func Run(ctx context.Context, _ Options) error {
	<-ctx.Done()
	return nil
}
