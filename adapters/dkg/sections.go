package dkg

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
)

func (q *Queue) sections(r *record, j *job.Job, n *node, history *journal) []job.Section {
	var sections []job.Section
	if r.isStale() {
		sections = append(sections, staleGuide(r, q.name))
	}
	if j.Blocker != nil && len(j.Blocker.Missing) > 0 {
		sections = append(sections, gapSection(j.Blocker.Missing))
	}
	sections = append(sections, transactionSection(r, n), assetSection(r))
	if r.transaction().Hash != "" || r.Status == statusFinalized {
		sections = append(sections, observationSection(r, j.Blocker), completionSection(r))
	}
	if history != nil {
		sections = append(sections, journalSection(r, n, history))
	}
	if j.State == job.Held {
		sections = append(sections, decisionPath)
	}
	return slices.DeleteFunc(sections, func(s job.Section) bool { return len(s.Fields)+len(s.Steps)+len(s.Warnings) == 0 })
}

func gapSection(missing []string) job.Section {
	s := job.Section{Title: "Missing from the record", Warnings: []string{"No control can add these to the job."}}
	for _, name := range missing {
		meaning := "new to indoubt"
		if i := slices.IndexFunc(gaps, func(g gap) bool { return g.name == name }); i >= 0 {
			meaning = gaps[i].meaning
		}
		s.Fields = s.Fields.With(name, meaning)
	}
	return s
}

func transactionSection(r *record, n *node) job.Section {
	s, tx := job.Section{Title: "Transaction"}, r.transaction()
	if tx.Hash == "" {
		return s
	}
	const absent = "not recorded"
	s.Fields = s.Fields.With("hash", value(tx.Hash)).With("explorer", n.explorerLink(tx.Hash)).
		With("operation", cmp.Or(word(r.operation()), absent)).
		With("signer", cmp.Or(value(tx.Signer), absent)).With("nonce", cmp.Or(tx.nonce(), absent))
	switch earlier := r.Recovery.Hash; {
	case r.Broadcast.Hash == "" && r.inheritsDoubt():
		s.Fields = s.Fields.With("from", "an earlier attempt, which nothing accounts for")
	case r.Broadcast.Hash == "":
		s.Fields = s.Fields.With("from", "an earlier attempt, which the daemon says had no effect")
	case earlier != "" && !strings.EqualFold(earlier, tx.Hash):
		s.Fields = s.Fields.With("earlier hash", value(earlier))
	}
	if r.isHeld() {
		s.Warnings = []string{"The hash is recorded before the send, so it does not show that anything left."}
	}
	return s
}

func assetSection(r *record) job.Section {
	request := r.request()
	s := job.Section{Title: "Asset"}
	s.Fields = s.Fields.With("name", value(r.asset())).With("context graph", value(request.Graph)).With("sub-graph", value(request.SubGraph)).
		With("agent", value(request.Agent)).With("UAL", value(cmp.Or(r.Finalization.UAL, request.UAL))).
		With("version", value(request.Version)).With("intended root", value(request.Root)).With("sealed for chain", value(request.Chain))
	if id := r.pinnedID(); id != nil {
		s.Fields = s.Fields.With("pinned id", id.String())
	} else if r.fault == "" {
		s.Fields = s.Fields.With("pinned id", "none")
	}
	if r.Request.Named == nil && r.Request.Legacy != nil {
		s.Fields = s.Fields.With("request", "legacy lift, which has no journal")
	}
	return s
}

func observationSection(r *record, b *job.Blocker) job.Section {
	const unseen = "not observed"
	s := job.Section{Title: "Chain, as the daemon saw it"}
	s.Fields = s.Fields.With("taken by RPC (a hint)", r.Times.RPCAccepted.clock()).With("receipt", cmp.Or(r.Times.Receipt.clock(), unseen))
	if r.Inclusion.Block != 0 {
		s.Fields = s.Fields.With("block", strconv.FormatUint(r.Inclusion.Block, 10))
	}
	s.Fields = s.Fields.With("finality", cmp.Or(r.Times.Finality.clock(), unseen))
	// The blocker shows whichever check is newer, which may be ours.
	if b != nil && b.LastCheck.Outcome != "" {
		s.Fields = s.Fields.With("last re-check", strings.TrimSpace(b.LastCheck.Outcome+" "+millis(b.LastCheck.At.UnixMilli()).clock()))
	}
	return s
}

func completionSection(r *record) job.Section {
	s := job.Section{Title: "Local completion"}
	s.Fields = s.Fields.With("included", r.Times.Included.clock()).With("finalized", r.Times.Finalized.clock()).With("mode", word(r.Finalization.Mode))
	switch mode := r.Finalization.Mode; {
	case mode == "noop" || mode == "local":
		s.Warnings = []string{"It finished on this node alone, with no transaction."}
	case r.Status == statusFinalized && r.Times.Finality == 0:
		s.Warnings = []string{"Finalized means that the daemon finished its own work; it never saw finality."}
	}
	return s
}

func journalSection(r *record, n *node, history *journal) job.Section {
	s := job.Section{Title: "Journal"}
	if history.err != nil {
		s.Warnings = []string{"It could not be read: " + text.Error(history.err)}
		return s
	}
	for _, hash := range history.hashes(r.ID) {
		if !strings.EqualFold(hash, r.transaction().Hash) {
			s.Fields = s.Fields.With("other attempt", value(hash)).With("explorer", n.explorerLink(hash))
		}
	}
	switch {
	case !history.Complete:
		s.Warnings = []string{"Entries are missing from it."}
	case len(history.Entries) == 0:
		s.Warnings = []string{"It has nothing on this job. It is best-effort, so that proves nothing."}
	}
	return s
}

// hashes returns the job's attempts, sent or not, oldest first.
func (j *journal) hashes(id string) []string {
	if j == nil {
		return nil
	}
	var hashes []string
	for _, entry := range j.Entries {
		if hash := strings.ToLower(entry.Hash); entry.Job == id && hash != "" && !slices.Contains(hashes, hash) {
			hashes = append(hashes, hash)
		}
	}
	return hashes
}

var decisionPath = job.Section{
	Title: "Deciding",
	Steps: []job.Step{
		{Text: "Inspect the hash, signer, nonce and operation above."},
		{Text: "Read it back. If it landed, never submit it again."},
		{Text: "If the daemon cannot ask the chain, restore that; it then goes on by itself."},
		{Text: "Without proof, keep the hold: time and a missing receipt prove nothing."},
	},
	Warnings: []string{clearingIsNoProof},
}

// timeline is the journal, with what only the record knows. Without a journal it is the record's own times.
func timeline(r *record, history *journal) []job.Event {
	var events []job.Event
	journalled := map[string]bool{}
	if history != nil {
		for _, entry := range history.Entries {
			details := []string{word(entry.Failure), value(entry.Hash)}
			if entry.Block != 0 {
				details = append(details, fmt.Sprint("block ", entry.Block))
			}
			if entry.Job != r.ID {
				details = append(details, "job "+value(entry.Job))
			} else {
				journalled[entry.Kind] = true
			}
			detail := strings.Join(strings.Fields(strings.Join(details, " ")), " ")
			events = append(events, job.Event{At: entry.At.time(), Title: "journal: " + word(entry.Kind), Detail: detail})
		}
	}
	t := &r.Times
	for _, step := range []struct {
		at          millis
		title, kind string
	}{
		{t.Accepted, statusAccepted, "admission"}, {t.Retried, "retried", "reaccept"}, {t.Recovered, "recovered", "recover-reset"},
		{t.Claimed, statusClaimed, statusClaimed}, {t.Validated, statusValidated, statusValidated}, {t.Broadcast, statusBroadcast, statusBroadcast},
		{t.Receipt, "chain: receipt observed", "-"}, {t.Included, statusIncluded, statusIncluded}, {t.Finality, "chain: finality observed", "-"},
		{t.Finalized, "finalized locally", statusFinalized}, {t.Failed, statusFailed, statusFailed},
	} {
		if step.at != 0 && !journalled[step.kind] {
			events = append(events, job.Event{At: step.at.time(), Title: step.title})
		}
	}
	slices.SortStableFunc(events, func(a, b job.Event) int { return a.At.Compare(b.At) })
	return events
}

func (m millis) clock() string {
	if m.time().IsZero() {
		return ""
	}
	return m.time().Format(time.DateTime) + " UTC"
}
