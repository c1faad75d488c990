package config

import (
	"bytes"
	_ "embed" // for Starter
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/indoubt/indoubt/adapters/durable"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/core/problem"
)

// Starter is a configuration in which every setting is a comment.
//
//go:embed starter.toml
var Starter []byte

// Addition is a key to add under [queues.NAME] or [targets.NAME].
type Addition struct {
	Table, Name, Key string
	Value            any
}

// Amend returns the configuration at path with the additions, keeping its layout and comments. It writes nothing.
func Amend(path string, additions []Addition) (*File, error) {
	content, err := setting.Path(path).ReadText()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, a := range slices.Backward(additions) { // each goes straight under its heading
		if content, err = a.applyTo(path, content); err != nil {
			return nil, err
		}
	}
	return Parse(path, content)
}

func (a Addition) applyTo(path string, content []byte) ([]byte, error) {
	root, err := parseDocument(path, content)
	if err != nil {
		return nil, err
	}
	var line bytes.Buffer
	if err := toml.NewEncoder(&line).Encode(map[string]any{a.Key: a.Value}); err != nil {
		return nil, err
	}
	section := root.at(a.Table).at(a.Name)
	if section.value == nil {
		heading, err := toml.Marshal(map[string]int{a.Name: 0}) // for the name, in quotes if it needs them
		return fmt.Appendf(content, "\n[%s.%s]\n%s", a.Table, strings.TrimSuffix(string(heading), " = 0\n"), &line), err
	}
	lines := strings.SplitAfter(string(content)+"\n", "\n")
	if at := section.line(); section.at(a.Key).value == nil && strings.HasPrefix(strings.TrimSpace(lines[at-1]), "[") {
		return []byte(strings.TrimRight(strings.Join(slices.Insert(lines, at, line.String()), ""), "\n") + "\n"), nil
	}
	return nil, section.fault("cannot be given %s from here", a.Key).Then("edit the file")
}

// Save writes the configuration to its path, whole or not at all. It may hold a password, so strangers cannot read it.
func (f *File) Save() error {
	path, mode := f.Path(), fs.FileMode(0o600)
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm() &^ 0o007
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
	}
	if err := durable.Write(path, f.root.document.content, mode); err != nil {
		return problem.BadInput("the configuration cannot be saved: %w", err).Then("choose a place that you can write to, with --config")
	}
	return nil
}
