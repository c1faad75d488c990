package rekor

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/indoubt/indoubt/adapters/merklelog"
	"github.com/indoubt/indoubt/adapters/rekor/record"
	"github.com/indoubt/indoubt/adapters/rekor/trust"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// The bases of this prover's evidence.
const (
	basisV1          = "rekor-v1-entry" // as the log served it
	basisV2          = "rekor-v2-entry" // as the log served it, or put together from its tiles
	basisDuplicate   = "rekor-duplicate"
	basisMiss        = "rekor-not-found"
	basisConsistency = "rekor-consistency"
	basisRefusal     = "rekor-refusal"
)

// duplicate is a 409. What it points at is only a hint.
type duplicate struct {
	UUID    string `json:"uuid,omitempty"`
	Index   string `json:"index,omitempty"`
	Message string `json:"message"`
}

// miss says where an entry was looked for. Tree, From and To give the leaves that a scan has covered.
type miss struct {
	Tried []string `json:"tried"`
	Tree  string   `json:"tree,omitempty"`
	From  uint64   `json:"from,omitempty"`
	To    uint64   `json:"to,omitempty"`
	// Unpredicted means that v1 could not be asked for the one UUID that the entry would have.
	Unpredicted bool `json:"unpredicted,omitempty"`
}

// consistency is what a log offered as proof that one checkpoint extends another.
type consistency struct {
	Earlier string   `json:"earlier"`
	Later   string   `json:"later"`
	Path    [][]byte `json:"path"`
}

// note makes evidence of one of this package's own types, which always encode.
func note(basis string, status int, value any) job.Evidence {
	body, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return job.Evidence{Basis: basis, Status: status, Body: body}
}

// notes returns the values of the evidence with that basis, oldest first.
func notes[T any](evidence []job.Evidence, basis string) []T {
	var values []T
	for _, item := range evidence {
		var value T
		if item.Basis == basis && json.Unmarshal(item.Body, &value) == nil {
			values = append(values, value)
		}
	}
	return values
}

// sequencingGrace is how long an entry may stay invisible after a 409 and still count as on its way.
const sequencingGrace = 10 * time.Minute

// judge turns evidence into verdicts.
type judge struct {
	root         trust.Root // for jobs with no pins
	names        []string   // what the configuration lets any log call itself
	nameRequired bool       // the configuration states an origin
}

// named returns the logs under the names that the configuration gives them.
func (j *judge) named(logs trust.Root) trust.Root {
	if j.nameRequired {
		return logs.Require(j.names...)
	}
	return logs.Also(j.names...)
}

// Verify checks a job's evidence against its pins or, if it has none, against the trusted root.
func (j *judge) Verify(s job.Subject, evidence []job.Evidence) job.Verdict {
	v, _ := j.weigh(s, evidence)
	return v
}

// sighting is an authentic checkpoint, and when it was seen.
type sighting struct {
	*merklelog.Checkpoint
	at time.Time
}

func (j *judge) weigh(s job.Subject, evidence []job.Evidence) (job.Verdict, []sighting) {
	claim, err := claimOf(s)
	if err != nil {
		return job.Verdict{Conclusion: job.Unproven, Outcome: OutcomeNoEnvelope, Summary: "Nothing can be proven: " + text.Error(err) + "."}, nil
	}
	root := j.rootFor(s.Pins)
	var (
		verdicts  []job.Verdict
		seen      []sighting
		announced *job.Evidence
	)
	for _, item := range evidence {
		var v job.Verdict
		switch item.Basis {
		case basisV1, basisV2:
			var checkpoint *merklelog.Checkpoint
			if v, checkpoint = examine(item, root, claim); checkpoint != nil {
				seen = append(seen, sighting{checkpoint, item.At})
			}
		case basisDuplicate:
			announced, v = &item, awaited
		case basisMiss:
			if v = notFound(item); announced != nil && item.At.Sub(announced.At) < sequencingGrace {
				v = awaited
			}
		default:
			continue
		}
		v.Basis = item.Basis
		verdicts = append(verdicts, v)
	}
	return merklelog.Weigh(verdicts), seen
}

var awaited = job.Verdict{
	Conclusion: job.Pending, Outcome: OutcomeDuplicate,
	Summary: "The log says that it has this entry, and does not show it yet.",
}

func examine(item job.Evidence, root trust.Root, claim *record.Claim) (job.Verdict, *merklelog.Checkpoint) {
	e, err := parseEntry(item.Basis, item.Body)
	if err != nil {
		return job.Verdict{
			Conclusion: job.Unproven, Outcome: job.OutcomeMismatch, Summary: "The log's answer is not an entry.",
			Checks: []job.Check{{Name: "entry", Status: job.Failed, Detail: err.Error()}},
		}, nil
	}
	x := examination{entry: e, root: root, claim: claim}
	return x.run(), x.checkpoint
}

func notFound(item job.Evidence) job.Verdict {
	var where, advice string
	for _, m := range notes[miss]([]job.Evidence{item}, basisMiss) {
		if m.Tree != "" {
			m.Tried = append(m.Tried, fmt.Sprintf("among entries %d up to %d", m.From, m.To))
		}
		where = text.Safe(strings.Join(m.Tried, " or "))
		if m.Unpredicted {
			advice = " The search misses entries whose sender timed out: set verifier to the signer's key to find those."
		}
	}
	return job.Verdict{
		Conclusion: job.Unproven, Outcome: job.OutcomeNotFound,
		Summary: fmt.Sprintf("Not seen %s. That does not prove it absent.%s", cmp.Or(where, "in the log"), advice),
		Limits:  []string{"That the entry is absent: Rekor never signs that, and a request can land late."},
	}
}

// rootFor returns the logs that a policy trusts.
func (j *judge) rootFor(pins job.Pins) trust.Root {
	if len(pins) == 0 {
		return j.root
	}
	return j.named(pinned(pins))
}

// rootsFor returns every log that any of the jobs may be proven by.
func (j *judge) rootsFor(inquiries []port.Inquiry) trust.Root {
	all := slices.Clip(j.root)
	for _, inquiry := range inquiries {
		for _, pins := range append([]job.Pins{inquiry.Subject.Pins}, inquiry.Subject.Repins...) {
			for _, log := range j.named(pinned(pins)) {
				if !slices.ContainsFunc(all, func(other *trust.Log) bool {
					return slices.Equal(other.Key, log.Key) && slices.Equal(other.Names, log.Names)
				}) {
					all = append(all, log)
				}
			}
		}
	}
	return all
}

func claimOf(s job.Subject) (*record.Claim, error) {
	envelope, err := record.ParseEnvelope(s.Payload)
	if err != nil {
		return nil, problem.BadInput("not a DSSE envelope: %w", err)
	}
	claim := &record.Claim{Envelope: envelope}
	if len(s.Pins) > 0 {
		claim.Strictness = record.SameText
	}
	if given := s.Params[paramVerifier]; given != "" {
		claim.Verifiers, err = parseVerifiers([]byte(given))
	}
	return claim, err
}

func parseVerifiers(file []byte) ([]record.Verifier, error) {
	verifiers, err := record.ParseVerifiers(file)
	if err != nil {
		return nil, problem.BadInput("the verifier is unusable: %s", text.Error(err))
	}
	return verifiers, nil
}
