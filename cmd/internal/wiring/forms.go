package wiring

import (
	"context"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/indoubt/indoubt/adapters/config"
	"github.com/indoubt/indoubt/adapters/dkg"
	"github.com/indoubt/indoubt/adapters/evm"
	"github.com/indoubt/indoubt/adapters/rekor"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/adapters/stella"
	"github.com/indoubt/indoubt/adapters/trace"
	"github.com/indoubt/indoubt/adapters/witness"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/tui/hook"
)

// Forms returns what the console asks in order to add each kind of queue and target.
func (in *Installation) Forms() []hook.Form {
	forms := []hook.Form{
		{Kind: trace.Kind, Title: "TRACE journal", Fields: []hook.Field{{Key: "path", Help: "The journal's SQLite file."}}},
		{Kind: stella.Kind, Title: "Stella Ops queue", Fields: []hook.Field{
			{Key: "dsn", Help: "postgres://USER:PASSWORD@HOST/DATABASE, or ${VARIABLE}. A read-only role works.", Secret: true},
		}},
		{Kind: dkg.Kind, Title: "DKG daemon", Fields: []hook.Field{
			{Key: "home", Help: "The daemon's folder, usually ~/.dkg. It supplies the URL and the token.", Optional: true},
			{Key: "url", Help: "For a daemon on another machine.", Optional: true},
			{Key: "token", Help: "A node operator's token, or ${VARIABLE}.", Secret: true, Optional: true},
		}},
		{Target: true, Kind: witness.Kind, Title: "Witness", Fields: []hook.Field{
			{Key: "url", Help: "The witness's address."},
			{Key: witness.PinLogID, Help: "The registry's log id."},
			{Key: witness.PinRegistryKey, Help: "The registry's public key, as 64 hex digits."},
			{Key: witness.PinWitnessKey, Help: "The witness's public key, as 64 hex digits."},
		}},
		{Target: true, Kind: rekor.Kind, Title: "Rekor log", Fields: []hook.Field{
			{Key: "url", Help: "The log's address."},
			{Key: "trusted_root", Help: "The file trusted_root.json, which holds the log's key."},
			{Key: "verifier", Help: "The signer's public key or certificate, as a PEM file.", Optional: true},
		}},
		{Target: true, Kind: evm.Kind, Title: "EVM chain", Fields: []hook.Field{
			{Key: "rpc", Help: "RPC URLs with commas between them, or ${VARIABLE}.", Secret: true},
			{Key: "chain_id", Help: "Such as 8453."},
			{Key: "finality", Help: "\"finalized\", or a depth in blocks.", Optional: true},
		}},
	}
	for i, form := range forms {
		forms[i].Name = freeName(form.Kind, func(name string) bool { return in.has(form.Target, name) })
	}
	return forms
}

func (in *Installation) has(target bool, name string) bool {
	if target {
		return slices.ContainsFunc(in.Targets.All, func(t *port.Target) bool { return strings.EqualFold(t.Name, name) })
	}
	return slices.ContainsFunc(in.queues, func(p part) bool { return strings.EqualFold(p.name, name) })
}

// Discover returns a filled-in form for each DKG home and journal that is nearby, and not attached yet.
func (in *Installation) Discover(ctx context.Context) []hook.Form {
	var found []hook.Form
	offer := func(kind, location string) {
		settings := queueKinds[kind].locate(in, location)
		if slices.ContainsFunc(in.queues, func(p part) bool { return reflect.DeepEqual(p.settings, settings) }) {
			return
		}
		forms := in.Forms()
		form := forms[slices.IndexFunc(forms, func(f hook.Form) bool { return f.Kind == kind })]
		form.Fields[0].Value = location
		found = append(found, form)
	}
	here := config.Resolve(".", "")
	for _, home := range slices.Compact([]string{here, filepath.Join(here, ".dkg"), config.Resolve(dkg.DefaultHome(), "")}) {
		if dkg.IsHome(home) {
			offer(dkg.Kind, home)
		}
	}
	files, _ := os.ReadDir(here) // a folder that cannot be listed offers nothing
	for _, file := range files {
		path := filepath.Join(here, file.Name())
		if slices.Contains([]string{".db", ".sqlite", ".sqlite3"}, strings.ToLower(filepath.Ext(path))) && path != in.Config.Store && in.isJournal(ctx, path) {
			offer(trace.Kind, path)
		}
	}
	return found
}

func (in *Installation) isJournal(ctx context.Context, path string) bool {
	journal, err := trace.Open(trace.Kind, trace.Config{Path: setting.Path(path)}, in.Store)
	if err != nil {
		return false
	}
	defer journal.Close()
	_, err = journal.Summary(ctx)
	return err == nil
}

// targetKeys names, by kind of queue, the key that points at its target.
var targetKeys = map[string]string{stella.Kind: "primary", dkg.Kind: "target"}

// Additions returns what a filled-in form adds to the configuration.
func (in *Installation) Additions(form hook.Form) ([]config.Addition, error) {
	name := strings.TrimSpace(form.Name)
	if in.has(form.Target, name) {
		return nil, problem.BadInput("the name %s is taken", name).Then("choose another")
	}
	table, settings := "queues", queueKinds[form.Kind].settings
	if form.Target {
		table, settings = "targets", targetKinds[form.Kind].settings
	}
	fields := config.Fields(reflect.TypeOf(settings()).Elem())
	additions := []config.Addition{{Table: table, Name: name, Key: "kind", Value: form.Kind}}
	for _, field := range form.Fields {
		if typed := strings.TrimSpace(field.Value); typed != "" {
			additions = append(additions, config.Addition{Table: table, Name: name, Key: field.Key, Value: valueFor(fields[field.Key].Type, typed)})
		} else if !field.Optional {
			return nil, problem.BadInput("%s is missing", field.Key)
		}
	}
	// A queue from --attach has no section, and takes the only target of its kind by itself.
	if kind, err := in.Config.Queues[form.For].Kind(namesOf(queueKinds)); err == nil && targetKeys[kind] != "" {
		additions = append(additions, config.Addition{Table: "queues", Name: form.For, Key: targetKeys[kind], Value: name})
	}
	return additions, nil
}

// valueFor gives typed text the TOML type that a setting takes.
func valueFor(t reflect.Type, typed string) any {
	number, err := strconv.ParseInt(typed, 10, 64)
	switch {
	case t == reflect.TypeFor[setting.Path]() && !strings.HasPrefix(typed, "${"):
		return config.Resolve(typed, "")
	case t.Kind() == reflect.Slice:
		return strings.Fields(strings.ReplaceAll(typed, ",", " "))
	case err == nil && t.Kind() != reflect.String:
		return number
	}
	return typed
}
