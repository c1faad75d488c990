package jobs

import (
	"context"
	"slices"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/queues"
	"github.com/indoubt/indoubt/tui/ui"
)

// window is the stretch of a listing that is held in memory: three strides, with the
// cursor kept in the middle one, so that scrolling does not wait and a refresh stays small.
type window struct {
	s      *ui.Session
	filter query.Filter
	order  query.Order
	// fromEnd reads the listing in reverse, since cursors only go forward. The rows are then drawn bottom up.
	fromEnd bool
	// starts holds each place that the window has started at, the present one last. It is empty at the top.
	starts []place

	rows ui.List[queues.Row]
	page ui.Loader[queues.Page]
	more bool // whether rows follow the window
	// loaded is called when the rows have been replaced.
	loaded func()
}

type place struct {
	after *queues.Cursor
	index int
}

func (w *window) stride() int { return max(w.rows.Height(), 50) }

func startOf(starts []place) place {
	if len(starts) == 0 {
		return place{}
	}
	return starts[len(starts)-1]
}

// restart reads from one end, after a change of filter or order.
func (w *window) restart(fromEnd bool) {
	w.fromEnd, w.starts = fromEnd, nil
	w.rows.Reset(nil, 0)
	w.page.Reset()
	w.refresh()
}

// refresh reads the window again, moving it if the cursor has left its middle.
func (w *window) refresh() { w.read(w.centred()) }

func (w *window) centred() []place {
	starts, at, stride := w.starts, w.rows.Index(), w.stride()
	switch {
	case w.more && at >= 2*stride:
		starts = append(slices.Clip(starts), place{w.rows.Items()[stride-1].Cursor, startOf(starts).index + stride})
	case len(starts) > 0 && at < stride:
		starts = starts[:len(starts)-1]
	}
	return starts
}

func (w *window) read(starts []place) {
	filter, order, limit := w.filter, w.order, 3*w.stride()
	order.Reverse = order.Reverse != w.fromEnd
	w.page.Load(w.s, func(ctx context.Context, c *console.Console) (queues.Page, error) {
		return c.Page(ctx, filter, order, startOf(starts).after, limit)
	}, func() {
		rows := w.page.Value.Rows
		if len(starts) != len(w.starts) && w.rows.Find(rows) < 0 && !w.rows.Gone() {
			w.read(w.starts) // the cursor turned round meanwhile, or its job has gone
			return
		}
		w.starts, w.more = starts, len(rows) == limit
		w.rows.Update(rows)
		w.loaded()
	})
}

// move steps down the screen, or up for a negative step.
func (w *window) move(by int) {
	if w.fromEnd {
		by = -by
	}
	switch {
	case by == ui.Far && w.more:
		w.restart(!w.fromEnd)
	case by == -ui.Far && len(w.starts) > 0:
		w.restart(w.fromEnd)
	default:
		w.rows.Move(by)
		if len(w.centred()) != len(w.starts) {
			w.refresh()
		}
	}
}

// position is the cursor's place in the whole listing, from 1.
func (w *window) position(total int) int {
	index := startOf(w.starts).index + w.rows.Index()
	if w.fromEnd {
		return max(total-index, 1)
	}
	return min(index+1, total)
}
