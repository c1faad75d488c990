package demo_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/sandbox/stella"
	"github.com/indoubt/indoubt/cmd/internal/cli"
	"github.com/indoubt/indoubt/cmd/internal/demo"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"indoubt":      func() { os.Exit(cli.Main()) },
		"indoubt-demo": func() { os.Exit(demo.Main()) },
	})
}

// shell runs a script as a user would who has only the configuration's path, and returns all that it prints.
func shell(t *testing.T, config, script string) string {
	command := exec.CommandContext(t.Context(), "sh", "-c", script)
	command.Dir = t.TempDir()
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "INDOUBT_CONFIG=" + config, "GORACE=atexit_sleep_ms=0"}
	output, _ := command.CombinedOutput() // its callers judge by what it prints
	return string(output)
}

func await(t *testing.T, config, script, want string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(200 * time.Millisecond) {
		if got := strings.TrimSpace(shell(t, config, script)); got == want {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("%s gives %q, not %q", script, got, want)
		}
	}
}

const nextCommand = "\n=== next command ===\n"

// tour returns the page's commands as one script, and for each the lines that it is shown to print.
func tour(t *testing.T) (script string, commands []string, shown [][]string) {
	page, err := os.ReadFile(filepath.Join(adaptertest.Root(t), "docs", "tour.md"))
	if err != nil {
		t.Fatal(err)
	}
	for _, block := range regexp.MustCompile("(?s)```console\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		for line := range strings.Lines(block[1]) {
			if command, is := strings.CutPrefix(line, "$ "); is {
				script += command + "status=$?; printf '" + nextCommand + "'; (exit $status)\n"
				commands, shown = append(commands, command), append(shown, nil)
			} else {
				shown[len(shown)-1] = append(shown[len(shown)-1], strings.TrimSuffix(line, "\n"))
			}
		}
	}
	return script, commands, shown
}

func TestTheTourGoesAsWrittenAndDoublesNothing(t *testing.T) {
	t.Parallel()
	d, err := demo.Start(t.Context(), "")
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	// Once new work has been through Rekor, the engine has had its chance to settle the held jobs.
	await(t, d.Config, "indoubt jobs --queue native --where 'target:sigstore state:done' --ids | head -n 9 | grep -c .", "9")
	envelopes := strings.Fields(shell(t, d.Config, "indoubt jobs --queue native --where 'target:sigstore state:held,dead' --ids"))

	for queue, want := range map[string]string{"native": "chain\n", "dkg-stand-in": "dkg-stand-in\n"} {
		if owners := shell(t, d.Config, "indoubt wallets --queue "+queue+" | sed -n 's/^0x.* of //p' | sort -u"); owners != want {
			t.Errorf("the wallets of %s belong to %q", queue, owners)
		}
	}

	script, commands, shown := tour(t)
	printed := strings.Split(shell(t, d.Config, script), nextCommand)
	for i, command := range commands {
		var pattern string
		for _, line := range shown[i] {
			pattern += "^" + strings.ReplaceAll(regexp.QuoteMeta(line), `\.\.\.`, ".*") + "$(?s:.*)"
		}
		if !regexp.MustCompile("(?m)" + pattern).MatchString(printed[i]) {
			t.Errorf("%s prints:\n%s\nThe tour shows:\n%s", command, printed[i], strings.Join(shown[i], "\n"))
		}
	}

	await(t, d.Config, "indoubt jobs --queue native --where 'state:done id:"+strings.Join(envelopes, ",")+"' --ids | grep -c .", "10")
	await(t, d.Config, "indoubt jobs --queue native --where state:cancelled --ids | grep -c .", "1")
	for _, id := range envelopes {
		if n := d.Log.Leaves(payloadOf(t, d.Config, id)); n != 1 {
			t.Errorf("job %s has %d leaves", id, n)
		}
	}
	if n := d.Witness.Duplicates(); n != 0 {
		t.Errorf("the witness has %d duplicates", n)
	}
}

func TestAWrongSettingIsNamedAndNeverReadsAsNoJobs(t *testing.T) {
	t.Parallel()
	d, err := demo.Start(t.Context(), "")
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	with := func(edit, command string) string {
		return fmt.Sprintf(`sed '%s' "$INDOUBT_CONFIG" >"$INDOUBT_CONFIG.bad"; indoubt --config "$INDOUBT_CONFIG.bad" %s`, edit, command)
	}
	for script, want := range map[string]string{
		with(`s/^token = .*/token = "not-the-token"/`, "jobs"):                                                    `(?s)native +held.*queue dkg-stand-in: .*token.*status [1-3]`,
		with(`s/^chain_id = .*/chain_id = 1/`, "readback --queue native --where 'target:chain state:held' --yes"): `(?s)3 unresolved.*is for chain 1337.*status 1`,
		with(`s/^chain_id = .*/chain_id = 1/`, "doctor"):                                                          `(?s)FAILED.*1337.*status 1`,
		"mkdir home; echo 1 >home/api.port; indoubt --attach dkg=home jobs --queue dkg":                           `(?s)api.port may be stale.*status 3`,
	} {
		if got := shell(t, d.Config, script+"; echo status $?"); !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("%s prints:\n%s", script, got)
		}
	}
}

func payloadOf(t *testing.T, config, id string) []byte {
	var shown struct{ Subject struct{ Payload []byte } }
	if err := json.Unmarshal([]byte(shell(t, config, "indoubt show --queue native --json "+id)), &shown); err != nil {
		t.Fatal(err)
	}
	return shown.Subject.Payload
}

func TestHeadlessServesUntilStoppedAndLeavesNothing(t *testing.T) {
	t.Parallel()
	scratch, dsn := t.TempDir(), adaptertest.Postgres(t)
	command := exec.CommandContext(t.Context(), "indoubt-demo", "--headless", "--postgres", dsn)
	command.Env = append(os.Environ(), "TMPDIR="+scratch, "HOME="+scratch, "INDOUBT_HOME="+filepath.Join(scratch, "home"))
	command.Stderr = t.Output()
	stdout, err := command.StdoutPipe()
	if err := errors.Join(err, command.Start()); err != nil {
		t.Fatal(err)
	}
	config, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	said := shell(t, strings.TrimSpace(config), "indoubt readback --queue attestor --where state:held --yes; indoubt doctor >/dev/null && echo healthy")
	if !strings.Contains(said, "28 unresolved, 12 applied") || !strings.Contains(said, "healthy") {
		t.Errorf("the Stella lane gives:\n%s", said)
	}
	if err := errors.Join(command.Process.Signal(os.Interrupt), command.Wait()); err != nil {
		t.Fatal(err)
	}
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
	table, err := stella.Create(t.Context(), dsn)
	if err != nil {
		t.Fatalf("it left its table: %v", err)
	}
	table.Close()
}
