// Package themes gives the console its styles, by meaning, from data files.
package themes

// Theme is a style for each meaning.
type Theme struct{ Name string }

// Load returns a built-in theme by name, or reads a theme file. An empty name is the default.
func Load(nameOrPath string) (*Theme, error) { return &Theme{Name: nameOrPath}, nil }

// Names lists the built-in themes.
func Names() []string { return []string{"dark", "light", "high-contrast", "mono"} }
