package sim

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/indoubt/indoubt/core/engine"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

// process is a worker or an operator's console, and the store as it sees it.
type process struct {
	port.Store
	schedule *schedule
	name     string
	targets  port.Targets
	engine   *engine.Engine
	crashed  bool // nothing that it does from here on reaches the store or a target
	busy     bool
}

var (
	errCrashed = fmt.Errorf("crashed: %w", port.ErrClosed)
	errWrite   = errors.New("the connection to the store broke")
)

// boundary is a point at which the process may crash or stand still. It reports whether the process lives.
func (p *process) boundary() bool {
	s := p.schedule
	if !p.crashed && s.depth < maxDepth && s.happens(6, "pause") {
		s.depth++
		if s.dice.IntN(2) == 0 {
			s.wait(2 * time.Minute) // past any lease
		}
		s.play(1 + s.dice.IntN(6))
		s.depth--
	}
	p.crashed = p.crashed || s.happens(3, "crash")
	return !p.crashed
}

// write puts a boundary on each side of a write, which can also fail both ways.
func (p *process) write(do func() error) error {
	switch {
	case !p.boundary():
		return errCrashed
	case p.schedule.happens(3, "write lost"):
		return errWrite
	}
	err := do()
	switch {
	case !p.boundary():
		return errCrashed
	case p.schedule.happens(3, "write applied, and reported as failed"):
		return errWrite
	}
	return err
}

// unless hides a result that the process never learned.
func unless[T any](err error, result T) (T, error) {
	if err != nil {
		var none T
		return none, err
	}
	return result, nil
}

func (p *process) Enqueue(ctx context.Context, records []job.Record) (admissions []port.Admission, err error) {
	err = p.write(func() (err error) {
		admissions, err = p.Store.Enqueue(ctx, records)
		return err
	})
	return unless(err, admissions)
}

func (p *process) AppendAudit(ctx context.Context, e job.AuditEntry) (job.AuditEntry, error) {
	err := p.write(func() (err error) {
		e, err = p.Store.AppendAudit(ctx, e)
		return err
	})
	return unless(err, e)
}

func (p *process) Claim(ctx context.Context, due port.Due, change func(*job.Record, time.Time)) (records []job.Record, err error) {
	unwritten := map[job.ID]job.Record{}
	err = p.write(func() (err error) {
		records, err = p.Store.Claim(ctx, due, func(r *job.Record, now time.Time) {
			before := *r
			change(r, now)
			if p.schedule.sabotage == NoWriteAhead && r.State == job.Sending {
				unwritten[r.ID], *r = *r, before
			}
			p.sabotage(r)
		})
		return err
	})
	for i, stored := range records {
		if r, ok := unwritten[stored.ID]; ok {
			r.Version = stored.Version
			records[i] = r
		}
	}
	return unless(err, records)
}

func (p *process) Commit(ctx context.Context, b port.Batch) (stale []job.Ref, err error) {
	err = p.write(func() (err error) {
		for i := range b.Updates {
			p.sabotage(&b.Updates[i])
			if p.schedule.sabotage == NoVersionCheck {
				if current := p.schedule.load(b.Updates[i].ID); current != nil {
					b.Updates[i].Version = current.Version
				}
			}
		}
		stale, err = p.Store.Commit(ctx, b)
		return err
	})
	return unless(err, stale)
}

// sabotage, without the hold rule, takes doubt for failure.
func (p *process) sabotage(r *job.Record) {
	if p.schedule.sabotage == NoHoldRule && r.State == job.Held {
		r.Subject.Attempts = nil
		r.Requeue(p.Now())
	}
}
