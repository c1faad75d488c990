package ui

import (
	"slices"

	"github.com/indoubt/indoubt/themes"
)

const columnGap = 2

// Column is a column of a table.
type Column struct {
	Title string
	Width int  // for one that grows, the least
	Grow  bool // takes a share of what the others leave
	Right bool
	From  int // the narrowest table that shows it
}

func (c Column) shown(width int) bool { return width >= c.From && (c.Width > 0 || c.Grow) }

// Table lays rows out in columns, after a gutter for the cursor and a mark.
type Table struct {
	columns []Column
	width   int
}

// NewTable fits the columns to a width.
func NewTable(width int, columns ...Column) Table {
	columns = slices.Clone(columns)
	spare, growing := width-4+columnGap, 0
	for _, c := range columns {
		if c.shown(width) {
			spare -= c.Width + columnGap
			if c.Grow {
				growing++
			}
		}
	}
	for i, c := range columns {
		if c.Grow && c.shown(width) {
			columns[i].Width = max(c.Width+spare/growing, 4)
		}
	}
	return Table{columns, width}
}

// Header is the row of titles.
func (t Table) Header() Line {
	titles := make([]Line, len(t.columns))
	for i, c := range t.columns {
		titles[i] = Muted(c.Title)
	}
	return t.Row(RowState{}, titles...)
}

// RowState is how a row stands to the operator.
type RowState struct {
	Cursor, Marked bool
	Gone           bool // its item has left the list, and it stays only because the cursor is on it
}

// Row lays out a cell for each column, shown or not.
func (t Table) Row(state RowState, cells ...Line) Line {
	row := make(Line, 0, 4*len(cells))
	for i, c := range t.columns {
		if !c.shown(t.width) {
			continue
		}
		if len(row) > 0 {
			row = append(row, Gap(columnGap)...)
		}
		if c.Right {
			row = append(row, cells[i].Right(c.Width)...)
		} else {
			row = append(row, cells[i].Fit(c.Width)...)
		}
	}
	if state.Gone {
		row = Spread(row.trimmed().As(themes.Muted), In(themes.Stale, "(gone)"), t.width-4)
	}
	gutter := []byte("   ")
	if state.Marked {
		gutter[0] = '*'
	}
	if !state.Cursor {
		return Join(In(themes.Accent, string(gutter)), row)
	}
	gutter[1] = '>'
	return Join(In(themes.Accent, string(gutter)), row).Fit(t.width).On(themes.Selected)
}

// Widest returns the width of the widest text among the items, within bounds.
func Widest[T any](items []T, least, most int, textOf func(*T) string) int {
	for i := range items {
		least = max(least, Text(textOf(&items[i])).Width())
	}
	return min(least, most)
}
