package config_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/indoubt/indoubt/adapters/config"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

const path = "/etc/indoubt/config.toml"

// adapter has a setting of every type that adapters use.
type adapter struct {
	URL    string           `toml:"url"`
	File   setting.Path     `toml:"file"`
	Wait   setting.Duration `toml:"wait"`
	List   []string         `toml:"list"`
	Days   *int             `toml:"days"`
	ID     uint64           `toml:"id"`
	Tokens map[string]string
}

type sender struct{ port.Sender }

// load goes through the steps of the wiring, for targets of one made-up kind.
func load(content string) (file *config.File, settings map[string]adapter, targets port.Targets, err error) {
	if file, err = config.Parse(path, []byte(content)); err != nil {
		return nil, nil, targets, err
	}
	settings = map[string]adapter{}
	for name, section := range file.Targets {
		var a adapter
		target := &port.Target{Name: name, Sender: sender{}, Retry: job.DefaultRetry, Batch: 8, Timeout: time.Minute, Breaker: port.DefaultBreaker}
		if target.Kind, err = section.Kind([]string{"log", "chain"}); err == nil {
			err = section.Decode(&a, &config.Kinded{}, &config.Sending{})
		}
		if err == nil {
			err = file.Tune(target)
		}
		if err != nil {
			return nil, nil, targets, err
		}
		settings[name], targets.All = a, append(targets.All, target)
	}
	return file, settings, targets, file.CheckRoutes(targets)
}

func TestValuesAreExpandedResolvedAndTyped(t *testing.T) {
	t.Setenv("HOME", "/home/op")
	t.Setenv("KEY", "k$1")
	t.Setenv("ID", "8453")
	file, settings, _, err := load(`home = "~/state"
theme = "night.toml"
[targets.a]
kind = "Log"
url = "https://host/${KEY}/$${KEY}/$KEY"
file = " keys/é.pem "
wait = "2D"
list = ["${KEY}", "b"]
days = 0
id = "${ID}"
tokens.ci = "${KEY}"`)
	if err != nil {
		t.Fatal(err)
	}
	want := adapter{
		URL: "https://host/k$1/${KEY}/$KEY", File: "/etc/indoubt/keys/é.pem", Wait: setting.Duration(48 * time.Hour),
		List: []string{"k$1", "b"}, Days: new(0), ID: 8453, Tokens: map[string]string{"ci": "k$1"},
	}
	if diff := cmp.Diff(want, settings["a"]); diff != "" {
		t.Error(diff)
	}
	if file.Store != "/home/op/state/indoubt.db" || file.Theme != "/etc/indoubt/night.toml" {
		t.Errorf("the store is %s, and the theme %s", file.Store, file.Theme)
	}
}

func TestATargetsOwnKeysComeBeforeTheRetryTableAndItsDefaults(t *testing.T) {
	_, _, targets, err := load(`[retry]
max_attempts = 9
initial = "2s"
[targets.a]
kind = "log"
batch = 3
mirror = "b"
retry = { initial = "5m", jitter = 0 }
breaker.open = "1s"
[targets.b]
kind = "log"`)
	if err != nil {
		t.Fatal(err)
	}
	a, b := targets.Named("a"), targets.Named("b")
	if a.Retry != (job.Retry{MaxAttempts: 9, Initial: 5 * time.Minute, Max: 5 * time.Minute, Multiplier: 2}) ||
		a.Batch != 3 || a.Mirror != "b" || a.Breaker.Open != time.Second || a.Breaker.Failures != 5 {
		t.Errorf("a is %+v", a)
	}
	if b.Retry.Initial != 2*time.Second || b.Retry.Jitter != 0.2 || b.Batch != 8 {
		t.Errorf("b is %+v", b)
	}
}

const target = "\n[targets.a]\nkind = 'log'\n"

var faults = map[string]string{
	"\nnaem = 'x'":                   "line 2: naem is an unknown key; did you mean name?",
	"zzz = 1":                        "use one of alerts, approvals",
	"[alerts]\n\n# depht\ndepht = 1": "line 4: alerts.depht is an unknown key; did you mean depth?",
	"\nalerts = { depht = 1 }":       "line 2: alerts.depht",
	"name = '''\n[retry]\n'''\n[retry]\nmx = '1s'": "line 5: retry.mx",
	"name = 'a'\nname = 'b'":                       "line 2: not valid TOML",
	"\n\nname = prod":                              "line 3: not valid TOML",
	"\nname =\u00a0'a'":                            "line 2: not valid TOML: unexpected character U+00A0",
	"name = “a”":                                   "U+201C",
	"name = 1":                                     "must be text",
	"production = 'yes'":                           "must be true or false",
	"approvals = '2'":                              "must be a number, without quotes",
	"approvals = 3":                                "must be 1 or 2",
	"poll = 5":                                     "is not a duration",
	"poll = '1ms'":                                 "must be from",
	"alerts = 1":                                   "must be a table",
	"[[queues]]":                                   "must be a table",
	"alerts.depth = -1":                            "not negative",
	"alerts.depth = 1.5":                           "whole number",
	"alerts.retries = nan":                         "must be a number",
	"verification.sample_rate = 10":                "from 0 to 1",
	"verification.schedule = 'daily'":              "not a cron schedule",
	"name = '${UNSET_NAME}'":                       "UNSET_NAME, which is not set",
	"name = '${OPEN'":                              "with no }",
	"[queues.native]":                              "is built in",
	"[queues.Native]":                              "is built in",
	"[queues.'a b']":                               "unfit name",
	"[queues.a]\n[queues.A]":                       "only in case",
	"[retry]\nmax_attempts = 0":                    "line 2: retry.max_attempts",
	"[retry]\ninitial = '2s'\nmax = '1s'":          "no more than max",
	"[targets.a]":                                  "has no kind",
	target + "list = 'x'":                          "line 4: targets.a.list must be a list",
	target + "batch = 0":                           "line 4: targets.a.batch",
	target + "timeout = '0'":                       "targets.a.timeout",
	target + "breaker.trials = 0":                  "targets.a.breaker",
	target + "mirror = 'a'":                        "circle: a > a",
	target + "publish_to = 'c'":                    "line 4: targets.a.publish_to names no target",

	target + "mirror = 'b'\n[targets.b]\nkind = 'chain'": "names no log target",
}

func TestEachFaultIsNamed(t *testing.T) {
	for content, want := range faults {
		for _, spelling := range []string{content, strings.ReplaceAll(content, "\n", "\r\n")} {
			if _, _, _, err := load(spelling); err == nil || !strings.Contains(err.Error(), want) || problem.KindOf(err) != problem.KindBadInput {
				t.Errorf("%q gives %v, want %q", spelling, err, want)
			}
		}
	}
}

func FuzzLoad(f *testing.F) {
	for content := range faults {
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content string) {
		if _, _, _, err := load(content); err != nil && (problem.KindOf(err) != problem.KindBadInput || !strings.HasPrefix(err.Error(), path)) {
			t.Errorf("%q gives %v", content, err)
		}
	})
}

func TestTheStarterShowsTheTrueDefaults(t *testing.T) {
	_, defaults, _ := strings.Cut(string(config.Starter), "## The rest shows the defaults.")
	shown, _, targets, err := load(regexp.MustCompile(`(?m)^# `).ReplaceAllString(defaults, "") + target)
	if err != nil {
		t.Fatal(err)
	}
	plain, _, _, _ := load("")
	if diff := cmp.Diff(plain, shown, cmpopts.IgnoreTypes(config.Section{}, map[string]config.Section{})); diff != "" || targets.All[0].Retry != job.DefaultRetry {
		t.Errorf("retry is %+v, and the rest differs by %s", targets.All[0].Retry, diff)
	}
}

func TestAmendingKeepsTheFileAndItsLink(t *testing.T) {
	folder := t.TempDir()
	actual, link := filepath.Join(folder, "actual.toml"), filepath.Join(folder, "config.toml")
	if os.WriteFile(actual, []byte("# ours\n[queues.q] # the queue\nkind = 'stella'"), 0o644) != nil || os.Symlink(actual, link) != nil {
		t.Fatal("the files cannot be made")
	}
	file, err := config.Amend(link, []config.Addition{
		{Table: "targets", Name: "a.b", Key: "kind", Value: "evm"},
		{Table: "targets", Name: "a.b", Key: "rpc", Value: []string{`"'`}},
		{Table: "queues", Name: "q", Key: "primary", Value: "a.b"},
	})
	if err == nil {
		err = file.Save()
	}
	if err != nil {
		t.Fatal(err)
	}
	saved, _ := os.ReadFile(actual)
	want := "# ours\n[queues.q] # the queue\nprimary = 'a.b'\nkind = 'stella'\n\n[targets.'a.b']\nkind = 'evm'\nrpc = [\"\\\"'\"]\n"
	if info, _ := os.Stat(actual); string(saved) != want || info.Mode().Perm()&0o007 != 0 {
		t.Errorf("mode %s:\n%s", info.Mode(), saved)
	}
	if _, err := config.Amend(link, []config.Addition{{Table: "queues", Name: "q", Key: "primary", Value: "other"}}); err == nil {
		t.Error("a key that is set was overwritten")
	}
}
