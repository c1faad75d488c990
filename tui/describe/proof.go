package describe

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/ui"
)

// Conclusion says what a verdict establishes, in a few words.
func Conclusion(v *job.Verdict) ui.Line {
	switch v.Conclusion {
	case job.Landed:
		return ui.In(themes.Good, ui.Tick+" proven landed")
	case job.NoEffect:
		return ui.In(themes.Good, ui.Tick+" proven to have had no effect")
	case job.Pending:
		return ui.In(themes.Accent, ui.Ring+" seen, not yet proven")
	case job.Conflict:
		return ui.In(themes.Danger, ui.Cross+" the evidence conflicts")
	default:
		return ui.In(themes.Held, "? nothing is proven")
	}
}

func proof(d *ui.Doc, detail *console.Detail, now time.Time) {
	v := &detail.Proof
	d.Heading(ui.Join(ui.Strong("Proof: "), Conclusion(v)), ui.Muted(v.Outcome))
	d.Say(themes.Text, v.Summary)
	if v.Finality != nil {
		finality(d, v.Finality)
	}
	checks(d, v.Checks)
	for i, limit := range v.Limits {
		if i == 0 {
			d.Blank()
			d.Say(themes.Strong, "This does not establish")
		}
		d.Hang(ui.Muted(ui.Bullet+" "), themes.Text, limit)
	}
	if v.Inclusion != nil {
		inclusion(d, v.Inclusion, v.Is(job.Landed))
	}
	facts := slices.Concat(job.Fields{}.With("basis", v.Basis).With("logged", ui.When(now, v.LoggedAt)), v.Locators, v.Facts)
	if len(facts) > 0 {
		d.Blank()
		d.Fields(facts)
	}
}

// checks runs together the last ones if they are all missing for one reason, so that they do not bury the rest.
func checks(d *ui.Doc, all []job.Check) {
	var unreached []string
	var why string
	for i, check := range slices.Backward(all) {
		if check.Status != job.Missing || check.Fix != "" || i < len(all)-1 && check.Detail != why {
			break
		}
		unreached, why = slices.Insert(unreached, 0, check.Name), check.Detail
	}
	if len(unreached) < 2 {
		d.Checks(all)
		return
	}
	d.Checks(all[:len(all)-len(unreached)])
	d.Labelled("? missing", 10, themes.Muted, text.Join(": ", strings.Join(unreached, ", "), why))
}

// inclusion draws the way from the leaf to the root, with each sibling on the side where it is hashed in.
func inclusion(d *ui.Doc, p *job.Inclusion, verified bool) {
	const hashWidth, stem = 12, 16
	role, standing := themes.Good, ui.Tick+" verified"
	if !verified {
		role, standing = themes.Warning, "! NOT verified"
	}
	short := func(hash string) ui.Line { return ui.Muted(hash).Fit(hashWidth) }
	end := func(name, hash string, aside ui.Line) {
		d.Add(ui.Strong(name+" ").Right(stem), ui.In(role, ui.Dot+" "), ui.Text(hash).Fit(hashWidth+2), ui.Gap(2), aside)
	}
	d.Blank()
	d.Add(ui.Strong("Inclusion "), ui.Text(fmt.Sprintf("at index %s in a tree of %s  ", number(p.Index), number(p.Size))), position(p, min(d.Width-50, 30)))
	end("leaf", p.Leaf, ui.Muted("this entry"))
	for i, onLeft := range sides(p) {
		if onLeft {
			d.Add(ui.Join(short(p.Path[i]), ui.In(role, " "+ui.Horizontal)).Right(stem), ui.In(role, ui.LeftBranch))
		} else {
			d.Add(ui.Gap(stem), ui.In(role, ui.Branch+ui.Horizontal+" "), short(p.Path[i]))
		}
	}
	end("root", p.Root, ui.In(role, standing))
}

// sides says, for each hash of the path, whether it is the left of its pair (RFC 9162, section 2.1.3.2).
func sides(p *job.Inclusion) []bool {
	onLeft := make([]bool, len(p.Path))
	node, last := p.Index, p.Size-1
	for i := range onLeft {
		onLeft[i] = node%2 == 1 || node == last
		for onLeft[i] && node%2 == 0 && node != 0 { // levels at which it has no sibling
			node, last = node/2, last/2
		}
		node, last = node/2, last/2
	}
	return onLeft
}

// position marks where in the log the entry lies.
func position(p *job.Inclusion, width int) ui.Line {
	if width < 8 || p.Index >= p.Size {
		return nil
	}
	at := int(float64(p.Index) / float64(max(p.Size-1, 1)) * float64(width-1))
	track := func(n int) ui.Line { return ui.In(themes.Rule, strings.Repeat(ui.Horizontal, n)) }
	return ui.Join(ui.In(themes.Rule, ui.Branch), track(at), ui.In(themes.Accent, ui.Dot), track(width-1-at), ui.In(themes.Rule, ui.LeftBranch))
}

// finality draws a transaction's three stations, and how far the last one is.
func finality(d *ui.Doc, f *job.Finality) {
	mined := f.Block > 0
	final := mined && f.Block <= f.Final
	station := func(reached, first bool, name string) ui.Line {
		role, link, mark := themes.Muted, ui.Horizontal, ui.Ring
		if reached {
			role, link, mark = themes.Good, ui.Heavy, ui.Dot
		} else {
			name = "not " + name
		}
		if first {
			return ui.In(role, mark+" "+name)
		}
		return ui.In(role, " "+strings.Repeat(link, 5)+" "+mark+" "+name)
	}
	block, left := "mined", ""
	if mined {
		block += " in " + number(f.Block)
	}
	if mined && !final {
		left = text.Count(int(f.Block-f.Final), "block") + " to go"
	}
	d.Blank()
	d.Add(station(f.Seen || mined, true, "seen"), station(mined, false, block), station(final, false, "final"))
	d.Say(themes.Muted, text.Join("; ", left, fmt.Sprintf("head %s, final %s", number(f.Head), number(f.Final)), "rule: "+f.Rule))
	d.Blank()
}

func number(n uint64) string { return humanize.Comma(int64(n)) }
