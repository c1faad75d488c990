package witness_test

import (
	"bytes"
	"context"
	"strings"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	sandbox "github.com/indoubt/indoubt/adapters/sandbox/witness"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/adapters/witness"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

// rig is a target in front of a sandbox witness.
type rig struct {
	*sandbox.Witness
	port.Target
	t *testing.T
}

func start(t *testing.T, options sandbox.Options, edits ...func(*witness.Config)) *rig {
	t.Helper()
	w, err := sandbox.Start(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.Close)
	config := witness.Config{URL: w.URL() + "/", LogID: w.Registry.LogID, RegistryKey: w.Registry.Key(), WitnessKey: w.Key()}
	for _, edit := range edits {
		edit(&config)
	}
	target, err := witness.New("anchor", config)
	if err != nil {
		t.Fatal(err)
	}
	return &rig{w, target, t}
}

func (r *rig) freeze(checkpoint []byte) job.Subject {
	r.t.Helper()
	subject, err := r.Freezer.Freeze(job.Submission{Payload: checkpoint})
	if err != nil {
		r.t.Fatal(err)
	}
	return subject
}

func (r *rig) send(s job.Subject) job.Reply { return r.Sender.Send(r.t.Context(), []job.Subject{s})[0] }

func (r *rig) fetch(s job.Subject) []job.Evidence {
	return r.Prover.Fetch(r.t.Context(), []port.Inquiry{{Subject: s}})[0].Value
}

func TestProverConformance(t *testing.T) {
	r := start(t, sandbox.Options{})
	landed, absent := r.freeze(r.Registry.Next()), r.freeze(r.Registry.Next())
	r.Pad(5)
	r.send(landed)
	dialled, err := witness.Dial(r.URL())
	if err != nil {
		t.Fatal(err)
	}
	for _, prover := range []port.Prover{r.Prover, dialled} {
		adaptertest.Prover(t, adaptertest.ProverCase{Prover: prover, Landed: landed, Absent: absent, Writes: r.Posts})
	}
}

func TestSettingsAreChecked(t *testing.T) {
	key := strings.Repeat("ab", 32)
	for want, config := range map[string]witness.Config{
		"log_id":       {URL: "https://witness.example", RegistryKey: key, WitnessKey: key},
		"registry_key": {URL: "https://witness.example", LogID: "log", RegistryKey: "ab", WitnessKey: key},
		"witness_key":  {URL: "https://witness.example", LogID: "log", RegistryKey: key},
		"plain HTTP":   {URL: "http://witness.example", LogID: "log", RegistryKey: key, WitnessKey: key},
		"URL":          {LogID: "log", RegistryKey: key, WitnessKey: key},
	} {
		if _, err := witness.New("anchor", config); problem.KindOf(err) != problem.KindBadInput || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", want, err)
		}
	}
}

func TestFreeze(t *testing.T) {
	r := start(t, sandbox.Options{})
	checkpoint := r.Registry.Next()
	saved := []byte("\ufeff" + string(checkpoint) + "\r\n")
	if subject := r.freeze(saved); !bytes.Equal(subject.Payload, saved) || subject.Key != sandbox.Digest(checkpoint) {
		t.Errorf("froze %q under %s", subject.Payload, subject.Key)
	}
	for check, bad := range map[string][]byte{
		witness.CheckStructure: checkpoint[1:],
		witness.CheckIdentity:  sandbox.NewRegistry(r.Registry.LogID).Next(),
		witness.CheckSignature: edited(t, string(checkpoint), `"mmr_size":1`, `"mmr_size":2`),
	} {
		if _, err := r.Freezer.Freeze(job.Submission{Payload: bad}); problem.KindOf(err) != problem.KindBadInput || !strings.Contains(err.Error(), check) {
			t.Errorf("%s: %v", check, err)
		}
	}
}

func TestHoldBack(t *testing.T) {
	r := start(t, sandbox.Options{}, func(c *witness.Config) { c.ClockSkew = setting.Duration(5 * time.Second) })
	stamped := time.Date(2026, 9, 1, 0, 0, 0, 0, time.UTC)
	subject := r.freeze(r.Registry.NextAt(stamped))
	for after, want := range map[time.Duration]job.Code{
		-time.Hour: witness.CodeTooEarly, 4 * time.Second: witness.CodeTooEarly, 5 * time.Second: "",
		witness.ReceiptWindow - 2*time.Minute: "", witness.ReceiptWindow - time.Second: witness.CodeTooOld,
	} {
		why, until := r.Sender.(port.Timekeeper).HoldBack(subject, stamped.Add(after))
		if got := (&job.Job{Blocker: why}).BlockerCode(); got != want || until.Equal(stamped.Add(5*time.Second)) != (want == witness.CodeTooEarly) {
			t.Errorf("after %s: %q until %s", after, got, until)
		}
	}
}

func TestFates(t *testing.T) {
	for name, c := range map[string]struct {
		fault     fault.Fault
		fate      job.Fate
		permanent bool
	}{
		"200":              {fault.Pass(), job.Accepted, false},
		"400":              {fault.Status(400, ""), job.Rejected, true},
		"401":              {fault.Status(401, ""), job.Rejected, true},
		"403":              {fault.Status(403, ""), job.Rejected, true},
		"409":              {fault.Status(409, ""), job.Rejected, true},
		"413":              {fault.Status(413, ""), job.Rejected, true},
		"429":              {fault.Status(429, ""), job.Rejected, false},
		"429 with a wait":  {fault.After(fault.Throttle(time.Second)), job.MayHaveLeft, false},
		"429 with a typo":  {fault.Status(429, "", "Retry-After", "soon"), job.MayHaveLeft, false},
		"404":              {fault.HTML(404), job.MayHaveLeft, false},
		"502":              {fault.After(fault.HTML(502)), job.MayHaveLeft, false},
		"a redirect":       {fault.Status(307, "", "Location", "/checkpoints"), job.MayHaveLeft, false},
		"dropped before":   {fault.DropBefore(), job.MayHaveLeft, false},
		"dropped after":    {fault.DropAfter(), job.MayHaveLeft, false},
		"a truncated body": {fault.Truncate(), job.MayHaveLeft, false},
		"an oversize body": {fault.Oversize(witness.MaxAnswer + 1), job.MayHaveLeft, false},
	} {
		r := start(t, sandbox.Options{})
		r.Always(fault.Any, c.fault)
		reply := r.send(r.freeze(r.Registry.Next()))
		if reply.Fate != c.fate || reply.Permanent != c.permanent || (reply.Err == nil) != (c.fate == job.Accepted) || r.Posts() != 1 {
			t.Errorf("%s: %+v after %d requests", name, reply, r.Posts())
		}
	}

	r := start(t, sandbox.Options{})
	rule := r.Always(fault.Any, fault.BlackHole())
	ctx, giveUp := context.WithCancel(t.Context())
	go func() { <-rule.Hit(); giveUp() }()
	if reply := r.Sender.Send(ctx, []job.Subject{r.freeze(r.Registry.Next())})[0]; reply.Fate != job.MayHaveLeft {
		t.Errorf("unanswered: %+v", reply)
	}
	r.Down()
	if reply := r.send(r.freeze(r.Registry.Next())); reply.Fate != job.NotSent {
		t.Errorf("refused connection: %+v", reply)
	}
}

func TestTheWitnesssOwnLimiterIsWaitedOut(t *testing.T) {
	r := start(t, sandbox.Options{})
	r.Always(fault.Any, fault.Status(429, `{"detail":"rate limit exceeded for submitter 'trace-registry/v1'"}`))
	if reply := r.send(r.freeze(r.Registry.Next())); reply.Fate != job.Rejected || reply.RetryAfter != time.Minute {
		t.Errorf("%+v", reply)
	}
}

func TestErrorPagesAreKeptAsSafeText(t *testing.T) {
	r := start(t, sandbox.Options{})
	r.Always(fault.Any, fault.Status(500, `{"detail":"see https://u:hunter22@db.example/x \u001b[2J"}`))
	reply := r.send(r.freeze(r.Registry.Next()))
	if kept := reply.Err.Error() + string(reply.Evidence[0].Body); strings.Contains(kept, "hunter22") || strings.Contains(kept, "\x1b") || !strings.Contains(kept, "db.example") {
		t.Errorf("kept %q", kept)
	}
}

func TestExamine(t *testing.T) {
	r := start(t, sandbox.Options{})
	expect := func(want string) {
		t.Helper()
		var got []string
		for _, check := range r.Prover.(port.Examiner).Examine(t.Context()) {
			got = append(got, string(check.Status))
		}
		if strings.Join(got, " ") != want || r.Posts() != 0 {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	expect("passed passed passed")
	r.Rotate()
	r.Always(fault.Any, fault.Rewrite(func(_ fault.Request, answer *fault.Response) {
		answer.Header.Set("Date", "Tue, 01 Sep 2020 00:00:00 GMT")
	}))
	expect("passed warning warning")
	r.Down()
	expect("failed")
}
