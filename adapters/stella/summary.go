package stella

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/indoubt/indoubt/core/job"
)

const (
	stalledAfter = 2 * time.Minute
	purgeWarning = 72 * time.Hour
)

// overview is what Summary keeps between calls.
type overview struct {
	sync.Mutex
	waiting, dead, rest part
	progress            time.Time
	writes              atomic.Int64
}

// stamp is what a partial index says of its rows. Nearly any change to them moves it.
type stamp struct {
	rows        int
	first, last time.Time
}

// glance is all that the indexes tell without reading the table.
type glance struct {
	now           time.Time
	waiting, dead stamp // by next_retry_at, and by updated_at
	nearPurge     int
	lastSubmitted job.ID
	submittedAt   time.Time
}

func (q *Queue) glance(ctx context.Context) (glance, error) {
	ctx, cancel := context.WithTimeout(ctx, quickTimeout)
	defer cancel()
	var (
		g     glance
		times [5]pgtype.Timestamptz
	)
	err := q.pool.QueryRow(ctx, `
		SELECT now(), waiting.*, dead.*, coalesce(submitted.id::text, ''), submitted.updated_at
		FROM (SELECT count(*), min(next_retry_at), max(next_retry_at) FROM `+table+` WHERE status IN ('pending', 'retrying')) waiting,
		     (SELECT count(*), min(updated_at), max(updated_at), count(*) FILTER (WHERE updated_at < $1)
		      FROM `+table+` WHERE status = 'dead_letter') dead
		LEFT JOIN (SELECT id, updated_at FROM `+table+` WHERE status = 'submitted' ORDER BY updated_at DESC LIMIT 1) submitted ON true`,
		time.Now().Add(purgeWarning-q.retention)).
		Scan(&g.now, &g.waiting.rows, &times[0], &times[1], &g.dead.rows, &times[2], &times[3], &g.nearPurge, &g.lastSubmitted, &times[4])
	if err != nil {
		return g, q.explain(err, "SELECT")
	}
	for i, into := range []*time.Time{&g.waiting.first, &g.waiting.last, &g.dead.first, &g.dead.last, &g.submittedAt} {
		*into = moment(times[i])
	}
	return g, nil
}

// Summary reads the partial indexes, and the table only where that is cheap. The first call counts everything.
func (q *Queue) Summary(ctx context.Context) (job.Summary, error) {
	marks, err := q.prepare(ctx)
	if err != nil {
		return job.Summary{}, err
	}
	o := &q.overview
	o.Lock()
	defer o.Unlock()
	writes := o.writes.Load()
	g, err := q.glance(ctx)
	if err != nil {
		return job.Summary{}, err
	}
	small := o.rest.latest != nil && g.waiting.rows+g.dead.rows+o.rest.latest.rows <= smallTable
	surveys := []survey{
		{&o.waiting, "status IN ('pending', 'retrying')", true, basis{g.waiting, marks, writes}, small},
		{&o.dead, "status = 'dead_letter'", true, basis{g.dead, marks, writes}, small},
		{&o.rest, "status NOT IN ('pending', 'retrying', 'dead_letter')", false, basis{stamp{}, marks, writes}, small},
	}
	for _, s := range surveys {
		if s.awaited() || s.due() {
			q.startCount(s)
		}
	}
	var all tally
	for _, s := range surveys {
		groups, err := s.groups(ctx)
		if err != nil {
			return job.Summary{}, err
		}
		for _, group := range groups {
			all.add(group)
		}
		o.progress = later(o.progress, s.latest.worked)
	}
	// A row that was proven landed before it became submitted was written back by us, not by the worker.
	if proof := marks.byID[g.lastSubmitted].Verdict; !proof.Is(job.Landed) || proof.At.After(g.submittedAt.Add(time.Second)) {
		o.progress = later(o.progress, g.submittedAt)
	}
	return job.Summary{Groups: all.list, LastProgress: o.progress, Notices: q.notices(&g, o.progress)}, nil
}

func (q *Queue) notices(g *glance, progress time.Time) []job.Notice {
	var notices []job.Notice
	add := func(warning bool, format string, args ...any) {
		notices = append(notices, job.Notice{Text: fmt.Sprintf(format, args...), Warning: warning})
	}
	since := func(t time.Time) string { return humanize.RelTime(t, g.now, "ago", "from now") }
	switch idle := g.now.Sub(progress) > stalledAfter; {
	case idle && g.waiting.rows > 0 && g.now.Sub(g.waiting.first) > stalledAfter:
		add(true, "Stella's worker is not making progress: a row came due %s. Check that it runs.", since(g.waiting.first))
	case !progress.IsZero():
		add(false, "Stella's worker last moved a row %s.", humanize.RelTime(progress, later(g.now, progress.Add(time.Second)), "ago", ""))
	}
	if q.retention > 0 && g.nearPurge > 0 {
		when := "at any moment"
		if first := g.dead.first.Add(q.retention); first.After(g.now) {
			when = since(first)
		}
		add(true, "Stella purges %s of the dead letters within 3 days, the first %s.", humanize.Comma(int64(g.nearPurge)), when)
	}
	a := q.access.Load()
	if a.lacks(grantUpdate) != "" {
		add(false, "The database role is read-only: proofs are kept here, and no row is changed.")
	}
	if a.rowSecurity {
		add(true, rowSecurityWarning)
	}
	return notices
}
