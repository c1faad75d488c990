package rpc

import (
	"regexp"
	"strings"

	"github.com/ethereum/go-ethereum/accounts/abi"

	"github.com/indoubt/indoubt/core/text"
)

// A node may echo a request, and a request may hold a signed transaction.
var longHex = regexp.MustCompile(`[0-9a-fA-F]{130,}`)

func safe(message string) string { return text.Safe(longHex.ReplaceAllString(message, "[bytes]")) }

var (
	token = regexp.MustCompile(`[a-z]+://\S+|[\w-]+(?:[+/][\w-]+)*`)
	// prose is what a node explains itself with: a word, an abbreviation, a method, a number, an address, an origin.
	prose = regexp.MustCompile(`^(?:[A-Za-z][a-z]{0,13}(?:[A-Z][a-z]{1,13}){0,4}|[A-Z]{2,4}-?\d{0,4}|eth_[A-Za-z]+|` +
		`in-flight|sub-pool|replay-protected|exist/is|-?\d{0,30}|0x[0-9a-fA-F]{0,40}|[a-z]+://\S+)$`)
)

// Error hides whatever in the message could be a key. A provider can quote one of its own
// upstream's, which is on no list of secrets. A contract's revert reason is public, and stays.
func (e *Error) Error() string {
	reason, _ := abi.UnpackRevert(e.RevertData())
	return token.ReplaceAllStringFunc(e.Message, func(word string) string {
		if prose.MatchString(word) || strings.Contains(reason, word) {
			return word
		}
		return "[hidden]"
	})
}
