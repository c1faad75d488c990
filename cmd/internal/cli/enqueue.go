package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/indoubt/indoubt/adapters/config"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

const (
	// maxInput is the largest file that is read. Each target has a limit of its own for one job.
	maxInput = 128 << 20
	// A batch is admitted once it has either of these, which bounds memory.
	batchJobs  = 20_000
	batchBytes = 32 << 20
)

func (v *invocation) enqueue() *cobra.Command {
	e := enqueuer{v: v}
	var verifiers []string
	command := v.onInstallation(&cobra.Command{
		Use:   "enqueue --target NAME FILE...",
		Short: "Add files to the native queue, and print the job ids",
		Long: `Freeze each file as a job for a target, and print its id. "-" is standard input.
A file that is already a job prints that job's id. If that job is dead,
cancelled, abandoned or purged, nothing will send it: the exit status is 1, and
standard error says what to do. A bad file is named, and the rest are accepted.
Nothing is sent until "indoubt serve" runs.`,
		Example: `  indoubt enqueue --target local release.tar.gz
  indoubt enqueue --target sigstore --verifier key.pem --tenant acme *.dsse.json
  indoubt enqueue --target base - < calls.jsonl`,
		Args: cobra.MinimumNArgs(1),
	}, func(ctx context.Context, c *console.Console, files []string) (err error) {
		if e.console = c; e.template.Supersedes != "" && len(files) > 1 {
			return problem.BadInput("--supersede takes one file")
		}
		if !v.inScope(job.NativeQueue) {
			return problem.BadInput("only the native queue takes new jobs").Then("leave --queue out")
		}
		if _, err := c.Enqueue(ctx, e.target, nil); err != nil { // the target's name and the permission, before any file is read
			return err
		}
		if e.template.Params, err = verifierParams(verifiers); err != nil {
			return err
		}
		return e.run(ctx, files)
	})
	flags := command.Flags()
	flags.StringVar(&e.target, "target", "", "the target's `NAME`")
	flags.StringArrayVar(&verifiers, "verifier", nil, "for Rekor, the signer's public key or certificate, as a `PEM` file; repeatable")
	flags.StringVar(&e.template.Tenant, "tenant", "", "a `NAME` to filter the jobs by")
	flags.StringVar((*string)(&e.template.Supersedes), "supersede", "", "take over the effect key of the finished job `ID`, allowing a second effect")
	cobra.CheckErr(command.MarkFlagRequired("target"))
	return command
}

func verifierParams(files []string) (map[string]string, error) {
	var pems []string
	for _, file := range files {
		pem, err := readSignerKey(file)
		if err != nil {
			return nil, err
		}
		pems = append(pems, string(pem))
	}
	if pems == nil {
		return nil, nil
	}
	return map[string]string{"verifier": strings.Join(pems, "\n")}, nil
}

// readSignerKey refuses an empty file, which would pass for no key at all.
func readSignerKey(file string) ([]byte, error) {
	pem, err := pathOf(file).ReadText()
	if err == nil && len(bytes.TrimSpace(pem)) == 0 {
		err = problem.BadInput("%s is empty", file).Then("give the signer's public key or certificate, as PEM")
	}
	return pem, err
}

// pathOf expands a "~" that the shell has left, as it does after "--flag=".
func pathOf(argument string) setting.Path {
	if strings.HasPrefix(argument, "~/") {
		argument = config.Resolve(argument, "")
	}
	return setting.Path(argument)
}

// read returns a file, or standard input for "-", byte for byte. It gives up when ctx ends.
func (v *invocation) read(ctx context.Context, file string, limit int64) ([]byte, error) {
	if file != "-" {
		return pathOf(file).Read(limit)
	}
	var content []byte
	finished := make(chan error, 1)
	go func() {
		var err error
		content, err = setting.ReadAll("standard input", v.In, limit)
		finished <- err
	}()
	select {
	case err := <-finished:
		return content, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// enqueuer admits the jobs of many files in few transactions.
type enqueuer struct {
	v        *invocation
	console  *console.Console
	target   string
	template native.Item

	items  []native.Item
	places []string // where each item came from
	bytes  int

	refused int
	worst   problem.Kind
}

func (e *enqueuer) run(ctx context.Context, files []string) error {
	for _, file := range files {
		content, err := e.v.read(ctx, file, maxInput)
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			e.refuse(err)
		} else if err := e.add(ctx, file, content); err != nil {
			return err
		}
	}
	if err := e.flush(ctx); err != nil || e.refused == 0 {
		return err
	}
	return &problem.Problem{Kind: e.worst, Cause: fmt.Errorf("%s not enqueued", text.Count(e.refused, "input"))}
}

func (e *enqueuer) add(ctx context.Context, file string, content []byte) error {
	if file == "-" {
		file = "standard input"
	}
	payloads, err := e.console.Split(e.target, content)
	if err != nil {
		e.refuse(fmt.Errorf("%s: %w", file, err))
	}
	for i, payload := range payloads {
		item, place := e.template, file
		if item.Payload, item.Label = payload, filepath.Base(file); len(payloads) > 1 {
			place, item.Label = fmt.Sprintf("%s, job %d", file, i+1), fmt.Sprintf("%s #%d", item.Label, i+1)
		}
		e.items, e.places, e.bytes = append(e.items, item), append(e.places, place), e.bytes+len(payload)
		if len(e.items) == batchJobs || e.bytes >= batchBytes {
			if err := e.flush(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *enqueuer) flush(ctx context.Context) error {
	receipts, err := e.console.Enqueue(ctx, e.target, e.items)
	if err != nil {
		return err
	}
	var repeats []job.ID
	for _, receipt := range receipts {
		if receipt.Err == nil && !receipt.Created {
			repeats = append(repeats, receipt.ID)
		}
	}
	states, err := e.console.States(ctx, repeats)
	if err != nil {
		return errors.Join(err, errors.New("some inputs may be enqueued; running the command again is safe"))
	}
	for i, receipt := range receipts {
		switch {
		case receipt.Uncertain:
			return errors.Join(receipt.Err, fmt.Errorf("%s and what follows it may not be enqueued; running the command again is safe", e.places[i]))
		case receipt.Err != nil:
			e.refuse(fmt.Errorf("%s: %w", e.places[i], receipt.Err))
		case receipt.Created:
			e.report(admitted{receipt.ID, job.NativeQueue, e.places[i], true, job.Queued})
		default:
			e.report(admitted{receipt.ID, job.NativeQueue, e.places[i], false, states[receipt.ID]})
		}
	}
	e.items, e.places, e.bytes = nil, nil, 0
	return nil
}

type admitted struct {
	ID      job.ID    `json:"id"`
	Queue   string    `json:"queue"`
	File    string    `json:"file"`
	Created bool      `json:"created"`
	State   job.State `json:"state,omitempty"` // none once it is purged
}

// report prints the job that stands for an input, and says so if that job is going nowhere.
func (e *enqueuer) report(a admitted) {
	if e.v.json {
		_ = e.v.out.object(a) // the error stays with the printer
	} else {
		fmt.Fprintln(e.v.out, text.Line(string(a.ID)))
	}
	if err := native.Stopped(a.ID, a.State); err != nil {
		e.refuse(fmt.Errorf("%s: %w", a.File, err))
	} else if a.State == job.Held {
		e.v.say("%s is already job %[2]s, which is held: it may have landed. See `indoubt show %[2]s`.", a.File, a.ID.Short())
	}
}

func (e *enqueuer) refuse(err error) {
	_ = e.v.out.Flush() // the error stays with the printer
	e.refused++
	e.worst = max(e.worst, problem.Kind(Report(e.v.Err, err)))
}
