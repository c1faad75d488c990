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

// refresh returns every row. If some may have changed since they were read, behindSince is the oldest such reading.
func (x *index) refresh(ctx context.Context) (blocks []*block, behindSince time.Time, err error) {
	if err := x.turn.Acquire(ctx, 1); err != nil {
		return nil, time.Time{}, err
	}
	defer x.turn.Release(1)
	if err = x.notice(context.WithoutCancel(ctx)); err == nil {
		err = x.catchUp(ctx)
	}
	if err != nil {
		if !errors.Is(err, ctx.Err()) { // a caller that gave up is no reason to read everything again
			_ = x.disconnect()
		}
		return nil, time.Time{}, x.journal.explain(err)
	}
	for _, b := range x.blocks {
		if b.generation != x.generation && (behindSince.IsZero() || b.readAt.Before(behindSince)) {
			behindSince = b.readAt
		}
	}
	return slices.Clone(x.blocks), behindSince, nil
}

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
func (x *index) catchUp(ctx context.Context) error {
	for _, i := range x.due() {
		old := x.blocks[i]
		rows, err := x.read(ctx, old.first, old.last, -1)
		if err != nil {
			return err
		}
		x.blocks[i] = x.digest(old, old.last, rows)
	}
	for tail := x.blocks[len(x.blocks)-1]; tail.generation != x.generation; tail = x.blocks[len(x.blocks)-1] {
		rows, err := x.read(ctx, tail.first, tail.last, blockRows+1)
		if err != nil {
			return err
		}
		if len(rows) <= blockRows {
			x.blocks[len(x.blocks)-1] = x.digest(tail, tail.last, rows)
			break
		}
		next := rows[blockRows].rowid
		x.blocks[len(x.blocks)-1] = x.digest(tail, next-1, rows[:blockRows])
		x.blocks = append(x.blocks, &block{first: next, last: math.MaxInt64})
	}
	return nil
}

// due picks the closed blocks to read again: those of suspect rows, then as many where
// workers are busy as there are others, each kind in order of longest unread.
func (x *index) due() (picked []int) {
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
	busy = busy[:min(len(busy), max(blocksPerRefresh/2, blocksPerRefresh-len(quiet)))]
	return slices.Concat(picked, busy, quiet[:min(len(quiet), blocksPerRefresh-len(busy))])
}

func (b *block) busy() bool {
	for s := range b.counts {
		if s.source == statePending || s.source == stateInflight {
			return true
		}
	}
	return false
}

// read holds the journal's lock only while it copies the rows out.
func (x *index) read(ctx context.Context, first, last int64, limit int) ([]row, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// A block is quick, and a query that can be cancelled pays for that on every row.
	found, err := x.conn.QueryContext(context.WithoutCancel(ctx), selectRows+"WHERE rowid BETWEEN ? AND ? ORDER BY rowid LIMIT ?", first, last, limit)
	if err != nil {
		return nil, err
	}
	defer found.Close()
	rows := make([]row, 0, blockRows+1)
	for found.Next() {
		r, err := scanRow(found)
		if err != nil {
			return nil, err
		}
		rows = append(rows, r)
	}
	return rows, found.Err()
}

// digest makes old's successor, parsing only the rows that differ from old's.
func (x *index) digest(old *block, last int64, rows []row) *block {
	b := &block{first: old.first, last: last, entries: make([]entry, len(rows)), counts: map[*shape]int{}, generation: x.generation, readAt: time.Now()}
	var workers sync.WaitGroup
	share := max(len(rows)/runtime.GOMAXPROCS(0)+1, blockRows/8)
	for start := 0; start < len(rows); start += share {
		workers.Go(func() {
			known := shapes{}
			for i := start; i < min(start+share, len(rows)); i++ {
				if r := &rows[i]; i < len(old.entries) && old.entries[i].rowid == r.rowid && old.entries[i].version == r.version() {
					b.entries[i] = old.entries[i]
				} else {
					b.entries[i] = known.entry(r)
				}
			}
		})
	}
	workers.Wait()
	for i := range b.entries {
		b.counts[b.entries[i].shape]++
	}
	return b
}
