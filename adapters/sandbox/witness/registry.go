package witness

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"
	"unicode/utf16"
)

// Registry issues the signed checkpoints of one growing log.
type Registry struct {
	LogID string
	key   ed25519.PrivateKey

	mu       sync.Mutex
	size     int
	lastRoot string
}

// NewRegistry returns a registry with a fresh key.
func NewRegistry(logID string) *Registry { return &Registry{LogID: logID, key: newKey()} }

// Key returns the registry's public key in hex.
func (r *Registry) Key() string { return publicHex(r.key) }

// Next returns the log's next checkpoint, stamped now.
func (r *Registry) Next() []byte { return r.NextAt(time.Now()) }

// NextAt is Next with a chosen timestamp.
func (r *Registry) NextAt(at time.Time) []byte {
	return r.NextWith(func(fields map[string]any) { fields["timestamp"] = at.UTC().Format(time.RFC3339) })
}

// NextWith is Next with the fields edited before they are signed.
func (r *Registry) NextWith(edit func(fields map[string]any)) []byte {
	r.mu.Lock()
	root := sha256.Sum256(fmt.Appendf(nil, "%s %d", r.lastRoot, r.size))
	fields := map[string]any{
		"v": 1, "kind": "mmr_checkpoint", "log_id": r.LogID, "key_id": r.Key(), "timestamp": time.Now().UTC().Format(time.RFC3339),
		"mmr_size": r.size + 1, "root": hex.EncodeToString(root[:]), "prev_size": r.size, "prev_root": r.lastRoot,
	}
	r.size, r.lastRoot = r.size+1, hex.EncodeToString(root[:])
	r.mu.Unlock()
	edit(fields)
	fields["signature"] = hex.EncodeToString(ed25519.Sign(r.key, []byte(signingDigest(fields))))
	return []byte(dumps(fields))
}

var signedFields = []string{"v", "kind", "log_id", "mmr_size", "root", "prev_size", "prev_root", "key_id", "timestamp"}

func signingDigest(fields map[string]any) string {
	signed := map[string]any{}
	for _, name := range signedFields {
		signed[name] = fields[name]
	}
	digest := sha256.Sum256([]byte(dumps(signed)))
	return hex.EncodeToString(digest[:])
}

// Digest returns a checkpoint's signing digest in hex.
func Digest(checkpoint []byte) string {
	fields, _ := decodeFields(checkpoint)
	return signingDigest(fields)
}

func decodeFields(checkpoint []byte) (fields map[string]any, err error) {
	decoder := json.NewDecoder(strings.NewReader(strings.TrimPrefix(string(checkpoint), "\ufeff")))
	decoder.UseNumber()
	err = decoder.Decode(&fields)
	return fields, err
}

// dumps writes sorted, compact JSON in ASCII.
func dumps(value any) string {
	var plain, ascii strings.Builder
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	for _, unit := range utf16.Encode([]rune(strings.TrimSpace(plain.String()))) {
		if unit < 0x7f {
			ascii.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&ascii, `\u%04x`, unit)
		}
	}
	return ascii.String()
}

func newKey() ed25519.PrivateKey {
	_, key, _ := ed25519.GenerateKey(nil) // the system's source of randomness does not fail
	return key
}

func publicHex(key ed25519.PrivateKey) string {
	return hex.EncodeToString(key.Public().(ed25519.PublicKey))
}
