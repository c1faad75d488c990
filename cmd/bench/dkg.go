package main

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"

	"github.com/indoubt/indoubt/adapters/sandbox/dkg"
)

func init() { register("dkg", dkgSuite) }

// dkgSuite runs the program against a stand-in daemon that has a long history and no paging.
func dkgSuite(ctx context.Context, b *bench) error {
	const held = 40
	finalized := b.size(100_000)
	daemon := dkg.New(dkg.Settings{History: finalized})
	for number := range held {
		daemon.Put(dkg.Job{Number: number, Hash: [32]byte{1, byte(number)}}.Record())
	}
	server := httptest.NewServer(daemon)
	defer server.Close()
	program, err := b.program()
	if err != nil {
		return err
	}
	home, err := b.dir()
	if err != nil {
		return err
	}
	list := func(want int, arguments ...string) (listing, error) {
		command := exec.CommandContext(ctx, program, append([]string{"jobs", "--json", "--attach", "dkg=" + server.URL}, arguments...)...)
		command.Env, command.Stderr = append(os.Environ(), "INDOUBT_HOME="+home, "DKG_TOKEN="+dkg.OperatorToken), os.Stderr
		run, err := measureListing(command)
		if err == nil && run.lines != want {
			err = fmt.Errorf("%d jobs were listed, not %d", run.lines, want)
		}
		return run, err
	}

	run, err := list(held, "--where", "state:held")
	if err != nil {
		return err
	}
	b.add(row{
		Work: fmt.Sprintf("DKG: explain %d held jobs beside %d finalized", held, finalized),
		Ours: fmt.Sprintf("%s, %d requests, %d at once", millis(run.took), daemon.Requests(""), daemon.MostAtOnce()),
	})
	if run, err = list(held + finalized); err != nil {
		return err
	}
	b.add(row{
		Work: fmt.Sprintf("DKG: list %d finalized jobs, peak memory", finalized),
		Ours: fmt.Sprintf("%.0f MB in %.1f s", float64(run.peakKiB)*1024/1e6, run.took.Seconds()), Goal: "under 100 MB",
	})
	if run.peakKiB == 0 {
		return fmt.Errorf("no peak memory was read: it takes Linux, and more than %d jobs", sampleEvery)
	}
	return nil
}
