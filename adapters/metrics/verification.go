package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/reverify"
)

// verification counts the periodic re-verification of landed jobs.
type verification struct {
	runs, failedRuns, verified, failed, skipped, rootChecks prometheus.Counter
	byOutcome                                               map[string]prometheus.Counter
	entryTime, runTime                                      prometheus.Observer
	failureRate                                             prometheus.Gauge
}

func newVerification(declare instruments) *verification {
	return &verification{
		runs:       declare.counter("verification_runs_total", "Verification runs."),
		failedRuns: declare.counter("verification_run_failures_total", "Runs that could not read a queue, reach a target or store their results."),
		verified:   declare.counter("entries_verified_total", "Entries that verified again."),
		failed:     declare.counter("entries_failed_total", "Entries that failed, for any reason."),
		skipped:    declare.counter("entries_skipped_total", "Entries with no stored proof while offline, or no answer from the target."),
		rootChecks: declare.counter("root_consistency_checks_total", "Entries whose log was checked against a stored tree head."),
		byOutcome: map[string]prometheus.Counter{
			job.OutcomeTimeSkew:     declare.counter("time_skew_violations_total", "Entries whose time in the log is outside their job's lifetime."),
			job.OutcomeBadSignature: declare.counter("signature_failures_total", "Entries with a signature that does not verify."),
			job.OutcomeBadInclusion: declare.counter("inclusion_proof_failures_total", "Entries with an inclusion proof that does not verify."),
			job.OutcomeInconsistent: declare.counter("root_inconsistencies_total", "Entries whose log contradicts a stored tree head."),
		},
		entryTime:   declare.histograms("entry_verification_duration_seconds", "Each entry's share of a run's time.", prometheus.ExponentialBuckets(0.0001, 4, 10)).WithLabelValues(),
		runTime:     declare.histograms("batch_verification_duration_seconds", "The time of a whole run.", prometheus.ExponentialBuckets(0.01, 4, 10)).WithLabelValues(),
		failureRate: declare.gauges("verification_failure_rate", "The share of entries that failed, in the latest run that judged any.").WithLabelValues(),
	}
}

func (v *verification) count(r *reverify.Report, err error) {
	v.runs.Inc()
	v.failedRuns.Add(bit(err != nil || r.Unreachable > 0))
	v.verified.Add(float64(r.Verified))
	v.failed.Add(float64(len(r.Failures)))
	v.skipped.Add(float64(r.Skipped))
	v.rootChecks.Add(float64(r.RootChecks))
	for _, failure := range r.Failures {
		if counter, ok := v.byOutcome[failure.Code]; ok {
			counter.Inc()
		}
	}
	for _, took := range r.EntryTimes {
		v.entryTime.Observe(took.Seconds())
	}
	v.runTime.Observe(r.Duration.Seconds())
	if judged := r.Verified + len(r.Failures); judged > 0 {
		v.failureRate.Set(float64(len(r.Failures)) / float64(judged))
	}
}
