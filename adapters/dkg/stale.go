package dkg

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/indoubt/indoubt/core/job"
)

func (r *record) isStale() bool {
	return r.Status == statusFailed && r.Failure.Code == string(CodeStale)
}

// The daemon names the three versions only in prose.
var (
	sealedPattern    = versionPattern(`numbered|sealed`)
	requiredPattern  = versionPattern(`publishable|required|requires|expected|must be`)
	confirmedPattern = versionPattern(`confirmed`)
)

func versionPattern(lead string) *regexp.Regexp {
	return regexp.MustCompile(`(?i)\b(?:` + lead + `)(?:[ :=#]+(?:is|as|at|with|under|number|version|assertionVersion))*[ :=#]+v?(\d{1,15})\b`)
}

// versions of a stale update. Zero is unknown.
type versions struct{ sealed, required, confirmed int64 }

func (r *record) versions() versions {
	number := func(spelling string) int64 {
		n, err := strconv.ParseInt(spelling, 10, 64)
		if err != nil {
			return 0
		}
		return max(n, 0)
	}
	find := func(pattern *regexp.Regexp) int64 {
		if match := pattern.FindStringSubmatch(r.Failure.Message); match != nil {
			return number(match[1])
		}
		return 0
	}
	v := versions{cmp.Or(find(sealedPattern), number(r.request().Version)), find(requiredPattern), find(confirmedPattern)}
	if v.required == 0 && v.confirmed > 0 {
		v.required = v.confirmed + 1
	} else if v.confirmed == 0 && v.required > 0 {
		v.confirmed = v.required - 1
	}
	return v
}

func spell(version int64, unknown string) string {
	if version == 0 {
		return unknown
	}
	return strconv.FormatInt(version, 10)
}

// staleGuide is the way from a draft that can never be published to one that can.
func staleGuide(r *record, queue string) job.Section {
	const unstated = "not stated"
	v, request := r.versions(), r.request()
	s := job.Section{Title: "Stale update: how to recover"}
	s.Fields = s.Fields.With("sealed version", spell(v.sealed, unstated)).
		With("required version", spell(v.required, unstated)).With("confirmed version", spell(v.confirmed, unstated))

	layer, reopen := "swm", "Re-open the shared content as a draft (wm/pull-from)."
	switch {
	case v.sealed == 0 || v.required == 0:
		reopen += " If the published version has moved on, use --layer vm and redo your edits."
	case v.sealed < v.required:
		layer, reopen = "vm", "The published version moved on: re-open that (wm/pull-from), then redo your edits."
	}
	s.Fields = s.Fields.With("start from", layer)

	ka := func(verb string, flags ...string) string {
		words := []string{"dkg", "ka", verb, value(request.Name), "-c", value(request.Graph)}
		if request.SubGraph != "" {
			words = append(words, "--sub-graph-name", value(request.SubGraph))
		}
		words = append(words, flags...)
		if name := words[3]; strings.HasPrefix(name, "-") {
			words = append(append(words[:3:3], words[4:]...), "--", name)
		}
		return command(words...)
	}
	s.Steps = []job.Step{
		{Text: "Clear this job, which owns the asset until it is gone.",
			Command: command("indoubt", "clear-job", r.ID, "--queue", queue, "--confirm", job.ID(r.ID).Short(), "--reason", "stale update")},
		{Text: reopen + " Add --on-conflict replace if a draft exists.", Command: ka("pull-from", "--layer", layer)},
		{Text: "Seal it (wm/finalize), and check that assertionVersion is " + spell(v.required, "one above the confirmed version") + ".", Command: ka("finalize")},
		{Text: "Share it (swm/share).", Command: ka("share")},
		{Text: "Publish it (vm/publish-async).", Command: ka("publish-async")},
	}
	if r.isHeld() {
		s.Warnings = append(s.Warnings, "This job is also held: read it back before any of these steps.")
	}
	s.Warnings = append(s.Warnings,
		"Run the dkg commands on the daemon's machine, as "+cmp.Or(value(request.Agent), "the asset's agent")+".",
		"A requeue cannot help, and the same request is refused if it is submitted again.",
		"Cores that signed the old draft decline the new one for a while, 5 minutes by default; publish again after that.",
		"Peers that hold the old shared draft may show it until the update is published. With swmAwaitCuratorAck on, a curator that holds it rejects the re-share.",
		"Sealing the new draft replaces the private payload under that version: the old draft's private content can then no longer be re-opened.",
	)
	return s
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_@%+=:,./-]+$`)

// command joins words so that a POSIX shell takes each one literally.
func command(words ...string) string {
	quoted := make([]string, len(words))
	for i, w := range words {
		if quoted[i] = w; !plainWord.MatchString(w) {
			quoted[i] = "'" + strings.ReplaceAll(w, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
