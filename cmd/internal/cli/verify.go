package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/indoubt/indoubt/adapters/export"
	"github.com/indoubt/indoubt/adapters/locallog"
	"github.com/indoubt/indoubt/adapters/rekor"
	"github.com/indoubt/indoubt/adapters/witness"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/problem"
)

// trustFlags are the keys that the reader brings to an offline check.
type trustFlags struct {
	policy      witness.Policy
	trustedRoot string
	logKey      string
}

type verifyFlags struct {
	trustFlags
	signerKey, receipt, proof string
}

func (v *invocation) verify() *cobra.Command {
	var f verifyFlags
	command := &cobra.Command{
		Use:   "verify FILE",
		Short: "Check a proof offline, against keys that you supply",
		Long: `Check a Sigstore bundle, a checkpoint with its witness receipt, a file with its
local-log proof, or an incident bundle from "indoubt export". It needs no store,
configuration or network, and never takes a key from what it checks.`,
		Example: `  indoubt verify app.sigstore.json --trusted-root trusted_root.json
  indoubt verify checkpoint.json --receipt receipt.json --log-id ID --registry-key HEX --witness-key HEX
  indoubt verify release.tar.gz --proof release.proof --log-key KEY
  indoubt verify incident.zip --trusted-root trusted_root.json`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error { return v.verifyFile(command.Context(), args[0], f) },
	}
	flags := command.Flags()
	flags.StringVar(&f.trustedRoot, "trusted-root", "", "the Rekor logs to trust, as a Sigstore trusted root `FILE`")
	flags.StringVar(&f.signerKey, "key", "", "the signer's key as a `PEM` file, for a bundle that only hints at one")
	flags.StringVar(&f.receipt, "receipt", "", "a `FILE` with the witness's answer, or its COSE receipt")
	flags.StringVar(&f.policy.LogID, "log-id", "", "the registry's log `ID`")
	flags.StringVar(&f.policy.RegistryKey, "registry-key", "", "the registry's public key, in `HEX`")
	flags.StringVar(&f.policy.WitnessKey, "witness-key", "", "the witness's public key, in `HEX`")
	flags.StringVar(&f.policy.Issuer, "issuer", "", "the issuer `NAME` that a receipt must carry")
	flags.StringVar(&f.proof, "proof", "", "a `FILE` with the local log's proof")
	flags.StringVar(&f.logKey, "log-key", "", "the local log's public `KEY`, which doctor shows")
	command.MarkFlagsMutuallyExclusive("receipt", "proof", "trusted-root")
	return command
}

func (v *invocation) verifyFile(ctx context.Context, file string, f verifyFlags) error {
	var verdict job.Verdict
	var err error
	switch {
	case export.IsBundle(string(pathOf(file))):
		return v.verifyIncident(string(pathOf(file)), f.trustFlags)
	case f.receipt != "":
		verdict, err = v.verifyReceipt(ctx, file, f)
	case f.proof != "":
		verdict, err = v.verifyLocal(ctx, file, f)
	case f.trustedRoot != "":
		verdict, err = v.verifySigstore(ctx, file, f)
	default:
		err = problem.BadInput("verify needs keys to check against").Then("give --trusted-root, or --receipt or --proof with their keys; see `indoubt verify --help`")
	}
	switch {
	case err != nil:
		return err
	case v.json:
		err = v.out.object(struct {
			Verified bool `json:"verified"`
			job.Verdict
		}{verdict.Is(job.Landed), verdict})
	default:
		v.out.verdict(&verdict)
	}
	if !verdict.Is(job.Landed) {
		return problem.Refused("not verified: %s", verdict.Summary)
	}
	return err
}

func (v *invocation) verifyReceipt(ctx context.Context, file string, f verifyFlags) (job.Verdict, error) {
	if f.policy.LogID == "" || f.policy.RegistryKey == "" || f.policy.WitnessKey == "" {
		return job.Verdict{}, problem.BadInput("--receipt needs --log-id, --registry-key and --witness-key")
	}
	checkpoint, checkpointErr := v.read(ctx, file, witness.MaxCheckpoint)
	receipt, receiptErr := v.read(ctx, f.receipt, witness.MaxAnswer)
	if err := cmp.Or(checkpointErr, receiptErr); err != nil {
		return job.Verdict{}, err
	}
	return witness.VerifyFiles(checkpoint, receipt, f.policy)
}

func (v *invocation) verifyLocal(ctx context.Context, file string, f verifyFlags) (job.Verdict, error) {
	if f.logKey == "" {
		return job.Verdict{}, problem.BadInput("--proof needs --log-key").Then("`indoubt doctor` shows it on the machine that has the log")
	}
	content, contentErr := v.read(ctx, file, locallog.MaxPayload)
	proof, proofErr := pathOf(f.proof).ReadText()
	if err := cmp.Or(contentErr, proofErr); err != nil {
		return job.Verdict{}, err
	}
	return locallog.VerifyProof(content, proof, f.logKey), nil
}

func (v *invocation) verifySigstore(ctx context.Context, file string, f verifyFlags) (job.Verdict, error) {
	bundle, bundleErr := v.read(ctx, file, rekor.MaxBundle)
	root, rootErr := rekor.LoadRoot(pathOf(f.trustedRoot))
	var key []byte
	var keyErr error
	if f.signerKey != "" {
		key, keyErr = readSignerKey(f.signerKey)
	}
	if err := cmp.Or(bundleErr, rootErr, keyErr); err != nil {
		return job.Verdict{}, err
	}
	return rekor.VerifyBundle(bundle, root, key)
}
