// Package wire reads the value types of Sigstore's JSON.
package wire

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/goccy/go-json"
)

// Bytes is base64 in either alphabet, padded or not, as protobuf JSON and DSSE allow.
type Bytes []byte

// UnmarshalText decodes the value.
func (b *Bytes) UnmarshalText(text []byte) (err error) {
	*b, err = Base64(text)
	return err
}

var toStandard = strings.NewReplacer("-", "+", "_", "/", "=", "")

// Base64 decodes either alphabet, padded or not.
func Base64(text []byte) ([]byte, error) {
	if decoded, err := base64.StdEncoding.AppendDecode(nil, text); err == nil {
		return decoded, nil
	}
	decoded, err := base64.RawStdEncoding.DecodeString(toStandard.Replace(string(text)))
	if err != nil {
		return nil, errors.New("a value is not valid base64")
	}
	return decoded, nil
}

// Hex is hex in either case.
type Hex []byte

// UnmarshalText decodes the value.
func (h *Hex) UnmarshalText(text []byte) (err error) {
	if *h, err = hex.AppendDecode(nil, text); err != nil {
		return errors.New("a value is not valid hex")
	}
	return nil
}

// Int is a number, or the string that protobuf JSON makes of one.
type Int int64

// UnmarshalJSON reads either form.
func (i *Int) UnmarshalJSON(raw []byte) error {
	if string(raw) == "null" {
		return nil
	}
	value, err := strconv.ParseInt(string(bytes.Trim(raw, `"`)), 10, 64)
	if err != nil {
		return errors.New("a value is not a whole number")
	}
	*i = Int(value)
	return nil
}

// Raw is a key or certificate in DER.
type Raw struct {
	RawBytes Bytes `json:"rawBytes"`
}

// KeyID names a log.
type KeyID struct {
	KeyID Bytes `json:"keyId"`
}

// Plain returns hashes as the Merkle library takes them.
func Plain[T ~[]byte](hashes []T) [][]byte {
	plain := make([][]byte, len(hashes))
	for i, hash := range hashes {
		plain[i] = hash
	}
	return plain
}

// maxValues bounds memory: a few bytes of JSON can stand for a large struct.
const maxValues = 100_000

// ErrTooManyValues means that a document is past the limit on its number of values.
var ErrTooManyValues = fmt.Errorf("it has more than the limit of %d JSON values", maxValues)

// Unmarshal decodes JSON. Entries are mostly long strings, over which the
// standard decoder would take as long as the signature checks do.
func Unmarshal(document []byte, into any) error {
	if bytes.Count(document, []byte(",")) >= maxValues {
		return ErrTooManyValues
	}
	return json.Unmarshal(document, into)
}
