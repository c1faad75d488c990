package wiring

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/config"
	"github.com/indoubt/indoubt/adapters/httpapi"
	"github.com/indoubt/indoubt/adapters/sandbox/rekor"
	"github.com/indoubt/indoubt/adapters/sshd"
	"github.com/indoubt/indoubt/core/engine"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/reverify"
	"github.com/indoubt/indoubt/core/watch"
)

func manual(t *testing.T, name string) string {
	page, err := os.ReadFile(filepath.Join(adaptertest.Root(t), "docs", name+".md"))
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

var documentedKey = regexp.MustCompile("(?m)^\\| `([a-z_]+)` \\|")

func TestTheManualListsExactlyTheKeysThatExist(t *testing.T) {
	sections := map[string]any{
		"Top level": new(config.File), "Any target": new(config.Sending), "`retry`": new(job.Retry), "`breaker`": new(port.Breaker),
		"`retention`": new(engine.Retention), "`verification`": new(reverify.Policy), "`alerts`": new(watch.Thresholds),
	}
	page := manual(t, "configuration")
	for heading, settings := range sections {
		_, body, _ := strings.Cut(page, "\n## "+heading+"\n")
		body, _, _ = strings.Cut(body, "\n## ")
		fields := config.Fields(reflect.TypeOf(settings).Elem())
		for _, match := range documentedKey.FindAllStringSubmatch(body, -1) {
			if _, exists := fields[match[1]]; !exists {
				t.Errorf("%s: there is no key %s", heading, match[1])
			}
			delete(fields, match[1])
		}
		for key := range fields {
			t.Errorf("%s: docs/configuration.md lacks %s", heading, key)
		}
	}
}

func TestEachAdaptersPageHasAllItsKeys(t *testing.T) {
	pages := map[string]any{"deployment": new(sshd.Config), "http": new(httpapi.Config)}
	for name, kind := range queueKinds {
		pages["queues/"+name] = kind.settings()
	}
	for name, kind := range targetKinds {
		pages["targets/"+name] = kind.settings()
	}
	for name, settings := range pages {
		for key := range config.Fields(reflect.TypeOf(settings).Elem()) {
			if !regexp.MustCompile(`(?m)(^|[.\x60])` + key + `( +=|[\x60\]])`).MatchString(manual(t, name)) {
				t.Errorf("docs/%s.md lacks %s", name, key)
			}
		}
	}
}

func TestTheExamplesOpen(t *testing.T) {
	folder, key := t.TempDir(), strings.Repeat("ab", 32)
	for name, value := range map[string]string{
		config.EnvHome: folder, "INDOUBT_DSN": "store.db", "ATTESTOR_DSN": "postgres://127.0.0.1:1/none", "BASE_RPC": "http://127.0.0.1:1",
		"LOG_ID": "log", "REGISTRY_KEY": key, "WITNESS_KEY": key, "DKG_TOKEN": "none",
	} {
		t.Setenv(name, value)
	}
	if err := os.WriteFile(filepath.Join(folder, "trusted_root.json"), rekor.New().TrustedRoot(), 0o600); err != nil {
		t.Fatal(err)
	}
	_, example, _ := strings.Cut(manual(t, "configuration"), "```toml\n")
	example, _, _ = strings.Cut(example, "```")
	for _, content := range []string{example, regexp.MustCompile(`(?m)^# `).ReplaceAllString(string(config.Starter), "")} {
		file, err := config.Parse(filepath.Join(folder, "config.toml"), []byte(content))
		if err != nil {
			t.Fatal(err)
		}
		in, err := Open(t.Context(), file, Options{ReadOnly: true})
		if err != nil {
			t.Fatal(err)
		}
		for _, q := range in.Attached {
			if broken, is := q.Queue.(brokenQueue); is {
				t.Error(broken.err)
			}
		}
		if err := in.Close(); err != nil || len(in.Attached) == 0 {
			t.Errorf("%d queues; %v", len(in.Attached), err)
		}
	}
}

func TestEveryKindHasAFormOfRealKeys(t *testing.T) {
	forms := new(Installation).Forms()
	if want := len(queueKinds) + len(targetKinds) - 1; len(forms) != want { // the local log needs none
		t.Errorf("%d forms, want %d", len(forms), want)
	}
	for _, form := range forms {
		settings := queueKinds[form.Kind].settings
		if form.Target {
			settings = targetKinds[form.Kind].settings
		}
		for _, field := range form.Fields {
			if _, exists := config.Fields(reflect.TypeOf(settings()).Elem())[field.Key]; !exists {
				t.Errorf("%s has no key %s", form.Kind, field.Key)
			}
		}
	}
}
