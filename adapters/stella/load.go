package stella

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/text"
)

const (
	// maxPayload is the largest dsse_payload that is read, in bytes.
	maxPayload = 16 << 20
	targetKind = "rekor"
)

// Load reads whole rows.
func (q *Queue) Load(ctx context.Context, ids []job.ID) []port.Result[job.Job] {
	ctx, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	marks, err := q.prepare(ctx)
	if err != nil {
		return port.Fail[job.Job](len(ids), err)
	}
	keys := make([][16]byte, 0, len(ids))
	for _, id := range ids {
		if key, ok := parseID(id); ok {
			keys = append(keys, key)
		}
	}
	var (
		s       = &statement{q: q}
		r       row
		size    int
		payload []byte
		found   = make(map[job.ID]job.Job, len(ids))
	)
	sql := fmt.Sprintf(`SELECT %s, octet_length(dsse_payload), CASE WHEN octet_length(dsse_payload) <= %d THEN dsse_payload END
		FROM %s WHERE id = ANY(%s)`, q.columns(), maxPayload, table, s.arg(keys, "uuid[]"))
	err = s.each(ctx, sql, append(r.fields(), &size, &payload), func() {
		j := q.wholeJob(&r, size, payload)
		marks.merge(&j)
		found[j.ID] = j
	})
	if err != nil {
		return port.Fail[job.Job](len(ids), err)
	}
	results := port.Fail[job.Job](len(ids), port.ErrNotFound)
	for i, id := range ids {
		if j, ok := found[id]; ok {
			results[i] = port.Result[job.Job]{Value: j}
		}
	}
	return results
}

// wholeJob leaves a row whose payload is past the limit with no subject and no raw record.
func (q *Queue) wholeJob(r *row, size int, payload []byte) job.Job {
	j := q.job(r)
	j.Timeline = []job.Event{{At: j.Created, Title: "enqueued by Stella"}}
	if r.status != statusPending || j.Updated.After(j.Created) {
		title := fmt.Sprintf("%s, after %d of %d attempts", r.status, r.attempts, r.maxAttempts)
		j.Timeline = append(j.Timeline, job.Event{At: j.Updated, Title: title, Detail: j.Error})
	}
	section := job.Section{Title: "Payload", Fields: job.Fields{}.With("size", humanize.IBytes(uint64(size)))}
	if size > maxPayload {
		section.Warnings = []string{"It is past the limit of " + humanize.IBytes(maxPayload) + ", so it is neither checked nor archived."}
		j.Sections = []job.Section{section}
		return j
	}
	j.Sections, j.Subject, j.Raw = []job.Section{describe(section, payload)}, q.subject(r, payload), rawRecord(r, &j, payload)
	return j
}

// describe says what the payload appears to be. Whether it is sound is for the prover to say.
func describe(section job.Section, payload []byte) job.Section {
	var envelope struct {
		PayloadType string     `json:"payloadType"`
		Signatures  []struct{} `json:"signatures"`
	}
	plain, err := text.Decode(payload)
	if err != nil || json.Unmarshal(plain, &envelope) != nil || len(envelope.Signatures) == 0 {
		section.Warnings = []string{"dsse_payload is not a signed DSSE envelope, so no log entry can be tied to this row."}
		return section
	}
	section.Fields = section.Fields.With("type", text.Cut(text.Line(envelope.PayloadType), 200)).With("signatures", fmt.Sprint(len(envelope.Signatures)))
	return section
}

func (q *Queue) subject(r *row, payload []byte) *job.Subject {
	s := &job.Subject{Kind: targetKind, Target: q.targets[r.backend], Payload: payload, Claims: map[string]string{}}
	for name, value := range map[string]string{"uuid": r.uuid, "index": r.indexText(), "bundle": r.bundle} {
		if value != "" {
			s.Claims[name] = value
		}
	}
	if q.verifier != "" {
		s.Params = map[string]string{"verifier": q.verifier}
	}
	return s
}

// rawRecord holds every column under its own name, which is enough to put the row back.
func rawRecord(r *row, j *job.Job, payload []byte) json.RawMessage {
	raw, _ := json.Marshal(struct { // moment keeps times in range, and nothing else here can fail
		ID          job.ID      `json:"id"`
		Tenant      string      `json:"tenant_id"`
		Bundle      string      `json:"bundle_sha256"`
		Payload     []byte      `json:"dsse_payload"`
		Backend     string      `json:"backend"`
		Status      string      `json:"status"`
		Attempts    int         `json:"attempt_count"`
		MaxAttempts int         `json:"max_attempts"`
		Due         time.Time   `json:"next_retry_at"`
		Created     time.Time   `json:"created_at"`
		Updated     time.Time   `json:"updated_at"`
		UUID        string      `json:"rekor_uuid,omitempty"`
		Index       json.Number `json:"rekor_index,omitempty"`
		Error       string      `json:"last_error,omitempty"`
	}{
		j.ID, r.tenant, r.bundle, payload, r.backend, r.status, r.attempts, r.maxAttempts,
		moment(r.due), j.Created, j.Updated, r.uuid, json.Number(r.indexText()), j.Error,
	})
	return raw
}
