package sim

import (
	"fmt"
	"log/slog"

	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/query"
	"github.com/indoubt/indoubt/core/queues"
)

const keys = 3

func (s *schedule) gate(role job.Role) (*action.Gate, *process) {
	p := s.spawn("operator")
	return &action.Gate{
		Store: p, Targets: p.targets, Queues: queues.New(p, p.targets, nil),
		Log: slog.New(slog.DiscardHandler), Actor: job.Actor{Name: string(role), Role: role},
	}, p
}

// enqueue submits a few keys, which may well have been submitted before.
func (s *schedule) enqueue() {
	gate, p := s.gate(job.Operator)
	target := p.targets.All[0]
	var items []native.Item
	var sent []*tracked
	for range 1 + s.dice.IntN(keys) {
		key := fmt.Sprint("key-", s.dice.IntN(keys))
		item := native.Item{Payload: s.world.payload(key)}
		record, _ := native.Freeze(target, item.Submission, s.now) // Enqueue reports a failure
		items, sent = append(items, item), append(sent, s.track(key, record.ID))
	}
	for i, receipt := range gate.Queues.Native.Enqueue(s.ctx, target, items) {
		t := sent[i]
		s.log("enqueue %s: created %t; failed: %t", t.key, receipt.Created, receipt.Err != nil)
		if receipt.Err != nil {
			continue
		}
		if receipt.ID != t.id || receipt.Created && t.created {
			s.violate(oneJob, "%s got a second job", t.key)
		}
		t.admitted, t.created = true, t.created || receipt.Created
	}
}

var actions = []job.Action{job.Readback, job.Readback, job.Requeue, job.Requeue, job.Cancel, job.ClearJob, job.Purge, job.Bump}

// operate previews an action, takes a while to think, and confirms it.
func (s *schedule) operate() {
	role := []job.Role{job.Admin, job.Admin, job.Admin, job.Operator, job.Viewer}[s.dice.IntN(5)]
	gate, _ := s.gate(role)
	request := action.Request{Action: actions[s.dice.IntN(len(actions))]}
	if r := s.record(s.jobs[s.dice.IntN(len(s.jobs))]); r != nil && s.dice.IntN(3) > 0 {
		request.Jobs = []job.Job{r.Row()}
	}
	plan, err := gate.Plan(s.ctx, request)
	if err != nil {
		s.violate(oneGate, "a plan failed: %v", err)
		return
	}
	for _, item := range plan.Applicable() {
		s.checkOffer(role, plan.Action, item.State)
		s.trackedByID(item.ID).expect(plan.Action, item.State)
	}
	if !plan.Empty() && s.depth < maxDepth && s.happens(30, "operator races") {
		s.depth++
		s.play(2)
		s.depth--
	}
	report, err := gate.Apply(s.ctx, plan, action.Confirmation{Phrase: plan.Phrase(), Reason: "simulated"}, nil)
	s.log("%s: %s: %s; failed: %t", role, plan.Action, report.Summary(), err != nil)
}

func (s *schedule) readBackAll() {
	gate, _ := s.gate(job.Operator)
	plan, err := gate.Plan(s.ctx, action.Request{Action: job.Readback, Filter: query.Filter{}.WithStates(job.Held, job.Abandoned)})
	if err == nil {
		_, err = gate.Apply(s.ctx, plan, action.Confirmation{}, nil)
	}
	if err != nil {
		s.violate(oneGate, "a readback failed with no fault: %v", err)
	}
}
