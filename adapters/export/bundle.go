package export

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

// MaxJobs is the most jobs in one incident bundle.
const MaxJobs = 100_000

// The files of a bundle, beside its evidence folder.
const (
	reportFile = "report.md"
	jobsFile   = "jobs.jsonl"
	auditFile  = "audit.jsonl"
	sumsFile   = "SHA256SUMS"
)

const (
	detailsAtOnce = 4
	detailBatch   = 32
	auditPage     = 200
)

// bundledJob is a line of jobsFile: a job's detail, with its bytes moved out to files.
type bundledJob struct {
	console.Detail
	PayloadFile string            `json:"payload_file,omitempty"`
	Evidence    []bundledEvidence `json:"evidence"`
	Offers      []job.Offer       `json:"offers,omitempty"` // hides the exporter's own
}

type bundledEvidence struct {
	job.Evidence
	Body []byte `json:"body,omitempty"` // hides the bytes, which are in File
	File string `json:"file"`
}

// WriteBundle writes an incident bundle: a zip file if path ends in .zip, and otherwise a folder.
// It replaces nothing, and leaves nothing if it fails.
func WriteBundle(ctx context.Context, c *console.Console, refs []job.Ref, path string) (err error) {
	out, err := newArchive(path)
	if err != nil {
		return err
	}
	defer func() { err = out.finish(err) }()
	b := bundler{out: out, report: newReport(c.Info(), c.Now())}
	for some := range slices.Chunk(refs, detailBatch) {
		details := make([]*console.Detail, len(some))
		reading, ctx := errgroup.WithContext(ctx)
		reading.SetLimit(detailsAtOnce)
		for i, ref := range some {
			reading.Go(func() (err error) {
				if details[i], err = c.Detail(ctx, ref); errors.Is(err, port.ErrNotFound) {
					return nil // it left its queue after it was selected, which the report says
				}
				return err
			})
		}
		if err := reading.Wait(); err != nil {
			return err
		}
		for i, detail := range details {
			if detail == nil {
				b.report.vanished = append(b.report.vanished, some[i])
			} else if err := b.addJob(*detail); err != nil {
				return err
			}
		}
	}
	audit, err := b.trail(ctx, c, refs)
	return cmp.Or(err, out.add(jobsFile, b.jobs.Bytes()), out.add(auditFile, audit), out.add(reportFile, b.report.render()))
}

type bundler struct {
	out    *archive
	report *report
	jobs   bytes.Buffer
	added  int
}

var unfitForName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

func fileName(n int, outside string) string {
	return fmt.Sprintf("%d-%.40s", n, unfitForName.ReplaceAllString(outside, "_"))
}

func (b *bundler) addJob(d console.Detail) error {
	b.added++
	folder := "evidence/" + fileName(b.added, d.ID.Short()) + "/"
	line := bundledJob{Detail: d, Evidence: []bundledEvidence{}}
	var errs []error
	if d.Subject != nil && d.Subject.Payload != nil {
		line.PayloadFile = folder + "payload"
		errs = append(errs, b.out.add(line.PayloadFile, d.Subject.Payload))
		subject := *d.Subject // a detail may be shared with a screen
		subject.Payload, line.Subject = nil, &subject
	}
	for i, e := range d.Evidence {
		line.Evidence = append(line.Evidence, bundledEvidence{Evidence: e, File: folder + fileName(i+1, e.Basis)})
		errs = append(errs, b.out.add(line.Evidence[i].File, e.Body))
	}
	b.report.addJob(&line)
	return cmp.Or(append(errs, NewJSONLines(&b.jobs).Write(line))...)
}

// trail returns the audit entries of every run that touched one of the jobs, and those about no job, such as pauses.
func (b *bundler) trail(ctx context.Context, c *console.Console, refs []job.Ref) ([]byte, error) {
	exported, runs := map[job.Ref]bool{{}: true}, map[string]bool{}
	for _, ref := range refs {
		exported[ref] = true
	}
	var lines bytes.Buffer
	for q := (port.AuditQuery{Limit: auditPage}); ; {
		page, err := c.Audit(ctx, q)
		if err != nil || len(page) == 0 {
			return lines.Bytes(), err
		}
		for _, e := range page {
			q.After, b.report.head = e.Seq, action.TrailHead{Entries: e.Seq, Hash: e.Hash}
			if e.Plan != nil && slices.ContainsFunc(e.Plan.Items, func(item action.Item) bool { return exported[item.Ref] }) {
				runs[e.Run] = true
			}
			if runs[e.Run] || e.Run == "" && exported[e.Job] {
				b.report.addEntry(&e)
				if err := NewJSONLines(&lines).Write(e); err != nil {
					return nil, err
				}
			}
		}
	}
}
