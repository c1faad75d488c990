package trace

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/indoubt/indoubt/adapters/witness"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/text"
)

// Load reads whole rows from the file.
func (q *Queue) Load(ctx context.Context, ids []job.ID) []port.Result[job.Job] {
	marks, err := q.marks.Marks(ctx, q.name)
	if err != nil {
		return port.Fail[job.Job](len(ids), err)
	}
	results := make([]port.Result[job.Job], len(ids))
	err = q.journal.use(ctx, readOnly, func(conn connection) error {
		promoted, err := hasPromotions(ctx, conn)
		known := shapes{}
		for i := 0; i < len(ids) && err == nil; i++ {
			var r row
			if r, err = readRow(ctx, conn, ids[i]); errors.Is(err, port.ErrNotFound) {
				results[i].Err, err = err, nil
			} else if err == nil {
				results[i].Value = q.detail(&r, known.entry(&r), marks)
				if promoted {
					results[i].Value.Timeline, err = appendPromotions(ctx, conn, results[i].Value.Timeline, ids[i])
				}
			}
		}
		return err
	})
	if err != nil {
		return port.Fail[job.Job](len(ids), err)
	}
	return results
}

// querier is a connection or a transaction.
type querier interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

func readRow(ctx context.Context, from querier, id job.ID) (row, error) {
	where, key := "WHERE id IN (?1, CAST(?1 AS BLOB))", string(id)
	if rowid, ok := strings.CutPrefix(key, unnamed); ok {
		where, key = "WHERE rowid = ?", rowid
	}
	r, err := scanRow(from.QueryRowContext(ctx, selectRows+where, key))
	if errors.Is(err, sql.ErrNoRows) || err == nil && r.jobID() != id {
		return r, port.ErrNotFound
	}
	return r, err
}

// record is a row as it is archived.
type record struct {
	ID         string `json:"id"`
	Checkpoint []byte `json:"checkpoint"`
	Policy     string `json:"policy"`
	State      string `json:"state"`
	Evidence   string `json:"evidence,omitempty"`
	Error      string `json:"error,omitempty"`
}

func (q *Queue) detail(r *row, e entry, marks map[job.ID]job.Mark) job.Job {
	q.index.suspect(r.rowid)
	j := e.job(q.name)
	p, _ := parsePolicy(r.policy.String)
	if base, err := url.Parse(p.url); err == nil {
		text.SecretURL(base)
		// The endpoint goes into plans and the audit trail, and the journal's worker sends no credentials either.
		if base.User != nil || base.RawQuery != "" {
			base.User, base.RawQuery = nil, ""
			p.url = base.String()
		}
	}
	if provable(&j) {
		j.Subject = &job.Subject{Kind: witness.Kind, Endpoint: p.url, Key: j.Key, Payload: r.checkpoint, Pins: p.Pins()}
		if r.edited() {
			j.Subject.Pins = job.Pins{} // or an edit would be a way to new keys
		}
	}
	j.Raw, _ = json.Marshal(record{
		ID: r.id.String, Checkpoint: r.checkpoint, Policy: text.RedactSecrets(r.policy.String),
		State: r.state.String, Evidence: r.evidence.String, Error: j.Error,
	})

	identities := job.Fields{}.With("journal id", text.Safe(r.id.String))
	if j.Key != "" {
		identities = append(identities, witness.Identities(e.digest)...)
	}
	j.Sections = []job.Section{{Title: "Identities", Fields: identities}}
	if r.edited() {
		j.Sections[0].Warnings = []string{"The journal id is not the hash of the row's bytes and policy, so the row's own keys are not trusted."}
	}
	if p.url != "" {
		j.Sections = append(j.Sections, job.Section{Title: "Trust policy", Fields: append(job.Fields{}.With("witness", text.Safe(p.url)), pinFields(p.Pins())...)})
	}
	mark, marked := marks[j.ID]
	for n, pins := range mark.Repins {
		j.Sections = append(j.Sections, job.Section{Title: fmt.Sprintf("Repin %d", n+1), Fields: pinFields(pins)})
	}

	j.Timeline = []job.Event{{Title: "enqueued", Detail: "the journal keeps no times"}}
	if r.evidence.Valid {
		j.Timeline = append(j.Timeline, job.Event{Title: "claimed by a worker", Detail: "evidence in " + text.Cut(text.Line(r.evidence.String), text.MaxError)})
	}
	if j.SourceState == stateUnknown || j.SourceState == stateVerified {
		j.Timeline = append(j.Timeline, job.Event{Title: j.SourceState + " in the journal", Detail: j.Error})
	}
	if marked {
		mark.Merge(&j)
	}
	return j
}

// provable reports whether the row's bytes and policy can be read.
func provable(j *job.Job) bool {
	code := j.BlockerCode()
	return code != CodeBadCheckpoint && code != CodeBadPolicy
}

func pinFields(pins job.Pins) (fields job.Fields) {
	for _, name := range []string{witness.PinLogID, witness.PinRegistryKey, witness.PinWitnessKey, witness.PinIssuer} {
		fields = fields.With(name, text.Safe(pins[name]))
	}
	return fields
}
