package overview

import (
	"fmt"
	"slices"

	"github.com/indoubt/indoubt/core/text"
	"github.com/indoubt/indoubt/core/watch"
	"github.com/indoubt/indoubt/themes"
	"github.com/indoubt/indoubt/tui/ui"
)

// notice is something that is wrong beyond any one job, with the key of the screen that says more.
type notice struct {
	role        themes.Role
	about, text string
	key         string
}

// notices draws the most pressing ones that fit. Why a queue cannot be read is given in full, if there is room.
func notices(snapshot *watch.Snapshot, width, most int) []ui.Line {
	all := gather(snapshot)
	d := ui.Doc{Width: width}
	for i, n := range all {
		mark := "! "
		if n.role == themes.Muted {
			mark = ui.Bullet + " "
		}
		prefix, more := ui.In(n.role, mark+n.about+": "), ui.Join(ui.Muted("see "), ui.In(themes.Accent, n.key))
		if n.role == themes.Muted && prefix.Width()+ui.Text(n.text).Width() < width-2 {
			more = nil // that screen has nothing to add
		}
		last := len(d.Lines) >= most-1 && i < len(all)-1
		if last {
			more = ui.Join(ui.Muted(fmt.Sprintf("+%d more, see ", len(all)-i-1)), ui.In(themes.Accent, all[i+1].key))
		}
		if n.key == ui.DoctorKey && !last {
			d.Hang(prefix, themes.Text, n.text)
			continue
		}
		if d.Add(ui.Spread(ui.Join(prefix, ui.Text(n.text)), more, width-2)); last {
			break
		}
	}
	return d.Lines[:min(len(d.Lines), most+2)]
}

func gather(snapshot *watch.Snapshot) []notice {
	var unread, team, warnings, alerts, asides []notice
	for _, q := range snapshot.Queues {
		if q.Stale {
			unread = append(unread, notice{themes.Danger, q.Name, ui.Trouble(&q), ui.DoctorKey})
		}
		for _, n := range q.Notices {
			if n.Warning {
				warnings = append(warnings, notice{themes.Warning, q.Name, n.Text, ui.HistoryKey})
			} else {
				asides = append(asides, notice{themes.Muted, q.Name, n.Text, ui.HistoryKey})
			}
		}
		var firing []string
		for _, alert := range snapshot.Alerts {
			if alert.Queue == q.Name {
				firing = append(firing, alert.Summary)
			}
		}
		if len(firing) > 0 {
			alerts = append(alerts, notice{themes.Warning, q.Name + " alert", text.Join("; ", firing...), ui.HistoryKey})
		}
	}
	if n := len(snapshot.Findings); n > 0 {
		team = append(team, notice{themes.Danger, text.Count(n, "finding"), snapshot.Findings[0].Summary, ui.FindingsKey})
	}
	for _, run := range snapshot.Runs {
		progress := fmt.Sprintf("%s by %s, %s of %s done", run.Action, run.Actor.Name, text.Number(run.Done), text.Number(run.Total))
		team = append(team, notice{ui.RunRole(&run), string(run.Status), progress, ui.RunsKey})
	}
	return slices.Concat(unread, team, warnings, alerts, asides)
}
