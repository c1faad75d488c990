package tui_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/term"

	"github.com/indoubt/indoubt/adapters/adaptertest"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	sandbox "github.com/indoubt/indoubt/adapters/sandbox/witness"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/adapters/trace"
	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/tui"
	"github.com/indoubt/indoubt/tui/tuitest"
)

func TestARefreshNeverMovesAnActionOntoAnotherJob(t *testing.T) {
	w := newWorld(t, console.Options{})
	ids := w.queue(4, "")
	o := w.open()
	o.Press("/")
	o.enters("state:queued", "1 of 4")
	o.does("j j", "3 of 4")

	w.Act(job.Cancel, ids[0])
	o.sees("2 of 3")
	o.isOn("job-003")

	w.Act(job.Cancel, ids[2])
	o.isOn("job-003", "(gone)")
	o.does("c", "Job "+ids[2].Short()+" has left this list")
	o.Press("j")
	o.isOn("job-004")
	w.expect(job.Queued, ids[1], ids[3])
}

func TestTheCursorStaysOnItsCauseWhenCausesChangePlaces(t *testing.T) {
	w := newWorld(t, console.Options{})
	first := w.hold(1, fault.DropAfter())
	o := w.open()
	o.isOn("1 held")
	w.hold(3, fault.Status(502, "bad gateway"))
	o.sees("3 held")
	o.isOn("1 held")

	w.Act(job.Readback, first[0])
	o.isOn("1 held", "(gone)")
	o.does("b", "Those jobs have moved on")
}

func TestAJobThatChangedAfterThePreviewIsSkippedAndReported(t *testing.T) {
	w := newWorld(t, console.Options{})
	ids := w.queue(3, "")
	o := w.open()
	o.does("2", "1 of 3")
	o.does("* c", "Cancel 3 jobs", "Type 3 to confirm")
	w.Act(job.Cancel, ids[1])
	o.enters("not wanted", "Type 3 to confirm >")
	o.enters("3", "2 applied 1 changed", "It changed after the preview")
	o.isOn(ids[1].Short(), "changed")
}

func TestAFilteredBulkActionTouchesOnlyWhatWasShown(t *testing.T) {
	w := newWorld(t, console.Options{})
	others, shown := w.queue(2, "globex"), w.queue(3, "acme")
	o := w.open()
	o.does("2", "1 of 5")
	o.does("space", "1 marked") // and out of sight once the filter changes
	o.Press("/")
	if frame := o.enters("tenant:acme", "1 of 3"); frame.Shows("marked") {
		t.Fatalf("a mark outlived its filter:\n%s", frame.Text)
	}
	o.does("* c", "Cancel 3 jobs", "every job that matches tenant:acme")
	late := w.queue(1, "acme")
	o.enters("acme has left", "Type 3 to confirm >")
	o.enters("3", "3 applied")
	w.expect(job.Cancelled, shown...)
	w.expect(job.Queued, append(others, late...)...)
}

// holdDown sends a key as a keyboard repeats it.
func holdDown(o *operator, key string, delay time.Duration) {
	o.Press(key)
	time.Sleep(delay)
	for range 15 {
		o.Press(key)
	}
}

func TestNoSlipConfirmsARoutineAction(t *testing.T) {
	const question = "Press y to confirm"
	for name, slip := range map[string]func(o *operator){
		"typed ahead":     func(o *operator) { o.Send("by"); o.sees("were ignored") },
		"held down":       func(o *operator) { o.Send("b"); holdDown(o, "y", 400*time.Millisecond) },
		"opening key":     func(o *operator) { holdDown(o, "b", 400*time.Millisecond) },
		"enter":           func(o *operator) { o.does("b", question); o.Press("enter", "enter", "space") },
		"backspace":       func(o *operator) { o.does("b", question); holdDown(o, "backspace", 0) },
		"paste":           func(o *operator) { o.does("b", question); o.Paste("y"); o.sees("A paste confirms nothing") },
		"unmarked paste":  func(o *operator) { o.does("b", question); o.Send("yes\r"); o.sees("faster than typing") },
		"end of a paste":  func(o *operator) { o.does("b", question); o.Send("today"); o.sees("faster than typing") },
		"reported repeat": func(o *operator) { o.does("b", question); o.Send("\x1b[121;1:2u") },
		"tiny window": func(o *operator) {
			o.does("b", question)
			must(0, o.Resize(40, 10))
			o.sees("too small")
			o.Press("y")
			time.Sleep(100 * time.Millisecond) // a key and a resize come by different routes
			must(0, o.Resize(80, 24))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, console.Options{})
			ids := w.hold(1, fault.DropAfter())
			o := w.open()
			o.isOn("1 held")
			slip(o)
			o.sees(question)
			time.Sleep(150 * time.Millisecond) // nothing must happen, so there is no event to wait for
			w.expectNoWrites()

			o.confirms("y", "1 landed")
			w.expect(job.Done, ids...)
		})
	}
}

func TestNoSlipConfirmsADestructiveAction(t *testing.T) {
	for name, slip := range map[string]func(o *operator, phrase string){
		"typed ahead": func(o *operator, phrase string) { o.Send("cwhy\r" + phrase + "\r"); o.sees("were ignored") },
		"held enter": func(o *operator, _ string) {
			o.does("c", "Reason")
			o.Type("why")
			holdDown(o, "enter", 0)
			o.sees("nothing was done")
		},
		"no reason": func(o *operator, phrase string) {
			o.does("c", "Reason")
			o.Press("enter")
			o.enters(phrase, "Give a reason first")
		},
		"short id": func(o *operator, phrase string) {
			o.does("c", "Reason")
			o.Type("why\r" + phrase)
			o.does("backspace enter", "nothing was done")
		},
		"backspace": func(o *operator, phrase string) {
			o.does("c", "Reason")
			o.Type("why\r" + phrase)
			holdDown(o, "backspace", 0)
		},
		"paste": func(o *operator, phrase string) {
			o.does("c", "Reason")
			o.Paste("why\r" + phrase + "\r")
			o.does("enter", "to confirm >")
			o.Paste(phrase)
			o.sees("A paste confirms nothing")
			o.does("enter", "nothing was done")
		},
		"unmarked paste": func(o *operator, phrase string) {
			o.does("c", "Reason")
			o.Send("why\r" + phrase + "\r\r")
			o.sees("faster than typing")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, console.Options{Production: true, Name: "prod-eu"})
			id := w.queue(1, "")[0]
			o := w.open()
			o.does("2", "job-001")
			slip(o, id.Short())
			o.sees("PRODUCTION: prod-eu", "DESTRUCTIVE")
			time.Sleep(150 * time.Millisecond) // nothing must happen, so there is no event to wait for
			w.expectNoWrites()

			o.does("esc", "job-001", "All jobs")
			o.does("c", "Reason")
			o.Type("sent in error\r")
			o.enters(id.Short(), "1 applied")
			if w.expect(job.Cancelled, id); w.trail()[0].Reason != "sent in error" {
				t.Errorf("the trail has %+v", w.trail()[0])
			}
		})
	}
}

func TestNoPathWritesWithoutLeave(t *testing.T) {
	for why, session := range map[string]console.Session{
		"This console is read-only": {Actor: job.Actor{Name: "ada", Role: job.Admin}, ReadOnly: true},
		"admin role":                {Actor: job.Actor{Name: "vic", Role: job.Viewer}, Remote: true},
	} {
		t.Run(why, func(t *testing.T) {
			w := newWorld(t, console.Options{})
			held, queued := w.hold(2, fault.DropAfter()), w.queue(1, "")
			finding := job.NewFinding(job.Ref{Queue: job.NativeQueue, ID: held[0]}, "mismatch", "It differs.", w.Now())
			run := port.Doc{Kind: port.KindRun, Key: "r1"}.With(job.Run{ID: "r1", Action: job.Cancel, Status: job.Interrupted})
			must(w.Store.Commit(t.Context(), port.Batch{Docs: []port.Doc{port.FindingDoc(finding), run}}))
			o := w.openAs(tui.Options{Console: w.System.Console(session)}, 80, 24)
			for _, path := range []struct{ way, shows, keys string }{
				{"1", "2 held", "b r c x D B K"},
				{"2", "job-001", "b x K n"},
				{"enter", "Next step", "b x K n"},
				{"esc *", "all selected", "b r c x D B K"},
				{"4", "BREAKER", "P"},
				{"6", "It differs", "d v"},
				{"7", "interrupted", "enter w"},
			} {
				o.does(path.way, path.shows)
				for key := range strings.FieldsSeq(path.keys) {
					o.does(key, why)
					o.Press("z")
					o.until("the refusal to go", func(f tuitest.Frame) bool { return !f.Shows(why) })
				}
			}
			o.does("1 :", "Command")
			o.enters("readback", "readback: ", why)
			w.expectNoWrites()
			w.expect(job.Held, held...)
			w.expect(job.Queued, queued...)
		})
	}
}

// hanging is a queue that can be made to stop answering.
type hanging struct {
	port.Queue
	hung              atomic.Bool
	waiting, released chan struct{}
}

func (h *hanging) Summary(ctx context.Context) (job.Summary, error) {
	if h.hung.Load() {
		h.waiting <- struct{}{}
		select {
		case <-h.released:
		case <-ctx.Done():
		}
	}
	return h.Queue.Summary(ctx)
}

func TestADeadQueueGoesStaleWithoutFreezingTheKeys(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal.db")
	journal := must(sandbox.CreateJournal(path))
	registry := sandbox.NewRegistry("log")
	must(0, journal.Claim(must(journal.Enqueue(registry.Next(), sandbox.Policy{WitnessBase: "http://127.0.0.1:1", LogID: "log", RegistryKey: registry.Key(), WitnessKey: registry.Key()}))))
	must(0, journal.Close())
	queue := &hanging{waiting: make(chan struct{}, 1), released: make(chan struct{}), Queue: must(trace.Open("registry", trace.Config{Path: setting.Path(path)}, &adaptertest.Marks{}))}
	w := newWorld(t, console.Options{Attached: []port.Attached{{Name: "registry", Kind: trace.Kind, Queue: queue}}})
	w.queue(2, "")
	o := w.open()
	o.isOn("1 held", "registry")

	queue.hung.Store(true)
	<-queue.waiting
	w.Wait(40 * time.Second)
	o.sees("! 1 stale", "stale 40s", "registry: it is not answering", "(stale) worker_inflight")
	o.does("2", "not listed: queue registry", "job-002")
	o.Press("j")
	o.isOn("job-002")

	queue.hung.Store(false)
	close(queue.released)
	o.sees("live", "worker_inflight")
	must(0, os.Remove(path))
	o.does("1", "! 1 stale", "does not exist")
}

// cooked ends lines as an SSH server does.
type cooked struct{ to io.Writer }

func (c cooked) Write(p []byte) (int, error) {
	_, err := c.to.Write(bytes.ReplaceAll(p, []byte("\n"), []byte("\r\n")))
	return len(p), err
}

func TestAHangUpInABulkActionLeavesATrueTrailAndCanBeContinued(t *testing.T) {
	w := newWorld(t, console.Options{})
	ids := w.queue(30, "")
	screen := must(tuitest.Open(80, 24))
	defer screen.Close()
	keys, typist := io.Pipe()
	go func() { _, _ = io.Copy(typist, screen.TTY) }()
	must(term.MakeRaw(int(screen.TTY.Fd())))
	ended := make(chan error)
	go func() {
		ended <- tui.Run(t.Context(), tui.Options{Console: w.Console, Input: keys, Output: cooked{screen.TTY}, Size: tui.Size{Width: 80, Height: 24}, Environ: tuitest.Environ})
	}()
	o := &operator{Terminal: screen, t: t}
	o.sees("live")
	o.does("2", "1 of 30")
	o.does("* c", "Reason")
	o.does("ctrl+r", "The most jobs a second")
	o.enters("4", "at most 4 jobs a second")
	o.Type("a drill\r")
	o.enters("30", "running", "left")
	o.until("some progress", func(f tuitest.Frame) bool { return f.Shows("applied") })
	typist.CloseWithError(errors.New("the link dropped"))
	if err := <-ended; err != nil {
		t.Fatal(err)
	}

	recorded := map[job.ID]bool{}
	trail := w.trail()
	for _, entry := range trail {
		for _, outcome := range entry.Outcomes {
			recorded[outcome.ID] = true
		}
	}
	for _, id := range ids {
		if cancelled := w.Job(id).State == job.Cancelled; cancelled != recorded[id] {
			t.Errorf("%s: cancelled is %v, and recorded is %v", id, cancelled, recorded[id])
		}
	}
	if end := trail[len(trail)-1]; end.Phase != action.PhaseEnd || !strings.HasPrefix(end.Summary, "stopped") {
		t.Fatalf("the trail ends with %+v", end)
	}

	rest := strconv.Itoa(len(ids) - len(recorded))
	o = w.open()
	o.sees("interrupted: cancel by ada")
	o.does("7", "Unfinished runs", "interrupted")
	o.does("enter", "Cancel "+rest+" jobs")
	o.Type("the rest\r")
	o.enters(rest, rest+" applied")
	w.expect(job.Cancelled, ids...)
}
