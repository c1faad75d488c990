package ui

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/core/watch"
	"github.com/indoubt/indoubt/themes"
)

var plain = Painter{Theme: &themes.Theme{}}

func FuzzLayout(f *testing.F) {
	for _, seed := range []string{"", "plain words", "日本語の名前", "e\u0301\u0301", "👩\u200d🚀", "\x1b[2J\u202e\xff\r\n"} {
		f.Add(seed, uint8(5))
		f.Add(strings.Repeat(seed, 9), uint8(20))
	}
	f.Fuzz(func(t *testing.T, s string, size uint8) {
		width := int(size)
		line := Join(Text("|"), Strong(s), Text("|")).Fit(width)
		if painted := plain.Paint([]Line{line}, width); line.Width() != width || strings.ContainsFunc(painted, text.Unsafe) {
			t.Errorf("%q is %d cells, for %d", painted, line.Width(), width)
		}
		if ascii := (Painter{plain.Theme, true}).Paint([]Line{line}, width); len(ascii) != width {
			t.Errorf("in ASCII it is %q, for %d", ascii, width)
		}
	})
}

func TestWrappingLosesNothingAndFits(t *testing.T) {
	const words = "a long-hyphenated phrase, 日本語の名前日本語の名前日本語の名前 and 0x96310c8d7184a701cd2f3831dcad3c701a86d46b4a6faa56f1"
	for width := 12; width < 80; width++ {
		rows := Wrap(words, width)
		if slices.ContainsFunc(rows, func(row string) bool { return ansi.StringWidthWc(row) > width }) ||
			strings.ReplaceAll(strings.Join(rows, ""), " ", "") != strings.ReplaceAll(words, " ", "") {
			t.Errorf("at %d: %q", width, rows)
		}
	}
}

func TestAListKeepsAGhostUntilTheCursorMoves(t *testing.T) {
	for step, want := range map[int]string{1: "c", -1: "a"} {
		l := List[string]{Same: func(a, b *string) bool { return *a == *b }}
		l.Reset([]string{"a", "b", "c"}, 1)
		for range 2 {
			if l.Update([]string{"a", "c"}); l.Selected() != nil || *l.Under() != "b" {
				t.Fatalf("the cursor is on %s", *l.Under())
			}
		}
		if l.Move(step); *l.Selected() != want || len(l.Items()) != 2 {
			t.Errorf("a step of %d leads to %s in %v", step, *l.Selected(), l.Items())
		}
	}
}

func TestAGhostIsCutOnlyWhereItHasText(t *testing.T) {
	row := NewTable(30, Column{Grow: true}).Row(RowState{Gone: true}, Text("short"))
	if got := plain.Paint([]Line{row}, 30); strings.Contains(got, Ellipsis) || !strings.HasSuffix(got, "(gone)") {
		t.Errorf("the row is %q", got)
	}
}

func TestAChartShowsZeroAndUnwatchedApart(t *testing.T) {
	now := time.Now()
	var samples []watch.Sample
	for ago, depth := range map[int]int{9: 0, 8: 1, 2: 300, 1: 600, 0: 0} {
		samples = append(samples, watch.Sample{At: now.Add(-time.Duration(ago) * watch.SampleInterval), Depth: depth})
	}
	slices.SortFunc(samples, func(a, b watch.Sample) int { return a.At.Compare(b.At) })
	series := Series(samples, now, 2*time.Minute, 12, func(_, at *watch.Sample) float64 { return float64(at.Depth) })
	if got := plain.Paint(Bars(series, 1, themes.Text), 12); got != "··▁▂·····▄▇▁" {
		t.Errorf("the chart is %s", got)
	}
}
