// Package rekor submits DSSE envelopes to Rekor v1 and v2, and proves what became of them.
package rekor

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/indoubt/indoubt/adapters/merklelog"
	"github.com/indoubt/indoubt/adapters/rekor/record"
	"github.com/indoubt/indoubt/adapters/rekor/trust"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/adapters/webclient"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// Kind is this target's name in the configuration.
const Kind = "rekor"

const (
	defaultScanLimit   = 100_000
	maxScanLimit       = 10_000_000
	defaultConcurrency = 16
	maxConcurrency     = 128
	defaultReadTimeout = 10 * time.Second
	sendTimeout        = 30 * time.Second
)

// Config is a Rekor target's settings.
type Config struct {
	URL         string           `toml:"url"`
	TrustedRoot setting.Path     `toml:"trusted_root"`
	Version     int              `toml:"version"`  // by default, what the trusted root suggests
	ReadURL     string           `toml:"read_url"` // v2: the prefix of the checkpoint and the tiles
	Origin      string           `toml:"origin"`   // the log's name in its checkpoints, if no URL implies it
	Verifier    setting.Path     `toml:"verifier"` // for jobs that bring none
	ScanLimit   int              `toml:"scan_limit"`
	Concurrency int              `toml:"concurrency"`
	ReadTimeout setting.Duration `toml:"read_timeout"`
	AllowHTTP   bool             `toml:"allow_http"`
}

// protocol is what differs between the versions of Rekor.
type protocol interface {
	// heads returns fresh checkpoints that the root vouches for, that of the active tree first.
	heads(ctx context.Context, root trust.Root) ([]*merklelog.Checkpoint, error)
	// locate gives each search its evidence or an error.
	locate(ctx context.Context, root trust.Root, searches []*search)
	// extension returns the log's proof that a tree extends itself at an earlier size.
	extension(ctx context.Context, earlier uint64, later *merklelog.Checkpoint) ([][]byte, error)
	// creation returns the path that takes new entries, and the basis of its answer.
	creation() (path, basis string)
}

type target struct {
	judge
	protocol
	version   int
	logs      trust.Root // those of the root that this target can be
	pins      job.Pins
	verifiers []record.Verifier
	writer    *webclient.Client
}

// New reads the target's files, and contacts nothing.
func New(name string, c Config) (port.Target, error) {
	if err := c.validate(); err != nil {
		return port.Target{}, err
	}
	// The caller's deadline bounds a send; this is only a backstop.
	writer, err := webclient.New(c.URL, webclient.Options{AllowHTTP: c.AllowHTTP, Timeout: time.Hour})
	if err != nil {
		return port.Target{}, err
	}
	t := &target{writer: writer}
	if err := t.loadTrust(c); err != nil {
		return port.Target{}, err
	}
	if err := t.loadVerifiers(c.Verifier); err != nil {
		return port.Target{}, err
	}
	if t.protocol, err = newProtocol(t.version, c); err != nil {
		return port.Target{}, err
	}
	batch := 10
	if t.version == 2 {
		batch = 100 // each send waits for the next checkpoint, so few at a time would crawl
	}
	return port.Target{
		Name: name, Kind: Kind, Endpoint: c.URL, Prover: t, Freezer: t, Sender: t,
		Watched:    true,
		ResendRisk: "If it has landed unseen, the log may get a second, public and permanent entry.",
		Retry:      job.DefaultRetry, Batch: batch, Timeout: sendTimeout, Breaker: port.DefaultBreaker,
	}, nil
}

func (c Config) validate() error {
	switch {
	case strings.TrimSpace(c.URL) == "":
		return problem.BadInput("url is missing").Then("set it to the log's address")
	case c.TrustedRoot == "":
		return problem.BadInput("trusted_root is missing").Then("set it to the log's trusted_root.json; keys are never taken from the log itself")
	case c.Version < 0 || c.Version > 2:
		return problem.BadInput("version must be 1 or 2")
	case c.Version == 1 && c.ReadURL != "":
		return problem.BadInput("read_url is for Rekor v2 only").Then("remove it, or set version = 2")
	case c.ScanLimit < 0 || c.ScanLimit > maxScanLimit:
		return problem.BadInput("scan_limit must be from 1 to %d", maxScanLimit)
	case c.Concurrency < 0 || c.Concurrency > maxConcurrency:
		return problem.BadInput("concurrency must be from 1 to %d", maxConcurrency)
	}
	return nil
}

func (t *target) loadTrust(c Config) error {
	root, err := LoadRoot(c.TrustedRoot)
	if err != nil {
		return err
	}
	if t.names = strings.Fields(c.Origin); len(t.names) > 0 {
		t.nameRequired = true
		t.names = t.names[:1] // without the tree ID, should a whole v1 origin have been pasted
	} else if t.names = trust.Names(c.URL); text.RedactSecrets(t.names[0]) != t.names[0] {
		t.names = t.names[1:] // names are stored with jobs, and this path may be a key
	}
	if t.version = c.Version; c.ReadURL != "" {
		t.version = 2
	}
	if t.logs, t.version, err = chooseLogs(root, t.names, t.version); err != nil {
		return err
	}
	t.root, t.logs = t.named(root), t.named(t.logs)
	t.pins, err = pinsOf(t.logs)
	return err
}

// chooseLogs returns the logs of the root that a target with those names can be, and its version if that is zero.
// Behind a proxy or a private address no name matches, and any log of the right version may be it.
func chooseLogs(root trust.Root, names []string, version int) (trust.Root, int, error) {
	logs := root
	if named := root.Where(func(log *trust.Log) bool { return len(log.Names) > 0 && slices.Contains(names, log.Names[0]) }); len(named) > 0 {
		logs = named
	}
	unusable := logs[0].Usable()
	if logs = logs.Where(func(log *trust.Log) bool { return log.Usable() == nil }); len(logs) == 0 {
		return nil, 0, problem.BadInput("%w", unusable).Then("correct the trusted root")
	}
	if version == 0 {
		version = slices.MinFunc(logs, func(a, b *trust.Log) int { return a.Version() - b.Version() }).Version()
	}
	// An ECDSA key may be either version's, but an Ed25519 key all but rules out v1.
	if fitting := logs.Where(func(log *trust.Log) bool { return log.Version() <= version }); len(fitting) > 0 {
		logs = fitting
	}
	return logs, version, nil
}

func (t *target) loadVerifiers(path setting.Path) error {
	if path == "" {
		return nil
	}
	file, err := path.ReadText()
	if err != nil {
		return err
	}
	if t.verifiers, err = parseVerifiers(file); err != nil {
		return problem.BadInput("%s: %w", path, err)
	}
	return nil
}

func newProtocol(version int, c Config) (protocol, error) {
	address := c.URL
	options := webclient.Options{AllowHTTP: c.AllowHTTP, Timeout: c.ReadTimeout.Or(defaultReadTimeout), MaxBody: maxAnswer}
	if version == 2 {
		address = cmp.Or(c.ReadURL, strings.TrimRight(strings.TrimSpace(c.URL), "/")+"/api/v2")
	}
	client, err := webclient.New(address, options)
	if err != nil {
		return nil, err
	}
	r := &reader{client: client, concurrency: cmp.Or(c.Concurrency, defaultConcurrency)}
	if version == 2 {
		return &v2{reader: r, scanLimit: uint64(cmp.Or(c.ScanLimit, defaultScanLimit))}, nil
	}
	return &v1{r}, nil
}

// Offline returns a prover that judges stored evidence and contacts nothing. With no root, it can judge only pinned jobs.
func Offline(root trust.Root) port.Prover { return &offline{judge{root: root}} }

type offline struct{ judge }

func (*offline) Fetch(_ context.Context, inquiries []port.Inquiry) []port.Result[[]job.Evidence] {
	return port.Fail[[]job.Evidence](len(inquiries), problem.Refused("no Rekor target is configured for this job").Then("add one with url and trusted_root"))
}
