package text

import "strings"

const maxFolded = 120

// Fold replaces each word that holds a digit with "#", so that errors which
// differ only in ids, addresses and numbers read as one cause.
func Fold(s string) string {
	var out strings.Builder
	for len(s) > 0 {
		end := strings.IndexFunc(s, func(r rune) bool { return !inWord(r) })
		switch {
		case end == 0:
			out.WriteByte(s[0])
			s = s[1:]
			continue
		case end < 0:
			end = len(s)
		}
		if word := s[:end]; strings.ContainsAny(word, "0123456789") {
			out.WriteByte('#')
		} else {
			out.WriteString(word)
		}
		s = s[end:]
	}
	return Cut(schemes.Replace(addressRuns.Replace(out.String())), maxFolded)
}

var (
	addressRuns = strings.NewReplacer("#.#.#.#:#", "#", "#.#.#.#", "#", "#:#:#.#", "#", "#:#:#", "#", "#.#", "#")
	schemes     = strings.NewReplacer("https://", "", "http://", "")
)

func inWord(r rune) bool {
	return r == '-' || r == '_' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
}
