package jobfile

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"strconv"

	"github.com/indoubt/indoubt/adapters/evm/proof"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

const pinChain = "chain_id"

// Freezer admits jobs for one chain.
type Freezer struct{ ChainID uint64 }

// Split cuts a file of one job, an array of jobs or JSON Lines into jobs.
// A job that is wrong fails the whole file, with its line.
func (Freezer) Split(file []byte) ([][]byte, error) {
	file, err := text.Decode(file)
	if err != nil {
		return nil, problem.BadInput("the file is not text: %w", err)
	}
	atLine := func(offset int64, err error) error {
		return problem.BadInput("line %d: %w", 1+bytes.Count(file[:min(int(offset), len(file))], []byte("\n")), err)
	}
	decoder := json.NewDecoder(bytes.NewReader(file))
	isArray := bytes.HasPrefix(bytes.TrimSpace(file), []byte("["))
	if isArray {
		_, _ = decoder.Token() // the bracket that was just seen
	}
	var jobs [][]byte
	for decoder.More() {
		start := int64(len(file) - len(bytes.TrimLeft(file[decoder.InputOffset():], ", \t\r\n")))
		var one json.RawMessage
		if err := decoder.Decode(&one); err != nil {
			return nil, atLine(start, problem.BadInput("not JSON: %s", text.Error(err)).Then("write a job like %s", example))
		}
		if _, err := Parse(one); err != nil {
			return nil, atLine(start, err)
		}
		jobs = append(jobs, one)
	}
	if isArray {
		if _, err := decoder.Token(); err != nil {
			return nil, atLine(decoder.InputOffset(), errors.New("the array of jobs is not closed"))
		}
	}
	if _, err := decoder.Token(); err != io.EOF {
		return nil, atLine(decoder.InputOffset(), errors.New("something follows the last job"))
	}
	if len(jobs) == 0 {
		return nil, problem.BadInput("the file holds no job").Then("write one like %s", example)
	}
	return jobs, nil
}

// Freeze fixes a job's key and chain. Two spellings of the same job have the same content.
func (f Freezer) Freeze(s job.Submission) (job.Subject, error) {
	if len(s.Params) > 0 {
		return job.Subject{}, problem.BadInput("an EVM job takes no parameters besides its JSON")
	}
	j, err := Parse(s.Payload)
	if err != nil {
		return job.Subject{}, err
	}
	// The JSON of these values is canonical, and the gas limit changes nothing about the effect.
	meaning, err := json.Marshal([]any{j.Call(), j.Operation, j.Subject, j.Event, j.Exists})
	content := sha256.Sum256(meaning)
	return job.Subject{
		Kind: proof.Kind, Key: j.Key, Content: hex.EncodeToString(content[:]), Owns: j.Subject,
		Payload: s.Payload, Pins: job.Pins{pinChain: strconv.FormatUint(f.ChainID, 10)},
	}, err
}

// ChainOf returns the chain that a subject was frozen for.
func ChainOf(s job.Subject) uint64 {
	id, _ := strconv.ParseUint(s.Pins[pinChain], 10, 64)
	return id
}
