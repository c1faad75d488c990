package trace

// Shrink makes a small journal behave as a large one, until restore is called.
func Shrink(rows, blocks int) (restore func()) {
	wasRows, wasBlocks := blockRows, blocksPerRefresh
	blockRows, blocksPerRefresh = rows, blocks
	return func() { blockRows, blocksPerRefresh = wasRows, wasBlocks }
}

func (q *Queue) RowsInMemory() (rows int) {
	for _, b := range q.index.blocks {
		rows += len(b.entries)
	}
	return rows
}
