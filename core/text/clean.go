// Package text makes outside text safe to show, store and group.
package text

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line returns s as one line that a terminal shows and never obeys. Line breaks
// and tabs become spaces; other control and bidi characters become visible escapes.
func Line(s string) string { return escape(s, false) }

// Block is Line for text of several lines: it keeps line feeds.
func Block(s string) string { return escape(strings.ReplaceAll(s, "\r\n", "\n"), true) }

// Unsafe reports whether r can move the cursor, or reorder or hide the text around it.
func Unsafe(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7f
	}
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) || r == 0xfeff
}

func escape(s string, keepLines bool) string {
	s = strings.ToValidUTF8(s, string(utf8.RuneError))
	if !strings.ContainsFunc(s, Unsafe) {
		return s
	}
	var out strings.Builder
	for _, r := range s {
		switch {
		case r == '\n' && keepLines, !Unsafe(r):
			out.WriteRune(r)
		case r == '\n', r == '\r', r == '\t':
			out.WriteByte(' ')
		default:
			fmt.Fprintf(&out, `\u%04x`, r)
		}
	}
	return out.String()
}

// Cut shortens s to at most limit characters, marking the cut.
func Cut(s string, limit int) string {
	if len(s) <= limit || utf8.RuneCountInString(s) <= limit {
		return s
	}
	return string([]rune(s)[:max(limit-3, 0)]) + "..."
}
