package cli

import (
	"cmp"
	"context"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui"
)

// addScreen makes the root command open the console.
func (v *invocation) addScreen(root *cobra.Command) {
	var theme string
	var ascii bool
	root.Flags().StringVar(&theme, "theme", "", "draw in the theme `NAME` ("+strings.Join(themes.Names(), ", ")+"), or a theme file")
	root.Flags().BoolVar(&ascii, "ascii", false, "draw with ASCII characters only")
	root.RunE = func(command *cobra.Command, _ []string) error {
		ctx := command.Context()
		c, err := v.console(ctx)
		if err != nil {
			return err
		}
		file := v.installation.Config
		colours, err := themes.Load(cmp.Or(string(pathOf(theme)), file.Theme))
		if err != nil {
			return err
		}
		if err := NeedTerminal(v.Streams); err != nil {
			return err
		}
		return v.runScreen(ctx, c, tui.Options{Theme: colours, ASCII: ascii || file.ASCII})
	}
}

// NeedTerminal refuses streams on which the console cannot be drawn.
func NeedTerminal(s Streams) error {
	if IsTerminal(s.Out) {
		return nil
	}
	return problem.BadInput("the console needs a terminal, and standard output is not one").
		Then("run `indoubt status` or `indoubt jobs --json` instead; over SSH, use ssh -t")
}

func (v *invocation) runScreen(ctx context.Context, c *console.Console, o tui.Options) error {
	watching, stop := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { v.installation.System.Watch(watching) })
	defer watcher.Wait()
	defer stop()
	o.Console = c
	return tui.Run(ctx, o)
}
