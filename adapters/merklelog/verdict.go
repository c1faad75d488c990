package merklelog

import (
	"fmt"
	"slices"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
)

// Step is one check of a proof. Run returns what it established.
type Step struct {
	Name    string
	Outcome string // the verdict's, if the step fails
	Run     func() (string, error)
}

// Check runs the steps until one fails. The verdict is Landed if none does.
func Check(steps ...Step) job.Verdict {
	v := job.Verdict{Conclusion: job.Landed, Outcome: job.OutcomeVerified, Checks: make([]job.Check, len(steps))}
	for i, step := range steps {
		if v.Conclusion != job.Landed {
			v.Checks[i] = job.Check{Name: step.Name, Status: job.Missing, Detail: "not reached"}
			continue
		}
		detail, err := step.Run()
		v.Checks[i] = job.Check{Name: step.Name, Status: job.Passed, Detail: detail}
		if err != nil {
			v.Checks[i].Status, v.Checks[i].Detail = job.Failed, text.Error(err)
			v.Conclusion, v.Outcome = job.Unproven, step.Outcome
			v.Summary = fmt.Sprintf("The %s check fails: %s.", step.Name, v.Checks[i].Detail)
		}
	}
	return v
}

// Weigh joins the verdicts on each piece of a job's evidence, oldest first. The first
// proof counts; failing that, the newest speaks. Two roots for one size void them all.
func Weigh(verdicts []job.Verdict) job.Verdict {
	if len(verdicts) == 0 {
		return job.Verdict{Conclusion: job.Unproven, Outcome: job.OutcomeNotChecked, Summary: "No answer from the log is on record."}
	}
	result := verdicts[len(verdicts)-1]
	if proven := slices.IndexFunc(verdicts, func(v job.Verdict) bool { return v.Is(job.Landed) }); proven >= 0 {
		result = verdicts[proven]
	}
	var heads []job.Head
	for _, v := range verdicts {
		for _, head := range v.Heads {
			if slices.Contains(heads, head) {
				continue
			}
			if slices.ContainsFunc(heads, func(other job.Head) bool { return other.Tree == head.Tree && other.Size == head.Size }) {
				result = Inconsistent(result, fmt.Sprintf("the log signed two roots for size %d", head.Size))
			}
			heads = append(heads, head)
		}
	}
	result.Heads = heads
	return result
}

const consistencyCheck = "consistency"

// Consistent notes on a verdict that the tree, at its present size, extends the heads on record.
func Consistent(v job.Verdict, size uint64) job.Verdict {
	v.Checks = append(slices.Clip(v.Checks), job.Check{
		Name: consistencyCheck, Status: job.Passed, Detail: fmt.Sprintf("the tree of size %d extends every head on record", size),
	})
	return v
}

// Inconsistent voids a verdict, because the log contradicts what it signed.
func Inconsistent(v job.Verdict, why string) job.Verdict {
	v.Conclusion, v.Outcome, v.Locators = job.Conflict, job.OutcomeInconsistent, nil
	v.Summary = fmt.Sprintf("The %s check fails: %s.", consistencyCheck, why)
	v.Checks = append(slices.Clip(v.Checks), job.Check{Name: consistencyCheck, Status: job.Failed, Detail: why})
	return v
}
