package text

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	redacted = "[redacted]"
	// MaxError is the length, in characters, to which stored error text is cut.
	MaxError = 600
	// Shorter values are too likely to be ordinary words, such as "v1" or "rpc".
	minSecret = 6
)

var (
	urlPattern        = regexp.MustCompile(`(?i)\b([a-z][a-z0-9+.-]*:(?:\\?/){2})(?:[^\s/"'<>]*@)?([^\s/\\?#"'<>,;)]*)(?:[/\\?#][^\s"'<>]*)?`)
	credentialPattern = regexp.MustCompile(`(?i)(\bbearer\s+|\b(?:password|passwd|token|secret|api[_-]?key)"?\s*=\s*|"(?:password|token|secret|api[_-]?key)"\s*:\s*)(?:"[^"]*"|'[^']*'|[^\s"',;&]+)`)
	credentialWords   = []string{"bearer", "passw", "token", "secret", "key"}

	// Secrets are process-wide because any peer may echo any of them in an error.
	secrets struct {
		sync.RWMutex
		longestFirst []string
	}
)

// Secret makes Redact remove value wherever it appears.
func Secret(value string) {
	secrets.Lock()
	defer secrets.Unlock()
	if len(value) < minSecret || slices.Contains(secrets.longestFirst, value) {
		return
	}
	secrets.longestFirst = append(secrets.longestFirst, value)
	slices.SortFunc(secrets.longestFirst, func(a, b string) int { return len(b) - len(a) })
}

// SecretURL registers the parts of a URL in which providers put keys.
func SecretURL(u *url.URL) {
	if password, ok := u.User.Password(); ok {
		Secret(password)
	} else {
		Secret(u.User.Username())
	}
	for segment := range strings.SplitSeq(u.Path, "/") {
		// A plain lower-case word, such as "mainnet", names a route.
		if len(segment) > 15 || strings.ContainsFunc(segment, func(r rune) bool { return r < 'a' || r > 'z' }) {
			Secret(segment)
		}
	}
	for _, values := range u.Query() {
		for _, value := range values {
			Secret(value)
		}
	}
}

// Redact removes registered secrets, anything shaped like a credential, and
// every URL's userinfo, path and query.
func Redact(s string) string {
	s = RedactSecrets(s) // first, since cutting a URL short could leave part of one
	if strings.Contains(s, ":/") || strings.Contains(s, `:\/`) {
		s = urlPattern.ReplaceAllString(s, "$1$2")
	}
	// Most errors hold no such word, and the pattern costs far more than looking for one.
	if lower := strings.ToLower(s); slices.ContainsFunc(credentialWords, func(word string) bool { return strings.Contains(lower, word) }) {
		s = credentialPattern.ReplaceAllString(s, "${1}"+redacted)
	}
	return s
}

// RedactSecrets removes registered secrets only, for text whose URLs are part of its meaning.
func RedactSecrets(s string) string {
	secrets.RLock()
	defer secrets.RUnlock()
	for _, secret := range secrets.longestFirst {
		s = strings.ReplaceAll(s, secret, redacted)
	}
	return s
}

// Safe prepares outside error text for storing or showing: redacted, on one line, and bounded.
func Safe(s string) string {
	if s == "" {
		return ""
	}
	return Cut(strings.TrimSpace(Line(Redact(s))), MaxError)
}

// Error is Safe for an error, and empty for nil.
func Error(err error) string {
	if err == nil {
		return ""
	}
	return Safe(err.Error())
}
