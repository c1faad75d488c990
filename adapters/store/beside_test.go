package store_test

import (
	"errors"
	"math"
	"reflect"
	"testing"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

// fill gives every field of a value something other than zero, so that a field which the store forgets is missed.
func fill(v reflect.Value, next *int) {
	*next++
	switch v.Kind() {
	case reflect.String:
		v.SetString(string(rune('À' + *next)))
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int64:
		v.SetInt(int64(*next))
	case reflect.Uint8, reflect.Uint64:
		v.SetUint(uint64(*next % 256))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), next)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(v.Index(0), next)
		fill(v.Index(1), next)
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(key, next)
		fill(value, next)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	default:
		if v.Type() == reflect.TypeFor[time.Time]() {
			v.Set(reflect.ValueOf(epoch.Add(time.Duration(*next) * time.Millisecond)))
			return
		}
		for _, field := range v.Fields() {
			fill(field, next)
		}
	}
}

func filled[T any]() (value T) {
	fill(reflect.ValueOf(&value).Elem(), new(int))
	return value
}

func TestEveryFieldIsKept(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		s := open()
		r, e, m := filled[job.Record](), filled[job.Evidence](), filled[job.Mark]()
		r.Version, r.Verdict, m.Version = 1, r.Verdict.Brief(), 0
		r.Subject.Payload = append(make([]byte, 3<<20), 0xff, '\r', '\n')
		commit(t, s, port.Batch{Inserts: []job.Record{r}, Evidence: []job.Evidence{e}, Marks: []job.Mark{m}})

		got := load(t, s, r.Ref())
		same(t, "payload", string(got.Subject.Payload), string(r.Subject.Payload))
		got.Subject.Payload, r.Subject.Payload, m.Version = nil, nil, 1
		same(t, "record", got, r)
		same(t, "evidence", must(s.Evidence(t.Context(), e.Queue, []job.ID{e.Job}))(t)[e.Job], []job.Evidence{e})
		same(t, "mark", must(s.Marks(t.Context(), m.Queue))(t)[m.ID], m)
	})
}

func TestEvidenceIsKeptOnceOldestFirst(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		s := open()
		answer, look, early := observed("j", job.FromSend, "a", epoch), observed("j", job.FromTarget, "b", epoch), observed("j", job.FromSource, "", epoch.Add(-time.Hour))
		elsewhere := observed("j", job.FromTarget, "c", epoch)
		elsewhere.Queue = "attestor"
		commit(t, s, port.Batch{Evidence: []job.Evidence{answer, look, look, elsewhere}})
		commit(t, s, port.Batch{Evidence: []job.Evidence{observed("j", job.FromSend, "a", s.Now()), observed("j", job.FromTarget, "b", s.Now()), early}})
		same(t, "evidence", must(s.Evidence(t.Context(), job.NativeQueue, []job.ID{"j", "none", "j"}))(t),
			map[job.ID][]job.Evidence{"j": {early, answer, look}})
	})
}

func TestHeadsWithRivalRootsConflict(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		s := open()
		head := func(tree string, size uint64, root string) job.Head {
			return job.Head{Tree: tree, Size: size, Root: root}
		}
		conflicts := func(heads ...job.Head) []job.Head { return must(s.Heads(t.Context(), heads))(t) }
		first, rival := head("log", math.MaxUint64, "aa"), head("log", math.MaxUint64, "bb")
		same(t, "distinct", conflicts(first, first, head("log", 1, "bb"), head("other", math.MaxUint64, "bb")), nil)
		same(t, "rival", conflicts(rival), []job.Head{first, rival})
		same(t, "remembered", conflicts(first), []job.Head{first, rival})
		same(t, "another size", conflicts(head("log", 1, "bb")), nil)
		same(t, "in one call", len(conflicts(head("log", 2, "aa"), head("log", 2, "bb"))), 2)
	})
}

func TestDocsAreVersioned(t *testing.T) {
	doc := func(key string, version int64, body []byte) port.Doc {
		return port.Doc{Kind: "tile", Key: key, Version: version, Body: body}
	}
	x, y := []byte("x"), []byte("y")
	steps := []struct {
		name   string
		writes []port.Doc
		stale  bool
		after  port.Doc
	}{
		{"absent stays absent", []port.Doc{doc("k", 0, nil)}, false, doc("k", 0, nil)},
		{"update of an absent one", []port.Doc{doc("k", 1, x)}, true, doc("k", 0, nil)},
		{"create", []port.Doc{doc("k", 0, x)}, false, doc("k", 1, x)},
		{"create again", []port.Doc{doc("k", 0, y)}, true, doc("k", 1, x)},
		{"update", []port.Doc{doc("k", 1, y)}, false, doc("k", 2, y)},
		{"one version twice", []port.Doc{doc("k", 2, x), doc("k", 2, x)}, true, doc("k", 2, y)},
		{"any version twice", []port.Doc{doc("k", port.AnyVersion, y), doc("k", port.AnyVersion, x)}, false, doc("k", 4, x)},
		{"stale delete", []port.Doc{doc("k", 3, nil)}, true, doc("k", 4, x)},
		{"delete", []port.Doc{doc("k", 4, nil)}, false, doc("k", 0, nil)},
		{"empty is not absent", []port.Doc{doc("k", port.AnyVersion, []byte{})}, false, doc("k", 1, []byte{})},
	}
	onBoth(t, func(t *testing.T, open opener) {
		s := open()
		for _, step := range steps {
			if _, err := s.Commit(t.Context(), port.Batch{Docs: step.writes}); errors.Is(err, port.ErrStale) != step.stale || err != nil && !step.stale {
				t.Fatalf("%s: %v", step.name, err)
			}
			if got := must(s.Docs(t.Context(), "tile", "other", "k"))(t); !reflect.DeepEqual(got, []port.Doc{doc("other", 0, nil), step.after}) {
				t.Fatalf("%s: read %+v", step.name, got)
			}
		}
	})
}

func TestListDocsTakesAPrefixAsBytes(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		s := open()
		docs := []port.Doc{{Kind: "other", Key: "a/0", Body: []byte("x")}}
		for _, key := range []string{"b", "a/\xff", "a/2", "a0", "A/1", "a/10", "\xff\xff", "%"} {
			docs = append(docs, port.Doc{Kind: "pause", Key: key, Body: []byte(key)})
		}
		commit(t, s, port.Batch{Docs: docs})
		for prefix, want := range map[string][]string{
			"": {"%", "A/1", "a/10", "a/2", "a/\xff", "a0", "b", "\xff\xff"}, "a/": {"a/10", "a/2", "a/\xff"},
			"%": {"%"}, "a/\xff": {"a/\xff"}, "\xff": {"\xff\xff"}, "c": nil,
		} {
			var keys []string
			for _, doc := range must(s.ListDocs(t.Context(), "pause", prefix))(t) {
				keys = append(keys, doc.Key)
			}
			same(t, "keys after "+prefix, keys, want)
		}
	})
}

func TestMarksFollowOtherProcesses(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		s, other := open(), open()
		marks := func() map[job.ID]job.Mark { return must(s.Marks(t.Context(), "attestor"))(t) }
		same(t, "at first", marks(), nil)
		mark := job.Mark{Queue: "attestor", ID: "7"}
		commit(t, other, port.Batch{Marks: []job.Mark{mark, {Queue: "attestor", ID: "8"}}})
		before := marks()
		commit(t, other, port.Batch{Marks: []job.Mark{{Queue: "registry", ID: "7"}}})
		if reflect.ValueOf(marks()).Pointer() != reflect.ValueOf(before).Pointer() {
			t.Error("an unchanged queue's marks came in a new map")
		}

		same(t, "stale", must(other.Commit(t.Context(), port.Batch{Marks: []job.Mark{mark}}))(t), []job.Ref{{Queue: "attestor", ID: "7"}})
		mark.Version, mark.Abandoned = 1, true
		commit(t, other, port.Batch{Marks: []job.Mark{mark}})
		mark.Version = 2
		same(t, "changed", marks(), map[job.ID]job.Mark{"7": mark, "8": before["8"]})
		same(t, "the map given out before", before["7"].Abandoned, false)
	})
}

func TestAuditPages(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		s, odd := open(), job.Ref{Queue: "native", ID: "odd"}
		for n := 1; n <= 6; n++ {
			refs := []job.Ref{{Queue: "attestor", ID: "odd"}}
			if n%2 == 1 {
				refs = append(refs, odd, odd)
			}
			must(s.AppendAudit(t.Context(), job.AuditEntry{At: epoch, Jobs: refs, Body: []byte("{ }")}))(t)
		}
		for q, want := range map[port.AuditQuery][]int64{
			{Limit: 2}:                              {1, 2},
			{After: 4, Limit: 9}:                    {5, 6},
			{NewestFirst: true, Limit: 2}:           {6, 5},
			{NewestFirst: true, After: 3, Limit: 9}: {2, 1},
			{Job: odd, After: 1}:                    {3, 5},
			{Job: odd, NewestFirst: true, Limit: 2}: {5, 3},
		} {
			var seqs []int64
			for _, e := range must(s.Audit(t.Context(), q))(t) {
				seqs = append(seqs, e.Seq)
			}
			same(t, "page", seqs, want)
		}
	})
}
