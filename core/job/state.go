package job

// State is where a job stands, in the one vocabulary of all queues.
type State string

// The states of a job.
const (
	Queued     State = "queued"     // will be sent
	Retrying   State = "retrying"   // will be sent after a backoff
	Sending    State = "sending"    // written ahead and in flight, under a lease
	Confirming State = "confirming" // the target has it; not final yet
	Held       State = "held"       // may have had its effect; nothing accounts for it yet
	Dead       State = "dead"       // stopped, with nothing in doubt
	Done       State = "done"       // landed
	Cancelled  State = "cancelled"  // withdrawn before any effect
	Abandoned  State = "abandoned"  // cleared; never sent again, and still watched
)

// States lists every state in the order of a job's life.
var States = []State{Queued, Retrying, Sending, Confirming, Held, Dead, Done, Cancelled, Abandoned}

// Waiting reports whether the job will be sent. Waiting jobs make up a queue's depth.
func (s State) Waiting() bool { return s == Queued || s == Retrying }

// InFlight reports whether a worker is seeing the job through.
func (s State) InFlight() bool { return s == Sending || s == Confirming }

// Finished reports whether nothing will ever send the job again.
func (s State) Finished() bool { return s == Done || s == Cancelled || s == Abandoned }
