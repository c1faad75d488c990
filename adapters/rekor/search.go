package rekor

import (
	"context"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"github.com/indoubt/indoubt/adapters/merklelog"
	"github.com/indoubt/indoubt/adapters/rekor/record"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

const uuidDigits = 64

// search is the hunt for one job's entry.
type search struct {
	port.Inquiry
	claim *record.Claim
	// predicted is the body that the entry has if it was sent as we would send it. It needs a verifier.
	predicted []byte
	// uuids and indexes are where the job's source, or an earlier answer, says that the entry is.
	uuids   []string
	indexes []uint64

	found    bool
	tried    []string
	evidence []job.Evidence
	err      error
}

// Fetch looks for each job's entry. A job that is no envelope gets no evidence, and its verdict says why.
func (t *target) Fetch(ctx context.Context, inquiries []port.Inquiry) []port.Result[[]job.Evidence] {
	searches := make([]*search, len(inquiries))
	for i, inquiry := range inquiries {
		searches[i] = t.newSearch(inquiry)
	}
	if open := slices.DeleteFunc(slices.Clone(searches), func(s *search) bool { return s.claim == nil }); len(open) > 0 {
		t.locate(ctx, t.rootsFor(inquiries), open)
	}
	results := make([]port.Result[[]job.Evidence], len(searches))
	for i, s := range searches {
		results[i] = port.Result[[]job.Evidence]{Value: s.evidence, Err: s.err}
	}
	return results
}

func (t *target) newSearch(inquiry port.Inquiry) *search {
	s := &search{Inquiry: inquiry}
	claim, err := claimOf(inquiry.Subject)
	if err != nil {
		return s
	}
	s.claim = claim
	verifiers := claim.Verifiers
	if len(verifiers) == 0 {
		verifiers = t.verifiers
	}
	if len(verifiers) > 0 {
		if proposal, err := record.Propose(t.version, claim.Envelope, verifiers); err == nil {
			s.predicted = proposal.Body
		}
	}
	for _, item := range inquiry.Known {
		if item.Basis != basisV1 && item.Basis != basisV2 {
			continue
		}
		if e, err := parseEntry(item.Basis, item.Body); err == nil && matches(e.Body, claim) {
			s.hint(uuidOf(e.Body), strconv.FormatInt(int64(e.Index), 10))
		}
	}
	s.hint(inquiry.Subject.Claims["uuid"], inquiry.Subject.Claims["index"])
	for _, announced := range notes[duplicate](inquiry.Known, basisDuplicate) {
		s.hint(announced.UUID, announced.Index)
	}
	return s
}

// hint keeps a UUID and an index if they are well formed. Without its tree ID, a UUID is sought in every shard.
func (s *search) hint(uuid, index string) {
	uuid = strings.ToLower(strings.TrimSpace(uuid))
	if _, err := hex.DecodeString(uuid); err == nil && (len(uuid) == uuidDigits || len(uuid) == uuidDigits+16) {
		if uuid = uuid[len(uuid)-uuidDigits:]; !slices.Contains(s.uuids, uuid) {
			s.uuids = append(s.uuids, uuid)
		}
	}
	if at, err := strconv.ParseUint(strings.TrimSpace(index), 10, 63); err == nil && !slices.Contains(s.indexes, at) {
		s.indexes = append(s.indexes, at)
	}
}

func (s *search) try(where string) {
	if !slices.Contains(s.tried, where) {
		s.tried = append(s.tried, where)
	}
}

func uuidOf(body []byte) string { return hex.EncodeToString(merklelog.LeafHash(body)) }
