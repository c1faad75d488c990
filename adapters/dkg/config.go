package dkg

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/adapters/webclient"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// Config says where a daemon is. With neither Home nor URL, it is in DefaultHome.
type Config struct {
	Home      setting.Path `toml:"home"`  // supplies whichever of URL and Token is not set
	URL       string       `toml:"url"`   // without "/api"
	Token     string       `toml:"token"` // a node operator's
	Target    string       `toml:"target"`
	Hub       string       `toml:"hub"` // the Hub contract, in place of the one that the daemon names
	AllowHTTP bool         `toml:"allow_http"`
}

// The files of a daemon's home that are read. Its wallet file holds private keys, and is never opened.
const (
	portFile  = "api.port"
	pidFile   = "daemon.pid"
	tokenFile = "auth.token"
)

// DefaultHome is where the daemon keeps its files unless it is told otherwise.
func DefaultHome() string {
	user, _ := os.UserHomeDir()
	return cmp.Or(os.Getenv("DKG_HOME"), filepath.Join(user, ".dkg"))
}

// IsHome reports whether a daemon has run in that folder.
func IsHome(dir string) bool {
	return slices.ContainsFunc([]string{tokenFile, portFile, pidFile}, func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return err == nil
	})
}

// ConfigFor reads a location that is a home folder or a URL. A URL's token is $DKG_TOKEN.
// Failing that it is the default home's, which is never sent to another machine.
func ConfigFor(location string) Config {
	location = strings.TrimSpace(location)
	if !strings.Contains(location, "://") {
		return Config{Home: setting.Path(location)}
	}
	c := Config{URL: location, Token: os.Getenv("DKG_TOKEN")}
	if c.Token == "" && c.isLocal() && IsHome(DefaultHome()) {
		c.Home = setting.Path(DefaultHome())
	}
	return c
}

func (c Config) isLocal() bool {
	parsed, err := url.Parse(strings.TrimSpace(c.URL))
	return c.URL == "" || err == nil && webclient.IsLoopback(parsed.Hostname())
}

// address and token are read for each request, since a restart can change both.
func (c Config) address() (string, error) {
	if c.URL != "" {
		return c.URL, nil
	}
	source, spelling := "DKG_API_PORT", os.Getenv("DKG_API_PORT")
	if spelling == "" {
		content, err := c.file(portFile).ReadText()
		switch {
		case errors.Is(err, fs.ErrNotExist) && IsHome(string(c.Home)):
			return "", problem.Unreachable("the daemon is not running: %s has no %s", c.Home, portFile).Then("start it with `dkg start`")
		case errors.Is(err, fs.ErrNotExist):
			return "", problem.BadInput("%s is not a DKG home: it has no %s or %s", c.Home, portFile, tokenFile).
				Then("name the daemon's folder, usually ~/.dkg, or its URL")
		case err != nil:
			return "", err
		}
		source, spelling = string(c.file(portFile)), string(content)
	}
	port, err := strconv.ParseUint(strings.TrimSpace(spelling), 10, 16)
	if err != nil || port == 0 {
		return "", problem.BadInput("%s does not hold a port number", source).Then("restart the daemon, or attach it by URL")
	}
	return "http://127.0.0.1:" + strconv.FormatUint(port, 10), nil
}

// token is empty if there is none, which a daemon with authentication switched off accepts.
func (c Config) token() (string, error) {
	content := []byte(c.Token)
	if c.Token == "" && c.Home != "" {
		var err error
		if content, err = c.file(tokenFile).ReadText(); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	for line := range strings.FieldsFuncSeq(string(content), func(r rune) bool { return r == '\n' || r == '\r' }) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		text.Secret(line)
		if strings.ContainsFunc(line, text.Unsafe) {
			return "", problem.BadInput("the token holds a control character").Then("copy it again from the daemon's %s", tokenFile)
		}
		return line, nil
	}
	return "", nil
}

func (c Config) file(name string) setting.Path {
	return setting.Path(filepath.Join(string(c.Home), name))
}

// whyAbsent explains that no daemon answers at the address.
func (c Config) whyAbsent(cause error) error {
	if c.URL != "" || os.Getenv("DKG_API_PORT") != "" {
		return problem.Unreachable("%w", cause).Then("check that the daemon is running at that address")
	}
	verdict := "may be stale"
	content, _ := c.file(pidFile).ReadText()
	if pid, err := strconv.Atoi(strings.TrimSpace(string(content))); err == nil && pid > 0 && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
		verdict = "is stale: process " + strconv.Itoa(pid) + " has gone"
	}
	return problem.Unreachable("%w; the port file %s %s", cause, c.file(portFile), verdict).Then("start the daemon with `dkg start`")
}

// whyUnauthorized tells a wrong token from none.
func (c Config) whyUnauthorized(origin string, refusal error) error {
	why := "refused the token"
	if token, _ := c.token(); token == "" && c.Home == "" {
		why = "wants a token, and none is set"
	} else if token == "" {
		why = fmt.Sprintf("wants a token, and %s is missing or holds none", c.file(tokenFile))
	}
	return problem.Unreachable("the daemon at %s %s (%w)", origin, why, refusal).
		Then("use the node operator's token from its %s, as token or DKG_TOKEN", tokenFile)
}
