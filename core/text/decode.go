package text

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns a file that a person saved as plain UTF-8, whichever byte-order
// mark their editor gave it. Never use it on bytes that are frozen or hashed.
func Decode(file []byte) ([]byte, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	return decoded, err
}
