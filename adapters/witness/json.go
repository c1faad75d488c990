package witness

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/indoubt/indoubt/core/text"
)

// maxDepth is how deeply a checkpoint or an answer may nest.
const maxDepth = 32

// object is a JSON object whose members keep their exact names and spellings.
// Decoding into a struct would fold case, skip nulls and let a repeated key win.
type object map[string]gjson.Result

// parseObject reads a copy of the file, so a byte-order mark costs frozen bytes nothing.
func parseObject(file []byte) (object, error) {
	file, err := text.Decode(file)
	switch {
	case err != nil || !utf8.Valid(file):
		return nil, errors.New("it is not UTF-8 text")
	case len(bytes.TrimSpace(file)) == 0:
		return nil, errors.New("it is empty")
	case !json.Valid(file):
		return nil, fmt.Errorf("it is not one JSON object: %w", json.Unmarshal(file, new(json.RawMessage)))
	}
	value := gjson.ParseBytes(file)
	if !value.IsObject() {
		return nil, errors.New("it is not a JSON object")
	}
	return members(value, maxDepth)
}

// members returns an object's members, and refuses a repeated key at any depth.
func members(value gjson.Result, depth int) (found object, err error) {
	if depth == 0 {
		return nil, fmt.Errorf("it nests more than %d levels deep", maxDepth)
	}
	found = make(object, 12)
	value.ForEach(func(key, member gjson.Result) bool {
		if _, repeated := found[key.Str]; repeated {
			err = fmt.Errorf("the key %q is repeated", text.Cut(key.Str, 40))
		} else if member.Type == gjson.JSON {
			_, err = members(member, depth-1)
		}
		if isString(key) {
			found[key.Str] = member
		}
		return err == nil
	})
	return found, err
}

// text returns a member that is a string, and otherwise "".
func (o object) text(name string) string { return o[name].Str }

func isString(value gjson.Result) bool { return value.Type == gjson.String }

func isInteger(value gjson.Result) bool {
	return value.Type == gjson.Number && !strings.ContainsAny(value.Raw, ".eE")
}

// The characters that JSON escapes with a single letter, and those letters.
const (
	escapedBytes  = "\"\\\b\f\n\r\t"
	escapeLetters = `"\bfnrt`
)

// appendASCII respells a valid JSON string literal as Python's json.dumps does. It works
// on UTF-16 units, because a lone surrogate would not survive as a Go string.
func appendASCII(out []byte, literal string) []byte {
	if !strings.ContainsFunc(literal, func(r rune) bool { return r == '\\' || r > '~' }) {
		return append(out, literal...)
	}
	out = append(out, '"')
	for rest := literal[1 : len(literal)-1]; rest != ""; {
		r, width := utf8.DecodeRuneInString(rest)
		if r == '\\' {
			r, width = unescape(rest)
		}
		rest = rest[width:]
		switch short := strings.IndexRune(escapedBytes, r); {
		case short >= 0:
			out = append(out, '\\', escapeLetters[short])
		case ' ' <= r && r <= '~':
			out = append(out, byte(r))
		case r > 0xffff:
			high, low := utf16.EncodeRune(r)
			out = fmt.Appendf(out, `\u%04x\u%04x`, high, low)
		default:
			out = fmt.Appendf(out, `\u%04x`, r)
		}
	}
	return append(out, '"')
}

func unescape(escape string) (r rune, width int) {
	switch escape[1] {
	case 'u':
		unit, _ := strconv.ParseUint(escape[2:6], 16, 16)
		return rune(unit), 6
	case '/':
		return '/', 2
	}
	return rune(escapedBytes[strings.IndexByte(escapeLetters, escape[1])]), 2
}
