package stella

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"
)

// Worker drains the table into a Rekor v1. Like Stella's, it takes any
// failure to mean "not submitted", which is how dead letters come to have landed.
type Worker struct {
	Table    *Table
	URL      string
	Verifier []byte        // PEM
	Batch    int           // rows a pass; 10 by default
	Backoff  time.Duration // before the first retry, doubling up to a minute; zero retries at once
	Timeout  time.Duration // for one submission; 15 seconds by default
}

// Run makes passes until ctx ends, pausing after each that is idle or fails.
func (w *Worker) Run(ctx context.Context, pause time.Duration) {
	for ctx.Err() == nil {
		if n, err := w.Pass(ctx); n > 0 && err == nil {
			continue
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// Pass submits one batch of due rows, and returns how many it took.
func (w *Worker) Pass(ctx context.Context) (int, error) {
	rows, _ := w.Table.Pool.Query(ctx, `
		UPDATE `+Name+` SET status = 'submitting' WHERE id = ANY(ARRAY(
			SELECT id FROM `+Name+` WHERE status IN ('pending', 'retrying') AND next_retry_at <= now()
			ORDER BY next_retry_at LIMIT $1 FOR UPDATE SKIP LOCKED))
		RETURNING id::text, dsse_payload`, cmp.Or(w.Batch, 10))
	taken, err := pgx.CollectRows(rows, pgx.RowToStructByPos[struct {
		ID       string
		Envelope []byte
	}])
	if err != nil {
		return 0, err
	}
	for _, row := range taken {
		if entryID, index, failure := w.submit(ctx, row.Envelope); failure == nil {
			_, err = w.Table.Pool.Exec(ctx, `UPDATE `+Name+`
				SET status = 'submitted', rekor_uuid = $2, rekor_index = $3, last_error = NULL WHERE id = $1`, row.ID, entryID, index)
		} else {
			_, err = w.Table.Pool.Exec(ctx, `UPDATE `+Name+`
				SET status = CASE WHEN attempt_count + 1 < max_attempts THEN 'retrying' ELSE 'dead_letter' END,
				    attempt_count = attempt_count + 1, last_error = $2,
				    next_retry_at = now() + least($3::float8 * 2 ^ attempt_count, 60) * interval '1 second'
				WHERE id = $1`, row.ID, failure.Error(), w.Backoff.Seconds())
		}
		if err != nil {
			return 0, err
		}
	}
	return len(taken), nil
}

func (w *Worker) submit(ctx context.Context, envelope []byte) (entryID string, index int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(w.Timeout, 15*time.Second))
	defer cancel()
	body, err := json.Marshal(map[string]any{
		"apiVersion": "0.0.1", "kind": "dsse",
		"spec": map[string]any{"proposedContent": map[string]any{"envelope": string(envelope), "verifiers": [][]byte{w.Verifier}}},
	})
	if err != nil {
		return "", 0, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.URL+"/api/v1/log/entries", bytes.NewReader(body))
	if err != nil {
		return "", 0, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", 0, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return "", 0, err
	}
	var entries map[string]struct{ LogIndex int64 }
	if response.StatusCode == http.StatusCreated && json.Unmarshal(answer, &entries) == nil {
		for entryID, entry := range entries {
			return entryID, entry.LogIndex, nil
		}
	}
	return "", 0, fmt.Errorf("submission failed with %s", response.Status)
}
