package ui

import (
	"slices"

	"github.com/indoubt/indoubt/core/text"
)

// List is a cursor that follows an item, not a row. When its item leaves, the
// row stays as a ghost until the cursor is moved, so that no key lands on a neighbour.
type List[T any] struct {
	// Same reports whether two values are the same item, at different times.
	Same func(a, b *T) bool

	items  []T
	at     int
	top    int
	height int
	gone   bool
}

// Items includes the ghost, if there is one.
func (l *List[T]) Items() []T { return l.items }

// Index is the row of the cursor.
func (l *List[T]) Index() int { return l.at }

// Gone reports whether the cursor is on a ghost.
func (l *List[T]) Gone() bool { return l.gone }

// Under returns what the cursor is on, ghost or not, or nil.
func (l *List[T]) Under() *T {
	if len(l.items) == 0 {
		return nil
	}
	return &l.items[l.at]
}

// Selected returns the item that a key would act on, or nil.
func (l *List[T]) Selected() *T {
	if l.gone {
		return nil
	}
	return l.Under()
}

// Reset replaces the items, and puts the cursor on a row.
func (l *List[T]) Reset(items []T, at int) {
	l.items, l.at, l.top, l.gone = items, max(min(at, len(items)-1), 0), 0, false
}

// Find returns the row that the cursor's item has among the items, or -1.
func (l *List[T]) Find(items []T) int {
	if under := l.Under(); under != nil {
		for i := range items {
			if l.Same(&items[i], under) {
				return i
			}
		}
	}
	return -1
}

// Update replaces the items, and keeps the cursor on its item and at its place on the screen.
func (l *List[T]) Update(items []T) {
	if l.Under() == nil {
		l.Reset(items, 0)
		return
	}
	at := l.Find(items)
	if l.gone = at < 0; l.gone {
		at = min(l.at, len(items))
		items = slices.Insert(slices.Clone(items), at, *l.Under())
	}
	l.items, l.at, l.top = items, at, l.top+at-l.at
}

// Move steps the cursor, and drops the ghost.
func (l *List[T]) Move(by int) {
	if l.gone {
		l.items, l.gone = slices.Delete(l.items, l.at, l.at+1), false
		if by > 0 {
			by--
		}
	}
	l.at = max(min(l.at+by, len(l.items)-1), 0)
}

// Window returns the range of rows that fit a height, scrolled to show the cursor.
func (l *List[T]) Window(height int) (from, to int) {
	l.height = max(height, 1)
	l.top = max(min(l.top, l.at, len(l.items)-l.height), l.at-l.height+1, 0)
	return l.top, min(l.top+l.height, len(l.items))
}

// Height is that of the latest window.
func (l *List[T]) Height() int { return l.height }

// State says how to draw a row.
func (l *List[T]) State(i int) RowState {
	return RowState{Cursor: i == l.at, Gone: i == l.at && l.gone}
}

// Rows draws the table's header and the rows that fit a height.
func (l *List[T]) Rows(table Table, height int, cells func(*T) []Line) []Line {
	lines := []Line{table.Header()}
	for i, to := l.Window(height - 1); i < to; i++ {
		lines = append(lines, table.Row(l.State(i), cells(&l.items[i])...))
	}
	return lines
}

// Bindings move the cursor.
func (l *List[T]) Bindings() []Binding { return Movement(l.height, l.Move) }

// Pager scrolls through lines.
type Pager struct{ top, height int }

// Bindings scroll it.
func (p *Pager) Bindings() []Binding {
	return Movement(p.height, func(by int) { p.top = max(p.top+by, 0) })
}

// View returns the lines that fit a height. If there are more, its last line says so.
func (p *Pager) View(lines []Line, width, height int) []Line {
	if len(lines) <= height || height < 2 {
		p.top, p.height = 0, height
		return slices.Clip(lines[:max(min(len(lines), height), 0)])
	}
	p.height = height - 1
	p.top = min(p.top, len(lines)-p.height)
	where := Muted("end")
	if below := len(lines) - p.top - p.height; below > 0 {
		where = Hint(Down, text.Count(below, "more line"))
	}
	return append(slices.Clone(lines[p.top:p.top+p.height]), Rule(nil, where, width))
}
