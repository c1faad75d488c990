package store

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/query"
)

// position is a job's place in an order, and serves as the cursor. Ties fall to the order of enqueue.
type position struct {
	rank   int64  // the state's, when sorting by state
	text   string // the target, tenant or id, when sorting by that
	number int64  // the sort column, if it is a number
	seq    int64
}

func (a position) compare(b position) int {
	if a.rank != b.rank || a.text != b.text {
		return a.compareGroups(b)
	}
	return cmp.Or(cmp.Compare(a.number, b.number), cmp.Compare(a.seq, b.seq))
}

func (a position) compareGroups(b position) int {
	return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.text, b.text))
}

// sortColumns are what SQL sorts by. State and target are the same throughout a group,
// so groups are put in order here, and read by creation time from their index.
var sortColumns = map[query.SortKey]string{
	query.ByCreated: "j.created", query.ByState: "j.created", query.ByTarget: "j.created",
	query.ByUpdated: "j.updated", query.ByDue: "j.due", query.ByAttempts: "j.tries",
	query.ByTenant: "j.tenant", query.ByID: "(SELECT id FROM subjects WHERE seq = j.seq)",
}

// List first finds the page's positions, reading as little as it can, and then reads those jobs.
func (q reader) List(ctx context.Context, l query.Listing) (rows []query.Row, err error) {
	err = q.store.read(ctx, snapshot, func(tx session) error {
		s, err := selectJobs(tx, q.queue, l.Filter, l.Now)
		if err != nil || s.jobs == 0 || l.Limit <= 0 {
			return err
		}
		p := pager{selection: s, Listing: l, column: sortColumns[l.Order.By]}
		if err := p.find(tx); err != nil {
			return err
		}
		rows, err = readPage(tx, p.page)
		return err
	})
	if err != nil {
		return nil, err
	}
	return rows, nil
}

// readPage reads each run of jobs that were enqueued one after another with one look-up.
func readPage(tx session, page []position) ([]query.Row, error) {
	stored := make([]int, len(page)) // indexes of the page, in order of seq
	for i := range stored {
		stored[i] = i
	}
	slices.SortFunc(stored, func(a, b int) int { return cmp.Compare(page[a].seq, page[b].seq) })
	var runs [][]int
	for start, end := 0, 1; start < len(stored); end++ {
		if end == len(stored) || page[stored[end]].seq != page[stored[end-1]].seq+1 {
			runs, start = append(runs, stored[start:end]), end
		}
	}
	rows := make([]query.Row, len(page))
	var record job.Record
	return rows, tx.queryEach("SELECT j.seq, "+listedColumns+joined+"WHERE j.seq BETWEEN $1 AND $2",
		tuplesOf(runs, func(run []int) tuple { return tuple{page[run[0]].seq, page[run[len(run)-1]].seq} }),
		func(n int, r row) {
			run := runs[n]
			i := run[r.int(0)-page[run[0]].seq]
			record = job.Record{}
			scanListed(r, 1, &record)
			rows[i] = query.Row{Job: record.Row(), Cursor: page[i]}
		})
}

// pager finds one page.
type pager struct {
	*selection
	query.Listing
	column string
	page   []position
}

func (p *pager) find(tx session) error {
	byGroup := p.Order.By == query.ByState || p.Order.By == query.ByTarget
	indexed := p.column == "j.created"
	var err error
	switch {
	case p.Order.By == query.ByID && p.wide && len(p.conditions) == 0:
		err = p.scanIDs(tx)
	case !byGroup && (p.named || p.wide && !indexed):
		err = p.scanAll(tx)
	default:
		err = p.scanGroups(tx, byGroup)
	}
	slices.SortFunc(p.page, func(a, b position) int { return p.direction() * a.compare(b) })
	p.page = p.page[:min(len(p.page), p.Limit)]
	return err
}

// scanIDs walks the index of ids, which reaches jobs at random and so pays only if most of them match.
// The subquery's limit keeps PostgreSQL from starting at the jobs instead.
func (p *pager) scanIDs(tx session) error {
	past, descending := p.operators()
	where := "EXISTS (SELECT 1 FROM jobs j" + p.where("j.seq = s.seq", p.inGroups()) + " LIMIT 1 OFFSET 0)"
	if after, ok := p.After.(position); ok {
		where += " AND s.id " + past + " " + p.bind(after.text)
	}
	return tx.query(fmt.Sprintf("SELECT s.id, s.seq FROM subjects s WHERE %s ORDER BY s.id%s LIMIT %d", where, descending, p.Limit), p.args,
		func(r row) { p.collect(position{}, r) })
}

// scanAll reads the table once.
func (p *pager) scanAll(tx session) error {
	conditions := []string{p.inGroups()}
	if after, ok := p.After.(position); ok {
		conditions = append(conditions, p.beyond(p.bind(p.value(after)), p.bind(after.seq)))
	}
	return tx.query(p.statement(conditions), p.args, func(r row) { p.collect(position{}, r) })
}

// scanGroups takes a page from each group, for find to merge.
func (p *pager) scanGroups(tx session, byGroup bool) error {
	after, resumed := p.After.(position)
	conditions := []string{p.groupByGroup()}
	if resumed {
		conditions = append(conditions, p.beyond(fmt.Sprint("$", len(p.args)+2), fmt.Sprint("$", len(p.args)+3)))
	}
	var (
		starts []position
		args   []tuple
	)
	for _, g := range p.groups {
		start, from := p.startOf(g), after
		if resumed && byGroup {
			switch ahead := p.direction() * start.compareGroups(after); {
			case ahead < 0:
				continue
			case ahead > 0:
				from.number = int64(p.direction()) * -math.MaxInt64
			}
		}
		starts = append(starts, start)
		if resumed {
			args = append(args, p.argsFor(g, p.value(from), from.seq))
		} else {
			args = append(args, p.argsFor(g))
		}
	}
	return tx.queryEach(p.statement(conditions), args, func(i int, r row) { p.collect(starts[i], r) })
}

// startOf returns the part of a position that a group's jobs share.
func (p *pager) startOf(g group) position {
	switch p.Order.By {
	case query.ByState:
		return position{rank: stateRank(g.State)}
	case query.ByTarget:
		return position{text: g.Target}
	}
	return position{}
}

func (p *pager) statement(conditions []string) string {
	_, descending := p.operators()
	return fmt.Sprintf("SELECT %s, j.seq FROM jobs j%s ORDER BY 1%s, 2%[3]s LIMIT %[4]d", p.column, p.where(conditions...), descending, p.Limit)
}

// beyond is the condition for the jobs past a position.
func (p *pager) beyond(value, seq string) string {
	past, _ := p.operators()
	return fmt.Sprintf("(%s, j.seq) %s (%s, %s)", p.column, past, value, seq)
}

func (p *pager) operators() (past, descending string) {
	if p.Order.Reverse {
		return "<", " DESC"
	}
	return ">", ""
}

// value returns what the sort column holds at a position.
func (p *pager) value(at position) any {
	switch p.Order.By {
	case query.ByID:
		return at.text
	case query.ByTenant:
		return []byte(at.text)
	}
	return at.number
}

func (p *pager) collect(at position, r row) {
	if p.Order.By == query.ByID || p.Order.By == query.ByTenant {
		at.text = r.text(0)
	} else {
		at.number = r.int(0)
	}
	at.seq = r.int(1)
	p.page = append(p.page, at)
}

func (p *pager) direction() int {
	if p.Order.Reverse {
		return -1
	}
	return 1
}
