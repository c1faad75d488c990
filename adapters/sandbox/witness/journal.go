package witness

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	_ "modernc.org/sqlite" // the journal's driver
)

// Policy is a journal row's trust policy.
type Policy struct {
	WitnessBase string `json:"witness_base"`
	LogID       string `json:"expected_log_id"`
	RegistryKey string `json:"registry_key"`
	WitnessKey  string `json:"witness_key"`
}

// Text returns the policy as a journal stores it.
func (p Policy) Text() string {
	return fmt.Sprintf(`{"expected_log_id": %s, "registry_key": %s, "witness_base": %s, "witness_key": %s}`,
		dumps(p.LogID), dumps(p.RegistryKey), dumps(p.WitnessBase), dumps(p.WitnessKey))
}

// Journal writes a TRACE submission journal as the registry's own worker does.
type Journal struct {
	Path string
	// EvidenceRoot holds a directory for each claimed row.
	EvidenceRoot string
	// DB is for whatever else a test wants to do to the journal.
	DB *sql.DB
}

// CreateJournal makes a journal file, with a folder named evidence beside it.
func CreateJournal(path string) (*Journal, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	uri := url.URL{Scheme: "file", Path: path, RawQuery: "_busy_timeout=30000&_synchronous=FULL&_txlock=immediate"}
	db, err := sql.Open("sqlite", uri.String())
	if err != nil {
		return nil, err
	}
	if _, err := db.Exec(`CREATE TABLE IF NOT EXISTS submissions (
		id TEXT PRIMARY KEY, checkpoint BLOB NOT NULL, policy TEXT NOT NULL,
		state TEXT NOT NULL CHECK(state IN ('pending','inflight','verified','unknown')),
		evidence TEXT, error TEXT)`); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &Journal{Path: path, EvidenceRoot: filepath.Join(filepath.Dir(path), "evidence"), DB: db}, nil
}

// Close releases the file.
func (j *Journal) Close() error { return j.DB.Close() }

// JournalID returns the id of the row for these bytes and this policy text.
func JournalID(checkpoint []byte, policy string) string {
	sum := sha256.Sum256(slices.Concat(checkpoint, []byte{0}, []byte(policy)))
	return hex.EncodeToString(sum[:])
}

// Enqueue adds a pending row, unless it exists, and returns its id. It validates nothing.
func (j *Journal) Enqueue(checkpoint []byte, policy Policy) (string, error) {
	return j.EnqueueText(checkpoint, policy.Text())
}

// EnqueueText is Enqueue for any policy text.
func (j *Journal) EnqueueText(checkpoint []byte, policy string) (string, error) {
	id := JournalID(checkpoint, policy)
	_, err := j.DB.Exec(`INSERT OR IGNORE INTO submissions VALUES (?, ?, ?, 'pending', NULL, NULL)`, id, checkpoint, policy)
	return id, err
}

// Claim marks a pending row inflight, and makes its evidence directory. A worker that stops here was killed.
func (j *Journal) Claim(id string) error {
	tx, err := j.DB.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	directory := filepath.Join(j.EvidenceRoot, id)
	claim := `UPDATE submissions SET state = 'inflight', evidence = ? WHERE id = ? AND state = 'pending' RETURNING id`
	if err := tx.QueryRow(claim, directory, id).Scan(&id); err != nil {
		return fmt.Errorf("row %s is not pending: %w", id, err)
	}
	if err := cmp.Or(os.MkdirAll(j.EvidenceRoot, 0o755), os.Mkdir(directory, 0o755)); err != nil {
		return err
	}
	return tx.Commit()
}

// Complete ends a row as verified or, given a failure, as unknown. Like the real worker, it ignores the row's state.
func (j *Journal) Complete(id, failure string) error {
	_, err := j.DB.Exec(`UPDATE submissions SET state = iif(?1 = '', 'verified', 'unknown'), error = nullif(?1, '') WHERE id = ?2`, failure, id)
	return err
}

// Submit claims a row, captures its receipt and completes it.
func (j *Journal) Submit(ctx context.Context, id string) error {
	if err := j.Claim(id); err != nil {
		return err
	}
	failure, err := j.Capture(ctx, id)
	if err != nil {
		return err
	}
	return j.Complete(id, failure)
}

// State returns a row's state.
func (j *Journal) State(id string) (state string, err error) {
	err = j.DB.QueryRow(`SELECT state FROM submissions WHERE id = ?`, id).Scan(&state)
	return state, err
}
