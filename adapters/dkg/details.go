package dkg

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

const (
	// One round spends this much on details, and reads this many again that are not on screen.
	detailTime    = 3 * time.Second
	detailsAtMost = 200
	detailsAgain  = 2
)

// note is what a job's detail added to its record.
type note struct {
	version uint64
	at      time.Time
	stated  *statedBlocker
}

func (n *note) blocker() *statedBlocker {
	if n == nil || n.stated == nil || n.stated.Code == "" {
		return nil
	}
	return n.stated
}

// readDetails fetches the most useful details, for as long as the daemon has time to spare.
func (q *Queue) readDetails(ctx context.Context, again int) {
	deadline, misses := time.Now().Add(detailTime), 0
	for _, id := range q.wantedDetails(again) {
		if time.Now().After(deadline) || !q.client.hasSpare() {
			return
		}
		if _, _, err := q.readJob(ctx, id); err != nil {
			if misses++; misses > fewJobs || !isOneJobs(err) {
				return
			}
		}
	}
}

// isOneJobs reports whether an error may concern only the job that was asked for, as a corrupt record's does.
func isOneJobs(err error) bool {
	return errors.Is(err, port.ErrNotFound) || refusalIn(err).status == http.StatusInternalServerError
}

// wantedDetails orders the failed jobs whose detail is unread or old: those on screen,
// then those whose blocker only the daemon can know, then the rest. Of the old ones off
// screen it takes again at most; with none, it takes only what is on screen.
func (q *Queue) wantedDetails(again int) []string {
	const onScreen, dependsOnNode, awaitsCheck, unread, old = 0, 1, 2, 3, 4
	type want struct {
		id    string
		rank  int
		since time.Time
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	var wants []want
	for id, r := range q.survey.records {
		if r.Status != statusFailed || r.fault != "" {
			continue
		}
		// As if the node were well: the jobs whose blocker can change while their record does not.
		code := r.expectedCode(&node{})
		retries := code == job.CodeBackingOff || code == CodeNotScheduled
		w, note := want{id, unread, r.Times.Accepted.time()}, q.noteOn(r)
		switch {
		case note != nil && (time.Since(note.at) < q.pace.details || !retries && code != CodeRecheckPending):
			continue
		case slices.Contains(q.focus, job.ID(id)):
			w.rank = onScreen
		case note != nil:
			w.rank, w.since = old, note.at
		case retries:
			w.rank = dependsOnNode
		case code == CodeRecheckPending:
			w.rank = awaitsCheck
		}
		wants = append(wants, w)
	}
	slices.SortFunc(wants, func(a, b want) int { return cmp.Or(a.rank-b.rank, a.since.Compare(b.since), cmp.Compare(a.id, b.id)) })
	var ids []string
	for _, w := range wants[:min(len(wants), detailsAtMost)] {
		if w.rank != onScreen && again == 0 {
			break
		}
		if ids = append(ids, w.id); w.rank == old {
			again--
		}
	}
	return ids
}

// readJob fetches one job afresh, and remembers what its detail shows of the job and of the node.
func (q *Queue) readJob(ctx context.Context, id string) (*record, json.RawMessage, error) {
	r, d, err := q.client.detail(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	n := &note{version: r.version(), at: time.Now(), stated: d.Retry.Blocker}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.notes[id], q.rows = n, nil
	stated := n.blocker()
	switch r.expectedCode(&node{}) {
	case job.CodeBackingOff, CodeNotScheduled:
		q.node.autoRetryOff = stated != nil && stated.Code == CodeAutoRetryOff
	}
	q.node.honoursJobID = q.node.honoursJobID || stated != nil
	return r, d.Raw, nil
}

// noteOn returns the note on this version of the job, or nil. The caller holds the lock.
func (q *Queue) noteOn(r *record) *note {
	if n := q.notes[r.ID]; n != nil && n.version == r.version() {
		return n
	}
	return nil
}
