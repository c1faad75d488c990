package rekor

import (
	"errors"

	"github.com/indoubt/indoubt/adapters/rekor/record"
	"github.com/indoubt/indoubt/adapters/rekor/wire"
)

// entry is a log entry in the protobuf JSON of bundles and of Rekor v2. Nothing in it is verified.
type entry struct {
	Index       wire.Int   `json:"logIndex"` // on v1, across shards
	LogID       wire.KeyID `json:"logId"`
	KindVersion struct {
		Kind    string `json:"kind"`
		Version string `json:"version"`
	} `json:"kindVersion,omitzero"`
	Time    wire.Int `json:"integratedTime,omitzero"`
	Promise struct {
		SET wire.Bytes `json:"signedEntryTimestamp"`
	} `json:"inclusionPromise,omitzero"`
	Proof *inclusion `json:"inclusionProof"`
	Body  wire.Bytes `json:"canonicalizedBody"`
}

type inclusion struct {
	Index      wire.Int     `json:"logIndex"` // within the shard
	Size       wire.Int     `json:"treeSize"`
	Root       wire.Bytes   `json:"rootHash"`
	Path       []wire.Bytes `json:"hashes"`
	Checkpoint struct {
		Note string `json:"envelope"`
	} `json:"checkpoint"`
}

func (p *inclusion) setPath(path [][]byte) {
	p.Path = make([]wire.Bytes, len(path))
	for i, hash := range path {
		p.Path[i] = hash
	}
}

var errNoEntry = errors.New("the log's answer is not an entry")

// parseEntry reads evidence of either entry basis.
func parseEntry(basis string, answer []byte) (*entry, error) {
	if basis == basisV1 {
		return parseV1Entry(answer)
	}
	var e entry
	if wire.Unmarshal(answer, &e) != nil || len(e.Body) == 0 {
		return nil, errNoEntry
	}
	return &e, nil
}

// parseV1Entry reads the REST form. The ID that keys it is left aside: the body's hash is the UUID.
func parseV1Entry(answer []byte) (*entry, error) {
	var byID map[string]struct {
		Body         wire.Bytes `json:"body"`
		Time         wire.Int   `json:"integratedTime"`
		LogID        wire.Hex   `json:"logID"`
		Index        wire.Int   `json:"logIndex"`
		Verification struct {
			SET   wire.Bytes `json:"signedEntryTimestamp"`
			Proof *struct {
				Index      wire.Int   `json:"logIndex"`
				Size       wire.Int   `json:"treeSize"`
				Root       wire.Hex   `json:"rootHash"`
				Path       []wire.Hex `json:"hashes"`
				Checkpoint string     `json:"checkpoint"`
			} `json:"inclusionProof"`
		} `json:"verification"`
	}
	if wire.Unmarshal(answer, &byID) != nil || len(byID) != 1 {
		return nil, errNoEntry
	}
	var e entry
	for _, rest := range byID {
		e.Body, e.Time, e.Index = rest.Body, rest.Time, rest.Index
		e.LogID.KeyID, e.Promise.SET = wire.Bytes(rest.LogID), rest.Verification.SET
		if proof := rest.Verification.Proof; proof != nil {
			e.Proof = &inclusion{Index: proof.Index, Size: proof.Size, Root: wire.Bytes(proof.Root)}
			e.Proof.setPath(wire.Plain(proof.Path))
			e.Proof.Checkpoint.Note = proof.Checkpoint
		}
	}
	if len(e.Body) == 0 {
		return nil, errNoEntry
	}
	return &e, nil
}

// matches reports whether a body is for the claim. It steers a search, and proves nothing.
func matches(canonical []byte, claim *record.Claim) bool {
	body, err := record.ParseBody(canonical)
	return err == nil && body.Matches(claim) == nil
}
