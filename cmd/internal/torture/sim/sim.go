// Package sim runs the real engine, gate and store through seeded schedules of faults,
// on a virtual clock, and judges them by what the targets count. A seed replays exactly.
//
// There are no goroutines to race: at each boundary (a write to the store, or a request to a
// target) the acting process may crash, or stand still while others take whole steps.
package sim

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/indoubt/indoubt/adapters/sandbox/model"
	"github.com/indoubt/indoubt/adapters/store"
	"github.com/indoubt/indoubt/core/engine"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

// Sabotage removes one safeguard, to show that the campaign notices.
type Sabotage string

// The safeguards that can be removed.
const (
	Intact         Sabotage = ""
	NoWriteAhead   Sabotage = "write-ahead"
	NoVersionCheck Sabotage = "version check"
	NoHoldRule     Sabotage = "hold rule"
	NoRestoreHold  Sabotage = "hold after a restore"
)

// Result is what happened in one schedule.
type Result struct {
	World      string
	Jobs       int
	Effects    int
	Duplicates int // effects that no operator asked for
	Faults     map[string]int
	Violations []string
	Trace      []string
}

// A world is a kind of target, with the ways in which it misbehaves.
type world interface {
	name() string
	// targets connects a process. Jobs are enqueued to the first.
	targets(p *process) port.Targets
	payload(key string) []byte
	// effects counts those that the key has had; coming says whether another is still on its way.
	effects(key string) int
	coming(key string) bool
	// disturb lets the world move on. It is quiet if no process is standing still in mid-step.
	disturb(quiet bool)
	// settle lets everything that is under way arrive.
	settle()
}

// An attended world has a way out of every hold, so nothing in it may stay in doubt.
type attended interface {
	// attend does what the blockers ask of an operator.
	attend()
}

const (
	steps    = 16
	maxDepth = 2 // processes standing still at once
)

type schedule struct {
	Result
	ctx      context.Context
	dice     *rand.Rand
	sabotage Sabotage
	now      time.Time
	store    port.Store // as it really is; processes get a faulty view
	world    world
	workers  [2]*process
	depth    int
	calm     bool // faults have stopped
	backedUp bool // a job enqueued now would be lost in the restore, with its effect key
	restored bool
	jobs     []*tracked
}

// Run plays one schedule.
func Run(seed uint64, sabotage Sabotage) (Result, error) {
	s := newSchedule(seed, sabotage)
	defer s.close()
	db, err := s.open(store.Options{Memory: true})
	if err != nil {
		return s.Result, err
	}
	defer db.Close()
	s.enqueue()
	s.play(steps)
	s.recover()
	s.checkAtRest()
	return s.Result, nil
}

// open gives the schedule a store on its clock, and new workers for it.
func (s *schedule) open(o store.Options) (*store.Store, error) {
	o.Clock = func() time.Time { return s.now }
	db, err := store.Open(s.ctx, o)
	s.store = db
	clear(s.workers[:])
	return db, err
}

func (s *schedule) play(steps int) {
	for range steps {
		s.step()
	}
}

func newSchedule(seed uint64, sabotage Sabotage) *schedule {
	s := &schedule{ctx: context.Background(), dice: rand.New(rand.NewPCG(seed, 0)), sabotage: sabotage, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	s.world = worlds[seed%uint64(len(worlds))](s)
	s.World, s.Faults = s.world.name(), map[string]int{}
	return s
}

func (s *schedule) close() {
	if w, ok := s.world.(io.Closer); ok {
		_ = w.Close() // it holds nothing but temporary files
	}
}

func (s *schedule) step() {
	defer s.checkAlways()
	switch roll := s.dice.IntN(100); {
	case roll < 45:
		s.work(s.dice.IntN(len(s.workers)))
	case roll < 55 && !s.backedUp:
		s.enqueue()
	case roll < 75:
		s.operate()
	case roll < 88:
		s.wait([]time.Duration{time.Second, 5 * time.Second, 45 * time.Second, 10 * time.Minute}[s.dice.IntN(4)])
	default:
		s.world.disturb(s.depth == 0)
	}
}

// work gives a worker one pass, starting it anew if it has crashed.
func (s *schedule) work(n int) {
	if p := s.workers[n]; p == nil || p.crashed {
		s.workers[n] = s.spawn(fmt.Sprint("worker ", n))
	}
	p := s.workers[n]
	if p.busy {
		return
	}
	p.busy = true
	handled, err := p.engine.Pass(s.ctx)
	p.busy = false
	s.log("%s handled %d; failed: %t", p.name, handled, err != nil)
}

func (s *schedule) spawn(name string) *process {
	p := &process{Store: s.store, schedule: s, name: name}
	p.targets = s.world.targets(p)
	p.engine = engine.New(engine.Options{Store: p, Targets: p.targets, Log: slog.New(slog.DiscardHandler)})
	return p
}

func (s *schedule) wait(d time.Duration) {
	s.now = s.now.Add(d)
	s.log("%s passes", d)
}

// recover stops the faults, and gives the system and a patient operator time to finish.
func (s *schedule) recover() {
	s.calm = true
	s.log("faults stop")
	for round := 0; round < 40 && (round == 0 || s.unfinished()); round++ {
		s.world.settle()
		s.wait(6 * time.Minute)
		s.work(0)
		if s.World == string(model.Witness) { // the engine must find proof on the other targets by itself
			s.readBackAll()
		}
		if w, ok := s.world.(attended); ok {
			w.attend()
		}
	}
}

func (s *schedule) unfinished() bool {
	for _, t := range s.jobs {
		if r := s.record(t); r != nil && (r.State.Waiting() || r.State.InFlight() || s.needlessDoubt(r) || r.InDoubt() && s.world.effects(t.key) > 0) {
			return true
		}
	}
	return false
}

func (s *schedule) needlessDoubt(r *job.Record) bool {
	_, hasWayOut := s.world.(attended)
	return hasWayOut && r.InDoubt()
}

// happens rolls for a fault, and counts it.
func (s *schedule) happens(percent int, fault string) bool {
	if s.calm || s.dice.IntN(100) >= percent {
		return false
	}
	s.Faults[fault]++
	s.log("fault: %s", fault)
	return true
}

func (s *schedule) log(format string, args ...any) {
	s.Trace = append(s.Trace, fmt.Sprintf("%*s", 2*s.depth, "")+fmt.Sprintf(format, args...))
}

func (s *schedule) violate(invariant, format string, args ...any) {
	violation := invariant + ": " + fmt.Sprintf(format, args...)
	s.Violations = append(s.Violations, violation)
	s.log("VIOLATION %s", violation)
}
