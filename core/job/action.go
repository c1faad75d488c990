package job

// Action is something an operator can do.
type Action string

// The actions. Pause and Resume take a target or a wallet; the others take jobs.
const (
	Readback Action = "readback"
	Requeue  Action = "requeue"
	Cancel   Action = "cancel"
	ClearJob Action = "clear-job"
	Purge    Action = "purge"
	Bump     Action = "bump"
	Repin    Action = "repin"
	Pause    Action = "pause"
	Resume   Action = "resume"
	// Supersede is asked for with an enqueue, and offered on no job.
	Supersede Action = "supersede"
)

// Actions lists those that take jobs.
var Actions = []Action{Readback, Requeue, Cancel, ClearJob, Purge, Bump, Repin}

// Tier is how much confirmation, and which role, an action needs.
type Tier string

// The tiers.
const (
	Routine     Tier = "routine"
	Destructive Tier = "destructive"
)

// TierFor returns the tier of an action on a job in the given state.
func (a Action) TierFor(s State) Tier {
	if a == Readback || a == Pause || a == Resume || a == Requeue && s != Held {
		return Routine
	}
	return Destructive
}

// Offer says whether and how an action applies to one job.
type Offer struct {
	Action Action `json:"action"`
	// Refusal is why it does not apply, with the remedy. Like Caveat, it holds
	// nothing particular to one job, so that a plan can count jobs by it.
	Refusal string `json:"refusal,omitempty"`
	Caveat  string `json:"caveat,omitempty"`
	// Alone means that the job must be the only one in the plan, named by id.
	Alone bool `json:"alone,omitempty"`
	// ReadFirst makes the gate read the job back just before acting. A requeue then skips what has landed.
	ReadFirst bool `json:"read_first,omitempty"`
	// OursOnly means that the source is not written to: the gate records the action as a Mark.
	// A readback without it is written back to the source once the job is proven landed.
	OursOnly bool `json:"ours_only,omitempty"`
}

// Refuse returns an offer that does not apply.
func Refuse(a Action, why string) Offer { return Offer{Action: a, Refusal: why} }

// Terms is what an action does in one queue, as a plan shows it.
type Terms struct {
	Does    []string `json:"does"`
	DoesNot []string `json:"does_not"`
	// Batch is the most jobs that one Apply should get. Zero means the whole plan at once.
	Batch int `json:"-"`
}

// Op is a confirmed action on its way to a queue.
type Op struct {
	Action Action
	Run    string // the id of the run in the audit trail
	Actor  Actor
}

// Change is one job of an Op.
type Change struct {
	Job     Job      // just loaded, and still at the planned version
	Verdict *Verdict // for Readback, and wherever the offer said ReadFirst
	Pins    Pins     // for Repin
}

// Result is what became of one job in a run.
type Result string

// The results. Only the zero value leaves it open whether the write happened.
const (
	Unknown    Result = ""
	Applied    Result = "applied"
	Refused    Result = "refused"
	Changed    Result = "changed"    // the job changed after the preview, and was left alone
	Skipped    Result = "skipped"    // it proved to have landed, so there was no need
	Unresolved Result = "unresolved" // a readback found no proof
)

// Word names the result for people.
func (r Result) Word() string {
	if r == Unknown {
		return "unknown"
	}
	return string(r)
}

// MarshalText writes the zero value as "unknown".
func (r Result) MarshalText() ([]byte, error) { return []byte(r.Word()), nil }

// UnmarshalText is the inverse of MarshalText.
func (r *Result) UnmarshalText(word []byte) error {
	if *r = Result(word); *r == "unknown" {
		*r = Unknown
	}
	return nil
}

// Outcome is a result with its explanation.
type Outcome struct {
	Result Result `json:"result"`
	Note   string `json:"note,omitempty"`
	// Proof is what an applied readback established: Landed or NoEffect.
	Proof Conclusion `json:"proof,omitempty"`
	// Unreachable says that the result is due to something that could not be reached.
	Unreachable bool `json:"unreachable,omitempty"`
}
