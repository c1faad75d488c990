// Package themes gives the console its styles, by meaning, from data files.
package themes

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"charm.land/lipgloss/v2"
	"github.com/pelletier/go-toml/v2"

	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// Role is what a piece of text means. A theme file names a style for each.
type Role string

// The roles.
const (
	Text     Role = "text"
	Muted    Role = "muted"  // labels and asides
	Strong   Role = "strong" // headings, and what to read first
	Accent   Role = "accent" // keys, charts, work in flight
	Rule     Role = "rule"
	Good     Role = "good"
	Held     Role = "held"
	Warning  Role = "warning"
	Danger   Role = "danger"
	Stale    Role = "stale"
	Selected Role = "selected" // lies under the row at the cursor
	Bar      Role = "bar"      // lies under the top and bottom lines
	Tab      Role = "tab"      // the open one
	Badge    Role = "badge"    // the program's name, and the text cursor
	Banner   Role = "banner"   // production
)

var roles = []Role{Text, Muted, Strong, Accent, Rule, Good, Held, Warning, Danger, Stale, Selected, Bar, Tab, Badge, Banner}

// Two of the built-in themes.
const (
	Default = "dark"
	Mono    = "mono" // uses no colour
)

const maxFile = 64 << 10

//go:embed *.toml
var builtIn embed.FS

// Theme is a style for each role.
type Theme struct {
	styles map[Role]lipgloss.Style
	codes  sync.Map // from [2]Role to [2]string
}

// Codes returns what to write before and after text in a role that lies over another, which may be empty.
// A frame has hundreds of pieces and a handful of styles, so each style is rendered only once.
func (t *Theme) Codes(role, under Role) (before, after string) {
	if known, ok := t.codes.Load([2]Role{role, under}); ok {
		codes := known.([2]string)
		return codes[0], codes[1]
	}
	const placeholder = "x"
	before, after, _ = strings.Cut(t.styles[role].Inherit(t.styles[under]).Render(placeholder), placeholder)
	t.codes.Store([2]Role{role, under}, [2]string{before, after})
	return before, after
}

// Names lists the built-in themes.
func Names() []string { return []string{Default, "light", "high-contrast", Mono} }

// Load returns a built-in theme by name, or reads a theme file. An empty name is the default.
func Load(nameOrPath string) (*Theme, error) {
	name := strings.ToLower(cmp.Or(strings.TrimSpace(nameOrPath), Default))
	if slices.Contains(Names(), name) {
		return BuiltIn(name), nil
	}
	file, err := os.Open(nameOrPath)
	if err != nil {
		return nil, problem.BadInput("there is no such theme: %w", err).Then("use one of %s, or the path of a theme file", strings.Join(Names(), ", "))
	}
	defer file.Close()
	theme, err := read(file)
	if err != nil {
		return nil, problem.BadInput("theme %s: %w", nameOrPath, err)
	}
	return theme, nil
}

// BuiltIn returns one of Names, and panics for any other name.
func BuiltIn(name string) *Theme {
	theme := &Theme{styles: map[Role]lipgloss.Style{}}
	data, unread := builtIn.ReadFile(name + ".toml")
	file, malformed := decode(data)
	if err := cmp.Or(unread, malformed, theme.apply(file)); err != nil {
		panic(err)
	}
	return theme
}

type themeFile struct {
	Base   string            `toml:"base"`
	Styles map[string]string `toml:"styles"`
}

// read lays a user's file over the built-in theme that it names as its base.
func read(from io.Reader) (*Theme, error) {
	data, err := io.ReadAll(io.LimitReader(from, maxFile+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFile {
		return nil, fmt.Errorf("it is larger than %d bytes", maxFile)
	}
	file, err := decode(data)
	if err != nil {
		return nil, err
	}
	base := strings.ToLower(cmp.Or(strings.TrimSpace(file.Base), Default))
	if !slices.Contains(Names(), base) {
		return nil, fmt.Errorf("base %q is not one of %s", file.Base, strings.Join(Names(), ", "))
	}
	theme := BuiltIn(base)
	return theme, theme.apply(file)
}

func decode(data []byte) (file themeFile, err error) {
	if data, err = text.Decode(data); err != nil {
		return file, err
	}
	err = toml.NewDecoder(bytes.NewReader(data)).DisallowUnknownFields().Decode(&file)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return file, fmt.Errorf("line %d: unknown key %q; a theme has base and [styles]", line, strings.Join(unknown.Errors[0].Key(), "."))
	}
	if malformed, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := malformed.Position()
		return file, fmt.Errorf("line %d: %s", line, cmp.Or(text.Stray(data, line, column), err.Error()))
	}
	return file, err
}

func (t *Theme) apply(file themeFile) error {
	for name, words := range file.Styles {
		if !slices.Contains(roles, Role(name)) {
			return fmt.Errorf("there is no style named %q; the styles are %v", name, roles)
		}
		style, err := parseStyle(words)
		if err != nil {
			return fmt.Errorf("style %s: %w", name, err)
		}
		t.styles[Role(name)] = style
	}
	return nil
}

var attributes = map[string]func(lipgloss.Style, bool) lipgloss.Style{
	"bold":      lipgloss.Style.Bold,
	"faint":     lipgloss.Style.Faint,
	"italic":    lipgloss.Style.Italic,
	"underline": lipgloss.Style.Underline,
	"reverse":   lipgloss.Style.Reverse,
}

// parseStyle reads words such as "bold #ffaf00 on 236".
func parseStyle(words string) (style lipgloss.Style, err error) {
	background := false
	for word := range strings.FieldsSeq(strings.ToLower(words)) {
		switch {
		case isColour(word) && background:
			style, background = style.Background(lipgloss.Color(word)), false
		case isColour(word):
			style = style.Foreground(lipgloss.Color(word))
		case word == "on" && !background:
			background = true
		case attributes[word] != nil && !background:
			style = attributes[word](style, true)
		default:
			return style, fmt.Errorf("%q is not a colour (0 to 255, or #rrggbb), nor bold, faint, italic, underline or reverse", word)
		}
	}
	if background {
		return style, errors.New(`a colour must follow "on"`)
	}
	return style, nil
}

// isColour is needed because Lip Gloss takes a mistyped colour for none.
func isColour(word string) bool {
	if digits, isHex := strings.CutPrefix(word, "#"); isHex {
		_, err := strconv.ParseUint(digits, 16, 24)
		return err == nil && len(digits) == 6
	}
	_, err := strconv.ParseUint(word, 10, 8)
	return err == nil
}
