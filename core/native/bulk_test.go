package native_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/store"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
)

// spelledOut freezes a payload of the form key/content/owns.
type spelledOut struct{}

func (spelledOut) Freeze(s job.Submission) (job.Subject, error) {
	parts := strings.Split(string(s.Payload), "/")
	return job.Subject{Key: parts[0], Content: parts[1], Owns: parts[2], Payload: s.Payload}, nil
}

// A short batch would overtake the long one before it, if the two were stored at once.
func TestFirstOfTwoRivalsWinsAcrossBatches(t *testing.T) {
	const batch = 5000
	for name, rivals := range map[string][2]string{"key": {"k/first/", "k/second/"}, "owner": {"a//asset", "b//asset"}} {
		t.Run(name, func(t *testing.T) {
			items := make([]native.Item, batch+1)
			for i := range items {
				items[i].Payload = []byte(strconv.Itoa(i) + "//")
			}
			items[batch-1].Payload, items[batch].Payload = []byte(rivals[0]), []byte(rivals[1])
			target := &port.Target{Name: "log", Freezer: spelledOut{}}
			db := adaptertest.OpenStore(t, store.Options{DSN: adaptertest.Postgres(t)})

			receipts := native.New(db, port.Targets{All: []*port.Target{target}}, job.NativeQueue).Enqueue(t.Context(), target, items)
			for i, receipt := range receipts[:batch] {
				if !receipt.Created {
					t.Fatalf("item %d: %+v", i, receipt)
				}
			}
			if last := receipts[batch]; !errors.Is(last.Err, native.ErrConflict) || last.ID != receipts[batch-1].ID {
				t.Errorf("the later rival: %+v", last)
			}
		})
	}
}
