// Package dkg attaches the async publisher of an OriginTrail DKG daemon, over its HTTP API.
// The daemon alone sends its jobs; this package explains them, and passes on an operator's controls.
package dkg

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"golang.org/x/sync/semaphore"

	"github.com/indoubt/indoubt/adapters/evm"
	"github.com/indoubt/indoubt/adapters/evm/rpc"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/adapters/webclient"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/text"
)

// Kind is this queue's name in the configuration.
const Kind = "dkg"

// Queue is one daemon's publisher queue.
type Queue struct {
	name   string
	target string
	marks  port.Marks
	client *client
	chain  *rpc.Pool // nil without a target
	pace   pace

	life    context.Context
	stop    context.CancelFunc
	rounds  sync.WaitGroup
	recount atomic.Bool
	journal atomic.Pointer[keptJournal]
	history history

	mu        sync.Mutex
	node      node
	survey    *survey
	notes     map[string]*note
	rows      query.Snapshot // the survey with its notes; nil when it must be built again
	signers   map[common.Address]bool
	focus     []job.ID
	refocused bool
	round     chan struct{} // closed when the round under way ends; nil between rounds
	due       time.Time     // of the next round
	failure   error         // of the last round
	settled   bool          // the last round ended well
	writes    int
	surveyed  int // writes, when the last survey began
}

var _ interface {
	port.Queue
	port.Writer
	port.Examiner
	port.Focuser
	port.Pager
	port.WalletLister
} = (*Queue)(nil)

// Open attaches a daemon without contacting it. The target is the evm target that
// the configuration names, or nil; without one there is no readback and no balance.
func Open(name string, c Config, marks port.Marks, target *port.Target) (*Queue, error) {
	if c.URL == "" && c.Home == "" {
		c.Home = setting.Path(DefaultHome())
	}
	if c.URL != "" {
		if _, err := webclient.New(c.URL, webclient.Options{AllowHTTP: c.AllowHTTP}); err != nil {
			return nil, err
		}
	}
	if _, err := (Config{Token: c.Token}).token(); err != nil {
		return nil, err
	}
	if c.Hub != "" && !common.IsHexAddress(c.Hub) {
		return nil, problem.BadInput("hub is not a contract address").Then("write it as 0x and 40 hex digits")
	}
	q := &Queue{
		name: name, marks: marks, client: newClient(c), pace: remotePace, history: history{turn: semaphore.NewWeighted(1)},
		survey: &survey{}, notes: map[string]*note{}, signers: map[common.Address]bool{},
	}
	if c.isLocal() {
		q.pace = localPace
	}
	if target != nil {
		if q.chain = evm.Reader(*target); q.chain == nil {
			return nil, problem.BadInput("target %s is not an evm target", target.Name).Then("name the chain that the daemon publishes to")
		}
		q.target = target.Name
	}
	q.life, q.stop = context.WithCancel(context.Background())
	return q, nil
}

// Close ends the round under way.
func (q *Queue) Close() error {
	q.stop()
	q.rounds.Wait()
	return nil
}

// Focus has the details of these jobs read before any other.
func (q *Queue) Focus(ids []job.ID) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !slices.Equal(ids, q.focus) {
		q.focus, q.refocused = slices.Clone(ids), true
	}
}

// view is the unfinished jobs as an operator sees them.
type view struct {
	*survey
	node  node
	rows  query.Snapshot
	marks map[job.ID]job.Mark
}

func (q *Queue) view(ctx context.Context) (*view, error) {
	if _, err := q.current(ctx); err != nil {
		return nil, err
	}
	marks, err := q.marks.Marks(ctx, q.name)
	if err != nil {
		return nil, err
	}
	q.mu.Lock()
	if q.rows == nil {
		q.rows = make(query.Snapshot, 0, len(q.survey.records))
		for _, r := range q.survey.records {
			q.rows = append(q.rows, q.row(r, &q.node, q.noteOn(r)))
		}
		slices.SortFunc(q.rows, func(a, b job.Job) int { return compareRows(query.ByCreated, &a, &b) })
	}
	v := &view{survey: q.survey, node: q.node, rows: q.rows, marks: marks}
	q.mu.Unlock()
	if len(marks) > 0 {
		v.rows = slices.Clone(v.rows)
		for i := range v.rows {
			mergeMark(&v.rows[i], marks)
		}
	}
	return v, nil
}

// Summary answers from the latest survey, and marks the counts that are not fresh.
func (q *Queue) Summary(ctx context.Context) (job.Summary, error) {
	v, err := q.view(ctx)
	if err != nil {
		return job.Summary{}, err
	}
	s := job.Summary{Groups: v.rows.Groups(), Notices: []job.Notice{v.node.notice()}}
	// A survey within twice its usual age is as live as this daemon gets.
	late := func(at time.Time) bool { return time.Since(at) > 2*localPace.lists }
	if late(v.at) {
		for i := range s.Groups {
			s.Groups[i].CountedAt = v.at
		}
	}
	if count := v.tally.counts[statusFinalized]; count > 0 {
		done := job.Group{GroupKey: q.doneGroup(), Count: count}
		if v.tally.at.Before(v.at) || late(v.tally.at) {
			done.CountedAt = v.tally.at
		}
		s.Groups = append(s.Groups, done)
	}
	if v.tally.err != nil {
		s.Notices = append(s.Notices, job.Notice{Warning: true, Text: "Finalized jobs cannot be counted: " + text.Error(v.tally.err)})
	}
	if err := q.sameChain(&v.node); err != nil {
		s.Notices = append(s.Notices, job.Notice{Warning: true, Text: "Wrong chain: " + text.Error(err)})
	}
	if q.chain == nil && s.Count(job.Held) > 0 {
		s.Notices = append(s.Notices, job.Notice{Text: noTarget})
	}
	s.LastProgress = v.progress
	return s, nil
}

func (q *Queue) doneGroup() job.GroupKey { return job.GroupKey{State: job.Done, Target: q.target} }

// List reads the finalized history only if the filter can match some of it.
func (q *Queue) List(ctx context.Context, l query.Listing) ([]query.Row, error) {
	v, err := q.view(ctx)
	if err != nil {
		return nil, err
	}
	rows := v.rows.List(l)
	if !v.wantsHistory(l.Filter) {
		return rows, nil
	}
	lookUp := isLookUp(l.Filter)
	var page query.Snapshot
	err = q.eachFinalized(ctx, v, l, !lookUp, func(j *job.Job) bool {
		if page = append(page, *j); len(page)/2 > l.Limit {
			page = jobsOf(page.List(l))
		}
		return lookUp || len(page) < l.Limit
	})
	if err != nil {
		return nil, err
	}
	return append(page, jobsOf(rows)...).List(l), nil
}

func jobsOf(rows []query.Row) (jobs query.Snapshot) {
	for i := range rows {
		jobs = append(jobs, rows[i].Job)
	}
	return jobs
}

// Resumes implements port.Pager: the history is in memory, and sorted.
func (*Queue) Resumes(l query.Listing) bool { return !isLookUp(l.Filter) }

// isLookUp reports whether a filter names jobs. That reads every one of them, so sorting them first would be wasted.
func isLookUp(f query.Filter) bool {
	return slices.ContainsFunc(f, func(t query.Term) bool { return !t.Not && (t.Field == query.ID || t.Field == query.Ref) })
}

// Count takes the daemon's own count of finalized jobs if the filter matches them all.
func (q *Queue) Count(ctx context.Context, f query.Filter, now time.Time) (int, error) {
	v, err := q.view(ctx)
	if err != nil {
		return 0, err
	}
	count := v.rows.Count(f, now)
	if !v.wantsHistory(f) {
		return count, nil
	}
	if _, all := f.AdmitsGroup(q.name, q.doneGroup()); all && v.tally.err == nil {
		return count + v.tally.counts[statusFinalized], nil
	}
	err = q.eachFinalized(ctx, v, query.Listing{Filter: f, Now: now}, false, func(*job.Job) bool {
		count++
		return true
	})
	return count, err
}

// eachFinalized visits the finalized jobs that match a listing, in its order if that is asked, until visit returns false.
func (q *Queue) eachFinalized(ctx context.Context, v *view, l query.Listing, ordered bool, visit func(*job.Job) bool) error {
	ids := slices.DeleteFunc(slices.Clone(l.Filter), func(t query.Term) bool { return t.Field != query.ID }) // which need no unpacking
	return q.withHistory(ctx, v.survey, l.After != nil, func(h *history) {
		jobs := slices.All(h.jobs)
		if ordered {
			jobs = h.from(l, q.target)
		}
		var named job.Job
		for _, f := range jobs {
			// One that the survey still shows has finished since.
			if named.ID = job.ID(f.id); v.records[f.id] != nil || !ids.Match(&named, l.Now) {
				continue
			}
			j := q.row(f.unpack(), &v.node, nil)
			j.Version = versionOf(f.version)
			mergeMark(&j, v.marks)
			if l.Filter.Match(&j, l.Now) && !visit(&j) {
				return
			}
		}
	})
}
