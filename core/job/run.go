package job

import "time"

// RunStatus is where an unfinished run stands.
type RunStatus string

// The statuses of a run. One that ends is only in the audit trail.
const (
	Running          RunStatus = "running"
	Interrupted      RunStatus = "interrupted"
	AwaitingApproval RunStatus = "awaiting approval"
)

// Run is a confirmed plan that has not ended, as other operators see it.
type Run struct {
	ID       string    `json:"id"`
	Action   Action    `json:"action"`
	Actor    Actor     `json:"actor"`
	Reason   string    `json:"reason,omitempty"`
	Status   RunStatus `json:"status"`
	Done     int       `json:"done"`
	Total    int       `json:"total"`
	Started  time.Time `json:"started"`
	Seen     time.Time `json:"seen"`
	PlanSeq  int64     `json:"plan_seq"` // the audit entry that holds its plan
	Approved bool      `json:"approved,omitempty"`
}

// RunSilence is how long a run may give no sign of life.
const RunSilence = 2 * time.Minute

// StatusAt reads a run whose process has gone quiet as interrupted.
func (r Run) StatusAt(now time.Time) RunStatus {
	if r.Status == Running && now.Sub(r.Seen) > RunSilence {
		return Interrupted
	}
	return r.Status
}
