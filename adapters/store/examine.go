package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/indoubt/indoubt/core/job"
)

const (
	maxChecked   = 512 << 20
	lowDisk      = 256 << 20
	maxClockSkew = 5 * time.Second
)

// Examine implements port.Examiner.
func (s *Store) Examine(ctx context.Context) []job.Check {
	var c census
	err := s.read(ctx, snapshot, func(tx session) (err error) {
		if err := checkWritable(tx, s.db); err != nil {
			return err
		}
		c, err = takeCensus(tx)
		return err
	})
	switch {
	case err != nil:
		return []job.Check{job.FailedCheck("store", err)}
	case !s.exists.Load():
		return []job.Check{{Name: "store", Status: job.Passed, Detail: fmt.Sprintf("%s is not there yet; the first write makes it", s)}}
	}
	opened := job.Check{Name: "store", Status: job.Passed, Detail: fmt.Sprintf("%s: format %d, jobs: %s", s, Format, humanize.Comma(c.jobs))}
	return append([]job.Check{opened}, s.db.examine(ctx)...)
}

// check passes if ok, and otherwise has that status and the fix.
func check(name string, ok bool, otherwise job.Status, detail, fix string) job.Check {
	if ok {
		return job.Check{Name: name, Status: job.Passed, Detail: detail}
	}
	return job.Check{Name: name, Status: otherwise, Detail: detail, Fix: fix}
}

func (db *sqlite) examine(ctx context.Context) []job.Check {
	if db.path == "" {
		return nil
	}
	info, err := os.Stat(db.path)
	var disk syscall.Statfs_t
	if err = errors.Join(err, syscall.Statfs(db.path, &disk)); err != nil {
		return []job.Check{job.FailedCheck("file", err)}
	}
	free := disk.Bavail * uint64(disk.Bsize)
	return []job.Check{
		check("permissions", info.Mode().Perm()&0o077 == 0, job.Warning, fmt.Sprintf("mode %04o", info.Mode().Perm()), "run chmod 600 "+db.path+"*"),
		check("disk space", free > lowDisk, job.Warning, humanize.IBytes(free)+" free", "free some space; nothing is sent while the disk is full"),
		db.checkPages(ctx, info.Size()),
	}
}

func (db *sqlite) checkPages(ctx context.Context, size int64) job.Check {
	if size > maxChecked {
		return job.Check{
			Name: "integrity", Status: job.Missing, Detail: "not checked, since reading " + humanize.IBytes(uint64(size)) + " takes a while",
			Fix: "run PRAGMA quick_check on it in sqlite3",
		}
	}
	err := db.run(ctx, peek, func(tx session) error {
		var finding string
		if err := tx.query("PRAGMA quick_check(1)", nil, func(r row) { finding = r.text(0) }); err != nil || finding == "ok" {
			return err
		}
		return damaged(db, finding)
	})
	if err != nil {
		return job.FailedCheck("integrity", err)
	}
	return job.Check{Name: "integrity", Status: job.Passed, Detail: "every page is well formed"}
}

func (db *postgres) examine(ctx context.Context) (checks []job.Check) {
	err := db.run(ctx, peek, func(tx session) error {
		return tx.query(`SELECT current_setting('fsync'), current_setting('autovacuum'), pg_is_in_recovery()::int,
			(SELECT count(*) FROM pg_class WHERE relnamespace = 'indoubt'::regnamespace AND relkind = 'r' AND NOT
				(has_table_privilege(oid, 'INSERT') AND has_table_privilege(oid, 'UPDATE') AND has_table_privilege(oid, 'DELETE')))`, nil,
			func(r row) {
				checks = []job.Check{
					check("durability", r.text(0) == "on", job.Warning, "fsync is "+r.text(0), "turn fsync on; without it a power cut can make a job be sent twice"),
					check("vacuum", r.text(1) == "on", job.Warning, "autovacuum is "+r.text(1), "turn autovacuum on; claims slow down without it"),
					check("primary", r.int(2) == 0, job.Warning, "only a primary server takes writes", "connect to the primary, or use --read-only"),
					check("grants", r.int(3) == 0, job.Warning, fmt.Sprintf("tables that this user cannot write: %d", r.int(3)),
						"grant INSERT, UPDATE and DELETE on all tables in the schema indoubt, or use --read-only"),
				}
			})
	})
	if err != nil {
		return []job.Check{job.FailedCheck("settings", err)}
	}
	skew := time.Until(db.now()).Abs()
	return append(checks, check("clock", skew < maxClockSkew, job.Warning,
		fmt.Sprintf("%s from this machine's", skew.Round(time.Millisecond)), "run NTP on both machines; leases follow the database's clock"))
}
