// Package wiring builds the store, targets and queues that a configuration describes.
package wiring

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/indoubt/indoubt/adapters/config"
	"github.com/indoubt/indoubt/adapters/httpapi"
	"github.com/indoubt/indoubt/adapters/locallog"
	"github.com/indoubt/indoubt/adapters/sshd"
	"github.com/indoubt/indoubt/adapters/store"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/engine"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

// Options is what the command line adds to a configuration.
type Options struct {
	Attach   []string // each KIND=LOCATION
	Only     string   // if it names a queue, no other is attached
	ReadOnly bool
	Log      *slog.Logger
}

// Installation is everything that one process works with.
type Installation struct {
	Options
	Config   *config.File
	SSH      sshd.Config
	HTTP     httpapi.Config
	Store    *store.Store
	Targets  port.Targets
	Attached []port.Attached
	System   *console.System
	// Passphrases holds those that were typed, by target. It is set before an engine runs.
	Passphrases map[string]string

	queues  []part
	closers []io.Closer
}

// Open reads the whole configuration before it touches the store, and contacts no queue or target.
func Open(ctx context.Context, file *config.File, o Options) (*Installation, error) {
	in := &Installation{Options: o, Config: file, Passphrases: map[string]string{}}
	targets, targetErr := readParts(file.Targets, namesOf(targetKinds), func(kind string) any { return targetKinds[kind].settings() }, &config.Sending{})
	queues, queueErr := readParts(file.Queues, namesOf(queueKinds), func(kind string) any { return queueKinds[kind].settings() })
	attachments, attachErr := parseAttachments(o.Attach)
	err := cmp.Or(targetErr, queueErr, attachErr, file.SSH.Decode(&in.SSH), file.HTTP.Decode(&in.HTTP))
	if err != nil {
		return nil, err
	}
	if in.Store, err = OpenStore(ctx, file.Store, o.ReadOnly); err != nil {
		return nil, err
	}
	in.closers = append(in.closers, in.Store)
	if err := in.buildTargets(targets); err != nil {
		return nil, errors.Join(err, in.Close())
	}
	in.queues = queues
	for _, a := range attachments {
		name := freeName(a.Kind, func(name string) bool { return in.has(false, name) })
		in.queues = append(in.queues, part{name, a.Kind, queueKinds[a.Kind].locate(in, a.Location)})
	}
	narrowed := in.has(false, o.Only) || strings.EqualFold(o.Only, job.NativeQueue)
	for _, p := range in.queues {
		if !narrowed || strings.EqualFold(p.name, o.Only) {
			in.attach(p)
		}
	}
	in.System = console.NewSystem(console.Options{
		Name: file.Name, Production: file.Production, ReadOnly: o.ReadOnly, TwoAdmins: file.Approvals == 2,
		Store: in.Store, Targets: in.Targets, Attached: in.Attached,
		Poll: file.Poll, Thresholds: file.Alerts, Verification: file.Verification, Log: o.Log,
	})
	return in, nil
}

// OpenStore opens the store at a DSN or a path.
func OpenStore(ctx context.Context, location string, readOnly bool) (*store.Store, error) {
	if config.IsDSN(location) {
		return store.Open(ctx, store.Options{DSN: location, ReadOnly: readOnly})
	}
	return store.Open(ctx, store.Options{Path: location, ReadOnly: readOnly})
}

func parseAttachments(arguments []string) ([]config.Attachment, error) {
	var attachments []config.Attachment
	for _, argument := range arguments {
		attachment, err := config.ParseAttachment(argument, namesOf(queueKinds))
		if err != nil {
			return nil, err
		}
		if !slices.Contains(attachments, attachment) {
			attachments = append(attachments, attachment)
		}
	}
	return attachments, nil
}

func (in *Installation) buildTargets(parts []part) error {
	if !slices.ContainsFunc(parts, func(p part) bool { return strings.EqualFold(p.name, locallog.Kind) }) {
		parts = append(parts, part{locallog.Kind, locallog.Kind, &locallog.Config{}})
	}
	in.Targets.Kinds = selfPinned
	for _, p := range parts {
		target, err := targetKinds[p.kind].build(in, p.name, p.settings)
		if err != nil {
			return in.Config.Targets[p.name].Blame(err)
		}
		if err := in.Config.Tune(&target); err != nil {
			return err
		}
		in.Targets.All = append(in.Targets.All, &target)
	}
	return in.Config.CheckRoutes(in.Targets)
}

// attach adds a queue even if it cannot be opened, so that its fault shows beside the others' jobs.
func (in *Installation) attach(p part) {
	opened, err := queueKinds[p.kind].build(in, p.name, p.settings)
	if err != nil {
		opened = brokenQueue{in.Config.Queues[p.name].Blame(err)}
	}
	in.closers = append(in.closers, opened)
	in.Attached = append(in.Attached, port.Attached{Name: p.name, Kind: p.kind, Queue: opened, Writer: opened})
}

// freeName is the kind itself, with a number if that name is taken.
func freeName(kind string, taken func(string) bool) string {
	name := kind
	for n := 2; taken(name); n++ {
		name = fmt.Sprintf("%s-%d", kind, n)
	}
	return name
}

// Examine checks one target or queue.
func (in *Installation) Examine(ctx context.Context, target bool, name string) []job.Check {
	var examiner port.Examiner
	if target {
		examiner, _ = in.Targets.Named(name).Ability[port.Examiner]()
	} else if i := slices.IndexFunc(in.Attached, func(q port.Attached) bool { return q.Name == name }); i >= 0 {
		examiner, _ = in.Attached[i].Queue.(port.Examiner)
	}
	if examiner == nil {
		return nil
	}
	return examiner.Examine(ctx)
}

// TargetsOf names the targets of a kind.
func (in *Installation) TargetsOf(kind string) []string {
	var names []string
	for _, target := range in.Targets.All {
		if target.Kind == kind {
			names = append(names, target.Name)
		}
	}
	return names
}

// SoleTarget names the only target of a kind, and is empty if there are none or several.
func (in *Installation) SoleTarget(kind string) string {
	if names := in.TargetsOf(kind); len(names) == 1 {
		return names[0]
	}
	return ""
}

// EnvPassphrase is the environment variable that unlocks wallets.
const EnvPassphrase = "INDOUBT_PASSPHRASE"

func (in *Installation) passphrase(target string) (string, error) {
	passphrase := cmp.Or(in.Passphrases[target], os.Getenv(EnvPassphrase))
	if passphrase == "" {
		return "", problem.BadInput("the wallets of %s need their passphrase", target).Then("set %s, or start on a terminal", EnvPassphrase)
	}
	return passphrase, nil
}

// Engine returns an engine for the installation's native queue.
func (in *Installation) Engine(hooks engine.Hooks) *engine.Engine {
	host, _ := os.Hostname() // the process id alone still tells workers apart
	return engine.New(engine.Options{
		Store: in.Store, Targets: in.Targets, Log: in.Log, Retention: in.Config.Retention,
		Name: fmt.Sprintf("%s:%d", host, os.Getpid()), Hooks: hooks,
	})
}

// Close releases the queues, and then the store.
func (in *Installation) Close() error {
	var errs []error
	for _, closer := range slices.Backward(in.closers) {
		errs = append(errs, closer.Close())
	}
	return errors.Join(errs...)
}
