package dkg

import "time"

// Age makes the next reader find a round due, and wait for it.
func (q *Queue) Age() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.due, q.pace.patience = time.Time{}, time.Minute
	q.recount.Store(true)
	for _, n := range q.notes {
		n.at = n.at.Add(-time.Hour)
	}
}

// Distant applies the limits for a daemon on another machine.
func (q *Queue) Distant() {
	q.pace = remotePace
	q.client.limiter.SetLimit(remoteRate)
}
