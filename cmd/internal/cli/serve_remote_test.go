package cli_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"charm.land/cvt"
	"github.com/creack/pty"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/sandbox/openssh"
	stellabox "github.com/indoubt/indoubt/adapters/sandbox/stella"
	"github.com/indoubt/indoubt/cmd/internal/cli"
)

const teamToken = "0123456789abcdef0123"

// teamServer is serve with SSH, HTTP, three dead letters in a Stella table, and a key for each of four people.
type teamServer struct {
	t         *testing.T
	home      string
	ssh, http string
	keys      map[string]*openssh.Key
	table     *stellabox.Table
	ids       []string
	log       *adaptertest.Transcript
}

func newTeamServer(t *testing.T, settings string) *teamServer {
	s := &teamServer{t: t, home: t.TempDir(), keys: map[string]*openssh.Key{}, log: &adaptertest.Transcript{}}
	var authorized string
	for name, role := range map[string]string{"vic": "viewer", "olga": "operator", "ann": "admin", "abe": "admin"} {
		s.keys[name] = adaptertest.SSHKey(t)
		authorized += fmt.Sprintf("role=%q %s %s\n", role, s.keys[name].Public, name)
	}
	dsn, config := adaptertest.Postgres(t), filepath.Join(s.home, "config.toml")
	settings += fmt.Sprintf("\nhome = '.'\npoll = '50ms'\n[http.tokens]\nci = %q\n[queues.attestor]\nkind = 'stella'\ndsn = %q\n", teamToken, dsn)
	var err error
	if s.table, err = stellabox.Create(t.Context(), dsn); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.table.Close)
	dead := stellabox.Row{Status: "dead_letter", Tenant: "acme", Error: "timed out"}
	s.ids, err = s.table.Insert(t.Context(), dead, dead, dead)
	err = errors.Join(err, os.WriteFile(config, []byte(settings), 0o600), os.WriteFile(filepath.Join(s.home, "authorized_keys"), []byte(authorized), 0o600))
	if err != nil {
		t.Fatal(err)
	}

	status := make(chan int, 1)
	go func() {
		args := []string{"serve", "--config", config, "--ssh", "127.0.0.1:0", "--http", "127.0.0.1:0"}
		status <- cli.Run(t.Context(), args, cli.Streams{In: strings.NewReader(""), Out: s.log, Err: s.log})
	}()
	t.Cleanup(func() {
		if got := <-status; got != 0 {
			t.Errorf("serve ended with status %d:\n%s", got, s.log)
		}
	})
	s.ssh, s.http = s.address("ssh"), s.address("http")
	return s
}

func (s *teamServer) address(kind string) string {
	s.log.Await(s.t, kind+" listening")
	return regexp.MustCompile(kind + ` listening" address=(\S+)`).FindStringSubmatch(s.log.String())[1]
}

// run runs a command line over SSH, and checks its status and that it says each text.
func (s *teamServer) run(who, line string, status int, said ...string) string {
	s.t.Helper()
	client := s.keys[who].Command(s.t.Context(), s.ssh, nil, line)
	output, _ := client.CombinedOutput()
	ok := client.ProcessState.ExitCode() == status
	for _, text := range said {
		ok = ok && strings.Contains(string(output), text)
	}
	if !ok {
		s.t.Errorf("%s ran %q: want status %d and %q, got %d:\n%s", who, line, status, said, client.ProcessState.ExitCode(), output)
	}
	return string(output)
}

func (s *teamServer) wantDeadLetters(want int) {
	s.t.Helper()
	if counts, err := s.table.Counts(s.t.Context()); err != nil || counts["dead_letter"] != want {
		s.t.Errorf("the table holds %v, want %d dead letters: %v", counts, want, err)
	}
}

func TestRolesOverSSH(t *testing.T) {
	s := newTeamServer(t, "")
	s.run("vic", "jobs --json", 0, `"source_state":"dead_letter"`, s.ids[2])
	requeue := "requeue --where state:held --confirm 3 --reason 'Rekor is back'"
	for _, line := range []string{requeue, "readback --where state:held --yes", "pause local --yes", "note " + s.ids[0] + " hello", "reverify"} {
		s.run("vic", line, 1, "role")
	}
	s.log.Await(t, `msg="write refused" action=readback operator=vic`)
	s.run("olga", requeue, 1, "admin role")
	s.wantDeadLetters(3)

	s.run("olga", "note "+s.ids[0]+" asked the log operator", 0)
	s.run("vic", "show "+s.ids[0][:8], 0, "asked the log operator", "olga")
	s.run("ann", requeue, 0, "Nothing was checked")
	s.wantDeadLetters(0)
	s.run("vic", "audit --json", 0, s.keys["ann"].Fingerprint, `"name":"ann"`, "Rekor is back")
	s.run("vic", "audit verify", 0, "intact")
}

func TestRemoteAdminReachesNoFileOrEndpoint(t *testing.T) {
	s := newTeamServer(t, "")
	private := filepath.Join(s.home, "config.toml")
	for _, line := range []string{
		"status --config " + private, "jobs --attach trace=" + private, "--theme " + private, "enqueue --target local " + private,
		"verify " + private + " --trusted-root " + private, "export --out " + filepath.Join(s.home, "out"), "init",
		"readback --where state:held --yes --allow-endpoint http://" + s.http, "serve", "doctor", "wallet list",
	} {
		s.run("ann", line, 1, "not allowed over SSH")
	}
	s.run("ann", "sh -c id", 2, "unknown")
}

func TestSecondAdminApprovesOverSSH(t *testing.T) {
	s := newTeamServer(t, "approvals = 2")
	s.run("ann", "clear-job --where state:held --confirm 3 --reason junk", 1, "approve")
	s.wantDeadLetters(3)
	var run struct{ ID string }
	for deadline := time.Now().Add(30 * time.Second); run.ID == "" && time.Now().Before(deadline); {
		_ = json.Unmarshal([]byte(s.run("vic", "runs --json", 0)), &run) // it is empty until the next poll
	}
	approve := "approve " + run.ID + " --confirm 3 --reason checked"
	s.run("ann", approve, 1, "different admin")
	s.run("olga", approve, 1, "admin role")
	s.wantDeadLetters(3)
	s.run("abe", approve, 0)
	s.wantDeadLetters(0)
}

func TestConsoleOverSSH(t *testing.T) {
	s := newTeamServer(t, "")
	client := s.keys["vic"].Command(t.Context(), s.ssh, nil)
	client.Env = []string{"TERM=xterm-256color"}
	terminal, err := pty.StartWithSize(client, &pty.Winsize{Cols: 80, Rows: 24})
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	output := &adaptertest.Transcript{}
	go io.Copy(output, terminal) //nolint:errcheck // it ends with the client
	awaitScreen := func(texts ...string) {
		t.Helper()
		for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(25 * time.Millisecond) {
			screen := teamScreen(output.String())
			if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(screen, text) }) {
				return
			} else if time.Now().After(deadline) {
				t.Fatalf("the screen never showed %q:\n%s", texts, screen)
			}
		}
	}
	awaitScreen("vic (viewer)", "attestor", "dead_letter")
	fmt.Fprint(terminal, "\r")
	awaitScreen(s.ids[0][:8], s.ids[2][:8])
	fmt.Fprint(terminal, "r")
	awaitScreen("admin role")

	if err := os.Remove(filepath.Join(s.home, "authorized_keys")); err != nil {
		t.Fatal(err)
	}
	// The reason must outlast the console, on the screen that the terminal goes back to.
	awaitScreen("your key is not in authorized_keys")
	if _ = client.Wait(); client.ProcessState.ExitCode() != 1 || strings.Contains(teamScreen(output.String()), "attestor") {
		t.Errorf("ssh ended with %s, leaving:\n%s", client.ProcessState, teamScreen(output.String()))
	}
	s.wantDeadLetters(3)
}

// teamScreen is what a terminal shows after that output.
func teamScreen(output string) string {
	terminal := cvt.NewEmulator(80, 24)
	answers := terminal.InputPipe().(io.Closer)
	answers.Close() // nobody reads its answers to queries
	fmt.Fprint(terminal, output)
	return terminal.String()
}

func (s *teamServer) request(method, path, body string) string {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.http+path, strings.NewReader(body))
	if err != nil {
		s.t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+teamToken)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body) // a short one fails the caller's check
	return response.Status + "\n" + string(answer)
}

func (s *teamServer) awaitAnswer(path, text string) {
	s.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(25 * time.Millisecond) {
		if answer := s.request(http.MethodGet, path, ""); strings.Contains(answer, text) {
			return
		} else if time.Now().After(deadline) {
			s.t.Fatalf("%s never said %q:\n%s", path, text, answer)
		}
	}
}

func TestJobAdmittedOverHTTPLands(t *testing.T) {
	s := newTeamServer(t, "")
	s.awaitAnswer("/readyz", "200 OK")
	answer := s.request(http.MethodPost, "/v1/jobs?target=local", "release 1.4.1")
	id := regexp.MustCompile(`^202 .*\n\{"jobId":"(\w+)"`).FindStringSubmatch(answer)
	if id == nil {
		t.Fatal(answer)
	}
	s.awaitAnswer("/v1/jobs/"+id[1], `"state":"done"`)
	s.awaitAnswer("/v1/jobs/"+s.ids[0]+"?queue=attestor", `"state":"held"`)
	s.run("olga", "reverify --all", 0)
	for _, sample := range []string{
		`indoubt_submission_status_total{queue="native",status="done",target="local"} 1`,
		`indoubt_held_jobs{blocker="dead_letter",queue="attestor"} 3`, "indoubt_workers 1", "indoubt_entries_verified_total 1",
	} {
		s.awaitAnswer("/metrics", sample)
	}
}
