package text

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns a file that a person saved as plain UTF-8, whichever byte-order
// mark their editor gave it. Never use it on bytes that are frozen or hashed.
func Decode(file []byte) ([]byte, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	return decoded, err
}

// Stray names the character at a parser's line and byte column, both from 1, or returns "" if it is ASCII.
// Text pasted from a page has no-break spaces and curly quotes, of which a parser names only the first byte.
func Stray(file []byte, line, column int) string {
	lines := bytes.Split(file, []byte("\n"))
	if line < 1 || line > len(lines) || column < 1 || column > len(lines[line-1]) {
		return ""
	}
	if r, size := utf8.DecodeRune(lines[line-1][column-1:]); size > 1 {
		return fmt.Sprintf("unexpected character %#U, which is not ASCII", r)
	}
	return ""
}
