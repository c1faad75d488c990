package sim

import (
	"context"
	"fmt"
	"time"

	"github.com/indoubt/indoubt/adapters/sandbox/model"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

var worlds = []func(*schedule) world{logWorld(model.Witness), logWorld(model.Sharded), logWorld(model.Tiled), chainWorld}

// logs is a primary log and its mirror.
type logs struct {
	schedule        *schedule
	primary, mirror *model.Log
}

func logWorld(style model.Style) func(*schedule) world {
	return func(s *schedule) world {
		w := &logs{schedule: s}
		w.primary = &model.Log{Name: "primary", Style: style, OnSend: w.sendFault, OnRead: w.readFault}
		w.mirror = &model.Log{Name: "mirror", Style: style, OnSend: w.sendFault, OnRead: w.readFault}
		return w
	}
}

func (w *logs) name() string              { return string(w.primary.Style) }
func (w *logs) payload(key string) []byte { return []byte(key) }
func (w *logs) effects(key string) int    { return w.primary.Leaves(key) + w.mirror.Leaves(key) }
func (w *logs) coming(key string) bool    { return w.primary.Coming(key) || w.mirror.Coming(key) }

func (w *logs) settle() {
	w.primary.Deliver()
	w.mirror.Deliver()
}

// disturb rotates a shard only with no request under way. One that crosses a rotation can add a
// leaf to the new shard whatever the client does; docs/guarantees.md states that limit.
func (w *logs) disturb(quiet bool) {
	w.settle()
	if quiet && w.schedule.happens(50, "shard rotation") {
		w.primary.Rotate()
	}
}

func (w *logs) targets(p *process) port.Targets {
	all := []*port.Target{w.primary.Target(), w.mirror.Target()}
	all[0].Mirror = all[1].Name
	for _, target := range all {
		target.Retry.MaxAttempts, target.Batch = 3, 2
		target.Breaker = port.Breaker{Failures: 2, Window: time.Minute, Open: 30 * time.Second, Trials: 1, Successes: 1}
		if log, ok := target.Sender.(logSender); ok {
			target.Sender = struct {
				wire
				preparing
			}{wire{w, p, log}, log}
		} else {
			target.Sender = wire{w, p, target.Sender}
		}
	}
	return port.Targets{All: all}
}

type preparing interface {
	port.Preparer
	port.Resender
}

type logSender interface {
	port.Sender
	preparing
}

// wire puts a boundary on each side of each send.
type wire struct {
	world   *logs
	process *process
	sender  port.Sender
}

func (w wire) Send(ctx context.Context, subjects []job.Subject) []job.Reply {
	replies := make([]job.Reply, len(subjects))
	for i, subject := range subjects {
		if w.process.boundary() {
			latest := subject.Attempts[len(subject.Attempts)-1]
			w.world.schedule.checkWrittenAhead(subject.Key, func(a job.Attempt) bool { return a.By == latest.By })
			replies[i] = w.sender.Send(ctx, subjects[i:i+1])[0]
		}
	}
	w.process.boundary()
	return replies
}

var sendFaults = []struct {
	fault model.Fault
	name  string
}{
	{model.Unreachable, "target unreachable"}, {model.LostRequest, "request lost"}, {model.LostReply, "reply lost"},
	{model.Late, "request lands late"}, {model.Throttled, "throttled"}, {model.Invalid, "refused"},
	{model.Lagging, "target lags"}, {model.Lying, "target lies"},
}

func (w *logs) sendFault(job.Subject) model.Fault {
	if f := sendFaults[w.schedule.dice.IntN(len(sendFaults))]; w.schedule.happens(65, f.name) {
		return f.fault
	}
	return model.None
}

func (w *logs) readFault() model.Fault {
	if f := sendFaults[[]int{0, 6, 7}[w.schedule.dice.IntN(3)]]; w.schedule.happens(25, f.name) {
		return f.fault
	}
	return model.None
}

// PlainRetry meets the same send faults with the usual loop: try again until the target
// says yes. It returns its jobs, and how many effects it doubled or wrongly believed in.
func PlainRetry(seed uint64) (jobs, duplicates, lost int) {
	s := newSchedule(seed, Intact)
	defer s.close()
	w, ok := s.world.(*logs)
	if !ok {
		return 0, 0, 0
	}
	for n := range keys {
		subject := job.Subject{Key: fmt.Sprint("key-", n)}
		for {
			reply := w.primary.Send(s.ctx, []job.Subject{subject})[0]
			if reply.Fate == job.Accepted || reply.Permanent {
				if w.settle(); reply.Fate == job.Accepted && w.effects(subject.Key) == 0 {
					lost++
				}
				break
			}
			if s.dice.IntN(8) == 0 {
				w.disturb(true)
			}
		}
		duplicates += max(w.effects(subject.Key)-1, 0)
	}
	return keys, duplicates, lost
}
