package trust

import (
	"crypto"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	"github.com/indoubt/indoubt/adapters/rekor/record"
)

// Identity is what a trusted root says of a log, and what a job freezes.
type Identity struct {
	ID           []byte    `json:"id"`
	CheckpointID []byte    `json:"checkpoint_id,omitempty"`
	Key          []byte    `json:"key"`   // DER
	Names        []string  `json:"names"` // those under which it may sign checkpoints
	Start        time.Time `json:"start,omitzero"`
	End          time.Time `json:"end,omitzero"`
}

// Log is a log whose signatures can be checked.
type Log struct {
	Identity
	key          crypto.PublicKey // nil if Key cannot be read
	nameRequired bool             // even of a v1 checkpoint
}

// NewLog reads the identity's key. Usable reports any fault in it.
func NewLog(identity Identity) *Log {
	log := &Log{Identity: identity}
	if key, err := x509.ParsePKIXPublicKey(identity.Key); err == nil {
		log.key = key
	}
	return log
}

// Usable says why nothing can be verified with this log's key, if that is so.
func (l *Log) Usable() error {
	switch {
	case l.key == nil:
		return fmt.Errorf("the trusted key of log %s is not a public key in DER", shortID(l.ID))
	case l.Start.IsZero():
		return fmt.Errorf("the trusted key of log %s has no validFor.start", shortID(l.ID))
	}
	return nil
}

// Version is the Rekor version that the key suggests: v2 logs sign with Ed25519 unless told otherwise.
func (l *Log) Version() int {
	if _, ok := l.key.(ed25519.PublicKey); ok {
		return 2
	}
	return 1
}

// keyID derives the ID that a log of that version and name has under this key.
func (l *Log) keyID(version int, name string) []byte {
	material := l.Key
	if key, ok := l.key.(ed25519.PublicKey); ok && version == 2 {
		material = slices.Concat([]byte(name+"\n\x01"), key)
	}
	id := sha256.Sum256(material)
	return id[:]
}

func (l *Log) String() string {
	if len(l.Names) == 0 {
		return "log " + shortID(l.ID)
	}
	return fmt.Sprintf("%s (log %s)", l.Names[0], shortID(l.ID))
}

// Promised reports whether set is this log's signed entry timestamp for the entry.
func (l *Log) Promised(body []byte, integratedTime, globalIndex int64, set []byte) bool {
	// These fields, in this order, are the RFC 8785 form.
	message := append(make([]byte, 0, base64.StdEncoding.EncodedLen(len(body))+200), `{"body":"`...)
	message = base64.StdEncoding.AppendEncode(message, body)
	message = fmt.Appendf(message, `","integratedTime":%d,"logID":"%x","logIndex":%d}`, integratedTime, l.ID, globalIndex)
	return record.Signs(l.key, message, set)
}
