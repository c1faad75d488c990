package runbooks

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/sandbox/chain"
	"github.com/indoubt/indoubt/adapters/sandbox/dkg"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	"github.com/indoubt/indoubt/adapters/sandbox/rekor"
	"github.com/indoubt/indoubt/adapters/sandbox/stella"
	"github.com/indoubt/indoubt/adapters/sandbox/witness"
)

func write(folder, name string, content []byte) {
	must(0, os.WriteFile(filepath.Join(folder, name), content, 0o600))
}

func TestTRACEUnknownRows(t *testing.T) {
	t.Parallel()
	folder, w := t.TempDir(), must(witness.Start(witness.Options{NoDedupe: true}))
	defer w.Close()
	journal := must(witness.CreateJournal(filepath.Join(folder, "journal.db")))
	defer journal.Close()
	want := map[string]string{}
	for i, lose := range []fault.Fault{fault.DropAfter(), fault.DropAfter(), fault.DropAfter(), fault.DropBefore(), fault.DropBefore()} {
		id := must(journal.Enqueue(w.Registry.Next(), w.Policy()))
		w.Next(1, fault.Method(http.MethodPost), lose)
		must(0, journal.Submit(t.Context(), id))
		want[id] = map[bool]string{true: "verified", false: "unknown"}[i < 3]
	}
	posts := w.Posts()

	home := play(t, "TRACE", folder, map[string]string{})

	for id, state := range want {
		if got := must(journal.State(id)); got != state {
			t.Errorf("row %s is %s, not %s", id, got, state)
		}
	}
	if w.Posts() != posts || count(home, "state:abandoned") != 1 {
		t.Errorf("%d more submissions, and %d rows cleared", w.Posts()-posts, count(home, "state:abandoned"))
	}
}

// The public capture, as an unknown row, is resolved by the same keys.
func TestTRACERealCapture(t *testing.T) {
	t.Parallel()
	vector := func(name string) []byte { return must(os.ReadFile(adaptertest.Vector(t, "witness", name))) }
	checkpoint, inclusion := vector("checkpoint-1.json"), vector("witness-inclusion.json")
	folder, w := t.TempDir(), must(witness.Start(witness.Options{}))
	defer w.Close()
	w.Always(fault.Path(gjson.GetBytes(inclusion, "capsule_id").String()), fault.Status(http.StatusOK, string(inclusion)))
	journal := must(witness.CreateJournal(filepath.Join(folder, "journal.db")))
	defer journal.Close()
	captured := must(journal.Enqueue(checkpoint, witness.Policy{
		WitnessBase: w.URL(), LogID: "trace-registry/v1",
		RegistryKey: "bc133259c094f63694b4ec48a295d7501a9a0cd536df5631fb4663c155f7bc90",
		WitnessKey:  "39bb654c9dc0afe1c0edef0deffaa69099b8518836c9ba26e0491535840f96b5",
	}))
	for _, id := range []string{captured, must(journal.Enqueue(w.Registry.Next(), w.Policy()))} {
		must(0, journal.Claim(id))
		must(0, journal.Complete(id, "TimeoutError: timed out"))
	}

	play(t, "TRACE", folder, map[string]string{})

	if state := must(journal.State(captured)); state != "verified" || w.Posts() != 0 {
		t.Errorf("the row is %s, after %d submissions", state, w.Posts())
	}
}

func TestStellaDeadLetters(t *testing.T) {
	t.Parallel()
	const letters = 90
	folder, dsn, log, signer := t.TempDir(), adaptertest.Postgres(t), rekor.New(), rekor.NewSigner()
	table, proxy := must(stella.Create(t.Context(), dsn)), must(fault.Serve(log))
	defer table.Close()
	defer proxy.Close()
	for i := range letters {
		envelope := signer.Envelope(fmt.Appendf(nil, `{"build":%d}`, i))
		must(table.Insert(t.Context(), stella.Row{Status: "dead_letter", Attempts: 5, Payload: envelope, Error: fmt.Sprintf("request %d timed out", i)}))
		if i%3 == 0 {
			must(log.Add(envelope, signer.PEM()))
		}
	}
	write(folder, "root.json", log.TrustedRoot())
	write(folder, "signer.pem", signer.PEM())

	play(t, "Stella", folder, map[string]string{"<dsn>": dsn, "<rekor url>": proxy.URL(), "<trusted root>": "root.json", "<signer's key>": "signer.pem"})

	if counts := must(table.Counts(t.Context())); counts["submitted"] != letters/3 || counts["pending"] != letters*2/3 {
		t.Fatalf("the table holds %v", counts)
	}
	worker := stella.Worker{Table: table, URL: proxy.URL(), Verifier: signer.PEM(), Batch: letters}
	must(worker.Pass(t.Context()))
	if counts := must(table.Counts(t.Context())); counts["submitted"] != letters || log.Size() != letters {
		t.Errorf("the table holds %v, and the log %d entries", counts, log.Size())
	}
}

func TestDKGHeldAndStaleJobs(t *testing.T) {
	t.Parallel()
	folder, c := t.TempDir(), must(chain.Start(chain.Options{Alloc: dkg.Genesis()}))
	defer c.Close()
	incident := must(dkg.Stage(t.Context(), c))
	daemon := must(fault.Serve(incident.Daemon))
	defer daemon.Close()
	write(folder, "api.port", []byte(must(url.Parse(daemon.URL())).Port()))
	write(folder, "auth.token", []byte(dkg.OperatorToken))

	home := play(t, "DKG", folder, map[string]string{"<rpc url>": c.URL, "<chain id>": strconv.Itoa(chain.ID)})

	if reruns := incident.Daemon.Reruns(); len(reruns) > 0 {
		t.Errorf("jobs were run again: %v", reruns)
	}
	if held, landed := count(home, "state:held"), count(home, "state:held proof:landed"); held != 40 || landed < 17 {
		t.Errorf("%d jobs are held, of which %d are proven landed", held, landed)
	}
}
