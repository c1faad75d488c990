package ui

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/indoubt/indoubt/core/watch"
	"github.com/indoubt/indoubt/themes"
)

// Unwatched stands in a series for a stretch in which nothing was sampled.
const Unwatched = -1

// Spans are the stretches of time that a chart can cover.
var Spans = []time.Duration{2 * time.Minute, 5 * time.Minute, 15 * time.Minute, watch.HistorySpan}

// SpanOf returns the shortest of Spans that holds all that is remembered of the queues, up to 15 minutes.
func SpanOf(snapshot *watch.Snapshot) (index int) {
	for _, q := range snapshot.Queues {
		for index < len(Spans)-2 && len(q.History) > 0 && snapshot.At.Sub(q.History[0].At) > Spans[index] {
			index++
		}
	}
	return index
}

// Series spreads the samples of the last span over n columns, each taking its highest value.
// A value covers the time since the sample before, unless nobody was watching in between.
func Series(samples []watch.Sample, now time.Time, span time.Duration, n int, value func(before, at *watch.Sample) float64) []float64 {
	series := slices.Repeat([]float64{Unwatched}, n)
	if n == 0 || len(samples) == 0 {
		return series
	}
	// Columns end at a fresh sample, so that the chart moves only when there is another.
	if last := samples[len(samples)-1].At; now.Sub(last) < 3*watch.SampleInterval {
		now = last
	}
	column := func(t time.Time) int { return n - 1 - int(now.Sub(t)/(span/time.Duration(n))) }
	for i := range samples {
		at, before := &samples[i], &samples[max(i-1, 0)]
		if at.At.Sub(before.At) > 3*watch.SampleInterval {
			before = at
		}
		last := column(at.At)
		for c := max(min(column(before.At)+1, last), 0); c <= min(last, n-1); c++ {
			series[c] = max(series[c], value(before, at))
		}
	}
	return series
}

// Bars draws a series as bars of a height, top row first, scaled from zero to its peak.
func Bars(series []float64, height int, role themes.Role) []Line {
	peak := slices.Max(append([]float64{math.SmallestNonzeroFloat64}, series...))
	rows := make([]Line, height)
	for y := range rows {
		floor := (height - 1 - y) * len(levels)
		for _, value := range series {
			// The lowest level is kept for zero, so that a small value is still seen, and the highest is left clear of the row above.
			eighths := 1 + int(math.Ceil(value/peak*float64(height*len(levels)-2)))
			cell := span{text: " ", role: role}
			switch {
			case value == Unwatched && floor == 0:
				cell = span{text: Bullet, role: themes.Rule}
			case value == 0 && floor == 0:
				cell = span{text: string(levels[0]), role: themes.Rule}
			case value > 0 && eighths > floor:
				cell.text = string(levels[min(eighths-floor, len(levels))-1])
			}
			if last := len(rows[y]) - 1; last >= 0 && rows[y][last].role == cell.role {
				rows[y][last].text += cell.text
			} else {
				rows[y] = append(rows[y], cell)
			}
		}
	}
	return rows
}

// Meter draws how much of a whole is done.
func Meter(done, total, width int) Line {
	filled := min(width*done/max(total, 1), width)
	return Join(In(themes.Accent, strings.Repeat(Block, filled)), In(themes.Rule, strings.Repeat(Shade, width-filled)))
}
