package config

import (
	"slices"
	"strings"
)

// Suggest says what to write in place of a word that is none of the choices: a near match, or else all of them.
func Suggest(word string, choices []string) string {
	choices = slices.Sorted(slices.Values(choices))
	best, least := "", 1+max(len(word)/3, 1)
	for _, choice := range choices {
		if d := distance(strings.ToLower(word), strings.ToLower(choice)); d < least {
			best, least = choice, d
		}
	}
	switch {
	case best != "":
		return "did you mean " + best + "?"
	case len(choices) == 0:
		return "add one to the configuration"
	}
	return "use one of " + strings.Join(choices, ", ")
}

// distance counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func distance(a, b string) int {
	var twoBack, previous, row []int
	for i := 0; i <= len(a); i++ {
		twoBack, previous, row = previous, row, make([]int, len(b)+1)
		for j := range row {
			switch {
			case i == 0 || j == 0:
				row[j] = i + j
			case a[i-1] == b[j-1]:
				row[j] = previous[j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				row[j] = 1 + min(twoBack[j-2], previous[j], row[j-1])
			default:
				row[j] = 1 + min(previous[j-1], previous[j], row[j-1])
			}
		}
	}
	return row[len(b)]
}
