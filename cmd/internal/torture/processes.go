package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/indoubt/indoubt/adapters/sandbox/postgres"
	"github.com/indoubt/indoubt/cmd/internal/torture/kill"
)

// killProcesses spends half of the kills on each store.
func killProcesses(ctx context.Context, kills int, seed uint64) error {
	if kills == 0 {
		return nil
	}
	dir, err := os.MkdirTemp("", "indoubt-torture-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	program, err := kill.Build(ctx, dir)
	if err != nil {
		return err
	}
	sqlite := kill.Options{Program: program, Workers: 1, Kills: kills / 2, Period: 50, Seed: seed}
	if sqlite.FullDisk = runtime.GOOS == "linux" && os.Geteuid() == 0; !sqlite.FullDisk {
		fmt.Println("SKIPPED: a full disk, which takes root on Linux")
	}
	if err := campaign(ctx, "SQLite", sqlite); err != nil {
		return err
	}
	cluster, err := postgres.Start(postgres.Options{Durable: true})
	if err != nil {
		return err
	}
	defer cluster.Close()
	return campaign(ctx, "PostgreSQL", kill.Options{Program: program, Cluster: cluster, Workers: 3, Kills: kills - kills/2, Period: 50, Seed: seed})
}

func campaign(ctx context.Context, store string, o kill.Options) error {
	r, err := kill.Run(ctx, o)
	if err != nil {
		return fmt.Errorf("on %s: %w", store, err)
	}
	fmt.Printf("%s, %d at once: %d kills (%d in mid-write), %d pauses, %d restarts, %d full disks (%d failures logged); %d faults\n",
		store, o.Workers, r.Kills, r.InMidWrite, r.Pauses, r.Restarts, r.FullDisks, r.DiskErrors, len(r.Faults))
	for _, t := range r.Tallies {
		fmt.Printf("  %-8s %6d jobs, %6d done once, %4d held with no effect\n", t.Target, t.Jobs, t.Done, t.Held)
	}
	if len(r.Faults) > 0 {
		return fmt.Errorf("on %s:\n%s", store, strings.Join(r.Faults[:min(len(r.Faults), 20)], "\n"))
	}
	return nil
}
