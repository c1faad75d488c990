package witness

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"time"
)

// MaxCheckpoint is the largest checkpoint that a witness takes, in bytes.
const MaxCheckpoint = 64 << 10

// Hash is a SHA-256 digest. It prints as lower-case hex.
type Hash [sha256.Size]byte

func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// Checkpoint is what a well-formed TRACE checkpoint says. Its signature is not yet checked.
type Checkpoint struct {
	LogID string
	Size  string // mmr_size in decimal; it has no upper limit
	Root  string
	KeyID string
	Time  time.Time
	// Digest is the hash of the nine signed fields, whatever the formatting around them.
	Digest Hash

	signature string
}

// EntryHash is the witness's name for the checkpoint with this signing digest.
func EntryHash(digest Hash) Hash { return sha256.Sum256(digest[:]) }

// signedFields are in the order of the signing body.
var signedFields = []string{"key_id", "kind", "log_id", "mmr_size", "prev_root", "prev_size", "root", "timestamp", "v"}

// ParseCheckpoint checks a checkpoint's structure, and derives its signing digest.
func ParseCheckpoint(file []byte) (*Checkpoint, error) {
	if len(file) > MaxCheckpoint {
		return nil, fmt.Errorf("it has %d bytes, and a witness takes at most %d", len(file), MaxCheckpoint)
	}
	fields, err := parseObject(file)
	if err != nil {
		return nil, err
	}
	body, err := signingBody(fields)
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{
		LogID: fields.text("log_id"), Size: fields["mmr_size"].Raw, Root: fields.text("root"), KeyID: fields.text("key_id"),
		Digest: sha256.Sum256(body), signature: fields.text("signature"),
	}
	if fields["v"].Raw != "1" || fields.text("kind") != "mmr_checkpoint" {
		return nil, errors.New(`only "v": 1 of "kind": "mmr_checkpoint" is supported`)
	}
	size, _ := new(big.Int).SetString(c.Size, 10)
	previous, _ := new(big.Int).SetString(fields["prev_size"].Raw, 10)
	if previous.Sign() < 0 || previous.Cmp(size) >= 0 {
		return nil, errors.New("prev_size must be at least 0, and less than mmr_size")
	}
	if _, err := lowerHex("root", c.Root, sha256.Size); err != nil {
		return nil, err
	}
	if root := fields.text("prev_root"); root != "" || previous.Sign() > 0 {
		if _, err := lowerHex("prev_root", root, sha256.Size); err != nil {
			return nil, err
		}
	}
	if c.Time, err = parseTimestamp(fields.text("timestamp")); err != nil {
		return nil, err
	}
	return c, nil
}

// signingBody writes the signed fields as the registry does: sorted, compact and in ASCII.
func signingBody(fields object) ([]byte, error) {
	body := append(make([]byte, 0, 384), '{')
	for _, name := range signedFields {
		value, present := fields[name]
		body = append(append(append(body, '"'), name...), '"', ':')
		switch numeric := name == "v" || strings.HasSuffix(name, "_size"); {
		case !present:
			return nil, fmt.Errorf("%s is missing", name)
		case numeric && !isInteger(value):
			return nil, fmt.Errorf("%s must be an integer", name)
		case numeric && value.Raw == "-0":
			body = append(body, '0')
		case numeric:
			body = append(body, value.Raw...)
		case !isString(value):
			return nil, fmt.Errorf("%s must be a string", name)
		default:
			body = appendASCII(body, value.Raw)
		}
		body = append(body, ',')
	}
	body[len(body)-1] = '}'
	return body, nil
}

func lowerHex(name, value string, size int) ([]byte, error) {
	decoded, err := hex.DecodeString(value)
	if err != nil || len(decoded) != size || value != strings.ToLower(value) {
		return nil, fmt.Errorf("%s must be %d lower-case hex digits", name, 2*size)
	}
	return decoded, nil
}

// timestampLayouts holds the ISO 8601 spellings with a zone, the usual one first.
var timestampLayouts = func() (layouts []string) {
	for _, date := range []string{"2006-01-02T", "2006-01-02 ", "2006-01-02t", "20060102T", "20060102 "} {
		for _, clock := range []string{"15:04:05", "150405", "15:04", "1504", "15"} {
			for _, zone := range []string{"Z07:00", "Z0700", "Z07"} {
				layouts = append(layouts, date+clock+zone)
			}
		}
	}
	return layouts
}()

func parseTimestamp(spelling string) (time.Time, error) {
	for _, layout := range timestampLayouts {
		if at, err := time.Parse(layout, spelling); err == nil {
			return at.UTC(), nil
		}
	}
	return time.Time{}, errors.New("timestamp must be ISO 8601 with a time zone, such as 2026-09-01T21:39:37Z")
}
