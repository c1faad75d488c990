package job

// Mark is what our own store knows about a job in an attached queue.
type Mark struct {
	Queue     string   `json:"queue"`
	ID        ID       `json:"id"`
	Version   int64    `json:"-"` // zero until it is stored
	Verdict   *Verdict `json:"verdict,omitempty"`
	Abandoned bool     `json:"abandoned,omitempty"` // cleared here, though its row must stay
	Repins    []Pins   `json:"repins,omitempty"`
}

// Regroups reports whether Merge can change the job's state, blocker code or cause.
func (m *Mark) Regroups() bool {
	return m.Abandoned || m.Verdict != nil && (m.Verdict.Conclusion.Decisive() || m.Verdict.Is(Conflict))
}

// Merge lays the mark over the source's view of the job. It comes before any
// filtering or counting, and leaves the version and whatever j points to alone.
func (m *Mark) Merge(j *Job) {
	if j.Subject != nil && len(m.Repins) > 0 {
		subject := *j.Subject
		subject.Repins = m.Repins
		j.Subject = &subject
	}
	j.Verdict = m.Verdict
	if m.Verdict.Is(NoEffect) && j.State != Held {
		j.Verdict = nil // it was about an attempt that the source has moved on from
	}
	switch {
	case j.State == Done:
	case m.Abandoned:
		j.State, j.Blocker = Abandoned, nil
	case j.State == Held && m.Verdict != nil:
		j.Blocker = blockerAfter(m.Verdict, j.Blocker)
	}
}

// blockerAfter returns the blocker of a job that stays held after a check.
func blockerAfter(v *Verdict, before *Blocker) *Blocker {
	var after Blocker
	switch {
	case v.Is(Landed):
		after = *Blockers.New(CodeProvenLanded)
		after.Cause = "verified"
	case v.Is(NoEffect):
		after = *Blockers.New(CodeProvenNoEffect)
		after.Cause = v.Outcome
	case v.Is(Conflict):
		after = *Blockers.New(CodeRootConflict)
		after.Cause = v.Outcome
	case before == nil:
		return nil
	default:
		after = *before
	}
	if v.At.After(after.LastCheck.At) {
		after.LastCheck = v.LastCheck()
	}
	return &after
}
