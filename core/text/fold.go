package text

import (
	"regexp"
	"slices"
	"strings"
)

const (
	maxFolded = 120
	digits    = "0123456789"
)

// Fold replaces each word that holds a digit with "#", so that errors which differ only in ids, addresses and
// numbers read as one cause. It keeps what tells causes apart: an HTTP status, and the host name in a URL.
func Fold(s string) string {
	var out strings.Builder
	var previous string // the word before, leaving aside a protocol's version
	for len(s) > 0 {
		end := strings.IndexFunc(s, func(r rune) bool { return !inWord(r) })
		switch {
		case end == 0:
			kept := 1
			if rest, inURL := strings.CutPrefix(s, "://"); inURL {
				kept = len("://") + len(hostName(rest))
			}
			out.WriteString(s[:kept])
			s = s[kept:]
			continue
		case end < 0:
			end = len(s)
		}
		word := s[:end]
		if s = s[end:]; !strings.ContainsAny(word, digits) || isStatus(previous, word, s) {
			out.WriteString(word)
		} else {
			out.WriteByte('#')
		}
		if len(word) > 1 {
			previous = word
		}
	}
	return Cut(schemes.Replace(addressRuns.Replace(out.String())), maxFolded)
}

var (
	addressRuns = strings.NewReplacer("#.#.#.#:#", "#", "#.#.#.#", "#", "#:#:#.#", "#", "#:#:#", "#", "#.#", "#")
	schemes     = strings.NewReplacer("https://", "", "http://", "")

	// The words that clients put before a status. "success" is from .NET's "does not indicate success: 503".
	statusLeads  = []string{"http", "status", "code", "statuscode", "status_code", "error", "success", "answered", "responded", "failed"}
	reasonPhrase = regexp.MustCompile(`^[ ()]+[A-Z][a-z]{2}`)
)

// isStatus tells a failing HTTP status from a count, by the word before it or the reason phrase after it.
func isStatus(previous, word, rest string) bool {
	return len(word) == 3 && '3' <= word[0] && word[0] <= '5' && strings.Trim(word, digits) == "" &&
		(slices.Contains(statusLeads, strings.ToLower(previous)) || reasonPhrase.MatchString(rest))
}

// hostName returns the name that s starts with, and nothing for an IP address.
func hostName(s string) string {
	if end := strings.IndexFunc(s, func(r rune) bool { return !inWord(r) && r != '.' }); end >= 0 {
		s = s[:end]
	}
	if strings.Trim(s, digits+".") == "" {
		return ""
	}
	return s
}

func inWord(r rune) bool {
	return r == '-' || r == '_' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
}
