package tui_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	"github.com/indoubt/indoubt/adapters/sandbox/model"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/tui"
	"github.com/indoubt/indoubt/tui/hook"
	"github.com/indoubt/indoubt/tui/tuitest"
)

var update = flag.Bool("update", false, "rewrite the expected screens")

// varying matches what differs between runs: ids, hashes, ports, times and latencies.
var varying = regexp.MustCompile(`\b[0-9a-f]{8,}\b|127\.0\.0\.1:\d+|\d{4}-\d\d-\d\d \d\d:\d\d:\d\dZ|\d+ms`)

func masked(f tuitest.Frame) string {
	return varying.ReplaceAllStringFunc(f.Text, func(s string) string {
		if strings.HasSuffix(s, "ms") {
			return "#ms"
		}
		return strings.Repeat("#", len(s))
	}) + "\n"
}

// matches waits for the screen to be the one in testdata.
func (o *operator) matches(name string) {
	o.t.Helper()
	path := filepath.Join("testdata", name+".screen")
	if *update {
		time.Sleep(time.Second)
		must(0, os.WriteFile(path, []byte(masked(o.Frame())), 0o644))
	}
	want := string(must(os.ReadFile(path)))
	o.until(path, func(f tuitest.Frame) bool { return masked(f) == want })
}

func TestAHeldJobFromTheFirstScreenToItsProof(t *testing.T) {
	w := newWorld(t, console.Options{Name: "prod-eu", Production: true})
	w.witness.Pad(5)
	landed, lost := w.hold(1, fault.DropAfter()), w.hold(1, fault.DropBefore())
	w.queue(3, "")
	w.Wait(47 * time.Minute)
	posts := w.witness.Posts()
	o := w.open()
	o.matches("home")
	o.Press("enter")
	o.matches("jobs")
	o.Press("enter")
	o.matches("held")
	o.does("r", "requeue: ", "twice")
	o.Press("1", "b")
	o.matches("preview")
	o.confirms("y", "1 landed 1 unresolved")
	o.matches("result")
	o.Press("j", "o")
	must(0, o.Resize(80, 40))
	o.matches("proof")
	o.does("v", "witness-inclusion", `"audit_path": [`)

	w.expect(job.Done, landed...)
	if w.expect(job.Held, lost...); w.witness.Posts() != posts {
		t.Error("a readback submitted something")
	}
}

func TestClearingAHeldJobWalksThroughAReadback(t *testing.T) {
	w := newWorld(t, console.Options{})
	landed, lost := w.hold(1, fault.DropAfter())[0], w.hold(1, fault.DropBefore())[0]
	o := w.open()
	o.isOn("2 held")
	o.does("x", "It applies to no job", "cleared on its own")
	o.does("esc", "Needs attention")

	o.does("2", "job-001")
	o.does("x", "step 1 of 3", "Next step")
	o.does("enter", "step 2 of 3", "Press y")
	o.confirms("y", "1 landed")
	o.does("enter", "no longer in doubt, so it was not cleared")
	w.expect(job.Done, landed)

	o.Press("1")
	o.isOn("1 held")
	o.does("x", "step 1 of 3", "Next step")
	o.does("enter", "step 2 of 3", "Press y")
	o.confirms("y", "1 unresolved")
	o.does("enter", "Clearing cancels nothing, proves nothing")
	o.matches("clear-job")
	o.Type("the registry has reissued it\r")
	o.enters(lost.Short(), "1 applied")
	w.expect(job.Abandoned, lost)
}

func TestRepinAsksForKeysByName(t *testing.T) {
	w := newWorld(t, console.Options{})
	key := w.witness.Rotate()
	id := w.hold(1, fault.Pass())[0]
	o := w.open()
	o.isOn("proof_rejected")
	o.does("2", "job-001")
	o.does("K", "log_id", "witness_key")
	o.does("shift+tab", "witness_key >")
	o.Paste(key)
	o.does("enter", "DESTRUCTIVE", key)
	o.Type("the witness announced it\r")
	o.enters(id.Short(), "1 applied")
	o.does("enter b", "Press y")
	o.confirms("y", "1 landed")
}

// A Rekor target refuses any pin that is typed, so the form must lead on with none.
func TestRepinCanLeaveTheKeysToTheTarget(t *testing.T) {
	w := newWorld(t, console.Options{})
	id := w.hold(1, fault.DropBefore())[0]
	o := w.open()
	o.does("2", "job-001")
	o.does("K", "leave every field")
	o.does("shift+tab enter", "Repin "+id.Short(), "DESTRUCTIVE")
}

func TestWatchingOnlyAnAttachedQueue(t *testing.T) {
	theirs := &model.Queue{Name: "theirs"}
	theirs.Add("drained", job.Done, nil, time.Now())
	o := newWorld(t, console.Options{Attached: []port.Attached{theirs.Attached()}}).open()
	if home := o.sees("No job is stuck").Text; strings.Contains(home, "engine") || strings.Contains(home, "worker") {
		t.Errorf("it asks for an engine:\n%s", home)
	}
	o.does("3", "[theirs]")
}

func TestScrollingSortingAndRangesCoverTheWholeResult(t *testing.T) {
	w := newWorld(t, console.Options{})
	ids := append(w.queue(399, "zeta"), w.queue(1, "acme")...)
	o := w.open()
	o.does("2", "1 of 400")
	o.does("space", "2 of 400")
	for page := 1; page <= 12; page++ {
		o.does("pgdown", fmt.Sprintf("%d of 400", 2+18*page))
		o.isOn(fmt.Sprintf("job-%03d", 2+18*page))
	}
	o.does("V", "218 jobs marked")
	for page := 11; page >= 0; page-- {
		o.Press("pgup")
		o.isOn(fmt.Sprintf("job-%03d", 2+18*page))
	}
	o.does("G", "400 of 400")
	o.does("k", "399 of 400")
	o.isOn("job-399")
	o.does("g", "1 of 400")
	o.does("s", "Sort by")
	o.enters("ten", "TENANT↓")
	o.isOn("job-400", "acme")

	o.does("c", "Cancel 218 jobs")
	o.does("ctrl+l", "The most jobs to act on")
	o.enters("-1", "give a number above 0")
	o.Press("ctrl+u")
	o.enters("200", "Cancel 200 jobs")
	o.Type("too many\r")
	o.enters("200", "200 applied")
	w.expect(job.Cancelled, ids[:200]...)
	w.expect(job.Queued, ids[200:]...)
}

func TestFilterCompletionHistoryAndJump(t *testing.T) {
	w := newWorld(t, console.Options{})
	w.hold(2, fault.DropAfter())
	id := w.queue(1, "")[0]
	o := w.open()
	o.isOn("2 held")
	o.does("/ b l tab tab", "> blocker:outcome_unknown")
	o.does("enter", "1 of 2")
	o.Press("/", "ctrl+u")
	o.enters("stat:held", `has no field "stat"`)
	o.does("up enter", "blocker:outcome_unknown", "1 of 2")
	o.Press("J")
	o.enters("ffffffffffff", "no such job")
	o.Press(":")
	o.enters(w.Job(id).Key[:12], "queued "+id.Short())
}

func TestNotesCopyExportAndTheAuditTrail(t *testing.T) {
	w := newWorld(t, console.Options{})
	id := w.hold(1, fault.DropAfter())[0]
	export := func(_ context.Context, _ *console.Console, what hook.Selection) (string, error) {
		return fmt.Sprintf("%s-%v", what.Refs[0].ID.Short(), what.CSV), nil
	}
	o := w.openAs(tui.Options{Console: w.Console, Export: export}, 160, 50)
	o.does("2", "job-001", "Next step") // side by side
	o.Press("n")
	o.enters("asked the witness's operator", "Noted.", "ada, 0s ago: asked the witness's operator")
	o.does("y enter", "Copied id.")
	o.until("the clipboard", func(f tuitest.Frame) bool { return f.Clipboard == string(id) })
	o.does("E", "Exported to "+id.Short()+"-true")
	o.does("8", "note", "asked the witness's operator")
	o.does("v", "The chain is intact up to entry 1")
	w.Act(job.Readback, id)
	o.sees("outcomes")
	o.isOn("note")
	o.does("k k enter", "Outcomes", "landed")
}

func TestPausingATargetAndTheScreen(t *testing.T) {
	w := newWorld(t, console.Options{})
	id := w.queue(1, "")[0]
	o := w.open()
	o.does("4", "anchor")
	o.does("P", "Press y")
	o.confirms("y", "done.", "PAUSED", "by ada")
	w.Work()
	w.expect(job.Queued, id)
	o.does("R", "Press y")
	o.confirms("y", "Resume", "done.")

	o.does("2", "queued")
	o.does("p", "(p resumes)")
	w.Work()
	w.Wait(time.Minute)
	o.sees("PAUSED 1m", "queued")
	o.does("p", "proven landed")
}

func TestFindingsAndASecondAdmin(t *testing.T) {
	w := newWorld(t, console.Options{TwoAdmins: true})
	id := w.queue(1, "")[0]
	must(w.Store.Commit(t.Context(), port.Batch{Docs: []port.Doc{port.FindingDoc(job.LateLanding(job.Ref{Queue: job.NativeQueue, ID: id}, w.Now()))}}))
	ada, bob := w.open(), w.openAs(tui.Options{Console: w.As("bob", job.Admin)}, 80, 24)
	ada.sees("1 finding: The job was cleared")
	ada.does("6 d enter", "a reason is needed")
	ada.enters("seen", "Dismissed.", "(gone)")
	ada.does("v", "0 verified")

	ada.does("2", "job-001")
	ada.does("c", "A second admin must approve it")
	ada.Type("sent in error\r")
	ada.enters(id.Short(), "Nothing is applied yet")
	w.expect(job.Queued, id)
	bob.sees("awaiting approval: cancel by ada")
	bob.does("7 enter", "Confirming approves this", "sent in error")
	bob.Type("agreed\r")
	bob.enters(id.Short(), "1 applied")
	w.expect(job.Cancelled, id)
}

func TestHostileTextStaysTextAndColumnsStayStraight(t *testing.T) {
	const attack = "\x1b]0;owned\x07\x1b[2J\u009b31m\u202egnp.exe"
	w := newWorld(t, console.Options{Name: attack})
	w.hold(1, fault.Status(502, attack))
	for _, label := range []string{"plain", "日本語の名前", "e\u0301e\u0301e\u0301", "👩\u200d🚀☀\ufe0f👍🏽", strings.Repeat("界", 40), attack} {
		id := w.enqueue(native.Item{Label: label})
		must(0, w.Note(t.Context(), job.Ref{Queue: job.NativeQueue, ID: id}, label))
	}
	o := w.openAs(tui.Options{Console: w.As(attack, job.Admin)}, 160, 50)
	frame := o.does("2", "1 of 7", "Next step", `\u001b`)
	for _, row := range o.Cells()[2:49] {
		if row[81].Content != "│" {
			t.Fatalf("the divider is bent:\n%s", frame.Text)
		}
	}
	o.does("G enter", "Notes", `\u202e`)
	o.does("c", "DESTRUCTIVE")
	o.Paste(attack)
	o.does("esc 8", "Audit trail", "note")
	for _, sequence := range []string{"]0;owned\x07", "\u009b", "\u202e", "\u200d"} {
		if strings.Contains(o.Output(), sequence) {
			t.Errorf("%q reached the terminal", sequence)
		}
	}
}

func TestAChartsPresentValueDoesNotWaitForTheNextSample(t *testing.T) {
	w := newWorld(t, console.Options{})
	o := w.open()
	o.does("3", "Nothing is waiting", "now 0 peak 0")
	w.queue(3, "")
	o.does("t", "3 waiting", "now 3 peak 3")
}

func TestEveryScreenFitsEverySizeInASCIIWithoutColour(t *testing.T) {
	w := newWorld(t, console.Options{})
	w.hold(2, fault.DropAfter())
	w.enqueue(native.Item{Label: "日本語"})
	o := w.openAs(tui.Options{Console: w.Console, ASCII: true, Environ: []string{"NO_COLOR=1"}}, 80, 24)
	for _, size := range []tui.Size{{Width: 60, Height: 16}, {Width: 200, Height: 60}, {Width: 81, Height: 25}} {
		must(0, o.Resize(size.Width, size.Height))
		o.until("the new size", func(f tuitest.Frame) bool {
			rows := strings.Split(f.Text, "\n")
			return len(rows) == size.Height && len(rows[0]) == size.Width-1 && strings.Contains(rows[size.Height-1], "quit")
		})
		for _, step := range [][2]string{
			{"1", "2 held"}, {"?", "Keys on the home screen"}, {"esc :", "Command"}, {"esc b", "Press y"}, {"esc 2", "1 of 3"}, {"enter", "Blocked"},
			{"v", "record"}, {"3", "Depth"}, {"4", "anchor"}, {"5", "signer"}, {"6", "no findings"}, {"7", "No action"}, {"8", "No operator"}, {"9", "passed"},
		} {
			o.does(step[0], step[1])
		}
	}
	output := o.Output()
	if i := strings.IndexFunc(ansi.Strip(output), func(r rune) bool { return r > '~' }); i >= 0 {
		t.Errorf("not ASCII: %q", ansi.Strip(output)[i:i+4])
	}
	if colour := regexp.MustCompile(`\x1b\[(\d+;)*([349][0-8]|10[0-7])(;\d+)*m`).FindString(output); colour != "" {
		t.Errorf("a colour was set: %q", colour)
	}
	must(0, o.Resize(30, 8))
	o.sees("Terminal too small", "30x8")
}
