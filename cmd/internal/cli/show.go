package cli

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

func (v *invocation) show() *cobra.Command {
	var raw bool
	var piece uint
	command := v.onConsole(&cobra.Command{
		Use:   "show ID",
		Short: "Show one job: its blocker, proof, timeline and evidence",
		Long: `Show all that is known about one job. It contacts no target. ID is the start of
a job's id, or of its key, digest, UUID or transaction hash.`,
		Example: `  indoubt show 3f9c21ab
  indoubt show 3f9c21ab --raw
  indoubt show 3f9c21ab --evidence 1 > receipt.json`,
		Args: cobra.ExactArgs(1),
	}, func(ctx context.Context, c *console.Console, args []string) error {
		d, err := v.detail(ctx, c, args[0])
		switch {
		case err != nil:
			return err
		case piece > uint(len(d.Evidence)):
			return problem.BadInput("job %s has no evidence %d; it has %d", d.ID.Short(), piece, len(d.Evidence))
		case piece > 0 && v.remote == nil && !IsTerminal(v.Out):
			_, err = v.out.Write(d.Evidence[piece-1].Body)
		case piece > 0:
			v.out.body(d.Evidence[piece-1].Body)
		case v.json:
			err = v.out.object(d)
		default:
			v.out.detail(d, c.Now())
			v.out.evidence(d.Evidence, raw)
		}
		return err
	})
	command.Flags().BoolVar(&raw, "raw", false, "print the evidence itself too")
	command.Flags().UintVar(&piece, "evidence", 0, "print only evidence `N`; into a file or pipe, byte for byte")
	return command
}

// detail also finds, by its whole id, a job that lives on only in the archive.
func (v *invocation) detail(ctx context.Context, c *console.Console, name string) (*console.Detail, error) {
	j, err := c.Find(ctx, v.scope(), name)
	if err == nil {
		return c.Detail(ctx, j.Ref())
	}
	if errors.Is(err, port.ErrNotFound) {
		for _, q := range v.narrow(c.Snapshot()).Queues {
			if archived, missing := c.Detail(ctx, job.Ref{Queue: q.Name, ID: job.ID(name)}); missing == nil {
				return archived, nil
			}
		}
	}
	return nil, err
}

func (p *printer) detail(d *console.Detail, now time.Time) {
	p.line("Job %s in %s: %s", d.ID, d.Queue, stateOf(&d.Job))
	if d.Gone {
		p.line("It is in no queue any more, and is shown as it was archived.")
	}
	p.fields(append(job.Fields{}.With("label", d.Label).With("target", d.Target).With("tenant", d.Tenant).With("key", d.Key).
		With("attempts", tries(&d.Job)).With("created", stamp(d.Created)).With("updated", stamp(d.Updated)).
		With("due", stamp(d.Due)).With("error", d.Error), d.Fields...))
	if d.Blocker != nil {
		p.blocker(d.Blocker, now)
	}
	for _, section := range d.Sections {
		p.section(section)
	}
	p.line("")
	p.verdict(&d.Proof)
	if len(d.Timeline) > 0 {
		p.heading("Timeline")
	}
	t := p.table("  ")
	for _, event := range d.Timeline {
		t.row(cmp.Or(stamp(event.At), "time unknown"), text.Join(": ", event.Title, event.Detail))
	}
	t.flush()
	if len(d.Offers) > 0 {
		p.heading("Actions")
	}
	t = p.table("  ")
	for _, offer := range d.Offers {
		if offer.Refusal != "" {
			t.row(string(offer.Action), "no", offer.Refusal)
		} else {
			t.row(string(offer.Action), "yes", offer.Caveat)
		}
	}
	t.flush()
}

func (p *printer) blocker(b *job.Blocker, now time.Time) {
	p.heading("Blocker: " + string(b.Code))
	fields := job.Fields{}.With("why", b.Summary).With("next", b.Next)
	for _, missing := range b.Missing {
		fields = fields.With("missing", missing)
	}
	last := b.LastCheck
	if !last.At.IsZero() {
		last.Outcome += ", " + age(last.At, now) + " ago"
	}
	p.fields(fields.With("last check", text.Join(": ", last.Outcome, last.Summary)))
}

func (p *printer) section(s job.Section) {
	p.heading(s.Title)
	p.fields(s.Fields)
	for i, step := range s.Steps {
		if p.line("  %d. %s", i+1, step.Text); step.Command != "" {
			p.line("       %s", step.Command)
		}
	}
	for _, warning := range s.Warnings {
		p.line("  Warning: %s", warning)
	}
}

func (p *printer) verdict(v *job.Verdict) {
	p.line("Proof: %s (%s)", cmp.Or(v.Conclusion, job.Unproven), v.Outcome)
	p.line("  %s", v.Summary)
	p.checks(v.Checks)
	facts := append(job.Fields{}.With("basis", v.Basis), v.Locators...)
	if facts = append(facts, v.Facts...); v.Finality != nil && v.Finality.Block > 0 {
		facts = facts.With("finality", fmt.Sprintf("block %d; head %d; final %d (%s)", v.Finality.Block, v.Finality.Head, v.Finality.Final, v.Finality.Rule))
	}
	if len(facts) > 0 {
		p.line("")
		p.fields(facts)
	}
	p.list("It does not establish", v.Limits)
}

func (p *printer) evidence(all []job.Evidence, raw bool) {
	if len(all) > 0 {
		p.heading("Evidence")
	}
	t := p.table("  ")
	for i, e := range all {
		var status string
		if e.Status != 0 {
			status = "HTTP " + strconv.Itoa(e.Status)
		}
		t.row(strconv.Itoa(i+1), e.Basis, text.Join(", ", "from the "+string(e.Origin), e.Endpoint, status, humanize.IBytes(uint64(len(e.Body))), stamp(e.At)))
		if raw {
			t.flush()
			p.body(e.Body)
		}
	}
	t.flush()
}

// body prints evidence as text or, if it is not text, in base64.
func (p *printer) body(body []byte) {
	if utf8.Valid(body) {
		fmt.Fprintln(p, text.Block(string(body)))
	} else {
		p.line("base64:%s", base64.StdEncoding.EncodeToString(body))
	}
}
