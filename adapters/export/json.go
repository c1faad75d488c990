// Package export writes jobs out for other people and programs: JSON Lines, CSV and the incident bundle.
package export

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"github.com/indoubt/indoubt/core/text"
)

// JSONLines writes one value a line. Every character that a terminal would obey is
// a JSON escape, so a reader gets the exact text and a screen gets none of it.
type JSONLines struct {
	out     io.Writer
	line    bytes.Buffer
	encoder *json.Encoder
}

// NewJSONLines does not buffer.
func NewJSONLines(out io.Writer) *JSONLines {
	l := &JSONLines{out: out}
	l.encoder = json.NewEncoder(&l.line)
	l.encoder.SetEscapeHTML(false)
	return l
}

// Write writes one line.
func (l *JSONLines) Write(value any) error {
	l.line.Reset()
	if err := l.encoder.Encode(value); err != nil {
		return err
	}
	_, err := l.out.Write(escapeUnsafe(l.line.Bytes()))
	return err
}

// escapeUnsafe adds to the encoder's escapes, which stop short of DEL. Such characters can only be inside a string.
func escapeUnsafe(line []byte) []byte {
	plain := 0
	for plain < len(line) && line[plain] < 0x7f {
		plain++
	}
	if plain == len(line) {
		return line
	}
	escaped := bytes.Clone(line[:plain])
	for _, r := range string(line[plain:]) {
		if r >= 0x7f && text.Unsafe(r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = append(escaped, string(r)...)
		}
	}
	return escaped
}
