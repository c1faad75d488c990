package cli

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/indoubt/indoubt/adapters/config"
	"github.com/indoubt/indoubt/cmd/internal/wiring"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/tui/hook"
)

// setup lets the console add queues and targets. Each addition opens a new installation, and moves the pollers to it.
type setup struct {
	v        *invocation
	lifetime context.Context
	watchers sync.WaitGroup

	mu           sync.Mutex
	opened       []*wiring.Installation // the last is current; an action may still be running on another
	stopWatching context.CancelFunc
	unsaved      []config.Addition
}

func (s *setup) current() *wiring.Installation {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.opened[len(s.opened)-1]
}

func (s *setup) adopt(in *wiring.Installation, unsaved []config.Addition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopWatching != nil {
		s.stopWatching()
	}
	ctx, stop := context.WithCancel(s.lifetime)
	s.opened, s.stopWatching, s.unsaved = append(s.opened, in), stop, unsaved
	s.watchers.Go(func() { in.System.Watch(ctx) })
}

// close leaves the first installation to the invocation, which opened it.
func (s *setup) close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopWatching()
	s.watchers.Wait()
	for _, in := range s.opened[1:] {
		err = errors.Join(err, in.Close())
	}
	return err
}

func (s *setup) pending() []config.Addition {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.unsaved)
}

func (s *setup) Forms() []hook.Form { return s.current().Forms() }

func (s *setup) Discover(ctx context.Context) []hook.Form { return s.current().Discover(ctx) }

func (s *setup) Attach(ctx context.Context, form hook.Form) (*console.Console, []job.Check, error) {
	before := s.current()
	additions, err := before.Additions(form)
	if err != nil {
		return nil, nil, err
	}
	unsaved := append(s.pending(), additions...)
	file, err := config.Amend(before.Config.Path(), unsaved)
	if err != nil {
		return nil, nil, err
	}
	in, err := wiring.Open(ctx, file, before.Options)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, examineTimeout)
	defer cancel()
	checks := in.Examine(ctx, form.Target, additions[0].Name)
	if i := slices.IndexFunc(checks, isFailure); i >= 0 {
		return nil, checks, errors.Join(problem.Refused("%s", checks[i].Detail).Then("%s", checks[i].Fix), in.Close())
	}
	s.adopt(in, unsaved)
	return in.System.Console(console.Session{Actor: localActor()}), checks, nil
}

func (s *setup) Save(context.Context) (string, error) {
	if err := s.v.mayWrite("saving"); err != nil {
		return "", err
	}
	file, err := config.Amend(s.current().Config.Path(), s.pending())
	if err == nil {
		err = file.Save()
	}
	if err != nil {
		return "", err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsaved = nil
	return file.Path(), nil
}
