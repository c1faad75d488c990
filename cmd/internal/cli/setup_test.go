package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/indoubt/indoubt/adapters/sandbox/witness"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/tui/hook"
)

func TestSetupFindsTestsAttachesAndSaves(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(t.TempDir())
	t.Setenv("INDOUBT_HOME", t.TempDir())
	t.Setenv("DKG_HOME", t.TempDir())
	w, err := witness.Start(witness.Options{})
	must(err)
	defer w.Close()
	journal, err := witness.CreateJournal("journal.db")
	must(err)
	defer journal.Close()
	_, err = journal.Enqueue(w.Registry.Next(), w.Policy())
	must(err)
	must(os.WriteFile("other.db", []byte("not a journal"), 0o600))

	v := &invocation{}
	in, err := v.open(t.Context())
	must(err)
	defer in.Close()
	s := &setup{v: v, lifetime: t.Context()}
	s.adopt(in, nil)
	defer s.close()

	found := s.Discover(t.Context())
	if len(found) != 1 || filepath.Base(found[0].Fields[0].Value) != "journal.db" {
		t.Fatalf("it found %v", found)
	}
	c, _, err := s.Attach(t.Context(), found[0])
	must(err)
	if n, err := c.Count(t.Context(), query.Filter{}); n != 1 || err != nil || len(s.Discover(t.Context())) != 0 {
		t.Fatalf("the new console has %d jobs (%v), or the journal is offered again", n, err)
	}

	forms := s.Forms()
	form := forms[slices.IndexFunc(forms, func(f hook.Form) bool { return f.Kind == "witness" })]
	for i, value := range []string{"http://127.0.0.1:1", w.Registry.LogID, w.Registry.Key(), w.Key()} {
		form.Fields[i].Value = value
	}
	if _, _, err := s.Attach(t.Context(), form); err == nil {
		t.Fatal("a witness that does not answer was attached")
	}
	form.Fields[0].Value = w.URL()
	_, _, err = s.Attach(t.Context(), form)
	must(err)
	if _, err := os.Stat(in.Config.Path()); err == nil {
		t.Fatal("attaching wrote the configuration")
	}

	v.readOnly = true
	if _, err := s.Save(t.Context()); err == nil {
		t.Fatal("it saved under --read-only")
	}
	v.readOnly = false
	_, err = s.Save(t.Context())
	must(err)
	var out strings.Builder
	if Run(t.Context(), []string{"status", "--json"}, Streams{Out: &out, Err: &out}) != 0 ||
		!strings.Contains(out.String(), `"name":"trace"`) || !strings.Contains(out.String(), `"name":"witness"`) {
		t.Errorf("with the saved configuration, status gives %s", &out)
	}
}
