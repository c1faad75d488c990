package job

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"
)

// Role bounds what an operator may do.
type Role string

// The roles. Any other value may only read.
const (
	Viewer   Role = "viewer"
	Operator Role = "operator" // routine actions
	Admin    Role = "admin"    // destructive ones too
)

// May reports whether the role allows actions of that tier.
func (r Role) May(t Tier) bool { return r == Admin || r == Operator && t == Routine }

// Actor is who is acting.
type Actor struct {
	Name        string `json:"name"`
	Fingerprint string `json:"fingerprint,omitempty"` // of the SSH key; empty for a local user
	Role        Role   `json:"role"`
}

// AuditEntry is one link of the audit trail. A store keeps Body byte for byte.
type AuditEntry struct {
	Seq  int64 // from 1, without gaps
	At   time.Time
	Jobs []Ref  // indexes the entry; given to Append, and not read back
	Body []byte // JSON, written and read by package action
	Hash string
}

// Link numbers the entry and chains it to the one before, which is the zero entry at the start.
func (e *AuditEntry) Link(before *AuditEntry) {
	e.Seq = before.Seq + 1
	h := sha256.New()
	fmt.Fprintf(h, "%s\n%d\n%d\n", before.Hash, e.Seq, e.At.UnixMilli())
	h.Write(e.Body)
	e.Hash = hex.EncodeToString(h.Sum(nil))
}
