package sshd

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
)

const sampleKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f"

func TestKeyFiles(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(`role="admin" KEY ann`)
	if err != nil {
		t.Fatal(err)
	}
	key16, _ := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(sampleKey)
	for _, c := range []struct {
		file string
		role job.Role
		name string
		log  string
	}{
		{file: "KEY ann\n", role: job.Viewer, name: "ann"},
		{file: "KEY", role: job.Viewer, name: "SHA256:"},
		{file: "\ufeff# on call\r\n\r\n  role=\"operator\"  KEY  Zoë B \r\n", role: job.Operator, name: "Zoë B"},
		{file: strings.Replace(utf16, "K\x00E\x00Y\x00", key16, 1), role: job.Admin, name: "ann"},
		{file: "restrict,Role=ADMIN KEY ann\x1b[2J", role: job.Admin, name: `ann\u001b[2J`},
		{file: "junk\nrole=\"admin\" KEY ann", role: job.Admin, name: "ann", log: "line 1: not a public key"},
		{file: "role=\"admin\" KEY ann\nKEY bob\nrole=\"operator\" KEY cy", role: job.Viewer, name: "bob", log: "listed twice"},
		{file: `KEY ann role="admin"`, role: job.Viewer, name: "ann", log: "goes before the key"},
		{file: `role="root" KEY`, log: "give one role"},
		{file: `role="viewer",role="admin" KEY`, log: "give one role"},
		{file: `from="192.0.2.1",role="admin" KEY`, log: "not enforced"},
		{file: "cert-authority KEY", log: "not enforced"},
		{file: "# KEY", log: "no usable key"},
	} {
		var log strings.Builder
		keys := keyFile{path: filepath.Join(t.TempDir(), KeysFile), log: slog.New(slog.NewTextHandler(&log, nil))}
		if err := os.WriteFile(keys.path, []byte(strings.ReplaceAll(c.file, "KEY", sampleKey)), 0o600); err != nil {
			t.Fatal(err)
		}
		var got job.Actor
		for _, got = range keys.current() {
			break
		}
		if got.Role != c.role || !strings.HasPrefix(got.Name, c.name) || !strings.Contains(log.String(), c.log) {
			t.Errorf("%q gave %+v, and logged:\n%s", c.file, got, &log)
		}
		if err := os.Chmod(keys.path, 0o666); err != nil || len(keys.current()) > 0 {
			t.Errorf("a file that anyone can write still admits someone: %v", err)
		}
	}
}

func FuzzParseKeys(f *testing.F) {
	f.Add([]byte(`role="operator",restrict ` + sampleKey + " ann\r\n# x\n" + sampleKey))
	f.Fuzz(func(t *testing.T, file []byte) {
		actors, _ := parseKeys(file)
		for _, actor := range actors {
			granted := actor.Role == job.Viewer || strings.Contains(strings.ToLower(string(file)), string(actor.Role))
			if !granted || !slices.Contains(roles, actor.Role) || actor.Name == "" || strings.ContainsFunc(actor.Name, text.Unsafe) {
				t.Errorf("%q gave %+v", file, actor)
			}
		}
	})
}
