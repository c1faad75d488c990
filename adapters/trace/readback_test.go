package trace_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	sandbox "github.com/indoubt/indoubt/adapters/sandbox/witness"
	"github.com/indoubt/indoubt/adapters/witness"
	"github.com/indoubt/indoubt/core/job"
)

func failedCheck(v job.Verdict) string {
	if i := slices.IndexFunc(v.Checks, func(c job.Check) bool { return c.Status == job.Failed }); i >= 0 {
		return v.Checks[i].Name
	}
	return ""
}

func TestTheRealCaptureIsResolved(t *testing.T) {
	vector := func(name string) []byte { return must(os.ReadFile(adaptertest.Vector(t, "witness", name))) }
	r := start(t, sandbox.Options{})
	r.Always(fault.Path("/v1/inclusion/41138372adb1921186ca6a0dbc3433a0ea2f6475cb863205603ab1231968f99a"), fault.Status(200, string(vector("witness-inclusion.json"))))
	policy := sandbox.Policy{
		WitnessBase: "https://witness.example", LogID: "trace-registry/v1",
		RegistryKey: "bc133259c094f63694b4ec48a295d7501a9a0cd536df5631fb4663c155f7bc90",
		WitnessKey:  "39bb654c9dc0afe1c0edef0deffaa69099b8518836c9ba26e0491535840f96b5",
	}
	if id := sandbox.JournalID(vector("checkpoint-1.json"), policy.Text()); id != "fde3ec3f847a3bcbaf7cc45e6ef2848b143009c75c96957d865574ea2528a5d7" {
		t.Errorf("the sandbox derives the journal id %s", id)
	}
	policy.WitnessBase = r.URL()
	id := r.unknown(vector("checkpoint-1.json"), policy.Text())
	r.expect(id, r.readbackHeld()[0].Outcome, job.Applied, "verified")
	if got := r.query(`SELECT concat_ws(' ', method, basis, profile, leaf_index, tree_size, operator, previous_error) FROM indoubt_readbacks WHERE id = ?`, id); got !=
		"[readback witness-inclusion upstream 936 937 on-call TimeoutError: timed out]" {
		t.Errorf("recorded %s", got)
	}
}

func TestALostAcknowledgementResolvesOnce(t *testing.T) {
	for _, profile := range []sandbox.Profile{sandbox.Minimal, sandbox.Timed, sandbox.Wide} {
		r := start(t, sandbox.Options{Profile: profile, NoDedupe: true})
		id := r.lose(r.Registry.Next())
		r.expect(id, r.readback(id), job.Applied, "verified")
		lookups := r.Count("GET", "")
		r.expect(id, r.readback(id), job.Applied, "verified")
		d := r.detail(id)
		if d.State != job.Done || !d.Verdict.Is(job.Landed) || r.Leaves() != 1 || r.Count("GET", "") != lookups || r.query(`SELECT count(*) FROM indoubt_readbacks`) != "[1]" {
			t.Errorf("%d leaves, and %+v", r.Leaves(), d.Job)
		}
		if slices.ContainsFunc(d.Evidence, func(e job.Evidence) bool { return e.Basis == witness.BasisPost }) || d.Proof.Basis != witness.BasisInclusion {
			t.Errorf("a POST answer that nobody saw is on record: %+v", d.Evidence)
		}
		if limits := strings.Join(d.Proof.Limits, " "); !strings.Contains(limits, "own attempt") || !strings.Contains(limits, "still serves") {
			t.Errorf("the proof claims attribution or freshness: %s", limits)
		}
	}
}

// editAnswer changes the fields of the witness's answer.
func editAnswer(edit func(fields map[string]any)) fault.Fault {
	return fault.Rewrite(func(_ fault.Request, answer *fault.Response) {
		var fields map[string]any
		_ = json.Unmarshal(answer.Body, &fields)
		edit(fields)
		answer.Body = must(json.Marshal(fields))
	})
}

func set(name string, value any) fault.Fault {
	return editAnswer(func(fields map[string]any) { fields[name] = value })
}

// flip changes a byte of the receipt, counted from its end. The signature is the last 64, and a path node ends at 68.
func flip(fromEnd int) fault.Fault {
	return editAnswer(func(fields map[string]any) {
		receipt := must(base64.StdEncoding.DecodeString(fields["receipt_b64"].(string)))
		receipt[len(receipt)-fromEnd] ^= 1
		fields["receipt_b64"] = receipt
	})
}

// answerFor is the witness's honest answer about another checkpoint.
func answerFor(checkpoint []byte) fault.Fault {
	return func(request fault.Request, next fault.Next) fault.Response {
		request.Path = "/v1/inclusion/" + sandbox.Digest(checkpoint)
		return next(request)
	}
}

// Each case is a landed row whose lookup goes wrong in one way. Its control is the same row, asked again.
func TestNothingShortOfProofPromotes(t *testing.T) {
	r := start(t, sandbox.Options{})
	other := r.Registry.Next()
	r.Log(other)
	zeros := strings.Repeat("0", 64)
	for name, c := range map[string]struct {
		fault          fault.Fault
		outcome, check string
	}{
		"another checkpoint's answer": {answerFor(other), job.OutcomeMismatch, witness.CheckBinding},
		"another capsule id":          {set("capsule_id", zeros), job.OutcomeMismatch, witness.CheckBinding},
		"the digest as entry hash":    {editAnswer(func(f map[string]any) { f["entry_hash"] = f["capsule_id"] }), job.OutcomeMismatch, witness.CheckBinding},
		"another hash scheme":         {set("entry_hash_scheme", "sig_structure"), job.OutcomeMismatch, witness.CheckBinding},
		"a corrupt signature":         {flip(1), job.OutcomeBadSignature, witness.CheckInclusion},
		"a corrupt path":              {flip(70), job.OutcomeBadSignature, witness.CheckInclusion},
		"a wrong leaf index":          {set("leaf_index", 0), job.OutcomeMismatch, witness.CheckCoordinates},
		"a wrong tree size":           {set("tree_size", 1000), job.OutcomeMismatch, witness.CheckCoordinates},
		"a wrong leaf hash":           {set("leaf_hash", zeros), job.OutcomeMismatch, witness.CheckCoordinates},
		"a wrong root":                {set("root_hash", zeros), job.OutcomeMismatch, witness.CheckCoordinates},
		"a wrong audit path":          {set("audit_path", []string{zeros}), job.OutcomeMismatch, witness.CheckCoordinates},
		"a wrapped receipt":           {editAnswer(func(f map[string]any) { f["receipt_b64"] = "\n" + f["receipt_b64"].(string) }), job.OutcomeMismatch, witness.CheckProfile},
		"locators without a receipt":  {editAnswer(func(f map[string]any) { f["receipt_b64"], f["verified"] = nil, true }), job.OutcomeMismatch, witness.CheckBinding},
		"half an object":              {fault.Status(200, `{"receipt_b64":"0oRH`), job.OutcomeMismatch, witness.CheckBinding},
		"a web page":                  {fault.HTML(200), job.OutcomeMismatch, witness.CheckBinding},
		"an empty result":             {fault.Status(200, `{}`), job.OutcomeMismatch, witness.CheckBinding},
		"a signed absence":            {fault.Status(200, `{"included":false,"may_resubmit":true,"signature":"`+zeros+zeros+`"}`), job.OutcomeMismatch, witness.CheckBinding},
		"404":                         {fault.Status(404, `{"detail":"not found"}`), job.OutcomeNotFound, ""},
		"503":                         {fault.HTML(503), job.OutcomeUnreachable, ""},
		"no answer":                   {fault.DropAfter(), job.OutcomeUnreachable, ""},
		"a truncated answer":          {fault.Truncate(), job.OutcomeUnreachable, ""},
		"an oversized answer":         {fault.Oversize(witness.MaxAnswer + 1), job.OutcomeUnreachable, ""},
		"a redirect":                  {fault.Status(http.StatusFound, "", "Location", "/v1/inclusion/"+zeros), job.OutcomeUnreachable, ""},
	} {
		t.Run(name, func(t *testing.T) {
			r.t = t
			id := r.lose(r.Registry.Next())
			before := r.dump()
			rule := r.Always(fault.Any, c.fault)
			t.Cleanup(rule.Clear)
			got := r.readback(id)
			r.expect(id, got, job.Unresolved, "unknown")
			d := r.detail(id)
			if d.State != job.Held || d.Blocker.LastCheck.Outcome != c.outcome || failedCheck(d.Proof) != c.check ||
				got.Unreachable != (c.outcome == job.OutcomeUnreachable) || r.dump() != before {
				t.Errorf("%s, failing %q: %+v", d.State, failedCheck(d.Proof), d.Blocker.LastCheck)
			}
			rule.Clear()
			r.expect(id, r.readback(id), job.Applied, "verified")
		})
	}
}

func TestAReceiptRelabelledForThisCheckpointFails(t *testing.T) {
	r := start(t, sandbox.Options{})
	ours, theirs := r.Registry.Next(), r.Registry.Next()
	r.Log(theirs)
	id := r.lose(ours)
	digest := must(witness.ParseCheckpoint(ours)).Digest
	r.Next(1, fault.Any, editAnswer(func(f map[string]any) {
		f["capsule_id"], f["entry_hash"] = digest.String(), witness.EntryHash(digest).String()
	}))
	r.Next(1, fault.Any, answerFor(theirs))
	r.expect(id, r.readback(id), job.Unresolved, "unknown")
	if got := failedCheck(r.detail(id).Proof); got != witness.CheckInclusion {
		t.Errorf("failed %q", got)
	}
	r.expect(id, r.readback(id), job.Applied, "verified")
}

// Each row differs from the control in one pin or one part of its checkpoint, and the witness has logged its digest.
func TestOnlyThePinnedIdentitiesPass(t *testing.T) {
	r := start(t, sandbox.Options{})
	stranger := sandbox.NewRegistry(r.Registry.LogID)
	policy := func(edit func(*sandbox.Policy)) string {
		p := r.Policy()
		edit(&p)
		return p.Text()
	}
	honest := r.Policy().Text()
	for name, c := range map[string]struct {
		checkpoint    []byte
		policy, check string
	}{
		"the control":           {r.Registry.Next(), honest, ""},
		"another log":           {r.Registry.Next(), policy(func(p *sandbox.Policy) { p.LogID = "other/v1" }), witness.CheckIdentity},
		"another registry":      {stranger.Next(), honest, witness.CheckIdentity},
		"another key id":        {r.Registry.NextWith(func(f map[string]any) { f["key_id"] = stranger.Key() }), honest, witness.CheckIdentity},
		"a forged checkpoint":   {stranger.NextWith(func(f map[string]any) { f["key_id"] = r.Registry.Key() }), honest, witness.CheckSignature},
		"another witness's key": {r.Registry.Next(), policy(func(p *sandbox.Policy) { p.WitnessKey = stranger.Key() }), witness.CheckInclusion},
	} {
		r.Log(c.checkpoint)
		id := r.unknown(c.checkpoint, c.policy)
		got := r.readback(id)
		if promoted := must(r.journal.State(id)) == "verified"; promoted != (c.check == "") || failedCheck(r.detail(id).Proof) != c.check {
			t.Errorf("%s: %+v, failing %q", name, got, failedCheck(r.detail(id).Proof))
		}
	}
}

func TestFormattingsAreDistinctRowsWithOneEntry(t *testing.T) {
	r := start(t, sandbox.Options{NoDedupe: true})
	checkpoint := r.Registry.Next()
	variants := [][]byte{checkpoint, slices.Concat([]byte("\ufeff "), checkpoint, []byte("\r\n")), bytes.Replace(checkpoint, []byte("{"), []byte(`{"note":"unsigned",`), 1)}
	ids := []string{r.lose(variants[0]), r.unknown(variants[1], r.Policy().Text()), r.unknown(variants[2], r.Policy().Text())}
	for i, outcome := range r.readbackHeld() {
		r.expect(ids[i], outcome.Outcome, job.Applied, "verified")
		d := r.detail(ids[i])
		names := d.Sections[0].Fields
		if !bytes.Equal(d.Subject.Payload, variants[i]) || !strings.Contains(strings.Join(d.Proof.Limits, " "), "exact bytes") ||
			names.Get("journal id") != ids[i] || names.Get("signing digest") != sandbox.Digest(checkpoint) || names.Get("entry hash") == names.Get("signing digest") {
			t.Errorf("variant %d: %+v", i, d)
		}
	}
	if got := r.query(`SELECT count(DISTINCT id) || ' ' || count(DISTINCT signing_digest) FROM indoubt_readbacks`); got != "[3 1]" || r.Leaves() != 1 {
		t.Errorf("ids and digests: %s; leaves: %d", got, r.Leaves())
	}
}

func TestAnExpiredReceiptProvesNothing(t *testing.T) {
	r := start(t, sandbox.Options{})
	checkpoint := r.Registry.Next()
	id := r.lose(checkpoint)
	r.Expire(checkpoint)
	r.expect(id, r.readback(id), job.Unresolved, "unknown")
	for _, a := range []job.Action{job.Requeue, job.Cancel, job.Purge} {
		r.expect(id, r.apply(r.plan(a, id, nil))[0].Outcome, job.Refused, "unknown")
	}
}

func TestAWitnessIsContactedOnlyWithLeave(t *testing.T) {
	r := start(t, sandbox.Options{})
	id := r.lose(r.Registry.Next())
	requests := r.Count("", "")
	if asked := r.plan(job.Readback, id, nil).Endpoints; len(asked) != 1 || asked[0].URL != r.URL() || asked[0].Pins[0][witness.PinWitnessKey] != r.Key() {
		t.Errorf("the prompt shows %+v", asked)
	}
	r.allow = []string{r.URL() + "/elsewhere"}
	r.expect(id, r.readback(id), job.Unresolved, "unknown")
	if r.Count("", "") != requests {
		t.Error("the witness was contacted")
	}

	// A target lends its URL, and never its keys.
	target := must(witness.New("anchor", witness.Config{URL: r.URL() + "/", LogID: "other", RegistryKey: r.Key(), WitnessKey: r.Registry.Key()}))
	r.console = r.consoleOver(r.store, r.queue, &target)
	r.expect(id, r.readback(id), job.Applied, "verified")
}

func TestCredentialsInARowsURLGoNowhere(t *testing.T) {
	r := start(t, sandbox.Options{})
	checkpoint, policy := r.Registry.Next(), r.Policy()
	policy.WitnessBase = strings.Replace(r.URL(), "//", "//registry:hunter22@", 1)
	r.Log(checkpoint)
	id := r.unknown(checkpoint, policy.Text())
	shown := must(json.Marshal([]any{r.plan(job.Readback, id, nil), r.detail(id), r.detail(id).Raw}))
	if bytes.Contains(shown, []byte("hunter22")) {
		t.Errorf("%s", shown)
	}
	r.expect(id, r.readback(id), job.Applied, "verified")
}

func TestANewKeyNeedsARepin(t *testing.T) {
	r := start(t, sandbox.Options{})
	old, early, late := r.Policy(), r.Registry.Next(), r.Registry.Next()
	r.Log(early)
	rotated := r.Rotate()
	r.Log(late)
	r.Always(fault.Path("/inclusion/"), set("witness_key", rotated))
	signedEarly, signedLate := r.unknown(early, old.Text()), r.unknown(late, old.Text())
	r.expect(signedLate, r.readback(signedLate), job.Unresolved, "unknown")

	before := r.dump()
	for _, id := range []string{signedEarly, signedLate} {
		r.expect(id, r.apply(r.plan(job.Repin, id, job.Pins{witness.PinWitnessKey: rotated}))[0].Outcome, job.Applied, "unknown")
	}
	if r.dump() != before {
		t.Error("a repin wrote to the journal")
	}
	for id, key := range map[string]string{signedEarly: old.WitnessKey, signedLate: rotated} {
		r.expect(id, r.readback(id), job.Applied, "verified")
		if got := r.query(`SELECT witness_key || policy FROM indoubt_readbacks JOIN submissions USING (id) WHERE id = ?`, id); got != "["+key+old.Text()+"]" {
			t.Errorf("recorded %s", got)
		}
	}
}

func TestEditingAPolicyIsNoWayToANewKey(t *testing.T) {
	r := start(t, sandbox.Options{})
	old, checkpoint := r.Policy(), r.Registry.Next()
	r.Rotate()
	r.Log(checkpoint)
	id := r.unknown(checkpoint, old.Text())
	r.exec(`UPDATE submissions SET policy = ?`, r.Policy().Text())
	outcome := r.readback(id)
	if r.expect(id, outcome, job.Unresolved, "unknown"); !strings.Contains(outcome.Note, "repin") {
		t.Errorf("no next step in: %s", outcome.Note)
	}

	p := r.Policy()
	pins := job.Pins{witness.PinLogID: p.LogID, witness.PinRegistryKey: p.RegistryKey, witness.PinWitnessKey: p.WitnessKey}
	r.expect(id, r.apply(r.plan(job.Repin, id, pins))[0].Outcome, job.Applied, "unknown")
	r.expect(id, r.readback(id), job.Applied, "verified")
	if d := r.detail(id); d.Blocker != nil || len(d.Sections[0].Warnings) != 1 {
		t.Errorf("%+v", d.Job)
	}
}

func TestAnIDThatIsNoHashStopsNothing(t *testing.T) {
	r := start(t, sandbox.Options{})
	for _, spelling := range []string{"'row-1'", "upper(id)", "NULL"} {
		r.exec(`UPDATE submissions SET id = `+spelling+` WHERE id = ?`, r.lose(r.Registry.Next()))
	}
	r.readbackHeld()
	if states := r.query(`SELECT state FROM submissions`); states != "[verified verified verified]" {
		t.Errorf("the rows are %s", states)
	}
}

func TestConflictingRootsBlockPromotion(t *testing.T) {
	r := start(t, sandbox.Options{})
	r.Pad(2)
	control, first := r.lose(r.Registry.Next()), r.lose(r.Registry.Next())
	r.Fork()
	second := r.lose(r.Registry.Next())
	for _, outcome := range r.readbackHeld() {
		if string(outcome.ID) == control {
			r.expect(control, outcome.Outcome, job.Applied, "verified")
		}
	}
	r.Down() // the verdict must stand on the archive alone
	for _, id := range []string{first, second} {
		r.expect(id, r.readback(id), job.Unresolved, "unknown")
		if d := r.detail(id); d.BlockerCode() != job.CodeRootConflict || d.Proof.Inclusion == nil {
			t.Errorf("%+v", d)
		}
	}
}

func TestTwoReceiptsForOneCheckpoint(t *testing.T) {
	for state, fork := range map[string]bool{"verified": false, "unknown": true} {
		r := start(t, sandbox.Options{NoDedupe: true})
		r.Pad(3)
		checkpoint := r.Registry.Next()
		// Between the worker's POST and its lookup, the witness logs the checkpoint again.
		id := r.submit(checkpoint, fault.Pass(), func(fault.Request, fault.Next) fault.Response {
			if fork {
				r.Fork()
			}
			r.Log(checkpoint)
			return fault.Response{Status: http.StatusServiceUnavailable}
		})
		r.readback(id)
		d := r.detail(id)
		if verdict := (witness.Verifier{}).Verify(*d.Subject, d.Evidence); d.SourceState != state || len(verdict.Heads) != 2 || verdict.Is(job.Conflict) != fork {
			t.Errorf("fork %t: the row is %s, with %+v", fork, d.SourceState, verdict)
		}
	}
}
