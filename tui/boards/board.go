package boards

import (
	"slices"

	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/ui"
)

// board is the layout that these screens share: a table, and below it more about the row at the cursor.
type board[T any] struct {
	head    ui.Doc
	empty   string
	columns []ui.Column
	cells   func(*T) []ui.Line
	explain func(*ui.Doc, *T)
}

func (b board[T]) draw(list *ui.List[T], height int) []ui.Line {
	width := b.head.Width
	if list.Under() == nil {
		b.head.Blank()
		b.head.Hang(ui.Gap(2), themes.Muted, b.empty)
		return b.head.Lines
	}
	foot := ui.Doc{Width: width, Lines: []ui.Line{nil}}
	b.explain(&foot, list.Under())
	room := height - len(b.head.Lines)
	rows := list.Rows(ui.NewTable(width, b.columns...), room-min(max(len(foot.Lines), room/3), room*2/3), b.cells)
	return slices.Concat(b.head.Lines, rows, foot.Lines)
}
