package demo

import (
	"context"
	"math"
	"time"

	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	"github.com/indoubt/indoubt/core/engine"
)

// wave is the number of seconds in which the witness's load rises above what it can take, and falls again.
const wave = 60

// flow keeps the engine, the attached queues' workers and a trickle of new jobs going until ctx ends.
func (d *Demo) flow(ctx context.Context) {
	d.Witness.Always(posts, fault.Delay(time.Second))
	d.onClose(d.Chain.AutoMine(time.Second))
	d.running.Go(func() { _ = d.worker.Engine(engine.Hooks{}).Run(ctx) }) // it fails only if the demo's store is moved
	if d.table != nil {
		d.running.Go(func() { d.stellaWorker().Run(ctx, time.Second) })
	}
	// A job that cannot be added only makes the trickle thinner, so failures are passed over.
	d.every(ctx, 7*time.Second, func(int) { _ = d.submitToJournal(ctx) })
	d.every(ctx, time.Second, func(second int) {
		_ = d.enqueue(ctx, toWitness, int(math.Round(1.5+1.6*math.Cos(2*math.Pi*float64(second)/wave))))
		switch {
		case second%3 == 0:
			_ = d.enqueue(ctx, toRekor, 1)
		case second%5 == 0:
			_ = d.enqueue(ctx, toLocal, 1)
		case second%7 == 0:
			_ = d.enqueue(ctx, toChain, 1)
		case second%4 == 0 && d.table != nil:
			_ = d.insertRows(ctx, 2)
		}
	})
}

// awaitEngine spares the first screen a notice that no engine is running.
func (d *Demo) awaitEngine(ctx context.Context) {
	for range time.Tick(5 * time.Millisecond) {
		if team, err := d.admission.Team(ctx); err != nil || len(team.Workers) > 0 {
			return
		}
	}
}

func (d *Demo) every(ctx context.Context, interval time.Duration, work func(tick int)) {
	d.running.Go(func() {
		for tick := 1; ; tick++ {
			select {
			case <-ctx.Done():
				return
			case <-time.After(interval):
				work(tick)
			}
		}
	})
}
