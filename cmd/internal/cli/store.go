package cli

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/indoubt/indoubt/adapters/config"
	"github.com/indoubt/indoubt/adapters/store"
	"github.com/indoubt/indoubt/cmd/internal/wiring"
	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
)

func (v *invocation) init() *cobra.Command {
	return &cobra.Command{
		Use:     "init",
		Short:   "Write a commented configuration",
		Long:    "Write a configuration in which every setting is a comment. It replaces no file.",
		Example: "  indoubt init\n  indoubt init --config team.toml",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			path, _ := config.Locate(v.configFile)
			if err := v.mayWrite("init"); err != nil {
				return err
			}
			if _, err := os.Lstat(path); err == nil {
				return problem.Refused("%s exists", path).Then("edit it, or name another file with --config")
			}
			file, err := config.Parse(path, config.Starter)
			if err == nil {
				err = file.Save()
			}
			if err != nil {
				return err
			}
			return v.done(map[string]string{"path": path}, "Wrote %s. Edit it, then run `indoubt doctor`.", path)
		},
	}
}

func (v *invocation) store() *cobra.Command {
	return parent("store", "Back up the store, or move it to PostgreSQL", v.backup(), v.moveStore())
}

func (v *invocation) backup() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the SQLite store to a new file, while it is in use",
		Long: `Write a consistent copy of the SQLite store. Keys are not in the store: keep a
copy of the home's local-log and keystore folders too. To restore, put the file
in the store's place and start with "indoubt serve --restored".`,
		Example: "  indoubt store backup indoubt-monday.db",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			file, err := v.loadConfig()
			if err = errors.Join(err, v.mayWrite("backup")); err != nil {
				return err
			}
			source, err := wiring.OpenStore(command.Context(), file.Store, true)
			if err != nil {
				return err
			}
			path := config.Resolve(args[0], "")
			if err := errors.Join(source.Backup(command.Context(), path), source.Close()); err != nil {
				return err
			}
			return v.done(map[string]string{"path": path}, "Wrote %s. The keys in %s are not in it.", path, file.Home)
		},
	}
}

func (v *invocation) moveStore() *cobra.Command {
	var yes bool
	command := v.onInstallation(&cobra.Command{
		Use:   "move DSN",
		Short: "Move the SQLite store into PostgreSQL, whole",
		Long: `Copy the SQLite store into an empty PostgreSQL one, whole or not at all, and seal
the first, so that no process sends its jobs again. Then set "store" in the
configuration. DSN may be env:NAME, which keeps a password out of ps.`,
		Example: "  indoubt store move env:INDOUBT_DSN --yes",
		Args:    cobra.ExactArgs(1),
	}, func(ctx context.Context, c *console.Console, args []string) error {
		from := v.installation.Store
		dsn, err := config.Indirect(args[0])
		switch {
		case err != nil:
			return err
		case !config.IsDSN(dsn):
			return problem.BadInput("that is not a PostgreSQL DSN").Then("write it like postgres://user@host/database")
		case !yes && !v.readOnly && v.canPrompt():
			v.out.line("%s will be sealed for good: it can be read, and never written.", from)
			yes, err = v.askYes(ctx, "Move it?")
		}
		if err = errors.Join(err, v.mayWrite("store move")); err != nil {
			return err
		} else if !yes {
			return problem.Refused("store move seals %s for good, and is not confirmed", from).Then("give --yes")
		}
		to, err := wiring.OpenStore(ctx, dsn, false)
		if err != nil {
			return err
		}
		defer to.Close()
		// A sealed store takes no audit entry, and repeating the move is how an interrupted one is completed.
		_ = c.Do(ctx, action.Deed{Name: "store move", Tier: job.Destructive, Summary: "to " + to.String()}, nil)
		if err := store.Move(ctx, from, to); err != nil {
			return err
		}
		return v.done(map[string]string{"from": from.String(), "to": to.String()},
			"Moved the store to %s. Set store to its DSN in %s, and restart every engine.", to, v.installation.Config.Path())
	})
	command.Flags().BoolVarP(&yes, "yes", "y", false, "confirm that the SQLite store is to be sealed")
	return command
}
