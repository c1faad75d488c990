package rekor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/indoubt/indoubt/adapters/rekor/trust"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
)

// Probe asks for the log's head, and verifies it.
func (t *target) Probe(ctx context.Context) error {
	_, err := t.heads(ctx, t.logs)
	return err
}

// Examine checks the trusted root against the log's present checkpoint.
func (t *target) Examine(ctx context.Context) []job.Check {
	names := make([]string, len(t.logs))
	for i, log := range t.logs {
		names[i] = text.Line(log.String())
	}
	root := job.Check{Name: "trusted root", Status: job.Passed, Detail: fmt.Sprintf("Rekor v%d: %s", t.version, strings.Join(names, ", "))}
	if !slices.ContainsFunc(t.logs, func(log *trust.Log) bool { return log.End.IsZero() || log.End.After(time.Now()) }) {
		root.Status, root.Fix = job.Warning, "its key's validity has ended; get a current trusted root"
	}
	heads, err := t.heads(ctx, t.logs)
	if err == nil {
		return []job.Check{root, {Name: "checkpoint", Status: job.Passed, Detail: fmt.Sprintf("%s is signed at size %d", heads[0].Tree(), heads[0].Size)}}
	}
	return []job.Check{root, job.FailedCheck("checkpoint", err)}
}
