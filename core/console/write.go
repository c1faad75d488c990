package console

import (
	"context"

	"github.com/indoubt/indoubt/core/action"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/native"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/reverify"
)

// changed makes every viewer see a write at once.
func (c *Console) changed() {
	c.system.reads.forget()
	c.system.watcher.Nudge()
}

// Forbids returns why this operator may take no action of that tier, or "".
func (c *Console) Forbids(tier job.Tier) string { return c.gate.Forbids(tier) }

// Plan previews an action. It acts on nothing.
func (c *Console) Plan(ctx context.Context, r action.Request) (*action.Plan, error) {
	c.catchUp(ctx)
	return c.gate.Plan(ctx, r)
}

// Recall previews the rest of an interrupted run, or one that waits for approval.
func (c *Console) Recall(ctx context.Context, runID string) (*action.Plan, error) {
	return c.gate.Recall(ctx, runID)
}

// Apply carries out a confirmed plan; see action.Gate.Apply. The report is never nil.
func (c *Console) Apply(ctx context.Context, plan *action.Plan, confirmation action.Confirmation, progress func(action.Progress)) (*action.Report, error) {
	defer c.changed()
	return c.gate.Apply(ctx, plan, confirmation, progress)
}

// Withdraw drops a run that waits or was interrupted.
func (c *Console) Withdraw(ctx context.Context, runID, reason string) error {
	defer c.changed()
	return c.gate.Withdraw(ctx, runID, reason)
}

// Note writes on a job, for every operator to see.
func (c *Console) Note(ctx context.Context, ref job.Ref, words string) error {
	defer c.changed()
	return c.gate.Note(ctx, ref, words)
}

// Dismiss takes a finding off the screen.
func (c *Console) Dismiss(ctx context.Context, findingKey, reason string) error {
	defer c.changed()
	return c.gate.Dismiss(ctx, findingKey, reason)
}

// Do passes a write that core knows nothing of, such as adding a wallet, through permission and audit.
func (c *Console) Do(ctx context.Context, deed action.Deed, work func() error) error {
	defer c.changed()
	return c.gate.Do(ctx, deed, work)
}

// Verification is the configured policy, to run as it is or to vary.
func (c *Console) Verification() reverify.Policy { return c.system.options.Verification }

// Reverify runs a verification now. An attached job that it proves is no longer only its source's claim.
func (c *Console) Reverify(ctx context.Context, p reverify.Policy) (report reverify.Report, err error) {
	p.Mark = true
	err = c.Do(ctx, action.Deed{Name: "reverify", Tier: job.Routine}, func() (err error) {
		report, err = c.system.verifier.Run(ctx, p)
		return err
	})
	return report, err
}

// Split returns the payloads in a file for a target: several if it takes lists of jobs, else the file itself.
func (c *Console) Split(targetName string, file []byte) ([][]byte, error) {
	target, err := c.system.queues.Native.Target(targetName)
	if err != nil {
		return nil, err
	}
	if splitter, ok := target.Freezer.(port.Splitter); ok {
		return splitter.Split(file)
	}
	return [][]byte{file}, nil
}

// Enqueue admits items to a target; see action.Gate.Enqueue.
func (c *Console) Enqueue(ctx context.Context, targetName string, items []native.Item) ([]native.Receipt, error) {
	return c.gate.Enqueue(ctx, targetName, items)
}
