package dkg

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	standin "github.com/indoubt/indoubt/adapters/sandbox/dkg"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
)

func FuzzList(f *testing.F) {
	for _, j := range []standin.Job{
		{Hash: [32]byte{1}}, {Hash: [32]byte{2}, Inherited: true, Legacy: true, Update: true}, {Status: "finalized", Name: "\u202e\x1b"},
		{Failure: "publish_intent_stale", Message: "numbered 2, next publishable version is 4"},
	} {
		f.Add([]byte(`{"jobs":[` + string(j.Record()) + `],"nextCursor":null}`))
	}
	f.Add([]byte(`{"jobs":[null,{"jobId":"a","status":"failed","timestamps":{"acceptedAt":1e300}}]}`))
	q, err := Open("publisher", Config{URL: "https://node.example", Hub: standin.Hub.Hex()}, nil, nil)
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, page []byte) {
		_, _ = readPage(bytes.NewReader(page), func(raw []byte) error {
			r := parseRecord(raw)
			j := q.whole(r, nil)
			if _, err := json.Marshal(j); err != nil || !json.Valid(archive(raw)) || !isJobID(string(j.ID)) {
				t.Fatalf("the job cannot be exported or named: %v", err)
			}
			shown := j.Label + j.Tenant + j.Error + j.SourceState + j.Cause()
			for _, s := range append(j.Sections, job.Section{Fields: j.Fields}) {
				for _, field := range s.Fields {
					shown += field.Value
				}
				for _, step := range s.Steps {
					shown += step.Command
				}
			}
			if strings.ContainsFunc(shown, text.Unsafe) {
				t.Fatalf("unsafe text: %q", shown)
			}
			if r.isHeld() && (q.Offer(job.Requeue, &j).Refusal == "" || q.Offer(job.Purge, &j).Refusal == "") {
				t.Fatal("a held job can be requeued or purged")
			}
			return nil
		})
	})
}
