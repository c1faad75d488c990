// Package config reads the optional TOML configuration. It knows no kind of queue or
// target: each of those is a Section, which the wiring decodes into the adapter's own type.
package config

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/adrg/xdg"

	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/core/engine"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/reverify"
	"github.com/indoubt/indoubt/core/watch"
)

// The environment variables that say where things are.
const (
	EnvHome   = "INDOUBT_HOME"
	EnvConfig = "INDOUBT_CONFIG"
)

const (
	minPoll = 50 * time.Millisecond
	maxPoll = time.Hour
)

// File is a configuration with its defaults filled in.
type File struct {
	Home       setting.Path // holds the store, keys and authorized_keys
	Store      string       // a PostgreSQL DSN, or the path of an SQLite file
	Name       string
	Production bool
	Approvals  int
	Theme      string // a built-in theme's name, or the path of a theme file
	ASCII      bool
	Poll       time.Duration

	Retry        Section
	Retention    engine.Retention
	Verification reverify.Policy
	Alerts       watch.Thresholds

	Queues, Targets map[string]Section
	SSH, HTTP       Section

	root Section
}

// Locate returns the configuration's path, and whether the operator named it.
func Locate(flag string) (path string, named bool) {
	if path = cmp.Or(flag, os.Getenv(EnvConfig)); path != "" {
		return Resolve(path, ""), true
	}
	return filepath.Join(folder(xdg.ConfigHome), "config.toml"), false
}

func folder(xdgBase string) string {
	return Resolve(cmp.Or(os.Getenv(EnvHome), filepath.Join(xdgBase, "indoubt")), "")
}

// Resolve expands a leading "~" in a path, and makes it absolute against base or, without one, the working folder.
func Resolve(path, base string) string {
	if path = strings.TrimSpace(path); path == "" {
		return ""
	}
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		path = home + path[1:]
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	if base == "" {
		base, _ = os.Getwd() // without one, the path stays relative, and its use says what is wrong
	}
	return filepath.Join(base, path)
}

// Load reads the configuration. One that was not named need not exist.
func Load(path string, named bool) (*File, error) {
	content, err := setting.Path(path).ReadText()
	if err != nil && (named || !errors.Is(err, fs.ErrNotExist)) {
		return nil, err
	}
	return Parse(path, content)
}

// Parse is Load for text that has been read from path.
func Parse(path string, content []byte) (*File, error) {
	root, err := parseDocument(path, content)
	if err != nil {
		return nil, err
	}
	f := &File{
		Approvals: 1, Poll: time.Second, root: root,
		Retention: engine.DefaultRetention, Verification: reverify.DefaultPolicy, Alerts: watch.DefaultThresholds,
	}
	if err := root.Decode(f); err != nil {
		return nil, err
	}
	f.Home = cmp.Or(f.Home, setting.Path(folder(xdg.DataHome)))
	if f.Store = strings.TrimSpace(f.Store); !IsDSN(f.Store) {
		f.Store = cmp.Or(Resolve(f.Store, root.folder()), filepath.Join(string(f.Home), "indoubt.db"))
	}
	if f.Theme = strings.TrimSpace(f.Theme); strings.ContainsAny(f.Theme, "/.") {
		f.Theme = Resolve(f.Theme, root.folder())
	}
	return f, cmp.Or(f.check(), f.checkNames())
}

// Path is where the configuration is, or would be.
func (f *File) Path() string { return f.root.document.path }

// IsDSN tells a PostgreSQL connection string from a path.
func IsDSN(store string) bool {
	keyword, _, isPairs := strings.Cut(store, "=")
	return strings.Contains(store, "://") || isPairs && !strings.ContainsAny(keyword, "/.")
}

func (f *File) check() error {
	retry := job.DefaultRetry
	if err := f.Retry.decodeRetry(&retry); err != nil {
		return err
	}
	verification := f.root.at("verification")
	switch {
	case f.Approvals != 1 && f.Approvals != 2:
		return f.root.at("approvals").fault("must be 1 or 2")
	case f.Poll < minPoll || f.Poll > maxPoll:
		return f.root.at("poll").fault("must be from %s to %s", minPoll, watch.Span(maxPoll))
	case f.Verification.SampleRate > 1:
		return verification.at("sample_rate").fault("must be from 0 to 1")
	case f.Verification.Schedule != "":
		if _, err := reverify.ParseSchedule(f.Verification.Schedule); err != nil {
			return verification.at("schedule").Blame(err)
		}
	}
	return nil
}
