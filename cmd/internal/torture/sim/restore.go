package sim

import (
	"os"
	"path/filepath"

	"github.com/indoubt/indoubt/adapters/store"
	"github.com/indoubt/indoubt/core/engine"
)

// RunRestored plays a schedule in which the store is backed up, goes on working, and is then put back as it was.
func RunRestored(seed uint64, sabotage Sabotage) (Result, error) {
	s := newSchedule(seed, sabotage)
	defer s.close()
	dir, err := os.MkdirTemp("", "indoubt-sim-")
	if err != nil {
		return s.Result, err
	}
	defer os.RemoveAll(dir)
	backup := filepath.Join(dir, "backup.db")
	if err := s.playPastBackup(backup); err != nil {
		return s.Result, err
	}
	db, err := s.open(store.Options{Path: backup})
	if err != nil {
		return s.Result, err
	}
	defer db.Close()
	s.log("the backup is restored")
	s.restored = true
	for _, t := range s.jobs {
		t.last = nil
	}
	if sabotage != NoRestoreHold {
		if _, err := engine.New(engine.Options{Store: db}).HoldUnfinished(s.ctx); err != nil {
			return s.Result, err
		}
	}
	s.play(steps)
	s.recover()
	s.checkAtRest()
	return s.Result, nil
}

func (s *schedule) playPastBackup(path string) error {
	db, err := s.open(store.Options{Memory: true})
	if err != nil {
		return err
	}
	defer db.Close()
	s.enqueue()
	s.play(s.dice.IntN(steps))
	if err := db.Backup(s.ctx, path); err != nil {
		return err
	}
	s.log("a backup is taken")
	s.backedUp = true
	s.play(2 * steps)
	s.backedUp = false
	return nil
}
