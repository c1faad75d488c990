// Package jobfile reads native EVM jobs: a contract call, its effect key, and how to recognise its effect.
package jobfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/big"
	"strings"
	"unicode/utf8"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/params"

	"github.com/indoubt/indoubt/adapters/evm/proof"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// Limits on one job.
const (
	MaxData = 127 << 10 // leaves room for the rest of a transaction under go-ethereum's 128 KiB
	MaxName = 256       // bytes in a key or a subject
	MaxJob  = 1 << 20
)

const example = `{"key":"order-17","to":"0x...","data":"0x..."}`

// Job is a job's meaning, whichever way it was spelled.
type Job struct {
	Key       string
	To        common.Address
	Data      []byte
	Value     *big.Int
	Gas       uint64 // zero to estimate it
	Operation proof.Operation
	Subject   string
	Event     *proof.Event
	Exists    *proof.EffectCheck
}

// Call is the digest of the transaction that the job makes.
func (j *Job) Call() common.Hash { return proof.CallDigest(&j.To, j.Value, j.Data) }

type spelledJob struct {
	Key       string          `json:"key"`
	To        string          `json:"to"`
	Data      string          `json:"data"`
	Value     json.RawMessage `json:"value"`
	Gas       json.RawMessage `json:"gas"`
	Operation string          `json:"operation"`
	Subject   string          `json:"subject"`
	Event     *struct {
		Address string         `json:"address"`
		Topics  []*string      `json:"topics"`
		Words   map[int]string `json:"words"`
	} `json:"event"`
	Exists *struct {
		To            string   `json:"to"`
		Data          string   `json:"data"`
		AbsentReverts []string `json:"absent_reverts"`
		AbsentReasons []string `json:"absent_reasons"`
	} `json:"exists"`
}

// Parse reads one job. Its error is bad input that names every field at fault.
func Parse(payload []byte) (*Job, error) {
	spelled, err := decode(payload)
	if err != nil {
		return nil, err
	}
	var f fields
	j := &Job{
		Key:       f.name("key", spelled.Key),
		To:        f.address("to", spelled.To),
		Data:      f.bytes("data", spelled.Data),
		Value:     f.number("value", spelled.Value),
		Operation: proof.Operation(strings.ToLower(strings.TrimSpace(spelled.Operation))),
		Subject:   f.name("subject", spelled.Subject),
	}
	f.require(j.Key != "", `"key" is missing: it names the effect, so that the job is published once`)
	gas := f.number("gas", spelled.Gas)
	j.Gas = gas.Uint64()
	least := leastGas(j.Data)
	f.require(gas.IsUint64() && (j.Gas == 0 || j.Gas >= least), `"gas" must be at least %d, or left out to be estimated`, least)
	if j.Operation == proof.Unmarked {
		j.Operation = proof.Update
	}
	f.require(j.Operation == proof.Create || j.Operation == proof.Update, `"operation" must be "create" or "update"`)
	if e := spelled.Event; e != nil {
		j.Event = &proof.Event{Emitter: f.addressOr("event.address", e.Address, j.To), Topics: f.topics(e.Topics), Words: f.words(e.Words)}
	}
	if e := spelled.Exists; e != nil {
		f.require(j.Operation == proof.Create, `"exists" needs "operation":"create": absence proves nothing about an update`)
		j.Exists = &proof.EffectCheck{
			To: f.addressOr("exists.to", e.To, j.To), Data: f.bytes("exists.data", e.Data), AbsentIfZero: true, AbsentReasons: e.AbsentReasons,
		}
		for _, prefix := range e.AbsentReverts {
			j.Exists.AbsentReverts = append(j.Exists.AbsentReverts, f.bytes("exists.absent_reverts", prefix))
		}
	}
	if len(f.faults) > 0 {
		return nil, problem.BadInput("%s", text.Cut(text.Line(strings.Join(f.faults, "; ")), text.MaxError))
	}
	return j, nil
}

// leastGas is the floor that EIP-7623 sets for the data. A transaction that nodes refuse would hold its nonce.
func leastGas(data []byte) uint64 {
	zeros := bytes.Count(data, []byte{0})
	tokens := uint64(zeros) + uint64(len(data)-zeros)*params.TxTokenPerNonZeroByte
	return params.TxGas + tokens*params.TxCostFloorPerToken
}

func decode(payload []byte) (*spelledJob, error) {
	if len(payload) > MaxJob {
		return nil, problem.BadInput("the job is larger than the limit of 1 MiB")
	}
	payload, err := text.Decode(payload)
	if err != nil || !utf8.Valid(payload) {
		return nil, problem.BadInput("the job is not UTF-8 text")
	}
	decoder := json.NewDecoder(bytes.NewReader(payload))
	decoder.DisallowUnknownFields()
	var spelled spelledJob
	err = decoder.Decode(&spelled)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mistyped.Field != "" {
		err = fmt.Errorf("%q cannot be a JSON %s", mistyped.Field, mistyped.Value)
	} else if ok {
		err = errors.New("a job is a JSON object")
	} else if _, end := decoder.Token(); err == nil && end != io.EOF {
		err = errors.New("something follows the job")
	}
	if err != nil {
		return nil, problem.BadInput("%s", strings.TrimPrefix(text.Error(err), "json: ")).Then("write a job like %s", example)
	}
	return &spelled, nil
}
