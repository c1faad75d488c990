package cli

import (
	"cmp"
	"errors"
	"strings"

	"github.com/spf13/cobra"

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
		if !IsTerminal(v.Out) {
			return problem.BadInput("the console needs a terminal, and standard output is not one").
				Then("run `indoubt status` or `indoubt jobs --json` instead; over SSH, use ssh -t")
		}
		hooks := &setup{v: v, lifetime: ctx}
		hooks.adopt(v.installation, nil)
		err = tui.Run(ctx, tui.Options{
			Console: c, Theme: colours, ASCII: ascii || file.ASCII,
			Setup: hooks, Export: v.exportHere, Filters: filtersIn(file.Home, v.installation.ReadOnly),
		})
		return errors.Join(err, hooks.close())
	}
}
