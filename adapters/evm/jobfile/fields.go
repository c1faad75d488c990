package jobfile

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/math"

	"github.com/indoubt/indoubt/core/text"
)

// fields reads values, and collects what is wrong with them.
type fields struct{ faults []string }

func (f *fields) require(ok bool, format string, args ...any) {
	if !ok {
		f.faults = append(f.faults, fmt.Sprintf(format, args...))
	}
}

func (f *fields) name(field, spelled string) string {
	name := strings.TrimSpace(spelled)
	f.require(len(name) <= MaxName, "%q is longer than %d bytes", field, MaxName)
	f.require(!strings.ContainsFunc(name, text.Unsafe), "%q holds a control character", field)
	return name
}

func hexDigits(spelled string) string {
	return strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(spelled), "0x"), "0X")
}

func (f *fields) bytes(field, spelled string) []byte {
	data, err := hex.DecodeString(hexDigits(spelled))
	odd := errors.Is(err, hex.ErrLength)
	f.require(!odd, "%q has an odd number of hex digits", field)
	f.require(err == nil || odd, "%q is not hex", field)
	f.require(len(data) <= MaxData, "%q is larger than the limit of %d KiB", field, MaxData>>10)
	return data
}

// parseAddress reads an address. One in mixed case must have the checksum of EIP-55.
func parseAddress(spelled string) (common.Address, error) {
	digits := hexDigits(spelled)
	address := common.HexToAddress(digits)
	switch {
	case len(digits) != 2*common.AddressLength || !common.IsHexAddress(digits):
		return address, errors.New("is not an address of 40 hex digits")
	case digits != strings.ToLower(digits) && digits != strings.ToUpper(digits) && "0x"+digits != address.Hex():
		return address, errors.New("fails its checksum, so it may be mistyped")
	}
	return address, nil
}

func (f *fields) address(field, spelled string) common.Address {
	address, err := parseAddress(spelled)
	if spelled == "" {
		err = errors.New("is missing")
	}
	f.require(err == nil, "%q %v", field, err)
	return address
}

func (f *fields) addressOr(field, spelled string, fallback common.Address) common.Address {
	if spelled == "" {
		return fallback
	}
	return f.address(field, spelled)
}

// number reads a JSON integer, or a string of decimal or 0x digits. One that is absent is zero.
func (f *fields) number(field string, raw json.RawMessage) *big.Int {
	spelled := string(raw)
	if spelled == "null" {
		spelled = ""
	}
	_ = json.Unmarshal(raw, &spelled) // anything but a string keeps its own spelling
	spelled = strings.TrimSpace(spelled)
	var n *big.Int
	if len(spelled) <= 80 {
		n, _ = math.ParseBig256(spelled)
	}
	switch {
	case strings.Contains(spelled, "-"):
		f.require(false, "%q is negative", field)
	case n == nil:
		f.require(false, "%q is not a whole number below 2^256", field)
	default:
		return n
	}
	return new(big.Int)
}

func (f *fields) word(field, spelled string) common.Hash {
	word, err := hex.DecodeString(hexDigits(spelled))
	f.require(err == nil && len(word) == common.HashLength, "each of %q must be 64 hex digits", field)
	return common.BytesToHash(word)
}

func (f *fields) topics(spelled []*string) []*common.Hash {
	if len(spelled) > 4 {
		f.require(false, `"event.topics" has more than the 4 that a log can have`)
		return nil
	}
	topics := make([]*common.Hash, len(spelled))
	for i, topic := range spelled {
		if topic != nil {
			topics[i] = new(f.word("event.topics", *topic))
		}
	}
	return topics
}

func (f *fields) words(spelled map[int]string) map[int]common.Hash {
	words := map[int]common.Hash{}
	for i, word := range spelled {
		f.require(i >= 0, `"event.words" counts from 0`)
		words[i] = f.word("event.words", word)
	}
	return words
}
