package fault_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	"github.com/indoubt/indoubt/adapters/webclient"
)

// rig is a service that answers with its count of effects, to plain requests and JSON-RPC calls alike.
type rig struct {
	*fault.Proxy
	t       *testing.T
	effects atomic.Int64
}

func start(t *testing.T) *rig {
	r := &rig{t: t}
	var err error
	if r.Proxy, err = fault.Serve(r); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	return r
}

func (r *rig) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	calls := fault.Request{Body: body}.Calls()
	if calls == nil {
		fmt.Fprintf(w, "effect %d", r.effects.Add(1))
		return
	}
	for i, call := range calls {
		calls[i] = fault.Message{ID: call.ID, Result: fmt.Append(nil, r.effects.Add(1))}
	}
	_ = json.NewEncoder(w).Encode(calls)
}

func post(t *testing.T, url, body string) (webclient.Response, error) {
	client, err := webclient.New(url, webclient.Options{Timeout: 400 * time.Millisecond, MaxBody: 1024})
	if err != nil {
		t.Fatal(err)
	}
	return client.Do(t.Context(), webclient.Request{Method: http.MethodPost, Path: "/write", Body: []byte(body)})
}

func (r *rig) post(body string) (webclient.Response, error) { return post(r.t, r.URL(), body) }

// call sends a batch, and returns each reply as "id=result".
func (r *rig) call(ids ...int) (got []string) {
	var calls []string
	for _, id := range ids {
		calls = append(calls, fmt.Sprintf(`{"id":%d,"method":"count"}`, id))
	}
	answer, err := r.post("[" + strings.Join(calls, ",") + "]")
	var replies []fault.Message
	if err = errors.Join(err, json.Unmarshal(answer.Body, &replies)); err != nil {
		r.t.Fatal(err)
	}
	for _, reply := range replies {
		got = append(got, fmt.Sprintf("%s=%s", reply.ID, []byte(reply.Result)))
	}
	return got
}

func TestFaultsActOnceAndOnTheRightSideOfTheWrite(t *testing.T) {
	for name, c := range map[string]struct {
		fault   fault.Fault
		effects int64
		seen    string
	}{
		"drop before":  {fault.DropBefore(), 0, "connection closed"},
		"drop after":   {fault.DropAfter(), 1, "connection closed"},
		"black hole":   {fault.BlackHole(), 0, "timed out"},
		"silent after": {fault.After(fault.BlackHole()), 1, "timed out"},
		"delay":        {fault.Delay(time.Millisecond), 1, "200 effect 1"},
		"truncate":     {fault.Truncate(), 1, "cut short"},
		"oversize":     {fault.Oversize(1 << 20), 1, "larger than"},
		"throttle":     {fault.Throttle(time.Second), 0, "429"},
		"html after":   {fault.After(fault.HTML(502)), 1, "502 <!doctype"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t)
			rule := r.Next(1, fault.All(fault.Method("POST"), fault.Path("/write"), fault.Body("x")), c.fault)
			answer, err := r.post("x")
			if seen := fmt.Sprintf("%d %s %v", answer.Status, answer.Body, err); !strings.Contains(seen, c.seen) || r.effects.Load() != c.effects {
				t.Errorf("saw %q after %d effects", seen, r.effects.Load())
			}
			if answer, err := r.post("x"); err != nil || answer.Status != http.StatusOK || rule.Hits() != 1 || r.Count("POST", "/wr") != 2 {
				t.Errorf("second request: %d, %v, %d hits", answer.Status, err, rule.Hits())
			}
		})
	}
}

func TestDownRefusesEvenAKeptAliveClient(t *testing.T) {
	r := start(t)
	for range 20 {
		if _, err := r.post(""); err != nil {
			t.Fatal(err)
		}
		r.Down()
		if _, err := r.post(""); !errors.Is(err, webclient.ErrNotSent) {
			t.Fatalf("while down: %v", err)
		}
		if err := r.Up(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestRulesNestAndClear(t *testing.T) {
	r := start(t)
	outer := r.Always(fault.Any, fault.Pass())
	inner := r.Always(fault.Any, fault.Status(503, ""))
	if answer, _ := r.post(""); answer.Status != http.StatusServiceUnavailable || outer.Hits() != 1 {
		t.Errorf("status %d, %d hits", answer.Status, outer.Hits())
	}
	inner.Clear()
	if answer, _ := r.post(""); answer.Status != http.StatusOK || outer.Hits() != 2 {
		t.Errorf("status %d, %d hits", answer.Status, outer.Hits())
	}
}

func TestBatches(t *testing.T) {
	for name, c := range map[string]struct {
		fault fault.Fault
		want  string
	}{
		"drop":     {fault.DropEntries(2), "2=2 4=4"},
		"throttle": {fault.ThrottleEntries(2), "1=1 2=2 3= 4="},
		"stale":    {fault.Stale(), "1=1 2=1 3=1 4=1"},
	} {
		r := start(t)
		r.Always(fault.RPC("count"), c.fault)
		if got := strings.Join(r.call(1, 2, 3, 4), " "); got != c.want {
			t.Errorf("%s: got %s", name, got)
		}
	}
	r := start(t)
	r.Always(fault.Any, fault.ShuffleEntries(1))
	if got := r.call(1, 2, 3, 4, 5); len(got) != 5 || slices.IsSorted(got) {
		t.Errorf("shuffle: got %s", got)
	}
}

func TestForwardWithStaleAnswers(t *testing.T) {
	r := start(t)
	front, err := fault.Forward(r.URL())
	if err != nil {
		t.Fatal(err)
	}
	defer front.Close()
	front.Always(fault.Any, fault.Stale())
	for range 2 {
		if answer, err := post(t, front.URL(), ""); string(answer.Body) != "effect 1" {
			t.Errorf("got %q, %v", answer.Body, err)
		}
	}
}
