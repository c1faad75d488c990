package sim

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/indoubt/indoubt/adapters/sandbox/model"
	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/reconcile"
)

// The invariants, by the names that docs/guarantees.md gives them.
const (
	writeFirst     = "write first"
	doubtHolds     = "doubt holds"
	onlyProof      = "only proof settles"
	noSecondEffect = "no second effect"
	oneJob         = "one job per effect"
	conditional    = "every write is conditional"
	appendOnly     = "evidence is append-only"
	oneGate        = "one gate"
	textStaysText  = "outside text stays text"
	noFlattery     = "the screen does not flatter"
	neverLost      = "never lost"
	leavesHeld     = "a job leaves held once proof exists"
)

// tracked is the oracle's own account of a job.
type tracked struct {
	key               string
	id                job.ID
	admitted, created bool
	planned           map[job.Action]bool
	resends           int         // requeues of the job while it was held, each of which risks a leaf
	last              *job.Record // as last seen
}

func (t *tracked) expect(a job.Action, in job.State) {
	if t.planned[a] = true; a == job.Requeue && in == job.Held {
		t.resends++
	}
}

func (s *schedule) track(key string, id job.ID) *tracked {
	if t := s.trackedByID(id); t != nil {
		return t
	}
	s.Jobs++
	s.jobs = append(s.jobs, &tracked{key: key, id: id, planned: map[job.Action]bool{}})
	return s.jobs[len(s.jobs)-1]
}

func (s *schedule) trackedByID(id job.ID) *tracked {
	if i := slices.IndexFunc(s.jobs, func(t *tracked) bool { return t.id == id }); i >= 0 {
		return s.jobs[i]
	}
	return nil
}

func (s *schedule) load(id job.ID) *job.Record {
	return s.store.Jobs(job.NativeQueue).Load(s.ctx, []job.ID{id})[0].Value.Record
}

func (s *schedule) record(t *tracked) *job.Record { return s.load(t.id) }

// checkOffer spells the design's rules out again, since the other checks excuse whatever an operator was offered.
func (s *schedule) checkOffer(role job.Role, a job.Action, in job.State) {
	resend := a == job.Requeue && in == job.Held
	routine := a == job.Readback || a == job.Requeue && !resend
	rekor := s.World == string(model.Sharded) || s.World == string(model.Tiled)
	if role == job.Viewer || role == job.Operator && !routine || resend && !rekor ||
		a == job.Purge && !slices.Contains([]job.State{job.Done, job.Dead, job.Cancelled, job.Abandoned}, in) {
		s.violate(oneGate, "the role %s was offered %s of a %s job", role, a, in)
	}
}

// checkWrittenAhead is called by a world as a request leaves.
func (s *schedule) checkWrittenAhead(key string, recorded func(job.Attempt) bool) {
	t := s.jobs[slices.IndexFunc(s.jobs, func(t *tracked) bool { return t.key == key })]
	if r := s.record(t); r != nil && !slices.ContainsFunc(r.Subject.Attempts, recorded) {
		s.violate(writeFirst, "%s left with no record of the attempt", key)
	}
}

// checkAlways tests what must hold after every step.
func (s *schedule) checkAlways() {
	ids := make([]job.ID, len(s.jobs))
	for i, t := range s.jobs {
		ids[i] = t.id
	}
	for i, loaded := range s.store.Jobs(job.NativeQueue).Load(s.ctx, ids) {
		t, r := s.jobs[i], loaded.Value.Record
		effects := s.world.effects(t.key)
		if effects > 1+t.resends {
			s.violate(noSecondEffect, "%s had %d effects", t.key, effects)
		}
		switch {
		case r != nil:
			s.checkRecord(t, r, effects)
			s.checkText(t, r)
			t.last = r
		case t.admitted && !t.planned[job.Purge]:
			s.violate(neverLost, "%s is gone", t.key)
		}
	}
}

func (s *schedule) checkRecord(t *tracked, r *job.Record, effects int) {
	stopped := r.State == job.Dead || r.State == job.Cancelled
	switch {
	case stopped && (effects > 0 || s.world.coming(t.key)):
		s.violate(doubtHolds, "%s is %s, yet has or will have an effect", t.key, r.State)
	case r.State == job.Done && effects == 0:
		s.violate(onlyProof, "%s is done with no effect", t.key)
	case r.State == job.Abandoned && !t.planned[job.ClearJob], r.State == job.Cancelled && !t.planned[job.Cancel]:
		s.violate(oneGate, "%s is %s, which no operator asked for", t.key, r.State)
	case t.last != nil && t.last.State.Finished() && r.State != t.last.State,
		t.last != nil && len(r.Subject.Attempts) < len(t.last.Subject.Attempts):
		s.violate(conditional, "%s went from %s to %s, or forgot an attempt", t.key, t.last.State, r.State)
	}
}

func (s *schedule) checkText(t *tracked, r *job.Record) {
	shown, _ := json.Marshal([]any{r.Job(), r.Subject.Attempts}) // they always encode
	// What is left of the backslashes are JSON's own escapes.
	if text := strings.ReplaceAll(string(shown), `\\`, ""); strings.Contains(text, model.Secret) || strings.Contains(text, `\u001b`) {
		s.violate(textStaysText, "%s shows a secret or an escape", t.key)
	}
}

// checkAtRest tests what must hold once the faults have stopped.
func (s *schedule) checkAtRest() {
	s.checkAlways()
	verifier := reconcile.Reconciler{Store: s.store, Targets: s.spawn("auditor").targets}
	counts := map[job.State]int{}
	for _, t := range s.jobs {
		effects := s.world.effects(t.key)
		s.Effects, s.Duplicates = s.Effects+effects, s.Duplicates+max(effects-1-t.resends, 0)
		archive, _ := s.store.Evidence(s.ctx, job.NativeQueue, []job.ID{t.id}) // a failure reads as no evidence
		r := s.record(t)
		if r == nil {
			r = t.last // its evidence must have outlived it
		} else {
			counts[r.State]++
			s.checkSettled(t, r, effects)
		}
		if r == nil {
			continue
		}
		if verdict := verifier.Verify(&r.Subject, archive[t.id]); r.Verdict.Is(job.Landed) && !verdict.Is(job.Landed) {
			s.violate(appendOnly, "the archive no longer proves %s", t.key)
		}
	}
	summary, _ := s.store.Jobs(job.NativeQueue).Summary(s.ctx) // a failure reads as wrong counts
	for _, state := range job.States {
		if summary.Count(state) != counts[state] {
			s.violate(noFlattery, "%d jobs are %s, and the summary says %d", counts[state], state, summary.Count(state))
		}
	}
	s.checkTrail()
}

func (s *schedule) checkSettled(t *tracked, r *job.Record, effects int) {
	switch {
	case s.restored && r.InDoubt() && (r.State == job.Held || r.State == job.Abandoned):
		// The store may have lost the only way to its proof, such as which mirror took it.
	case r.State.Waiting() || r.State.InFlight() || s.needlessDoubt(r):
		s.violate(neverLost, "%s is stuck as %s", t.key, r.State)
	case effects > 0 && (!r.Verdict.Is(job.Landed) || r.State != job.Done && r.State != job.Abandoned):
		s.violate(leavesHeld, "%s landed, and is %s", t.key, r.State)
	}
}

// checkTrail finds, for each job that only an operator can have stopped, the intent on record.
func (s *schedule) checkTrail() {
	if _, err := action.VerifyTrail(s.ctx, s.store, ""); err != nil {
		s.violate(oneGate, "%v", err)
	}
	entries, _ := action.Trail(s.ctx, s.store, port.AuditQuery{Limit: 1000}) // a failure reads as no entries
	for _, t := range s.jobs {
		if t.last == nil || t.last.State != job.Abandoned && t.last.State != job.Cancelled {
			continue
		}
		if !slices.ContainsFunc(entries, func(e action.Entry) bool {
			return e.Plan != nil && e.Plan.Tier == job.Destructive && e.Actor.Role == job.Admin &&
				slices.ContainsFunc(e.Plan.Applicable(), func(item action.Item) bool { return item.ID == t.id })
		}) {
			s.violate(oneGate, "%s is %s with no intent on record", t.key, t.last.State)
		}
	}
}
