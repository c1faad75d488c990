package cli_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/text/encoding/unicode"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/config"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	"github.com/indoubt/indoubt/adapters/sandbox/rekor"
	"github.com/indoubt/indoubt/adapters/sandbox/stella"
	"github.com/indoubt/indoubt/adapters/sandbox/witness"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/cmd/internal/cli"
	"github.com/indoubt/indoubt/cmd/internal/wiring"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/queues"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"indoubt": func() { os.Exit(cli.Main()) }})
}

// TestScripts runs the real command through each story in testdata/cli.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join(adaptertest.Root(t), "testdata", "cli"),
		Setup: func(env *testscript.Env) error {
			env.Setenv("INDOUBT_HOME", filepath.Join(env.WorkDir, "home"))
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Values[worldKey{}] = &world{tb: env.T().(testing.TB), proxies: map[string]*fault.Proxy{}}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": command(exits), "keep": command(keepOutput), "resave": command(resave),
			"fingerprint": command(fingerprint), "nowhere": command(nowhere), "vectors": command(vectors),
			"witness": command(startWitness), "checkpoint": command(checkpoint), "row": command(journalRow), "lock": command(lockJournal),
			"rekor": command(startRekor), "envelope": command(envelope), "fault": command(injectFault),
			"posts": command(wantPosts), "leaves": command(wantLeaves), "postgres": command(postgres), "dead-letters": command(deadLetters),
			"sql": command(execSQL), "cut-off-clear": command(cutOffClear),
			"delegating-node": command(startDelegatingNode),
		},
	})
}

type worldKey struct{}

// world is the sandbox of one script.
type world struct {
	*testscript.TestScript
	tb      testing.TB
	proxies map[string]*fault.Proxy
	witness *witness.Witness
	journal *witness.Journal
	log     *rekor.Log
	signer  *rekor.Signer
}

func command(run func(w *world, args []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated {
			ts.Fatalf("this command cannot be negated")
		}
		w := ts.Value(worldKey{}).(*world)
		w.TestScript = ts
		run(w, args)
	}
}

func (w *world) write(name string, content []byte) {
	w.Check(os.WriteFile(w.MkAbs(name), content, 0o600))
}

// exits STATUS ARG... runs indoubt, and wants that exit status.
func exits(w *world, args []string) {
	status := 0
	if err := w.Exec("indoubt", args[1:]...); err != nil {
		exit, ok := errors.AsType[*exec.ExitError](err)
		if !ok {
			w.Check(err)
		}
		status = exit.ExitCode()
	}
	if strconv.Itoa(status) != args[0] {
		w.Fatalf("the exit status is %d, not %s", status, args[0])
	}
}

// keep NAME sets $NAME to the last word of the last standard output, and $NAME8 to its first 8 characters.
func keepOutput(w *world, args []string) {
	words := strings.Fields(w.ReadFile("stdout"))
	w.Setenv(args[0], words[len(words)-1])
	w.Setenv(args[0]+"8", fmt.Sprintf("%.8s", words[len(words)-1]))
}

// resave FILE [utf16] gives a file a byte-order mark, CRLF and blank lines, as a Windows editor would.
func resave(w *world, args []string) {
	content := []byte("\ufeff\r\n" + strings.ReplaceAll(w.ReadFile(args[0]), "\n", "\r\n") + "\r\n\r\n")
	if len(args) > 1 {
		var err error
		content, err = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().Bytes(content)
		w.Check(err)
	}
	w.write(args[0], content)
}

func (w *world) eachFile(root string, visit func(path string, content []byte)) {
	w.Check(filepath.WalkDir(w.MkAbs(root), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			visit(path, []byte(w.ReadFile(path)))
		}
		return err
	}))
}

// fingerprint FILE PATH... lists every file under the paths, with its digest.
func fingerprint(w *world, args []string) {
	var list []byte
	for _, root := range args[1:] {
		w.eachFile(root, func(path string, content []byte) {
			if strings.HasSuffix(path, "-shm") { // SQLite's readers take their locks in it
				content = nil
			}
			list = fmt.Appendf(list, "%x %s\n", sha256.Sum256(content), path)
		})
	}
	w.write(args[0], list)
}

// nowhere TEXT PATH... wants the text in no file under the paths, and in neither of the last outputs.
func nowhere(w *world, args []string) {
	check := func(name string, content []byte) {
		if bytes.Contains(content, []byte(args[0])) {
			w.Fatalf("%s holds %q", name, args[0])
		}
	}
	check("the output", []byte(w.ReadFile("stdout")+w.ReadFile("stderr")))
	for _, root := range args[1:] {
		w.eachFile(root, check)
	}
}

// vectors KIND sets $VECTORS to the folder of that public test data.
func vectors(w *world, args []string) { w.Setenv("VECTORS", adaptertest.Vector(w.tb, args[0])) }

// witness starts one, and sets $WITNESS and the three pins.
func startWitness(w *world, _ []string) {
	var err error
	w.witness, err = witness.Start(witness.Options{NoDedupe: true})
	w.Check(err)
	w.Defer(w.witness.Close)
	w.proxies["witness"] = w.witness.Proxy
	policy := w.witness.Policy()
	for name, value := range map[string]string{"WITNESS": policy.WitnessBase, "LOG_ID": policy.LogID, "REGISTRY_KEY": policy.RegistryKey, "WITNESS_KEY": policy.WitnessKey} {
		w.Setenv(name, value)
	}
}

// checkpoint FILE... writes the registry's next checkpoints.
func checkpoint(w *world, args []string) {
	for _, name := range args {
		w.write(name, w.witness.Registry.Next())
	}
}

// row submit|unknown FILE adds a checkpoint to journal.db, pinned as the environment says, and sets $ROW.
// The journal's worker either submits it, or loses it without a request.
func journalRow(w *world, args []string) {
	var err error
	if w.journal == nil {
		w.journal, err = witness.CreateJournal(w.MkAbs("journal.db"))
		w.Check(err)
		w.Defer(func() { w.journal.Close() })
	}
	policy := witness.Policy{WitnessBase: w.Getenv("WITNESS"), LogID: w.Getenv("LOG_ID"), RegistryKey: w.Getenv("REGISTRY_KEY"), WitnessKey: w.Getenv("WITNESS_KEY")}
	id, err := w.journal.Enqueue([]byte(w.ReadFile(args[1])), policy)
	w.Check(err)
	if w.Setenv("ROW", id); args[0] == "submit" {
		w.Check(w.journal.Submit(w.tb.Context(), id))
	} else {
		w.Check(errors.Join(w.journal.Claim(id), w.journal.Complete(id, "timed out")))
	}
}

// lock holds the journal's exclusive lock until the script ends.
func lockJournal(w *world, _ []string) {
	conn, err := w.journal.DB.Conn(w.tb.Context())
	w.Check(err)
	w.Defer(func() { conn.Close() })
	_, err = conn.ExecContext(w.tb.Context(), "BEGIN EXCLUSIVE")
	w.Check(err)
}

// rekor starts a log, sets $REKOR, and writes root.json, signer.pem and stranger.pem.
func startRekor(w *world, _ []string) {
	w.log, w.signer = rekor.New(), rekor.NewSigner()
	proxy, err := fault.Serve(w.log)
	w.Check(err)
	w.Defer(proxy.Close)
	w.proxies["rekor"] = proxy
	w.Setenv("REKOR", proxy.URL())
	w.write("root.json", w.log.TrustedRoot())
	w.write("signer.pem", w.signer.PEM())
	w.write("stranger.pem", rekor.NewSigner().PEM())
}

// envelope FILE... writes signed DSSE envelopes.
func envelope(w *world, args []string) {
	for _, name := range args {
		w.write(name, w.signer.Envelope([]byte(strconv.Quote(name))))
	}
}

// fault SERVICE KIND [ARG] replaces the service's faults.
func injectFault(w *world, args []string) {
	proxy, posts := w.proxies[args[0]], fault.Method(http.MethodPost)
	proxy.Clear()
	switch args[1] {
	case "none":
	case "down":
		proxy.Down()
	case "drop-after":
		proxy.Always(posts, fault.DropAfter())
	case "drop-before":
		proxy.Always(posts, fault.DropBefore())
	case "reject":
		body, err := strconv.Unquote(args[2])
		w.Check(err)
		proxy.Always(posts, fault.Status(http.StatusBadRequest, body))
	case "fail":
		proxy.Always(fault.Any, fault.Status(http.StatusBadGateway, args[2]))
	case "truncate":
		proxy.Always(fault.Any, fault.Truncate())
	case "oversize":
		proxy.Always(fault.Any, fault.Oversize(2<<20))
	case "answer":
		proxy.Always(fault.Method(http.MethodGet), fault.Status(http.StatusOK, w.ReadFile(args[2])))
	default:
		w.Fatalf("there is no fault %s", args[1])
	}
}

func (w *world) want(what string, got int, want string) {
	if strconv.Itoa(got) != want {
		w.Fatalf("%s: %d, not %s", what, got, want)
	}
}

// posts N wants the witness to have had that many POST requests.
func wantPosts(w *world, args []string) { w.want("POST requests", w.witness.Posts(), args[0]) }

// leaves N wants the Rekor log to be of that size.
func wantLeaves(w *world, args []string) { w.want("leaves", w.log.Size(), args[0]) }

// postgres sets $DSN to an empty database.
func postgres(w *world, _ []string) { w.Setenv("DSN", adaptertest.Postgres(w.tb)) }

// dead-letters LANDED LOST creates a Stella table at $DSN, with that many dead letters of each kind.
func deadLetters(w *world, args []string) {
	table, err := stella.Create(w.tb.Context(), w.Getenv("DSN"))
	w.Check(err)
	defer table.Close()
	for kind, spelling := range args {
		n, err := strconv.Atoi(spelling)
		w.Check(err)
		for i := range n {
			row := stella.Row{Status: "dead_letter", Attempts: 5, Error: "timed out", Payload: w.signer.Envelope(fmt.Append(nil, kind, i))}
			if kind == 0 {
				_, err = w.log.Add(row.Payload, w.signer.PEM())
				w.Check(err)
			}
			_, err = table.Insert(w.tb.Context(), row)
			w.Check(err)
		}
	}
}

// sql STATEMENT changes the database at $DSN, as its owner would.
func execSQL(w *world, args []string) {
	conn, err := pgx.Connect(w.tb.Context(), w.Getenv("DSN"))
	w.Check(err)
	defer conn.Close(w.tb.Context())
	_, err = conn.Exec(w.tb.Context(), args[0])
	w.Check(err)
}

// cut-off-clear QUEUE ID leaves the store as a clear-job does just before it has the source delete the job.
func cutOffClear(w *world, args []string) {
	ctx := w.tb.Context()
	file, err := config.Parse(w.MkAbs("c.toml"), []byte(os.Expand(w.ReadFile("c.toml"), w.Getenv)))
	w.Check(err)
	file.Home, file.Store = setting.Path(w.MkAbs("home")), w.MkAbs("home/indoubt.db")
	in, err := wiring.Open(ctx, file, wiring.Options{})
	w.Check(err)
	defer in.Close()
	set := queues.New(in.Store, in.Targets, in.Attached)
	j, err := set.Load(ctx, job.Ref{Queue: args[0], ID: job.ID(args[1])})
	w.Check(err)
	archive, err := native.Archive(&j, in.Store.Now())
	w.Check(err)
	_, err = in.Store.Commit(ctx, port.Batch{Evidence: []job.Evidence{archive}})
	w.Check(err)
	_, err = set.BeginClearing(ctx, j.Queue, []job.ID{j.ID})
	w.Check(err)
}
