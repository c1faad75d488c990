// Command capture draws the console, running on the demo, as SVG: the README's
// picture or, with -gallery, every screen in each theme and at two sizes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/indoubt/indoubt/adapters/config"
	"github.com/indoubt/indoubt/cmd/internal/demo"
	"github.com/indoubt/indoubt/cmd/internal/wiring"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui"
	"github.com/indoubt/indoubt/tui/tuitest"
)

// shot is a screen, and the way to it from the one before: keys, or text to type after "=".
type shot struct{ name, keys, shows string }

var tour = []shot{
	{"home", "", "Needs attention"},
	{"help", "?", "Keys on the home screen"},
	{"palette", "esc : =re", "Command"},
	{"jobs", "esc enter wait space space", "2 marked"},
	{"filter", "/ =state:", "Filter"},
	{"job", "esc u enter", "Next step"},
	{"inspect", "x", "step 1 of 3"},
	{"preview", "esc 1 / =queue:registry enter * b", "to confirm"},
	{"result", "y", "finished"},
	{"proof", "enter 1 / =queue:registry space =proof:landed enter wait enter", "proven landed"},
	{"inclusion", "pgdown", "root"},
	{"raw", "v", "Evidence"},
	{"destructive", "esc 1 / =queue:native space =state:dead enter wait x", "DESTRUCTIVE"},
	{"progress", "esc 1 / =queue:registry enter * b wait wait ctrl+r =3 enter wait wait y wait wait", "running"},
	{"stopped", "esc", "not reached"},
	{"history", "esc 3", "Depth"},
	{"targets", "4", "Workers"},
	{"wallets", "5", "ADDRESS"},
	{"findings", "6", "Findings"},
	{"runs", "7", "Unfinished runs"},
	{"audit", "8", "PHASE"},
	{"doctor", "9", "passed"},
}

func main() {
	gallery := flag.String("gallery", "", "draw every screen into this `folder`")
	watchFor := flag.Duration("watch", 115*time.Second, "watch the demo this long first, so that the charts have something to show")
	flag.Parse()
	if err := run(context.Background(), *gallery, *watchFor); err != nil {
		fmt.Fprintln(os.Stderr, "capture:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, gallery string, watchFor time.Duration) error {
	d, err := demo.Start(ctx, "")
	if err != nil {
		return err
	}
	defer d.Close()
	file, err := config.Load(d.Config, true)
	if err != nil {
		return err
	}
	installation, err := wiring.Open(ctx, file, wiring.Options{})
	if err != nil {
		return err
	}
	defer installation.Close()
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	watching.Go(func() { installation.System.Watch(ctx) })
	time.Sleep(watchFor)

	c := installation.System.Console(console.Session{Actor: job.Actor{Name: "ops-1", Role: job.Admin}})
	if gallery == "" {
		return shoot(ctx, c, themes.Default, tui.Size{Width: 110, Height: 34}, tour[:1], func(shot) string { return "docs/console.svg" })
	}
	err = os.MkdirAll(gallery, 0o755)
	for _, theme := range themes.Names() {
		for _, size := range []tui.Size{{Width: 80, Height: 24}, {Width: 160, Height: 50}} {
			err = errors.Join(err, shoot(ctx, c, theme, size, tour, func(s shot) string {
				return filepath.Join(gallery, fmt.Sprintf("%s-%d-%s.svg", theme, size.Width, s.name))
			}))
		}
	}
	return err
}

func shoot(ctx context.Context, c *console.Console, theme string, size tui.Size, shots []shot, path func(shot) string) (err error) {
	terminal, err := tuitest.Open(size.Width, size.Height)
	if err != nil {
		return err
	}
	defer terminal.Close()
	hangUp := terminal.Run(ctx, tui.Options{Console: c, Theme: themes.BuiltIn(theme)})
	defer func() { err = errors.Join(err, hangUp()) }()
	paper := darkPaper
	if theme == "light" {
		paper = lightPaper
	}
	const settle = 300 * time.Millisecond
	for _, s := range shots {
		for key := range strings.FieldsSeq(s.keys) {
			if words, typed := strings.CutPrefix(key, "="); typed {
				terminal.Type(words)
			} else if key == "wait" {
				time.Sleep(settle)
			} else {
				terminal.Press(key)
			}
		}
		if _, err := terminal.Await(s.shows); err != nil {
			return err
		}
		time.Sleep(settle)
		if err := os.WriteFile(path(s), []byte(svg(terminal.Cells(), paper)), 0o644); err != nil {
			return err
		}
	}
	return nil
}
