package trace

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

// The journal has no index on state and no change log, and a reader blocks its workers'
// commits. So its rows are kept in memory, and read a short block at a time.
var (
	blockRows = 1024
	// blocksPerRefresh bounds the known blocks that one refresh reads again. A larger
	// journal catches up with a change over several, and says so meanwhile.
	blocksPerRefresh = 32
)

// block is a range of rowids as they were at one moment. It is replaced, never modified.
type block struct {
	first, last int64
	entries     []entry // in order of rowid
	counts      map[*shape]int
	generation  int
	readAt      time.Time
}

// index keeps up with the journal.
type index struct {
	journal journal
	turn    *semaphore.Weighted // guards the rest; a mutex would outwait a caller's deadline

	conn        *connection
	file        fs.FileInfo
	dataVersion int64
	generation  int      // counts the changes noticed
	blocks      []*block // cover every rowid, in order

	suspects sync.Map // rowids whose blocks are read first
}

func newIndex(j journal) *index { return &index{journal: j, turn: semaphore.NewWeighted(1)} }

// suspect notes that an operator is looking at a row, or has changed it.
func (x *index) suspect(rowid int64) { x.suspects.Store(rowid, true) }

func (x *index) close() error {
	_ = x.turn.Acquire(context.Background(), 1)
	defer x.turn.Release(1)
	return x.disconnect()
}

func (x *index) disconnect() (err error) {
	if x.conn != nil {
		err, x.conn = x.conn.close(), nil
	}
	return err
}

// reading is the journal as far as it has been read.
type reading struct {
	blocks []*block
	whole  bool
	// behindSince is the oldest reading of rows that may have changed since; zero if there are none.
	behindSince time.Time
}

// reach is the most blocks that a refresh reads: past those that it knows, and again among those.
type reach struct{ onward, again int }

func wholeJournal() reach { return reach{math.MaxInt, blocksPerRefresh} }

func (x *index) refresh(ctx context.Context, most reach) (r reading, err error) {
	if err := x.turn.Acquire(ctx, 1); err != nil {
		return r, err
	}
	defer x.turn.Release(1)
	if err = x.notice(context.WithoutCancel(ctx)); err == nil {
		err = x.catchUp(ctx, most)
	}
	if err != nil {
		if !errors.Is(err, ctx.Err()) { // a caller that gave up is no reason to read everything again
			_ = x.disconnect()
		}
		return r, x.journal.explain(err)
	}
	for _, b := range x.blocks {
		if b.generation != x.generation && (r.behindSince.IsZero() || b.readAt.Before(r.behindSince)) {
			r.behindSince = b.readAt
		}
	}
	r.blocks, r.whole = slices.Clone(x.blocks), x.tail().generation == x.generation
	return r, nil
}

func (x *index) tail() *block { return x.blocks[len(x.blocks)-1] }

// notice starts a new generation if the journal was written to or replaced.
func (x *index) notice(ctx context.Context) error {
	file, err := x.journal.stat()
	if err != nil {
		return err
	}
	if x.file == nil || !os.SameFile(x.file, file) {
		_ = x.disconnect()
		x.blocks = []*block{{first: math.MinInt64, last: math.MaxInt64}}
	}
	if x.file != nil && !x.file.ModTime().Equal(file.ModTime()) {
		_ = x.disconnect() // SQLite does not notice a backup copied over the file
	}
	if x.file = file; x.conn == nil {
		conn, err := x.journal.connect(ctx, readOnly)
		if err != nil {
			return err
		}
		x.conn, x.dataVersion = &conn, -1
	}
	before := x.dataVersion
	if err := x.conn.QueryRowContext(ctx, "PRAGMA data_version").Scan(&x.dataVersion); err != nil {
		return err
	}
	if x.dataVersion != before {
		x.generation++
	}
	return nil
}

// catchUp keeps what it has read even if it is cut short, so a large journal is loaded in the end.
func (x *index) catchUp(ctx context.Context, most reach) error {
	var parsing errgroup.Group // one block is parsed while the next is read
	parsing.SetLimit(runtime.GOMAXPROCS(0) + 1)
	defer func() { _ = parsing.Wait() }()
	replace := func(i int, last int64, rows []row) {
		old := x.blocks[i]
		b := &block{first: old.first, last: last, generation: x.generation, readAt: time.Now()}
		x.blocks[i] = b
		parsing.Go(func() error { b.fill(rows, old.entries); return nil })
	}
	for _, i := range x.due(most.again) {
		rows, err := x.read(ctx, x.blocks[i], -1)
		if err != nil {
			return err
		}
		replace(i, x.blocks[i].last, rows)
	}
	for ; most.onward > 0 && x.tail().generation != x.generation; most.onward-- {
		rows, err := x.read(ctx, x.tail(), blockRows+1)
		if err != nil {
			return err
		}
		if len(rows) <= blockRows {
			replace(len(x.blocks)-1, math.MaxInt64, rows)
			break
		}
		next := rows[blockRows].rowid
		replace(len(x.blocks)-1, next-1, rows[:blockRows])
		x.blocks = append(x.blocks, &block{first: next, last: math.MaxInt64})
	}
	return nil
}

// due picks the closed blocks to read again: those of suspect rows, then as many where
// workers are busy as there are others, each kind in order of longest unread.
func (x *index) due(most int) (picked []int) {
	suspected := map[int]bool{}
	for rowid := range x.suspects.Range {
		x.suspects.Delete(rowid)
		i, _ := slices.BinarySearchFunc(x.blocks, rowid.(int64), func(b *block, rowid int64) int { return cmp.Compare(b.last, rowid) })
		suspected[i] = true
	}
	var busy, quiet []int
	for i, b := range x.blocks[:len(x.blocks)-1] {
		switch {
		case b.generation == x.generation:
		case suspected[i]:
			picked = append(picked, i)
		case b.busy():
			busy = append(busy, i)
		default:
			quiet = append(quiet, i)
		}
	}
	for _, kind := range [][]int{busy, quiet} {
		slices.SortFunc(kind, func(a, b int) int { return x.blocks[a].readAt.Compare(x.blocks[b].readAt) })
	}
	busy = busy[:min(len(busy), max(most/2, most-len(quiet)))]
	return slices.Concat(picked, busy, quiet[:min(len(quiet), most-len(busy))])
}

func (b *block) busy() bool {
	for s := range b.counts {
		if s.source == statePending || s.source == stateInflight {
			return true
		}
	}
	return false
}

func (x *index) read(ctx context.Context, b *block, limit int) ([]row, error) {
	return x.conn.rows(ctx, "WHERE rowid BETWEEN ? AND ? ORDER BY rowid LIMIT ?", b.first, b.last, limit)
}

// fill parses only the rows that differ from the entries which the block had before.
func (b *block) fill(rows []row, before []entry) {
	b.entries, b.counts = make([]entry, len(rows)), map[*shape]int{}
	known := shapes{}
	for i := range rows {
		if r := &rows[i]; i < len(before) && before[i].rowid == r.rowid && before[i].version == r.version() {
			b.entries[i] = before[i]
		} else {
			b.entries[i] = known.entry(r)
		}
		b.counts[b.entries[i].shape]++
	}
}
