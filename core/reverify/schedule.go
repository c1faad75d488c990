package reverify

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// ParseSchedule reads a five-field cron line, or a form such as "@hourly" or "@every 10m".
func ParseSchedule(line string) (cron.Schedule, error) {
	if strings.Contains(line, "TZ=") && !strings.Contains(line, " ") { // the parser panics on a zone with nothing after it
		return nil, problem.BadInput("%q is not a cron schedule: it has only a time zone", line)
	}
	schedule, err := cron.ParseStandard(line)
	if err != nil {
		return nil, problem.BadInput("%q is not a cron schedule: %w", line, err)
	}
	return schedule, nil
}

// RunOnSchedule runs the policy until ctx ends. Workers that share a store take
// turns, and a run that fell due while none was up is made when one starts.
func (v *Verifier) RunOnSchedule(ctx context.Context, p Policy, log *slog.Logger) error {
	if p.Schedule == "" {
		return nil
	}
	schedule, err := ParseSchedule(p.Schedule)
	if err != nil {
		return err
	}
	for {
		ours, wait, err := v.takeTurn(ctx, schedule)
		if ours {
			var report Report
			report, err = v.Run(ctx, p)
			log.Info("re-verified", "verified", report.Verified, "failed", len(report.Failures), "skipped", report.Skipped)
		}
		if err != nil && ctx.Err() == nil {
			log.Error("re-verification failed", "error", text.Error(err))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
		}
	}
}

func (v *Verifier) takeTurn(ctx context.Context, schedule cron.Schedule) (ours bool, wait time.Duration, err error) {
	last, doc, err := port.Read[time.Time](ctx, v.Store, "schedule", "reverify")
	if err != nil {
		return false, time.Minute, err
	}
	now := v.Store.Now().UTC()
	if next := schedule.Next(last.UTC()); !last.IsZero() && (next.IsZero() || next.After(now)) {
		return false, min(next.Sub(now).Abs(), time.Minute), nil
	}
	switch _, err = v.Store.Commit(ctx, port.Batch{Docs: []port.Doc{doc.With(now)}}); {
	case errors.Is(err, port.ErrStale):
		return false, 0, nil
	case err != nil:
		return false, time.Minute, err
	}
	return !last.IsZero(), 0, nil
}
