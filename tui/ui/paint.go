package ui

import (
	"strings"
	"unicode/utf8"

	"github.com/indoubt/indoubt/themes"
)

// The characters that we draw with. Each is one cell wide, and so is its stand-in in ASCII mode.
const (
	Ellipsis   = "…"
	Horizontal = "─"
	Heavy      = "━"
	Vertical   = "│"
	Branch     = "├"
	LeftBranch = "┤"
	Tick       = "✓"
	Cross      = "✗"
	Dot        = "●"
	Ring       = "○"
	Bullet     = "·"
	Up         = "↑"
	Down       = "↓"
	Shade      = "░"
	Block      = "█"
)

// levels are bars of one to eight eighths of a cell.
var levels = []rune("▁▂▃▄▅▆▇█")

var standIns = map[rune]string{
	'…': "~", '─': "-", '━': "=", '│': "|", '├': "+", '┤': "+", '✓': "+", '✗': "x", '●': "*", '○': "o", '·': "-", '↑': "^", '↓': "v", '░': ".",
	'▁': "_", '▂': ".", '▃': ":", '▄': "-", '▅': "=", '▆': "+", '▇': "*", '█': "#",
}

// Painter turns lines into what a terminal is sent.
type Painter struct {
	Theme *themes.Theme
	ASCII bool
}

// Paint draws the lines, each cut to the width.
func (p Painter) Paint(lines []Line, width int) string {
	var out strings.Builder
	out.Grow(len(lines) * width * 2)
	for i, line := range lines {
		if i > 0 {
			out.WriteByte('\n')
		}
		for _, s := range line.Cut(width) {
			if p.ASCII {
				s.text = toASCII(s.text)
			}
			before, after := p.Theme.Codes(s.role, s.under)
			out.WriteString(before)
			out.WriteString(s.text)
			out.WriteString(after)
		}
	}
	return out.String()
}

// toASCII keeps the width, so that it can come after layout.
func toASCII(s string) string {
	var out strings.Builder
	for _, r := range s {
		switch {
		case r < utf8.RuneSelf:
			out.WriteRune(r)
		case standIns[r] != "":
			out.WriteString(standIns[r])
		default:
			out.WriteString(strings.Repeat("?", cells(string(r))))
		}
	}
	return out.String()
}
