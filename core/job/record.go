package job

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"time"
)

// Record is a job that lives in our store: a native job, or one that was cleared
// out of an attached queue and is kept here, abandoned, to be watched.
//
// A record with an attempt in doubt is never dead or cancelled, and never changes target.
type Record struct {
	// Fixed at enqueue, as are the subject's Kind, Content, Owns, Payload and Params.

	Queue      string
	ID         ID
	Tenant     string
	Label      string
	Created    time.Time
	Parent     ID // the local entry that this job publishes
	Supersedes ID

	// Version is the store's. Every write names the one that was read; a new record has 1.
	Version int64
	// Subject.Attempts is the job's history of sends. Listings leave out Payload and Params.
	Subject     Subject
	State       State
	Tries       int // attempts charged to the budget since the last requeue
	MaxAttempts int
	Updated     time.Time
	// Due is when the engine next looks: the send, the lease's end, or the next check. Zero is never.
	Due     time.Time
	Checks  int // checks since the last attempt, for their backoff
	Error   string
	Blocker *Blocker
	Verdict *Verdict
	Fields  Fields
	// Request is what an operator confirmed and the engine has yet to do: sign a
	// bump or a cancel, or (Requeue) send once more a job that is in doubt.
	Request Action
}

// Fate is what is known of one send. The zero value is the cautious one.
type Fate string

// The fates of an attempt.
const (
	MayHaveLeft Fate = ""
	NotSent     Fate = "not_sent" // no byte of it left
	Rejected    Fate = "rejected" // the target said that it did not take this request
	Accepted    Fate = "accepted" // the target said that it did; only proof settles it
	Accounted   Fate = "accounted"
)

// InDoubt reports whether an attempt with this fate may have an effect that nothing accounts for.
func (f Fate) InDoubt() bool { return f == MayHaveLeft || f == Accepted }

// Attempt is one send, written down before it leaves. It holds no secret.
type Attempt struct {
	At    time.Time `json:"at"`
	Fate  Fate      `json:"fate,omitempty"`
	Error string    `json:"error,omitempty"`
	// By lets a worker recognise its own write-ahead, after a commit whose result it never learned.
	By string `json:"by,omitempty"`
	// Claims locate the attempt: the tree size before it, or a transaction's hash and slot.
	Claims map[string]string `json:"claims,omitempty"`
}

// Reply is a sender's account of one attempt.
type Reply struct {
	Fate       Fate
	Evidence   []Evidence
	Err        error
	Permanent  bool          // with Rejected: the same request would be rejected again
	RetryAfter time.Duration // the target's own wish, if it stated one
}

// EffectID returns the id of the first job for an effect. Deriving it is what makes enqueue unique.
func EffectID(target, key string) ID { return derive("effect\x00" + target + "\x00" + key) }

// SuccessorID returns the id of the one job that may supersede this one.
func (id ID) SuccessorID() ID { return derive("successor\x00" + string(id)) }

func derive(name string) ID {
	sum := sha256.Sum256([]byte(name))
	return ID(hex.EncodeToString(sum[:16]))
}

// NewRecord returns a native job that is due at once.
func NewRecord(s Subject, maxAttempts int, now time.Time) Record {
	return Record{
		Queue: NativeQueue, ID: EffectID(s.Target, s.Key), Created: now, Version: 1,
		Subject: s, State: Queued, MaxAttempts: maxAttempts, Updated: now, Due: now,
	}
}

// Ref returns the job's name across queues.
func (r *Record) Ref() Ref { return Ref{r.Queue, r.ID} }

// InDoubt reports whether any attempt is unaccounted for.
func (r *Record) InDoubt() bool {
	if r.Queue != NativeQueue {
		return !r.Due.IsZero() // its attempts were not ours; it is in doubt for as long as it is watched
	}
	return slices.ContainsFunc(r.Subject.Attempts, func(a Attempt) bool { return a.Fate.InDoubt() })
}

// GroupKey returns the key of the group that the job counts in.
func (r *Record) GroupKey() GroupKey {
	key := GroupKey{State: r.State, Target: r.Subject.Target, Cause: cause(r.Blocker, r.Error)}
	if r.Blocker != nil {
		key.Code = r.Blocker.Code
	}
	return key
}

// Row returns the job as a listing shows it.
func (r *Record) Row() Job {
	fields := slices.Clip(r.Fields).With("parent", string(r.Parent)).With("supersedes", string(r.Supersedes))
	if r.Verdict != nil {
		for _, locator := range r.Verdict.Locators {
			if !slices.Contains(fields, locator) {
				fields = append(fields, locator)
			}
		}
	}
	return Job{
		Queue: r.Queue, ID: r.ID, Version: r.operatorVersion(), State: r.State, SourceState: string(r.State),
		Target: r.Subject.Target, Tenant: r.Tenant, Key: r.Subject.Key, Label: r.Label,
		Attempts: r.Tries, MaxAttempts: r.MaxAttempts, Created: r.Created, Updated: r.Updated, Due: r.Due,
		Error: r.Error, Blocker: r.Blocker, Fields: fields, Verdict: r.Verdict,
		InDoubt: r.InDoubt(), Kept: r.Queue != NativeQueue,
	}
}

// operatorVersion ignores a check that found nothing new, which would otherwise
// void every plan that takes a person longer to read than the engine takes to poll.
func (r *Record) operatorVersion() Version {
	return Version(string(r.State) + "." + r.Subject.Target + "." + strconv.Itoa(len(r.Subject.Attempts)) + "." +
		strconv.Itoa(r.Tries) + "." + strconv.Itoa(len(r.Subject.Repins)) + "." + string(r.Request))
}

// Job returns the job in full.
func (r *Record) Job() Job {
	j := r.Row()
	j.Record, j.Subject = r, &r.Subject
	j.Timeline = []Event{{At: r.Created, Title: "enqueued"}}
	for i, attempt := range r.Subject.Attempts {
		title := fmt.Sprintf("attempt %d: %s", i+1, fateWords[attempt.Fate])
		j.Timeline = append(j.Timeline, Event{At: attempt.At, Title: title, Detail: attempt.Error})
	}
	if r.State != Queued {
		j.Timeline = append(j.Timeline, Event{At: r.Updated, Title: string(r.State)})
	}
	return j
}

var fateWords = map[Fate]string{
	MayHaveLeft: "may have left",
	NotSent:     "not sent",
	Rejected:    "rejected",
	Accepted:    "acknowledged",
	Accounted:   "accounted for by proof",
}
