// Package ui holds what the screens share: text that is safe to draw, widgets, and the session.
package ui

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"

	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/themes"
)

// Line is one row of styled text. Only In makes one from a string, and it
// disarms the string first, so no screen can pass an escape to the terminal.
type Line []span

type span struct {
	text        string
	role, under themes.Role
}

// In returns s as a line in the style of a role.
func In(role themes.Role, s string) Line {
	if s == "" {
		return nil
	}
	if !printableASCII(s) {
		s = strings.Map(dropJoiners, text.Line(s))
	}
	return Line{{text: s, role: role}}
}

// dropJoiners removes what fuses emoji, since terminals disagree about the width of the result.
func dropJoiners(r rune) rune {
	if r == 0x200d || 0xfe00 <= r && r <= 0xfe0f || 0x1f3fb <= r && r <= 0x1f3ff {
		return -1
	}
	return r
}

// Text returns s in the plain style.
func Text(s string) Line { return In(themes.Text, s) }

// Muted returns s as a label or an aside.
func Muted(s string) Line { return In(themes.Muted, s) }

// Strong returns s as something to read first.
func Strong(s string) Line { return In(themes.Strong, s) }

// Tail returns s in the plain style, cut at its start to a width, as suits a path.
func Tail(s string, width int) Line {
	line := Text(s)
	if over := line.Width() - width; over > 0 && len(line) > 0 {
		line[0].text = ansi.TruncateLeftWc(line[0].text, over+1, Ellipsis)
	}
	return line
}

// Gap returns n blank cells.
func Gap(n int) Line { return Text(strings.Repeat(" ", max(n, 0))) }

// Join puts lines end to end.
func Join(parts ...Line) Line { return slices.Concat(parts...) }

// Spaced puts n blank cells between the parts that are not empty.
func Spaced(n int, parts ...Line) (joined Line) {
	for _, part := range parts {
		if len(joined) > 0 && len(part) > 0 {
			joined = append(joined, Gap(n)...)
		}
		joined = append(joined, part...)
	}
	return joined
}

// Spread fills a width with one line at each end. The left one is cut if both do not fit.
func Spread(left, right Line, width int) Line {
	return Join(left.Fit(width-right.Width()-1), Gap(1), right)
}

// Width is the number of cells that the line takes.
func (l Line) Width() (width int) {
	for _, s := range l {
		width += cells(s.text)
	}
	return width
}

// Cut shortens the line to a width, marking the cut.
func (l Line) Cut(width int) (cut Line) {
	if l.Width() <= width {
		return l
	}
	for _, s := range l {
		if cells(s.text) >= width {
			if width > 0 {
				s.text = ansi.TruncateWc(s.text, width-1, "") + Ellipsis
				cut = append(cut, s)
			}
			break
		}
		cut, width = append(cut, s), width-cells(s.text)
	}
	return cut
}

// Fit cuts or pads the line to exactly a width.
func (l Line) Fit(width int) Line {
	l = l.Cut(width)
	return Join(l, Gap(width-l.Width()))
}

// Right is Fit with the padding on the left.
func (l Line) Right(width int) Line {
	l = l.Cut(width)
	return Join(Gap(width-l.Width()), l)
}

// trimmed drops the padding at the end, so that cutting it off is not marked as a loss.
func (l Line) trimmed() Line {
	for len(l) > 0 && strings.TrimSpace(l[len(l)-1].text) == "" {
		l = l[:len(l)-1]
	}
	return l
}

// On lays the line over the background of a role.
func (l Line) On(under themes.Role) Line {
	l = slices.Clone(l)
	for i := range l {
		l[i].under = under
	}
	return l
}

// As restyles the whole line.
func (l Line) As(role themes.Role) Line {
	l = slices.Clone(l)
	for i := range l {
		l[i].role = role
	}
	return l
}

func cells(s string) int {
	if printableASCII(s) {
		return len(s)
	}
	return ansi.StringWidthWc(s)
}

func printableASCII(s string) bool {
	for i := range len(s) {
		if s[i] < ' ' || s[i] >= utf8.RuneSelf-1 {
			return false
		}
	}
	return true
}

// Fill cuts or pads lines to exactly a height.
func Fill(lines []Line, height int) []Line {
	filled := make([]Line, max(height, 0))
	copy(filled, lines)
	return filled
}

// Beside draws two panes side by side, the left one being of the given width.
func Beside(left, right []Line, width int, divider Line) []Line {
	rows := Fill(left, max(len(left), len(right)))
	for i, line := range Fill(right, len(rows)) {
		rows[i] = Join(rows[i].Fit(width), divider, line)
	}
	return rows
}
