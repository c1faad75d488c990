package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/problem"
)

func init() { cobra.EnableCommandSorting = false }

// Annotations by which a remote operator's reach is decided: a command must opt in, and a flag must not opt out.
const (
	remoteOK  = "remote"
	localOnly = "local"
)

func (v *invocation) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "indoubt",
		Short: "Open the console",
		Long: `indoubt shows jobs whose write to a log, a witness or a chain may or may not
have landed, gets proof of what happened, and lets you act on it safely.
With no command it opens the console, which sends nothing by itself.

Exit status: 0 done; 1 refused, unresolved or not verified; 2 bad usage or
input; 3 something could not be reached.`,
		Example: `  indoubt --attach trace=journal.db
  indoubt jobs --where 'state:held age>1h'
  indoubt readback --where state:held --yes`,
		Version:           version(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: v.admit,
	}
	root.SetVersionTemplate("indoubt {{.Version}}\n")
	flags := root.PersistentFlags()
	flags.StringVar(&v.configFile, "config", "", "read the configuration from `FILE`")
	flags.StringVar(&v.queue, "queue", "", "look only at the queue `NAME`")
	flags.StringArrayVar(&v.attach, "attach", nil, "attach a queue as `KIND=LOCATION`; repeatable")
	flags.BoolVar(&v.readOnly, "read-only", false, "write nothing anywhere")
	flags.BoolVar(&v.json, "json", false, "print JSON, one object a line")
	markLocal(flags, "config", "attach")
	v.addScreen(root)

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Look", v.status(), v.jobs(), v.show(), v.audit(), v.findings(), v.runs(), v.wallets())
	group("Act", slices.Concat(v.actions(), v.pauses(), v.recalls(), []*cobra.Command{v.note(), v.dismiss()})...)
	group("Send", v.enqueue(), v.serve())
	group("Prove", v.verify(), v.reverify(), v.export())
	group("Set up", v.init(), v.doctor(), v.wallet(), v.store(), v.version())
	root.SetHelpCommandGroupID("Set up")
	root.SetCompletionCommandGroupID("Set up")
	return root
}

func markLocal(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flags.Lookup(name).Annotations = map[string][]string{localOnly: nil}
	}
}

// admit runs once cobra has understood the command line, and before the command.
func (v *invocation) admit(command *cobra.Command, _ []string) error {
	if err := errors.Join(command.ValidateRequiredFlags(), command.ValidateFlagGroups()); err != nil {
		return err
	}
	if v.started = true; v.remote == nil {
		return nil
	}
	var refused string
	if _, ok := command.Annotations[remoteOK]; !ok && command.Name() != "help" {
		refused = strings.TrimPrefix(command.CommandPath(), command.Root().Name()+" ")
	}
	command.Flags().Visit(func(flag *pflag.Flag) {
		if _, local := flag.Annotations[localOnly]; local {
			refused = "--" + flag.Name
		}
	})
	if refused != "" {
		return problem.Refused("%s is not allowed over SSH", refused).Then("run it on the server itself")
	}
	return nil
}

// parent returns a command that only groups others.
func parent(name, short string, children ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return problem.BadInput("%s needs a subcommand", name).Then("see `indoubt %s --help`", name)
		},
	}
	command.AddCommand(children...)
	return command
}

// work is a command's body, given the operator's console.
type work func(ctx context.Context, c *console.Console, args []string) error

// onConsole completes a command that needs nothing but a console, and so may be run over SSH.
func (v *invocation) onConsole(command *cobra.Command, body work) *cobra.Command {
	command.Annotations = map[string]string{remoteOK: ""}
	return v.onInstallation(command, body)
}

// onInstallation completes a command that also uses files, or v.installation.
func (v *invocation) onInstallation(command *cobra.Command, body work) *cobra.Command {
	command.RunE = func(command *cobra.Command, args []string) error {
		c, err := v.console(command.Context())
		if err != nil {
			return err
		}
		return body(command.Context(), c, args)
	}
	return command
}
