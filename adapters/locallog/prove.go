package locallog

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/transparency-dev/formats/proof"

	"github.com/indoubt/indoubt/adapters/merklelog"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/text"
)

// The bases of this prover's evidence.
const (
	basisProof = "tlog-proof" // in the C2SP format of that name
	basisMiss  = "local-not-found"
)

func (s *state) prove(ctx context.Context, index uint64) (job.Evidence, error) {
	path, err := s.tree.Inclusion(ctx, index)
	if err != nil {
		return job.Evidence{}, err
	}
	p := proof.TLogProof{Index: index, Checkpoint: s.head.Note}
	for _, hash := range path {
		p.Hashes = append(p.Hashes, [merklelog.HashSize]byte(hash))
	}
	return job.Evidence{Basis: basisProof, Body: p.Marshal()}, nil
}

// keysOf returns the verifier keys that a job was sent under, the latest first.
func keysOf(s job.Subject) []string {
	var keys []string
	for _, attempt := range slices.Backward(s.Attempts) {
		if key := attempt.Claims[claimKey]; key != "" && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// Fetch reads proofs from the store, and signs nothing.
func (t *target) Fetch(ctx context.Context, inquiries []port.Inquiry) []port.Result[[]job.Evidence] {
	results := make([]port.Result[[]job.Evidence], len(inquiries))
	t.visit(ctx, inquiries, func(i int, _ *state, evidence []job.Evidence, err error) {
		results[i] = port.Result[[]job.Evidence]{Value: evidence, Err: err}
	})
	// A worker that was killed after its commit did not keep the checkpoint that these proofs release.
	if s, key, unsafe := t.audited(ctx); unsafe == nil && key != nil && s.head != nil {
		if err := t.files.keepCheckpoint(s.head); err != nil {
			return port.Fail[[]job.Evidence](len(inquiries), err)
		}
	}
	return results
}

// visit hands over each job's present evidence, from the log that it was last sent to.
func (t *target) visit(ctx context.Context, inquiries []port.Inquiry, found func(i int, s *state, evidence []job.Evidence, err error)) {
	byOrigin := map[string][]int{}
	for i, inquiry := range inquiries {
		origin := t.origin
		if keys := keysOf(inquiry.Subject); len(keys) > 0 {
			origin, _, _ = strings.Cut(keys[0], "+")
		}
		byOrigin[origin] = append(byOrigin[origin], i)
	}
	for origin, members := range byOrigin {
		leaves := make([][]byte, len(members))
		for at, i := range members {
			leaves[at] = merklelog.LeafHash(inquiries[i].Subject.Payload)
		}
		var indexes map[string]uint64
		s, err := t.load(ctx, origin)
		if err == nil {
			indexes, err = s.indexes(ctx, leaves)
		}
		for at, i := range members {
			if err != nil {
				found(i, nil, nil, err)
			} else if index, ok := indexes[string(leaves[at])]; !ok {
				found(i, s, []job.Evidence{{Basis: basisMiss, Body: []byte("not in " + origin)}}, nil)
			} else if p, err := s.prove(ctx, index); err != nil {
				found(i, nil, nil, err)
			} else {
				found(i, s, []job.Evidence{p}, nil)
			}
		}
	}
}

// Verify checks proofs against the keys that the job's attempts recorded before they left.
func (t *target) Verify(s job.Subject, evidence []job.Evidence) job.Verdict {
	v, _ := t.weigh(s, evidence)
	return v
}

func (t *target) weigh(s job.Subject, evidence []job.Evidence) (job.Verdict, []*signedHead) {
	var verdicts []job.Verdict
	var heads []*signedHead
	for _, item := range evidence {
		switch item.Basis {
		case basisMiss:
			verdicts = append(verdicts, job.Verdict{
				Conclusion: job.Unproven, Outcome: job.OutcomeNotFound, Basis: basisMiss, Summary: "The local log does not have it.",
			})
		case basisProof:
			v, head := t.check(s.Payload, item.Body, keysOf(s))
			if verdicts = append(verdicts, v); head != nil {
				heads = append(heads, head)
			}
		}
	}
	return merklelog.Weigh(verdicts), heads
}

// VerifyProof says, offline, whether a C2SP tlog-proof puts a file in the log with that verifier key.
func VerifyProof(file, tlogProof []byte, logKey string) job.Verdict {
	if decoded, err := text.Decode(tlogProof); err == nil {
		tlogProof = []byte(strings.TrimSpace(string(decoded)))
	}
	v, _ := new(target).check(file, tlogProof, []string{strings.TrimSpace(logKey)})
	return v
}

func (t *target) check(file, tlogProof []byte, keys []string) (job.Verdict, *signedHead) {
	var (
		given    proof.TLogProof
		head     *signedHead
		included merklelog.Proof
	)
	v := merklelog.Check(
		merklelog.Step{Name: "checkpoint", Outcome: job.OutcomeBadSignature, Run: func() (string, error) {
			if given.Unmarshal(tlogProof) != nil {
				return "", errors.New("the proof is not in the tlog-proof format")
			}
			err := errors.New("the job was never sent, so no key is on record for it")
			for _, key := range keys {
				if head, err = t.open(key, given.Checkpoint); err == nil {
					return fmt.Sprintf("the log's key signed a tree of size %d", head.Size), nil
				}
			}
			return "", err
		}},
		merklelog.Step{Name: "proof", Outcome: job.OutcomeBadInclusion, Run: func() (string, error) {
			included = merklelog.Proof{Index: given.Index, Size: head.Size, Root: head.Hash, Leaf: merklelog.LeafHash(file)}
			for i := range given.Hashes {
				included.Path = append(included.Path, given.Hashes[i][:])
			}
			return included.Check()
		}},
	)
	if v.Basis = basisProof; head != nil {
		v.Heads = []job.Head{head.Head()}
	}
	if v.Is(job.Landed) {
		v.Summary = fmt.Sprintf("Proven in %s at index %d.", text.Line(head.Origin), given.Index)
		v.Locators = job.Fields{{Name: "uuid", Value: hex.EncodeToString(included.Leaf)}, {Name: "index", Value: strconv.FormatUint(given.Index, 10)}}
		v.Facts = job.Fields{{Name: "log key", Value: text.Line(head.key)}}
		v.Inclusion = included.Display()
		v.Limits = []string{"That anyone else has seen it: whoever holds the key could sign another tree.", "When it was logged."}
	}
	return v, head
}
