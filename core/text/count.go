package text

import "github.com/dustin/go-humanize"

// Number groups the digits of n.
func Number(n int) string { return humanize.Comma(int64(n)) }

// Count writes n with a noun whose plural ends in s.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(n) + " " + noun
}
