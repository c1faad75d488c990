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

func numbered(count int) []native.Item {
	items := make([]native.Item, count)
	for i := range items {
		items[i].Payload = []byte(strconv.Itoa(i) + "//")
	}
	return items
}

func TestLargeBatchIsAnsweredInOrder(t *testing.T) {
	target := &port.Target{Name: "log", Freezer: spelledOut{}}
	q := native.New(adaptertest.Store(t), port.Targets{All: []*port.Target{target}}, job.NativeQueue)
	var ids []job.ID
	for _, receipt := range q.Enqueue(t.Context(), target, numbered(601)) {
		ids = append(ids, receipt.ID)
	}
	var changes []job.Change
	for i, loaded := range q.Load(t.Context(), ids) {
		if loaded.Value.ID != ids[i] {
			t.Fatalf("job %d: %+v", i, loaded)
		}
		changes = append(changes, job.Change{Job: loaded.Value})
	}
	const overtaken = 400
	q.Apply(t.Context(), job.Op{Action: job.ClearJob}, changes[overtaken:overtaken+1])
	outcomes := q.Apply(t.Context(), job.Op{Action: job.Cancel}, changes)
	for i := range changes {
		if result := outcomes[i].Result; (result == job.Applied) == (i == overtaken) {
			t.Errorf("job %d: %s", i, result)
		}
	}
}

// A short batch would overtake the long one before it, if the two were stored at once.
func TestFirstOfTwoRivalsWinsAcrossBatches(t *testing.T) {
	const batch = 5000
	for name, rivals := range map[string][2]string{"key": {"k/first/", "k/second/"}, "owner": {"a//asset", "b//asset"}} {
		t.Run(name, func(t *testing.T) {
			items := numbered(batch + 1)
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
