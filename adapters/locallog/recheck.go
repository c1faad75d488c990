package locallog

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/indoubt/indoubt/adapters/merklelog"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/text"
)

// Recheck proves each entry again from the store's tiles, under a head that extends every one on record.
func (t *target) Recheck(ctx context.Context, inquiries []port.Inquiry) []port.Result[port.Recheck] {
	results := make([]port.Result[port.Recheck], len(inquiries))
	t.visit(ctx, inquiries, func(i int, s *state, fresh []job.Evidence, err error) {
		r := port.Recheck{Evidence: fresh}
		if err == nil {
			r.Verdict, err = t.compare(ctx, s, inquiries[i], fresh)
		}
		if errors.Is(err, errDamaged) {
			r.Verdict, err = merklelog.Inconsistent(r.Verdict, text.Error(errors.Unwrap(err))), nil
		}
		results[i] = port.Result[port.Recheck]{Value: r, Err: err}
	})
	return results
}

func (t *target) compare(ctx context.Context, s *state, inquiry port.Inquiry, fresh []job.Evidence) (job.Verdict, error) {
	v := t.Verify(inquiry.Subject, fresh)
	_, known := t.weigh(inquiry.Subject, inquiry.Known)
	for _, earlier := range known {
		if earlier.Origin != s.origin {
			continue
		}
		if ok, err := s.extends(ctx, &earlier.Checkpoint); err != nil {
			return v, err
		} else if !ok {
			return merklelog.Inconsistent(v, fmt.Sprintf("the tree of size %d does not extend the one signed at size %d", s.size(), earlier.Size)), nil
		}
	}
	if v.Is(job.Landed) {
		v = merklelog.Consistent(v, s.size())
	}
	return v, nil
}

// Probe fails if the store's log is damaged, or behind what this machine saw signed.
// A console needs no key, so lacking one is no failure here.
func (t *target) Probe(ctx context.Context) error {
	if _, _, err := t.audited(ctx); !errors.Is(err, errNoKey) {
		return err
	}
	return nil
}

// Examine says whether this machine could sign, and shows the key that verifies the log.
func (t *target) Examine(ctx context.Context) []job.Check {
	s, _, err := t.audited(ctx)
	log := job.Check{Name: "log", Status: job.Passed, Detail: "empty; the first entry makes its key"}
	if s != nil && s.head != nil {
		log.Detail = fmt.Sprintf("size %d; key %s", s.head.Size, text.Line(s.head.key))
	}
	checks := []job.Check{log}
	if err != nil {
		signing := job.FailedCheck("signing", err)
		if errors.Is(err, errNoKey) {
			signing.Status = job.Warning
		}
		if checks = append(checks, signing); s == nil {
			checks = checks[1:]
		}
	}
	if info, err := os.Stat(t.files.key); err == nil && info.Mode().Perm()&0o077 != 0 {
		checks = append(checks, job.Check{Name: "key file", Status: job.Warning, Detail: "others can read it", Fix: "chmod 600 " + t.files.key})
	}
	return checks
}
