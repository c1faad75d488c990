package sshd

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"

	gossh "golang.org/x/crypto/ssh"

	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
)

const maxName = 80

var roles = []job.Role{job.Viewer, job.Operator, job.Admin}

func below(a, b job.Role) bool { return slices.Index(roles, a) < slices.Index(roles, b) }

// keyFile is authorized_keys. It is read at every use, and parsed when it has changed.
type keyFile struct {
	path string
	log  *slog.Logger

	mu      sync.Mutex
	content []byte
	fault   string
	actors  map[string]job.Actor // by fingerprint
}

// current returns who may log in. A file that cannot be trusted admits nobody.
func (f *keyFile) current() map[string]job.Actor {
	f.mu.Lock()
	defer f.mu.Unlock()
	content, err := readKeyFile(f.path)
	if f.actors != nil && bytes.Equal(content, f.content) && text.Error(err) == f.fault {
		return f.actors
	}
	actors, faults := parseKeys(content)
	f.content, f.fault, f.actors = content, text.Error(err), actors
	for _, fault := range faults {
		f.log.Warn("ssh key not taken as written", "file", f.path, "why", fault)
	}
	if len(actors) == 0 {
		f.log.Warn("nobody can log in over ssh", "file", f.path, "why", cmp.Or(f.fault, "it lists no usable key"))
	} else {
		f.log.Info("ssh keys read", "file", f.path, "keys", len(actors))
	}
	return actors
}

func readKeyFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, errors.New("the file does not exist; add a line for each public key")
	case err == nil && info.Mode().Perm()&0o002 != 0:
		return nil, errors.New("anyone can write to the file; run chmod o-w on it")
	}
	return setting.Path(path).ReadText()
}

// parseKeys skips each line that it cannot honour in full, and says why.
func parseKeys(content []byte) (actors map[string]job.Actor, faults []string) {
	actors = map[string]job.Actor{}
	for i, line := range strings.Split(string(content), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		actor, err := parseKey(line)
		if err != nil {
			faults = append(faults, fmt.Sprintf("line %d: %s", i+1, text.Error(err)))
			continue
		}
		if strings.Contains(actor.Name, "role=") {
			faults = append(faults, fmt.Sprintf("line %d: a role goes before the key; after it, it is only part of the name", i+1))
		}
		if earlier, twice := actors[actor.Fingerprint]; twice {
			faults = append(faults, fmt.Sprintf("line %d: the key is listed twice, and gets the lower role", i+1))
			if !below(actor.Role, earlier.Role) {
				continue
			}
		}
		actors[actor.Fingerprint] = actor
	}
	return actors, faults
}

// Options that only forbid what is never offered.
var idleOptions = []string{"restrict", "pty", "no-port-forwarding", "no-agent-forwarding", "no-x11-forwarding", "no-user-rc"}

func parseKey(line string) (job.Actor, error) {
	key, comment, options, _, err := gossh.ParseAuthorizedKey([]byte(line))
	if err != nil {
		return job.Actor{}, errors.New(`not a public key; write it like: role="operator" ssh-ed25519 AAAA... name`)
	}
	if _, ok := key.(*gossh.Certificate); ok {
		return job.Actor{}, errors.New("a certificate is not accepted; list the key itself")
	}
	actor := job.Actor{Fingerprint: gossh.FingerprintSHA256(key)}
	actor.Name = cmp.Or(text.Cut(text.Line(comment), maxName), actor.Fingerprint)
	for _, option := range options {
		name, value, _ := strings.Cut(strings.ToLower(option), "=")
		role := job.Role(strings.Trim(value, `" `))
		switch {
		case slices.Contains(idleOptions, name):
		case name != "role":
			return job.Actor{}, fmt.Errorf("the option %q is not enforced here; remove it", name)
		case actor.Role != "" || !slices.Contains(roles, role):
			return job.Actor{}, errors.New(`give one role: "viewer", "operator" or "admin"`)
		default:
			actor.Role = role
		}
	}
	actor.Role = cmp.Or(actor.Role, job.Viewer)
	return actor, nil
}
