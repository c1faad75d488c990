package rekor_test

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/rekor"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	sandbox "github.com/indoubt/indoubt/adapters/sandbox/rekor"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

func (r *rig) conforms() {
	adaptertest.Prover(r.t, adaptertest.ProverCase{
		Prover: r.Prover, Landed: r.landed().Subject, Absent: r.job(),
		Writes: func() int { return r.proxy.Count("POST", "/api/v1/log") + r.proxy.Count("POST", "/api/v2/log") },
	})
}

func TestV1Conforms(t *testing.T) {
	r, _ := onV1(t)
	r.conforms()
}

func TestV1LocatesByGlobalIndex(t *testing.T) {
	r, log := onV1(t)
	r.landed()
	log.Rotate()
	second := r.landed()
	v := rekor.Offline(nil).Verify(second.Subject, second.Known)
	if v.Locators.Get("uuid") != second.Subject.Key || v.Locators.Get("index") != "1" || v.Inclusion.Index != 0 || time.Since(v.LoggedAt) > time.Minute {
		t.Errorf("got %+v", v)
	}
}

func TestV1FatesOfASend(t *testing.T) {
	for name, c := range map[string]struct {
		fault     fault.Fault
		fate      job.Fate
		permanent bool
	}{
		"dropped reply": {fault.DropAfter(), job.MayHaveLeft, false},
		"cut short":     {fault.Truncate(), job.MayHaveLeft, false},
		"500":           {fault.After(fault.Status(500, `{"message":"signing"}`)), job.MayHaveLeft, false},
		"503":           {fault.Status(503, ""), job.MayHaveLeft, false},
		"a portal":      {fault.HTML(200), job.MayHaveLeft, false},
		"redirect":      {fault.Status(307, "", "Location", "/elsewhere"), job.MayHaveLeft, false},
		"400":           {fault.Status(400, `{"message":"bad"}`), job.Rejected, true},
		"oversize":      {fault.Status(500, `{"message":"http: request body too large"}`), job.Rejected, true},
		"429":           {fault.Throttle(time.Minute), job.Rejected, false},
	} {
		r, _ := onV1(t)
		s := r.job()
		r.proxy.Always(creates, c.fault)
		reply := r.send(s)
		if reply.Fate != c.fate || reply.Permanent != c.permanent || reply.Err == nil || r.proxy.Count("POST", "") != 1 {
			t.Errorf("%s: %+v after %d requests", name, reply, r.proxy.Count("POST", ""))
		}
		if (name == "429") != (reply.RetryAfter == time.Minute) {
			t.Errorf("%s: retry after %s", name, reply.RetryAfter)
		}
	}
}

func TestV1ConflictLeadsToTheEntry(t *testing.T) {
	r, log := onV1(t)
	s := r.job()
	r.proxy.Next(1, creates, fault.DropAfter())
	r.send(s)
	if !r.Sender.(port.Resender).CannotDuplicate(s, r.prepare()) {
		t.Fatal("a second send to the same shard should be harmless")
	}
	wantVerdict(t, r.Prover.Verify(s, r.send(s).Evidence), job.Landed, job.OutcomeVerified)
	if log.Leaves(s.Payload) != 1 {
		t.Errorf("%d leaves", log.Leaves(s.Payload))
	}
	log.Rotate()
	if r.Sender.(port.Resender).CannotDuplicate(s, r.prepare()) {
		t.Error("a new shard would take the entry again")
	}
}

func TestV1ConflictBeforeTheEntryIsVisible(t *testing.T) {
	r, log := onV1(t)
	s := r.job()
	r.proxy.Next(1, creates, fault.Status(409, `{"message":"exists"}`))
	reply := r.send(s)
	if reply.Fate != job.Accepted {
		t.Errorf("%+v", reply)
	}
	v, evidence := r.readback(s, reply.Evidence...)
	wantVerdict(t, v, job.Pending, rekor.OutcomeDuplicate)
	evidence[1].At = evidence[0].At.Add(time.Hour)
	wantVerdict(t, r.Prover.Verify(s, evidence), job.Unproven, job.OutcomeNotFound)

	must(log.Add(s.Payload, r.signer.PEM()))
	v, _ = r.readback(s, evidence...)
	wantVerdict(t, v, job.Landed, job.OutcomeVerified)
}

func TestV1TimestampAloneIsAPromise(t *testing.T) {
	r, _ := onV1(t)
	sent := r.landed()
	sent.Known[0].Body = bytes.Replace(sent.Known[0].Body, []byte("inclusionProof"), []byte("omitted"), 1)
	wantVerdict(t, r.Prover.Verify(sent.Subject, sent.Known), job.Pending, rekor.OutcomePromised)
}

func TestV1ReadsBackAttachedJobs(t *testing.T) {
	r, log := onV1(t)
	indexed, hidden := r.envelope(), r.envelope()
	other := must(log.Add(indexed, r.signer.PEM()))
	log.Rotate()
	at := must(log.AddUnindexed(hidden, r.signer.PEM()))
	signedBy := func(s job.Subject, key []byte) job.Subject {
		s.Params = map[string]string{"verifier": string(key)}
		return s
	}
	for name, c := range map[string]struct {
		subject job.Subject
		outcome string
	}{
		"hash search":             {attached(indexed), job.OutcomeVerified},
		"respelled":               {attached(append([]byte("\ufeff "), indexed...)), job.OutcomeVerified},
		"search misses it":        {attached(hidden), job.OutcomeNotFound},
		"predicted UUID":          {signedBy(attached(hidden), r.signer.PEM()), job.OutcomeVerified},
		"stored ID":               {attached(hidden, "uuid", " "+strings.ToUpper(at.ID)), job.OutcomeVerified},
		"stored index":            {attached(hidden, "uuid", "../publicKey", "index", strconv.FormatInt(at.Index, 10)), job.OutcomeVerified},
		"another entry's UUID":    {attached(hidden, "uuid", other.UUID), job.OutcomeMismatch},
		"wrong UUID, then search": {attached(indexed, "uuid", at.UUID), job.OutcomeVerified},
		"wrong verifier":          {signedBy(attached(hidden, "uuid", at.UUID), sandbox.NewSigner().PEM()), job.OutcomeMismatch},
		"same payload, new sig":   {attached(r.signer.Envelope([]byte(`{"build":1}`))), job.OutcomeNotFound},
		"another payload type":    {attached(bytes.Replace(indexed, []byte("in-toto"), []byte("x"), 1)), job.OutcomeMismatch},
		"junk":                    {attached([]byte{0xff, 0}), rekor.OutcomeNoEnvelope},
	} {
		if v, _ := r.readback(c.subject); v.Outcome != c.outcome || v.Is(job.NoEffect) {
			t.Errorf("%s: got %s, want %s: %s", name, v.Outcome, c.outcome, v.Summary)
		}
	}

	r.config.Verifier = saved(t, r.signer.PEM())
	r.Target = must(rekor.New("log", r.config))
	v, _ := r.readback(attached(hidden))
	wantVerdict(t, v, job.Landed, job.OutcomeVerified)
}

func TestV1FindsOneOfManySignaturesOfAPayload(t *testing.T) {
	r, log := onV1(t)
	var last []byte
	for range 120 {
		last = r.signer.Envelope([]byte("popular"))
		must(log.Add(last, r.signer.PEM()))
	}
	v, _ := r.readback(attached(last))
	if wantVerdict(t, v, job.Landed, job.OutcomeVerified); r.proxy.Count("", "") != 3 {
		t.Errorf("%d requests", r.proxy.Count("", ""))
	}
}

func TestV1ReadsThroughAThrottleAndWithoutSearch(t *testing.T) {
	r, _ := onV1(t)
	s := r.landed().Subject
	r.proxy.Next(2, fault.Any, fault.Throttle(0))
	v, _ := r.readback(s)
	wantVerdict(t, v, job.Landed, job.OutcomeVerified)
	r.proxy.Always(fault.Path("/index/"), fault.Status(501, ""))
	v, _ = r.readback(attached(s.Payload))
	wantVerdict(t, v, job.Unproven, job.OutcomeNotFound)
}

func TestV1ReadbackGivesUpOnALogThatIsDown(t *testing.T) {
	for name, c := range map[string]struct {
		fault   fault.Fault
		batches int
	}{"failing": {fault.Status(502, ""), 1}, "silent": {fault.BlackHole(), 20}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			log := sandbox.New()
			r := newRig(t, must(fault.Serve(log)), log.TrustedRoot(), rekor.Config{ReadTimeout: setting.Duration(time.Second)})
			r.proxy.Always(fault.Any, c.fault)
			inquiries, envelope := make([]port.Inquiry, 1000), r.envelope()
			for i := range inquiries {
				inquiries[i].Subject = attached(envelope)
			}
			for range c.batches {
				for _, result := range r.Prover.Fetch(t.Context(), inquiries) {
					if result.Err == nil || result.Value != nil {
						t.Fatalf("%+v", result)
					}
				}
			}
			if asked := r.proxy.Count("", ""); asked > 500 {
				t.Errorf("%d requests", asked)
			}
		})
	}
}

func TestV1BadRowsDoNotStopABatch(t *testing.T) {
	r, log := onV1(t)
	var inquiries []port.Inquiry
	for i := range 60 {
		envelope := r.envelope()
		must(log.Add(envelope, r.signer.PEM()))
		if inquiries = append(inquiries, port.Inquiry{Subject: attached(envelope)}); i < 40 {
			inquiries[i].Subject.Claims["uuid"] = fmt.Sprintf("%064d", 0)
		}
	}
	r.proxy.Always(fault.Path("/00000000000000000000"), fault.Status(500, ""))
	for i, result := range r.Prover.Fetch(t.Context(), inquiries) {
		if (result.Err != nil) != (i < 40) {
			t.Errorf("row %d: %v", i, result.Err)
		}
	}
}

func TestV1Recheck(t *testing.T) {
	for name, c := range map[string]struct {
		change  func(*sandbox.Log)
		age     time.Duration
		outcome string // empty if the log cannot be judged yet
	}{
		"grown":            {func(*sandbox.Log) {}, 0, job.OutcomeVerified},
		"shard retired":    {(*sandbox.Log).Rotate, 0, job.OutcomeVerified},
		"a later leaf":     {func(l *sandbox.Log) { l.Tamper(4) }, 0, job.OutcomeVerified},
		"an earlier leaf":  {func(l *sandbox.Log) { l.Tamper(0) }, 0, job.OutcomeInconsistent},
		"its own leaf":     {func(l *sandbox.Log) { l.Tamper(2) }, 0, job.OutcomeMismatch},
		"same size":        {func(l *sandbox.Log) { l.Truncate(3); l.Tamper(0) }, 0, job.OutcomeInconsistent},
		"lagging":          {func(l *sandbox.Log) { l.Truncate(2) }, 0, ""},
		"behind for a day": {func(l *sandbox.Log) { l.Truncate(2) }, 24 * time.Hour, job.OutcomeInconsistent},
	} {
		r, log := onV1(t)
		var sent []port.Inquiry
		for range 5 {
			sent = append(sent, r.landed())
		}
		sent[2].Known[0].At = time.Now().Add(-c.age)
		c.change(log)
		got := r.recheck(sent[2])
		if v := got.Value.Verdict; (got.Err != nil) != (c.outcome == "") || got.Err == nil && (v.Outcome != c.outcome || len(got.Value.Evidence) == 0) {
			t.Errorf("%s: %v, %s, want %s: %s", name, got.Err, v.Outcome, c.outcome, v.Summary)
		}
	}
}

func TestPinsOutliveAChangedRoot(t *testing.T) {
	old, _ := onV1(t)
	s := old.job()
	r, _ := onV1(t)
	evidence := r.send(s).Evidence
	wantVerdict(t, r.Prover.Verify(s, evidence), job.Unproven, rekor.OutcomeUntrustedLog)

	s.Pins = must(r.Prover.(port.Repinner).Repin(s, nil))
	wantVerdict(t, r.Prover.Verify(s, evidence), job.Landed, job.OutcomeVerified)
	_, err := r.Prover.(port.Repinner).Repin(s, job.Pins{"trusted_root": string(r.config.TrustedRoot)})
	wantError(t, err, "takes no pins")
}

func TestALogThatCannotBeVerifiedIsNotSentTo(t *testing.T) {
	log := sandbox.New()
	stranger := newRig(t, must(fault.Serve(log)), sandbox.New().TrustedRoot(), rekor.Config{})
	_, err := stranger.Sender.(port.Preparer).Prepare(t.Context())
	wantError(t, err, "trusted_root")
}

func TestAV1HostNameMattersOnlyWhereAnOriginIsSet(t *testing.T) {
	log := sandbox.New()
	renamed := bytes.Replace(log.TrustedRoot(), []byte(sandbox.Host), []byte("front.invalid"), 1)
	newRig(t, must(fault.Serve(log)), renamed, rekor.Config{}).landed()
	proven := newRig(t, must(fault.Serve(log)), renamed, rekor.Config{Origin: sandbox.Host}).landed()

	strict := newRig(t, must(fault.Serve(log)), renamed, rekor.Config{Origin: "front.invalid"})
	checks := strict.Prover.(port.Examiner).Examine(t.Context())
	if last := checks[len(checks)-1]; last.Status != job.Failed || !strings.Contains(last.Fix, `origin = "`+sandbox.Host) {
		t.Errorf("%+v", checks)
	}
	wantVerdict(t, strict.Prover.Verify(attached(proven.Subject.Payload), proven.Known), job.Unproven, job.OutcomeBadSignature)
}

func TestAV1TreeOutlivesItsServersName(t *testing.T) {
	r, log := onV1(t)
	r.landed()
	proven := r.landed()
	log.Rename("restarted.invalid")
	r.landed()
	got := r.recheck(proven)
	if got.Err != nil {
		t.Fatal(got.Err)
	}
	wantVerdict(t, got.Value.Verdict, job.Landed, job.OutcomeVerified)
	log.Tamper(0)
	if got = r.recheck(proven); got.Value.Verdict.Outcome != job.OutcomeInconsistent {
		t.Errorf("a new name hid a rewritten tree: %+v", got)
	}
}

func TestAMissWithoutAVerifierAsksForOne(t *testing.T) {
	r, _ := onV1(t)
	s := attached(r.envelope())
	without, _ := r.readback(s)
	s.Params = map[string]string{"verifier": string(r.signer.PEM())}
	with, _ := r.readback(s)
	if !strings.Contains(without.Summary, "set verifier") || strings.Contains(with.Summary, "set verifier") {
		t.Errorf("without: %s\nwith: %s", without.Summary, with.Summary)
	}
}
