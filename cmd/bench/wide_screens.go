package main

import (
	"fmt"
	"os/exec"
	"regexp"
	"time"

	"github.com/indoubt/indoubt/tui/tuitest"
)

// wideStep is a key that opens a screen, after any that lead up to it, and what that screen shows once it has its data.
type wideStep struct {
	work       string
	before     []string
	typed, key string
	shows      string
}

const (
	counted = `[1-9][\d,]* of [1-9][\d,]*`
	detail  = `Blocked: `
)

func (q *wideQueue) steps() []wideStep {
	return []wideStep{
		{work: "the jobs of a cause", before: []string{"1"}, key: "\r", shows: counted},
		{work: "a job", key: "\r", shows: detail},
		{work: "all jobs", before: []string{"1"}, key: "2", shows: `All jobs.* 1 of [1-9](?s:.*)\n > \w`},
		{work: "the last of them", key: "G", shows: `All jobs.* [1-9][\d,]{2,} of [1-9]`},
		{work: "sorted by attempts", before: []string{"g", "s"}, typed: "attempts", key: "\r", shows: `(?s) 1 of [1-9].*TRIES[↑↓]`},
		{work: "free text that one job has", before: []string{"/"}, typed: fmt.Sprintf("%q", q.text), key: "\r", shows: ` 1 of 1 `},
		{work: "jump by key or hash", before: []string{"1", "J"}, typed: q.key, key: "\r", shows: detail},
		{work: "history", key: "3", shows: `Alerts and notices`},
		{work: "targets", key: "4", shows: `BREAKER`},
		{work: "wallets", key: "5", shows: `ADDRESS|has a signer`},
		{work: "findings", key: "6", shows: `no findings`},
		{work: "runs", key: "7", shows: `No action is running`},
		{work: "audit", key: "8", shows: `PHASE`},
		{work: "doctor", key: "9", shows: `warnings?, \d+ passed`},
		{work: "preview of a readback of the stuck jobs", before: []string{"1", "/"}, typed: "state:held\r*", key: "b", shows: `── Readback `},
	}
}

// screens walks once through a console, and times each screen from its key to the frame that has its data.
func (s *wideSheet) screens(through string, command *exec.Cmd) {
	run, err := consoleStart(command, s.blocker)
	if err != nil {
		s.note(through, cost{}, err)
		return
	}
	defer run.stop()
	s.note(through+": first counts", cost{took: run.firstFrame}, nil)
	for _, step := range s.steps() {
		took, err := run.take(step)
		if s.note(through+": "+step.work, cost{took: took}, err); err != nil {
			return
		}
	}
}

func (r *consoleRun) take(step wideStep) (time.Duration, error) {
	r.Press(step.before...)
	r.Type(step.typed)
	time.Sleep(50 * time.Millisecond) // the frames of the keys before have come, and the timed one arrives alone
	shown := regexp.MustCompile(step.shows)
	if frame := r.Frame(); shown.MatchString(frame.Text) {
		return 0, fmt.Errorf("%q shows before its key:\n%s", step.shows, frame.Text)
	}
	pressed := time.Now()
	r.Send(step.key)
	frame, err := r.Until(step.shows, func(f tuitest.Frame) bool { return shown.MatchString(f.Text) })
	return frame.At.Sub(pressed), err
}
