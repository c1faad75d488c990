package engine_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/sandbox/model"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/engine"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
)

// drain returns what Drain does, and fails the test if it takes minutes. It is for a synctest bubble.
func drain(t *testing.T, o engine.Options) error {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	o.Poll = 2 * time.Second
	err := engine.New(o).Drain(ctx)
	if ctx.Err() != nil {
		t.Fatal("the drain did not end")
	}
	return err
}

// heldFor stores held jobs that have been checked many times, and are next due at the given spacing.
func heldFor(t *testing.T, log *model.Log, jobs int, spacing time.Duration) engine.Options {
	db, target := adaptertest.Store(t), log.Target()
	records := make([]job.Record, jobs)
	for i := range records {
		records[i], _ = native.Freeze(target, job.Submission{Payload: fmt.Append(nil, i)}, db.Now())
		records[i].Hold(job.CodeLeaseExpired, db.Now())
		records[i].Checks, records[i].Due = 20, db.Now().Add(time.Duration(i)*spacing)
	}
	if _, err := db.Enqueue(t.Context(), records); err != nil {
		t.Fatal(err)
	}
	return engine.Options{Store: db, Targets: port.Targets{All: []*port.Target{target}}}
}

func TestADrainEndsThoughSomeHeldJobIsAlwaysAboutToBeChecked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if err := drain(t, heldFor(t, &model.Log{Name: "log", Style: model.Tiled}, 60, 5*time.Second)); err != nil {
			t.Fatal(err)
		}
	})
}

func TestADrainWaitsForTheCheckThatItBegan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := &model.Log{Name: "log", Style: model.Tiled, OnRead: func() model.Fault { time.Sleep(5 * time.Second); return model.None }}
		log.Send(t.Context(), []job.Subject{{Key: "0"}})
		o := heldFor(t, log, 1, 0)
		if err := drain(t, o); err != nil || adaptertest.Load(t, o.Store.Jobs(job.NativeQueue), job.EffectID("log", "0")).State != job.Done {
			t.Fatalf("a job that had landed was left held: %v", err)
		}
	})
}

// full is a store that can be read, and takes no claim.
type full struct{ port.Store }

func (full) Claim(context.Context, port.Due, func(*job.Record, time.Time)) ([]job.Record, error) {
	return nil, errors.New("disk full")
}

// sentinel always fails its probe.
type sentinel struct {
	port.Prover
	err error
}

func (s sentinel) Probe(context.Context) error { return s.err }

func TestADrainOfARestoredStoreSaysSoAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		o, started := heldFor(t, &model.Log{Name: "log", Style: model.Tiled}, 10, time.Second), time.Now()
		target := o.Targets.All[0]
		target.Sentinel, target.Prover, o.Log = true, sentinel{target.Prover, port.ErrStoreBehind}, slog.New(slog.NewTextHandler(&log, nil))
		if err := drain(t, o); !errors.Is(err, port.ErrStoreBehind) || time.Since(started) > time.Second || !strings.Contains(log.String(), "backup") {
			t.Errorf("after %s: %v; it logged %q", time.Since(started), err, log.String())
		}
	})
}

func TestADrainGivesUpOnAStoreThatItCannotUse(t *testing.T) {
	for name, spoil := range map[string]func(*engine.Options){
		"no writes": func(o *engine.Options) { o.Store = full{o.Store} },
		"unchecked": func(o *engine.Options) {
			o.Targets.All[0].Sentinel, o.Targets.All[0].Prover = true, sentinel{err: problem.Unreachable("disk full")}
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			o := heldFor(t, &model.Log{Name: "log", Style: model.Tiled}, 1, 0)
			spoil(&o)
			if err := drain(t, o); err == nil || !strings.Contains(err.Error(), "disk full") {
				t.Errorf("%s: %v", name, err)
			}
		})
	}
}

// offline is a driver whose chain is down.
type offline struct{}

func (offline) Pass(context.Context) (port.Activity, error) {
	return port.Activity{Open: 1}, problem.Unreachable("no route")
}

func TestADrainFailsForADeadChainOnlyIfItHasJobs(t *testing.T) {
	for jobs := range 2 {
		synctest.Test(t, func(t *testing.T) {
			o := heldFor(t, &model.Log{Name: "log", Style: model.Tiled}, jobs, 0)
			o.Targets.All[0].Sender, o.Targets.All[0].Driver = nil, offline{}
			if err := drain(t, o); (err != nil) != (jobs > 0) {
				t.Errorf("with %d jobs: %v", jobs, err)
			}
		})
	}
}

// locked is a driver that has the wrong passphrase.
type locked struct{}

func (locked) Pass(context.Context) (port.Activity, error) {
	return port.Activity{}, problem.BadInput("wrong passphrase")
}

func TestADrainFailsAtOnceForAWrongSetting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o, start := heldFor(t, &model.Log{Name: "log", Style: model.Tiled}, 1, 0), time.Now()
		o.Targets.All[0].Sender, o.Targets.All[0].Driver = nil, locked{}
		if err := drain(t, o); problem.KindOf(err) != problem.KindBadInput || time.Since(start) > time.Second {
			t.Errorf("after %s: %v", time.Since(start), err)
		}
	})
}

func TestADrainNamesATargetThatIsNotConfigured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		o := heldFor(t, &model.Log{Name: "old"}, 1, 0)
		o.Targets, o.Log = port.Targets{}, slog.New(slog.NewTextHandler(&log, nil))
		if err := drain(t, o); err != nil || !strings.Contains(log.String(), "target=old") {
			t.Errorf("%v; it logged %q", err, log.String())
		}
	})
}

func TestAJobInFlightToARemovedTargetCanStillBeCleared(t *testing.T) {
	r, log := rig(t, model.Tiled)
	log.OnSend = model.Always(model.Lagging)
	confirming := r.Submit("acknowledged")[0]
	r.Work()
	log.OnSend = func(job.Subject) model.Fault { runtime.Goexit(); return model.None }
	sending, died := r.Submit("cut off")[0], make(chan struct{})
	go func() { defer close(died); r.Work() }()
	<-died

	r.Wait(time.Hour)
	r.Console = console.NewSystem(console.Options{Store: r.Store}).Console(console.Session{Actor: r.Info().Actor})
	if notices := r.Status(t.Context()).Queues[0].Notices; !strings.Contains(fmt.Sprint(notices), "Target log has unfinished jobs") {
		t.Errorf("notices: %+v", notices)
	}
	expect(t, r, sending, "held lease_expired")
	for _, id := range []job.ID{sending, confirming} {
		r.Act(job.ClearJob, id)
		expect(t, r, id, "abandoned")
	}
}

func TestADrainSaysOnceWhatItIsWaitingFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		o := heldFor(t, &model.Log{Name: "log", Style: model.Tiled}, 3, 5*time.Second)
		o.Log = slog.New(slog.NewTextHandler(&log, nil))
		if err := drain(t, o); err != nil || strings.Count(log.String(), `waiting" target=log for="the next check`) != 1 {
			t.Errorf("%v; it logged %q", err, log.String())
		}
	})
}

// retiring is a store that is moved away at a given time.
type retiring struct {
	port.Store
	at time.Time
}

func (r retiring) Commit(ctx context.Context, b port.Batch) ([]job.Ref, error) {
	if time.Now().After(r.at) {
		return nil, port.ErrStoreRetired
	}
	return r.Store.Commit(ctx, b)
}

func TestAnEngineStopsWhenItsStoreIsMoved(t *testing.T) {
	for name, work := range map[string]func(*engine.Engine, context.Context) error{"run": (*engine.Engine).Run, "drain": (*engine.Engine).Drain} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			o := heldFor(t, &model.Log{Name: "log", Style: model.Tiled}, 3, 5*time.Second)
			o.Store = retiring{o.Store, time.Now().Add(time.Second)}
			if err := work(engine.New(o), ctx); !errors.Is(err, port.ErrStoreRetired) || ctx.Err() != nil {
				t.Errorf("%s: %v", name, err)
			}
		})
	}
}
