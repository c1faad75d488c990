package text

import (
	"slices"
	"strings"
)

// Join joins the phrases that are not empty.
func Join(separator string, phrases ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(phrases), func(phrase string) bool { return phrase == "" }), separator)
}
