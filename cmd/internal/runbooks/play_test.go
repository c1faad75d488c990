// Package runbooks plays docs/runbooks.md against the real program, from an empty home.
package runbooks

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/cmd/internal/cli"
	"github.com/indoubt/indoubt/tui/tuitest"
)

const asProgram = "RUNBOOK_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		os.Exit(cli.Main())
	}
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var (
	quoted = regexp.MustCompile("(type )?`([^`]+)`")
	phrase = regexp.MustCompile(`Type (\S+) to confirm`)
)

// steps returns the keys and the expected texts of each row in a runbook's tables.
func steps(t *testing.T, title string) (rows [][2]string) {
	page := string(must(os.ReadFile(filepath.Join(adaptertest.Root(t), "docs", "runbooks.md"))))
	_, section, _ := strings.Cut(page, "## "+title)
	section, _, _ = strings.Cut(section, "\n## ")
	for line := range strings.Lines(section) {
		if cells := strings.Split(line, "|"); len(cells) > 3 && quoted.MatchString(cells[2]) {
			rows = append(rows, [2]string{cells[1], cells[2]})
		}
	}
	if len(rows) == 0 {
		t.Fatalf("there is no runbook for %s", title)
	}
	return rows
}

// play follows a runbook in a folder, quits, and returns the home that it leaves.
func play(t *testing.T, title, folder string, values map[string]string) (home string) {
	home = t.TempDir()
	terminal := must(tuitest.Open(80, 24))
	defer terminal.Close()
	program := command(home)
	program.Dir = folder
	must(0, terminal.Start(program))
	defer func() { _ = program.Process.Kill() }() // for a step that fails

	for _, row := range steps(t, title) {
		var texts []string
		for _, text := range quoted.FindAllStringSubmatch(row[1], -1) {
			texts = append(texts, text[2])
		}
		keys := quoted.FindAllStringSubmatch(row[0], -1)
		values["<reason>"] = "the runbook says so"
		if asked := phrase.FindStringSubmatch(terminal.Frame().Text); asked != nil {
			values["<phrase>"] = asked[1]
		}
		var err error
		for i, key := range keys {
			switch {
			case key[1] != "" && values[key[2]] != "":
				terminal.Type(values[key[2]])
			case key[1] != "":
				terminal.Type(key[2])
			case i < len(keys)-1:
				terminal.Press(key[2])
			default:
				_, err = terminal.Confirm(key[2], texts...)
			}
		}
		if err == nil {
			_, err = terminal.Await(texts...)
		}
		if err != nil {
			t.Fatalf("after%s: %v", row[0], err)
		}
	}
	terminal.Press("ctrl+c")
	must(0, program.Wait())
	return home
}

func command(home string, args ...string) *exec.Cmd {
	program := exec.Command(must(os.Executable()), args...)
	program.Env = []string{asProgram + "=1", "HOME=" + home, "INDOUBT_HOME=" + home}
	return program
}

// count runs `indoubt jobs` on what was saved in a home.
func count(home, filter string) int {
	return strings.Count(string(must(command(home, "jobs", "--json", "--where", filter).Output())), "\n")
}
