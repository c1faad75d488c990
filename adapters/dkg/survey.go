package dkg

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/indoubt/indoubt/adapters/webclient"
	"github.com/indoubt/indoubt/core/problem"
)

// pace is how often the daemon is asked, however often we are.
type pace struct {
	lists    time.Duration
	retry    time.Duration // after a failure that cost the daemon nothing
	count    time.Duration // of finalized jobs, which costs the daemon a full listing
	details  time.Duration // for one job
	patience time.Duration // how long a reader waits for news before it takes the last survey
}

var (
	localPace  = pace{lists: 5 * time.Second, retry: 2 * time.Second, count: 30 * time.Second, details: 30 * time.Second, patience: 300 * time.Millisecond}
	remotePace = pace{lists: 15 * time.Second, retry: 5 * time.Second, count: time.Minute, details: time.Minute, patience: 300 * time.Millisecond}
)

const (
	// A daemon rests this many times as long as it took to answer, so a slow one is asked less.
	listRest  = 4
	countRest = 100

	tooOld = 2 * time.Minute // for a survey to stand in for the one under way
)

// unfinished is in the order of a job's life, so that one moving forward is not missed between two lists.
var unfinished = []string{statusAccepted, statusClaimed, statusValidated, statusBroadcast, statusIncluded, statusFailed}

// survey is one reading of every job that is not finalized. It is not modified once published.
type survey struct {
	at      time.Time
	writes  int // how many of our own writes came before it
	records map[string]*record
	tally   tally
	// departures counts the surveys at which a job had left, perhaps for the history.
	departures int
	progress   time.Time // the latest sign of the publisher moving a job
}

// tally is the daemon's count of jobs by status.
type tally struct {
	counts  map[string]int
	at, due time.Time
	err     error
}

// current returns the latest survey, and starts a round if one is due. Nothing is asked while nobody looks.
func (q *Queue) current(ctx context.Context) (*survey, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for writes := q.writes; ; {
		listsDue := time.Now().After(q.due) || q.surveyed < writes
		if q.round == nil && (listsDue || q.refocused && q.failure == nil) {
			q.round, q.refocused = make(chan struct{}), false
			q.rounds.Go(func() { q.runRound(listsDue) })
		}
		var patience <-chan time.Time
		if q.failure == nil && q.settled && q.survey.writes >= writes && time.Since(q.survey.at) < tooOld {
			patience = time.After(q.pace.patience)
		}
		if round := q.round; round != nil {
			q.mu.Unlock()
			select {
			case <-round:
			case <-patience:
			case <-ctx.Done():
			}
			q.mu.Lock()
		}
		switch {
		case ctx.Err() != nil:
			return nil, problem.Unreachable("the daemon has not answered yet: %w", ctx.Err())
		case q.failure != nil:
			return nil, q.failure
		case q.survey.writes >= writes:
			return q.survey, nil
		}
	}
}

func (q *Queue) runRound(listsDue bool) {
	var err error
	again := 0
	if listsDue {
		err, again = q.readLists(q.life), detailsAgain
	}
	if err == nil {
		q.readDetails(q.life, again)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	close(q.round)
	q.round, q.failure, q.settled = nil, err, err == nil
	if errors.Is(err, webclient.ErrNotSent) {
		q.due = time.Now().Add(q.pace.retry)
	} else if err != nil {
		q.due = time.Now().Add(q.pace.lists)
	}
}

func (q *Queue) readLists(ctx context.Context) error {
	q.mu.Lock()
	last, next := q.survey, &survey{at: time.Now(), writes: q.writes, records: map[string]*record{}}
	q.surveyed = q.writes
	q.mu.Unlock()
	if _, err := q.readNode(ctx, 0); err != nil {
		return err
	}
	read := func(statuses []string) error {
		for _, status := range statuses {
			if err := q.client.list(ctx, status, func(r *record, _ []byte) { next.records[r.ID] = r }); err != nil {
				return err
			}
		}
		return nil
	}
	if err := read(unfinished); err != nil {
		return err
	}
	took := time.Since(next.at)
	if next.tally = last.tally; time.Now().After(last.tally.due) || q.recount.Swap(false) {
		next.tally = q.readTally(ctx, last.tally)
	}
	if err := read(next.tally.otherStatuses()); err != nil {
		return err
	}
	next.follow(last)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.survey, q.rows, q.due = next, nil, time.Now().Add(max(q.pace.lists, min(listRest*took, tooOld/2)))
	maps.DeleteFunc(q.notes, func(id string, _ *note) bool { return next.records[id] == nil })
	for _, r := range next.records {
		q.noteSigner(r)
	}
	return nil
}

// follow notes what has moved since the last survey.
func (s *survey) follow(last *survey) {
	s.departures, s.progress = last.departures, last.progress
	for id, r := range last.records {
		if s.records[id] == nil {
			s.departures = last.departures + 1
			if r.state().InFlight() {
				s.progress = s.at
			}
		}
	}
	for _, r := range s.records {
		if moved := r.Times.Updated.time(); r.Status != statusAccepted && moved.After(s.progress) {
			s.progress = moved
		}
	}
}

// readTally keeps the last counts if it fails: they matter less than the lists.
func (q *Queue) readTally(ctx context.Context, last tally) tally {
	start := time.Now()
	var answer map[string]any
	if last.err = q.client.get(ctx, publisherPath+"stats", &answer); last.err == nil {
		last.counts, last.at = map[string]int{}, time.Now()
		for status, count := range answer {
			if number, ok := count.(float64); ok {
				last.counts[status] = int(number)
			}
		}
	}
	last.due = time.Now().Add(max(q.pace.count, min(countRest*time.Since(start), 15*time.Minute)))
	return last
}

// otherStatuses returns the statuses, unknown to us, in which the daemon has jobs.
func (t *tally) otherStatuses() []string {
	const atMost = 4
	var others []string
	for _, status := range slices.Sorted(maps.Keys(t.counts)) {
		if t.counts[status] > 0 && status != statusFinalized && status != "total" && !slices.Contains(unfinished, status) {
			others = append(others, status)
		}
	}
	return others[:min(len(others), atMost)]
}
