package trace

import (
	"bytes"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/indoubt/indoubt/adapters/witness"
)

// The journal's own states.
const (
	statePending  = "pending"
	stateInflight = "inflight"
	stateVerified = "verified"
	stateUnknown  = "unknown"
)

// maxValue is the most bytes read from one column. A longer value is cut, and so fails to parse.
const maxValue = 1 << 20

// selectRows reads every column as bytes, whatever was stored in it.
var selectRows = func() string {
	query := "SELECT rowid"
	for _, column := range []string{"id", "checkpoint", "policy", "state", "evidence", "error"} {
		query += fmt.Sprintf(", iif(octet_length(%[1]s) > %[2]d, substr(CAST(%[1]s AS BLOB), 1, %[2]d), %[1]s)", column, maxValue)
	}
	return query + " FROM submissions "
}()

// row is a submission as the journal holds it. Nothing in it is known to be valid.
type row struct {
	rowid      int64
	id         sql.NullString
	checkpoint []byte
	policy     sql.NullString
	state      sql.NullString
	evidence   sql.NullString
	failure    sql.NullString
}

func scanRow(from interface{ Scan(...any) error }) (r row, err error) {
	err = from.Scan(&r.rowid, &r.id, &r.checkpoint, &r.policy, &r.state, &r.evidence, &r.failure)
	return r, err
}

// rows holds the journal's lock only while it copies a block of rows out.
func (c connection) rows(ctx context.Context, where string, args ...any) ([]row, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// A block is quick, and a query that can be cancelled pays for that on every row.
	found, err := c.QueryContext(context.WithoutCancel(ctx), selectRows+where, args...)
	if err != nil {
		return nil, err
	}
	defer found.Close()
	var rows []row
	for found.Next() {
		r, err := scanRow(found)
		if err != nil {
			return nil, err
		}
		rows = append(rows, r)
	}
	return rows, found.Err()
}

// version is a digest of the whole row.
type version [16]byte

func (r *row) version() version {
	encoded := make([]byte, 0, 1280)
	encoded = append(binary.AppendUvarint(encoded, uint64(len(r.checkpoint))), r.checkpoint...)
	for _, column := range []sql.NullString{r.id, r.policy, r.state, r.evidence, r.failure} {
		length := int64(-1)
		if column.Valid {
			length = int64(len(column.String))
		}
		encoded = append(binary.AppendVarint(encoded, length), column.String...)
	}
	sum := sha256.Sum256(encoded)
	return version(sum[:len(version{})])
}

func (v version) String() string { return hex.EncodeToString(v[:]) }

// edited reports whether the id is a hash, and not that of the row's bytes and policy.
// An id of another form says nothing about them.
func (r *row) edited() bool {
	id, err := hex.DecodeString(r.id.String)
	if err != nil || len(id) != sha256.Size {
		return false
	}
	h := sha256.New()
	h.Write(r.checkpoint)
	h.Write([]byte("\x00" + r.policy.String))
	return !bytes.Equal(h.Sum(nil), id)
}

// policy is where a row goes, and what its receipt must verify against.
type policy struct {
	witness.Policy
	url string
}

func parsePolicy(policyText string) (policy, error) {
	var fields map[string]any
	if json.Unmarshal([]byte(policyText), &fields) != nil {
		return policy{}, errors.New("the policy is not a JSON object")
	}
	text := func(name string) string {
		value, _ := fields[name].(string)
		return value
	}
	p := policy{witness.Policy{LogID: text("expected_log_id"), RegistryKey: text("registry_key"), WitnessKey: text("witness_key")}, text("witness_base")}
	if p.url == "" {
		return policy{}, errors.New("the policy has no witness_base")
	}
	return p, nil
}
