package store

import (
	"reflect"
	"testing"

	"github.com/indoubt/indoubt/core/job"
)

func FuzzDecodeRecord(f *testing.F) {
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, 0x0f})
	f.Add(encode(nil, bodyLayout, &job.Record{
		State: job.Held, Blocker: job.Blockers.New(job.CodeLeaseExpired), Verdict: &job.Verdict{Locators: job.Fields{{Name: "tx", Value: "0x1"}}},
		Subject: job.Subject{Pins: job.Pins{"key": "k"}, Attempts: []job.Attempt{{Claims: map[string]string{"size": "1"}}}},
	}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second job.Record
		if !decode(string(data), bodyLayout, &first) {
			return
		}
		again := encode(nil, bodyLayout, &first)
		if !decode(string(again), bodyLayout, &second) || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v was read back as %+v", first, second)
		}
		if decode(string(again[:len(again)-1]), bodyLayout, new(job.Record)) {
			t.Error("a record that was cut short was read")
		}
	})
}
