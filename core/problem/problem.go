// Package problem holds errors that are meant for an operator: a cause, a next step and a kind.
package problem

import (
	"errors"
	"fmt"
)

// Kind sorts problems by what the caller should do. Its value is the exit status.
type Kind int

// The kinds of problem.
const (
	KindRefused     Kind = 1 // understood, and not allowed or not resolved
	KindBadInput    Kind = 2 // usage, configuration or a file is wrong
	KindUnreachable Kind = 3 // something could not be reached; trying later may work
)

// Problem is an error with a kind and, where there is one, a next step.
type Problem struct {
	Kind  Kind
	Cause error
	Next  string
}

// Refused reports a request that is not allowed.
func Refused(format string, args ...any) *Problem {
	return &Problem{Kind: KindRefused, Cause: fmt.Errorf(format, args...)}
}

// BadInput reports wrong usage, configuration or file content.
func BadInput(format string, args ...any) *Problem {
	return &Problem{Kind: KindBadInput, Cause: fmt.Errorf(format, args...)}
}

// Unreachable reports a database, daemon or target that did not answer.
func Unreachable(format string, args ...any) *Problem {
	return &Problem{Kind: KindUnreachable, Cause: fmt.Errorf(format, args...)}
}

// Then sets the operator's next step, written as a lower-case instruction.
func (p *Problem) Then(format string, args ...any) *Problem {
	p.Next = fmt.Sprintf(format, args...)
	return p
}

func (p *Problem) Error() string {
	if p.Next == "" {
		return p.Cause.Error()
	}
	return p.Cause.Error() + "; " + p.Next
}

func (p *Problem) Unwrap() error { return p.Cause }

// KindOf returns the kind of the outermost problem in err, or KindRefused if there is none.
func KindOf(err error) Kind {
	if p, ok := errors.AsType[*Problem](err); ok {
		return p.Kind
	}
	return KindRefused
}
